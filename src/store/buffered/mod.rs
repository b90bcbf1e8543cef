//! A file behind a network, read in big aligned blocks that the memory cache holds.
//!
//! A CDF's descriptors are tiny and scattered, and a round trip costs as much as a megabyte. Each
//! block is confirmed once, when it is fetched, so no block of another version is kept.
//!
//! Each block that is fetched ahead gets a thread, which ends with it. They only wait, so there can
//! be more of them than cores, and a source that hangs holds up no decoding.

mod pattern;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;
use pattern::AccessPattern;

use super::interface::{BLOCK, block_range, read_by_block};
use crate::base::bytes::cut_short;
use crate::base::{Id, ReadAt, Result};
use crate::cache::{Buffer, Cache, PieceKey, Weigh};

/// The most blocks that are fetched ahead of a reader.
const MAX_AHEAD: u64 = 16;
const MAX_THREADS: usize = 128;

pub struct Buffered {
    blocks: Arc<Blocks>,
    /// A merge opens its files anew for each read, so this lasts longer, in the cache.
    pattern: Arc<Mutex<AccessPattern>>,
    /// The last block, if the cache had no room for it.
    uncached: Mutex<Option<(u64, Arc<Buffer>)>>,
}

impl Weigh for Mutex<AccessPattern> {
    fn weight(&self) -> u64 {
        256
    }
}

/// What the threads that fetch share with the reader.
struct Blocks {
    file: Arc<dyn ReadAt>,
    cache: Arc<Cache>,
    id: Id,
    size: u64,
}

impl Buffered {
    /// `id` names the file's bytes.
    pub fn new(file: Arc<dyn ReadAt>, id: Id, cache: &Arc<Cache>) -> Self {
        let (id, cache) = (id.with("blocks"), cache.clone());
        Self {
            pattern: cache.metadata.insert(id, Mutex::default()),
            blocks: Arc::new(Blocks { size: file.size(), file, cache, id }),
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
            let threads = &blocks.cache.counters.fetchers;
            if Arc::strong_count(blocks) as u64 > room || Arc::strong_count(threads) > MAX_THREADS {
                return;
            }
            if blocks.is_cached(number) || blocks.file.has_copy_of(blocks.range(number)) {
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
            None if !blocks.is_cached(number) && blocks.file.has_copy_of(blocks.range(number)) => {
                return blocks.file.read_at(at, out);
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

    fn key(&self, number: u64) -> PieceKey {
        let range = self.range(number);
        (self.id, range.start, (range.end - range.start) as usize)
    }

    fn is_cached(&self, number: u64) -> bool {
        self.cache.contains(&self.key(number))
    }

    fn get(&self, number: u64) -> Result<Arc<Buffer>> {
        let key @ (_, start, len) = self.key(number);
        self.cache.piece(key, || {
            let mut block = self.cache.buffer(start, len);
            self.file.read_at(start, &mut block)?;
            Ok(block)
        })
    }
}

impl ReadAt for Buffered {
    fn size(&self) -> u64 {
        self.blocks.size
    }

    fn read_unverified(&self, at: u64, out: &mut [u8]) -> Result<()> {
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

    fn limit_read_ahead(&self, range: Range<u64>) {
        self.pattern.lock().add_limit(range);
    }

    fn prefetch(&self, range: Range<u64>) {
        if !range.is_empty() {
            self.start_fetching(range);
        }
    }
}
