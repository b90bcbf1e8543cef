//! Which bins a grid has, and their time axis.

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use super::name::Grid;
use crate::base::{Id, Result, ensure, error, limits};
use crate::cache::Cache;
use crate::cdf::{DataType, Value};
use crate::dataset::computed::Uniform;
use crate::dataset::fill;
use crate::dataset::schema::Description;
use crate::dataset::values::Values;
use crate::dataset::views::TimeRange;
use crate::time::{NAT, TimeType, iso};

/// The name of a grid's time axis.
pub const EPOCH: &str = "Epoch";

/// Bins are numbered from 0, and every one lies within what TT2000 and datetime64 can hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Bins {
    pub grid: Grid,
    /// Where the first begins, in nanoseconds since 1970.
    pub start: i64,
    pub count: u64,
    /// Only the records in it count in a statistic.
    range: TimeRange,
}

impl Bins {
    /// `span` runs from the first record's time to the last one's, and closes an open end.
    pub fn new(grid: Grid, range: TimeRange, span: Option<RangeInclusive<i64>>) -> Result<Self> {
        let first = range.start().or(span.as_ref().map(|span| *span.start()));
        let last = range.last().or(span.as_ref().map(|span| *span.end()));
        let Some((first, last)) = first.zip(last).filter(|(first, last)| first <= last) else {
            return Ok(Self { grid, start: 0, count: 0, range });
        };
        let (first_bin, last_bin) = (first.div_euclid(grid.step), last.div_euclid(grid.step));
        let (count, max) = (last_bin.abs_diff(first_bin) + 1, limits::RECORDS);
        let (from, to) = (iso::format(first), iso::format(last));
        ensure!(
            count <= max,
            TooBig,
            "{grid} has {count} bins from {from} to {to}, past the limit of {max}; take a longer \
             step or a shorter range"
        );
        let is_time =
            |&time: &i64| TimeType::Tt2000.store(Some(time.into()), &mut [0; 8]).is_some();
        let edges = [first_bin, last_bin + 1].map(|bin| bin.checked_mul(grid.step).filter(is_time));
        let [Some(start), Some(_)] = edges else {
            let way_out = "take a range from 1708 to 2261, or a shorter step";
            return Err(error!(
                TooBig,
                "{grid} from {from} to {to} has no TT2000 times; {way_out}"
            ));
        };
        Ok(Self { grid, start, count, range })
    }

    /// Where a bin begins, or the one before it ends.
    fn edge(&self, bin: u64) -> i64 {
        self.start.wrapping_add_unsigned(bin * self.grid.step as u64)
    }

    pub fn middle(&self, bin: u64) -> i64 {
        self.edge(bin) + self.grid.step / 2
    }

    /// The bin that holds a time, which must lie in one.
    pub fn bin_of(&self, time: i64) -> u64 {
        time.abs_diff(self.start) / self.grid.step as u64
    }

    /// The times that count in some bins. NaT is never among them.
    pub fn times(&self, bins: Range<u64>) -> RangeInclusive<i64> {
        let start = self.edge(bins.start).max(self.range.from).max(NAT + 1);
        start..=self.edge(bins.end).min(self.range.to) - 1
    }

    pub fn axis_description(&self) -> Description {
        let mut axis = Description::new(DataType::Tt2000);
        let summary = format!("The middle of each bin of {}", self.grid);
        let texts = [
            ("FIELDNAM", EPOCH),
            ("CATDESC", &summary),
            ("VAR_TYPE", "support_data"),
            ("UNITS", "ns"),
            ("MONOTON", "INCREASE"),
        ];
        texts.into_iter().for_each(|(name, text)| axis.set_text(name, text));
        axis.declare_fill(fill::standard(DataType::Tt2000, 1));
        let half =
            Value { ty: DataType::Double, bytes: 0.5_f64.to_le_bytes()[..].into(), strings: 0 };
        axis.set_attribute("BIN_LOCATION", half);
        axis
    }

    pub fn axis_values(self, cache: &Arc<Cache>) -> Values {
        let id = Id::of(("middles", self.start, self.grid.step, self.count));
        let fill = move |at: u64, out: &mut [u8]| {
            let bins = at / 8..(at + out.len() as u64) / 8;
            let times: Vec<_> = bins.map(|bin| self.middle(bin).to_le_bytes()).collect();
            TimeType::Tt2000.store_all(times.as_flattened(), out).expect("the ends were checked");
            Ok(())
        };
        let size = 8 * self.count;
        let middles = cache.content(id, Uniform { size, atom_bytes: 8, fill });
        Values::new(id, cache, move || Ok(middles.clone()))
    }
}
