//! The time axis of the picture, with its ticks in UTC.

use super::ruler::{Ruler, Tick};
use crate::time::{DAY, SECOND, iso};

const MINUTE: i64 = 60 * SECOND;
const HOUR: i64 = 60 * MINUTE;

/// The first and the last time that are shown, in nanoseconds since 1970.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimeAxis {
    first: i64,
    last: i64,
}

impl TimeAxis {
    /// A single instant is shown with a minute on either side.
    pub fn spanning(first: i64, last: i64) -> Self {
        if first < last {
            return Self { first, last };
        }
        Self { first: first.saturating_sub(MINUTE), last: last.saturating_add(MINUTE) }
    }

    fn length(self) -> u64 {
        self.last.abs_diff(self.first)
    }

    /// Which of `columns` pixel columns shows a time. One outside gets the nearest.
    pub fn column(self, time: i64, columns: usize) -> usize {
        ((self.position(time) * columns as f64) as usize).min(columns - 1)
    }

    fn position(self, time: i64) -> f64 {
        time.max(self.first).abs_diff(self.first) as f64 / self.length() as f64
    }

    /// What the ticks leave unsaid.
    pub fn caption(self) -> String {
        let (first, last) = (iso::format(self.first), iso::format(self.last));
        match (&first[..10], &last[..10]) {
            (first, last) if first == last => format!("UTC on {first}"),
            (first, last) => format!("UTC, {first} to {last}"),
        }
    }

    pub fn ruler(self) -> Ruler {
        // Labels with fractions of a second are wider.
        let is_fine = self.length() < 6 * SECOND as u64;
        let max_ticks = if is_fine { 6 } else { 10 };
        let min_step = self.length().div_ceil(max_ticks) as i64;
        let ticks = match steps().find(|&step| step >= min_step) {
            Some(step) => self.every(step),
            None => self.in_months(min_step / (30 * DAY)),
        };
        Ruler { ticks }
    }

    fn every(self, step: i64) -> Vec<Tick> {
        let decimals = 9 - step.ilog10().min(9) as usize;
        let shown = match step {
            ..SECOND => 11..20 + decimals,
            SECOND..MINUTE => 11..19,
            _ => 11..16,
        };
        let multiples = self.first.div_euclid(step)..=self.last.div_euclid(step);
        let times = multiples.filter_map(|multiple| multiple.checked_mul(step));
        let tick = |time: i64| {
            let shows_date = step >= MINUTE && time % DAY == 0;
            self.tick(time, if shows_date { 0..10 } else { shown.clone() })
        };
        times.filter_map(tick).collect()
    }

    fn in_months(self, min_step: i64) -> Vec<Tick> {
        let steps = [1, 2, 3, 6, 12, 24, 60, 120, 240, 600, 1200];
        let step = steps.into_iter().find(|&step| step > min_step).unwrap_or(1200);
        let shown = if step < 12 { 0..7 } else { 0..4 };
        // All that datetime64 can hold.
        let months = (1677 * 12..2263 * 12).filter(|month| month % step == 0);
        let days = months.filter_map(|month| iso::days(month / 12, month % 12 + 1, 1));
        let times = days.filter_map(|day| day.checked_mul(DAY));
        times.filter_map(|time| self.tick(time, shown.clone())).collect()
    }

    /// `shown` is the part of the time's ISO text that makes the label.
    fn tick(self, time: i64, shown: std::ops::Range<usize>) -> Option<Tick> {
        if !(self.first..=self.last).contains(&time) {
            return None;
        }
        Some(Tick { position: self.position(time), label: iso::format(time).get(shown)?.into() })
    }
}

/// The steps between ticks that are shorter than a month, from the shortest.
fn steps() -> impl Iterator<Item = i64> {
    let fractions =
        (0..9).flat_map(|exponent| [1, 2, 5].map(|factor| factor * 10i64.pow(exponent)));
    let seconds = [1, 2, 5, 10, 15, 30].map(|count| count * SECOND);
    let minutes = [1, 2, 5, 10, 15, 30].map(|count| count * MINUTE);
    let hours = [1, 2, 3, 6, 12].map(|count| count * HOUR);
    let days = [1, 2, 4, 7, 14].map(|count| count * DAY);
    fractions.chain(seconds).chain(minutes).chain(hours).chain(days)
}
