//! A whole new CDF, written in one pass over its values.
//!
//! The descriptors come first, so that a reader finds them together. Their sizes are known from
//! the start and their links only at the end, so their room is skipped and they are written last.

use std::fs::File;
use std::io::{Seek, Write};
use std::ops::Range;

use super::blocks::{BLOCK_BYTES, Data};
use super::descriptors::{self, AdrLinks, AedrLinks, GdrLinks, ListHeads, VXR_ENTRIES, VdrLinks};
use crate::base::bytes::{SizedFile, steps};
use crate::base::threads::Parallel;
use crate::base::{Context, Extent, FileWrite, ReadAt, Result, ensure, limits};
use crate::cdf::envelope::{AfterMagic, COMPRESSED, PLAIN, V3};
use crate::cdf::record::{Cdr, FileOffset};
use crate::cdf::{Compression, Header, Variable, checksum};

/// How much is read at a time of a variable that is not compressed.
const PLAIN_STEP_BYTES: u64 = 1 << 20;
/// How far each thread may work ahead of what has been written.
const AHEAD_BYTES: u64 = 4 << 20;

/// Gives any records of one variable: little endian and row major.
pub type ReadRecords = Box<dyn Fn(Range<u64>) -> Result<Vec<u8>> + Sync>;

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
    /// Writes into an empty file. `scratch` makes another, if the whole is to be compressed.
    pub fn write(mut self, out: &File, scratch: impl FnOnce() -> Result<File>) -> Result<()> {
        if self.header.md5 {
            self.header.flags |= Cdr::MD5;
        }
        let size = if self.compression == Compression::None {
            self.write_records(out)?
        } else {
            let file = scratch()?;
            let size = self.write_records(&file)?;
            self.compress(SizedFile { file, size }, out)?
        };
        if self.header.md5 {
            let written = SizedFile { file: out.try_clone()?, size };
            out.write_bytes(size, &checksum::digest(&written, size)?)?;
        }
        Ok(())
    }

    /// Returns the size of what it wrote.
    fn write_records(&self, out: &File) -> Result<u64> {
        let mut indexes = vec![NewIndex::default(); self.header.variables.len()];
        let start = descriptors_of(&self.header, &indexes, FileOffset::NONE)?.len();
        let mut tail = Tail { file: out, end: FileOffset(start as u64) };
        for (number, variable) in self.header.variables.iter().enumerate() {
            let blocks = self.write_blocks(number, &mut tail).about(variable.label())?;
            indexes[number] = self.write_index(variable, blocks, &mut tail)?;
        }
        out.write_bytes(0, &descriptors_of(&self.header, &indexes, tail.end)?)?;
        Ok(tail.end.0)
    }

    fn write_blocks(&self, number: usize, tail: &mut Tail) -> Result<Vec<WrittenChild>> {
        let (variable, dialect) = (&self.header.variables[number], self.header.dialect);
        let (all, record_bytes) = (0..variable.stored_records, variable.record_bytes());
        if all.is_empty() {
            return Ok(Vec::new());
        }
        let is_plain = variable.compression == Compression::None;
        let step_bytes = if is_plain { PLAIN_STEP_BYTES } else { BLOCK_BYTES }.max(record_bytes);
        let runs: Vec<_> = steps(all.clone(), step_bytes / record_bytes).collect();
        let mut blocks = Vec::new();
        if is_plain {
            let head = descriptors::vvr_head(dialect, dialect.head() + all.end * record_bytes);
            blocks.push((all, tail.append(&head)?));
        }
        let read = (self.open)(number)?;
        let encode = |records: &Range<u64>| Data::of(read(records.clone())?, variable.compression);
        let ahead = (self.threads as u64 * AHEAD_BYTES / step_bytes).max(1) as usize;
        Parallel { threads: self.threads, ahead }.each(&runs, encode, |records, data| {
            let Data { bytes, is_packed } = data?;
            let size = bytes.len() as u64;
            if !is_plain {
                let head = match is_packed {
                    true => descriptors::cvvr_head(dialect, dialect.cvvr_head() + size),
                    false => descriptors::vvr_head(dialect, dialect.head() + size),
                };
                blocks.push((records.clone(), tail.append(&head)?));
            }
            tail.append(&bytes)?;
            (self.progress)((records.end - records.start) * record_bytes);
            Ok(())
        })?;
        Ok(blocks)
    }

    /// Writes a tree of VXRs from its leaves up.
    fn write_index(
        &self,
        variable: &Variable,
        blocks: Vec<WrittenChild>,
        tail: &mut Tail,
    ) -> Result<NewIndex> {
        let Some((first_block, _)) = blocks.first() else { return Ok(NewIndex::default()) };
        let is_plain = variable.compression == Compression::None;
        let blocking_factor = if is_plain { 0 } else { first_block.end as i32 };
        let mut level = blocks;
        loop {
            let mut above = Vec::new();
            for children in level.chunks(VXR_ENTRIES) {
                let records = children[0].0.start..children[children.len() - 1].0.end;
                let vxr = descriptors::vxr(self.header.dialect, FileOffset::NONE, children);
                above.push((records, tail.append(&vxr)?));
            }
            if let [(_, top)] = above[..] {
                return Ok(NewIndex { top, blocking_factor });
            }
            level = above;
        }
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

/// Records, and the block or VXR that holds them.
type WrittenChild = (Range<u64>, FileOffset);

#[derive(Clone, Default)]
struct NewIndex {
    top: FileOffset,
    blocking_factor: i32,
}

struct Tail<'a> {
    file: &'a File,
    end: FileOffset,
}

impl Tail<'_> {
    fn append(&mut self, bytes: &[u8]) -> Result<FileOffset> {
        let at = self.end;
        self.file.write_bytes(at.0, bytes)?;
        self.file.start_sync(Extent { at: at.0, size: bytes.len() as u64 });
        self.end = at + bytes.len() as u64;
        Ok(at)
    }
}

/// The start of the file: its magic bytes and its descriptors, end to end. `indexes` and `eof`
/// change only links, and so not its size.
fn descriptors_of(header: &Header, indexes: &[NewIndex], eof: FileOffset) -> Result<Vec<u8>> {
    let (cdr, gdr) = (descriptors::new_cdr(header), descriptors::new_gdr(header));
    let gdr_at = FileOffset::FIRST + cdr.len() as u64;
    let mut out = [V3, PLAIN].concat();
    out.extend(descriptors::linked_cdr(header, &cdr, gdr_at)?);
    let gdr_bytes = out.len()..out.len() + gdr.len();
    out.extend(&gdr);

    let variables = ListHeads { r: FileOffset::NONE, z: link(out.len(), header.variables.len()) };
    for (number, (variable, index)) in header.variables.iter().zip(indexes).enumerate() {
        variable.check_size(variable.stored_records).about(variable.label())?;
        let vdr = descriptors::new_vdr(header, variable)?;
        let is_compressed = variable.compression != Compression::None;
        let cpr = is_compressed.then(|| descriptors::cpr(header.dialect, variable.compression));
        let (cpr, cpr_at) = (cpr.unwrap_or_default(), out.len() + vdr.len());
        let links = VdrLinks {
            next: link(cpr_at + cpr.len(), header.variables.len() - number - 1),
            vxr_head: index.top,
            vxr_tail: index.top,
            cpr: is_compressed.then_some(FileOffset(cpr_at as u64)),
            blocking_factor: index.blocking_factor,
        };
        out.extend(descriptors::linked_vdr(header, variable, &vdr, &links)?);
        out.extend(cpr);
    }

    let adr_head = link(out.len(), header.attributes.len());
    (0..header.attributes.len())
        .try_for_each(|number| append_attribute(header, number, &mut out))?;
    let max = limits::HEADER_BYTES;
    ensure!(out.len() as u64 <= max, TooBig, "the descriptors would pass {} MiB", max >> 20);
    let links = GdrLinks { variables, adr_head, uir_head: FileOffset::NONE, eof };
    out[gdr_bytes].copy_from_slice(&descriptors::linked_gdr(header, &gdr, &links)?);
    Ok(out)
}

/// The link to the rest of a list, which begins `at` and has `count` records.
fn link(at: usize, count: usize) -> FileOffset {
    if count == 0 { FileOffset::NONE } else { FileOffset(at as u64) }
}

/// An ADR, and then its entries.
fn append_attribute(header: &Header, number: usize, out: &mut Vec<u8>) -> Result<()> {
    let attribute = &header.attributes[number];
    let adr = descriptors::new_adr(header, attribute);
    let (entries_at, count) = (out.len() + adr.len(), attribute.entries.len());
    let mut aedrs = Vec::new();
    for (index, entry) in attribute.entries.iter().enumerate() {
        let aedr = descriptors::new_aedr(header, entry)?;
        let next = link(entries_at + aedrs.len() + aedr.len(), count - index - 1);
        let links = AedrLinks { attribute: number, next };
        aedrs.extend(descriptors::linked_aedr(header, entry, &aedr, &links)?);
    }
    let entries = match attribute.is_global {
        true => ListHeads { r: link(entries_at, count), z: FileOffset::NONE },
        false => ListHeads { r: FileOffset::NONE, z: link(entries_at, count) },
    };
    let next = link(entries_at + aedrs.len(), header.attributes.len() - number - 1);
    out.extend(descriptors::linked_adr(
        header,
        attribute,
        &adr,
        &AdrLinks { number, next, entries },
    )?);
    out.extend(aedrs);
    Ok(())
}
