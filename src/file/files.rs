//! From a path to the current snapshot, and what all snapshots share.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::cdf_file::{CdfFile, FirstRead};
use super::descriptor::KeptOpen;
use super::follower::retrying;
use super::inflate::Inflater;
use super::locking::{OthersLock, await_unmarking, magic_between_saves};
use super::{Snapshot, StorePath};
use crate::base::{Id, Result, ensure, error};
use crate::cache::Cache;
use crate::cdf::envelope;
use crate::store::{Caller, FileKind, ResolvedPath, Stat, Store};

/// What a process that may write does about saves that were interrupted.
pub trait Recover: Send + Sync {
    /// For a file that does not begin as a CDF does. Says whether it is worth reading again.
    fn recover(&self, caller: &Caller, path: &Path) -> Result<bool>;

    /// For a sound file on a local disk, when it has been read.
    fn tidy(&self, caller: &Caller, path: &Path);
}

#[derive(Clone, Default)]
pub struct FileOptions {
    /// Check a file's MD5 before its first value is served.
    pub verify: bool,
    /// Follow no symbolic link to the other files of a multi-file CDF.
    pub confined: bool,
    /// Without it, an interrupted save is only reported.
    pub recovery: Option<Arc<dyn Recover>>,
}

/// Cached snapshots hold the cache that holds them, so dropping this empties that.
pub struct Files(Arc<Resources>);

pub struct Resources {
    pub cache: Arc<Cache>,
    pub options: FileOptions,
    /// Keeps apart what is cached under different options.
    pub salt: Id,
    pub snapshots_read: AtomicU64,
    pub descriptors: KeptOpen,
    pub inflater: Inflater,
}

impl Files {
    pub fn new(cache: &Arc<Cache>, options: FileOptions) -> Arc<Self> {
        Arc::new(Self(Arc::new(Resources {
            cache: cache.clone(),
            salt: Id::of(options.verify),
            options,
            snapshots_read: AtomicU64::new(0),
            descriptors: KeptOpen::new(),
            inflater: Inflater::new(cache.clone()),
        })))
    }

    pub fn cache(&self) -> &Arc<Cache> {
        &self.0.cache
    }

    /// Equal for those whose snapshots can stand in for each other.
    pub fn id(&self) -> Id {
        self.0.salt
    }

    pub fn snapshots_read(&self) -> u64 {
        self.0.snapshots_read.load(Relaxed)
    }

    /// An open file keeps its disk mounted and, once it is deleted, its space in use. So whoever
    /// lives on calls this now and then.
    pub fn close_idle(&self, idle_for: Duration) {
        self.0.descriptors.close_idle(idle_for);
    }

    /// The CDF at a real path as it is now, if the caller may read it.
    pub fn open(
        &self,
        caller: &Caller,
        store: &Arc<dyn Store>,
        path: &Path,
    ) -> Result<Arc<Snapshot>> {
        self.0.open(caller, StorePath { store, path })
    }

    /// As [`Self::open`], but on a local disk an unchanged file need not be opened again.
    pub fn open_resolved(&self, caller: &Caller, file: &ResolvedPath) -> Result<Arc<Snapshot>> {
        self.0.open_with_stat(
            caller,
            StorePath { store: &file.store, path: &file.path },
            &file.stat,
        )
    }
}

impl Drop for Files {
    fn drop(&mut self) {
        self.0.cache.metadata.clear();
    }
}

impl Resources {
    /// There is one for all the names of a file.
    fn cdf_file(&self, stat: &Stat) -> Result<Arc<CdfFile>> {
        self.cache.metadata.intern(self.salt.with(stat.id), || Ok(CdfFile::default()))
    }

    /// Only opening a file checks another user's rights, and gets past a network client's cache.
    pub(super) fn open_with_stat(
        self: &Arc<Self>,
        caller: &Caller,
        at: StorePath,
        stat: &Stat,
    ) -> Result<Arc<Snapshot>> {
        if *caller == Caller::Daemon
            && let Some(snapshot) = self.cdf_file(stat)?.cached(caller, at.path, stat)?
            && snapshot.locality().is_local()
        {
            return Ok(snapshot);
        }
        self.open(caller, at)
    }

    fn open(self: &Arc<Self>, caller: &Caller, at: StorePath) -> Result<Arc<Snapshot>> {
        retrying(|| {
            let file = at.store.open(caller, at.path)?;
            let stat = file.stat()?;
            ensure!(stat.kind == FileKind::File, NotFound, "not a regular file");
            match self.cdf_file(&stat)?.snapshot(self, caller, at, file, stat)? {
                FirstRead::Snapshot(snapshot) => return Ok(snapshot),
                FirstRead::NoCdf(error) if !self.may_be_cdf_by_now(caller, at)? => {
                    return Err(error);
                }
                FirstRead::NoCdf(_) => {}
                FirstRead::Changed => drop(magic_between_saves(caller, at, OthersLock::Await)?),
            }
            Err(error!(Superseded, "the file keeps changing"))
        })
    }

    /// For a file without magic bytes, which a save may be overwriting, or have left so.
    fn may_be_cdf_by_now(&self, caller: &Caller, at: StorePath) -> Result<bool> {
        if let Some(recovery) = self.options.recovery.as_ref().filter(|_| !at.store.is_remote()) {
            return recovery.recover(caller, at.path);
        }
        let (magic, _) = magic_between_saves(caller, at, OthersLock::Await)?;
        if !magic.starts_with(&envelope::MARK) {
            return Ok(envelope::is_cdf_or_gzip(&magic));
        }
        ensure!(
            await_unmarking(caller, at, OthersLock::Await, &magic)?,
            Damaged,
            "a save was interrupted; run `cdffs check` on the file, where it can be written"
        );
        Ok(true)
    }
}
