//! The names in a directory of another host, each one safe to put into a path.
//!
//! A server can list any bytes at all, and a name such as `..` would lead out of the source.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use serde::{Deserialize, Serialize};

use super::limits;
use crate::base::{Result, ensure};
use crate::cache::Weigh;
use crate::store::cdf_name::is_cdf_name;
use crate::store::interface::DirEntry;
use crate::store::stat::FileKind;

#[derive(Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RemoteListing(BTreeMap<OsString, FileKind>);

/// Whether a file can have this name.
pub fn is_file_name(name: &[u8]) -> bool {
    let is_special = matches!(name, b"" | b"." | b"..");
    !is_special
        && name.len() <= limits::MAX_NAME_BYTES
        && !name.contains(&b'/')
        && !name.contains(&0)
}

impl RemoteListing {
    /// Leaves out a name that no file can have, with a warning. `address` is the directory's.
    pub fn add(&mut self, address: &str, name: &[u8], kind: FileKind) -> Result<()> {
        if !is_file_name(name) {
            let start = String::from_utf8_lossy(&name[..name.len().min(limits::MAX_NAME_BYTES)]);
            tracing::warn!("{address}: {start:?} is left out, since no file can have that name");
            return Ok(());
        }
        // A bucket can have both `a` and `a/`.
        let name = OsStr::from_bytes(name);
        let preferred = if is_cdf_name(name) { FileKind::File } else { FileKind::Directory };
        let known = self.0.entry(name.into()).or_insert(kind);
        if kind == preferred {
            *known = kind;
        }
        let max = limits::MAX_NAMES;
        ensure!(self.0.len() <= max, Io, "the listing is over the limit of {max} names");
        Ok(())
    }

    pub fn kind_of(&self, name: &OsStr) -> Option<FileKind> {
        self.0.get(name).copied()
    }

    pub fn has_cdf_or_directory(&self) -> bool {
        self.0.iter().any(|(name, kind)| *kind == FileKind::Directory || is_cdf_name(name))
    }

    pub fn names(&self) -> Vec<DirEntry> {
        self.0
            .iter()
            .map(|(name, kind)| DirEntry { name: name.clone(), kind: Some(*kind) })
            .collect()
    }
}

impl Weigh for RemoteListing {
    fn weight(&self) -> u64 {
        self.0.keys().map(|name| 64 + name.len() as u64).sum()
    }
}
