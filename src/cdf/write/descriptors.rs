//! The bytes of each kind of record.
//!
//! A descriptor is made in two steps. `new_*` gives it all but its links and counts, and an old one
//! skips that step. `linked_*` then sets those, and keeps every other byte.

use std::ops::Range;

use crate::base::{Result, ensure};
use crate::cdf::record::{
    Adr, Aedr, Ccr, Cdr, CdrEnd, Cpr, Cvvr, Dialect, Field, FieldReader, FieldWriter, FileOffset,
    Gdr, Head, NameField, RecordNo, Type, Uir, Vdr, VdrDimensions, VdrReserve, VdrReserveRule, Vxr,
    VxrEntry,
};
use crate::cdf::{Attribute, Compression, Entry, FormatVersion, Header, Variable};

/// As many as NASA's library puts in a VXR. It refuses more than 10.
pub(super) const VXR_ENTRIES: usize = 7;

/// The first records of the two lists that a GDR has of variables, and an ADR of entries.
#[derive(Clone, Copy, Default)]
pub(super) struct ListHeads {
    /// Of the rVariables, or of the entries that are theirs or global.
    pub r: FileOffset,
    pub z: FileOffset,
}

pub(super) struct GdrLinks {
    pub variables: ListHeads,
    pub adr_head: FileOffset,
    pub uir_head: FileOffset,
    pub eof: FileOffset,
}

pub(super) struct VdrLinks {
    pub next: FileOffset,
    pub vxr_head: FileOffset,
    pub vxr_tail: FileOffset,
    pub cpr: Option<FileOffset>,
    pub blocking_factor: i32,
}

pub(super) struct AdrLinks {
    pub number: usize,
    pub next: FileOffset,
    pub entries: ListHeads,
}

pub(super) struct AedrLinks {
    pub attribute: usize,
    pub next: FileOffset,
}

/// A record with some of its fields changed.
fn edited<'a, F: Field<'a>>(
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

pub(super) fn linked_cdr(header: &Header, record: &[u8], gdr: FileOffset) -> Result<Vec<u8>> {
    edited(header, record, |cdr: &mut Cdr| {
        cdr.gdr = gdr;
        cdr.flags = header.flags;
    })
}

pub(super) fn new_gdr(header: &Header) -> Vec<u8> {
    let mut to = FieldWriter::record(header.dialect, Type::Gdr);
    to.write(&Gdr { leap_date: header.leap_date, rfu_e: -1, ..Gdr::default() });
    to.finish_record()
}

pub(super) fn linked_gdr(header: &Header, record: &[u8], links: &GdrLinks) -> Result<Vec<u8>> {
    let z_count = header.variables.iter().filter(|variable| variable.owner.is_z).count();
    edited(header, record, |gdr: &mut Gdr| {
        gdr.r_vdr_head = links.variables.r;
        gdr.z_vdr_head = links.variables.z;
        gdr.adr_head = links.adr_head;
        gdr.uir_head = links.uir_head;
        gdr.eof = links.eof;
        gdr.r_variables = (header.variables.len() - z_count) as i32;
        gdr.z_variables = z_count as i32;
        gdr.attributes = header.attributes.len() as i32;
        gdr.r_max_rec = RecordNo::last_of(header.r_records);
        if header.dialect == Dialect::V3 {
            gdr.leap_date = header.leap_date;
        }
    })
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
    VdrDimensions::write(&mut to, &variable.dims);
    to.bytes(&header.encoding.form(variable.ty).encode(variable.pad.clone())?);
    Ok(to.finish_record())
}

/// Also sets the name.
pub(super) fn linked_vdr<'a>(
    header: &Header,
    variable: &'a Variable,
    record: &'a [u8],
    links: &VdrLinks,
) -> Result<Vec<u8>> {
    edited(header, record, |vdr: &mut Vdr<'a>| {
        vdr.next = links.next;
        vdr.number = variable.owner.number as i32;
        vdr.max_rec = RecordNo::last_of(variable.stored_records);
        vdr.vxr_head = links.vxr_head;
        vdr.vxr_tail = links.vxr_tail;
        vdr.blocking_factor = links.blocking_factor;
        vdr.cpr = links.cpr.unwrap_or(FileOffset::UNUSED);
        vdr.flags &= !Vdr::HAS_CPR;
        if links.cpr.is_some() {
            vdr.flags |= Vdr::HAS_CPR;
        }
        if vdr.name.text() != variable.name {
            vdr.name = NameField(&variable.name);
        }
    })
}

pub(super) fn new_adr(header: &Header, attribute: &Attribute) -> Vec<u8> {
    let scope = if attribute.is_global { Adr::GLOBAL_SCOPE } else { Adr::VARIABLE_SCOPE };
    let mut to = FieldWriter::record(header.dialect, Type::Adr);
    to.write(&Adr { scope, rfu_e: -1, name: NameField(&attribute.name), ..Adr::default() });
    to.finish_record()
}

pub(super) fn linked_adr(
    header: &Header,
    attribute: &Attribute,
    record: &[u8],
    links: &AdrLinks,
) -> Result<Vec<u8>> {
    let owners = attribute.entries.iter().map(|entry| entry.owner);
    let gr_numbers = owners.clone().filter(|owner| !owner.is_z).map(|owner| owner.number as i32);
    let z_numbers = owners.filter(|owner| owner.is_z).map(|owner| owner.number as i32);
    edited(header, record, |adr: &mut Adr| {
        adr.next = links.next;
        adr.number = links.number as i32;
        adr.gr_head = links.entries.r;
        adr.gr_entries = gr_numbers.clone().count() as i32;
        adr.max_gr_entry = gr_numbers.max().unwrap_or(-1);
        adr.z_head = links.entries.z;
        adr.z_entries = z_numbers.clone().count() as i32;
        adr.max_z_entry = z_numbers.max().unwrap_or(-1);
    })
}

pub(super) fn new_aedr(header: &Header, entry: &Entry) -> Result<Vec<u8>> {
    let Entry { owner, value, .. } = entry;
    let bytes = header.encoding.form(value.ty).encode(value.bytes.clone())?;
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

pub(super) fn linked_aedr(
    header: &Header,
    entry: &Entry,
    record: &[u8],
    links: &AedrLinks,
) -> Result<Vec<u8>> {
    edited(header, record, |aedr: &mut Aedr| *aedr = with_links(*aedr, entry, links))
}

/// Whether [`linked_aedr`] would change nothing, which is cheaper to ask than to try.
pub(super) fn is_linked_aedr(
    header: &Header,
    entry: &Entry,
    record: &[u8],
    links: &AedrLinks,
) -> bool {
    let mut from = FieldReader::new(record, header.dialect);
    let _: Head = from.read();
    let aedr: Aedr = from.read();
    aedr == with_links(aedr, entry, links)
}

fn with_links(aedr: Aedr, entry: &Entry, links: &AedrLinks) -> Aedr {
    let (attribute, number) = (links.attribute as i32, entry.owner.number as i32);
    Aedr { next: links.next, attribute, number, ..aedr }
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

/// All that precedes the values in a VVR of this size.
pub(super) fn vvr_head(dialect: Dialect, size: u64) -> Vec<u8> {
    start(dialect, Type::Vvr, size).finish()
}

/// All that precedes the data in a CVVR of this size.
pub(super) fn cvvr_head(dialect: Dialect, size: u64) -> Vec<u8> {
    let mut to = start(dialect, Type::Cvvr, size);
    to.write(&Cvvr { rfu_a: 0, packed_size: size - dialect.cvvr_head() });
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
