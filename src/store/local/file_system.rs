//! What the kernel says of files, and of the file systems that they lie on.

use std::collections::HashMap;
use std::os::fd::BorrowedFd;
use std::path::Path;

use rustix::fs::{AtFlags, FileType, StatFs, StatxFlags, StatxTimestamp, major, makedev, statx};

use crate::base::Result;
use crate::store::interface::Locality;
use crate::store::stat::{FileId, FileKind, Ownership, Stamp, Stat, Timestamp};
use std::cell::RefCell;

/// The `f_type` of file systems that no other host can change. Any other may be shared.
const LOCAL_TYPES: [u32; 21] = [
    0xef53,      // ext2, ext3 and ext4
    0x5846_5342, // XFS
    0x9123_683e, // btrfs
    0x2fc1_2fc1, // ZFS
    0xca45_1a4e, // bcachefs
    0xf2f5_2010, // F2FS
    0x3153_464a, // JFS
    0x3434,      // NILFS
    0x5265_4973, // ReiserFS
    0x0102_1994, // tmpfs
    0x8584_58f6, // ramfs
    0x794c_7630, // overlayfs
    0xf15f,      // eCryptfs
    0x4d44,      // FAT
    0x2011_bab0, // exFAT
    0x7366_746e, // NTFS3
    0x482b,      // HFS+
    0x7371_7368, // SquashFS
    0xe0f5_e1e2, // EROFS
    0x9660,      // ISO 9660
    0x1501_3346, // UDF
];

// Each thread has its own, so that there is no lock for a forked child to find held.
thread_local!(static LOCALITIES: RefCell<HashMap<u64, Locality>> = RefCell::default());

/// A file system that does not answer is taken to be behind a network, which is only slower.
pub fn locality(device: u64, ask: impl FnOnce() -> rustix::io::Result<StatFs>) -> Locality {
    if let Some(known) = LOCALITIES.with_borrow(|all| all.get(&device).copied()) {
        return known;
    }
    let Ok(answer) = ask() else { return Locality::Network };
    let is_network = !LOCAL_TYPES.contains(&(answer.f_type as u32));
    let locality = if is_network { Locality::Network } else { Locality::Local };
    // The number of a device that is no disk can pass to a network mount at any time.
    if is_network || major(device) != 0 {
        LOCALITIES.with_borrow_mut(|all| all.insert(device, locality));
    }
    locality
}

pub fn stat(directory: BorrowedFd, path: &Path, flags: AtFlags) -> Result<Stat> {
    // Without the atime, which each read outdates, a client can answer from its cache.
    let wanted = StatxFlags::BASIC_STATS - StatxFlags::ATIME - StatxFlags::BLOCKS;
    let found = statx(directory, path, flags, wanted)?;
    let kind = match FileType::from_raw_mode(found.stx_mode.into()) {
        FileType::Directory => FileKind::Directory,
        FileType::RegularFile => FileKind::File,
        FileType::Symlink => FileKind::Link,
        _ => FileKind::Other,
    };
    let device = makedev(found.stx_dev_major, found.stx_dev_minor);
    Ok(Stat {
        kind,
        id: FileId { device, inode: found.stx_ino },
        ownership: Ownership {
            mode: found.stx_mode & 0o7777,
            uid: found.stx_uid,
            gid: found.stx_gid,
            links: found.stx_nlink,
        },
        modified: timestamp(found.stx_mtime),
        stamp: Some(Stamp { size: found.stx_size, changed: timestamp(found.stx_ctime), tag: 0 }),
    })
}

fn timestamp(time: StatxTimestamp) -> Timestamp {
    Timestamp { seconds: time.tv_sec, nanoseconds: time.tv_nsec }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_types_that_are_known_to_be_local_are_near() {
        for (name, f_type, wanted) in [
            ("ext4", 0xef53_u32, Locality::Local),
            ("btrfs", 0x9123_683e, Locality::Local),
            ("NFS", 0x6969, Locality::Network),
            ("vboxsf", 0x786f_4256, Locality::Network),
            ("vmhgfs", 0xbacb_acbc, Locality::Network),
            ("StorNext", 0xbeef_dead, Locality::Network),
            ("VxFS", 0xa501_fcf5, Locality::Network),
            ("unheard of", 0x1234_5678, Locality::Network),
        ] {
            let mut answer = rustix::fs::statfs("/").unwrap();
            answer.f_type = f_type as _;
            let unused_device = makedev(4000, f_type);
            assert_eq!(locality(unused_device, || Ok(answer)), wanted, "{name}");
        }
    }
}
