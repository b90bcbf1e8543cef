//! What a store says of a file, and how two such statements tell whether it has changed.

use std::time::{Duration, SystemTime};

use crate::base::{Error, error};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub enum FileKind {
    Directory,
    File,
    Link,
    /// A pipe, a socket or a device.
    Other,
}

impl From<std::fs::FileType> for FileKind {
    fn from(file_type: std::fs::FileType) -> Self {
        if file_type.is_file() {
            Self::File
        } else if file_type.is_dir() {
            Self::Directory
        } else if file_type.is_symlink() {
            Self::Link
        } else {
            Self::Other
        }
    }
}

/// The same for all names of a file, and for no other file in any store. A store without inodes
/// takes hashes of its address and of the path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FileId {
    pub device: u64,
    pub inode: u64,
}

/// A time since 1970.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp {
    pub seconds: i64,
    pub nanoseconds: u32,
}

impl From<Timestamp> for SystemTime {
    fn from(time: Timestamp) -> Self {
        let whole = Duration::from_secs(time.seconds.unsigned_abs());
        let second = match time.seconds < 0 {
            true => Self::UNIX_EPOCH.checked_sub(whole),
            false => Self::UNIX_EPOCH.checked_add(whole),
        };
        let fraction = Duration::from_nanos(time.nanoseconds.into());
        second.and_then(|second| second.checked_add(fraction)).unwrap_or(Self::UNIX_EPOCH)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Ownership {
    /// The permission bits, without the file's type.
    pub mode: u16,
    pub uid: u32,
    pub gid: u32,
    pub links: u32,
}

/// What changes whenever a file's bytes do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Stamp {
    pub size: u64,
    /// The ctime, or the mtime where a store has none.
    pub changed: Timestamp,
    /// The hash of a server's name for this version, such as an ETag, or else 0.
    pub tag: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Stat {
    pub kind: FileKind,
    pub id: FileId,
    pub ownership: Ownership,
    pub modified: Timestamp,
    /// `None` where only opening the file tells, as with a name from a web server's index.
    pub stamp: Option<Stamp>,
}

impl Stat {
    pub fn is_directory(&self) -> bool {
        self.kind == FileKind::Directory
    }

    /// 0 if it is not known.
    pub fn size(&self) -> u64 {
        self.stamp.map_or(0, |stamp| stamp.size)
    }

    /// Whether nothing but a new ctime speaks of a write since `earlier`. The device does not
    /// count, since it changes when autofs mounts an archive again.
    pub fn looks_unwritten_since(&self, earlier: &Self) -> bool {
        let (Some(now), Some(then)) = (self.stamp, earlier.stamp) else { return false };
        let is_same_file = self.id.inode == earlier.id.inode && now.tag == then.tag;
        is_same_file && now.size == then.size && self.modified == earlier.modified
    }
}

pub fn changed_outside() -> Error {
    error!(Stale, "the CDF was changed from outside; open the file again")
}
