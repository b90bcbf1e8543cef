//! A variable's records as a plot needs them: a batch at a time, as doubles with NaN for fill,
//! and with the jumps in their times.

use std::ops::Range;
use std::sync::Arc;

use super::timeline::TimeAxis;
use crate::base::bytes::steps;
use crate::base::{Result, ensure, limits};
use crate::cache::{Cache, ContentRef, LookAhead};
use crate::cdf::Scalar;
use crate::dataset::Variable;
use crate::dataset::gaps::{NEIGHBOURS, is_gap, step_to};
use crate::dataset::numbers::to_doubles;
use crate::dataset::time_index::TimeIndex;
use crate::dataset::times::read_times;
use crate::time::NAT;

const VALUES_IN_A_BATCH: u64 = 128 << 10;

pub struct Numbers {
    values: ContentRef,
    cache: Arc<Cache>,
    ahead: LookAhead,
    scalar: Scalar,
    pub components: usize,
}

impl Numbers {
    pub fn of(variable: &Variable) -> Result<Self> {
        let (components, max) = (variable.values_per_record(), limits::PLOT_COMPONENTS);
        ensure!(
            components <= max,
            TooBig,
            "{components} components are past the plot limit of {max}"
        );
        let valid = variable.clone().without_fill();
        let (values, cache, ahead) =
            (valid.values.open()?, valid.values.cache.clone(), LookAhead::default());
        Ok(Self {
            values,
            cache,
            ahead,
            scalar: valid.ty.scalar(),
            components: components as usize,
        })
    }

    /// Adds up what each of a variable's values that can be drawn stands for.
    pub fn total(variable: &Variable, count_of: fn(f64) -> u64) -> Result<u64> {
        let (numbers, mut total) = (Self::of(variable)?, 0);
        for batch in numbers.batches(variable.records) {
            let drawn = numbers.read(batch)?.into_iter().filter(|number| !number.is_nan());
            total += drawn.map(count_of).sum::<u64>();
        }
        Ok(total)
    }

    pub fn batches(&self, records: u64) -> impl Iterator<Item = Range<u64>> + use<> {
        steps(0..records, (VALUES_IN_A_BATCH / self.components as u64).max(1))
    }

    pub fn read(&self, records: Range<u64>) -> Result<Vec<f64>> {
        let size = (self.components * self.scalar.size()) as u64;
        let bytes = records.start * size..records.end * size;
        self.ahead.note(&self.cache, &self.values, &bytes);
        let mut numbers = Vec::new();
        to_doubles(self.scalar, &self.values.to_vec(bytes)?, &mut numbers);
        for number in numbers.iter_mut().filter(|number| number.is_infinite()) {
            *number = f64::NAN;
        }
        Ok(numbers)
    }
}

pub struct Records {
    pub numbers: Numbers,
    times: ContentRef,
    count: u64,
    /// `None` if no record has a time.
    pub timeline: Option<TimeAxis>,
}

impl Records {
    pub fn of(variable: &Variable, axis: &Variable) -> Result<Self> {
        let (numbers, times) = (Numbers::of(variable)?, axis.times().open()?);
        let span = TimeIndex::of(&axis.times())?.span();
        let timeline = span.map(|span| TimeAxis::spanning(*span.start(), *span.end()));
        Ok(Self { numbers, times, count: variable.records.min(axis.records), timeline })
    }

    pub fn batches(&self) -> impl Iterator<Item = Result<Batch>> {
        self.numbers.batches(self.count).map(|records| {
            let margin = NEIGHBOURS as u64 + 2;
            let around = records.start.saturating_sub(margin)..self.count.min(records.end + margin);
            Ok(Batch {
                before: (records.start - around.start) as usize,
                times: read_times(&self.times, around)?,
                numbers: self.numbers.read(records.clone())?,
                components: self.numbers.components,
                records,
            })
        })
    }
}

pub struct Batch {
    pub records: Range<u64>,
    /// Also of some records on either side.
    times: Vec<i64>,
    /// How many of them come before the batch.
    before: usize,
    numbers: Vec<f64>,
    components: usize,
}

impl Batch {
    /// The records that have a time.
    pub fn iter(&self) -> impl Iterator<Item = Record<'_>> {
        let records = self.numbers.chunks(self.components).enumerate().map(|(number, values)| {
            Record { number, values, times: &self.times, at: self.before + number }
        });
        records.filter(|record| record.time() != NAT)
    }
}

pub struct Record<'a> {
    /// From the start of its batch.
    pub number: usize,
    pub values: &'a [f64],
    times: &'a [i64],
    at: usize,
}

impl Record<'_> {
    pub fn time(&self) -> i64 {
        self.times[self.at]
    }

    /// The times of the records before and after it, where there are any.
    pub fn neighbours(&self) -> impl Iterator<Item = i64> {
        let indexes = self.at.checked_sub(1).into_iter().chain([self.at + 1]);
        indexes.filter_map(|index| self.times.get(index).copied())
    }

    /// Whether it comes after the record before it without a jump in time.
    pub fn follows(&self) -> bool {
        self.regular_step(self.at).is_some()
    }

    /// The times that it stands for in a spectrogram: half the way to each neighbour, and as far
    /// on a side that has none. Those of a record without any neighbour are only its own.
    pub fn span(&self) -> Range<i64> {
        let (before, after) = (self.regular_step(self.at), self.regular_step(self.at + 1));
        let start = self.time().saturating_sub(before.or(after).unwrap_or(0) / 2);
        let after = after.or(before).unwrap_or(0);
        start..self.time().saturating_add(after - after / 2)
    }

    /// From the time before the one at `to`, unless there is a jump between them.
    fn regular_step(&self, to: usize) -> Option<i64> {
        step_to(self.times, to).filter(|_| !is_gap(self.times, to - 1, to))
    }
}
