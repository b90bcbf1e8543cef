//! The steps from a change to a draft: plan the blocks, place every record, and emit.

use super::blocks::{Planned, Planner};
use super::change::Change;
use super::draft::FileDraft;
use super::emit::Emitter;
use super::plan::{BlockPlan, FilePlan};
use super::space::Space;
use crate::base::{Memo, ReadAt, Result, ensure};
use crate::cdf::Header;
use crate::cdf::read::{RecordReader, WindowSizes, whole_index};
use crate::cdf::record::Dialect;

/// Drafts the new image over the old one, and returns its size.
pub fn draft(
    image: &dyn ReadAt,
    change: &Change,
    threads: usize,
    draft: &mut FileDraft,
) -> Result<u64> {
    let size = draft_unverified(image, change, threads, draft);
    image.confirm().and(size)
}

fn draft_unverified(
    image: &dyn ReadAt,
    change: &Change,
    threads: usize,
    draft: &mut FileDraft,
) -> Result<u64> {
    let header = &change.header;
    // One for the whole save, since indexes and descriptors lie side by side.
    let mut reader = RecordReader::new(image, header.dialect, WindowSizes::MANY_PASSES);
    let mut values = Vec::new();
    for (number, variable) in header.variables.iter().enumerate() {
        let rewrite = change.rewrite.as_ref().filter(|rewrite| rewrite.number == number);
        let old = rewrite.map_or(variable, |rewrite| &rewrite.old);
        let index = whole_index(&mut reader, header, old)?;
        let blocks: Vec<Planned> = match rewrite {
            Some(rewrite) => {
                let old_blocks = Memo::new(2, 1);
                Planner { header, rewrite, index: &index, image, threads, old_blocks }
                    .plan(draft)?
            }
            None => index.blocks.iter().map(Planned::from).collect(),
        };
        let old_ranges = index.blocks.iter().map(|block| &block.records);
        let same_ranges = blocks.iter().map(|block| &block.records).eq(old_ranges);
        let same_count = old.stored_records == variable.stored_records;
        let spare_stays = index.spare.as_ref().is_some_and(|spare| same_count || spare.is_empty());
        values.push(BlockPlan { keeps_index: same_ranges && spare_stays, index, blocks });
    }
    emit(header, &mut values, reader, draft)
}

/// Drafts a file that has this header and these blocks, over the one that `reader` has.
pub(super) fn emit(
    header: &Header,
    values: &mut [BlockPlan],
    reader: RecordReader,
    draft: &mut FileDraft,
) -> Result<u64> {
    let (plan, space) = lay_out(header, values)?;
    let size = check_size(header.dialect, space.eof.0)?;
    Emitter { header, reader, space: &space, draft }.emit(&plan, values)?;
    Ok(size)
}

/// Refuses a size that the version's offsets cannot reach, with a checksum after it.
pub fn check_size(dialect: Dialect, size: u64) -> Result<u64> {
    let fits = dialect == Dialect::V3 || size < (1 << 31) - crate::cdf::checksum::SIZE;
    ensure!(fits, Invalid, "a version 2 CDF cannot grow past 2 GiB");
    Ok(size)
}

/// Leaves old records in place if it can, and else lays the file out afresh.
fn lay_out(header: &Header, values: &mut [BlockPlan]) -> Result<(FilePlan, Space)> {
    let plan = FilePlan::new(header, values)?;
    if let Some(space) = plan.requests.in_place(header.dialect)? {
        return Ok((plan, space));
    }
    for (variable, values) in header.variables.iter().zip(&mut *values) {
        values.trim(header, variable);
    }
    let plan = FilePlan::new(header, values)?;
    let space = plan.requests.afresh();
    Ok((plan, space))
}
