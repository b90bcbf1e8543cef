//! Which variable holds the time of each record, by the rules in docs/views.md.

use foldhash::{HashMap, HashSet};

use super::schema::{VariableSchema, Variables};
use super::tables::TableForm;
use super::warning::Warning;
use crate::base::{Result, ensure, limits};
use crate::cdf::Sparse;

/// Whether a variable must have as many records as its axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lengths {
    MustAgree,
    /// In a merge or a range, which then cut the variable to its axis or supply records.
    MayDiffer,
}

/// Fails for a time axis of one file that is too long to search.
pub fn check_length(name: &str, sparse: Sparse, records: u64) -> Result<()> {
    let max = limits::SPARSE_AXIS_RECORDS;
    ensure!(
        sparse == Sparse::None || records <= max,
        Damaged,
        "{name}: a sparse time axis of {records} records is past the limit of {max}"
    );
    Ok(())
}

impl Variables {
    /// For each variable that has no axis because the time in its DEPEND_0 has another length.
    pub fn misfits(&self) -> Vec<Warning> {
        let misfit = |variable: &VariableSchema| {
            let times = &self[self.target(variable, "DEPEND_0")?];
            let (own, theirs) = (variable.records, times.records);
            let is_table = variable.is_coordinate && own == 1;
            let is_misfit = own != theirs && own > 0 && theirs > 0 && !is_table;
            if !is_misfit || !holds_times(times) || times.is_placeholder() {
                return None;
            }
            let text = format!(
                "it has no time axis, since its record count is {own}, and that of its DEPEND_0, \
 {}, is {theirs}; if you wrote it, check the dtype",
                times.name
            );
            Some(Warning::about(&variable.name, text))
        };
        let lacks_axis =
            |v: &&VariableSchema| v.record_varying && v.axis.is_none() && !v.is_placeholder();
        self.iter().filter(lacks_axis).filter_map(misfit).collect()
    }

    /// Gives each variable of one CDF its time axis. Every axis is its own axis.
    pub fn assign_axes(&mut self, lengths: Lengths) {
        let rules = AxisRules::of(self, lengths);
        let mut axes: Vec<_> = (0..self.len()).map(|index| rules.axis_of(index)).collect();
        for index in 0..axes.len() {
            // The file's only time of some length may itself follow a DEPEND_0 of another one.
            let axis = axes[index].and_then(|axis| axes[axis]);
            axes[index] = axis;
            self.get_mut(index).axis = axis.map(|axis| self[axis].name.clone());
        }
        for (index, _) in Vec::from_iter(self.coordinates()) {
            self.get_mut(index).is_coordinate = true;
        }
    }
}

struct AxisRules<'a> {
    variables: &'a Variables,
    lengths: Lengths,
    /// For each variable, what its pointers name.
    pointers: Vec<TimePointers>,
    /// For each variable, whether it is a time that another one names as its axis.
    is_named: Vec<bool>,
    /// For each length, the only time variable that has it, or `None` if there are several.
    only_time: HashMap<u64, Option<usize>>,
    has_depend_time: bool,
    /// For each virtual time that has values, the DEPEND_TIME that it stands beside.
    twins: HashMap<usize, usize>,
    tables: Vec<Option<TableForm>>,
}

#[derive(Clone, Copy)]
struct TimePointers {
    /// Whatever variable DEPEND_0 names, unless that is the variable itself.
    depend_0: Option<usize>,
    /// A series of numbers or times.
    depend_time: Option<usize>,
}

impl TimePointers {
    fn of(variables: &Variables, index: usize) -> Self {
        let variable = &variables[index];
        let is_clock = |&time: &usize| variables[time].is_series() && !variables[time].ty.is_text();
        Self {
            depend_0: variables.target(variable, "DEPEND_0").filter(|&other| other != index),
            depend_time: variables.target(variable, "DEPEND_TIME").filter(is_clock),
        }
    }
}

fn holds_times(variable: &VariableSchema) -> bool {
    variable.is_time() || variable.unix_unit().is_some()
}

/// Each of THEMIS's virtual epochs says what some DEPEND_TIME does, which stays the axis.
fn twins(variables: &Variables, pointers: &[TimePointers]) -> HashMap<usize, usize> {
    let named: HashSet<usize> = pointers.iter().filter_map(|own| own.depend_time).collect();
    let with_offsets = (0..variables.len()).filter_map(|epoch| {
        let is_computed_time = variables[epoch].has_virtual_values && variables[epoch].is_time();
        let seconds = variables.target(&variables[epoch], "COMPONENT_1")?;
        (is_computed_time && named.contains(&seconds)).then_some((epoch, seconds))
    });
    let side_by_side = pointers.iter().filter_map(|own| own.depend_0.zip(own.depend_time));
    let are_twins = |&(epoch, seconds): &(usize, usize)| {
        variables[epoch].has_virtual_values
            && !named.contains(&epoch)
            && variables[epoch].records == variables[seconds].records
    };
    side_by_side.chain(with_offsets).filter(are_twins).collect()
}

/// `None` for a length that several of these variables have.
fn only_of_each_length(
    variables: &Variables,
    indexes: impl Iterator<Item = usize>,
) -> HashMap<u64, Option<usize>> {
    let mut all = HashMap::default();
    for index in indexes {
        all.entry(variables[index].records).and_modify(|only| *only = None).or_insert(Some(index));
    }
    all
}

impl<'a> AxisRules<'a> {
    fn of(variables: &'a Variables, lengths: Lengths) -> Self {
        let indexes = 0..variables.len();
        let mut pointers: Vec<_> =
            indexes.clone().map(|index| TimePointers::of(variables, index)).collect();
        let twins = twins(variables, &pointers);
        for (index, own) in pointers.iter_mut().enumerate() {
            let twin = twins.get(&index).or_else(|| twins.get(&own.depend_0?));
            own.depend_time = own.depend_time.or(twin.copied());
        }
        let mut rules = Self {
            variables,
            lengths,
            has_depend_time: pointers.iter().any(|own| own.depend_time.is_some()),
            pointers,
            twins,
            is_named: vec![false; variables.len()],
            only_time: HashMap::default(),
            tables: variables.tables(),
        };
        for index in indexes.clone() {
            let TimePointers { depend_0, depend_time } = rules.pointers[index];
            let epoch = depend_0.filter(|&epoch| rules.can_be_named(epoch));
            for named in epoch.into_iter().chain(depend_time) {
                rules.is_named[named] |= !rules.is_junk(named);
            }
        }
        // Unix seconds count only for a length that no variable of a time type has.
        let seconds = indexes.clone().filter(|&index| rules.is_named[index]);
        let mut only_time = only_of_each_length(variables, seconds);
        only_time.extend(only_of_each_length(
            variables,
            indexes.filter(|&index| rules.is_usable_time(index)),
        ));
        Self { only_time, ..rules }
    }

    /// THEMIS's epochs are virtual. As stored they hold no record or a meaningless one, and as
    /// computed they lie on their DEPEND_TIME.
    fn is_junk(&self, index: usize) -> bool {
        self.has_depend_time && self.variables[index].is_placeholder()
            || self.twins.contains_key(&index)
    }

    fn is_usable_time(&self, index: usize) -> bool {
        self.variables[index].is_time() && self.can_be_named(index)
    }

    /// Whether it is an axis if a DEPEND_0 names it.
    fn can_be_named(&self, index: usize) -> bool {
        let variable = &self.variables[index];
        variable.is_series() && holds_times(variable) && !self.is_junk(index)
    }

    fn axis_of(&self, index: usize) -> Option<usize> {
        let variable = &self.variables[index];
        if !variable.record_varying || self.tables[index].is_some() {
            return None;
        }
        if self.is_named[index] {
            return Some(index);
        }
        let TimePointers { depend_0, depend_time } = self.pointers[index];
        let is_as_long = |&axis: &usize| self.variables[axis].records == variable.records;
        let can_be_fitted = |&axis: &usize| {
            let axis = &self.variables[axis];
            self.lengths == Lengths::MayDiffer && axis.records > 0 && !axis.is_placeholder()
        };
        let epoch = depend_0.filter(|&epoch| self.can_be_named(epoch));
        let seconds = depend_time.filter(|&seconds| self.is_named[seconds]);
        let named = epoch.filter(is_as_long).or(seconds.filter(is_as_long));
        if let Some(axis) = named.or(epoch.filter(can_be_fitted)) {
            return Some(axis);
        }
        if self.is_usable_time(index) {
            return Some(index);
        }
        if depend_0.is_some() || variable.has_lost_axis {
            return None;
        }
        *self.only_time.get(&variable.records)?
    }
}
