//! The writers of one file, and whose bytes a save by each of them takes.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::PathBuf;
use std::sync::Arc;

use super::closing::Closing;
use super::effects::Discarded;
use super::ids::{PageCache, WriterId, Writers};
use super::session::WriteSession;
use super::stage::Stage;
use crate::base::Error;
use crate::file::Snapshot;
use crate::store::Caller;

/// Who has opened a file of which CDF.
pub struct Opener {
    pub caller: Caller,
    pub snapshot: Arc<Snapshot>,
    /// The file's path in the mount.
    pub path: PathBuf,
}

impl Opener {
    pub fn name(&self) -> &OsStr {
        self.path.file_name().expect("a file has a name")
    }

    pub fn discarded(&self, cause: Error) -> Discarded {
        Discarded { path: self.path.clone(), caller: self.caller.clone(), cause }
    }
}

pub struct WriterState {
    pub opener: Arc<Opener>,
    pub session: WriteSession,
    pub closing: Closing,
    /// It lasts across saves: a shell's `>` is saved at each child's close, and is still one file.
    pub has_emptied: bool,
    pub mapping: Mapping,
}

/// An open file's part in memory maps.
#[derive(Default)]
pub struct Mapping {
    /// The caches through which it can map the file. It answers for all stores through them.
    pub caches: Vec<PageCache>,
    pub has_sent_pages: bool,
    /// Why stores that may be its own were lost. Its other bytes are saved, but every close fails.
    pub loss: Option<Error>,
}

#[derive(Default)]
pub struct Members(BTreeMap<WriterId, WriterState>);

impl Members {
    pub fn add(&mut self, writer: WriterId, opener: &Arc<Opener>) {
        self.0.entry(writer).or_insert_with(|| WriterState {
            opener: opener.clone(),
            session: WriteSession::Clean,
            closing: Closing::Open,
            has_emptied: false,
            mapping: Mapping::default(),
        });
    }

    pub fn remove(&mut self, writer: WriterId) {
        self.0.remove(&writer);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get(&self, writer: WriterId) -> &WriterState {
        self.0.get(&writer).expect("a writer is a member until it is released")
    }

    pub fn get_mut(&mut self, writer: WriterId) -> &mut WriterState {
        self.0.get_mut(&writer).expect("a writer is a member until it is released")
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
