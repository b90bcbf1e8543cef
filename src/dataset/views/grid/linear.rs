//! The values at the middles of some bins, from the nearest ones on either side.

use std::ops::{Range, RangeInclusive};

use super::bins::Bins;
use super::blocks::Series;
use crate::base::Result;
use crate::dataset::computed::copy_records;
use crate::dataset::gaps::{NEIGHBOURS, is_gap};
use crate::dataset::numbers::to_doubles;
use crate::dataset::time_index::Direction;
use crate::dataset::times::read_times;
use crate::time::NAT;

/// How many records on either side are searched for a value that is not fill.
const REACH: usize = 32;
/// The records on either side of a time that have a say in its value.
const MARGIN: usize = REACH + NEIGHBOURS;
/// Bins with more values than this between their middles are taken in halves.
const MAX_VALUES: usize = 512 << 10;

/// A time and the number of its record, which orders records that have the same time.
type Sample = (i64, u64);

/// A number for each component of each of the `wanted` bins.
pub fn interpolate(series: &Series, bins: &Bins, wanted: Range<u64>) -> Result<Vec<f64>> {
    let (first, last) = (bins.middle(wanted.start), bins.middle(wanted.end - 1));
    let Some(inside) = between(series, first + 1..=last)? else {
        let middle = wanted.start.midpoint(wanted.end);
        let head = interpolate(series, bins, wanted.start..middle)?;
        return Ok([head, interpolate(series, bins, middle..wanted.end)?].concat());
    };
    let before = nearest(series, first, Direction::Backwards)?;
    let samples = [before, inside, nearest(series, last, Direction::Forwards)?].concat();
    let times: Vec<i64> = samples.iter().map(|&(time, _)| time).collect();
    let values = values_of(series, &samples)?;
    let mut results = Vec::with_capacity(wanted.clone().count() * series.components);
    let mut lines = vec![None; series.components];
    let mut lines_are_for = None;
    for middle in wanted.map(|bin| bins.middle(bin)) {
        let next = times.partition_point(|&time| time <= middle);
        if lines_are_for.replace(next) != Some(next) {
            find_lines(&times, &values, next, &mut lines);
        }
        for (line, average) in lines.iter().zip(series.averages.iter().cycle()) {
            results.push(match *line {
                Some(Line { from, .. }) if from.time == middle => {
                    average.between(from.value, from.value, 0.0)
                }
                Some(Line { from, to: Some(to) }) => {
                    let part =
                        middle.abs_diff(from.time) as f64 / to.time.abs_diff(from.time) as f64;
                    average.between(from.value, to.value, part)
                }
                _ => f64::NAN,
            });
        }
    }
    Ok(results)
}

#[derive(Clone, Copy)]
struct Point {
    time: i64,
    value: f64,
}

#[derive(Clone, Copy)]
struct Line {
    from: Point,
    /// `None` before a gap, and at the end of the data.
    to: Option<Point>,
}

/// For each component, the line that passes between the record `next` and the one before it.
fn find_lines(times: &[i64], values: &[f64], next: usize, lines: &mut [Option<Line>]) {
    let components = lines.len();
    // Components seldom differ in which records are fill.
    let mut judged = None;
    let mut has_gap = |from, to| match judged {
        Some((pair, has_gap)) if pair == (from, to) => has_gap,
        _ => judged.insert(((from, to), is_gap(times, from, to))).1,
    };
    for (component, line) in lines.iter_mut().enumerate() {
        let point =
            |at: usize| Point { time: times[at], value: values[at * components + component] };
        let has_value = |&at: &usize| !point(at).value.is_nan();
        *line = (next.saturating_sub(REACH)..next).rfind(has_value).map(|from| {
            let to = (next..times.len().min(next + REACH)).find(has_value);
            Line { from: point(from), to: to.filter(|&to| !has_gap(from, to)).map(point) }
        });
    }
}

/// The records with some times, sorted. `None` if they are too many.
fn between(series: &Series, times: RangeInclusive<i64>) -> Result<Option<Vec<Sample>>> {
    let mut found = Vec::new();
    for (records, _) in series.index.meeting(times.clone()) {
        found.extend(samples(series, records)?.filter(|(time, _)| times.contains(time)));
        if found.len() * series.components > MAX_VALUES {
            return Ok(None);
        }
    }
    found.sort_unstable();
    Ok(Some(found))
}

/// The [`MARGIN`] last records up to a time, or the first ones after it, sorted.
fn nearest(series: &Series, edge: i64, direction: Direction) -> Result<Vec<Sample>> {
    let (mut found, mut search) = (Vec::<Sample>::new(), series.index.search(direction));
    let mut wanted = match direction {
        Direction::Backwards => NAT + 1..=edge,
        Direction::Forwards => edge + 1..=i64::MAX,
    };
    while let Some((records, _)) = search.next(|bounds| bounds.meets(&wanted)) {
        found.extend(samples(series, records)?.filter(|(time, _)| wanted.contains(time)));
        found.sort_unstable();
        let Some(surplus) = found.len().checked_sub(MARGIN) else { continue };
        // Stretches come in such an order that a record further on loses a tie.
        if direction == Direction::Backwards {
            found.drain(..surplus);
            wanted = found[0].0 + 1..=edge;
        } else {
            found.truncate(MARGIN);
            wanted = edge + 1..=found[MARGIN - 1].0 - 1;
        }
    }
    Ok(found)
}

fn samples(series: &Series, records: Range<u64>) -> Result<impl Iterator<Item = Sample>> {
    Ok(read_times(&series.times, records.clone())?.into_iter().zip(records))
}

/// The records of these samples, one after another.
fn values_of(series: &Series, samples: &[Sample]) -> Result<Vec<f64>> {
    let mut order: Vec<usize> = (0..samples.len()).collect();
    order.sort_unstable_by_key(|&at| samples[at].1);
    let records: Vec<u64> = order.iter().map(|&at| samples[at].1).collect();
    let (record_bytes, components) = (series.record_bytes(), series.components);
    let mut bytes = vec![0; records.len() * record_bytes as usize];
    copy_records(&series.cache, &series.values, record_bytes, &records, &mut bytes)?;
    let (mut values, mut record) = (vec![0.0; samples.len() * components], Vec::new());
    for (at, bytes) in order.into_iter().zip(bytes.chunks_exact(record_bytes as usize)) {
        to_doubles(series.scalar, bytes, &mut record);
        values[at * components..][..components].copy_from_slice(&record);
    }
    Ok(values)
}
