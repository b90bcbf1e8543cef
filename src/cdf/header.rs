//! All that a CDF says of itself, with the extent of every record. A save edits a copy of it.

use std::borrow::Cow;

use smallvec::SmallVec;

use super::record::{Cdr, Dialect, FileOffset, VdrReserveRule};
use super::{Compression, DataType, Encoding, Form, FormatVersion};
use crate::base::text::{decode, trim_end};
use crate::base::{Extent, Result, ensure, limits};

/// The spellings that NASA's library tries, in its order.
pub(super) const FILL_NAMES: [&str; 3] = ["FILLVAL", "fillval", "_Fillval"];

/// The first record of a list, and how many there should be.
#[derive(Clone, Copy, Default)]
pub(super) struct List {
    pub head: FileOffset,
    pub count: i32,
}

impl List {
    /// How many to make room for, before the count has proved true.
    pub fn likely_length(self) -> usize {
        self.count.clamp(0, 1024) as usize
    }
}

#[derive(Clone, Default)]
pub struct Header {
    pub dialect: Dialect,
    pub version: FormatVersion,
    pub encoding: Encoding,
    pub column_major: bool,
    pub multi_file: bool,
    pub md5: bool,
    /// Whether this is a file from before 2.5 that a recent NASA library has edited. That gives its
    /// VDRs the later layout, and goes on reading them by the bytes that it has freed.
    pub is_shortened: bool,
    /// The CDR's flags as found.
    pub flags: i32,
    /// The last leap second that the writer knew, as YYYYMMDD; 0 or -1 if it does not say.
    pub leap_date: i32,
    /// Where the GDR says that the records end.
    pub eof: u64,
    /// The GDR's count of rVariable records, which can differ from every variable's.
    pub r_records: u64,
    /// Like every record's extent, `None` until the record is saved.
    pub cdr: Option<Extent>,
    pub gdr: Option<Extent>,
    /// rVariables and then zVariables, each by number.
    pub variables: Vec<Variable>,
    pub attributes: Vec<Attribute>,
    /// Whether it has all of them. If not, their damage is not known either.
    pub has_attributes: bool,
    pub(super) attribute_list: List,
    /// What is wrong with a file that can still be read in part.
    pub damage: Vec<String>,
    /// Whether the damage may have cost variables.
    pub variables_lost: bool,
    /// Whether the damage may have cost attributes.
    pub attributes_lost: bool,
    /// The size of all descriptor records.
    pub bytes: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Sparse {
    #[default]
    None = 0,
    Pad = 1,
    Previous = 2,
}

/// Whose an attribute entry is: which of the attribute's two lists it is in, and its number there.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Owner {
    pub is_z: bool,
    pub number: u32,
}

#[derive(Clone, Default)]
pub struct Variable {
    pub extent: Option<Extent>,
    pub name: SmallVec<[u8; 32]>,
    pub owner: Owner,
    pub ty: DataType,
    /// The characters of a string; 1 for other types.
    pub elements: u32,
    /// The dimensions that vary.
    pub dims: SmallVec<[u32; 4]>,
    pub record_varying: bool,
    /// MaxRec + 1.
    pub stored_records: u64,
    pub sparse: Sparse,
    pub compression: Compression,
    pub cpr: Option<Extent>,
    /// The VDR's flags as found.
    pub flags: i32,
    /// NASA's library takes this for the most records in a compressed block.
    pub blocking_factor: i32,
    /// Decoded, and the default if none is stored.
    pub pad: SmallVec<[u8; 16]>,
    pub vxr_head: FileOffset,
    /// This variable's entries in the file as read: which attribute, and which of its entries.
    pub entries: SmallVec<[(u32, u32); 4]>,
}

#[derive(Clone)]
pub struct Attribute {
    pub extent: Option<Extent>,
    pub name: Vec<u8>,
    pub is_global: bool,
    /// In the order of the file's lists.
    pub entries: Vec<Entry>,
}

#[derive(Clone)]
pub struct Entry {
    pub extent: Option<Extent>,
    pub owner: Owner,
    pub value: Value,
}

/// An entry's elements, decoded.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Value {
    pub ty: DataType,
    pub bytes: SmallVec<[u8; 16]>,
    /// How many strings a text holds, between [`Value::SEPARATOR`]s. 0 means one.
    pub strings: i32,
}

impl Value {
    pub const SEPARATOR: &str = "\\N ";

    /// The text of a string, without trailing NULs.
    pub fn text(&self) -> Option<Cow<'_, str>> {
        self.ty.is_text().then(|| decode(trim_end(&self.bytes, 0)))
    }
}

/// A name as NASA's library compares it: without trailing blanks.
fn trimmed(name: &[u8]) -> &[u8] {
    trim_end(name, b' ')
}

impl Attribute {
    pub fn bare_name(&self) -> &[u8] {
        trimmed(&self.name)
    }
}

impl Variable {
    /// A zVariable without records.
    pub fn new(name: &[u8], ty: DataType, elements: u32, dims: &[u32]) -> Self {
        let (name, dims) = (SmallVec::from_slice(name), SmallVec::from_slice(dims));
        let owner = Owner { is_z: true, number: 0 };
        Self { name, owner, ty, elements, dims, record_varying: true, ..Self::default() }
    }

    pub fn bare_name(&self) -> &[u8] {
        trimmed(&self.name)
    }

    /// The name for messages and JSON.
    pub fn label(&self) -> Cow<'_, str> {
        decode(self.bare_name())
    }

    /// The records that can be read. A constant has one at most, whatever is stored.
    pub fn records(&self) -> u64 {
        if self.record_varying { self.stored_records } else { self.stored_records.min(1) }
    }

    pub fn value_bytes(&self) -> u64 {
        self.ty.size() as u64 * u64::from(self.elements)
    }

    pub fn values_per_record(&self) -> u64 {
        self.dims.iter().fold(1, |count, &size| count.saturating_mul(size.into()))
    }

    /// Whether this many records are within the limits.
    pub fn check_size(&self, records: u64) -> Result<()> {
        let record = self.record_bytes();
        let max = limits::RECORD_BYTES;
        ensure!(record <= max, Damaged, "a record is past the limit of {} GiB", max >> 30);
        let max = limits::RECORDS;
        ensure!(records <= max, Damaged, "{records} records are past the limit of {max}");
        let max = limits::VARIABLE_BYTES;
        ensure!(records * record <= max, Damaged, "it is past the limit of {} TiB", max >> 40);
        Ok(())
    }

    pub fn record_bytes(&self) -> u64 {
        self.value_bytes().saturating_mul(self.values_per_record())
    }
}

impl Header {
    /// A new CDF with nothing in it.
    pub fn blank() -> Self {
        Self {
            version: FormatVersion::NEW_FILES,
            encoding: Encoding::IBMPC,
            flags: Cdr::ROW_MAJOR | Cdr::SINGLE_FILE,
            leap_date: crate::time::leap::table().last_date,
            has_attributes: true,
            ..Self::default()
        }
    }

    /// The index of the first variable with this name, which has no trailing blanks.
    pub fn number_of(&self, name: &[u8]) -> Option<usize> {
        self.variables.iter().position(|variable| variable.bare_name() == name)
    }

    pub fn default_pad(&self, variable: &Variable) -> Vec<u8> {
        variable.ty.default_pad(variable.elements as usize, self.version)
    }

    pub(super) fn vdr_reserve(&self) -> VdrReserveRule {
        const SHORT_CDR_BYTES: u64 = 304;
        if self.version >= FormatVersion::SHORT_VDRS {
            return VdrReserveRule::Absent;
        }
        // When NASA's library shortens the VDRs, it shortens the CDR too.
        let has_short_cdr = self.cdr.is_some_and(|cdr| cdr.size <= SHORT_CDR_BYTES);
        if has_short_cdr { VdrReserveRule::IfZero } else { VdrReserveRule::Present }
    }

    /// Whether damage may have cost a variable its FILLVAL.
    pub(super) fn may_have_lost_fill(&self, variable: &Variable) -> bool {
        self.attributes_lost && self.attribute(variable, "FILLVAL").is_none()
    }

    pub fn form(&self, variable: &Variable) -> Form {
        let dims: &[u32] = if self.column_major { &variable.dims } else { &[] };
        self.encoding.form(variable.ty).with_records(variable.value_bytes() as usize, dims)
    }

    /// A variable's attributes, in the file's order.
    pub fn attributes_of<'a>(
        &'a self,
        variable: &'a Variable,
    ) -> impl Iterator<Item = (&'a Attribute, &'a Value)> {
        let is_outline = !self.has_attributes && self.attributes.is_empty();
        debug_assert!(!is_outline || self.attribute_list.count == 0, "attributes were not read");
        variable.entries.iter().map(|&(attribute, entry)| {
            let attribute = &self.attributes[attribute as usize];
            (attribute, &attribute.entries[entry as usize].value)
        })
    }

    pub fn attribute<'a>(&'a self, variable: &'a Variable, name: &str) -> Option<&'a Value> {
        let mut all = self.attributes_of(variable);
        all.find(|(attribute, _)| attribute.bare_name() == name.as_bytes()).map(|(_, value)| value)
    }

    /// The value of a record that was never written: FILLVAL if it has the variable's type,
    /// else the pad value. NASA's library stops at the first spelling that any variable has.
    ///
    /// It is empty unless the variable is sparse, since the index of any other has no gap.
    pub fn missing_value(&self, variable: &Variable) -> Vec<u8> {
        if variable.sparse == Sparse::None {
            return Vec::new();
        }
        let names = self.attributes.iter().map(Attribute::bare_name);
        let exists = |wanted: &&str| names.clone().any(|name| name == wanted.as_bytes());
        let fill = FILL_NAMES.into_iter().find(exists);
        match fill.and_then(|name| self.attribute(variable, name)) {
            Some(fill) if fill.ty.is_equivalent(variable.ty) && !fill.bytes.is_empty() => {
                let mut value = fill.bytes.clone();
                value.resize(variable.value_bytes() as usize, 0);
                value.to_vec()
            }
            _ => variable.pad.to_vec(),
        }
    }
}
