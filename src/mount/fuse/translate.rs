//! Between the tree's words and the kernel's.

use std::time::Duration;

use fuser::{Errno, FileAttr, FileType, INodeNo};
use nix::libc;

use super::FuseOptions;
use crate::base::{Error, Kind};
use crate::mount::tree::{Attr, OpenMode};

/// How long the kernel may go by attributes, and by the names that it may cache at all.
pub const TTL: Duration = Duration::from_secs(1);

pub fn errno(error: &Error) -> Errno {
    match error.kind {
        // To the kernel, ENOSYS would mean "never ask again".
        Kind::Os(libc::ENOSYS) => Errno::EIO,
        kind => Errno::from_i32(kind.errno()),
    }
}

pub fn name_ttl(attr: &Attr) -> Duration {
    if attr.name_may_be_cached { TTL } else { Duration::ZERO }
}

pub fn file_attr(attr: &Attr, options: &FuseOptions) -> FileAttr {
    FileAttr {
        ino: INodeNo(attr.ino.0),
        size: attr.size,
        // `tar -S` and `cp` take a file with too few blocks for a sparse one.
        blocks: attr.size.div_ceil(512),
        atime: attr.mtime,
        mtime: attr.mtime,
        ctime: attr.mtime,
        crtime: attr.mtime,
        kind: if attr.is_dir { FileType::Directory } else { FileType::RegularFile },
        perm: attr.mode & !options.umask,
        // For a directory, 1 tells `find` that the number of subdirectories is unknown.
        nlink: 1,
        uid: options.uid.unwrap_or(attr.uid),
        gid: options.gid.unwrap_or(attr.gid),
        rdev: 0,
        blksize: 64 << 10,
        flags: 0,
    }
}

pub fn open_mode(flags: i32) -> OpenMode {
    let access = flags & libc::O_ACCMODE;
    OpenMode {
        read: access != libc::O_WRONLY,
        write: access != libc::O_RDONLY,
        truncate: flags & libc::O_TRUNC != 0,
    }
}
