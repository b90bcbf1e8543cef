//! What every store offers. Each call that names a path takes the caller, whose rights it has; an
//! open file keeps the rights that it was opened with. Nothing here writes.

use std::ffi::OsString;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::watch::Watch;
use super::{Caller, FileKind, Stat};
use crate::base::threads::Parallel;
use crate::base::{FileRead, Result, ensure, error};

pub type Rights = nix::unistd::AccessFlags;

/// How much of a file behind a network is fetched at a time, from a multiple of it.
pub const BLOCK: u64 = 1 << 20;
/// How many requests cross a network side by side.
const NETWORK_THREADS: usize = 16;
/// How many local files are worth handing to a thread.
const LOCAL_BATCH: usize = 8;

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

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DirEntry {
    pub name: OsString,
    /// `None` if only [`Store::stat`] tells.
    pub kind: Option<FileKind>,
}

impl From<std::fs::DirEntry> for DirEntry {
    fn from(entry: std::fs::DirEntry) -> Self {
        Self { name: entry.file_name(), kind: entry.file_type().ok().map(FileKind::from) }
    }
}

/// What a request costs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Locality {
    /// Microseconds: a disk of this host.
    Local,
    /// A round trip, which costs as much as a megabyte. Ask seldom, for much, and side by side.
    Network,
}

impl Locality {
    pub fn is_local(self) -> bool {
        self == Self::Local
    }

    /// Does a job for each of some files or directories here, on as many threads as that is worth.
    pub fn map<T: Sync, R: Send>(
        self,
        cores: usize,
        jobs: &[T],
        work: impl Fn(&T) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let (threads, batch_size) = match self {
            Self::Local => (cores, LOCAL_BATCH),
            Self::Network => (NETWORK_THREADS, 1),
        };
        let batches: Vec<&[T]> = jobs.chunks(batch_size).collect();
        let work_on_batch = |batch: &&[T]| batch.iter().map(&work).collect::<Result<Vec<R>>>();
        let mut results = Vec::with_capacity(jobs.len());
        Parallel { threads, ahead: 8 * threads }.each(&batches, work_on_batch, |_, batch| {
            results.extend(batch?);
            Ok(())
        })?;
        Ok(results)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lock {
    Shared,
    Exclusive,
}

/// A request to another host that was given up.
#[derive(Clone, Debug)]
pub struct FailedRequest {
    pub time: std::time::SystemTime,
    pub address: String,
    pub cause: String,
    pub timed_out: bool,
}
/// Paths are absolute within the store, and hold no `.` or `..`.
pub trait Store: Send + Sync {
    /// Whether it is a web server or S3, and not this host's file system.
    fn is_remote(&self) -> bool {
        false
    }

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
    fn list(&self, caller: &Caller, directory: &Path) -> Result<Vec<DirEntry>>;

    /// Opens a regular file as it is now. A link at the end of the path is an error.
    fn open(&self, caller: &Caller, path: &Path) -> Result<Arc<dyn StoreFile>>;

    fn locality(&self, path: &Path, stat: &Stat) -> Locality;

    /// Fails unless the caller has these rights. It only informs: each call decides for itself.
    fn check_rights(&self, _caller: &Caller, _path: &Path, rights: Rights) -> Result<()> {
        ensure!(!rights.contains(Rights::W_OK), ReadOnly, "this source is read-only");
        Ok(())
    }

    /// Whether every user may pass through a directory and all those above it.
    fn is_public(&self, _directory: &Path) -> bool {
        true
    }

    /// The latest ones, oldest first.
    fn failed_requests(&self) -> Vec<FailedRequest> {
        Vec::new()
    }

    /// A watch without directories.
    fn watch(&self) -> Box<dyn Watch>;
}

/// An open file. It does not notice changes by itself: its reader compares [`Self::stat`].
pub trait StoreFile: FileRead {
    /// The file as it is now, from no cache that could be behind the bytes that were read. It
    /// always has a stamp. A file whose every read is tied to one version answers with that.
    fn stat(&self) -> Result<Stat>;

    /// Whether these bytes of a remote file have a copy on this host, so that small reads are cheap.
    fn has_copy_of(&self, _range: Range<u64>) -> bool {
        false
    }

    /// Has the client of a network file system read the file anew, even if its times are the same.
    fn drop_cached_pages(&self) {}

    /// Locks the whole file until it is closed or unlocked. `false` if another holds it.
    fn try_lock(&self, _lock: Lock) -> Result<bool> {
        Ok(true)
    }

    fn unlock(&self) {}
}
