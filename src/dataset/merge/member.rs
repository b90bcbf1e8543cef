//! One file of a merge, with all that the merge needs to read from it.

use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use crate::base::bytes::steps;
use crate::base::{Id, Result, error};
use crate::dataset::axis::read_times;
use crate::dataset::{Dataset, TimeRange, Variable};
use crate::source::Sources;
use crate::time::NAT;

pub struct Member {
    pub dataset: Dataset,
    /// For each variable that does not vary by record, a hash of its value.
    pub constants: Vec<Option<Id>>,
    /// The whole of each time axis.
    axes: Vec<(usize, Span)>,
}

/// The records of an axis that are kept, and their first and last time that is not NaT.
#[derive(Clone)]
pub struct Span {
    pub records: Range<u64>,
    pub times: Option<(i64, i64)>,
}

/// By the name of the axis.
pub type Spans = HashMap<Arc<str>, Span>;

impl Member {
    pub fn open(sources: &Arc<Sources>, path: &Path) -> Result<Self> {
        let snapshot = sources.open(path)?;
        if let Some(damage) = snapshot.header.damage.first() {
            return Err(error!(Damaged, "{damage}"));
        }
        if snapshot.header.multi_file
            && let Some(problem) = sources.problems(&snapshot)?.first()
        {
            return Err(error!(Damaged, "{problem}"));
        }
        let dataset = Dataset::of(sources, &snapshot).following();
        let (mut constants, mut axes) = (Vec::new(), Vec::new());
        for (place, variable) in dataset.variables.iter().enumerate() {
            constants.push((!variable.form().record_varying).then(|| hash(variable)).transpose()?);
            if variable.is_axis() {
                axes.push((place, span(&dataset, variable, None)?));
            }
        }
        Ok(Self { dataset, constants, axes })
    }

    /// What is kept of each axis, given the last time that earlier files gave to it.
    pub fn spans(&self, last_times: &HashMap<Arc<str>, i64>) -> Result<Spans> {
        let trimmed = |(place, whole): &(usize, Span)| {
            let axis = &self.dataset.variables[*place];
            let span = match last_times.get(&axis.name).copied() {
                // The first record may be NaT, and so not be the one that `times` begins with.
                Some(last) if !whole.starts_after(last) => span(&self.dataset, axis, Some(last))?,
                _ => Span { records: 0..axis.records, ..whole.clone() },
            };
            Ok((axis.name.clone(), span))
        };
        self.axes.iter().map(trimmed).collect()
    }

    /// Whether any record that is kept lies in the range. A file without times cannot say no.
    pub fn reaches(&self, spans: &Spans, range: Option<TimeRange>) -> Result<bool> {
        let Some(range) = range.filter(|_| !spans.is_empty()) else { return Ok(true) };
        for (axis, span) in spans {
            let times =
                self.dataset.times(self.dataset.named(axis).expect("spans are of this file"))?;
            for records in steps(span.records.clone(), 1 << 12) {
                if read_times(&times, records)?.into_iter().any(|time| range.contains(time)) {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }
}

impl Span {
    fn starts_after(&self, time: i64) -> bool {
        self.records.start == 0 && self.times.is_some_and(|(first, _)| first > time)
    }
}

fn hash(constant: &Variable) -> Result<Id> {
    let values = constant.values()?;
    steps(0..values.size(), 1 << 20)
        .try_fold(Id::default(), |id, step| Ok(id.with(values.to_vec(step)?)))
}

/// The records from the first that is later than `after`, or than NaT.
fn span(dataset: &Dataset, axis: &Variable, after: Option<i64>) -> Result<Span> {
    let (times, count) = (dataset.times(axis)?, axis.records);
    // The record that is sought is nearly always the first one looked at.
    let search = |backwards: bool, least: i64| {
        for step in steps(0..count.min(1), 1).chain(steps(count.min(1)..count, 1 << 14)) {
            let records = if backwards { count - step.end..count - step.start } else { step };
            let found = read_times(&times, records.clone())?.into_iter().zip(records.start..);
            let mut later = found.filter(|(time, _)| *time > least);
            if let Some(found) = if backwards { later.last() } else { later.next() } {
                return Ok(Some(found));
            }
        }
        Result::<_>::Ok(None)
    };
    Ok(match search(false, after.unwrap_or(NAT))? {
        Some((first, start)) => {
            let last = search(true, NAT)?.map_or(first, |(last, _)| last);
            Span { records: start..count, times: Some((first, last)) }
        }
        None => Span { records: count..count, times: None },
    })
}
