//! The format's versions, and what each brought.

use std::fmt;

/// The CDR's version, release and increment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct FormatVersion(pub i32, pub i32, pub i32);

/// Each constant but the last is the first version that has what it names.
impl FormatVersion {
    /// Before it, the GDR's end of file and the last link of each list are undefined.
    pub const DEFINED_ENDS: Self = Self(2, 1, 0);
    pub const EPOCH: Self = Self(2, 1, 1);
    pub const Z_VARIABLES: Self = Self(2, 2, 0);
    /// Before it, a VDR has 128 more reserved bytes.
    pub const SHORT_VDRS: Self = Self(2, 5, 0);
    pub const COMPRESSION: Self = Self(2, 6, 0);
    pub const SPARSE_RECORDS: Self = Self(2, 6, 0);
    pub const NESTED_VXRS: Self = Self(2, 6, 0);
    pub const CHECKSUM: Self = Self(3, 0, 0);
    pub const EPOCH16: Self = Self(3, 0, 0);
    /// CDF_INT8 and CDF_TIME_TT2000.
    pub const INT8: Self = Self(3, 4, 0);
    pub const NONZERO_PADS: Self = Self(3, 5, 0);
    pub const STRING_LISTS: Self = Self(3, 7, 0);

    /// What we make a new CDF in.
    pub const NEW_FILES: Self = Self(3, 9, 0);
}

impl fmt::Display for FormatVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.0, self.1, self.2)
    }
}
