//! The writers of one file, and whose bytes a save by each of them takes.

use std::collections::BTreeMap;

use super::ids::{PageCache, WriterId, Writers};
use super::session::WriteSession;
use super::stage::Stage;
use super::state::{Opener, WriterState};

#[derive(Default)]
pub struct Members(pub BTreeMap<WriterId, WriterState>);

impl Members {
    pub fn add(&mut self, writer: WriterId, opener: Opener) -> &mut WriterState {
        let (session, closing, has_emptied, needs_copy, mapping) = Default::default();
        let new = WriterState { opener, session, closing, has_emptied, needs_copy, mapping };
        self.0.entry(writer).or_insert(new)
    }

    pub fn get(&self, writer: WriterId) -> &WriterState {
        self.0.get(&writer).expect("a writer is a member until it is released")
    }

    pub fn with(&self, holds: impl Fn(&WriteSession) -> bool) -> Writers {
        let members = self.0.iter().filter(|(_, member)| holds(&member.session));
        members.map(|(&writer, _)| writer).collect()
    }

    pub fn refused(&self) -> Writers {
        self.with(|session| session.refusal().is_some())
    }

    /// The open files that can map through a cache.
    pub fn mappers(&self, cache: PageCache) -> Writers {
        let members = self.0.iter().filter(|(_, member)| member.mapping.caches.contains(&cache));
        members.map(|(&writer, _)| writer).collect()
    }

    /// A writer itself, and then the maps that it answers for.
    pub fn answered_by(&self, writer: WriterId) -> Vec<WriterId> {
        let maps = self.get(writer).mapping.caches.iter().map(|&cache| WriterId::Maps(cache));
        [writer].into_iter().chain(maps).collect()
    }

    /// The sets of writers that a save by `writer` tries, in turn. None leaves out a writer who
    /// awaits a save and lies beneath it, since those older bytes would come out on top.
    pub fn choices_for(&self, writer: WriterId, stage: &Stage) -> Vec<Writers> {
        let alone = Writers::from([writer]);
        let staged = self.with(|session| *session == WriteSession::Staged);
        let mut choices = match self.get(writer).session {
            WriteSession::Clean | WriteSession::Failed(_) => vec![staged],
            WriteSession::Staged | WriteSession::Rewriting => vec![&staged | &alone, alone],
            WriteSession::Refused(_) | WriteSession::Resumed => {
                vec![&stage.overwritten(&staged, &alone) | &alone]
            }
        };
        choices.dedup();
        let waiting = self.with(WriteSession::awaits_save);
        choices
            .retain(|chosen| !chosen.is_empty() && stage.overwritten(&waiting, chosen).is_empty());
        choices
    }
}
