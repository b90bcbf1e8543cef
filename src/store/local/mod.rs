//! The file systems of this host, network mounts included, as a [`Store`].

mod file;
mod file_system;
mod identity;
mod inotify;

use std::fs::{self, OpenOptions};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use file::LocalFile;
use file::open_file;
pub use identity::{ACL, act_as, is_daemon, refuse_guest};
use identity::{admit_guest, admit_guest_to_name};
use inotify::InotifyWatch;
pub use inotify::use_inotify;
use rustix::fs::{AtFlags, CWD, Mode, OFlags, statfs};
use rustix::io::Errno;

use super::watch::{StatWatch, Watch};
use super::{Caller, DirEntry, Locality, Rights, Stat, Store, StoreFile};
use crate::base::Result;

pub struct LocalStore;

impl Store for LocalStore {
    fn stat(&self, caller: &Caller, path: &Path) -> Result<Stat> {
        admit_guest_to_name(caller, path)?;
        let flags = AtFlags::SYMLINK_NOFOLLOW | AtFlags::NO_AUTOMOUNT;
        act_as(caller, || file_system::stat(CWD, path, flags))
    }

    fn read_link(&self, caller: &Caller, path: &Path) -> Result<PathBuf> {
        act_as(caller, || Ok(fs::read_link(path)?))
    }

    fn list(&self, caller: &Caller, directory: &Path) -> Result<Vec<DirEntry>> {
        admit_guest(caller, directory)?;
        act_as(caller, || fs::read_dir(directory)?.map(|entry| Ok(entry?.into())).collect())
    }

    fn open(&self, caller: &Caller, path: &Path) -> Result<Arc<dyn StoreFile>> {
        Ok(LocalFile::open_to_read(caller, path)?)
    }

    fn locality(&self, path: &Path, stat: &Stat) -> Locality {
        file_system::locality(stat.id.device, || statfs(path))
    }

    fn check_rights(&self, caller: &Caller, path: &Path, rights: Rights) -> Result<()> {
        if *caller == Caller::Daemon {
            return Ok(nix::unistd::access(path, rights)?);
        }
        if rights.contains(Rights::W_OK) {
            refuse_guest(caller)?;
        }
        if rights.contains(Rights::R_OK) {
            admit_guest(caller, path)?;
        }
        act_as(caller, || try_rights(path, rights))
    }

    fn is_public(&self, directory: &Path) -> bool {
        identity::is_searchable_by_all(directory)
    }

    fn watch(&self) -> Box<dyn Watch> {
        if inotify::is_used() {
            Box::new(InotifyWatch::new())
        } else {
            Box::new(StatWatch::new(&Self))
        }
    }
}

/// Does what each right allows. `faccessat` will not do: before Linux 5.8 or glibc 2.33 it is
/// emulated, ignores the thread's file system identity, and so takes every caller for root.
fn try_rights(path: &Path, rights: Rights) -> Result<()> {
    let is_directory = fs::symlink_metadata(path)?.is_dir();
    if rights.contains(Rights::R_OK) {
        open_file(path, OpenOptions::new().read(true))?;
    }
    if rights.contains(Rights::X_OK) {
        fs::metadata(path.join("."))?;
    }
    if !rights.contains(Rights::W_OK) {
        return Ok(());
    }
    if !is_directory {
        open_file(path, OpenOptions::new().write(true))?;
        return Ok(());
    }
    // The kernel checks the rights before it asks the file system for a file without a name.
    match rustix::fs::open(path, OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())
    {
        Err(errno @ (Errno::ACCESS | Errno::PERM | Errno::ROFS)) => Err(errno.into()),
        _ => Ok(()),
    }
}
