//! The calls that write to a store, and what a save must know of the host that it runs on.

mod host;
mod local;
mod locks;

use std::any::Any;
use std::path::Path;
use std::sync::Arc;

pub use host::{Host, ProcessId};

use crate::base::{FileWrite, Result};
use crate::store::{Caller, Store, StoreFile, Timestamp};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    ReadWrite,
}

/// Who sees a lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockScope {
    AllHosts,
    /// Perhaps only those who reach the file by the same mount.
    OneHost,
}

pub trait WritableStore: Store {
    fn lock_scope(&self, path: &Path) -> LockScope;

    /// Where the store is used from.
    fn host(&self) -> &dyn Host;

    /// As [`Store::open`].
    fn open_for(
        &self,
        caller: &Caller,
        path: &Path,
        access: Access,
    ) -> Result<Arc<dyn WritableFile>>;

    /// Makes and opens a file, unless the name is taken. Of several hosts, only one succeeds.
    fn create(&self, caller: &Caller, path: &Path, mode: u16) -> Result<Arc<dyn WritableFile>>;

    fn create_directory(&self, caller: &Caller, path: &Path, mode: u16) -> Result<()>;

    /// Gives a file another name, unless that is taken.
    fn rename(&self, caller: &Caller, from: &Path, to: &Path) -> Result<()>;

    fn remove(&self, caller: &Caller, path: &Path) -> Result<()>;

    /// Makes the names in a directory durable.
    fn sync_directory(&self, caller: &Caller, directory: &Path) -> Result<()>;
}

pub trait WritableFile: StoreFile + FileWrite + Any {
    /// Opens this file to those who can open `model`, and to nobody else. Where that cannot be
    /// arranged, it stays as it is.
    fn share_like(&self, caller: &Caller, model: &dyn WritableFile);

    /// Makes this empty file a copy that shares the blocks of `model`. `false` if it cannot.
    fn reflink(&self, _model: &dyn WritableFile) -> bool {
        false
    }

    /// Sets the mtime, if the store can.
    fn set_modified(&self, _time: Timestamp) {}

    /// Gives the file away, if this process may.
    fn give_to(&self, uid: u32);
}
