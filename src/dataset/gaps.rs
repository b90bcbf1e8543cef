//! What is a gap in a series of times, which neither a plot nor `@linear` bridges.

use std::ops::Range;

use crate::time::NAT;

/// How many steps on either side tell the cadence at a record.
pub const NEIGHBOURS: usize = 8;
/// Two times have a gap between them if they are over this many steps apart.
const STEPS_APART: f64 = 2.5;

/// From the time before the one at `to`. `None` if time goes backwards or is missing.
pub fn step_to(times: &[i64], to: usize) -> Option<i64> {
    let (earlier, later) = (*times.get(to.checked_sub(1)?)?, *times.get(to)?);
    if earlier == NAT || later < earlier {
        return None;
    }
    later.checked_sub(earlier)
}

/// Whether the times at two indexes lie far apart for the cadence on both sides of them.
pub fn is_gap(times: &[i64], from: usize, to: usize) -> bool {
    let before = cadence(times, (from + 1).saturating_sub(NEIGHBOURS)..from + 1);
    let after = cadence(times, to + 1..to + 1 + NEIGHBOURS);
    let apart = times[to].abs_diff(times[from]) as f64;
    before.max(after).is_some_and(|cadence| apart > STEPS_APART * cadence as f64)
}

/// A step that about a third of these reach: a few gaps among them do not count, but the longer
/// of two steps that alternate does.
fn cadence(times: &[i64], to: Range<usize>) -> Option<i64> {
    let (mut steps, mut count) = ([0; NEIGHBOURS], 0_usize);
    for step in to.filter_map(|to| step_to(times, to)).filter(|&step| step > 0) {
        steps[count] = step;
        count += 1;
    }
    steps[..count].sort_unstable();
    Some(steps[count.checked_sub(1)? * 3 / 4])
}
