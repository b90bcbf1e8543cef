//! What every store offers. Each call that names a path takes the caller, whose rights it has; an
//! open file keeps the rights that it was opened with. A store that cannot be written leaves out
//! the calls that write.

use std::ffi::OsString;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::caller::Caller;
use super::host::{Host, ThisHost};
use super::stat::{FileKind, Stat, Timestamp};
use super::watch::{Watch, trust_for};
use crate::base::bytes::read_only;
use crate::base::{RandomAccess, Result, error};

pub type Rights = nix::unistd::AccessFlags;

/// How much of a far file is fetched at a time, from a multiple of it.
pub const BLOCK: u64 = 1 << 20;

/// The bytes of one block, in a file of this size.
pub fn block_range(number: u64, size: u64) -> Range<u64> {
    number * BLOCK..size.min((number + 1) * BLOCK)
}

/// Cuts a read at the edges of blocks.
pub fn read_by_block(
    mut at: u64,
    mut out: &mut [u8],
    read: impl Fn(u64, &mut [u8]) -> Result<()>,
) -> Result<()> {
    while !out.is_empty() {
        let count = (BLOCK - at % BLOCK).min(out.len() as u64);
        read(at, out.split_off_mut(..count as usize).expect("cut to fit"))?;
        at += count;
    }
    Ok(())
}

/// A name in a directory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listed {
    pub name: OsString,
    /// `None` if only [`Store::stat`] tells.
    pub kind: Option<FileKind>,
}

/// A request to another host that was given up.
#[derive(Clone, Debug)]
pub struct FailedRequest {
    pub time: std::time::SystemTime,
    pub address: String,
    pub cause: String,
    pub timed_out: bool,
}

/// What a request costs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Distance {
    /// Microseconds: a disk of this host.
    Near,
    /// A round trip, which costs as much as a megabyte. Ask seldom, for much, and side by side.
    Far,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lock {
    Shared,
    Exclusive,
}

/// Who sees a lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockScope {
    AllHosts,
    /// Perhaps only those who reach the file by the same mount.
    OneHost,
}

/// Paths are absolute within the store, and hold no `.` or `..`.
pub trait Store: Send + Sync {
    /// A path as users know it, without any credentials.
    fn address(&self, path: &Path) -> String {
        path.to_string_lossy().into()
    }

    /// Does not follow a link at the end of the path.
    fn stat(&self, caller: &Caller, path: &Path) -> Result<Stat>;

    fn read_link(&self, _caller: &Caller, _path: &Path) -> Result<PathBuf> {
        Err(error!(Invalid, "it is not a link"))
    }

    /// All of a directory's names, in any order, or an error: never some of them.
    fn list(&self, caller: &Caller, directory: &Path) -> Result<Vec<Listed>>;

    /// Opens a regular file as it is now. A link at the end of the path is an error.
    fn open(&self, caller: &Caller, path: &Path) -> Result<Arc<dyn StoreFile>>;

    /// How far away a file or directory is.
    fn distance(&self, path: &Path, stat: &Stat) -> Distance;

    /// Fails unless the caller has these rights. It only informs: each call decides for itself.
    fn check_rights(&self, _caller: &Caller, _path: &Path, rights: Rights) -> Result<()> {
        if rights.contains(Rights::W_OK) { Err(read_only()) } else { Ok(()) }
    }

    /// Whether every user may pass through a directory and all those above it.
    fn is_public(&self, _directory: &Path) -> bool {
        true
    }

    /// Whether it has the calls that write.
    fn is_writable(&self) -> bool {
        false
    }

    fn lock_scope(&self, _path: &Path) -> LockScope {
        LockScope::OneHost
    }

    /// The latest ones, oldest first.
    fn failed_requests(&self) -> Vec<FailedRequest> {
        Vec::new()
    }

    /// Where the store is used from.
    fn host(&self) -> &dyn Host {
        &ThisHost
    }

    /// A watch without directories. This one is never current, so each look is a new walk.
    fn watch(&self) -> Box<dyn Watch> {
        trust_for(Duration::ZERO)
    }

    /// As [`Self::open`], for reading and writing.
    fn open_for_writing(&self, _caller: &Caller, _path: &Path) -> Result<Arc<dyn StoreFile>> {
        Err(read_only())
    }

    /// Makes and opens a file, unless the name is taken. Of several hosts, only one succeeds.
    fn create(&self, _caller: &Caller, _path: &Path, _mode: u16) -> Result<Arc<dyn StoreFile>> {
        Err(read_only())
    }

    fn create_directory(&self, _caller: &Caller, _path: &Path, _mode: u16) -> Result<()> {
        Err(read_only())
    }

    /// Gives a file another name, unless that is taken.
    fn rename(&self, _caller: &Caller, _from: &Path, _to: &Path) -> Result<()> {
        Err(read_only())
    }

    fn remove(&self, _caller: &Caller, _path: &Path) -> Result<()> {
        Err(read_only())
    }

    /// Makes the names in a directory durable.
    fn sync_directory(&self, _caller: &Caller, _directory: &Path) -> Result<()> {
        Err(read_only())
    }
}

/// An open file. It does not notice changes by itself: its reader compares [`Self::stat`].
pub trait StoreFile: RandomAccess + std::any::Any {
    /// The file as it is now, from no cache that could be behind the bytes that were read. It
    /// always has a stamp. A file whose every read is tied to one version answers with that.
    fn stat(&self) -> Result<Stat>;

    /// Says that these bytes will be read soon. It never waits.
    fn prefetch(&self, _range: Range<u64>) {}

    /// Says that a reader within this range has no use for what follows it.
    fn limit_read_ahead(&self, _range: Range<u64>) {}

    /// Whether these bytes of a far file have a copy on this host, so that small reads are cheap.
    fn is_near(&self, _range: Range<u64>) -> bool {
        false
    }

    /// Locks the whole file until it is closed or unlocked. `false` if another holds it.
    fn try_lock(&self, _lock: Lock) -> Result<bool> {
        Ok(true)
    }

    fn unlock(&self) {}

    /// Opens this file to those who can open `model`, and to nobody else. Where that cannot be
    /// arranged, it stays as it is.
    fn share_like(&self, _caller: &Caller, _model: &dyn StoreFile) {}

    /// Makes this empty file a copy that shares the blocks of `model`. `false` if it cannot.
    fn reflink(&self, _model: &dyn StoreFile) -> bool {
        false
    }

    /// Sets the mtime, if the store can.
    fn set_modified(&self, _time: Timestamp) {}

    /// Gives the file away, if the daemon may.
    fn give_to(&self, _uid: u32) {}
}
