//! One file of a CDF that is open for writing: its draft, and the session of each writer.
//!
//! This keeps the two in step through writes, saves and discards. It never touches the CDF.

use std::ffi::OsString;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Instant, SystemTime};

use super::draft::{Accepted, Author, Draft, Route, Write};
use super::effects::{ChangedBytes, Effects};
use super::ids::{PageCache, WriterId, Writers};
use super::members::Members;
use super::session::{WriteEvent, WriteSession};
use super::sparse::Budget;
use super::stage::{EVERYTHING, StagedFile};
use super::state::{Closing, Opener, WriterState};
use crate::base::{Error, Id, ReadAt, Result, error};
use crate::cache::ContentRef;
use crate::edit::parse::{Fidelity, Stored, WrittenBytes, is_json};
use crate::file::Rewrite;

/// What the base is to be once a save has succeeded.
pub enum NextBase {
    Stored,
    Copy(ContentRef),
    /// The staged bytes themselves, which are all one writer's and make a file of this size.
    Staged(u64),
}

pub struct WrittenFile {
    lineage: Id,
    name: OsString,
    pub draft: Draft,
    /// Whether the stage lies over bytes that the CDF shows differently, such as JSON as it was
    /// typed. They stay while there is a stage, or a writer who needs them.
    base_is_copy: bool,
    /// What the CDF shows under this name, or why that could not be found after a save.
    pub stored: Result<Stored>,
    pub members: Members,
    pub written_at: SystemTime,
}

impl WrittenFile {
    pub fn new(budget: &Arc<Budget>, opener: &Opener, stored: Stored) -> Self {
        Self {
            lineage: opener.lineage(),
            name: opener.name().into(),
            draft: Draft::new(budget, stored.content.clone()),
            base_is_copy: false,
            stored: Ok(stored),
            members: Members::default(),
            written_at: SystemTime::now(),
        }
    }

    /// Lets an open file map through a cache.
    pub fn add_mapping(&mut self, writer: WriterId, cache: PageCache) {
        let member = self.member(writer);
        member.mapping.caches.push(cache);
        let opener = member.opener.clone();
        self.members.add(WriterId::Maps(cache), opener);
        self.draft.follow(cache);
    }

    pub fn member(&mut self, writer: WriterId) -> &mut WriterState {
        self.members.0.get_mut(&writer).expect("a writer is a member until it is released")
    }

    /// Whether the file may read otherwise than the CDF has it.
    pub fn differs(&self) -> bool {
        !self.draft.stage().is_empty() || self.base_is_copy
    }

    /// Until when a release may come that would change what the file shows.
    pub fn release_due(&self) -> Option<Instant> {
        let matters = |writer: &WriterId| {
            let member = self.members.get(*writer);
            member.needs_copy || member.session.has_bytes()
        };
        let everyone = self.members.0.keys().copied();
        let holders = everyone.filter(|&one| self.members.answered_by(one).iter().any(matters));
        holders.filter_map(|writer| self.members.get(writer).closing.release_due()).max()
    }

    pub fn apply(&mut self, writer: WriterId, event: WriteEvent, effects: &mut Effects) {
        let member = self.member(writer);
        let discard = member.session.apply(event);
        if let Some(cause) = &discard {
            (effects.on_discard)(&member.opener, cause);
        }
        if let WriterId::Maps(cache) = writer {
            // Later maps share one `WriteSession`, so a failure is held against the open files.
            let failure = member.session.check().err();
            if failure.is_some() {
                member.session = WriteSession::Clean;
            }
            match (&discard, failure) {
                (Some(cause), _) => drop(self.note_loss(cache, cause)),
                (None, Some(cause)) => self.lose_stores(cache, cause, effects),
                (None, None) => {}
            }
        }
        if discard.is_some() {
            self.undo(writer, effects);
        }
    }

    /// Tells everyone who may have stored through a cache. Gives one to whom it is news.
    fn note_loss(&mut self, cache: PageCache, cause: &Error) -> Option<Opener> {
        let mut told = None;
        for writer in self.members.mappers(cache) {
            let member = self.member(writer);
            if member.mapping.loss.is_none() {
                member.mapping.loss = Some(cause.clone());
                told = Some(member.opener.clone());
            }
        }
        told
    }

    /// For stores that were never staged. No call of the program's fails for them at once.
    fn lose_stores(&mut self, cache: PageCache, cause: Error, effects: &mut Effects) {
        if let Some(opener) = self.note_loss(cache, &cause) {
            (effects.on_discard)(&opener, &cause);
        }
    }

    /// Whose bytes it is that come through an open file.
    pub fn author_of(&mut self, sender: WriterId, cache: PageCache, route: Route) -> WriterId {
        let member = self.member(sender);
        if route != Route::Mapped {
            member.closing = Closing::Open;
            return sender;
        }
        member.closing = member.closing.after_pages(Instant::now());
        member.mapping.has_sent_pages = true;
        if !member.mapping.caches.contains(&cache) {
            self.add_mapping(sender, cache);
        }
        // A file that is being made anew stands or falls as a whole, with its maps.
        if self.draft.stage().has_emptied(sender) { sender } else { WriterId::Maps(cache) }
    }

    fn undo(&mut self, writer: WriterId, effects: &mut Effects) {
        self.outdate_work_of(&[writer].into(), effects);
        self.draft.undo(writer);
        self.drop_unused_copy(effects);
    }

    pub fn write(
        &mut self,
        writer: WriterId,
        cache: PageCache,
        write: &Write,
        effects: &mut Effects,
    ) -> Result<()> {
        let value_bytes = self.stored.as_ref().map_err(Error::clone)?.value_bytes;
        let author = Author { writer, cache, refused: &self.members.refused(), value_bytes };
        let accepted = self.draft.write(&author, write);
        // Even a write that fails may have staged a part.
        if self.draft.stage().has_work_of(writer) {
            self.note_change(writer, WriteEvent::Wrote, effects);
        }
        let accepted = accepted?;
        if accepted == Accepted::WithConflict {
            let cause = error!(
                Busy,
                "another writer changed values that a memory map had stored to, and theirs were \
                 kept; flush a map before the variable is written in another way"
            );
            self.lose_stores(cache, cause, effects);
        }
        // A mapped page cannot be dropped while it is on its way here, and the next save does it.
        if accepted == Accepted::Altered && write.route == Route::Cached {
            self.outdate(write.at..u64::MAX, effects);
        }
        Ok(())
    }

    pub fn truncate(&mut self, writer: WriterId, size: u64, effects: &mut Effects) -> Result<()> {
        let had_bytes = self.stored.as_ref().map_err(Error::clone)?.content.size() > 0;
        self.draft.truncate(writer, size)?;
        let member = self.member(writer);
        member.has_emptied |= size == 0 && had_bytes;
        member.closing = Closing::Open;
        // With `program > B.bin`, a program that opens /dev/stdout does the shell's work again.
        for other in self.members.refused() {
            if size == 0 && other != writer && !self.draft.stage().has_bytes_of(other) {
                self.draft.undo(other);
                self.apply(other, WriteEvent::Withdrawn, effects);
            }
        }
        self.note_change(
            writer,
            if size == 0 { WriteEvent::Emptied } else { WriteEvent::Wrote },
            effects,
        );
        Ok(())
    }

    fn note_change(&mut self, writer: WriterId, event: WriteEvent, effects: &mut Effects) {
        self.written_at = SystemTime::now();
        self.apply(writer, event, effects);
        let overwritten = self.draft.stage().overwritten(&self.members.refused(), &[writer].into());
        self.end_overwritten(overwritten, effects);
    }

    /// Refused bytes that another writer has built over can never become part of the file.
    fn end_overwritten(&mut self, writers: Writers, effects: &mut Effects) {
        for writer in writers {
            let Some(refusal) = self.members.get(writer).session.refusal() else { continue };
            let cause = error!(Busy, "{refusal}; then another writer took over");
            self.apply(writer, WriteEvent::Failed(cause), effects);
        }
    }

    /// The file as these writers would leave it.
    pub fn staged_by(&self, writers: &Writers) -> StagedFile<'_> {
        self.draft.stage().over(self.draft.base(), |id| writers.contains(&id))
    }

    /// What those writers have changed in it.
    pub fn as_written<'a>(&self, writers: &Writers, staged: &'a StagedFile) -> WrittenBytes<'a> {
        let was_emptied = writers.iter().any(|&writer| self.members.get(writer).has_emptied);
        let rewrite = if was_emptied { Rewrite::Whole } else { Rewrite::InPlace };
        let mut written = staged.as_written(rewrite);
        if self.base_is_copy {
            written.changed.insert(EVERYTHING);
        }
        written
    }

    /// Keeps what saving these writers will overwrite, and is still needed afterwards.
    pub fn prepare_save(&self, writers: &Writers, fidelity: Fidelity) -> Result<NextBase> {
        let is_everyone = self.members.with(WriteSession::has_bytes) == *writers;
        if fidelity == Fidelity::SameLayout && self.base_is_copy {
            self.draft.keep_served(&EVERYTHING);
        } else if fidelity == Fidelity::SameLayout || !is_everyone {
            let ranges = self.draft.stage().ranges_of(writers);
            ranges.iter().for_each(|range| self.draft.keep_served(range));
        }
        if fidelity != Fidelity::OtherLayout {
            return Ok(NextBase::Stored);
        }
        let staged = self.staged_by(writers);
        match staged.sole_writer() {
            Some(_) => Ok(NextBase::Staged(staged.size())),
            None => staged.to_content().map(NextBase::Copy),
        }
    }

    /// Call it once `stored` holds these writers' bytes.
    pub fn finish_save(&mut self, writers: &Writers, next: NextBase, effects: &mut Effects) {
        let overwritten = self.draft.stage().overwritten(&self.members.refused(), writers);
        self.outdate_work_of(writers, effects);
        self.move_to(next, writers);
        for &writer in writers {
            self.apply(writer, WriteEvent::Saved, effects);
        }
        self.end_overwritten(overwritten, effects);
    }

    /// Call it once `stored` holds a whole file that `writer` has renamed to this name.
    pub fn finish_replacing(&mut self, writer: WriterId, next: NextBase, effects: &mut Effects) {
        self.members.0.values_mut().for_each(|member| member.needs_copy = false);
        self.move_to(next, &[writer].into());
        self.outdate(EVERYTHING, effects);
    }

    fn move_to(&mut self, next: NextBase, saved: &Writers) {
        self.base_is_copy = !matches!(next, NextBase::Stored);
        for (writer, member) in &mut self.members.0 {
            member.needs_copy = self.base_is_copy && (member.needs_copy || saved.contains(writer));
        }
        // Without `stored`, nobody reads or writes the draft, so any base will do.
        let stored =
            self.stored.as_ref().map_or(self.draft.base(), |stored| &stored.content).clone();
        self.draft.rebase(saved, |bytes| match (next, bytes) {
            (NextBase::Copy(copy), _) => copy,
            (NextBase::Staged(size), Some(bytes)) => bytes.into_content(size),
            _ => stored,
        });
    }

    /// Takes what the CDF shows after a save.
    pub fn set_stored(&mut self, stored: Result<Stored>) {
        self.stored = stored;
        // Saves of other files change a JSON file, and must not shift it under a stage.
        self.base_is_copy |= is_json(&self.name) && self.differs();
        if !self.base_is_copy {
            self.move_to(NextBase::Stored, &Writers::new());
        }
    }

    fn drop_unused_copy(&mut self, effects: &mut Effects) {
        let is_needed = self.members.0.values().any(|member| member.needs_copy);
        if self.base_is_copy && !is_needed && self.draft.stage().is_empty() {
            self.draft.keep_served(&EVERYTHING);
            self.move_to(NextBase::Stored, &Writers::new());
            self.outdate(EVERYTHING, effects);
        }
    }

    pub fn leave(&mut self, writer: WriterId, effects: &mut Effects) {
        let mapping = std::mem::take(&mut self.member(writer).mapping);
        for &cache in &mapping.caches {
            let maps = WriterId::Maps(cache);
            let is_refused = self.member(maps).session.refusal().is_some();
            if self.members.mappers(cache).is_empty() {
                self.draft.follow_only(|other| other != cache);
                self.remove_member(maps, effects);
            } else if is_refused && mapping.has_sent_pages {
                self.apply(maps, WriteEvent::Released, effects);
            }
        }
        self.remove_member(writer, effects);
    }

    fn remove_member(&mut self, writer: WriterId, effects: &mut Effects) {
        self.apply(writer, WriteEvent::Released, effects);
        self.members.0.remove(&writer);
        self.drop_unused_copy(effects);
    }

    fn outdate_work_of(&self, writers: &Writers, effects: &mut Effects) {
        let ranges = self.draft.stage().ranges_of(writers);
        if let Some((first, last)) = ranges.first().zip(ranges.last()) {
            self.outdate(first.start..last.end, effects);
        }
    }

    pub fn outdate(&self, bytes: Range<u64>, effects: &mut Effects) {
        let (lineage, name) = (self.lineage, self.name.clone());
        effects.outdated.push(ChangedBytes { lineage, name, bytes, caches: self.draft.caches() });
    }
}
