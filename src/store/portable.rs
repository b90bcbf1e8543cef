//! This host's files through `std` alone, for a build without the mount.
//!
//! It acts as the process's own user, takes no lock, and takes every file system for a local one.
//! A save by another process is still noticed, by its mark and by the file's times.

use std::fs::{self, File, Metadata, OpenOptions};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use nix::libc;

use super::watch::{StatWatch, Watch};
use super::{
    Caller, DirEntry, FileId, Locality, Ownership, Rights, Stamp, Stat, Store, StoreFile, Timestamp,
};
use crate::base::Result;

pub struct LocalStore;

fn stat_of(metadata: &Metadata) -> Stat {
    let time = |seconds, nanoseconds: i64| Timestamp { seconds, nanoseconds: nanoseconds as u32 };
    let changed = time(metadata.ctime(), metadata.ctime_nsec());
    Stat {
        kind: metadata.file_type().into(),
        id: FileId { device: metadata.dev(), inode: metadata.ino() },
        ownership: Ownership {
            mode: metadata.mode() as u16 & 0o7777,
            uid: metadata.uid(),
            gid: metadata.gid(),
            links: metadata.nlink() as u32,
        },
        modified: time(metadata.mtime(), metadata.mtime_nsec()),
        stamp: Some(Stamp { size: metadata.len(), changed, tag: 0 }),
    }
}

impl Store for LocalStore {
    fn stat(&self, _: &Caller, path: &Path) -> Result<Stat> {
        Ok(stat_of(&fs::symlink_metadata(path)?))
    }

    fn read_link(&self, _: &Caller, path: &Path) -> Result<PathBuf> {
        Ok(fs::read_link(path)?)
    }

    fn list(&self, _: &Caller, directory: &Path) -> Result<Vec<DirEntry>> {
        fs::read_dir(directory)?.map(|entry| Ok(entry?.into())).collect()
    }

    fn open(&self, _: &Caller, path: &Path) -> Result<Arc<dyn StoreFile>> {
        // O_NONBLOCK keeps a named pipe from hanging us.
        let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
        Ok(Arc::new(OpenOptions::new().read(true).custom_flags(flags).open(path)?))
    }

    fn locality(&self, _: &Path, _: &Stat) -> Locality {
        Locality::Local
    }

    fn check_rights(&self, _: &Caller, path: &Path, rights: Rights) -> Result<()> {
        Ok(nix::unistd::access(path, rights)?)
    }

    fn watch(&self) -> Box<dyn Watch> {
        Box::new(StatWatch::new(&Self))
    }
}

impl StoreFile for File {
    fn stat(&self) -> Result<Stat> {
        Ok(stat_of(&self.metadata()?))
    }
}
