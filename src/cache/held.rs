//! Small contents that are computed whole and held, so that no later read of them can fail.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::content::{Chunk, Content, ContentRef};
use crate::base::Result;
use crate::base::bytes::overlap;

/// Bounds the memory that held contents keep from being evicted.
pub struct Holder {
    used: Arc<AtomicU64>,
    budget: u64,
}

struct Held {
    /// End to end.
    chunks: Vec<Chunk>,
    size: u64,
    weight: u64,
    used: Arc<AtomicU64>,
}

impl Holder {
    pub fn new(budget: u64) -> Self {
        Self { used: Arc::default(), budget }
    }

    /// `None` if the budget has no room for it.
    pub fn hold(&self, content: &ContentRef) -> Result<Option<ContentRef>> {
        let size = content.size();
        if self.used.load(Relaxed) + size > self.budget {
            return Ok(None);
        }
        let mut chunks = Vec::new();
        if size > 0 {
            content.read(0..size, &mut chunks)?;
        }
        let weight = chunks.iter().map(Chunk::weight).sum();
        let used = self.used.fetch_add(weight, Relaxed) + weight;
        let held: ContentRef = Arc::new(Held { chunks, size, weight, used: self.used.clone() });
        Ok((used <= self.budget).then_some(held))
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.used.fetch_sub(self.weight, Relaxed);
    }
}

impl Content for Held {
    fn size(&self) -> u64 {
        self.size
    }

    fn read(&self, range: Range<u64>, out: &mut Vec<Chunk>) -> Result<()> {
        let mut start = 0;
        for chunk in &self.chunks {
            let end = start + chunk.len() as u64;
            let part = overlap(&(start..end), &range);
            if !part.is_empty() {
                out.push(chunk.part(part.start - start..part.end - start));
            }
            start = end;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cache::{Concat, Memory};

    #[test]
    fn a_held_content_has_the_same_bytes_across_its_chunks() {
        let mut joined = Concat::default();
        joined.push(Memory::shared("abcdef"), 1..4);
        joined.push_whole(Memory::shared("ghi"));
        let held = Holder::new(100).hold(&(Arc::new(joined) as ContentRef)).unwrap().unwrap();
        assert_eq!(held.to_vec(0..6).unwrap(), b"bcdghi");
        assert_eq!(held.to_vec(2..5).unwrap(), b"dgh");
    }

    #[test]
    fn no_more_is_held_than_the_budget_until_some_is_let_go() {
        let (holder, content) = (Holder::new(100), Memory::shared([0; 60]));
        let first = holder.hold(&content).unwrap();
        assert!(first.is_some() && holder.hold(&content).unwrap().is_none());
        drop(first);
        assert!(holder.hold(&content).unwrap().is_some());
    }
}
