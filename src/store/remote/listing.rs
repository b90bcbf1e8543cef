//! The names in a directory of another host, each one safe to put into a path.
//!
//! Names are checked as they come from the server, and again as they come from the disk cache.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use super::limits;
use super::ttl_cache::Cacheable;
use crate::base::{Result, ensure};
use crate::store::cdf_name::is_cdf_name;
use crate::store::interface::Listed;
use crate::store::stat::FileKind;

#[derive(Debug, Default, PartialEq, Eq)]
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

    pub fn names(&self) -> Vec<Listed> {
        self.0.iter().map(|(name, kind)| Listed { name: name.clone(), kind: Some(*kind) }).collect()
    }
}

/// Each name ends with a NUL, and a directory's with a slash before that.
impl Cacheable for RemoteListing {
    fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        for (name, kind) in &self.0 {
            bytes.extend(name.as_bytes());
            bytes.extend(if *kind == FileKind::Directory { &b"/\0"[..] } else { b"\0" });
        }
        bytes
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        let entries = bytes.split_inclusive(|&byte| byte == 0).map(|entry| {
            let (name, kind) = match entry.strip_suffix(b"/\0") {
                Some(name) => (name, FileKind::Directory),
                None => (entry.strip_suffix(b"\0")?, FileKind::File),
            };
            is_file_name(name).then(|| (OsStr::from_bytes(name).into(), kind))
        });
        entries.collect::<Option<_>>().map(Self)
    }

    fn weight(&self) -> u64 {
        self.0.keys().map(|name| 64 + name.len() as u64).sum()
    }
}
