//! The fields that follow each record's [`Head`], in the order of the file.
//!
//! Those named `rfu_*` are "reserved for future use" in NASA's specification.

use super::dialect::Dialect;
use super::fields::{Field, FieldReader, FieldWriter, Head, NameField, VdrReserve, fields};
use super::numbers::{FileOffset, RecordNo};

fields! {
    /// A [`CdrEnd`] follows.
    struct Cdr {
        gdr: FileOffset,
        version: i32,
        release: i32,
        encoding: i32,
        flags: i32,
        rfu_a: i32,
        rfu_b: i32,
        increment: i32,
    }

    /// As it is in version 3. Nothing in it steers a reader.
    struct CdrEnd<'a> {
        /// Which library made the file.
        identifier: i32,
        rfu_e: i32,
        copyright: NameField<'a>,
    }

    /// The sizes of the rVariables' dimensions follow.
    struct Gdr {
        r_vdr_head: FileOffset,
        z_vdr_head: FileOffset,
        adr_head: FileOffset,
        eof: FileOffset,
        r_variables: i32,
        attributes: i32,
        r_max_rec: RecordNo,
        r_rank: i32,
        z_variables: i32,
        uir_head: FileOffset,
        rfu_c: i32,
        /// Reserved in version 2.
        leap_date: i32,
        rfu_e: i32,
    }

    /// The rank and each dimension's size follow, unless the GDR has them, as for an rVariable. Then
    /// comes whether each dimension varies, and the pad value if the flags say so.
    struct Vdr<'a> {
        next: FileOffset,
        data_type: i32,
        max_rec: RecordNo,
        vxr_head: FileOffset,
        vxr_tail: FileOffset,
        flags: i32,
        sparse: i32,
        rfu_b: i32,
        rfu_c: i32,
        rfu_f: i32,
        reserve: VdrReserve<'a>,
        elements: i32,
        number: i32,
        cpr: FileOffset,
        blocking_factor: i32,
        name: NameField<'a>,
    }

    /// It heads two lists of entries: the global ones or those of rVariables, and those of
    /// zVariables.
    struct Adr<'a> {
        next: FileOffset,
        gr_head: FileOffset,
        scope: i32,
        number: i32,
        gr_entries: i32,
        max_gr_entry: i32,
        rfu_a: i32,
        z_head: FileOffset,
        z_entries: i32,
        max_z_entry: i32,
        rfu_e: i32,
        name: NameField<'a>,
    }

    /// The value follows.
    struct Aedr {
        next: FileOffset,
        /// It is often wrong, and no reader uses it.
        attribute: i32,
        data_type: i32,
        number: i32,
        elements: i32,
        strings: i32,
        rfu_b: i32,
        rfu_c: i32,
        rfu_d: i32,
        rfu_e: i32,
    }

    /// Its [`VxrEntry`]s follow.
    struct Vxr {
        next: FileOffset,
        /// How many entries it has room for.
        capacity: i32,
        used: i32,
    }

    /// The compressed values follow. A VVR has no field before its values.
    struct Cvvr {
        rfu_a: i32,
        packed_size: u64,
    }

    /// All of the CDF after its magic bytes follows, compressed.
    struct Ccr {
        cpr: FileOffset,
        inflated_size: u64,
        rfu_a: i32,
    }

    /// The parameters follow.
    struct Cpr {
        codec: i32,
        rfu_a: i32,
        parameters: i32,
    }

    /// A UIR that is too small for these has only a head, and is in no list.
    struct Uir {
        next: FileOffset,
        previous: FileOffset,
    }
}

impl Cdr {
    pub const ROW_MAJOR: i32 = 1;
    pub const SINGLE_FILE: i32 = 2;
    /// The flag that there is a checksum, and the two that name its kind.
    pub const CHECKSUM: i32 = 0b1_1100;
    pub const MD5: i32 = 0b1100;
}

impl Vdr<'_> {
    pub const RECORD_VARYING: i32 = 1;
    pub const HAS_PAD: i32 = 2;
    pub const HAS_CPR: i32 = 4;
    /// No flag, but the mark of a dimension that varies.
    pub const VARIES: i32 = -1;
}

impl Adr<'_> {
    pub const GLOBAL_SCOPE: i32 = 1;
    pub const VARIABLE_SCOPE: i32 = 2;
    pub const ASSUMED_GLOBAL_SCOPE: i32 = 3;
    pub const ASSUMED_VARIABLE_SCOPE: i32 = 4;
}

/// A VXR holds all entries' `first`, then all their `last`, and then all their `child`.
#[derive(Clone, Copy)]
pub struct VxrEntry {
    pub first: RecordNo,
    /// Inclusive.
    pub last: RecordNo,
    /// A VVR, a CVVR or another VXR.
    pub child: FileOffset,
}

impl VxrEntry {
    pub const UNUSED: Self =
        Self { first: RecordNo::NONE, last: RecordNo::NONE, child: FileOffset::UNUSED };

    pub fn read_all(from: &mut FieldReader, count: usize) -> Vec<Self> {
        let mut entries = vec![Self::UNUSED; count];
        entries.iter_mut().for_each(|entry| entry.first = from.read());
        entries.iter_mut().for_each(|entry| entry.last = from.read());
        entries.iter_mut().for_each(|entry| entry.child = from.read());
        entries
    }

    pub fn write_all(to: &mut FieldWriter, entries: &[Self]) {
        entries.iter().for_each(|entry| to.write(&entry.first));
        entries.iter().for_each(|entry| to.write(&entry.last));
        entries.iter().for_each(|entry| to.write(&entry.child));
    }
}

/// Sizes in bytes that follow from the fields.
impl Dialect {
    /// All that precedes a VVR's values, and the least that a record can be.
    pub fn head(self) -> u64 {
        Head::size(self)
    }

    /// All that precedes a CVVR's data.
    pub fn cvvr_head(self) -> u64 {
        self.head() + Cvvr::size(self)
    }

    /// All that precedes a CCR's data.
    pub fn ccr_head(self) -> u64 {
        self.head() + Ccr::size(self)
    }

    /// A UIR with its two links.
    pub fn linked_uir(self) -> u64 {
        self.head() + Uir::size(self)
    }

    /// How far into a VXR the `child` of an entry lies.
    pub fn vxr_child_offset(self, capacity: u64, entry: u64) -> u64 {
        let record_numbers = 2 * capacity * RecordNo::size(self);
        self.head() + Vxr::size(self) + record_numbers + entry * FileOffset::size(self)
    }

    pub fn vxr_size(self, capacity: u64) -> u64 {
        self.vxr_child_offset(capacity, capacity)
    }
}
