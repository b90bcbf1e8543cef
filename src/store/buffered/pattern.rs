//! Tells from the reads of a file how many blocks are worth fetching ahead of them.
//!
//! Two kinds of reader run forward: one that follows a chain of descriptors, skipping the values
//! between them, and one that reads a big variable. Ten records are neither.

use std::ops::Range;

use crate::store::interface::BLOCK;

/// A read further than this from the end of a run is not part of it.
const MAX_GAP: u64 = 4 * BLOCK;
/// A smaller gap is only a record's head, or padding.
const MIN_SKIP: u64 = 8 << 10;
/// Fewer are what any header with a few variables takes.
const MIN_CHAIN_SKIPS: u64 = 4;
const BLOCKS_PER_SKIP: u64 = 2;
const MIN_STREAM_BYTES: u64 = 2 * BLOCK;
/// So many readers can move through one file without disturbing each other.
const MAX_RUNS: usize = 4;

/// In both lists, the latest comes first.
#[derive(Default)]
pub struct AccessPattern {
    runs: Vec<ForwardRun>,
    /// Where the variables lie that are being read.
    limits: Vec<Range<u64>>,
}

struct ForwardRun {
    /// The furthest that it has read.
    end: u64,
    skips: u64,
    bytes: u64,
}

impl AccessPattern {
    pub fn add_limit(&mut self, range: Range<u64>) {
        if !self.limits.contains(&range) {
            self.limits.truncate(MAX_RUNS - 1);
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
        let Some(found) = self.runs.iter().position(|run| run.end.abs_diff(read.start) <= MAX_GAP)
        else {
            self.runs.truncate(MAX_RUNS - 1);
            self.runs
                .insert(0, ForwardRun { end: read.end, skips: 0, bytes: read.end - read.start });
            return 0;
        };
        self.runs[..=found].rotate_right(1);
        let run = &mut self.runs[0];
        if read.end <= run.end {
            return 0;
        }
        let enters_block = read.end.div_ceil(BLOCK) > run.end.div_ceil(BLOCK);
        run.skips += u64::from(read.start >= run.end + MIN_SKIP);
        run.bytes += read.end - read.start.max(run.end);
        run.end = read.end;
        if enters_block { run.blocks_ahead() } else { 0 }
    }
}

impl ForwardRun {
    fn blocks_ahead(&self) -> u64 {
        let for_chain =
            if self.skips >= MIN_CHAIN_SKIPS { BLOCKS_PER_SKIP * self.skips } else { 0 };
        let for_stream = if self.bytes >= MIN_STREAM_BYTES { 2 * self.bytes / BLOCK } else { 0 };
        for_chain.max(for_stream)
    }
}
