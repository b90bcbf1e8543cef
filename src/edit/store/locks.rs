//! Which file systems show a lock to everyone who can reach the file. docs/storage.md lists them.

use std::path::Path;

use procfs::process::MountInfo;

use super::LockScope;
use crate::base::mounts::MountTable;

/// The `f_type` of the commonest disks, which spares their saves a look at the mount table.
const COMMON_DISKS: [u32; 3] = [
    0xef53,      // ext2, ext3 and ext4
    0x5846_5342, // XFS
    0x9123_683e, // btrfs
];

pub fn scope_at(path: &Path) -> LockScope {
    let is_common_disk =
        rustix::fs::statfs(path).is_ok_and(|answer| COMMON_DISKS.contains(&(answer.f_type as u32)));
    if is_common_disk || MountTable::read().holding(path).is_some_and(|m| shares_locks(&m.info)) {
        LockScope::AllHosts
    } else {
        LockScope::OneHost
    }
}

/// A disk counts, since an NFS server takes its clients' locks on it. What is not known does not.
fn shares_locks(mount: &MountInfo) -> bool {
    let has = |option| mount.super_options.contains_key(option);
    match mount.fs_type.as_str() {
        "zfs" | "tmpfs" | "ramfs" | "overlay" | "f2fs" | "bcachefs" | "jfs" | "nilfs2" => true,
        "vfat" | "exfat" | "ntfs3" | "fuseblk" | "hfsplus" => true,
        "ceph" | "gpfs" => true,
        "nfs" | "nfs4" => {
            let kept_local = mount.super_options.get("local_lock").and_then(Option::as_deref);
            !has("nolock") && !matches!(kept_local, Some("all" | "posix"))
        }
        "lustre" => has("flock"),
        "gfs2" => !has("localflocks"),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn locks_are_trusted_only_where_the_type_and_the_options_say_so() {
        for (kind, options, is_trusted) in [
            ("zfs", "rw", true),
            ("nfs4", "rw,vers=4.2,local_lock=none", true),
            ("nfs", "rw,vers=3,local_lock=flock", true),
            ("nfs", "rw,vers=3,nolock,local_lock=all", false),
            ("nfs", "rw,vers=3,local_lock=posix", false),
            ("lustre", "rw,flock,lazystatfs", true),
            ("lustre", "rw,localflock", false),
            ("gfs2", "rw,localflocks", false),
            ("cifs", "rw", false),
            ("fuse.sshfs", "rw", false),
            ("unheard_of", "rw", false),
        ] {
            let mount = MountInfo::from_line(&format!("2 1 0:9 / /a rw - {kind} x {options}"));
            assert_eq!(shares_locks(&mount.unwrap()), is_trusted, "{kind} {options}");
        }
    }
}
