//! The file systems of this host, network mounts included, as a [`Store`].

mod file;
mod file_system;
mod identity;
mod inotify;
mod locks;

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::ErrorKind;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use file::LocalFile;
use identity::{act_as, admit_guest, admit_guest_to_name, refuse_guest};
use inotify::LocalWatch;
use nix::libc;
use rustix::fs::{AtFlags, CWD, Mode, OFlags, RenameFlags, renameat_with, statfs};
use rustix::io::Errno;

use super::caller::Caller;
use super::interface::{Distance, Listed, LockScope, Rights, Store, StoreFile};
use super::stat::{FileKind, Stat};
use super::watch::Watch;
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

    fn list(&self, caller: &Caller, directory: &Path) -> Result<Vec<Listed>> {
        admit_guest(caller, directory)?;
        act_as(caller, || {
            let mut names = Vec::new();
            for entry in fs::read_dir(directory)? {
                let entry = entry?;
                let kind = entry.file_type().ok().map(kind_of);
                names.push(Listed { name: entry.file_name(), kind });
            }
            Ok(names)
        })
    }

    fn open(&self, caller: &Caller, path: &Path) -> Result<Arc<dyn StoreFile>> {
        admit_guest(caller, path)?;
        open_with(caller, path, OpenOptions::new().read(true))
    }

    fn distance(&self, path: &Path, stat: &Stat) -> Distance {
        file_system::distance(stat.id.device, || statfs(path))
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

    fn is_writable(&self) -> bool {
        true
    }

    fn lock_scope(&self, path: &Path) -> LockScope {
        locks::scope_at(path)
    }

    fn watch(&self) -> Box<dyn Watch> {
        Box::new(LocalWatch::new(|path, stat| Self.distance(path, stat)))
    }

    fn open_for_writing(&self, caller: &Caller, path: &Path) -> Result<Arc<dyn StoreFile>> {
        refuse_guest(caller)?;
        act_as(caller, || {
            file_system::forget_cached_names(path);
            Ok(())
        })?;
        open_with(caller, path, OpenOptions::new().read(true).write(true))
    }

    fn create(&self, caller: &Caller, path: &Path, mode: u16) -> Result<Arc<dyn StoreFile>> {
        refuse_guest(caller)?;
        let mut options = OpenOptions::new();
        options.read(true).write(true).create_new(true).mode(mode.into());
        open_with(caller, path, &mut options)
    }

    fn create_directory(&self, caller: &Caller, path: &Path, mode: u16) -> Result<()> {
        refuse_guest(caller)?;
        act_as(caller, || Ok(DirBuilder::new().mode(mode.into()).create(path)?))
    }

    fn rename(&self, caller: &Caller, from: &Path, to: &Path) -> Result<()> {
        refuse_guest(caller)?;
        act_as(caller, || match renameat_with(CWD, from, CWD, to, RenameFlags::NOREPLACE) {
            // NFS has no such flag, but a link replaces nothing either.
            Err(Errno::INVAL | Errno::NOSYS) => {
                fs::hard_link(from, to)?;
                Ok(fs::remove_file(from)?)
            }
            other => Ok(other?),
        })
    }

    fn remove(&self, caller: &Caller, path: &Path) -> Result<()> {
        refuse_guest(caller)?;
        act_as(caller, || Ok(fs::remove_file(path)?))
    }

    fn sync_directory(&self, caller: &Caller, directory: &Path) -> Result<()> {
        act_as(caller, || match rustix::fs::fsync(File::open(directory)?) {
            // CIFS and some FUSE file systems have no such call, and write names through.
            Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => Ok(()),
            other => Ok(other?),
        })
    }
}

fn kind_of(file_type: fs::FileType) -> FileKind {
    if file_type.is_file() {
        FileKind::File
    } else if file_type.is_dir() {
        FileKind::Directory
    } else if file_type.is_symlink() {
        FileKind::Link
    } else {
        FileKind::Other
    }
}

fn open_with(
    caller: &Caller,
    path: &Path,
    options: &mut OpenOptions,
) -> Result<Arc<dyn StoreFile>> {
    let file = act_as(caller, || Ok(open_file(path, options)?))?;
    Ok(Arc::new(LocalFile::new(file)))
}

/// `path` is a real path, so a link at its end has been planted since it was resolved.
fn open_file(path: &Path, options: &mut OpenOptions) -> std::io::Result<File> {
    // O_NONBLOCK keeps a named pipe from hanging us, but also refuses to wait for a lease.
    match options.custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(path) {
        Err(error) if error.kind() == ErrorKind::WouldBlock => {
            options.custom_flags(libc::O_NOFOLLOW).open(path)
        }
        other => other,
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
