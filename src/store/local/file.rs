//! An open file of this host's file systems. It is read with `pread`, since touching a mapping of
//! a file that someone has truncated would kill the daemon.

use std::borrow::Borrow;
use std::fs::{File, OpenOptions};
use std::io::ErrorKind;
use std::os::fd::AsFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, fcntl};
use nix::libc;
use rustix::fs::{Advice, AtFlags, fadvise, fstatfs};

use super::file_system;
use super::identity::{act_as, admit_guest};
use crate::base::Result;
use crate::store::{Caller, Locality, Lock, Stat, StoreFile};

pub struct LocalFile {
    pub file: File,
    locality: OnceLock<Locality>,
}

impl LocalFile {
    pub fn open(caller: &Caller, path: &Path, options: &mut OpenOptions) -> Result<Arc<Self>> {
        let file = act_as(caller, || Ok(open_file(path, options)?))?;
        Ok(Arc::new(Self { file, locality: OnceLock::new() }))
    }

    pub fn open_to_read(caller: &Caller, path: &Path) -> Result<Arc<Self>> {
        admit_guest(caller, path)?;
        Self::open(caller, path, OpenOptions::new().read(true))
    }

    fn stat_with(&self, flags: AtFlags) -> Result<Stat> {
        file_system::stat(self.file.as_fd(), Path::new(""), AtFlags::EMPTY_PATH | flags)
    }

    fn set_lock(&self, kind: i32) -> nix::Result<i32> {
        let whole =
            libc::flock { l_type: kind as i16, l_whence: 0, l_start: 0, l_len: 0, l_pid: 0 };
        fcntl(&self.file, FcntlArg::F_OFD_SETLK(&whole))
    }
}

impl Borrow<File> for LocalFile {
    fn borrow(&self) -> &File {
        &self.file
    }
}

impl StoreFile for LocalFile {
    /// NFS and FUSE answer `fstat` from the client's cache, so there the server is asked.
    fn stat(&self) -> Result<Stat> {
        if self.locality.get() != Some(&Locality::Network) {
            let stat = self.stat_with(AtFlags::STATX_DONT_SYNC)?;
            let find = || file_system::locality(stat.id.device, || fstatfs(&self.file));
            if *self.locality.get_or_init(find) == Locality::Local {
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

    fn drop_cached_pages(&self) {
        let _ = fadvise(&self.file, 0, None, Advice::DontNeed);
    }
}

/// `path` is a real path, so a link at its end has been planted since it was resolved.
pub fn open_file(path: &Path, options: &mut OpenOptions) -> std::io::Result<File> {
    // O_NONBLOCK keeps a named pipe from hanging us, but also refuses to wait for a lease.
    match options.custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(path) {
        Err(error) if error.kind() == ErrorKind::WouldBlock => {
            options.custom_flags(libc::O_NOFOLLOW).open(path)
        }
        other => other,
    }
}
