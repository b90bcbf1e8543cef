//! When a file's records lie, by the ends of a time axis and by what its name says.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use crate::base::Result;
use crate::time::{DAY, NAT};

/// How many times at each end of an axis make its span.
pub const END_TIMES: u64 = 16;

/// A time that keeps its order within a leap second and a nanosecond.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Moment {
    /// A datetime64.
    pub time: i64,
    /// See [`crate::time::TimeType::excess`].
    pub excess: i64,
}

impl Moment {
    pub fn is_nat(self) -> bool {
        self.time == NAT
    }
}

impl From<i64> for Moment {
    fn from(time: i64) -> Self {
        Self { time, excess: 0 }
    }
}

/// From one moment to another, both included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span {
    pub first: Moment,
    pub last: Moment,
}

impl Span {
    pub fn between(first: i64, last: i64) -> Self {
        Self { first: first.into(), last: last.into() }
    }

    pub fn times(self) -> RangeInclusive<i64> {
        self.first.time..=self.last.time
    }

    /// In nanoseconds.
    pub fn length(self) -> u64 {
        self.last.time.abs_diff(self.first.time)
    }

    pub fn middle(self) -> i64 {
        self.first.time.midpoint(self.last.time)
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.first <= other.last && other.first <= self.last
    }

    pub fn meets(self, times: &RangeInclusive<i64>) -> bool {
        self.first.time <= *times.end() && *times.start() <= self.last.time
    }

    /// The shortest span that holds both.
    pub fn join(self, other: Self) -> Self {
        Self { first: self.first.min(other.first), last: self.last.max(other.last) }
    }

    /// Whether more than half of it, or its only time, lies inside the other.
    pub fn is_mostly_inside(self, other: Self) -> bool {
        if !self.overlaps(other) {
            return false;
        }
        let shared = Self { first: self.first.max(other.first), last: self.last.min(other.last) };
        shared == self || shared.length() > self.length() / 2
    }
}

/// The first and last times of an axis, in the order of their records and without NaT.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Ends(Box<[Moment]>);

impl FromIterator<Moment> for Ends {
    fn from_iter<I: IntoIterator<Item = Moment>>(times: I) -> Self {
        Self(times.into_iter().filter(|time| !time.is_nat()).collect())
    }
}

impl Ends {
    /// From the earliest to the latest.
    fn span(&self) -> Option<Span> {
        Some(Span { first: *self.0.iter().min()?, last: *self.0.iter().max()? })
    }

    /// From the time of the first record to that of the last.
    fn first_and_last(&self) -> Option<Span> {
        Some(Span { first: *self.0.first()?, last: *self.0.last()? })
    }
}

/// When the records of one axis of a file lie. A time over a day from what the file's name says is
/// a *stray*, which costs no other file a record.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Coverage {
    /// Of the times that are no strays, or of all if there are no others.
    pub span: Span,
    /// Likewise the times of the first and the last record.
    pub first_and_last: Span,
    /// With the strays, unless they are so few among the ends as to be mere slips.
    pub whole_span: Span,
    /// Whether some time is no stray.
    pub is_near_name: bool,
    plausible: RangeInclusive<i64>,
}

impl Coverage {
    /// `None` if there is no time. `ends_within` finds the axis's ends among some times, and is
    /// called only if `ends` has a stray.
    pub fn of(
        ends: &Ends,
        name_time_range: &RangeInclusive<i64>,
        ends_within: impl FnOnce(&RangeInclusive<i64>) -> Result<Ends>,
    ) -> Result<Option<Self>> {
        let (start, end) = (name_time_range.start(), name_time_range.end());
        let plausible = start.saturating_sub(DAY)..=end.saturating_add(DAY);
        let strays = ends.0.iter().filter(|moment| !plausible.contains(&moment.time)).count();
        let near = if strays == 0 { ends.clone() } else { ends_within(&plausible)? };
        let is_near_name = !near.0.is_empty();
        let counting = if is_near_name { &near } else { ends };
        let (Some(span), Some(first_and_last)) = (counting.span(), counting.first_and_last())
        else {
            return Ok(None);
        };
        let whole_span = match ends.span() {
            Some(all) if 2 * strays >= ends.0.len() => all.join(span),
            _ => span,
        };
        Ok(Some(Self { span, first_and_last, whole_span, is_near_name, plausible }))
    }

    pub fn is_stray(&self, moment: Moment) -> bool {
        !moment.is_nat() && !self.plausible.contains(&moment.time)
    }

    /// Of a few times, which are all of an axis, in a file that is named after 1970-01-01.
    #[cfg(test)]
    pub fn of_times(times: &[i64]) -> Option<Self> {
        let within = |wanted: &RangeInclusive<i64>| {
            Ok(times.iter().filter(|time| wanted.contains(time)).map(|&time| time.into()).collect())
        };
        Self::of(&within(&(i64::MIN..=i64::MAX)).unwrap(), &(0..=DAY), within).unwrap()
    }
}

/// Numbered spans, to find those that overlap another without looking at all.
#[derive(Default)]
pub struct SpanIndex {
    /// By the number of bits in their length, then by their first time and their number.
    by_length: BTreeMap<u32, BTreeMap<(i64, usize), Span>>,
}

impl SpanIndex {
    pub fn insert(&mut self, number: usize, span: Span) {
        let bits = u64::BITS - span.length().leading_zeros();
        self.by_length.entry(bits).or_default().insert((span.first.time, number), span);
    }

    pub fn overlapping(&self, span: Span) -> impl Iterator<Item = (usize, Span)> {
        let near = self.by_length.iter().flat_map(move |(&bits, spans)| {
            let longest = 1u64.checked_shl(bits).unwrap_or(u64::MAX);
            let earliest = span.first.time.saturating_sub_unsigned(longest);
            spans.range((earliest, 0)..=(span.last.time, usize::MAX))
        });
        near.filter(move |(_, other)| other.overlaps(span)).map(|(key, other)| (key.1, *other))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn span_of(times: &[i64]) -> Option<RangeInclusive<i64>> {
        Coverage::of_times(times).map(|coverage| coverage.span.times())
    }

    #[test]
    fn a_span_leaves_out_nat_and_what_strays_over_a_day_from_the_name() {
        assert_eq!(span_of(&[NAT, 7, 5, 9, 2 * DAY + 1]), Some(5..=9));
        assert_eq!(span_of(&[-DAY - 1, 5, 6, 9, 2 * DAY]), Some(5..=2 * DAY));
        assert_eq!(span_of(&[NAT]), None);
    }

    #[test]
    fn strays_make_the_span_only_of_a_file_that_has_no_other_time() {
        assert_eq!(span_of(&[5, 8 * DAY, 9 * DAY]), Some(5..=5));
        assert_eq!(span_of(&[8 * DAY, 9 * DAY]), Some(8 * DAY..=9 * DAY));
    }

    #[test]
    fn exactly_half_is_not_most() {
        let inside =
            |first, last| Span::between(first, last).is_mostly_inside(Span::between(0, 10));
        assert_eq!(
            [inside(4, 14), inside(5, 15), inside(10, 10), inside(11, 11)],
            [true, false, true, false]
        );
    }

    #[test]
    fn the_index_finds_what_a_full_search_does() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut any_span = || {
            let (first, bits) = (random.i64(-500..500), random.u32(0..10));
            Span::between(first, first + random.i64(0..1 << bits))
        };
        let mut spans: Vec<_> = (0..200).map(|_| any_span()).collect();
        spans.push(Span::between(i64::MIN + 1, i64::MAX));
        let mut index = SpanIndex::default();
        spans.iter().enumerate().for_each(|(number, span)| index.insert(number, *span));
        for probe in (0..200).map(|_| any_span()) {
            let mut found: Vec<_> = index.overlapping(probe).map(|(number, _)| number).collect();
            found.sort_unstable();
            assert_eq!(found, Vec::from_iter((0..201).filter(|&n| spans[n].overlaps(probe))));
        }
    }
}
