//! A file behind a network, read in big aligned blocks that the memory cache holds.
//!
//! A CDF's descriptors are tiny and scattered, and a round trip costs as much as a megabyte. The
//! file's `stat` is asked once after each fetch, so that no block of another version is kept.
//!
//! Each block that is fetched ahead gets a thread, which ends with it. They only wait, so there can
//! be more of them than cores, and a source that hangs holds up no decoding.

mod pattern;
#[cfg(test)]
mod tests;

use std::num::NonZero;
use std::ops::Range;
use std::sync::Arc;

use lru::LruCache;
use parking_lot::Mutex;

use self::pattern::AccessPattern;
use super::interface::{BLOCK, StoreFile, block_range, read_by_block};
use super::stat::{Stat, changed_outside};
use crate::base::bytes::cut_short;
use crate::base::{Id, RandomAccess, Result};
use crate::content::{Buffer, Cache, Key};

/// The most blocks that are fetched ahead of a reader.
const MAX_AHEAD: u64 = 16;
const MAX_THREADS: usize = 128;
const MAX_PATTERNS: NonZero<usize> = NonZero::new(256).expect("it is not zero");

/// What all buffered files share.
pub struct Prefetcher {
    cache: Arc<Cache>,
    /// A merge opens its files anew for each read, so their patterns must last longer.
    patterns: Mutex<LruCache<Id, Arc<Mutex<AccessPattern>>>>,
    /// Each thread holds a clone, which counts it.
    threads: Arc<()>,
}

impl Prefetcher {
    pub fn new(cache: Arc<Cache>) -> Self {
        Self { cache, patterns: Mutex::new(LruCache::new(MAX_PATTERNS)), threads: Arc::new(()) }
    }
}

/// It only reads, and takes no locks: those are for the file within it.
pub struct Buffered {
    blocks: Arc<Blocks>,
    prefetcher: Arc<Prefetcher>,
    pattern: Arc<Mutex<AccessPattern>>,
    /// The last block, if the cache had no room for it.
    uncached: Mutex<Option<(u64, Arc<Buffer>)>>,
}

/// What the threads that fetch share with the reader.
struct Blocks {
    file: Arc<dyn StoreFile>,
    cache: Arc<Cache>,
    id: Id,
    size: u64,
    last_stat: Mutex<LastStat>,
}

#[derive(Clone, Copy)]
enum LastStat {
    Same(Stat),
    /// It stays so, or an answer that was slow to arrive could hide the change.
    Changed(Stat),
}

impl Buffered {
    /// `stat` is the file's, and `id` names that version of it.
    pub fn new(file: Arc<dyn StoreFile>, stat: Stat, id: Id, prefetcher: &Arc<Prefetcher>) -> Self {
        let id = id.with("blocks");
        let last_stat = Mutex::new(LastStat::Same(stat));
        let blocks =
            Blocks { file, cache: prefetcher.cache.clone(), id, size: stat.size(), last_stat };
        Self {
            blocks: Arc::new(blocks),
            prefetcher: prefetcher.clone(),
            pattern: prefetcher.patterns.lock().get_or_insert(id, Arc::default).clone(),
            uncached: Mutex::default(),
        }
    }

    /// Starts on the blocks of a range that are not cached, as far as the cache has room.
    fn start_fetching(&self, range: Range<u64>) {
        let blocks = &self.blocks;
        let first = range.start / BLOCK;
        let room = (blocks.cache.size() / 4 / BLOCK).min(MAX_AHEAD + 1);
        let end = range.end.min(blocks.size).div_ceil(BLOCK).min(first + room);
        for number in first..end {
            let threads = &self.prefetcher.threads;
            if Arc::strong_count(blocks) as u64 > room || Arc::strong_count(threads) > MAX_THREADS {
                return;
            }
            if blocks.is_cached(number) || blocks.file.is_near(blocks.range(number)) {
                continue;
            }
            let (blocks, counted) = (blocks.clone(), threads.clone());
            // The reader fetches what it finds missing, and then meets any failure itself.
            let fetch = move || {
                let _counted = counted;
                if !blocks.is_cached(number) {
                    let _ = blocks.get(number);
                }
            };
            let _ = std::thread::Builder::new().name("fetch".into()).spawn(fetch);
        }
    }

    fn read_in_block(&self, at: u64, out: &mut [u8]) -> Result<()> {
        let (blocks, number) = (&self.blocks, at / BLOCK);
        let uncached = self.uncached.lock().clone().filter(|(kept, _)| *kept == number);
        let block = match uncached {
            Some((_, block)) => block,
            None if !blocks.is_cached(number) && blocks.file.is_near(blocks.range(number)) => {
                return blocks.read(at, out);
            }
            None => blocks.get(number)?,
        };
        out.copy_from_slice(&block[(at % BLOCK) as usize..][..out.len()]);
        if !block.is_in_budget() {
            *self.uncached.lock() = Some((number, block));
        }
        Ok(())
    }
}

impl Blocks {
    fn range(&self, number: u64) -> Range<u64> {
        block_range(number, self.size)
    }

    fn key(&self, number: u64) -> Key {
        let range = self.range(number);
        (self.id, range.start, (range.end - range.start) as usize)
    }

    fn is_cached(&self, number: u64) -> bool {
        self.cache.knows(&self.key(number))
    }

    fn get(&self, number: u64) -> Result<Arc<Buffer>> {
        let key @ (_, start, len) = self.key(number);
        self.cache.piece(key, || {
            let mut block = self.cache.buffer(start, len);
            self.read(start, &mut block)?;
            Ok(block)
        })
    }

    /// A change explains a read that failed, so it is reported first.
    fn read(&self, at: u64, out: &mut [u8]) -> Result<()> {
        let read = self.file.read_bytes(at, out);
        self.confirm().and(read)
    }

    fn confirm(&self) -> Result<()> {
        let LastStat::Same(before) = *self.last_stat.lock() else { return Err(changed_outside()) };
        let mut now = self.file.stat()?;
        // A `stat` can fall between the new ctime and the new link count of one `ln`.
        if !now.has_bytes_of(&before) {
            now = self.file.stat()?;
        }
        let mut last_stat = self.last_stat.lock();
        if !now.has_bytes_of(&before) {
            *last_stat = LastStat::Changed(now);
            return Err(changed_outside());
        }
        // A `stat` can also fall between the new mode and the new ctime of one `chmod`.
        if matches!(*last_stat, LastStat::Same(_)) && now.stamp != before.stamp {
            *last_stat = LastStat::Same(now);
        }
        Ok(())
    }
}

impl RandomAccess for Buffered {
    fn read_bytes(&self, at: u64, out: &mut [u8]) -> Result<()> {
        let (size, end) = (self.blocks.size, at.saturating_add(out.len() as u64));
        if end > size {
            return Err(cut_short(size));
        }
        let wanted_end = self.pattern.lock().note(at..end);
        let spans_blocks = end > (at / BLOCK + 1) * BLOCK;
        if wanted_end > end || spans_blocks {
            self.start_fetching(at..wanted_end);
        }
        read_by_block(at, out, |at, out| self.read_in_block(at, out))
    }
}

impl StoreFile for Buffered {
    /// What the last fetch saw. It costs no request.
    fn stat(&self) -> Result<Stat> {
        let (LastStat::Same(stat) | LastStat::Changed(stat)) = *self.blocks.last_stat.lock();
        Ok(stat)
    }

    fn limit_read_ahead(&self, range: Range<u64>) {
        self.pattern.lock().add_limit(range);
    }

    fn prefetch(&self, range: Range<u64>) {
        if !range.is_empty() {
            self.start_fetching(range);
        }
    }
}
