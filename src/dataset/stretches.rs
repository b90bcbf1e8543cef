//! A summary of each stretch of a time axis, so that only the first question about the axis
//! reads all of it. The summaries live in the cache, within its budget.

use std::ops::Range;

use super::computed::Uniform;
use super::times::read_times;
use super::values::Variable;
use crate::base::Result;
use crate::base::simd::vectorised;
use crate::cache::{ContentRef, LookAhead};
use crate::time::NAT;

/// The records in a stretch.
pub const RECORDS: u64 = 4096;

/// A summary has the least time, the greatest, the count of NaT, and that of steps back in time.
const WORDS: u64 = 4;

pub struct Stretch {
    pub records: Range<u64>,
    /// Of the times that are not NaT. If there are none, `min` is the greater.
    pub min: i64,
    pub max: i64,
    /// How many records have no time.
    pub timeless: u64,
    /// Whether no time is earlier than one before it.
    pub is_sorted: bool,
}

impl Stretch {
    /// `times` are those of these records, which are more than none.
    pub fn of(records: Range<u64>, times: &[i64]) -> Self {
        Self::from_summary(records, summarise(times))
    }

    fn from_summary(records: Range<u64>, summary: [i64; WORDS as usize]) -> Self {
        let [min, max, timeless, steps_back] = summary;
        Self { records, min, max, timeless: timeless as u64, is_sorted: steps_back == 0 }
    }
}

impl Variable {
    /// Visits the stretches of a time axis in their order.
    pub fn for_each_stretch(&self, mut visit: impl FnMut(Stretch) -> Result<()>) -> Result<()> {
        let summaries = self.summaries()?;
        let count = self.records.div_ceil(RECORDS);
        for batch in crate::base::bytes::steps(0..count, 1024) {
            let words = read_times(&summaries, WORDS * batch.start..WORDS * batch.end)?;
            for (number, &summary) in batch.zip(words.as_chunks().0) {
                visit(Stretch::from_summary(records_of(number, self.records), summary))?;
            }
        }
        Ok(())
    }

    fn summaries(&self) -> Result<ContentRef> {
        let (times, cache, count) = (self.times(), self.values.cache.clone(), self.records);
        let (id, times) = (times.id.with("stretches"), times.open()?);
        // What the times are made from, which is worth decoding ahead.
        let stored = self.values.open()?;
        let atom_bytes = 8 * WORDS;
        let fill = move |at: u64, out: &mut [u8]| {
            let (ahead, record_bytes) = (LookAhead::default(), stored.size() / count);
            for (number, out) in (at / atom_bytes..).zip(out.chunks_mut(atom_bytes as usize)) {
                let records = records_of(number, count);
                let bytes = records.start * record_bytes..records.end * record_bytes;
                ahead.note(&cache, &stored, &bytes);
                let summary = summarise(&read_times(&times, records)?);
                out.copy_from_slice(summary.map(i64::to_le_bytes).as_flattened());
            }
            Ok(())
        };
        let size = atom_bytes * count.div_ceil(RECORDS);
        Ok(self.values.cache.content(id, Uniform { size, atom_bytes, is_costly: true, fill }))
    }

    /// Whether the times of an axis never go back. NaT does not count.
    pub fn is_sorted(&self) -> Result<bool> {
        let (mut is_sorted, mut latest) = (true, NAT);
        self.for_each_stretch(|stretch| {
            is_sorted &= stretch.is_sorted && latest <= stretch.min;
            latest = latest.max(stretch.max);
            Ok(())
        })?;
        Ok(is_sorted)
    }

    /// How many records of a time axis have no time.
    pub fn timeless_records(&self) -> Result<u64> {
        let mut count = 0;
        self.for_each_stretch(|stretch| {
            count += stretch.timeless;
            Ok(())
        })?;
        Ok(count)
    }
}

pub fn records_of(stretch: u64, records: u64) -> Range<u64> {
    stretch * RECORDS..records.min((stretch + 1) * RECORDS)
}

fn summarise(times: &[i64]) -> [i64; WORDS as usize] {
    vectorised(
        #[inline(always)]
        || {
            let (mut min, mut max, mut timeless) = (i64::MAX, NAT, 0);
            for &time in times {
                min = min.min(if time == NAT { i64::MAX } else { time });
                max = max.max(time);
                timeless += i64::from(time == NAT);
            }
            let steps_back = match timeless {
                0 => times.iter().zip(&times[1..]).map(|(a, b)| i64::from(b < a)).sum(),
                _ => i64::from(!times.iter().filter(|&&time| time != NAT).is_sorted()),
            };
            [min, max, timeless, steps_back]
        },
    )
}
