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
use crate::cdf::{Attribute, Compression, Header, Variable, checksum};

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
    /// Opens the variable at a place. One is open at a time.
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
        let unlinked = Descriptors::of(&self.header)?;
        let mut tail = Tail { file: out, end: unlinked.end };
        let mut indexes = Vec::new();
        for (place, variable) in self.header.variables.iter().enumerate() {
            let blocks = self.write_blocks(place, &mut tail).about(variable.label())?;
            indexes.push(self.write_index(variable, blocks, &mut tail)?);
        }
        out.write_bytes(0, &unlinked.link(&self.header, &indexes, tail.end)?)?;
        Ok(tail.end.0)
    }

    fn write_blocks(&self, place: usize, tail: &mut Tail) -> Result<Vec<Child>> {
        let (variable, dialect) = (&self.header.variables[place], self.header.dialect);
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
        let read = (self.open)(place)?;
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
        blocks: Vec<Child>,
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
type Child = (Range<u64>, FileOffset);

#[derive(Default)]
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

/// A descriptor that has its place, and no links yet.
struct Placed {
    at: FileOffset,
    bytes: Vec<u8>,
}

struct Descriptors {
    cdr: Placed,
    gdr: Placed,
    variables: Vec<PlacedVariable>,
    attributes: Vec<PlacedAttribute>,
    end: FileOffset,
}

struct PlacedVariable {
    vdr: Placed,
    cpr: Option<Placed>,
}

struct PlacedAttribute {
    adr: Placed,
    entries: Vec<Placed>,
}

fn link_to(placed: Option<&Placed>) -> FileOffset {
    placed.map_or(FileOffset::NONE, |placed| placed.at)
}

impl Descriptors {
    fn of(header: &Header) -> Result<Self> {
        let mut end = FileOffset::FIRST;
        let mut place = |bytes: Vec<u8>| {
            let at = end;
            end = at + bytes.len() as u64;
            Placed { at, bytes }
        };
        let cdr = place(descriptors::new_cdr(header));
        let gdr = place(descriptors::new_gdr(header));
        let mut variables = Vec::new();
        for variable in &header.variables {
            variable.check_size(variable.stored_records).about(variable.label())?;
            let vdr = place(descriptors::new_vdr(header, variable)?);
            let is_compressed = variable.compression != Compression::None;
            let cpr = is_compressed
                .then(|| place(descriptors::cpr(header.dialect, variable.compression)));
            variables.push(PlacedVariable { vdr, cpr });
        }
        let mut attributes = Vec::new();
        for attribute in &header.attributes {
            let adr = place(descriptors::new_adr(header, attribute));
            let entries = attribute.entries.iter();
            let entries = entries.map(|entry| descriptors::new_aedr(header, entry).map(&mut place));
            attributes.push(PlacedAttribute { adr, entries: entries.collect::<Result<_>>()? });
        }
        let most = limits::HEADER_BYTES;
        ensure!(end.0 <= most, TooBig, "the descriptors would pass {} MiB", most >> 20);
        Ok(Self { cdr, gdr, variables, attributes, end })
    }

    /// The start of the file, up to [`Self::end`].
    fn link(&self, header: &Header, indexes: &[NewIndex], eof: FileOffset) -> Result<Vec<u8>> {
        let vdr_at = |place: usize| link_to(self.variables.get(place).map(|placed| &placed.vdr));
        let adr_at = |place: usize| link_to(self.attributes.get(place).map(|placed| &placed.adr));
        let mut start = [V3, PLAIN].concat();
        start.extend(descriptors::linked_cdr(header, &self.cdr.bytes, self.gdr.at)?);
        let variables = ListHeads { r: FileOffset::NONE, z: vdr_at(0) };
        let links = GdrLinks { variables, adr_head: adr_at(0), uir_head: FileOffset::NONE, eof };
        start.extend(descriptors::linked_gdr(header, &self.gdr.bytes, &links)?);
        for (place, variable) in header.variables.iter().enumerate() {
            let (PlacedVariable { vdr, cpr }, index) = (&self.variables[place], &indexes[place]);
            let links = VdrLinks {
                next: vdr_at(place + 1),
                vxr_head: index.top,
                vxr_tail: index.top,
                cpr: cpr.as_ref().map(|cpr| cpr.at),
                blocking_factor: index.blocking_factor,
            };
            start.extend(descriptors::linked_vdr(header, variable, &vdr.bytes, &links)?);
            start.extend(cpr.iter().flat_map(|cpr| &cpr.bytes));
        }
        for (number, attribute) in header.attributes.iter().enumerate() {
            start.extend(self.attributes[number].link(
                header,
                attribute,
                number,
                adr_at(number + 1),
            )?);
        }
        assert_eq!(start.len() as u64, self.end.0, "each descriptor keeps its size");
        Ok(start)
    }
}

impl PlacedAttribute {
    fn link(
        &self,
        header: &Header,
        attribute: &Attribute,
        number: usize,
        next: FileOffset,
    ) -> Result<Vec<u8>> {
        let (first, none) = (link_to(self.entries.first()), FileOffset::NONE);
        let entries = match attribute.is_global {
            true => ListHeads { r: first, z: none },
            false => ListHeads { r: none, z: first },
        };
        let links = AdrLinks { number, next, entries };
        let mut bytes = descriptors::linked_adr(header, attribute, &self.adr.bytes, &links)?;
        for (place, (entry, aedr)) in attribute.entries.iter().zip(&self.entries).enumerate() {
            let links = AedrLinks { attribute: number, next: link_to(self.entries.get(place + 1)) };
            bytes.extend(descriptors::linked_aedr(header, entry, &aedr.bytes, &links)?);
        }
        Ok(bytes)
    }
}
