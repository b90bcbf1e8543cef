//! One variable on a grid, as blocks of bins that are pieces of the cache.
//!
//! A recipe's pieces have one size of output, which here could stand for a year of input. A block
//! is sized by its input instead, and a read spreads its blocks over the cores.

use std::ops::Range;
use std::sync::Arc;

use super::average::Average;
use super::bins::Bins;
use super::name::Method;
use super::{linear, statistic};
use crate::base::bytes::{overlap, steps};
use crate::base::{Id, ReadAt, Result, ensure};
use crate::cache::{Buffer, Cache, Content, ContentRef};
use crate::cdf::Scalar;
use crate::dataset::time_index::TimeIndex;

/// What a block reads. It is big, since a compressed block that two of them share may be inflated
/// twice, and fixed, since it decides the order of a sum.
const INPUT_BYTES: f64 = (2 << 20) as f64;
/// The most values in a block, unless one record has more.
const MAX_VALUES: u64 = 32 << 10;
/// The same on an axis that is far from sorted, where each block reads many stretches in vain.
const MAX_VALUES_IF_UNSORTED: u64 = 512 << 10;

/// A variable and its axis, opened.
pub struct Series {
    pub cache: Arc<Cache>,
    pub index: Arc<TimeIndex>,
    /// As datetime64.
    pub times: ContentRef,
    /// With NaN for fill.
    pub values: ContentRef,
    pub scalar: Scalar,
    pub components: usize,
    /// For each component, or one for all.
    pub averages: Arc<[Average]>,
}

impl Series {
    pub fn record_bytes(&self) -> u64 {
        (self.components * self.scalar.size()) as u64
    }
}

pub struct Blocks {
    id: Id,
    series: Series,
    bins: Bins,
    result: Scalar,
    bins_per_block: u64,
}

impl Blocks {
    pub fn new(id: Id, series: Series, bins: Bins, result: Scalar) -> Self {
        let TimeIndex { records, stretch, cadence, overlap, .. } = *series.index;
        let input_bytes = (series.record_bytes() + 8) as f64;
        let records_per_bin = (bins.grid.step as f64 / cadence).min(records as f64);
        // A block reads every stretch that its times lie in, and should have as much to show for it.
        let in_vain = overlap.saturating_sub(2) * stretch;
        let wanted_records = (INPUT_BYTES / input_bytes).max(in_vain as f64);
        let max_values = if in_vain > 0 { MAX_VALUES_IF_UNSORTED } else { MAX_VALUES };
        let max_bins = (max_values / series.components as u64).min(bins.count).max(1);
        let bins_per_block = ((wanted_records / records_per_bin).ceil() as u64).clamp(1, max_bins);
        Self { id, series, bins, result, bins_per_block }
    }

    fn record_bytes(&self) -> u64 {
        (self.series.components * self.result.size()) as u64
    }

    fn block_bytes(&self) -> u64 {
        self.bins_per_block * self.record_bytes()
    }

    /// The bytes of each block that a range meets.
    fn blocks_in(&self, range: &Range<u64>) -> impl Iterator<Item = Range<u64>> + use<> {
        let size = self.block_bytes();
        let end = range.end.next_multiple_of(size).min(self.size());
        steps(if range.is_empty() { 0..0 } else { range.start / size * size..end }, size)
    }

    fn make(&self, bytes: &Range<u64>) -> Result<Buffer> {
        let wanted = bytes.start / self.record_bytes()..bytes.end / self.record_bytes();
        let results = match self.bins.grid.method {
            Method::Linear => linear::interpolate(&self.series, &self.bins, wanted)?,
            _ => statistic::compute(&self.series, &self.bins, wanted)?,
        };
        let mut out = self.series.cache.buffer(bytes.start, results.len() * self.result.size());
        let results = results.into_iter().zip(self.series.averages.iter().cycle());
        for ((result, average), out) in results.zip(out.chunks_exact_mut(self.result.size())) {
            match self.result {
                Scalar::Real(4) => out.copy_from_slice(&average.single(result).to_le_bytes()),
                Scalar::Real(_) => out.copy_from_slice(&result.to_le_bytes()),
                _ => {
                    let fits = result <= i32::MAX.into();
                    ensure!(fits, TooBig, "a count of {result} is past <i4; take a shorter step");
                    out.copy_from_slice(&(result as i32).to_le_bytes());
                }
            }
        }
        Ok(out)
    }
}

impl Content for Blocks {
    fn size(&self) -> u64 {
        self.bins.count * self.record_bytes()
    }

    fn copy(&self, at: u64, mut out: &mut [u8]) -> Result<()> {
        let range = at..at + out.len() as u64;
        let mut tasks = Vec::new();
        for bytes in self.blocks_in(&range) {
            let part = overlap(&bytes, &range);
            tasks.push((bytes, out.split_off_mut(..part.count()).expect("the parts add up")));
        }
        let cache = &self.series.cache;
        cache.in_parallel(tasks, |(bytes, out)| {
            let key = (self.id, bytes.start, bytes.clone().count());
            let block = cache.piece(key, || self.make(&bytes))?;
            block.read_at(range.start.saturating_sub(bytes.start), out)
        })
    }

    fn edge_from(&self, at: u64) -> u64 {
        at.next_multiple_of(self.block_bytes()).min(self.size())
    }
}
