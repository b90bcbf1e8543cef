//! An open source file that reads as one generation or fails, and the few that stay open.

use std::num::NonZero;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use lru::LruCache;
use parking_lot::Mutex;

use super::generation::Generation;
use crate::base::{ReadAt, Result};
use crate::store::StoreFile;

const MAX_KEPT_OPEN: NonZero<usize> = NonZero::new(48).unwrap();

pub struct Descriptor {
    pub file: Arc<dyn StoreFile>,
    pub generation: Arc<Generation>,
}

/// A writer changes a file's times before its bytes, so a check after the read is enough.
impl ReadAt for Descriptor {
    fn size(&self) -> u64 {
        self.generation.stat.size()
    }

    fn read_unverified(&self, at: u64, out: &mut [u8]) -> Result<()> {
        self.file.read_bytes(at, out)
    }

    fn confirm(&self) -> Result<()> {
        self.generation.confirm(&*self.file)
    }

    fn has_copy_of(&self, range: Range<u64>) -> bool {
        self.file.has_copy_of(range)
    }
}

/// The descriptors that were used last, so that a burst of reads opens a file once. The key is the
/// address of the generation, which the descriptor keeps alive.
pub struct KeptOpen(Mutex<LruCache<usize, KeptDescriptor>>);

struct KeptDescriptor {
    bytes: Arc<dyn ReadAt>,
    used_at: Instant,
}

impl KeptOpen {
    pub fn new() -> Self {
        Self(Mutex::new(LruCache::new(MAX_KEPT_OPEN)))
    }

    pub fn get(&self, generation: &Arc<Generation>) -> Option<Arc<dyn ReadAt>> {
        let mut all = self.0.lock();
        let kept = all.get_mut(&Arc::as_ptr(generation).addr())?;
        kept.used_at = Instant::now();
        Some(kept.bytes.clone())
    }

    pub fn put(&self, generation: &Arc<Generation>, bytes: Arc<dyn ReadAt>) {
        let kept = KeptDescriptor { bytes, used_at: Instant::now() };
        // Closing can wait for a server, so it comes after the lock.
        let _evicted = self.0.lock().push(Arc::as_ptr(generation).addr(), kept);
    }

    pub fn close_idle(&self, idle_for: Duration) {
        let mut closing = Vec::new();
        let mut all = self.0.lock();
        while all.peek_lru().is_some_and(|(_, kept)| kept.used_at.elapsed() >= idle_for) {
            closing.push(all.pop_lru());
        }
        drop(all);
    }
}
