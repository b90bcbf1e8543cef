//! Names for immutable things, derived from what they are made of.

use std::hash::{Hash, Hasher};

use xxhash_rust::xxh3::{xxh3_64_with_seed, xxh3_128};

/// A 128-bit hash, wide enough that equal ids can be taken for equal things.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Id(u64, u64);

impl Id {
    pub fn of(parts: impl Hash) -> Self {
        let mut bytes = Collect(Vec::with_capacity(128));
        parts.hash(&mut bytes);
        let hash = xxh3_128(&bytes.0);
        Self(hash as u64, (hash >> 64) as u64)
    }

    /// The id of something that is made from this one.
    pub fn with(self, how: impl Hash) -> Self {
        Self::of((self, how))
    }

    pub fn short(self) -> u64 {
        self.0
    }
}

/// A hash that outlives the process. It takes only bytes that are spelt out here, since those of
/// `std::hash::Hash` may change with the compiler.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Fingerprint(pub u64);

impl Fingerprint {
    pub fn with_bytes(self, bytes: impl AsRef<[u8]>) -> Self {
        Self(xxh3_64_with_seed(bytes.as_ref(), self.0))
    }

    pub fn with_number(self, number: u64) -> Self {
        self.with_bytes(number.to_le_bytes())
    }
}

struct Collect(Vec<u8>);

impl Hasher for Collect {
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        xxh3_128(&self.0) as u64
    }
}
