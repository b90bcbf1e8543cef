//! Scratch files: what editors, `sed -i` and rsync write beside a file. They live in the daemon,
//! and reach a CDF only by a rename, or by declaring a variable.
//!
//! A scratch file's lock comes before its CDF's, and before the table's.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::SystemTime;

use parking_lot::Mutex;

use super::cdf::Replacement;
use super::draft::{Author, Draft, Read, Write};
use super::effects::Effects;
use super::ids::{PageCache, WriterId, Writers};
use super::state::Opener;
use super::writer::{FileWriter, FlushKind, Writer, Writes, WrittenSize};

use crate::base::{Error, Kind, Result, error, limits};
use crate::cache::{Chunk, Memory};
use crate::edit::parse::{declared_name, is_json};
use crate::store::Caller;

/// Nothing in a scratch file is ever undone, so its writers need not be told apart.
const ANYONE: WriterId = WriterId::Open(0);

pub struct Scratch {
    pub serial: u64,
    pub maker: Caller,
    state: Mutex<ScratchState>,
}

struct ScratchState {
    /// Its path in the mount.
    path: PathBuf,
    draft: Draft,
    modified: SystemTime,
    /// How many have it open for writing.
    writers: usize,
    phase: Phase,
}

enum Phase {
    /// It has been written since it was last closed.
    Written,
    Closed,
    /// A write has failed, so it is not what its writer meant until it is emptied.
    Failed(Error),
    /// It declares a variable, which was refused.
    Refused(Error),
    /// It has become a file of the CDF, which its writers go on with through this one.
    Continued(Writer),
    /// It has become a file of the CDF, and has no writers.
    Saved,
}

/// By their paths in the mount, so that they outlast any change to the CDF beside them.
pub struct Scratches {
    writes: Arc<Writes>,
    files: Mutex<BTreeMap<PathBuf, Arc<Scratch>>>,
    last_serial: AtomicU64,
}

impl Scratches {
    pub fn new(writes: &Arc<Writes>) -> Arc<Self> {
        Arc::new(Self { writes: writes.clone(), files: Mutex::default(), last_serial: 0.into() })
    }

    pub fn create(&self, caller: &Caller, path: &Path) -> Result<()> {
        let (mut files, max) = (self.files.lock(), limits::SCRATCH_FILES);
        if files.len() >= max {
            let cause = format!("there are {max} scratch files, which is the limit; remove some");
            return Err(Error::new(Kind::Os(nix::libc::ENOSPC), cause));
        }
        let state = ScratchState {
            path: path.into(),
            draft: Draft::new(&self.writes.common.budget, Memory::shared([])),
            modified: SystemTime::now(),
            writers: 0,
            phase: Phase::Closed,
        };
        let serial = self.last_serial.fetch_add(1, Relaxed);
        let scratch = Scratch { serial, maker: caller.clone(), state: Mutex::new(state) };
        files.entry(path.into()).or_insert(Arc::new(scratch));
        Ok(())
    }

    pub fn get(&self, path: &Path) -> Option<Arc<Scratch>> {
        self.files.lock().get(path).cloned()
    }

    pub fn remove(&self, path: &Path) -> Option<Arc<Scratch>> {
        self.files.lock().remove(path)
    }

    pub fn paths(&self) -> Vec<PathBuf> {
        self.files.lock().keys().cloned().collect()
    }

    pub fn names_in(&self, directory: &Path) -> Vec<OsString> {
        let files = self.files.lock();
        let inside = files.keys().filter(|path| path.parent() == Some(directory));
        inside.filter_map(|path| Some(path.file_name()?.into())).collect()
    }

    fn is_at(&self, scratch: &Scratch, path: &Path) -> bool {
        self.get(path).is_some_and(|found| found.serial == scratch.serial)
    }

    /// Gives a scratch file another scratch file's name.
    pub fn rename(&self, scratch: &Arc<Scratch>, to: &Path) {
        let mut state = scratch.state.lock();
        let mut files = self.files.lock();
        files.remove(&state.path);
        files.insert(to.into(), scratch.clone());
        state.path = to.into();
    }

    /// Saves a scratch file as the file that `to` names. If that fails, it stays as it is.
    pub fn save_as(&self, scratch: &Scratch, to: Opener, effects: &mut Effects) -> Result<()> {
        self.save_locked(&mut scratch.state.lock(), to, effects)
    }

    fn save_locked(
        &self,
        state: &mut ScratchState,
        to: Opener,
        effects: &mut Effects,
    ) -> Result<()> {
        state.check_intact()?;
        let new_path = to.path.clone();
        let has_open_writers = state.writers > 0;
        let writer = self.writes.open(to, None)?;
        let saved = writer.replace(Replacement { draft: &state.draft, has_open_writers }, effects);
        if saved.is_err() || !has_open_writers {
            writer.release(effects);
        }
        saved?;
        if has_open_writers && matches!(state.phase, Phase::Closed) {
            writer.note_close();
        }
        state.phase = if has_open_writers { Phase::Continued(writer) } else { Phase::Saved };
        self.remove(&state.path);
        self.remove(&new_path);
        Ok(())
    }

    pub fn open(
        self: &Arc<Self>,
        scratch: &Arc<Scratch>,
        opener: Opener,
        map: Option<PageCache>,
    ) -> Result<ScratchWriter> {
        let mut state = scratch.state.lock();
        if matches!(state.phase, Phase::Continued(_) | Phase::Saved) {
            return Err(error!(Stale, "the file was saved by its rename; open it by its new name"));
        }
        state.writers += 1;
        if let Some(cache) = map {
            state.draft.follow(cache);
        }
        Ok(ScratchWriter { scratches: self.clone(), scratch: scratch.clone(), opener })
    }
}

impl Scratch {
    pub fn size(&self) -> WrittenSize {
        let state = self.state.lock();
        let size = match &state.phase {
            Phase::Continued(writer) => writer.size(),
            _ => state.draft.size(),
        };
        WrittenSize { size, modified: state.modified }
    }

    pub fn read(&self, read: &Read) -> Result<Vec<Chunk>> {
        let state = self.state.lock();
        if let Phase::Continued(writer) = &state.phase
            && let Some(chunks) = writer.read(read)?
        {
            return Ok(chunks);
        }
        state.draft.read(read)
    }

    /// An `fsync` by someone who only reads.
    pub fn sync(&self, effects: &mut Effects) -> Result<()> {
        match &self.state.lock().phase {
            Phase::Continued(writer) => writer.save(FlushKind::Sync, effects),
            _ => Ok(()),
        }
    }

    /// The caches through which it can be mapped for writing.
    pub fn caches(&self) -> Vec<PageCache> {
        self.state.lock().draft.caches()
    }

    /// Fails, with the reason, unless it would declare a variable under this name.
    pub fn check_declares(&self, name: &OsStr) -> Result<()> {
        declared_name(name, &self.state.lock().draft.shown()).map(drop)
    }
}

pub struct ScratchWriter {
    scratches: Arc<Scratches>,
    scratch: Arc<Scratch>,
    opener: Opener,
}

impl ScratchWriter {
    /// Saves a new `X.json` that declares `X`. Any other scratch file stays one.
    fn declare(&self, state: &mut ScratchState, effects: &mut Effects) -> Result<()> {
        let name = state.path.file_name().expect("a file has a name");
        let may_declare = is_json(name)
            && state.path.parent() == self.opener.path.parent()
            && self.scratches.is_at(&self.scratch, &state.path);
        if !may_declare || declared_name(name, &state.draft.shown()).is_err() {
            return Ok(());
        }
        let to = Opener { path: state.path.clone(), ..self.opener.clone() };
        let saved = self.scratches.save_locked(state, to, effects);
        saved.inspect_err(|cause| state.phase = Phase::Refused(cause.clone()))
    }

    /// `end` ends the writer that stands in for all of a saved scratch file's.
    fn leave(&self, end: fn(&Writer, &mut Effects), effects: &mut Effects) {
        let mut state = self.scratch.state.lock();
        state.writers -= 1;
        if state.writers > 0 {
            return;
        }
        state.draft.follow_only(|_| false);
        state.phase = match std::mem::replace(&mut state.phase, Phase::Closed) {
            Phase::Continued(writer) => {
                end(&writer, effects);
                Phase::Saved
            }
            Phase::Refused(cause) if self.scratches.is_at(&self.scratch, &state.path) => {
                self.scratches.remove(&state.path);
                (effects.on_discard)(&self.opener, &cause);
                Phase::Closed
            }
            Phase::Failed(cause) => Phase::Failed(cause),
            _ => Phase::Closed,
        };
    }
}

impl ScratchState {
    fn note_change(&mut self) {
        self.modified = SystemTime::now();
        self.phase = Phase::Written;
    }

    fn check_intact(&self) -> Result<()> {
        match &self.phase {
            Phase::Failed(cause) => Err(cause.clone().about("a write to the scratch file failed")),
            _ => Ok(()),
        }
    }
}

impl FileWriter for ScratchWriter {
    fn write(&self, cache: PageCache, write: &Write, effects: &mut Effects) -> Result<()> {
        let mut state = self.scratch.state.lock();
        if let Phase::Continued(writer) = &state.phase {
            return writer.write(cache, write, effects);
        }
        state.check_intact()?;
        state.note_change();
        let author = Author { writer: ANYONE, cache, refused: &Writers::new(), value_bytes: 1 };
        let written = state.draft.write(&author, write).map(drop);
        written.inspect_err(|cause| state.phase = Phase::Failed(cause.clone()))
    }

    fn truncate(&self, size: u64, effects: &mut Effects) -> Result<()> {
        let mut state = self.scratch.state.lock();
        if let Phase::Continued(writer) = &state.phase {
            return writer.truncate(size, effects);
        }
        if size > 0 {
            state.check_intact()?;
        }
        state.note_change();
        state.draft.truncate(ANYONE, size)
    }

    fn save(&self, flush_kind: FlushKind, effects: &mut Effects) -> Result<()> {
        let mut state = self.scratch.state.lock();
        match &state.phase {
            Phase::Continued(writer) => writer.save(flush_kind, effects),
            Phase::Closed | Phase::Saved | Phase::Failed(_) => state.check_intact(),
            Phase::Written | Phase::Refused(_) => {
                state.phase = Phase::Closed;
                self.declare(&mut state, effects)
            }
        }
    }

    fn fail(&self, cause: Error, effects: &mut Effects) {
        if let Phase::Continued(writer) = &self.scratch.state.lock().phase {
            writer.fail(cause, effects);
        }
    }

    fn release(&self, effects: &mut Effects) {
        let mut state = self.scratch.state.lock();
        if matches!(state.phase, Phase::Written) && state.writers == 1 {
            // A refusal reaches nobody now but the log, by way of the discard.
            let _ = self.declare(&mut state, effects);
        }
        drop(state);
        self.leave(Writer::release, effects);
    }

    fn abandon(&self, effects: &mut Effects) {
        self.leave(Writer::abandon, effects);
    }
}
