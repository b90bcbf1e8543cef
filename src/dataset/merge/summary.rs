//! The little that a merge keeps of each file, made once for each version.
//!
//! A summary lives for as long as a merge holds it, and counts towards that merge's weight.

use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use super::layout::{FileLayout, is_deciding};
use crate::base::bytes::{overlap, steps};
use crate::base::text::unpadded;
use crate::base::{Context, Id, Result};
use crate::catalogue::choice::Condition;
use crate::catalogue::order::TIMES_AT_ONCE;
use crate::catalogue::span::{END_TIMES, Ends, Moment};
use crate::cdf::Number;
use crate::dataset::axes::check_length;
use crate::dataset::leap_second_warning;
use crate::dataset::master::{Master, Origin};
use crate::dataset::schema::VariableSchema;
use crate::dataset::time_index::TimeIndex;
use crate::dataset::times::read_times;
use crate::dataset::values::{Values, Variable};
use crate::file::{Snapshot, StoredVariable};
use crate::store::Caller;
use crate::time::{DAY, NAT, TimeType};

/// Reading all of an axis with no more records costs less than reading each end by itself.
const SHORT_AXIS: u64 = 256;

pub struct Summary {
    pub snapshot: Arc<Snapshot>,
    pub layout: Arc<FileLayout>,
    /// For each of the layout's variables. A computed one has its first input here.
    pub stored: Vec<StoredVariable>,
    /// The layout's axes that can be read.
    pub axes: Vec<Axis>,
    /// For each of the layout's constants, a hash of what it says, if it can be read.
    constants: Vec<Option<Id>>,
    /// What is known to be wrong with single variables, by their indexes.
    damaged: BTreeMap<usize, String>,
    /// All the damage that is known.
    pub problems: Vec<String>,
    pub warning: Option<String>,
    pub is_multi_file: bool,
}

pub struct Axis {
    /// Its index in the layout.
    pub index: usize,
    pub records: u64,
    pub ends: Ends,
}

impl Summary {
    /// The caller has just opened the snapshot, and so may read it.
    pub fn of(
        caller: &Caller,
        snapshot: Arc<Snapshot>,
        master: Option<&Master>,
    ) -> Result<Arc<Self>> {
        let id = snapshot.id().with(master.map(|master| master.id(Snapshot::id)));
        snapshot.cache().metadata.intern(id, || {
            let header = snapshot.header_with(caller, is_deciding)?;
            let layout = FileLayout::shared(&snapshot.cache().metadata, &header, master)?;
            let stored =
                (0..layout.origins.len()).map(|index| match *layout.stored_origin(index) {
                    Origin::File(number) | Origin::Refilled(number, _) => {
                        let storage = layout.storages[number].placed_as(&header.variables[number]);
                        StoredVariable { snapshot: snapshot.clone(), number, storage }
                    }
                    Origin::Master(number) => {
                        master.expect("it made the layout").stored[number].clone()
                    }
                    Origin::Computed(_) => unreachable!("inputs end at what is stored"),
                });
            let mut summary = Self {
                stored: stored.collect(),
                warning: leap_second_warning(
                    caller,
                    &snapshot,
                    &header,
                    0..header.variables.len(),
                )?,
                snapshot: snapshot.clone(),
                layout,
                axes: Vec::new(),
                constants: Vec::new(),
                damaged: BTreeMap::new(),
                problems: header.damage.clone(),
                is_multi_file: header.multi_file,
            };
            summary.check_indexes(caller)?;
            summary.read_axes(caller)?;
            summary.read_constants(caller)?;
            Ok(summary)
        })
    }

    /// Reads the indexes that may well be damaged. It does so behind a network too, so that the
    /// same version of a file counts everywhere.
    fn check_indexes(&mut self, caller: &Caller) -> Result<()> {
        if self.problems.is_empty() && !self.is_multi_file {
            return Ok(());
        }
        for index in 0..self.stored.len() {
            let opened = self.stored[index].open(caller);
            self.unless_damaged(index, opened)?;
        }
        Ok(())
    }

    fn read_axes(&mut self, caller: &Caller) -> Result<()> {
        for index in self.layout.axes.clone() {
            let axis = self.variable(caller, index);
            let length =
                check_length(&axis.name, self.stored[index].storage.sparse(), axis.records);
            let ends = length.and_then(|()| ends_of(&axis, &(NAT + 1..=i64::MAX)));
            if let Some(ends) = self.unless_damaged(index, ends)? {
                self.axes.push(Axis { index, records: self.stored[index].records(), ends });
            }
        }
        Ok(())
    }

    fn read_constants(&mut self, caller: &Caller) -> Result<()> {
        for index in self.layout.constants.clone() {
            let meaning = meaning_of(&self.variable(caller, index));
            let meaning = self.unless_damaged(index, meaning)?;
            self.constants.push(meaning);
        }
        Ok(())
    }

    /// Notes damage to a variable, and passes on any other error.
    fn unless_damaged<T>(&mut self, index: usize, result: Result<T>) -> Result<Option<T>> {
        let error = match result.catch_damage()? {
            Ok(value) => return Ok(Some(value)),
            Err(error) => error,
        };
        // A variable's own reads name the file, which the merge does anyway.
        let name = self.snapshot.path().file_name().unwrap_or_default().display();
        let problem = error.message.strip_prefix(&format!("{name}: ")).unwrap_or(&error.message);
        if self.damaged.insert(index, problem.into()).is_none() {
            self.problems.push(problem.into());
        }
        Ok(None)
    }

    pub fn condition(&self) -> Condition {
        if self.problems.is_empty() { Condition::Whole } else { Condition::Partial }
    }

    /// The known damage to the variable of this name, which the file may even have lost.
    pub fn damage_to(&self, name: &str) -> Option<&str> {
        match self.layout.variables.index_of_name(name) {
            Some(index) => {
                let mut read = self.layout.inputs(index).into_iter().chain([index]);
                read.find_map(|input| self.damaged.get(&input)).map(String::as_str)
            }
            None => self.layout.variables_lost.then(|| self.problems[0].as_str()),
        }
    }

    /// The damage that an index shows, of any variable that the one at `index` is read from.
    pub fn index_damage(&self, caller: &Caller, index: usize) -> Result<Option<String>> {
        let inputs = self.layout.inputs(index).into_iter();
        inputs
            .filter_map(|input| self.stored[input].index_damage(caller).transpose())
            .next()
            .transpose()
    }

    /// The ends of an axis among some times. If a block on the way fails to decode, there are none.
    pub fn ends_within(
        &self,
        caller: &Caller,
        axis: &Axis,
        wanted: &RangeInclusive<i64>,
    ) -> Result<Ends> {
        Ok(ends_of(&self.variable(caller, axis.index), wanted).catch_damage()?.unwrap_or_default())
    }

    /// What the constant at an index says. `None` if it is empty or damaged.
    pub fn constant(&self, index: usize) -> Option<Id> {
        self.constants[self.layout.constants.binary_search(&index).ok()?]
    }

    /// The variable at an index, with this file's records. It holds no descriptor.
    pub fn variable(&self, caller: &Caller, index: usize) -> Variable {
        let (caller, stored) = (caller.clone(), self.stored[index].clone());
        let model = self.layout.variables[index].clone();
        let records = if model.record_varying { stored.records() } else { model.records };
        let schema = VariableSchema { records, ..model };
        if let Origin::Computed(formula) = &self.layout.origins[index] {
            let values = formula.values(|name| {
                let input = self.layout.variables.index_of_name(name);
                self.variable(&caller, input.expect("an input has values"))
            });
            return Variable { schema, values };
        }
        let cache = self.snapshot.cache();
        let values = Values::new(stored.id(), cache, move || Ok(stored.lazy(&caller)));
        Variable { values: self.layout.origins[index].values(&schema, values), schema }
    }

    /// Some times of an axis. Those in a block that fails to decode are NaT, and so stay in place
    /// to fail whoever reads them.
    pub fn moments(
        &self,
        caller: &Caller,
        axis: &Axis,
        records: Range<u64>,
    ) -> Result<Vec<Moment>> {
        let moments = moments_of(&self.variable(caller, axis.index), records.clone());
        Ok(moments.catch_damage()?.unwrap_or_else(|_| records.map(|_| NAT.into()).collect()))
    }

    /// How many of these records have one of these times, counting no further than `max`.
    /// `None` if a block of the axis fails to decode. Once the axis has been summarised, this reads
    /// only the stretches that hold such times.
    pub fn count_times(
        &self,
        caller: &Caller,
        axis: &Axis,
        records: Range<u64>,
        wanted: &RangeInclusive<i64>,
        max: u64,
    ) -> Result<Option<u64>> {
        let (axis, mut count) = (self.variable(caller, axis.index).times(), 0);
        let counted = axis.open().and_then(|times| {
            for (stretch, _) in TimeIndex::of(&axis)?.meeting(wanted.clone()) {
                let part = overlap(&stretch, &records);
                if count < max && !part.is_empty() {
                    let times = read_times(&times, part)?;
                    count += times.iter().filter(|time| wanted.contains(time)).count() as u64;
                }
            }
            Ok(count.min(max))
        });
        Ok(counted.catch_damage()?.ok())
    }

    /// About what this keeps in memory, apart from its layout.
    pub fn weight(&self) -> u64 {
        (2500 + size_of_val(&self.stored[..]) + 600 * self.axes.len()) as u64
    }
}

fn moments_of(axis: &Variable, records: Range<u64>) -> Result<Vec<Moment>> {
    let times = read_times(&axis.times().open()?, records.clone())?;
    let mut moments: Vec<Moment> = times.into_iter().map(Moment::from).collect();
    // A leap second shows as the last nanosecond of its day.
    let has_leap_second = || moments.iter().any(|moment| moment.time.rem_euclid(DAY) == DAY - 1);
    if let Some(ty) = axis.ty.time().filter(|ty| *ty == TimeType::Epoch16 || has_leap_second()) {
        let size = ty.size() as u64;
        let stored = axis.values.open()?.to_vec(records.start * size..records.end * size)?;
        for (moment, stored) in moments.iter_mut().zip(stored.chunks(ty.size())) {
            moment.excess = if moment.is_nat() { 0 } else { ty.excess(stored) };
        }
    }
    Ok(moments)
}

/// The first and last few of some times. It reads inwards from each end until it has them.
fn ends_of(axis: &Variable, wanted: &RangeInclusive<i64>) -> Result<Ends> {
    let each_end = END_TIMES as usize;
    let read = |records| {
        let mut moments = moments_of(axis, records)?;
        moments.retain(|moment| wanted.contains(&moment.time));
        Result::<_>::Ok(moments)
    };
    let first_step = if axis.records <= SHORT_AXIS { SHORT_AXIS } else { END_TIMES };
    let (mut unread, mut head, mut tail) = (0..axis.records, Vec::new(), Vec::new());
    let mut step = first_step;
    while head.len() < each_end && !unread.is_empty() {
        let end = unread.end.min(unread.start + step);
        head.extend(read(unread.start..end)?);
        (unread.start, step) = (end, TIMES_AT_ONCE.min(8 * step));
    }
    step = first_step;
    while tail.len() < each_end && !unread.is_empty() {
        let start = unread.start.max(unread.end.saturating_sub(step));
        tail.splice(..0, read(start..unread.end)?);
        (unread.end, step) = (start, TIMES_AT_ONCE.min(8 * step));
    }
    head.append(&mut tail);
    if head.len() > 2 * each_end {
        head.drain(each_end..head.len() - each_end);
    }
    Ok(head.into_iter().collect())
}

/// A hash that is equal for equal shapes and values, whatever their type, width and FILLVAL.
pub fn meaning_of(constant: &Variable) -> Result<Id> {
    #[derive(Hash)]
    enum Meaning<'a> {
        Fill,
        Text(&'a [u8]),
        Time(&'a [u8]),
        Whole(i128),
        Real(u64),
    }
    let (values, fills) = (constant.values.open()?, constant.fill_values());
    let (size, scalar) = (constant.value_bytes(), constant.ty.scalar());
    let mut id = Id::of((&constant.dims, constant.is_time().then_some(constant.ty)));
    // A step holds as many values whatever their size, so that equal values hash alike.
    let per_step = if constant.ty.is_text() { 16 } else { 4096 };
    for step in steps(0..values.size(), per_step * size) {
        let bytes = values.to_vec(step)?;
        let meanings = bytes.chunks(size as usize).map(|value| match scalar.read(value) {
            _ if constant.ty.is_text() => Meaning::Text(unpadded(value)),
            _ if fills.iter().any(|fill| fill == value) => Meaning::Fill,
            _ if constant.is_time() => Meaning::Time(value),
            Number::Int(whole) => Meaning::Whole(whole),
            Number::Real(real) if real.is_nan() => Meaning::Fill,
            Number::Real(real) if real.fract() == 0.0 && real.abs() < 1e30 => {
                Meaning::Whole(real as i128)
            }
            Number::Real(real) => Meaning::Real(real.to_bits()),
        });
        id = id.with(meanings.collect::<Vec<_>>());
    }
    Ok(id)
}
