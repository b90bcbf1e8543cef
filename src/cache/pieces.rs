//! The pieces that have been decoded, within one budget, and the threads that decode them.

use std::iter::from_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use rayon::{ThreadPool, ThreadPoolBuilder};

use super::arena::{Arena, Buffer};
use super::metadata::MetadataCache;
use crate::base::helpers::with_helpers;
use crate::base::threads::cores;
use crate::base::{Context, Id, Memo, Result, error};
use crate::base::{Error, interrupt};
use parking_lot::Mutex;

/// Metadata gets a quarter of what pieces get, and no less than this.
const MIN_METADATA_BYTES: u64 = 48 << 20;
/// An entry costs heap beside the arena, so their number has a bound too.
const BYTES_PER_PIECE: u64 = 16 << 10;

/// What a piece is part of, its offset there, and its length.
pub type PieceKey = (Id, u64, usize);

pub struct Cache {
    arena: Arc<Arena>,
    pieces: Memo<PieceKey, Buffer>,
    pub metadata: MetadataCache,
    threads: usize,
    pub(super) reuse: Reuse,
    /// Started at first need. `None` if the system has no threads to give.
    workers: OnceLock<Option<ThreadPool>>,
    pub counters: CacheCounters,
}

/// Whether values that have been copied out whole are likely to be wanted again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reuse {
    Likely,
    /// Whoever wanted them has them now, so they are decoded straight into their buffer.
    Unlikely,
}

#[derive(Default)]
pub struct CacheCounters {
    pub hits: AtomicU64,
    pub misses: AtomicU64,
    pub evictions: AtomicU64,
    pub blocks_inflated: AtomicU64,
    /// Of the copies that cannot be evicted.
    pub held_bytes: AtomicU64,
    /// Each thread that fetches a block holds a clone, which counts it.
    pub fetchers: Arc<()>,
}

impl Cache {
    pub fn new(bytes: u64, threads: usize) -> Result<Arc<Self>> {
        Self::with_reuse(bytes, threads, Reuse::Likely)
    }

    fn with_reuse(bytes: u64, threads: usize, reuse: Reuse) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            reuse,
            arena: Arena::new(bytes).about("cannot reserve the cache")?,
            pieces: Memo::new(bytes / BYTES_PER_PIECE, 1),
            metadata: MetadataCache::new(MIN_METADATA_BYTES.max(bytes / 4)),
            threads,
            workers: OnceLock::new(),
            counters: CacheCounters::default(),
        }))
    }

    /// For a command, or a program that reads by itself.
    pub fn for_one_job() -> Result<Arc<Self>> {
        Self::with_reuse(256 << 20, cores(), Reuse::Unlikely)
    }

    pub fn size(&self) -> u64 {
        self.arena.size()
    }

    pub fn used(&self) -> u64 {
        self.arena.used()
    }

    pub fn threads(&self) -> usize {
        self.threads
    }

    pub(super) fn workers(&self) -> Option<&ThreadPool> {
        let start = || {
            // The caller of one job does a share of all its work.
            let callers = usize::from(self.reuse == Reuse::Unlikely);
            ThreadPoolBuilder::new()
                .num_threads((self.threads - callers).max(1))
                .thread_name(|number| format!("decode-{number}"))
                .panic_handler(|_| tracing::error!("look-ahead panicked"))
                .build()
                .inspect_err(|cause| tracing::warn!("nothing is decoded ahead: {cause}"))
                .ok()
        };
        self.workers.get_or_init(start).as_ref()
    }

    /// Gets threads and memory ready for the first read.
    pub fn get_ready(&self) {
        self.workers();
        self.arena.keep_ready();
    }

    /// Has one of the decoding threads do something that could be left undone.
    pub fn in_background(&self, job: impl FnOnce() + Send + 'static) {
        if let Some(workers) = self.workers() {
            workers.spawn_fifo(job);
        }
    }

    /// Does the tasks on this thread, and on the decoding ones that are free. The first error ends
    /// the work. Any thread may call it, and a task may too.
    pub fn in_parallel<T: Send>(
        &self,
        tasks: Vec<T>,
        work: impl Fn(T) -> Result<()> + Sync,
    ) -> Result<()> {
        let work = |task| work(task).and_then(|()| interrupt::check());
        let helpers = self.threads.min(tasks.len()).saturating_sub(1);
        let Some(workers) = (helpers > 0).then(|| self.workers()).flatten() else {
            return tasks.into_iter().try_for_each(work);
        };
        let (tasks, failure) = (Mutex::new(tasks.into_iter()), Arc::new(OnceLock::new()));
        let next = || tasks.lock().next().filter(|_| failure.get().is_none());
        let take_part = || {
            let all = || interrupt::check().and_then(|()| from_fn(next).try_for_each(&work));
            if let Err(error) =
                catch_unwind(AssertUnwindSafe(all)).unwrap_or_else(|_| Err(Error::bug()))
            {
                failure.get_or_init(|| error);
            }
        };
        let help = || {
            let failure = failure.clone();
            let check = move || failure.get().map_or(Ok(()), |_| Err(interrupt::interrupted()));
            interrupt::with_check(check, take_part);
        };
        with_helpers(workers, helpers, &help, take_part);
        failure.get().cloned().map_or(Ok(()), Err)
    }

    /// A buffer within the budget for the bytes at `offset` of some file, evicting as needed.
    /// `None` if all that is left is in use. It holds old data, which the caller must overwrite.
    pub fn try_buffer(&self, offset: u64, len: usize) -> Option<Buffer> {
        loop {
            if let Some(buffer) = self.arena.take(offset, len) {
                return Some(buffer);
            }
            if len as u64 > self.size() / 2 || !self.pieces.evict() {
                return None;
            }
            self.counters.evictions.fetch_add(1, Relaxed);
        }
    }

    /// As [`Self::try_buffer`], but a read that is under way gets its memory from the heap
    /// rather than wait for another one.
    pub fn buffer(&self, offset: u64, len: usize) -> Buffer {
        self.try_buffer(offset, len).unwrap_or_else(|| Buffer::from(vec![0; len]))
    }

    /// Whether the piece with this key is here or on its way.
    pub fn contains(&self, key: &PieceKey) -> bool {
        self.pieces.contains(key)
    }

    pub fn cached(&self, key: &PieceKey) -> Option<Arc<Buffer>> {
        self.pieces.get(key)
    }

    pub fn forget(&self, key: &PieceKey) {
        self.pieces.remove(key);
    }

    /// The piece with this key, which is made once however many threads ask for it.
    pub fn piece(
        &self,
        key: PieceKey,
        make: impl FnOnce() -> Result<Buffer>,
    ) -> Result<Arc<Buffer>> {
        let mut counter = &self.counters.hits;
        let piece = self.pieces.get_or_make(key, || {
            counter = &self.counters.misses;
            Ok((Arc::new(make()?), 1))
        })?;
        counter.fetch_add(1, Relaxed);
        if !piece.is_in_budget() {
            self.pieces.remove(&key);
        }
        Ok(piece)
    }

    /// As [`Self::piece`], but `None` if the budget has no room for it.
    pub fn piece_if_room(
        &self,
        key: PieceKey,
        fill: impl FnOnce(&mut Buffer) -> Result<()>,
    ) -> Result<Option<Arc<Buffer>>> {
        let mut has_room = true;
        let piece = self.piece(key, || {
            let buffer = self.try_buffer(key.1, key.2);
            has_room = buffer.is_some();
            let mut buffer = buffer.ok_or_else(|| error!(TooBig, "the cache has no room"))?;
            fill(&mut buffer)?;
            Ok(buffer)
        });
        if has_room { piece.map(Some) } else { Ok(None) }
    }
}
