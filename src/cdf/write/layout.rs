//! The steps from a change to a draft: plan the blocks, place every record, and emit.

use super::blocks::{Planned, Planner};
use super::change::Change;
use super::draft::Draft;
use super::emit::Emitter;
use super::plan::{Plan, Values};
use super::space::Space;
use crate::base::{Context, ReadAt, Result, ensure};
use crate::cdf::Header;
use crate::cdf::read::{Heads, IndexRoot, Pattern, Reader};
use crate::cdf::record::Dialect;

/// Drafts the new image over the old one, and returns its size.
pub fn draft(
    image: &dyn ReadAt,
    change: &Change,
    threads: usize,
    draft: &mut Draft,
) -> Result<u64> {
    let reader = Reader::new(image, change.header.dialect, Pattern::MANY_PASSES);
    let size = Drafter { image, reader, change, threads, draft }.run();
    image.confirm().and(size)
}

/// Refuses a size that the version's offsets cannot reach, with a checksum after it.
pub fn check_size(dialect: Dialect, size: u64) -> Result<u64> {
    let fits = dialect == Dialect::V3 || size < (1 << 31) - crate::cdf::checksum::SIZE;
    ensure!(fits, Invalid, "a version 2 CDF cannot grow past 2 GiB");
    Ok(size)
}

struct Drafter<'a> {
    image: &'a dyn ReadAt,
    /// One for the whole save, since indexes and descriptors lie side by side.
    reader: Reader<'a>,
    change: &'a Change<'a>,
    threads: usize,
    draft: &'a mut Draft,
}

impl<'a> Drafter<'a> {
    fn run(mut self) -> Result<u64> {
        let header = &self.change.header;
        let values = (0..header.variables.len()).map(|number| self.plan_values(number));
        let mut values = values.collect::<Result<Vec<_>>>()?;
        let (plan, space) = place(header, &mut values)?;
        let size = check_size(header.dialect, space.eof.0)?;
        let Self { image, reader, draft, .. } = self;
        Emitter { header, image, reader, space: &space, draft }.emit(&plan, &values)?;
        Ok(size)
    }

    fn plan_values(&mut self, number: usize) -> Result<Values> {
        let header = &self.change.header;
        let variable = &header.variables[number];
        let rewrite = self.change.rewrite.as_ref().filter(|rewrite| rewrite.number == number);
        let old = rewrite.map_or(variable, |rewrite| &rewrite.old);
        let index = IndexRoot::of(header, old).read(&mut self.reader, Heads::All);
        let index = index.about(old.label())?;
        let blocks: Vec<Planned> = match rewrite {
            Some(rewrite) => {
                Planner::new(header, rewrite, &index, self.image, self.threads).plan(self.draft)?
            }
            None => index.blocks.iter().map(Planned::from).collect(),
        };
        let old_ranges = index.blocks.iter().map(|block| &block.records);
        let same_ranges = blocks.iter().map(|block| &block.records).eq(old_ranges);
        let same_count = old.stored_records == variable.stored_records;
        let spare_stays = index.spare.as_ref().is_some_and(|spare| same_count || spare.is_empty());
        Ok(Values { keeps_index: same_ranges && spare_stays, index, blocks })
    }
}

/// Leaves old records in place if it can, and else lays the file out afresh.
fn place(header: &Header, values: &mut [Values]) -> Result<(Plan, Space)> {
    let plan = Plan::new(header, values)?;
    if let Some(space) = plan.requests.in_place(header.dialect)? {
        return Ok((plan, space));
    }
    for (variable, values) in header.variables.iter().zip(&mut *values) {
        values.trim(header, variable);
    }
    let plan = Plan::new(header, values)?;
    let space = plan.requests.afresh();
    Ok((plan, space))
}
