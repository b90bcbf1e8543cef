//! The types of record, and the sizes that differ between versions 2 and 3.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    /// Unused internal record.
    Uir = -1,
    /// CDF descriptor record.
    Cdr = 1,
    /// Global descriptor record.
    Gdr = 2,
    /// Variable descriptor record, of an rVariable.
    RVdr = 3,
    /// Attribute descriptor record.
    Adr = 4,
    /// Attribute entry descriptor record, global or of an rVariable.
    GrAedr = 5,
    /// Variable index record.
    Vxr = 6,
    /// Variable values record.
    Vvr = 7,
    ZVdr = 8,
    ZAedr = 9,
    /// Compressed CDF record.
    Ccr = 10,
    /// Compression parameters record.
    Cpr = 11,
    /// Compressed variable values record.
    Cvvr = 13,
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::RVdr | Self::ZVdr => f.write_str("VDR"),
            Self::GrAedr | Self::ZAedr => f.write_str("AEDR"),
            _ => f.write_str(&format!("{self:?}").to_uppercase()),
        }
    }
}

/// Version 3 widened offsets to 8 bytes, and names to 256.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Dialect {
    V2,
    #[default]
    V3,
}

impl Dialect {
    /// The bytes of an offset or a size.
    pub fn word(self) -> u64 {
        if self == Self::V3 { 8 } else { 4 }
    }

    pub fn name_bytes(self) -> usize {
        if self == Self::V3 { 256 } else { 64 }
    }
}
