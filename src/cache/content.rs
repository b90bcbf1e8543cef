//! The bytes of a file that exist only when read, and the ways to join and cut such files.

use std::ops::{Deref, Range};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::Cache;
use super::arena::Buffer;
use crate::base::bytes::{overlap, repeat};
use crate::base::{ReadAt, Result};

pub type ContentRef = Arc<dyn Content>;

/// Immutable bytes. Every range that is passed in lies inside `0..size()`.
pub trait Content: Send + Sync {
    fn size(&self) -> u64;

    /// Appends the bytes to `out`, lending them where they are cached.
    fn read(&self, range: Range<u64>, out: &mut Vec<Chunk>) -> Result<()> {
        out.push(self.to_vec(range)?.into());
        Ok(())
    }

    /// Copies the bytes into `out`.
    fn copy(&self, at: u64, out: &mut [u8]) -> Result<()>;

    /// Does now the work that reading this range would take. Errors are left for that read.
    fn warm(&self, _range: Range<u64>) {}

    /// The first offset from `at` on at which two threads can share a read without repeating work.
    fn edge_from(&self, at: u64) -> u64 {
        at
    }

    fn to_vec(&self, range: Range<u64>) -> Result<Vec<u8>> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        self.copy(range.start, &mut bytes)?;
        Ok(bytes)
    }
}

/// Part of a buffer, which stays alive for as long as the part does.
pub struct Chunk {
    buffer: Arc<Buffer>,
    range: Range<usize>,
}

impl Chunk {
    /// The part `range` of a file, out of a buffer that holds the file from `start` on.
    pub fn of(buffer: Arc<Buffer>, start: u64, range: Range<u64>) -> Self {
        Self { buffer, range: (range.start - start) as usize..(range.end - start) as usize }
    }
}

impl From<Vec<u8>> for Chunk {
    fn from(bytes: Vec<u8>) -> Self {
        Self { range: 0..bytes.len(), buffer: Arc::new(bytes.into()) }
    }
}

impl Deref for Chunk {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.buffer[self.range.clone()]
    }
}

/// Bytes at hand, and the cache that counts them as held, if one does.
pub struct Memory(Arc<Buffer>, Option<Arc<Cache>>);

impl Memory {
    pub fn shared(bytes: impl Into<Vec<u8>>) -> ContentRef {
        Arc::new(Self(Arc::new(bytes.into().into()), None))
    }

    /// All of some content, so that no later read of it can fail. `None` if such copies would take
    /// more than an eighth of the cache.
    pub fn copy_of(content: &ContentRef, cache: &Arc<Cache>) -> Result<Option<ContentRef>> {
        let (size, held_bytes) = (content.size(), &cache.counters.held_bytes);
        let has_room = held_bytes.load(Relaxed) + size <= cache.size() / 8;
        let room = has_room.then(|| cache.try_buffer(0, size as usize));
        let Some(mut bytes) = room.flatten() else { return Ok(None) };
        content.copy(0, &mut bytes)?;
        held_bytes.fetch_add(size, Relaxed);
        Ok(Some(Arc::new(Self(Arc::new(bytes), Some(cache.clone())))))
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        if let Some(cache) = &self.1 {
            cache.counters.held_bytes.fetch_sub(self.0.len() as u64, Relaxed);
        }
    }
}

impl Content for Memory {
    fn size(&self) -> u64 {
        self.0.len() as u64
    }

    fn read(&self, range: Range<u64>, out: &mut Vec<Chunk>) -> Result<()> {
        out.push(Chunk::of(self.0.clone(), 0, range));
        Ok(())
    }

    fn copy(&self, at: u64, out: &mut [u8]) -> Result<()> {
        self.0.read_at(at, out)
    }
}

/// One value, over and over.
pub struct Pattern {
    pub value: Vec<u8>,
    pub size: u64,
}

impl Content for Pattern {
    fn size(&self) -> u64 {
        self.size
    }

    fn copy(&self, at: u64, out: &mut [u8]) -> Result<()> {
        repeat(&self.value, at, out);
        Ok(())
    }
}

/// Content that is made of ranges of others, end to end.
pub trait Spliced: Send + Sync {
    fn total_size(&self) -> u64;

    /// The ranges of the others that make up these bytes.
    fn parts(&self, range: Range<u64>) -> impl Iterator<Item = (&ContentRef, Range<u64>)>;
}

#[derive(Default)]
pub struct Concat {
    /// Each part, where it begins in its own content, and where it lies in this one.
    parts: Vec<(ContentRef, u64, Range<u64>)>,
}

impl Concat {
    pub fn push(&mut self, content: ContentRef, range: Range<u64>) {
        if !range.is_empty() {
            let at = self.size();
            self.parts.push((content, range.start, at..at + range.end - range.start));
        }
    }

    pub fn push_whole(&mut self, content: ContentRef) {
        let size = content.size();
        self.push(content, 0..size);
    }
}

impl Spliced for Concat {
    fn total_size(&self) -> u64 {
        self.parts.last().map_or(0, |(_, _, place)| place.end)
    }

    fn parts(&self, range: Range<u64>) -> impl Iterator<Item = (&ContentRef, Range<u64>)> {
        let first = self.parts.partition_point(|(_, _, place)| place.end <= range.start);
        self.parts[first..].iter().map_while(move |(content, from, place)| {
            let part = overlap(place, &range);
            let start = from + (part.start - place.start);
            (!part.is_empty()).then(|| (content, start..start + (part.end - part.start)))
        })
    }
}

impl<T: Spliced> Content for T {
    fn size(&self) -> u64 {
        self.total_size()
    }

    fn read(&self, range: Range<u64>, out: &mut Vec<Chunk>) -> Result<()> {
        self.parts(range).try_for_each(|(content, part)| content.read(part, out))
    }

    fn copy(&self, at: u64, mut out: &mut [u8]) -> Result<()> {
        self.parts(at..at + out.len() as u64).try_for_each(|(content, part)| {
            let head = out.split_off_mut(..(part.end - part.start) as usize);
            content.copy(part.start, head.expect("the parts add up to the range"))
        })
    }

    fn warm(&self, range: Range<u64>) {
        self.parts(range).for_each(|(content, part)| content.warm(part));
    }

    fn edge_from(&self, at: u64) -> u64 {
        let Some((content, part)) = self.parts(at..self.size()).next() else { return at };
        at + content.edge_from(part.start).min(part.end) - part.start
    }
}
