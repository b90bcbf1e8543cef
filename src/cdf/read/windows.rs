//! Reads many small records with few calls, and without copying the values that lie between them.
//!
//! A window is what one call has read. It begins where a record does, so records are parsed in
//! place. Windows grow while records lie close together, and are small again after a jump.

use crate::base::bytes::cut_short;
use crate::base::{Extent, ReadAt, Result};

/// About what can be copied in the time that a call takes.
const CALL_BYTES: u64 = 2 << 10;
const GROWTH: u64 = 4;
const LARGEST: u64 = 256 << 10;

/// How a job's records tend to lie, as the sizes in bytes that suit it.
#[derive(Clone, Copy)]
pub struct WindowSizes {
    /// A file up to this size is read at once, which also puts all of it into its digest.
    whole_file: u64,
    first_window: u64,
    /// The window after a jump.
    min_window: u64,
    /// When more than this is held, it is all dropped.
    max_held: u64,
}

impl WindowSizes {
    /// One variable's index, or a record or two.
    pub const FEW: Self =
        Self { whole_file: 0, first_window: 1 << 10, min_window: 1 << 10, max_held: 4 * LARGEST };

    /// One list that runs through the file.
    pub const ONE_PASS: Self =
        Self { whole_file: 128 << 10, first_window: 16 << 10, min_window: 512, ..Self::FEW };

    /// Many lists, which each run through the same parts of the file.
    pub const MANY_PASSES: Self =
        Self { first_window: 16 << 10, min_window: 2 << 10, max_held: 8 << 20, ..Self::FEW };
}

struct Window {
    at: u64,
    bytes: Vec<u8>,
}

impl Window {
    fn end(&self) -> u64 {
        self.at + self.bytes.len() as u64
    }

    #[inline]
    fn holds(&self, wanted: Extent) -> bool {
        self.at <= wanted.at && wanted.end() <= self.end()
    }
}

/// What it gives cannot be trusted before [`ReadAt::confirm`] has passed.
pub struct Windows<'a> {
    pub file: &'a dyn ReadAt,
    pub file_size: u64,
    pattern: WindowSizes,
    /// By where they begin.
    held: Vec<Window>,
    held_bytes: u64,
    /// Which of `held` served the last request.
    current: usize,
    /// What growing windows may still read. Each request adds what a call of its own would cost,
    /// so no layout of a file can make big reads much dearer than small ones.
    allowance: u64,
}

impl<'a> Windows<'a> {
    pub fn new(file: &'a dyn ReadAt, pattern: WindowSizes) -> Self {
        Self {
            file,
            file_size: file.size(),
            pattern,
            held: Vec::new(),
            held_bytes: 0,
            current: 0,
            allowance: (1 + GROWTH) * pattern.first_window,
        }
    }

    #[inline(always)]
    pub fn get(&mut self, wanted: Extent) -> Result<&[u8]> {
        if wanted.at > self.file_size || wanted.size > self.file_size - wanted.at {
            return Err(cut_short(self.file_size));
        }
        self.allowance += CALL_BYTES;
        if !self.held.get(self.current).is_some_and(|window| window.holds(wanted)) {
            self.current = self.find_or_read(wanted)?;
        }
        let window = &self.held[self.current];
        Ok(&window.bytes[(wanted.at - window.at) as usize..][..wanted.size as usize])
    }

    /// The index in `held` of a window that holds these bytes.
    #[inline(never)]
    fn find_or_read(&mut self, wanted: Extent) -> Result<usize> {
        let mut index = self.held.partition_point(|window| window.at <= wanted.at);
        if index > 0 && self.held[index - 1].holds(wanted) {
            return Ok(index - 1);
        }
        let extent = self.next_window(wanted, index);
        if self.held_bytes > self.pattern.max_held {
            self.held.clear();
            self.held_bytes = 0;
            index = 0;
        }
        let mut bytes = vec![0; extent.size as usize];
        self.file.read_unverified(extent.at, &mut bytes)?;
        self.allowance = self.allowance.saturating_sub(extent.size);
        self.held_bytes += extent.size;
        self.held.insert(index, Window { at: extent.at, bytes });
        Ok(index)
    }

    /// What to read for bytes that would go at `index` in `held`.
    fn next_window(&self, wanted: Extent, index: usize) -> Extent {
        let WindowSizes { whole_file, first_window, min_window, .. } = self.pattern;
        if self.file_size <= whole_file {
            return Extent { at: 0, size: self.file_size };
        }
        let size = match self.held[..index].last() {
            Some(before) if wanted.at <= before.end() + CALL_BYTES => {
                let grown = GROWTH * before.bytes.len() as u64;
                grown.min(LARGEST).min(self.allowance).max(min_window)
            }
            None if self.held.is_empty() => first_window,
            _ => min_window,
        };
        let limit = self.held.get(index).map_or(self.file_size, |after| after.at);
        Extent { at: wanted.at, size: size.min(limit - wanted.at).max(wanted.size) }
    }
}
