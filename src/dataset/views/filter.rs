//! `@where`: the records whose flags pass some tests.
//!
//! Only the count of such records in each stretch is kept, and a read tests its flags again. So
//! memory does not grow with how often a flag changes.

use std::collections::BTreeSet;
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use super::condition::{Condition, is_within};
use super::range::NO_AXIS;
use crate::base::text::decode;
use crate::base::{Context, Id, Result, ensure, error};
use crate::cache::{Cache, ContentRef, Weigh};
use crate::cdf::Number;
use crate::dataset::computed::{Uniform, copy_records};
use crate::dataset::numbers::FlagReader;
use crate::dataset::stems;
use crate::dataset::values::{Dataset, Values, Variable};

/// The records in a stretch.
const STRETCH: u64 = 4096;
/// How many stretches a thread counts at a time.
const STRETCHES_IN_A_TASK: usize = 16;

impl Dataset {
    /// `unmasked` has the same records, and gives the flags. Every variable that has an axis must
    /// be as long as it.
    pub fn filtered(&self, unmasked: &Self, conditions: &BTreeSet<Condition>) -> Result<Self> {
        let filter = Filter::new(unmasked, conditions)?;
        let tally = filter.tally().catch_damage()?.about("the flags of @where cannot be read");
        let mut view = self.derive(|mut variable| {
            if !variable.record_varying {
                return Ok(variable);
            }
            let axis = variable.axis.as_ref().ok_or(NO_AXIS)?;
            if *axis != filter.axis {
                return Err(format!("it lies on {axis}, and the flag on {}", filter.axis));
            }
            match &tally {
                Ok(tally) => return Ok(filter.apply(variable, tally.clone())),
                Err(damage) => variable.values.refuse(damage),
            }
            variable.schema.records = 0;
            Ok(variable)
        });
        if let Err(damage) = &tally {
            view.schema.warnings.push(format!("no records are served: {damage}").into());
        }
        for condition in conditions {
            view.schema.fingerprint = view.schema.fingerprint.with_bytes(condition.to_string());
        }
        Ok(view)
    }

    fn flag(&self, stem: &str) -> Result<Variable> {
        let Some(index) = self.schema.variables.index_of_stem(stem) else {
            let name = stems::name_of(stem.as_bytes()).unwrap_or_else(|_| stem.into());
            return Err(self.schema.absence_of(&decode(&name)));
        };
        let flag = self.variable(index);
        let name = &flag.name;
        let is_flag = flag.is_number() && flag.is_series();
        ensure!(is_flag, NotFound, "{name} is no flag, which has one number in each record");
        ensure!(flag.axis.is_some(), NotFound, "{name} has no time axis");
        Ok(flag)
    }
}

#[derive(Clone)]
struct Filter {
    id: Id,
    axis: Arc<str>,
    records: u64,
    /// One or more.
    tests: Arc<[Test]>,
}

struct Test {
    flags: Values,
    reader: FlagReader,
    ranges: Vec<RangeInclusive<Number>>,
}

/// For each stretch, how many records pass up to its end.
struct Tally(Vec<u64>);

impl Weigh for Tally {
    fn weight(&self) -> u64 {
        size_of_val(&self.0[..]) as u64
    }
}

impl Tally {
    fn before(&self, stretch: usize) -> u64 {
        self.0[..stretch].last().copied().unwrap_or(0)
    }
}

impl Filter {
    fn new(dataset: &Dataset, conditions: &BTreeSet<Condition>) -> Result<Self> {
        let flags =
            conditions.iter().map(|condition| dataset.flag(&condition.stem).about(condition));
        let flags = flags.collect::<Result<Vec<_>>>()?;
        let first = &flags[0];
        if let Some(other) = flags.iter().find(|flag| flag.axis != first.axis) {
            let (one, other) = (&first.name, &other.name);
            return Err(error!(NotFound, "the flags {one} and {other} lie on different time axes"));
        }
        let (mut id, mut tests) = (Id::of("where"), Vec::new());
        for (flag, condition) in flags.iter().zip(conditions) {
            let reader = FlagReader::of(flag);
            let rounded = |range: RangeInclusive<Number>| {
                reader.rounded(*range.start())..=reader.rounded(*range.end())
            };
            let ranges = condition.ranges().into_iter().map(rounded).collect();
            id = id.with((flag.values.id, condition, format!("{reader:?}")));
            tests.push(Test { flags: flag.values.clone(), reader, ranges });
        }
        let axis = first.axis.clone().expect("a flag has an axis");
        Ok(Self { id, axis, records: first.records, tests: tests.into() })
    }

    fn stretch(&self, number: u64) -> Range<u64> {
        number * STRETCH..self.records.min((number + 1) * STRETCH)
    }

    fn cache(&self) -> &Arc<Cache> {
        &self.tests[0].flags.cache
    }

    /// For each test. A refusal of the flags is passed on by [`Self::apply`].
    fn open(&self) -> Result<Vec<ContentRef>> {
        self.tests.iter().map(|test| test.flags.open_despite_refusal()).collect()
    }

    /// The numbers of those among some records that pass.
    fn passing(&self, flags: &[ContentRef], records: Range<u64>) -> Result<Vec<u64>> {
        let mut passes = vec![true; (records.end - records.start) as usize];
        for (Test { reader, ranges, .. }, flags) in self.tests.iter().zip(flags) {
            let bytes = reader.read(flags, records.clone())?;
            for (passes, flag) in passes.iter_mut().zip(reader.each(&bytes)) {
                *passes &= !reader.is_fill(flag) && ranges.iter().any(|one| is_within(flag, one));
            }
        }
        Ok(records.zip(passes).filter(|&(_, passes)| passes).map(|(record, _)| record).collect())
    }

    fn tally(&self) -> Result<Arc<Tally>> {
        self.cache().metadata.get_or_make(self.id, || {
            let flags = self.open()?;
            let mut counts = vec![0; self.records.div_ceil(STRETCH) as usize];
            let firsts = (0..).step_by(STRETCHES_IN_A_TASK);
            let tasks = firsts.zip(counts.chunks_mut(STRETCHES_IN_A_TASK)).collect();
            self.cache().in_parallel(tasks, |(first, counts): (u64, &mut [u64])| {
                for (stretch, count) in (first..).zip(counts) {
                    *count = self.passing(&flags, self.stretch(stretch))?.len() as u64;
                }
                Ok(())
            })?;
            (1..counts.len()).for_each(|stretch| counts[stretch] += counts[stretch - 1]);
            Ok(Tally(counts))
        })
    }

    fn apply(&self, mut variable: Variable, tally: Arc<Tally>) -> Variable {
        let (record_bytes, records) = (variable.record_bytes(), tally.before(tally.0.len()));
        let (filter, id) = (self.clone(), variable.values.id.with((self.id, record_bytes)));
        if records < variable.records {
            variable.values = variable.values.remade(id, move |values| {
                let (filter, tally, flags) = (filter.clone(), tally.clone(), filter.open()?);
                let cache = filter.cache().clone();
                let passed = Passed { filter, tally, flags, values, record_bytes };
                let fill = move |at, out: &mut [u8]| passed.fill(at, out);
                let (size, atom_bytes) = (records * record_bytes, record_bytes);
                Ok(cache.content(id, Uniform { size, atom_bytes, fill }))
            });
        }
        variable.schema.records = records;
        self.tests.iter().for_each(|test| variable.values.share_refusal(&test.flags));
        variable
    }
}

/// The records of one variable that pass.
struct Passed {
    filter: Filter,
    tally: Arc<Tally>,
    flags: Vec<ContentRef>,
    values: ContentRef,
    record_bytes: u64,
}

impl Passed {
    fn fill(&self, at: u64, mut out: &mut [u8]) -> Result<()> {
        let Self { filter, tally, flags, values, record_bytes } = self;
        let mut next = at / record_bytes;
        while !out.is_empty() {
            let stretch = tally.0.partition_point(|&passed| passed <= next);
            let (records, before) = (filter.stretch(stretch as u64), tally.before(stretch));
            let count = (tally.0[stretch] - next).min(out.len() as u64 / record_bytes);
            let head =
                out.split_off_mut(..(count * record_bytes) as usize).expect("it was counted");
            if tally.0[stretch] - before == records.end - records.start {
                values.copy((records.start + next - before) * record_bytes, head)?;
            } else {
                let passing = filter.passing(flags, records)?;
                let wanted = &passing[(next - before) as usize..][..count as usize];
                copy_records(filter.cache(), values, *record_bytes, wanted, head)?;
            }
            next += count;
        }
        Ok(())
    }
}
