//! The floor of reading through FUSE: one file of 200 MiB, `data`, served from memory.
//! `bare_fuse MOUNTPOINT direct|cached` stays in the foreground until it is unmounted.

use std::ffi::OsStr;
use std::time::{Duration, UNIX_EPOCH};

use fuser::*;

const SIZE: usize = 200 << 20;
const TTL: Duration = Duration::from_secs(60);

struct Bare {
    bytes: Vec<u8>,
    flags: FopenFlags,
}

fn attr(ino: INodeNo) -> FileAttr {
    let kind = if ino == INodeNo::ROOT { FileType::Directory } else { FileType::RegularFile };
    let (size, blocks, time) = (SIZE as u64, SIZE as u64 / 512, UNIX_EPOCH);
    let (atime, mtime, ctime, crtime) = (time, time, time, time);
    FileAttr {
        ino,
        size,
        blocks,
        atime,
        mtime,
        ctime,
        crtime,
        kind,
        perm: 0o555,
        nlink: 1,
        uid: 0,
        gid: 0,
        rdev: 0,
        blksize: 4096,
        flags: 0,
    }
}

impl Filesystem for Bare {
    fn lookup(&self, _: &Request, _: INodeNo, name: &OsStr, reply: ReplyEntry) {
        if name == "data" {
            reply.entry(&TTL, &attr(INodeNo(2)), Generation(0))
        } else {
            reply.error(Errno::ENOENT)
        }
    }

    fn getattr(&self, _: &Request, ino: INodeNo, _: Option<FileHandle>, reply: ReplyAttr) {
        reply.attr(&TTL, &attr(ino));
    }

    fn open(&self, _: &Request, _: INodeNo, _: OpenFlags, _: bool, reply: ReplyOpen) {
        reply.opened(FileHandle(0), self.flags);
    }

    fn read(
        &self,
        _: &Request,
        _: INodeNo,
        _: FileHandle,
        at: u64,
        size: u32,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyData,
    ) {
        // The same offset within a page as the cache's buffers have.
        let file = &self.bytes[self.bytes.as_ptr().align_offset(4096) + 128..][..SIZE];
        reply.data(&file[SIZE.min(at as usize)..SIZE.min(at as usize + size as usize)]);
    }
}

fn main() -> std::io::Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let flags = match arguments.get(1).map(String::as_str) {
        Some("direct") => FopenFlags::FOPEN_DIRECT_IO,
        Some("cached") => FopenFlags::FOPEN_KEEP_CACHE,
        _ => return Err(std::io::Error::other("usage: bare_fuse MOUNTPOINT direct|cached")),
    };
    mount(Bare { bytes: vec![1; SIZE + 8192], flags }, &arguments[0], &Config::default())
}
