//! An open source file that reads as one revision or fails, its lock, and the few that stay open.

use std::num::NonZero;
use std::ops::Range;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use lru::LruCache;
use parking_lot::Mutex;

use super::revision::Revision;
use crate::base::{Context, Id, ReadAt, Result, ensure};
use crate::store::{Lock, StoreFile};

const LOCK_TIMEOUT: Duration = Duration::from_secs(60);
const MOST_KEPT_OPEN: NonZero<usize> = NonZero::new(48).unwrap();
/// An open file keeps its disk mounted and, once it is deleted, its space in use.
const KEPT_OPEN_FOR: Duration = Duration::from_millis(500);

pub struct Descriptor {
    pub file: Arc<dyn StoreFile>,
    revision: Arc<Revision>,
    size: u64,
}

impl Descriptor {
    pub fn new(file: Arc<dyn StoreFile>, revision: Arc<Revision>) -> Self {
        Self { file, size: revision.stat().size(), revision }
    }

    fn is_unchanged(&self) -> Result<bool> {
        Ok(self.revision.matches(&self.file.stat()?))
    }
}

/// A writer changes a file's times before its bytes, so a check after the read is enough.
impl ReadAt for Descriptor {
    fn size(&self) -> u64 {
        self.size
    }

    fn peek_at(&self, at: u64, out: &mut [u8]) -> Result<()> {
        self.file.read_bytes(at, out)
    }

    fn prefetch(&self, range: Range<u64>) {
        self.file.prefetch(range);
    }

    fn limit_read_ahead(&self, range: Range<u64>) {
        self.file.limit_read_ahead(range);
    }

    fn confirm(&self) -> Result<()> {
        // A look can fall between the new ctime and the new link count of one `ln`.
        let is_unchanged = self.is_unchanged()? || self.is_unchanged()?;
        if is_unchanged && !self.revision.is_superseded() {
            return Ok(());
        }
        Err(self.revision.gone())
    }
}

/// Takes a file's lock until it is closed or unlocked.
pub fn lock(file: &dyn StoreFile, lock: Lock) -> Result<()> {
    let seconds = LOCK_TIMEOUT.as_secs();
    ensure!(
        lock_within(file, lock, LOCK_TIMEOUT)?,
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
        thread::sleep(pause);
        pause = (2 * pause).min(Duration::from_millis(4));
    }
}

/// Keeps saves out for as long as it lives.
pub struct SharedLock<'a>(&'a dyn StoreFile);

impl<'a> SharedLock<'a> {
    pub fn take(file: &'a dyn StoreFile) -> Result<Self> {
        lock(file, Lock::Shared).map(|()| Self(file))
    }
}

impl Drop for SharedLock<'_> {
    fn drop(&mut self) {
        self.0.unlock();
    }
}

/// The descriptors that were used last, by revision, so that a burst of reads opens a file once.
pub struct KeptOpen(Arc<Mutex<Kept>>);

struct Kept {
    descriptors: LruCache<Id, (Arc<Descriptor>, Instant)>,
    /// Whether a thread is there to close the idle ones. It ends when none is left.
    has_closer: bool,
}

impl Default for KeptOpen {
    fn default() -> Self {
        let kept = Kept { descriptors: LruCache::new(MOST_KEPT_OPEN), has_closer: false };
        Self(Arc::new(Mutex::new(kept)))
    }
}

impl KeptOpen {
    pub fn get(&self, revision: &Revision) -> Option<Arc<Descriptor>> {
        let mut kept = self.0.lock();
        let (descriptor, used_at) = kept.descriptors.get_mut(&revision.id)?;
        *used_at = Instant::now();
        // The same bytes can have been found twice, and only this revision learns of a save.
        std::ptr::eq(&*descriptor.revision, revision).then(|| descriptor.clone())
    }

    pub fn put(&self, descriptor: Arc<Descriptor>) {
        let mut kept = self.0.lock();
        if !kept.has_closer {
            let shared = self.0.clone();
            let closer = thread::Builder::new().name("close".into());
            kept.has_closer = closer.spawn(move || close_idle(&shared)).is_ok();
        }
        let evicted = kept.descriptors.push(descriptor.revision.id, (descriptor, Instant::now()));
        // Closing can wait for a server.
        drop(kept);
        drop(evicted);
    }
}

fn close_idle(shared: &Mutex<Kept>) {
    let is_idle = |(_, (_, used_at)): (_, &(_, Instant))| used_at.elapsed() >= KEPT_OPEN_FOR;
    loop {
        thread::sleep(KEPT_OPEN_FOR / 2);
        // Declared before the guard, so that they are closed after it.
        let mut idle = Vec::new();
        let mut kept = shared.lock();
        while kept.descriptors.peek_lru().map(|(id, kept)| (*id, kept)).is_some_and(is_idle) {
            idle.push(kept.descriptors.pop_lru());
        }
        if kept.descriptors.is_empty() {
            kept.has_closer = false;
            return;
        }
    }
}
