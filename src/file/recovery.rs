//! Looking at a file that may be in the middle of a save, and recovering it if that was cut off.

use std::path::Path;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use super::descriptor::{lock, lock_within};
use super::resources::Resources;
use super::save::{self, Outcome, Proof, Site, Whole};
use super::source::Location;
use crate::base::{Error, Result, ensure, error};
use crate::cdf::envelope::{self, Magic};
use crate::store::{Caller, Lock, Stat, Store, StoreFile};

/// A save whose lock we cannot see is waited for, until the file has not changed for this long.
const QUIET: Duration = Duration::from_secs(1);
const LONGEST_WAIT: Duration = Duration::from_secs(60);
/// `check --force` overrides a lock whose holder has not changed the file for this long.
const FORCE_TIMEOUT: Duration = Duration::from_secs(5);
/// The first and the longest pause between tries to finish a save of our own.
const RETRY_PAUSES: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(16)];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recovery {
    /// It begins as a CDF does, or is worth another look since someone else's save has ended.
    Sound,
    /// An interrupted save has been finished or undone.
    Recovered,
    /// It is something else, and no save is to blame.
    NotACdf,
}

pub(super) fn recover(
    resources: &Resources,
    caller: &Caller,
    location: Location,
) -> Result<Recovery> {
    let proof = resources.policy.proof;
    let (magic, _) = look_between_saves(caller, location, proof)?;
    if envelope::dialect_of(&magic).is_some() || magic.starts_with(&envelope::GZIP) {
        return Ok(Recovery::Sound);
    }
    let attempt = |caller: &Caller| {
        let site = Site { store: &**location.store, caller, path: location.path };
        save::recover(site, &magic, proof, || open_locked(resources, site))
    };
    // A reader may lack the right to write that the daemon has, or the other way round.
    let outcome = match attempt(caller) {
        Err(error) if error.is_denied() => attempt(&Caller::Daemon),
        other => other,
    };
    let is_marked = magic.starts_with(&envelope::MARK);
    match outcome {
        Ok(Outcome::Recovered) => {
            tracing::warn!("{}: recovered from an interrupted save", location.path.display());
            Ok(Recovery::Recovered)
        }
        Ok(Outcome::NotEnded(reason)) if is_marked => {
            let has_ended = wait_for_other_magic(caller, location, proof, &magic)?;
            ensure!(has_ended, Damaged, "{reason}");
            Ok(Recovery::Sound)
        }
        _ if is_marked && look_between_saves(caller, location, proof)?.0 != magic => {
            Ok(Recovery::Sound)
        }
        Err(cause) if is_marked => Err(explain(&cause)),
        _ => Ok(Recovery::NotACdf),
    }
}

/// Clears what a crash has left beside a sound CDF, and warns of what has to stay.
pub(super) fn tidy(resources: &Resources, caller: &Caller, location: Location) {
    let Ok(file) = location.store.open(caller, location.path) else { return };
    let site = Site { store: &**location.store, caller, path: location.path };
    if let Err(cause) = save::discard_leftover(site, &*file, resources.policy.proof) {
        tracing::warn!("{}: a journal stays beside it: {cause}", location.path.display());
    }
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
/// get it back even if nobody looks at it through us.
pub(super) fn keep_trying(resources: &Arc<Resources>, store: &Arc<dyn Store>, path: &Path) {
    let resources = Arc::downgrade(resources);
    let store = store.clone();
    let path = path.to_owned();
    let work = move || {
        let location = Location { store: &store, path: &path };
        let [mut pause, longest] = RETRY_PAUSES;
        loop {
            thread::sleep(pause);
            let Some(resources) = resources.upgrade() else { return };
            match recover(&resources, &Caller::Daemon, location) {
                Err(error) if !error.is_missing() && !error.is_denied() => {}
                _ => return tidy(&resources, &Caller::Daemon, location),
            }
            pause = longest.min(2 * pause);
        }
    };
    // Without a thread, the next look at the file does the same.
    let _ = thread::Builder::new().name("recover".into()).spawn(work);
}

fn look_between_saves(caller: &Caller, location: Location, proof: Proof) -> Result<(Magic, Stat)> {
    let file = location.store.open(caller, location.path)?;
    if proof == Proof::Required {
        lock(&*file, Lock::Shared)?;
    }
    let file = Whole::of(file)?;
    Ok((envelope::magic_of(&file)?, file.stat))
}

/// Says whether the mark went while the file was still being written.
fn wait_for_other_magic(
    caller: &Caller,
    location: Location,
    proof: Proof,
    mark: &Magic,
) -> Result<bool> {
    let start = Instant::now();
    let mut last_seen = None;
    let mut last_change = start;
    loop {
        let (magic, stat) = look_between_saves(caller, location, proof)?;
        if magic != *mark {
            return Ok(true);
        }
        if last_seen.replace(stat.modified) != Some(stat.modified) {
            last_change = Instant::now();
        }
        let age = SystemTime::from(stat.modified).elapsed().unwrap_or_default();
        if age.max(last_change.elapsed()) >= QUIET || start.elapsed() >= LONGEST_WAIT {
            return Ok(false);
        }
        thread::sleep(QUIET / 50);
    }
}

fn open_locked(resources: &Resources, site: Site) -> Result<(Arc<dyn StoreFile>, Proof)> {
    ensure!(!resources.policy.read_only, ReadOnly, "this mount is read-only");
    let file = site.store.open_for_writing(site.caller, site.path)?;
    let proof = resources.policy.proof;
    if proof == Proof::UserSaysSo && is_locked_and_idle(&*file)? {
        tracing::warn!(
            "{}: another process still has its lock, so it cannot be saved. If that one's host \
             stays down, replace the file with a copy once it is recovered",
            site.path.display()
        );
        return Ok((file, Proof::UserOverridesLock));
    }
    lock(&*file, Lock::Exclusive)?;
    Ok((file, proof))
}

/// Takes the exclusive lock if it comes free meanwhile.
fn is_locked_and_idle(file: &dyn StoreFile) -> Result<bool> {
    let before = file.stat()?;
    let has_lock = lock_within(file, Lock::Exclusive, FORCE_TIMEOUT)?;
    Ok(!has_lock && file.stat()? == before)
}
