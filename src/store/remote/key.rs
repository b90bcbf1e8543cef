//! Names that outlive the process: the keys of the disk cache, and the ids of remote files.
//!
//! They are hashes of bytes that the caller spells out. `base::Id` takes its bytes from
//! `std::hash::Hash`, which may give others under another compiler.

use std::fmt;

use xxhash_rust::xxh3::xxh3_128;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct CacheKey(u128);

impl CacheKey {
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self::default().with(bytes)
    }

    /// The key of something that belongs to this one.
    pub fn with(self, bytes: impl AsRef<[u8]>) -> Self {
        Self(xxh3_128(&[&self.0.to_le_bytes(), bytes.as_ref()].concat()))
    }

    pub fn with_number(self, number: u64) -> Self {
        self.with(number.to_le_bytes())
    }

    pub fn with_key(self, key: Self) -> Self {
        self.with(key.0.to_le_bytes())
    }

    pub fn short(self) -> u64 {
        self.0 as u64
    }
}

impl fmt::Display for CacheKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}
