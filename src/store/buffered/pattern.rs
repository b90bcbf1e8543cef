//! Tells from the reads of a file how many blocks are worth fetching ahead of them.
//!
//! Two kinds of reader run forward: one that follows a chain of descriptors, skipping the values
//! between them, and one that reads a big variable. Ten records are neither.

use std::ops::Range;

use crate::store::interface::BLOCK;

/// A read further than this from the front of a run is not part of it.
const REACH: u64 = 4 * BLOCK;
/// A smaller gap is only a record's head, or padding.
const LEAST_SKIP: u64 = 8 << 10;
/// Fewer are what any header with a few variables takes.
const SKIPS_OF_A_CHAIN: u64 = 4;
const BLOCKS_PER_SKIP: u64 = 2;
const BYTES_OF_A_STREAM: u64 = 2 * BLOCK;
/// So many readers can move through one file without disturbing each other.
const MOST_RUNS: usize = 4;

/// In both lists, the latest comes first.
#[derive(Default)]
pub struct Pattern {
    runs: Vec<Run>,
    /// Where the variables lie that are being read.
    limits: Vec<Range<u64>>,
}

struct Run {
    /// The furthest that it has read.
    front: u64,
    skips: u64,
    bytes: u64,
}

impl Pattern {
    pub fn add_limit(&mut self, range: Range<u64>) {
        if !self.limits.contains(&range) {
            self.limits.truncate(MOST_RUNS - 1);
            self.limits.insert(0, range);
        }
    }

    /// Notes a read, and returns the end of what is worth fetching with it.
    pub fn note(&mut self, read: Range<u64>) -> u64 {
        let limit = self.limits.iter().find(|limit| limit.contains(&read.start));
        let furthest = limit.map_or(u64::MAX, |limit| limit.end.max(read.end));
        let ahead = self.blocks_after(&read).saturating_mul(BLOCK);
        read.end.saturating_add(ahead).min(furthest)
    }

    fn blocks_after(&mut self, read: &Range<u64>) -> u64 {
        let Some(found) = self.runs.iter().position(|run| run.front.abs_diff(read.start) <= REACH)
        else {
            self.runs.truncate(MOST_RUNS - 1);
            self.runs.insert(0, Run { front: read.end, skips: 0, bytes: read.end - read.start });
            return 0;
        };
        self.runs[..=found].rotate_right(1);
        let run = &mut self.runs[0];
        if read.end <= run.front {
            return 0;
        }
        let enters_block = read.end.div_ceil(BLOCK) > run.front.div_ceil(BLOCK);
        run.skips += u64::from(read.start >= run.front + LEAST_SKIP);
        run.bytes += read.end - read.start.max(run.front);
        run.front = read.end;
        if enters_block { run.blocks_ahead() } else { 0 }
    }
}

impl Run {
    fn blocks_ahead(&self) -> u64 {
        let for_chain =
            if self.skips >= SKIPS_OF_A_CHAIN { BLOCKS_PER_SKIP * self.skips } else { 0 };
        let for_stream = if self.bytes >= BYTES_OF_A_STREAM { 2 * self.bytes / BLOCK } else { 0 };
        for_chain.max(for_stream)
    }
}
