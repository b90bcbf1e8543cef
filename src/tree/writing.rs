//! Staging writes, and saving or discarding them.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant, SystemTime};

use super::node::{Node, Role};
use super::open::{Handle, shown_in};
use super::pending::{Desk, Pending, State, Unsaved};
use super::{OpenMode, Outdated, Tree};
use crate::base::{Error, Id, Kind, Result, ensure, error};
use crate::dataset::Dataset;
use crate::edit::{Stage, Target};
use crate::render::Item;
use crate::source::identity::Identity;
use crate::source::{Origin, Snapshot};

/// How long after a close its release may still be on its way.
const RELEASE_DELAY: Duration = Duration::from_millis(100);

pub fn target_of(dataset: &Dataset, name: &OsStr) -> Result<Target> {
    Target::of(dataset, name.as_bytes())?.ok_or_else(|| error!(Stale, "the file is gone"))
}

pub fn variable_of(target: &Target) -> Option<usize> {
    match target {
        Target::Existing(item) => item.values_of(),
        Target::New(_) => None,
    }
}

impl Tree {
    pub(super) fn add_writer(
        &self,
        node: &Node,
        snapshot: &Snapshot,
        truncate: bool,
    ) -> Result<Arc<Pending>> {
        let pending = self.pending.join(&snapshot.origin, node.parent(), &node.name);
        let emptied =
            if truncate { self.stage(&pending, false, |stage| stage.truncate(0)) } else { Ok(()) };
        emptied
            .inspect_err(|_| self.remove_writer(&pending, &Identity::current()))
            .map(|()| pending)
    }

    /// Changes a file's stage, which begins here if there is none.
    pub(super) fn stage(
        &self,
        pending: &Pending,
        is_late: bool,
        change: impl FnOnce(&mut Stage) -> Result<()>,
    ) -> Result<()> {
        let mut state = pending.state.lock();
        if state.unsaved.is_none() {
            let dataset = self.dataset_of(&self.sources.follow(&pending.origin)?)?;
            let target = target_of(&dataset, &pending.name)?;
            let claim = variable_of(&target)
                .map(|variable| pending.desk.claim(variable, &pending.name))
                .transpose()?;
            if state.stage.is_none() {
                let shown = shown_in(&dataset, &pending.name)?;
                let mut stage = Stage::over(&self.budget, shown.size());
                // Saves of other files can change a JSON file, and must not shift it under a stage.
                if matches!(target, Target::Existing(Item::Json(_) | Item::FileJson)) {
                    stage.detach(&shown)?;
                }
                state.stage = Some(stage);
            }
            state.unsaved = Some(Unsaved { _claim: claim, refusal: None, spoiled_by: None });
        }
        state.written_at = Some(SystemTime::now());
        state.closed_at = state.closed_at.filter(|_| is_late).map(|_| Instant::now());
        let State { stage: Some(stage), unsaved: Some(unsaved), .. } = &mut *state else {
            unreachable!("both were set above");
        };
        unsaved.refusal = None;
        change(stage)
    }

    /// `is_late` is for pages of a memory map, which come whenever the kernel sees fit.
    pub fn write(&self, handle: u64, at: u64, bytes: &[u8], is_late: bool) -> Result<()> {
        let handle = self.handles.get(handle)?;
        let append = handle.mode.append && !is_late;
        let write = |stage: &mut Stage| stage.write(if append { stage.size() } else { at }, bytes);
        self.change_open_file(&handle, is_late, write).inspect_err(|error| {
            if handle.failure.set(error.clone()).is_ok() && is_late {
                self.events.discard(&handle.node.path(), &handle.who, error);
            }
            if let Some(pending) = &*handle.pending.lock()
                && let Some(unsaved) = &mut pending.state.lock().unsaved
            {
                unsaved.spoiled_by = Some(error.clone());
            }
        })
    }

    fn change_open_file(
        &self,
        handle: &Handle,
        is_late: bool,
        change: impl Fn(&mut Stage) -> Result<()>,
    ) -> Result<()> {
        if let Role::Scratch(scratch) = &handle.node.role {
            return scratch.change(change);
        }
        let mut slot = handle.pending.lock();
        let pending = slot.clone().ok_or(nix::errno::Errno::EBADF)?;
        handle.who.act(|| match self.stage(&pending, is_late, &change) {
            // One who only appends has seen nothing of the old version, and goes to the true end.
            Err(error) if error.kind == Kind::Stale && handle.mode.append && !handle.mode.read => {
                let view = self.view(&pending.parent)?;
                self.sources.check_writable(view.snapshot()?)?;
                let is_there =
                    matches!(target_of(&view.dataset, &pending.name)?, Target::Existing(_));
                is_there.then_some(()).ok_or(error)?;
                let next = self.add_writer(&handle.node, view.snapshot()?, false)?;
                *slot = Some(next.clone());
                self.remove_writer(&pending, &handle.who);
                self.stage(&next, is_late, &change)
            }
            other => other,
        })
    }

    /// `ftruncate` is staged like a write. A truncate by path, without a handle, is saved at once.
    pub fn truncate(&self, ino: u64, handle: Option<u64>, size: u64) -> Result<()> {
        let Some(handle) = handle else {
            let handle = self.open(ino, OpenMode::WRITE)?.handle;
            let result =
                self.truncate(ino, Some(handle), size).and_then(|()| self.flush(handle, true));
            self.release(handle);
            return result;
        };
        let handle = self.handles.get(handle)?;
        if !matches!(handle.node.role, Role::Scratch(_)) {
            let now = handle.who.act(|| self.attr(ino))?.size;
            ensure!(
                size <= now,
                Invalid,
                "growing by truncate would invent values; append whole records"
            );
            if size == now {
                return Ok(());
            }
        }
        self.change_open_file(&handle, false, |stage| stage.truncate(size))
    }

    pub(super) fn flush_pending(
        &self,
        pending: &Pending,
        who: &Identity,
        failure: Option<&Error>,
        is_close: bool,
    ) -> Result<()> {
        let mut state = pending.state.lock();
        if let (Some(failure), Some(unsaved)) = (failure, &mut state.unsaved) {
            unsaved.spoiled_by = Some(failure.clone());
        }
        let saved = who.act(|| self.save_pending(pending, &mut state));
        if is_close {
            state.closed_at = Some(Instant::now());
        }
        // A shell's `>` closes the file once while it is still empty, which is not worth a word.
        if let Err(error) = &saved
            && state.stage.as_ref().is_some_and(|stage| stage.size() > 0)
        {
            self.events.error(&pending.parent.path().join(&pending.name), who, error);
        }
        failure.cloned().map_or(saved, Err)
    }

    fn save_pending(&self, pending: &Pending, state: &mut State) -> Result<()> {
        let (Some(stage), Some(unsaved)) = (&mut state.stage, &mut state.unsaved) else {
            return Ok(());
        };
        let spoiled = unsaved.spoiled_by.clone().map_or(Ok(()), Err);
        let saved =
            spoiled.and_then(|()| self.save(&pending.origin, &pending.desk, &pending.name, stage));
        let keeps_layout = saved.inspect_err(|error| unsaved.refusal = Some(error.clone()))?;
        state.unsaved = None;
        state.stage.take_if(|_| keeps_layout);
        self.outdate(pending.origin.lineage, |name| name != pending.name);
        Ok(())
    }

    /// Saves a stage as a file of a CDF. Says whether the file now has the stage's layout.
    pub(super) fn save(
        &self,
        origin: &Origin,
        desk: &Desk,
        name: &OsStr,
        stage: &mut Stage,
    ) -> Result<bool> {
        let _turn = desk.turn.lock();
        let snapshot = self.sources.follow(origin)?;
        let dataset = self.dataset_of(&snapshot)?;
        let (target, shown) = (target_of(&dataset, name)?, shown_in(&dataset, name)?);
        let keeps_layout = target.keeps_layout(&dataset, &stage.on(shown.clone()));
        if !keeps_layout {
            stage.detach(&shown)?;
        }
        let staged = stage.on(shown);
        self.sources
            .save(&snapshot, &target.change(&dataset, &staged, self.options.allow_resize)?)?;
        self.datasets.remove(&snapshot.id());
        self.events.saves.fetch_add(1, SeqCst);
        Ok(keeps_layout)
    }

    /// Notes that the open files of a CDF may show something else now, and whose pages are wrong.
    pub(super) fn outdate(&self, lineage: Id, has_wrong_pages: impl Fn(&OsStr) -> bool) {
        self.saves.fetch_add(1, SeqCst);
        let handles = self.handles.all();
        let affected = handles
            .iter()
            .map(|handle| &handle.node)
            .filter(|node| node.lineage() == Some(lineage));
        self.outdated.lock().extend(
            affected.map(|node| Outdated { ino: node.ino, pages: has_wrong_pages(&node.name) }),
        );
    }

    pub(super) fn remove_writer(&self, pending: &Pending, who: &Identity) {
        let mut state = pending.state.lock();
        state.writers = state.writers.saturating_sub(1);
        if state.writers == 0 {
            self.end(pending, &mut state, who);
        }
    }

    /// Saves the late pages of a memory map, and discards what was refused.
    fn end(&self, pending: &Pending, state: &mut State, who: &Identity) {
        if state.is_over {
            return;
        }
        let refusal = state.unsaved.as_ref().and_then(|unsaved| unsaved.refusal.clone());
        if let Some(cause) = refusal.or_else(|| who.act(|| self.save_pending(pending, state)).err())
        {
            self.events.discard(&pending.parent.path().join(&pending.name), who, &cause);
        }
        let had_stage = state.stage.is_some();
        *state = State { is_over: true, ..State::default() };
        if had_stage {
            self.outdate(pending.origin.lineage, |name| name == pending.name);
        }
        self.pending.remove(pending);
        pending.ended.notify_all();
    }

    /// The kernel sends a release after `close` has returned, and another thread may serve the
    /// next call first. So that this call never sees a stage that is as good as gone, it waits
    /// a moment for one whose writer has just closed.
    pub(super) fn settle(&self, directory: &Node, name: &OsStr) {
        let stem = |name: &OsStr| std::path::Path::new(name).file_stem().map(OsStr::to_owned);
        for pending in self.pending.all() {
            if pending.parent.ino == directory.ino && stem(&pending.name) == stem(name) {
                wait_for_release(&pending);
            }
        }
    }

    /// As [`Self::settle`], for all files but those whose save is taking long.
    pub(super) fn settle_all(&self) {
        let pending = self.pending.all();
        pending
            .iter()
            .filter(|pending| pending.state.try_lock_for(RELEASE_DELAY).is_some())
            .for_each(|pending| wait_for_release(pending));
    }

    /// Ends all writing, when the mount has gone. A file that was closed is saved, as its lost
    /// release would have done; one that is still open was never promised anything.
    pub fn shut_down(&self) {
        for handle in self.handles.all() {
            let Some(pending) = handle.pending.lock().take() else { continue };
            let mut state = pending.state.lock();
            if let (None, Some(unsaved)) = (state.closed_at, &mut state.unsaved) {
                unsaved.refusal = Some(error!(Busy, "the mount ended while the file was open"));
            }
            self.end(&pending, &mut state, &handle.who);
        }
        // A save that a rename or a release began has no handle any more.
        for desk in self.pending.desks() {
            drop(desk.turn.lock());
        }
        for path in self.scratch.paths() {
            log::warn!("{}: a scratch file is gone with the mount", path.display());
        }
    }
}

fn wait_for_release(pending: &Pending) {
    let mut state = pending.state.lock();
    while let Some(closed_at) = state.closed_at.filter(|_| state.stage.is_some()) {
        if pending.ended.wait_until(&mut state, closed_at + RELEASE_DELAY).timed_out() {
            break;
        }
    }
}
