//! The bytes of each kind of record.
//!
//! A descriptor is made in two steps. `new_*` gives it all but its links and counts, and an old one
//! skips that step. Once all records are placed, [`edited`] sets those, and keeps every other byte.

use std::ops::Range;

use super::blocks::Planned;
use crate::base::{Result, ensure};
use crate::cdf::record::{
    Adr, Aedr, Ccr, Cdr, CdrEnd, Cpr, Cvvr, Dialect, Field, FieldReader, FieldWriter, FileOffset,
    Gdr, Head, NameField, RecordNo, Type, Uir, Vdr, VdrReserve, VdrReserveRule, Vxr, VxrEntry,
};
use crate::cdf::{Attribute, Compression, Entry, FormatVersion, Header, Variable};

/// As many as NASA's library puts in a VXR. It refuses more than 10.
pub(super) const VXR_ENTRIES: usize = 7;

/// A record with some of its fields changed.
pub(super) fn edited<'a, F: Field<'a>>(
    header: &Header,
    record: &'a [u8],
    edit: impl FnOnce(&mut F),
) -> Result<Vec<u8>> {
    let mut from = FieldReader::new(record, header.dialect);
    from.vdr_reserve = header.vdr_reserve();
    let head: Head = from.read();
    let mut fields: F = from.read();
    ensure!(!from.has_overrun(), Damaged, "a descriptor is too short for its fields");
    edit(&mut fields);
    let mut to = FieldWriter::new(header.dialect);
    to.write(&head);
    to.write(&fields);
    to.bytes(from.rest());
    Ok(to.finish())
}

pub(super) fn new_cdr(header: &Header) -> Vec<u8> {
    let FormatVersion(version, release, increment) = header.version;
    let encoding = header.encoding.code;
    let copyright = NameField(b"\nCommon Data Format (CDF)\n");
    let mut to = FieldWriter::record(header.dialect, Type::Cdr);
    to.write(&Cdr { version, release, increment, encoding, ..Cdr::default() });
    to.write(&CdrEnd { identifier: -1, rfu_e: -1, copyright });
    to.finish_record()
}

pub(super) fn new_gdr(header: &Header) -> Vec<u8> {
    let mut to = FieldWriter::record(header.dialect, Type::Gdr);
    to.write(&Gdr { leap_date: header.leap_date, rfu_e: -1, ..Gdr::default() });
    to.finish_record()
}

/// Only zVariables are ever new.
pub(super) fn new_vdr(header: &Header, variable: &Variable) -> Result<Vec<u8>> {
    let has_reserve = header.vdr_reserve() != VdrReserveRule::Absent;
    let mut to = FieldWriter::record(header.dialect, Type::ZVdr);
    to.write(&Vdr {
        data_type: variable.ty as i32,
        flags: Vdr::HAS_PAD | if variable.record_varying { Vdr::RECORD_VARYING } else { 0 },
        sparse: variable.sparse as i32,
        rfu_c: -1,
        rfu_f: -1,
        reserve: if has_reserve { VdrReserve::ZEROS } else { VdrReserve::default() },
        elements: variable.elements as i32,
        ..Vdr::default()
    });
    to.write(&(variable.dims.len() as i32));
    variable.dims.iter().for_each(|&size| to.write(&(size as i32)));
    variable.dims.iter().for_each(|_| to.write(&Vdr::VARIES));
    to.bytes(&header.encoding.form(variable.ty).encode(variable.pad.to_vec())?);
    Ok(to.finish_record())
}

pub(super) fn new_adr(header: &Header, attribute: &Attribute) -> Vec<u8> {
    let scope = if attribute.is_global { Adr::GLOBAL_SCOPE } else { Adr::VARIABLE_SCOPE };
    let mut to = FieldWriter::record(header.dialect, Type::Adr);
    to.write(&Adr { scope, rfu_e: -1, name: NameField(&attribute.name), ..Adr::default() });
    to.finish_record()
}

pub(super) fn new_aedr(header: &Header, entry: &Entry) -> Result<Vec<u8>> {
    let Entry { owner, value, .. } = entry;
    let bytes = header.encoding.form(value.ty).encode(value.bytes.to_vec())?;
    let ty = if owner.is_z { Type::ZAedr } else { Type::GrAedr };
    let mut to = FieldWriter::record(header.dialect, ty);
    to.write(&Aedr {
        data_type: value.ty as i32,
        elements: (bytes.len() / value.ty.size()) as i32,
        strings: if header.version >= FormatVersion::STRING_LISTS { value.strings } else { 0 },
        rfu_d: -1,
        rfu_e: -1,
        ..Aedr::default()
    });
    to.bytes(&bytes);
    Ok(to.finish_record())
}

pub fn cpr(dialect: Dialect, compression: Compression) -> Vec<u8> {
    let (codec, parameter) = compression.code();
    let mut to = FieldWriter::record(dialect, Type::Cpr);
    to.write(&Cpr { codec, rfu_a: 0, parameters: 1 });
    to.write(&parameter);
    to.finish_record()
}

/// `children` are [`VXR_ENTRIES`] at most: the records of each, and where it lies.
pub(super) fn vxr(
    dialect: Dialect,
    next: FileOffset,
    children: &[(Range<u64>, FileOffset)],
) -> Vec<u8> {
    let mut entries = [VxrEntry::UNUSED; VXR_ENTRIES];
    for (entry, (records, child)) in entries.iter_mut().zip(children) {
        entry.first = RecordNo::first_of(records);
        entry.last = RecordNo::last_of(records.end);
        entry.child = *child;
    }
    let mut to = FieldWriter::record(dialect, Type::Vxr);
    to.write(&Vxr { next, capacity: VXR_ENTRIES as i32, used: children.len() as i32 });
    VxrEntry::write_all(&mut to, &entries);
    to.finish_record()
}

/// A link by itself, to go into a record that otherwise stays.
pub(super) fn link(dialect: Dialect, target: FileOffset) -> Vec<u8> {
    let mut to = FieldWriter::new(dialect);
    to.write(&target);
    to.finish()
}

/// Begins a record of which the rest is written apart.
fn start(dialect: Dialect, ty: Type, size: u64) -> FieldWriter {
    let mut to = FieldWriter::new(dialect);
    to.write(&Head { size, ty: ty as i32 });
    to
}

/// All that precedes the data of a VVR or a CVVR.
pub(super) fn block_head(dialect: Dialect, block: &Planned) -> Vec<u8> {
    if !block.is_packed {
        return start(dialect, Type::Vvr, block.size).finish();
    }
    let mut to = start(dialect, Type::Cvvr, block.size);
    to.write(&Cvvr { rfu_a: 0, packed_size: block.size - dialect.cvvr_head() });
    to.finish()
}

/// All of a CCR that precedes its data. Its CPR is to follow the data.
pub fn ccr_head(dialect: Dialect, packed_size: u64, inflated_size: u64) -> Vec<u8> {
    let size = dialect.ccr_head() + packed_size;
    let mut to = start(dialect, Type::Ccr, size);
    to.write(&Ccr { cpr: FileOffset::FIRST + size, inflated_size, rfu_a: 0 });
    to.finish()
}

/// `links` are for a UIR that has room for them.
pub(super) fn uir_head(dialect: Dialect, size: u64, links: Option<Uir>) -> Vec<u8> {
    let mut to = start(dialect, Type::Uir, size);
    if let Some(links) = links {
        to.write(&links);
    }
    to.finish()
}
