//! One process's way to a disk in memory: what its store and its open files share.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use parking_lot::{Mutex, MutexGuard};

use super::calls::{Call, Calls, Event};
use super::disk::{Disk, Inode};
use super::host::MemoryHost;
use crate::base::{Result, ensure};
use crate::edit::store::LockScope;
use crate::store::interface::{Locality, Lock};

/// Whether the hosts of a disk see each other's locks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Locks {
    Shared,
    Separate,
}

pub struct HeldLock {
    pub inode: Inode,
    pub lock: Lock,
    /// The number of the open file that holds it.
    pub holder: u64,
    pub is_alive: Arc<AtomicBool>,
}

pub type LockTable = Arc<Mutex<Vec<HeldLock>>>;

pub struct Process {
    pub disk: Arc<Mutex<Disk>>,
    pub locks: LockTable,
    pub lock_scope: LockScope,
    pub host: MemoryHost,
    pub locality: Mutex<Locality>,
    pub calls: Calls,
}

impl Process {
    /// The first process of a new host, which has the disk to itself.
    pub fn new(disk: Arc<Mutex<Disk>>) -> Self {
        Self {
            disk,
            locks: LockTable::default(),
            lock_scope: LockScope::AllHosts,
            host: MemoryHost::new(),
            locality: Mutex::new(Locality::Local),
            calls: Calls::default(),
        }
    }

    pub fn with_same_locks(&self, host: MemoryHost) -> Self {
        let (locks, lock_scope) = (self.locks.clone(), self.lock_scope);
        Self { locks, lock_scope, host, ..Self::new(self.disk.clone()) }
    }

    pub fn with_own_locks(&self, host: MemoryHost) -> Self {
        Self { lock_scope: LockScope::OneHost, host, ..Self::new(self.disk.clone()) }
    }

    /// Counts a call and runs its hooks, and then locks the disk for it.
    pub fn begin(&self, call: Call, path: &Path) -> Result<MutexGuard<'_, Disk>> {
        self.begin_on(call, path, 0..0)
    }

    pub fn begin_on(
        &self,
        call: Call,
        path: &Path,
        range: Range<u64>,
    ) -> Result<MutexGuard<'_, Disk>> {
        self.calls.before(&Event { call, path, range })?;
        let disk = self.disk.lock();
        ensure!(self.host.is_alive.load(SeqCst), Io, "this process has been killed");
        Ok(disk)
    }
}
