//! The files of one CDF that are open for writing, and their saves.
//!
//! One lock covers them all, since a save of one changes how others read. It is held across a save,
//! and so taken before the source file's own. Readers of other files never take it.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use super::draft::Draft;
use super::effects::{Effects, Saved, save_affects, show_same_values};
use super::file::{NextBase, WrittenFile};
use super::ids::{PageCache, WriterId, Writers};
use super::session::{WriteEvent, WriteSession};
use super::sparse::Budget;
use super::stage::EVERYTHING;
use super::state::Opener;
use crate::base::{Error, Result, ensure, error};
use crate::dataset::Dataset;
use crate::edit::Editor;
use crate::edit::parse::{Fidelity, Rules, Stored, Submission, WrittenBytes, is_json, parse};
use crate::file::Rewrite;

/// What the writers of all CDFs share.
pub struct Common {
    pub editor: Arc<Editor>,
    pub budget: Arc<Budget>,
    pub rules: Rules,
    /// Counts the times that a size may have changed other than by a write.
    pub change_count: AtomicU64,
    /// Each save that is under way holds a clone, which even a panic gives back.
    pub saving: Arc<()>,
}

fn current_dataset(opener: &Opener) -> Result<Arc<Dataset>> {
    Dataset::of(&opener.caller, &opener.snapshot.latest(&opener.caller)?)
}

pub struct WrittenCdf {
    pub common: Arc<Common>,
    pub files: HashMap<OsString, WrittenFile>,
}

impl WrittenCdf {
    pub fn file(&mut self, name: &OsStr) -> &mut WrittenFile {
        self.files.get_mut(name).expect("a file stays for as long as it has writers")
    }

    pub fn join(
        &mut self,
        writer: WriterId,
        opener: &Opener,
        map: Option<PageCache>,
    ) -> Result<()> {
        let name = opener.name();
        let load = || Stored::of(&*current_dataset(opener)?, name);
        match self.files.get_mut(name) {
            Some(file) if file.stored.is_ok() => {}
            Some(file) => file.set_stored(Ok(load()?)),
            None => {
                let file = WrittenFile::new(&self.common.budget, opener, load()?);
                self.files.insert(name.into(), file);
            }
        }
        let file = self.file(name);
        file.members.add(writer, opener.clone());
        if let Some(cache) = map {
            file.add_mapping(writer, cache);
        }
        Ok(())
    }

    pub fn leave(&mut self, writer: WriterId, name: &OsStr, effects: &mut Effects) {
        let file = self.file(name);
        file.leave(writer, effects);
        if file.members.0.is_empty() {
            self.files.remove(name);
        }
    }

    /// Only one of a variable's value files can differ from the CDF at a time.
    pub fn check_claim(&self, name: &OsStr) -> Result<()> {
        let shows_same_values = |other: &OsStr| other != name && show_same_values(name, other);
        match self.files.iter().find(|(other, file)| shows_same_values(other) && file.differs()) {
            Some((other, _)) => {
                Err(error!(Busy, "{} is being written; close it first", other.display()))
            }
            None => Ok(()),
        }
    }

    /// Saves as many writers' bytes as it can. It fails only if those of `writer` are left.
    fn save_for(&mut self, writer: WriterId, opener: &Opener, effects: &mut Effects) -> Result<()> {
        let file = &self.files[opener.name()];
        let mut outcome = Err(error!(
            Busy,
            "it was written over another writer's unfinished work; write it when they are done"
        ));
        for writers in file.members.choices_for(writer, file.draft.stage()) {
            outcome = self.save(opener, &writers, effects);
            if outcome.is_ok() {
                break;
            }
        }
        let has_bytes = self.file(opener.name()).member(writer).session.has_bytes();
        if has_bytes { outcome } else { Ok(()) }
    }

    /// As [`Self::save_for`], when it is the writer who asks, so that a failure is its refusal.
    pub fn save_or_refuse(
        &mut self,
        writer: WriterId,
        opener: &Opener,
        effects: &mut Effects,
    ) -> Result<()> {
        self.save_for(writer, opener, effects).inspect_err(|cause| {
            self.file(opener.name()).apply(writer, WriteEvent::Refused(cause.clone()), effects);
        })
    }

    /// Saves these writers' bytes, with the rights of `opener`.
    fn save(&mut self, opener: &Opener, writers: &Writers, effects: &mut Effects) -> Result<()> {
        let name = opener.name();
        let dataset = current_dataset(opener)?;
        // The save must not depend on the path, or the rights, of whoever opened the file first, nor
        // on a reading of the CDF that has been replaced since.
        let stored = self.files[name].stored.as_ref();
        if stored.is_ok_and(|stored| stored.source != dataset.id) {
            self.file(name).set_stored(Ok(Stored::of(&dataset, name)?));
        }
        let file = &self.files[name];
        let staged = file.staged_by(writers);
        staged.check_whole()?;
        let written = file.as_written(writers, &staged);
        let prepare = |fidelity| file.prepare_save(writers, fidelity);
        let next = self.commit(opener, &dataset, &written, prepare)?;
        self.reload(opener, written.rewrite, effects);
        self.file(name).finish_save(writers, next, effects);
        self.fail_where_not_reloaded(effects);
        Ok(())
    }

    /// Saves a whole draft in place of the file that `writer` has open.
    pub fn replace(
        &mut self,
        writer: WriterId,
        opener: &Opener,
        Replacement { draft, has_open_writers }: Replacement,
        effects: &mut Effects,
    ) -> Result<()> {
        let name = opener.name();
        let file = &self.files[name];
        let is_saved = file.draft.stage().is_empty();
        ensure!(is_saved, Busy, "it has writes that are not saved; close it first");
        self.check_claim(name)?;

        let staged = draft.shown();
        staged.check_whole()?;
        let written =
            WrittenBytes { changed: [EVERYTHING].into(), ..staged.as_written(Rewrite::Whole) };
        let next = self.commit(opener, &*current_dataset(opener)?, &written, |fidelity| {
            file.draft.keep_served(&EVERYTHING);
            if has_open_writers && fidelity == Fidelity::OtherLayout {
                return staged.to_content().map(NextBase::Copy);
            }
            Ok(NextBase::Stored)
        })?;
        self.reload(opener, Rewrite::Whole, effects);
        let file = self.file(name);
        file.finish_replacing(writer, next, effects);
        draft.caches().into_iter().for_each(|cache| file.add_mapping(writer, cache));
        file.draft.take_caches(draft);
        self.fail_where_not_reloaded(effects);
        Ok(())
    }

    /// Checks a file and saves it. `prepare` runs once it is known to make sense.
    fn commit(
        &self,
        opener: &Opener,
        dataset: &Dataset,
        written: &WrittenBytes,
        prepare: impl FnOnce(Fidelity) -> Result<NextBase>,
    ) -> Result<NextBase> {
        let (Common { editor, rules, .. }, name) = (&*self.common, opener.name());
        let (change, fidelity) = parse(Submission { name, written, dataset, rules })?;
        let next = prepare(fidelity)?;
        for (_, other) in self.files.iter().filter(|(other, _)| save_affects(name, other)) {
            other.draft.keep_served(&EVERYTHING);
        }
        let _saving = self.common.saving.clone();
        // A JSON file that is written anew only edits its variable, whose readers go on.
        let rewrite = if is_json(name) { Rewrite::InPlace } else { written.rewrite };
        editor.save(&opener.caller, &dataset.cdf()?.snapshot, &change, rewrite)?;
        Ok(next)
    }

    /// Finds what the open files show, now that `opener`'s has been saved.
    fn reload(&mut self, opener: &Opener, rewrite: Rewrite, effects: &mut Effects) {
        let saved = opener.name();
        let dataset = current_dataset(opener);
        for (name, file) in &mut self.files {
            let is_affected = save_affects(saved, name);
            if is_affected || name == saved {
                let dataset = dataset.as_ref().map_err(Error::clone);
                file.set_stored(dataset.and_then(|dataset| Stored::of(dataset, name)));
            }
            if is_affected {
                let content = file.draft.base();
                self.common.rules.seen.note_read(opener.snapshot.path(), name, content);
                file.outdate(EVERYTHING, effects);
            }
        }
        self.common.change_count.fetch_add(1, SeqCst);
        effects.saved.push(Saved { rewrite, opener: opener.clone() });
    }

    /// Staged bytes mean nothing without the file that they lie over.
    fn fail_where_not_reloaded(&mut self, effects: &mut Effects) {
        for file in self.files.values_mut() {
            let Err(cause) = file.stored.as_ref().map_err(Error::clone) else { continue };
            for writer in file.members.with(WriteSession::has_bytes) {
                file.apply(writer, WriteEvent::Failed(cause.clone()), effects);
            }
        }
    }

    /// Saves what any writer has staged in a file, and fails unless that is all of it.
    pub fn sync(&mut self, name: &OsStr, effects: &mut Effects) -> Result<()> {
        let Some(file) = self.files.get(name) else { return Ok(()) };
        let mut outcome = Ok(());
        for writer in file.members.with(WriteSession::awaits_save) {
            let member = self.file(name).member(writer);
            if member.session.awaits_save() {
                let opener = member.opener.clone();
                outcome = outcome.and(self.save_for(writer, &opener, effects));
            }
        }
        let members = &self.files[name].members;
        let refusal =
            members.refused().first().and_then(|&first| members.get(first).session.refusal());
        refusal.cloned().map_or(outcome, Err)
    }
}

pub struct Replacement<'a> {
    pub draft: &'a Draft,
    /// Whether the draft has writers of its own, who go on through the one that saves it.
    pub has_open_writers: bool,
}
