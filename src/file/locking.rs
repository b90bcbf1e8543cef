//! Waiting for another process's save. It holds the file's lock, and while it overwrites the file,
//! a *mark* stands in place of the magic bytes.

use std::thread;
use std::time::{Duration, Instant, SystemTime};

use super::source::StorePath;
use crate::base::interrupt;
use crate::base::{Context, Result, ensure};
use crate::cdf::envelope::{self, Magic};
use crate::store::{Caller, Lock, Stat, StoreFile};

const TIMEOUT: Duration = Duration::from_secs(60);
/// A save whose lock we cannot see is waited for, until the file has not changed for this long.
const QUIET: Duration = Duration::from_secs(1);

/// Whether to wait for the lock of whoever is saving.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OthersLock {
    Await,
    Ignore,
}

/// Takes a file's lock until it is closed or unlocked.
pub fn lock(file: &dyn StoreFile, lock: Lock) -> Result<()> {
    let seconds = TIMEOUT.as_secs();
    ensure!(
        lock_within(file, lock, TIMEOUT)?,
        Busy,
        "another process has held its lock for {seconds} s. If its host is down, run \
         `cdffs check --force` on the file, and then replace it with a copy, which has no lock"
    );
    Ok(())
}

/// As [`lock`], but `false` if another process still has it when the time is up.
pub fn lock_within(file: &dyn StoreFile, lock: Lock, timeout: Duration) -> Result<bool> {
    let start = Instant::now();
    let mut pause = Duration::from_micros(100);
    loop {
        match file.try_lock(lock) {
            Ok(true) => return Ok(true),
            Ok(false) if start.elapsed() >= timeout => return Ok(false),
            Ok(false) => {}
            // Without locks, reading is still safe: stamps and the mark give a save away.
            Err(_) if lock == Lock::Shared => return Ok(true),
            Err(error) => return Err(error).about("cannot lock the file"),
        }
        interrupt::check()?;
        thread::sleep(pause);
        pause = (2 * pause).min(Duration::from_millis(4));
    }
}

/// The first bytes of a file and its `stat`, at a moment when nobody is seen to save it.
pub fn magic_between_saves(
    caller: &Caller,
    at: StorePath,
    others_lock: OthersLock,
) -> Result<(Magic, Stat)> {
    let file = at.store.open(caller, at.path)?;
    if others_lock == OthersLock::Await {
        lock(&*file, Lock::Shared)?;
    }
    let stat = file.stat()?;
    let mut start = vec![0; stat.size().min(8) as usize];
    file.read_bytes(0, &mut start)?;
    Ok((envelope::magic_of(&start)?, stat))
}

/// Waits for as long as a marked file keeps changing. Says whether the mark went.
pub fn await_unmarking(
    caller: &Caller,
    at: StorePath,
    others_lock: OthersLock,
    mark: &Magic,
) -> Result<bool> {
    let start = Instant::now();
    let mut last_seen = None;
    let mut last_change = start;
    loop {
        let (magic, stat) = magic_between_saves(caller, at, others_lock)?;
        if magic != *mark {
            return Ok(true);
        }
        if last_seen.replace(stat.modified) != Some(stat.modified) {
            last_change = Instant::now();
        }
        let age = SystemTime::from(stat.modified).elapsed().unwrap_or_default();
        if age.max(last_change.elapsed()) >= QUIET || start.elapsed() >= TIMEOUT {
            return Ok(false);
        }
        interrupt::check()?;
        thread::sleep(QUIET / 50);
    }
}
