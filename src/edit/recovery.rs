//! Looking at a file that may be in the middle of a save, and recovering it if that was cut off.

use std::path::Path;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use super::Editor;
use super::save::{self, Force, Outcome, Site};
use super::store::{Access, WritableFile};
use crate::base::{Error, Result, ensure, error};
use crate::cdf::envelope;
use crate::file::StorePath;
use crate::file::locking::{OthersLock, await_unmarking, lock, lock_within, magic_between_saves};
use crate::store::{Caller, Lock, Store};

/// `check --force` overrides a lock whose holder has not changed the file for this long.
const FORCE_TIMEOUT: Duration = Duration::from_secs(5);
/// Between tries to finish a save of our own.
const MIN_PAUSE: Duration = Duration::from_secs(1);
const MAX_PAUSE: Duration = Duration::from_secs(16);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recovery {
    /// It begins as a CDF does, or is worth reading again since someone else's save has ended.
    Sound,
    /// An interrupted save has been finished or undone.
    Recovered,
    /// It is something else, and no save is to blame.
    NotACdf,
}

pub fn recover(editor: &Editor, caller: &Caller, path: &Path) -> Result<Recovery> {
    let force = editor.options.force;
    let others_lock = if force == Force::No { OthersLock::Await } else { OthersLock::Ignore };
    let at = StorePath { store: &(editor.store.clone() as Arc<dyn Store>), path };
    let (magic, _) = magic_between_saves(caller, at, others_lock)?;
    if envelope::is_cdf_or_gzip(&magic) {
        return Ok(Recovery::Sound);
    }
    let attempt = |caller: &Caller| {
        let site = editor.site(caller, path);
        save::recover(site, &magic, force, || open_locked(editor, site))
    };
    // A reader may lack the right to write that the daemon has, or the other way round.
    let outcome = match attempt(caller) {
        Err(error) if error.is_denied() => attempt(&Caller::Daemon),
        other => other,
    };
    match outcome {
        Ok(Outcome::Recovered) => {
            tracing::warn!("{}: recovered from an interrupted save", path.display());
            Ok(Recovery::Recovered)
        }
        _ if !magic.starts_with(&envelope::MARK) => Ok(Recovery::NotACdf),
        Ok(Outcome::NotEnded(reason)) => {
            ensure!(await_unmarking(caller, at, others_lock, &magic)?, Damaged, "{reason}");
            Ok(Recovery::Sound)
        }
        _ if magic_between_saves(caller, at, others_lock)?.0 != magic => Ok(Recovery::Sound),
        Ok(Outcome::NothingToDo) => Ok(Recovery::NotACdf),
        Err(cause) => Err(explain(&cause)),
    }
}

/// Clears what a crash has left beside a sound CDF.
pub fn discard_leftover(editor: &Editor, caller: &Caller, path: &Path) -> Result<()> {
    if editor.options.read_only {
        return Ok(());
    }
    save::discard_leftover(editor.site(caller, path), editor.options.force)
}

fn explain(cause: &Error) -> Error {
    if cause.is_full() {
        return error!(
            Damaged,
            "a save was interrupted, and the disk is too full to finish it: {cause}. \
             Keep its journal, and the file comes back by itself once there is room"
        );
    }
    error!(
        Damaged,
        "a save was interrupted, and cannot be recovered here: {cause}. \
         With its journal and the right to write, `cdffs check` recovers the file"
    )
}

/// Goes on trying to recover a file whose save has failed in this process, so that other programs
/// get it back even if nobody opens it through us.
pub fn keep_trying(editor: &Arc<Editor>, path: &Path) {
    let (editor, path) = (Arc::downgrade(editor), path.to_owned());
    let work = move || {
        let mut pause = MIN_PAUSE;
        loop {
            thread::sleep(pause);
            let Some(editor) = editor.upgrade() else { return };
            match editor.repair(&Caller::Daemon, &path) {
                Err(error) if !error.is_missing() && !error.is_denied() => {}
                _ => return,
            }
            pause = MAX_PAUSE.min(2 * pause);
        }
    };
    // Without a thread, the next open does the same.
    let _ = thread::Builder::new().name("recover".into()).spawn(work);
}

fn open_locked(editor: &Editor, site: Site) -> Result<(Arc<dyn WritableFile>, Force)> {
    editor.check_may_write()?;
    let file = site.store.open_for(site.caller, site.path, Access::ReadWrite)?;
    let force = editor.options.force;
    if force == Force::Journal && is_locked_and_idle(&*file)? {
        tracing::warn!(
            "{}: another process still has its lock, so it cannot be saved. If that one's host \
             stays down, replace the file with a copy once it is recovered",
            site.path.display()
        );
        return Ok((file, Force::JournalAndLock));
    }
    lock(&*file, Lock::Exclusive)?;
    Ok((file, force))
}

/// Takes the exclusive lock if it comes free meanwhile.
fn is_locked_and_idle(file: &dyn WritableFile) -> Result<bool> {
    let before = file.stat()?;
    let has_lock = lock_within(file, Lock::Exclusive, FORCE_TIMEOUT)?;
    Ok(!has_lock && file.stat()? == before)
}
