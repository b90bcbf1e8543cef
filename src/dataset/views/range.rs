//! `@FROM..TO`: the records whose time lies in a range, whether they are sorted or not.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;

use super::time_range::TimeRange;

use crate::base::{Context, Id, Result};
use crate::cache::{Chunk, Content, ContentRef};
use crate::dataset::runs::Runs;
use crate::dataset::times::read_times;
use crate::dataset::values::{Dataset, Variable};

pub const NO_AXIS: &str = "it varies by record, but has no time axis";

impl Dataset {
    /// Every variable that has an axis must be as long as it.
    pub fn in_range(&self, range: TimeRange) -> Result<Self> {
        let mut selections = HashMap::default();
        for axis in self.variables().filter(|variable| variable.is_axis()) {
            let selection = match Selection::of(&axis.clone().despite_refusal(), range) {
                Err(error) if !error.is_damage() => return Err(error),
                selection => selection.map(Arc::new).about("its time axis cannot be read"),
            };
            selections.insert(axis.name.clone(), selection);
        }
        let mut view = self.derive(|mut variable| {
            if !variable.record_varying {
                return Ok(variable);
            }
            match variable.axis.as_ref().and_then(|axis| selections.get(axis)).ok_or(NO_AXIS)? {
                Ok(selection) => Ok(selected(variable, selection.clone())),
                Err(damage) => {
                    variable.schema.records = 0;
                    variable.values.refuse(damage);
                    Ok(variable)
                }
            }
        });
        for axis in self.schema.variables.iter() {
            if let Some(Err(damage)) = selections.get(&axis.name) {
                view.schema
                    .warnings
                    .push(format!("nothing along {} is served: {damage}", axis.name).into());
            }
        }
        Ok(view)
    }
}

fn selected(mut variable: Variable, selection: Arc<Selection>) -> Variable {
    if selection.runs.records() == variable.records {
        return variable;
    }
    let record_bytes = variable.record_bytes();
    variable.schema.records = selection.runs.records();
    variable.values = variable.values.rearranged(selection.id, move |values| {
        Arc::new(Selected { values, selection: selection.clone(), record_bytes })
    });
    variable
}

/// Some of the records of an axis.
struct Selection {
    id: Id,
    /// In rising order.
    runs: Runs<()>,
}

impl Selection {
    /// Reads only the stretches that the range takes in part.
    fn of(axis: &Variable, range: TimeRange) -> Result<Self> {
        let times = axis.times();
        let mut selection = Self { id: times.id.with(range), runs: Runs::default() };
        let times = times.open()?;
        axis.for_each_stretch(|stretch| {
            if !range.meets(stretch.min, stretch.max) {
                return Ok(());
            }
            let has_both_ends = range.contains(stretch.min) && range.contains(stretch.max);
            if has_both_ends && stretch.timeless == 0 {
                selection.runs.push((), stretch.records);
                return Ok(());
            }
            let found = read_times(&times, stretch.records.clone())?;
            for (record, time) in stretch.records.zip(found) {
                if range.contains(time) {
                    selection.runs.push((), record..record + 1);
                }
            }
            Ok(())
        })?;
        Ok(selection)
    }
}

struct Selected {
    values: ContentRef,
    selection: Arc<Selection>,
    record_bytes: u64,
}

impl Selected {
    /// The ranges of `values` that make up these bytes.
    fn parts(&self, bytes: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        self.selection.runs.parts(bytes, self.record_bytes).map(|(_, part)| part)
    }
}

impl Content for Selected {
    fn size(&self) -> u64 {
        self.selection.runs.records() * self.record_bytes
    }

    fn read(&self, range: Range<u64>, out: &mut Vec<Chunk>) -> Result<()> {
        self.parts(range).try_for_each(|part| self.values.read(part, out))
    }

    fn copy(&self, at: u64, mut out: &mut [u8]) -> Result<()> {
        self.parts(at..at + out.len() as u64).try_for_each(|part| {
            let head = out.split_off_mut(..(part.end - part.start) as usize);
            self.values.copy(part.start, head.expect("the parts add up to the range"))
        })
    }

    fn warm(&self, range: Range<u64>) {
        self.parts(range).for_each(|part| self.values.warm(part));
    }
}
