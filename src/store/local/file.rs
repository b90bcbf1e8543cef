//! An open file of this host's file systems. It is read with `pread`, since touching a mapping of
//! a file that someone has truncated would kill the daemon.

use std::any::Any;
use std::fs::{File, Permissions};
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::Path;
use std::sync::OnceLock;

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, fcntl};
use nix::libc;
use rustix::fs::{AtFlags, XattrFlags, fgetxattr, fremovexattr, fsetxattr, fstatfs};

use super::file_system;
use super::identity::{ACL, act_as, root_in_group};
use crate::base::{Extent, RandomAccess, Result};
use crate::store::caller::Caller;
use crate::store::interface::{Distance, Lock, StoreFile};
use crate::store::stat::{Stat, Timestamp};

pub struct LocalFile {
    file: File,
    distance: OnceLock<Distance>,
}

impl LocalFile {
    pub fn new(file: File) -> Self {
        Self { file, distance: OnceLock::new() }
    }

    fn stat_with(&self, flags: AtFlags) -> Result<Stat> {
        file_system::stat(self.file.as_fd(), Path::new(""), AtFlags::EMPTY_PATH | flags)
    }

    fn set_lock(&self, kind: i32) -> nix::Result<i32> {
        let whole =
            libc::flock { l_type: kind as i16, l_whence: 0, l_start: 0, l_len: 0, l_pid: 0 };
        fcntl(&self.file, FcntlArg::F_OFD_SETLK(&whole))
    }

    /// The mode comes last, so that a failure leaves the file private.
    fn copy_rights(&self, caller: &Caller, model: &File) -> Result<()> {
        let rights = model.metadata()?;
        let mut mode = rights.mode() & 0o666;
        let give_to_group = || Ok(fchown(&self.file, None, Some(rights.gid()))?);
        let has_group = act_as(caller, give_to_group).is_ok()
            || act_as(&root_in_group(caller, rights.gid()), give_to_group).is_ok();
        if !has_group {
            // Anybody may be in the one group and not in the other.
            let common = (mode >> 3) & mode & 0o006;
            mode = (mode & 0o600) | (common << 3) | common;
        }
        act_as(caller, || {
            let mut acl = vec![0; 4096];
            match fgetxattr(model, ACL, &mut acl[..]) {
                Ok(_) if !has_group => return Ok(()),
                Ok(size) => fsetxattr(&self.file, ACL, &acl[..size], XattrFlags::empty())?,
                Err(rustix::io::Errno::NODATA | rustix::io::Errno::NOTSUP) => {
                    // It may have inherited one from its directory.
                    let _ = fremovexattr(&self.file, ACL);
                }
                Err(errno) => return Err(errno.into()),
            }
            Ok(self.file.set_permissions(Permissions::from_mode(mode))?)
        })
    }
}

impl RandomAccess for LocalFile {
    fn read_bytes(&self, at: u64, out: &mut [u8]) -> Result<()> {
        self.file.read_bytes(at, out)
    }

    fn write_bytes(&self, at: u64, bytes: &[u8]) -> Result<()> {
        self.file.write_bytes(at, bytes)
    }

    fn set_size(&self, size: u64) -> Result<()> {
        self.file.set_size(size)
    }

    fn sync(&self) -> Result<()> {
        self.file.sync()
    }

    fn start_sync(&self, written: Extent) {
        self.file.start_sync(written);
    }
}

impl StoreFile for LocalFile {
    /// NFS and FUSE answer `fstat` from the client's cache, so there the server is asked.
    fn stat(&self) -> Result<Stat> {
        if self.distance.get() != Some(&Distance::Far) {
            let stat = self.stat_with(AtFlags::STATX_DONT_SYNC)?;
            let find = || file_system::distance(stat.id.device, || fstatfs(&self.file));
            if *self.distance.get_or_init(find) == Distance::Near {
                return Ok(stat);
            }
        }
        self.stat_with(AtFlags::STATX_FORCE_SYNC)
    }

    fn try_lock(&self, lock: Lock) -> Result<bool> {
        let kind = match lock {
            Lock::Shared => libc::F_RDLCK,
            Lock::Exclusive => libc::F_WRLCK,
        };
        match self.set_lock(kind) {
            Ok(_) => Ok(true),
            Err(Errno::EAGAIN | Errno::EACCES) => Ok(false),
            Err(errno) => Err(errno.into()),
        }
    }

    fn unlock(&self) {
        let _ = self.set_lock(libc::F_UNLCK);
    }

    fn share_like(&self, caller: &Caller, model: &dyn StoreFile) {
        if let Some(model) = (model as &dyn Any).downcast_ref::<Self>() {
            let _ = self.copy_rights(caller, &model.file);
        }
    }

    fn reflink(&self, model: &dyn StoreFile) -> bool {
        let model = (model as &dyn Any).downcast_ref::<Self>();
        model.is_some_and(|model| rustix::fs::ioctl_ficlone(&self.file, &model.file).is_ok())
    }

    fn set_modified(&self, time: Timestamp) {
        let _ = self.file.set_modified(time.into());
    }

    fn give_to(&self, uid: u32) {
        let _ = fchown(&self.file, Some(uid), None);
    }
}
