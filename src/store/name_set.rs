//! The CDFs that an archive had at some moment, so that those that arrive later can be passed over.

use std::ffi::OsStr;

use crate::base::Fingerprint;

/// It holds hashes of file names, which are alike on every host and small enough to send along.
#[derive(Default, Hash)]
pub struct NameSet(Vec<u64>);

fn hash_of(name: &OsStr) -> u64 {
    Fingerprint::default().with_bytes(name.as_encoded_bytes()).0
}

impl NameSet {
    pub fn of<'a>(names: impl IntoIterator<Item = &'a OsStr>) -> Self {
        let mut hashes = Vec::from_iter(names.into_iter().map(hash_of));
        hashes.sort_unstable();
        hashes.dedup();
        Self(hashes)
    }

    pub fn contains(&self, name: &OsStr) -> bool {
        self.0.binary_search(&hash_of(name)).is_ok()
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        self.0.iter().flat_map(|hash| hash.to_le_bytes()).collect()
    }

    pub fn from_bytes(bytes: &[u8]) -> Self {
        Self(bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect())
    }
}
