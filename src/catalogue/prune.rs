//! Which dated directories a range needs, where each listing is a request to a server.
//!
//! A file lies in the directory of its start, and may run on until the next file. So a range needs
//! the directories around it, and the nearest one on each side, however far away that is.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use super::date::{Period, of_directory};
use crate::time::DAY;

const MARGIN_DAYS: i64 = 3;

/// The whole days around some times.
pub fn days_around(times: &RangeInclusive<i64>) -> Period {
    let start_of = |time: i64, days: i64| (time.div_euclid(DAY) + days).saturating_mul(DAY);
    Period {
        start: start_of(*times.start(), -MARGIN_DAYS),
        end: start_of(*times.end(), 1 + MARGIN_DAYS),
    }
}

/// The period that a path of directories stands for, if any.
pub fn period_of(path: &str) -> Option<Period> {
    path.split('/').fold(None, of_directory)
}

/// Whether a file's date is so far from its directory's that directories mean something else here.
pub fn is_misplaced(date: i64, directory: Period) -> bool {
    let slack = MARGIN_DAYS * DAY;
    !(directory.start - slack..directory.end + slack).contains(&date)
}

/// For each of the directories at one depth, whether it must be listed.
pub fn needed(paths: &[String], wanted: Period) -> Vec<bool> {
    let mut is_needed = vec![true; paths.len()];
    // Each instrument or mode has nearest directories of its own.
    let mut trees: BTreeMap<Vec<&str>, Vec<(usize, Period)>> = BTreeMap::new();
    for (index, path) in paths.iter().enumerate() {
        if let Some((undated_names, period)) = dated_by_last_name(path) {
            trees.entry(undated_names).or_default().push((index, period));
        }
    }
    for tree in trees.values() {
        let periods = tree.iter().map(|&(_, period)| period);
        let before = periods.clone().filter(|period| period.end <= wanted.start).max();
        let after = periods.filter(|period| period.start >= wanted.end).min();
        for &(index, period) in tree {
            let overlaps = period.start < wanted.end && wanted.start < period.end;
            is_needed[index] = overlaps || [before, after].contains(&Some(period));
        }
    }
    is_needed
}

/// The names in a path that are no dates, and its period, if its last name narrows that.
fn dated_by_last_name(path: &str) -> Option<(Vec<&str>, Period)> {
    let mut undated_names = Vec::new();
    let mut period = None;
    let mut ends_with_date = false;
    for name in path.split_terminator('/') {
        let narrowed = of_directory(period, name);
        ends_with_date = narrowed != period;
        if !ends_with_date {
            undated_names.push(name);
        }
        period = narrowed;
    }
    Some((undated_names, period.filter(|_| ends_with_date)?))
}
