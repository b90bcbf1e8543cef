//! An open file of the store in memory.

use std::any::Any;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use nix::errno::Errno;

use super::calls::Call;
use super::disk::{Inode, Space, Step};
use super::process::{HeldLock, Process};
use crate::base::{FileRead, FileWrite, ReadAt, Result};
use crate::edit::store::WritableFile;
use crate::store::caller::Caller;
use crate::store::interface::{Lock, Rights, StoreFile};
use crate::store::stat::Stat;

pub struct MemoryFile {
    process: Arc<Process>,
    path: PathBuf,
    inode: Inode,
    rights: Rights,
    /// Tells this file's lock from those of others.
    number: u64,
}

impl MemoryFile {
    pub fn new(process: &Arc<Process>, path: &Path, inode: Inode, rights: Rights) -> Self {
        static NEXT_NUMBER: AtomicU64 = AtomicU64::new(0);
        let number = NEXT_NUMBER.fetch_add(1, SeqCst);
        Self { process: process.clone(), path: path.into(), inode, rights, number }
    }

    fn check_writable(&self) -> Result<()> {
        if self.rights.contains(Rights::W_OK) { Ok(()) } else { Err(Errno::EBADF.into()) }
    }
}

impl FileRead for MemoryFile {
    fn read_bytes(&self, at: u64, out: &mut [u8]) -> Result<()> {
        let disk = self.process.begin_on(Call::Read, &self.path, at..at + out.len() as u64)?;
        disk.nodes[self.inode].bytes.read_unverified(at, out)
    }
}

impl FileWrite for MemoryFile {
    fn write_bytes(&self, at: u64, bytes: &[u8]) -> Result<()> {
        let end = at + bytes.len() as u64;
        let mut disk = self.process.begin_on(Call::Write, &self.path, at..end)?;
        self.check_writable()?;
        let has_room = match disk.space {
            Space::Free => true,
            Space::Full => end <= disk.stat(self.inode).size(),
            Space::FullCopyOnWrite => false,
        };
        if !has_room {
            return Err(Errno::ENOSPC.into());
        }
        disk.apply(Step::Write { inode: self.inode, at, bytes: bytes.into() });
        Ok(())
    }

    fn set_size(&self, size: u64) -> Result<()> {
        let mut disk = self.process.begin(Call::SetSize, &self.path)?;
        self.check_writable()?;
        disk.apply(Step::SetSize { inode: self.inode, size });
        Ok(())
    }

    fn sync(&self) -> Result<()> {
        self.process.begin(Call::Sync, &self.path)?.apply(Step::Sync { inode: self.inode });
        Ok(())
    }
}

impl StoreFile for MemoryFile {
    fn stat(&self) -> Result<Stat> {
        Ok(self.process.begin(Call::FileStat, &self.path)?.stat(self.inode))
    }

    fn try_lock(&self, lock: Lock) -> Result<bool> {
        drop(self.process.begin(Call::Lock, &self.path)?);
        if lock == Lock::Exclusive {
            self.check_writable()?;
        }
        let mut table = self.process.locks.lock();
        let is_in_the_way = |held: &HeldLock| {
            let is_rival = held.inode == self.inode && held.holder != self.number;
            is_rival && held.is_alive.load(SeqCst) && [lock, held.lock].contains(&Lock::Exclusive)
        };
        if table.iter().any(is_in_the_way) {
            return Ok(false);
        }
        table.retain(|held| held.holder != self.number);
        let is_alive = self.process.host.is_alive.clone();
        table.push(HeldLock { inode: self.inode, lock, holder: self.number, is_alive });
        Ok(true)
    }

    fn unlock(&self) {
        self.process.locks.lock().retain(|held| held.holder != self.number);
    }
}

impl WritableFile for MemoryFile {
    fn share_like(&self, _caller: &Caller, model: &dyn WritableFile) {
        let Some(model) = (model as &dyn Any).downcast_ref::<Self>() else { return };
        let wanted = model.process.disk.lock().nodes[model.inode].ownership;
        let mut disk = self.process.disk.lock();
        let ownership = &mut disk.change(self.inode).ownership;
        ownership.gid = wanted.gid;
        ownership.mode = wanted.mode & 0o666;
    }

    fn give_to(&self, uid: u32) {
        self.process.disk.lock().change(self.inode).ownership.uid = uid;
    }
}

impl Drop for MemoryFile {
    fn drop(&mut self) {
        self.unlock();
    }
}
