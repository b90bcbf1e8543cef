//! A whole new CDF, written in one pass over its values.
//!
//! Descriptors and indexes come first, so that a reader finds them together. Their sizes are known
//! from the start and their links only at the end. So their room is skipped, and once the blocks
//! are written, they are laid into that hole as a save would lay them.

use std::fs::File;
use std::io::{Seek, Write};
use std::ops::Range;
use std::sync::Arc;

use super::blocks::{AHEAD_BYTES, BLOCK_BYTES, Data, Planned};
use super::descriptors;
use super::draft::FileDraft;
use super::layout;
use super::plan::{BlockPlan, FilePlan};
use crate::base::bytes::{SizedFile, steps};
use crate::base::threads::Parallel;
use crate::base::{Context, Extent, FileWrite, ReadAt, Result, limits};
use crate::cdf::envelope::{AfterMagic, COMPRESSED, PLAIN, V3};
use crate::cdf::read::{RecordReader, WindowSizes};
use crate::cdf::record::{Cdr, FileOffset};
use crate::cdf::{Compression, Header, Index, Variable, checksum};

/// How much is read at a time of a variable that is not compressed.
const PLAIN_STEP_BYTES: u64 = 1 << 20;

/// Gives any records of one variable: little endian and row major.
pub type ReadRecords = Box<dyn Fn(Range<u64>) -> Result<Vec<u8>> + Sync>;

/// How many records are read at a time. If they are compressed, they make one block.
fn per_step(variable: &Variable) -> u64 {
    let is_plain = variable.compression == Compression::None;
    (if is_plain { PLAIN_STEP_BYTES } else { BLOCK_BYTES } / variable.record_bytes()).max(1)
}

fn unwritten_blocks(variable: &Variable) -> BlockPlan {
    let is_plain = variable.compression == Compression::None;
    let per_block = if is_plain { limits::RECORDS } else { per_step(variable) };
    let block = |records| Planned { records, ..Planned::default() };
    let blocks = steps(0..variable.stored_records, per_block).map(block).collect();
    BlockPlan { index: Index::default(), blocks, keeps_index: false }
}

pub struct Creation<'a> {
    /// [`Header::blank`], with zVariables in the order of their numbers, attributes and `md5`.
    pub header: Header,
    /// Of the whole file.
    pub compression: Compression,
    pub threads: usize,
    /// Opens the variable at an index. One is open at a time.
    pub open: &'a dyn Fn(usize) -> Result<ReadRecords>,
    /// Hears of the bytes of values as they are written.
    pub progress: &'a dyn Fn(u64),
}

impl Creation<'_> {
    /// Writes into an empty file. `scratch` makes others, for what is not yet in its place.
    pub fn write(mut self, out: &File, scratch: impl Fn() -> Result<File>) -> Result<()> {
        for variable in &mut self.header.variables {
            variable.check_size(variable.stored_records).about(variable.label())?;
            if variable.compression != Compression::None {
                variable.blocking_factor = per_step(variable).min(variable.stored_records) as i32;
            }
        }
        if self.header.md5 {
            self.header.flags |= Cdr::MD5;
        }
        let size = if self.compression == Compression::None {
            self.write_records(out, scratch()?)?
        } else {
            let file = scratch()?;
            let size = self.write_records(&file, scratch()?)?;
            self.compress(SizedFile { file, size }, out)?
        };
        if self.header.md5 {
            let written = SizedFile { file: out.try_clone()?, size };
            out.write_bytes(size, &checksum::digest(&written, size)?)?;
        }
        Ok(())
    }

    /// Returns the size of what it wrote.
    fn write_records(&self, out: &File, scratch: File) -> Result<u64> {
        let header = &self.header;
        let mut plans: Vec<BlockPlan> = header.variables.iter().map(unwritten_blocks).collect();
        let start = FilePlan::new(header, &plans)?.requests.afresh().eof.0;
        let mut size = start;
        for (number, plan) in
            plans.iter_mut().enumerate().filter(|(_, plan)| !plan.blocks.is_empty())
        {
            let written = self.write_blocks(number, &mut plan.blocks, out, size);
            size = written.about(header.variables[number].label())?;
        }
        out.set_len(size)?;
        let image = SizedFile { file: out.try_clone()?, size };
        let reader = RecordReader::new(&image, header.dialect, WindowSizes::ONE_PASS);
        let mut draft = FileDraft::durable(Arc::new(scratch));
        let laid_out = layout::emit(header, &mut plans, reader, &mut draft)?;
        assert_eq!(laid_out, size, "the descriptors fill their hole, and no block moves");
        let new = draft.over(&image, bytemuck::cast([V3, PLAIN]), size)?;
        out.write_bytes(0, &new.read_vec(Extent { at: 0, size: start })?)?;
        Ok(size)
    }

    /// Writes a variable's blocks from `end` on, notes where each lies, and returns the new end.
    fn write_blocks(
        &self,
        number: usize,
        blocks: &mut [Planned],
        out: &File,
        mut end: u64,
    ) -> Result<u64> {
        let (variable, dialect) = (&self.header.variables[number], self.header.dialect);
        let (per_step, record_bytes) = (per_step(variable), variable.record_bytes());
        let runs: Vec<_> = steps(0..variable.stored_records, per_step).collect();
        let read = (self.open)(number)?;
        let encode = |records: &Range<u64>| Data::of(read(records.clone())?, variable.compression);
        let ahead = (self.threads as u64 * AHEAD_BYTES / (per_step * record_bytes)).max(1) as usize;
        let mut blocks = blocks.iter_mut().peekable();
        Parallel { threads: self.threads, ahead }.each(&runs, encode, |records, data| {
            let (Data { bytes, is_packed }, start) = (data?, end);
            if let Some(block) = blocks.next_if(|block| block.records.start == records.start) {
                block.is_packed = is_packed;
                block.size = match is_packed {
                    true => dialect.cvvr_head() + bytes.len() as u64,
                    false => {
                        dialect.head() + (block.records.end - block.records.start) * record_bytes
                    }
                };
                block.old = Some(Extent { at: start, size: block.size });
                let head = descriptors::block_head(dialect, block);
                out.write_bytes(end, &head)?;
                end += head.len() as u64;
            }
            out.write_bytes(end, &bytes)?;
            end += bytes.len() as u64;
            out.start_sync(Extent { at: start, size: end - start });
            (self.progress)((records.end - records.start) * record_bytes);
            Ok(())
        })?;
        Ok(end)
    }

    /// Puts all of a CDF after its magic bytes into a CCR. Returns the size of what it wrote.
    fn compress(&self, plain: SizedFile, mut out: &File) -> Result<u64> {
        let (dialect, records) = (self.header.dialect, AfterMagic(&plain));
        out.write_all(&[V3, COMPRESSED].concat())?;
        out.write_all(&descriptors::ccr_head(dialect, 0, 0))?;
        let start = out.stream_position()?;
        self.compression.deflate_stream(&records, &mut out)?;
        let packed_size = out.stream_position()? - start;
        out.write_all(&descriptors::cpr(dialect, self.compression))?;
        let head = descriptors::ccr_head(dialect, packed_size, records.size());
        out.write_bytes(FileOffset::FIRST.0, &head)?;
        Ok(out.stream_position()?)
    }
}
