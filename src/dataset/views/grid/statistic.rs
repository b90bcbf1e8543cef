//! The mean, the extremes or the count of the values in some bins.
//!
//! Records are taken in batches, whose totals are joined in the order of the records. So the last
//! bit of a sum does not depend on which thread was first.

use std::ops::{Range, RangeInclusive};

use super::average::Average;
use super::bins::Bins;
use super::blocks::Series;
use super::name::Method;
use crate::base::Result;
use crate::base::bytes::steps;
use crate::base::simd::vectorised;
use crate::cache::with_scratch;
use crate::dataset::numbers::to_doubles;
use crate::dataset::time_index::Bounds;
use crate::dataset::times::read_times;

/// The input that is totalled by itself before it joins the rest.
const BATCH_BYTES: u64 = 4 << 20;
/// The values that become doubles at a time, and should stay in the processor's cache.
const VALUES_AT_ONCE: u64 = 16 << 10;
/// Records with few values are added this many side by side, so that the loop is vectorised.
const LANES: usize = 16;

/// A number for each component of each of the `wanted` bins.
pub fn compute(series: &Series, bins: &Bins, wanted: Range<u64>) -> Result<Vec<f64>> {
    let block = Block::new(series, bins, wanted);
    let stretches: Vec<_> = series.index.meeting(block.times.clone()).collect();
    let stretch_bytes = series.index.stretch * (series.record_bytes() + 8);
    let batches: Vec<_> = stretches.chunks((BATCH_BYTES / stretch_bytes).max(1) as usize).collect();
    let mut totals = block.no_totals();
    // Each batch has totals of its own, which must not add up to much.
    let at_once = (4 * series.cache.threads()).min((1 << 20) / totals.values.len()).max(1);
    for batches in batches.chunks(at_once) {
        let mut parts = vec![block.no_totals(); batches.len()];
        let tasks = batches.iter().zip(&mut parts).collect();
        series.cache.in_parallel(tasks, |(batch, part)| block.add_batch(batch, part))?;
        parts.iter().for_each(|part| totals.join(0, &part.values, &part.counts));
    }
    Ok(block.results(&totals))
}

struct Block<'a> {
    series: &'a Series,
    bins: &'a Bins,
    wanted: Range<u64>,
    times: RangeInclusive<i64>,
    /// 1 if values are totalled as they are, and 2 if as their [`Average::terms`].
    terms: usize,
}

/// Consecutive records that lie in one bin.
struct Run {
    bin: u64,
    records: Range<u64>,
}

impl<'a> Block<'a> {
    fn new(series: &'a Series, bins: &'a Bins, wanted: Range<u64>) -> Self {
        let terms = if *series.averages == [Average::Plain] { 1 } else { 2 };
        Self { series, bins, times: bins.times(wanted.clone()), wanted, terms }
    }

    /// The totals of one bin.
    fn width(&self) -> usize {
        self.terms * self.series.components
    }

    fn no_totals(&self) -> Totals {
        Totals::new(self.bins.grid.method, self.wanted.clone().count() * self.width())
    }

    fn add_batch(&self, stretches: &[(Range<u64>, Bounds)], totals: &mut Totals) -> Result<()> {
        let per_step = (VALUES_AT_ONCE / self.series.components as u64).max(1);
        let mut doubles = Vec::new();
        for (records, bounds) in stretches {
            let runs = self.runs(records.clone(), *bounds)?;
            let Some((first, last)) = runs.first().zip(runs.last()) else { continue };
            for step in steps(first.records.start..last.records.end, per_step) {
                let runs = &runs[runs.partition_point(|run| run.records.end <= step.start)..];
                let runs = &runs[..runs.partition_point(|run| run.records.start < step.end)];
                if runs.is_empty() {
                    continue;
                }
                self.read(step.clone(), &mut doubles)?;
                let offset = |record: u64| {
                    (record.clamp(step.start, step.end) - step.start) as usize * self.width()
                };
                for Run { bin, records } in runs {
                    let at = (bin - self.wanted.start) as usize * self.width();
                    let values = &doubles[offset(records.start)..offset(records.end)];
                    totals.add_records(at..at + self.width(), values);
                }
            }
        }
        Ok(())
    }

    /// The records of a stretch that count. Times are not read if all of them lie in one bin.
    fn runs(&self, records: Range<u64>, bounds: Bounds) -> Result<Vec<Run>> {
        let bin_with_times = |time| {
            let bin = self.bins.bin_of(time);
            (bin, self.bins.times(bin..bin + 1))
        };
        if bounds.timeless == 0 && self.times.contains(&bounds.min) {
            let (bin, times) = bin_with_times(bounds.min);
            if times.contains(&bounds.max) {
                return Ok(vec![Run { bin, records }]);
            }
        }
        let all = read_times(&self.series.times, records.clone())?;
        let (mut runs, mut end) = (Vec::new(), 0);
        while let Some(skipped) = all[end..].iter().position(|time| self.times.contains(time)) {
            let start = end + skipped;
            let (bin, times) = bin_with_times(all[start]);
            end = start + all[start..].iter().take_while(|time| times.contains(time)).count();
            runs.push(Run {
                bin,
                records: records.start + start as u64..records.start + end as u64,
            });
        }
        Ok(runs)
    }

    /// What is to be totalled of some records.
    fn read(&self, records: Range<u64>, out: &mut Vec<f64>) -> Result<()> {
        let Series { cache, values, scalar, averages, .. } = self.series;
        let size = self.series.record_bytes();
        with_scratch(cache, ((records.end - records.start) * size) as usize, |bytes| {
            values.copy(records.start * size, bytes).map(|()| to_doubles(*scalar, bytes, out))
        })?;
        if self.terms == 2 {
            let values = out.iter().zip(averages.iter().cycle());
            *out = values.flat_map(|(&value, average)| average.terms(value)).collect();
        }
        Ok(())
    }

    fn results(&self, Totals { method, values, counts }: &Totals) -> Vec<f64> {
        let each = values.chunks_exact(self.terms).zip(counts.iter().step_by(self.terms));
        let result = |((totals, &count), average): ((&[f64], &f64), &Average)| match method {
            Method::Count => count,
            _ if count == 0.0 => f64::NAN,
            Method::Mean => average.result([totals[0] / count, totals[self.terms - 1] / count]),
            _ => totals[0],
        };
        each.zip(self.series.averages.iter().cycle()).map(result).collect()
    }
}

/// Sums or extremes, and how many values each stands for.
#[derive(Clone)]
struct Totals {
    method: Method,
    values: Vec<f64>,
    counts: Vec<f64>,
}

impl Totals {
    fn new(method: Method, len: usize) -> Self {
        let start = match method {
            Method::Min => f64::INFINITY,
            Method::Max => f64::NEG_INFINITY,
            _ => 0.0,
        };
        Self { method, values: vec![start; len], counts: vec![0.0; len] }
    }

    /// Adds whole records to the totals of one bin.
    fn add_records(&mut self, bin: Range<usize>, records: &[f64]) {
        let width = bin.len();
        if width >= LANES || records.len() < 4 * LANES * width {
            return self.add_rows(bin, records);
        }
        let mut lanes = Self::new(self.method, LANES * width);
        lanes.add_rows(0..LANES * width, records);
        for (values, counts) in
            lanes.values.chunks_exact(width).zip(lanes.counts.chunks_exact(width))
        {
            self.join(bin.start, values, counts);
        }
    }

    /// Each row is as long as `at`, but the last may be shorter. NaN does not count.
    fn add_rows(&mut self, at: Range<usize>, rows: &[f64]) {
        let (totals, counts) = (&mut self.values[at.clone()], &mut self.counts[at]);
        macro_rules! add {
            ($add:expr) => {
                vectorised(
                    #[inline(always)]
                    || {
                        for row in rows.chunks(totals.len()) {
                            let each = totals.iter_mut().zip(counts.iter_mut()).zip(row);
                            for ((total, count), &value) in each {
                                *total = $add(*total, value);
                                *count += if value.is_nan() { 0.0 } else { 1.0 };
                            }
                        }
                    },
                )
            };
        }
        match self.method {
            Method::Min => add!(|min: f64, value: f64| if value < min { value } else { min }),
            Method::Max => add!(|max: f64, value: f64| if value > max { value } else { max }),
            _ => add!(|sum: f64, value: f64| sum + if value.is_nan() { 0.0 } else { value }),
        }
    }

    /// Takes in other totals, which stand for those from `at` on.
    fn join(&mut self, at: usize, values: &[f64], counts: &[f64]) {
        for (total, &value) in self.values[at..].iter_mut().zip(values) {
            *total = match self.method {
                Method::Min => total.min(value),
                Method::Max => total.max(value),
                _ => *total + value,
            };
        }
        self.counts[at..].iter_mut().zip(counts).for_each(|(total, count)| *total += count);
    }
}
