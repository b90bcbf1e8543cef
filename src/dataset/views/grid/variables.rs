//! Which variables lie on a grid, and what is said of them there.
//!
//! An error of the type `String` is the reason to leave a variable out.

use std::ops::RangeInclusive;
use std::sync::Arc;

use foldhash::HashSet;

use super::average::Average;
use super::bins::{Bins, EPOCH};
use super::blocks::{Blocks, Series};
use super::name::{Grid, Method};
use crate::base::{Context, Error, Id, Result, limits};
use crate::cache::Cache;
use crate::cdf::{DataType, Scalar, Sparse};
use crate::dataset::fill;
use crate::dataset::schema::{Description, LeftOut, Mask, VariableSchema, Variables};
use crate::dataset::tables::depend_number;
use crate::dataset::time_index::TimeIndex;
use crate::dataset::values::{Dataset, Variable};
use crate::dataset::views::TimeRange;
use crate::dataset::views::limits::LIMITS;
use crate::dataset::views::range::NO_AXIS;

const DELTAS: [&str; 4] = ["DELTA_PLUS_VAR", "DELTA_MINUS_VAR", "DELTA_PLUS", "DELTA_MINUS"];
/// With [`LIMITS`] and [`DELTAS`], what is true of values and not of their count.
const NOT_OF_COUNTS: [&str; 11] = [
    "FILLVAL",
    "UNIT_PTR",
    "FORM_PTR",
    "SI_CONVERSION",
    "SI_conversion",
    "units",
    "AVG_TYPE",
    "SCALETYP",
    "SCAL_PTR",
    "ABSOLUTE_ERROR",
    "RELATIVE_ERROR",
];

impl Dataset {
    /// Its records need not be cut to the range. Every variable that has an axis must be as long
    /// as it.
    pub fn on_grid(&self, cache: &Arc<Cache>, grid: Grid, range: TimeRange) -> Result<Self> {
        let (span, damage) = if range.is_closed() { (None, None) } else { self.span()? };
        let bins = Bins::new(grid, range, span)?;
        let mut view = Self::new(self.id, self.schema.without_variables(), Vec::new());
        view.find_damage = self.find_damage.clone();
        view.schema.bins = Some(bins);
        let ends = [bins.start, range.from, range.to].map(i64::to_le_bytes);
        let fingerprint = self.schema.fingerprint.with_bytes(grid.to_string());
        view.schema.fingerprint = fingerprint.with_bytes(ends.as_flattened());
        view.push(self.grid_axis(cache, bins));
        let deltas = self.schema.variables.deltas_of_times();
        for (index, variable) in self.variables().enumerate() {
            let name = variable.name.clone();
            let outcome = match &*name {
                EPOCH if variable.is_axis() => continue,
                EPOCH => {
                    let text = format!("the grid's {EPOCH} takes the place of a variable so named");
                    view.schema.warnings.push(text.into());
                    continue;
                }
                _ if deltas.contains(&index) => Err("it is the width of the old times".into()),
                _ if !variable.record_varying => Ok(variable),
                _ => self.gridded(variable, bins),
            };
            match outcome {
                Ok(variable) => view.push(variable),
                Err(reason) => view.schema.leave_out(&name, reason),
            }
        }
        let is_epoch =
            |one: &LeftOut| matches!(one, LeftOut::Variable { name, .. } if name == EPOCH);
        view.schema.left_out.get_or_insert_default().retain(|one| !is_epoch(one));
        if let Some(damage) = damage {
            view.schema.warnings.push(format!("no values are served: {damage}").into());
            view.refuse_all(&damage);
        }
        Ok(view)
    }

    /// The axes that numbers lie on. THEMIS has others, which hold only the ends of a day.
    fn axes_with_numbers(&self) -> Vec<Variable> {
        let variables = &self.schema.variables;
        let all = self.variables().filter(|variable| variable.is_axis());
        let carrying = variables.names_of_axes_with_numbers();
        all.filter(|axis| carrying.is_empty() || carrying.contains(&axis.name)).collect()
    }

    /// From the first record's time to the last one's, and any damage that leaves that in doubt.
    fn span(&self) -> Result<(Option<RangeInclusive<i64>>, Option<Error>)> {
        let (mut spans, mut damage) = (Vec::new(), None);
        for axis in self.axes_with_numbers() {
            let subject = format!("the grid has an open end, and {} cannot be read", axis.name);
            match TimeIndex::of(&axis.times()).about(subject).catch_damage()? {
                Ok(index) => spans.extend(index.span()),
                Err(error) => damage = Some(error),
            }
        }
        let first = spans.iter().map(|span| *span.start()).min();
        let last = spans.iter().map(|span| *span.end()).max();
        Ok((first.zip(last).map(|(first, last)| first..=last), damage))
    }

    fn grid_axis(&self, cache: &Arc<Cache>, bins: Bins) -> Variable {
        let description = bins.axis_description().into();
        let mut schema = Variables::default().next(EPOCH.as_bytes(), bins.count, description);
        schema.axis = Some(schema.name.clone());
        let mut values = bins.axis_values(cache);
        self.axes_with_numbers().iter().for_each(|axis| values.share_refusal(&axis.values));
        Variable { schema, values }
    }

    fn gridded(&self, variable: Variable, bins: Bins) -> Result<Variable, String> {
        let method = bins.grid.method;
        if variable.is_axis() || variable.is_time() || variable.unix_unit().is_some() {
            return Err(format!("it is a time, and a grid has only its own, {EPOCH}"));
        }
        if variable.ty.is_text() {
            return Err("it is text, which has no place on a grid".into());
        }
        let times = self.axis_of(&variable).ok_or(NO_AXIS)?.times();
        let schema = self.described(&variable, bins)?;
        let averages: Arc<[Average]> = match method {
            Method::Mean => Average::of(&variable)?.into(),
            Method::Linear => angles_of(&variable),
            _ => [Average::Plain].into(),
        };
        let numbers = variable.without_fill();
        let (scalar, components) = (numbers.ty.scalar(), numbers.values_per_record() as usize);
        let result = schema.ty.scalar();
        let how = (times.id, bins, scalar, components, result, format!("{averages:?}"));
        let (id, source_times) = (numbers.values.id.with(Id::of(how)), times.clone());
        let mut values = numbers.values.remade(id, move |values| {
            let index = TimeIndex::of(&times).about("its time axis cannot be read")?;
            let (cache, averages) = (times.cache.clone(), averages.clone());
            let times = times.open_despite_refusal()?;
            let series = Series { cache, index, times, values, scalar, components, averages };
            Ok(Arc::new(Blocks::new(id, series, bins, result)))
        });
        values.share_refusal(&source_times);
        Ok(Variable { schema, values })
    }

    fn described(&self, variable: &VariableSchema, bins: Bins) -> Result<VariableSchema, String> {
        let method = bins.grid.method;
        let max = match method {
            Method::Linear => limits::LINEAR_COMPONENTS,
            _ => limits::GRID_COMPONENTS,
        };
        if variable.values_per_record() > max {
            return Err(format!("a record is past the limit of {max} values for {}", bins.grid));
        }
        let (records, axis) = (bins.count, Some(EPOCH.into()));
        // Bins without values are NaN, as a mask would have them.
        let mask = variable.mask.max(Mask::Fill);
        let mut schema =
            VariableSchema { records, axis, mask, is_widened: false, ..variable.clone() };
        let description = schema.description_mut();
        description.storage.sparse = Sparse::None;
        description.set_text("DEPEND_0", EPOCH);
        description.remove_attribute("DEPEND_TIME");
        if method == Method::Count {
            self.describe_as_count(description);
        } else {
            if !matches!(description.ty.scalar(), Scalar::Real(_)) {
                description.set_type(DataType::Double, 1);
            }
            // A mean may well equal a FILLVAL such as 0 or -1.
            if description.attribute("FILLVAL").is_some() {
                description.declare_fill(fill::standard(description.ty, 1));
            }
        }
        if schema.size() > limits::VARIABLE_BYTES {
            return Err(format!("it would pass the limit of {} TiB", limits::VARIABLE_BYTES >> 40));
        }
        Ok(schema)
    }

    fn describe_as_count(&self, description: &mut Description) {
        let (variables, old) = (&self.schema.variables, description.clone());
        // A table that varies is counted too, and no longer places anything.
        let names_a_count = |name: &str| {
            let table = depend_number(name).and_then(|_| variables.target(&old, name));
            table.is_some_and(|table| variables[table].record_varying)
        };
        description.attributes.retain(|attribute| {
            let name = &*attribute.name;
            let mut of_values = NOT_OF_COUNTS.iter().chain(&LIMITS).chain(&DELTAS);
            !of_values.any(|other| *other == name) && !names_a_count(name)
        });
        description.set_type(DataType::Int4, 1);
        description.set_text("UNITS", "values");
        description.set_text("FORMAT", "I10");
    }
}

/// `@linear` tells only angles from all other values.
fn angles_of(variable: &VariableSchema) -> Arc<[Average]> {
    let only_angle = |average| match average {
        Average::Angle(_) => average,
        _ => Average::Plain,
    };
    Average::of(variable).unwrap_or(vec![Average::Plain]).into_iter().map(only_angle).collect()
}

impl Variables {
    pub(in crate::dataset) fn names_of_axes_with_numbers(&self) -> HashSet<Arc<str>> {
        let numbers = self.iter().filter(|variable| variable.is_number() && !variable.is_axis());
        numbers.filter_map(|variable| variable.axis.clone()).collect()
    }

    fn deltas_of_times(&self) -> HashSet<usize> {
        let times = self.iter().filter(|variable| variable.is_axis() || variable.is_time());
        let deltas =
            times.flat_map(|time| DELTAS.iter().filter_map(|name| self.target(time, name)));
        deltas.collect()
    }
}
