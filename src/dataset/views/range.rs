//! `@FROM..TO`: the records whose time lies in a range, whether they are sorted or not.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;

use super::time_range::TimeRange;

use crate::base::{Context, Id, Result};
use crate::cache::{ContentRef, Spliced};
use crate::dataset::Values;
use crate::dataset::runs::Runs;
use crate::dataset::time_index::TimeIndex;
use crate::dataset::times::read_times;
use crate::dataset::values::{Dataset, Variable};

pub const NO_AXIS: &str = "it varies by record, but has no time axis";

impl Dataset {
    /// Every variable that has an axis must be as long as it.
    pub fn in_range(&self, range: TimeRange) -> Result<Self> {
        let mut selections = HashMap::default();
        for axis in self.variables().filter(|variable| variable.is_axis()) {
            let selection = Selection::of(&axis.times(), range).catch_damage()?;
            let selection = selection.map(Arc::new).about("its time axis cannot be read");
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
    variable.values =
        variable.values.remade(variable.values.id.with(selection.id), move |values| {
            Ok(Arc::new(Selected { values, selection: selection.clone(), record_bytes }))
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
    fn of(axis: &Values, range: TimeRange) -> Result<Self> {
        let (times, mut runs) = (axis.open_despite_refusal()?, Runs::default());
        for (records, bounds) in TimeIndex::of(axis)?.meeting(range.times()) {
            if range.contains(bounds.min) && range.contains(bounds.max) && bounds.timeless == 0 {
                runs.push((), records);
                continue;
            }
            for (record, time) in records.clone().zip(read_times(&times, records)?) {
                if range.contains(time) {
                    runs.push((), record..record + 1);
                }
            }
        }
        Ok(Self { id: axis.id.with(range), runs })
    }
}

struct Selected {
    values: ContentRef,
    selection: Arc<Selection>,
    record_bytes: u64,
}

impl Spliced for Selected {
    fn total_size(&self) -> u64 {
        self.selection.runs.records() * self.record_bytes
    }

    fn parts(&self, bytes: Range<u64>) -> impl Iterator<Item = (&ContentRef, Range<u64>)> {
        self.selection.runs.parts(bytes, self.record_bytes).map(|(_, part)| (&self.values, part))
    }
}
