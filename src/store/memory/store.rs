//! The store in memory: what tests do to it from outside, and its side of [`Store`].
//!
//! What a test does from outside acts as root, is not counted, runs no hook, and panics if it
//! cannot be done.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use nix::errno::Errno;
use parking_lot::{Mutex, MutexGuard};

use super::calls::{Call, Event, Pause};
use super::disk::{Clock, Disk, Inode, Space, Step};
use super::file::MemoryFile;
use super::host::MemoryHost;
use super::process::{Locks, Process};
use crate::base::{Result, ensure};
use crate::edit::store::{Access, Host, LockScope, WritableFile, WritableStore};
use crate::store::caller::{Caller, User};
use crate::store::interface::{DirEntry, Locality, Rights, Store, StoreFile};
use crate::store::stat::{FileKind, Stat, Timestamp};
use crate::store::watch::Watch;

/// A disk as one process on one host sees it.
pub struct MemoryStore(Arc<Process>);

/// Making stores.
impl MemoryStore {
    /// A disk that holds only `/`.
    pub fn new() -> Arc<Self> {
        Self::on(Disk::new())
    }

    pub(super) fn on(disk: Disk) -> Arc<Self> {
        Self::of(Process::new(Arc::new(Mutex::new(disk))))
    }

    fn of(process: Process) -> Arc<Self> {
        Arc::new(Self(Arc::new(process)))
    }

    pub fn as_store(self: &Arc<Self>) -> Arc<dyn Store> {
        self.clone()
    }

    /// The same disk and locks, with its own counts and hooks.
    pub fn another_process(&self) -> Arc<Self> {
        Self::of(self.0.with_same_locks(self.0.host.another_process()))
    }

    /// Another process of this host, which reaches the disk by a mount with locks of its own.
    pub fn another_mount(&self) -> Arc<Self> {
        Self::of(self.0.with_own_locks(self.0.host.another_process()))
    }

    pub fn another_host(&self, locks: Locks) -> Arc<Self> {
        Self::of(match locks {
            Locks::Shared => self.0.with_same_locks(MemoryHost::new()),
            Locks::Separate => self.0.with_own_locks(MemoryHost::new()),
        })
    }

    /// Another host with this one's name and machine id, and locks of its own.
    pub fn cloned_host(&self) -> Arc<Self> {
        Self::of(self.0.with_own_locks(self.0.host.twin()))
    }

    /// This host after a reboot, with locks of its own.
    pub fn rebooted_host(&self) -> Arc<Self> {
        Self::of(self.0.with_own_locks(self.0.host.rebooted()))
    }

    /// From now on each call through this store fails, and its locks count for nothing.
    pub fn kill(&self) {
        self.0.host.is_alive.store(false, SeqCst);
    }

    /// A caller whose only group has the same number.
    pub fn user(uid: u32) -> Caller {
        Caller::Other(Arc::new(User { uid, gid: uid, groups: Vec::new() }))
    }

    pub(super) fn disk(&self) -> MutexGuard<'_, Disk> {
        self.0.disk.lock()
    }
}

/// Files, from outside. Missing directories are made, with mode 755, and files get 644.
impl MemoryStore {
    /// Makes a file, or writes it anew in its old inode.
    pub fn put(&self, path: impl AsRef<Path>, bytes: impl AsRef<[u8]>) {
        let mut disk = self.disk();
        let inode = find_or_add(&mut disk, path.as_ref(), FileKind::File);
        disk.apply(Step::SetSize { inode, size: 0 });
        disk.apply(Step::Write { inode, at: 0, bytes: bytes.as_ref().into() });
    }

    pub fn bytes(&self, path: impl AsRef<Path>) -> Vec<u8> {
        let inode = self.inode(path);
        self.disk().nodes[inode].bytes.clone()
    }

    pub fn exists(&self, path: impl AsRef<Path>) -> bool {
        self.disk().names.contains_key(path.as_ref())
    }

    /// The names in a directory, sorted.
    pub fn names(&self, directory: impl AsRef<Path>) -> Vec<String> {
        let name = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into();
        self.disk().children(directory.as_ref()).map(|(path, _)| name(path)).collect()
    }

    /// The number that a [`Step`] calls this file by.
    pub fn inode(&self, path: impl AsRef<Path>) -> Inode {
        let path = path.as_ref();
        *self.disk().names.get(path).unwrap_or_else(|| panic!("{} is missing", path.display()))
    }

    pub fn mkdir(&self, path: impl AsRef<Path>) {
        find_or_add(&mut self.disk(), path.as_ref(), FileKind::Directory);
    }

    /// As `rm -r`.
    pub fn rm(&self, path: impl AsRef<Path>) {
        assert!(self.exists(&path), "{} is missing", path.as_ref().display());
        self.disk().apply(Step::Unlink { path: path.as_ref().into() });
    }

    /// Replaces whatever has the new name.
    pub fn mv(&self, from: impl AsRef<Path>, to: impl AsRef<Path>) {
        assert!(self.exists(&from), "{} is missing", from.as_ref().display());
        self.mkdir(directory_of(to.as_ref()));
        self.disk().apply(Step::Rename { from: from.as_ref().into(), to: to.as_ref().into() });
    }

    pub fn link(&self, existing: impl AsRef<Path>, new: impl AsRef<Path>) {
        let inode = self.inode(existing);
        self.mkdir(directory_of(new.as_ref()));
        self.disk().apply(Step::Link { path: new.as_ref().into(), inode });
    }

    pub fn symlink(&self, target: impl AsRef<Path>, path: impl AsRef<Path>) {
        let mut disk = self.disk();
        let inode = find_or_add(&mut disk, path.as_ref(), FileKind::Link);
        disk.change(inode).bytes = target.as_ref().as_os_str().as_bytes().into();
    }

    pub fn chmod(&self, path: impl AsRef<Path>, mode: u16) {
        let inode = self.inode(path);
        self.disk().change(inode).ownership.mode = mode;
    }

    pub fn chown(&self, path: impl AsRef<Path>, uid: u32, gid: u32) {
        let inode = self.inode(path);
        let mut disk = self.disk();
        let ownership = &mut disk.change(inode).ownership;
        (ownership.uid, ownership.gid) = (uid, gid);
    }

    /// As `touch -d`, which also gives the file a new ctime.
    pub fn set_modified(&self, path: impl AsRef<Path>, time: Timestamp) {
        let inode = self.inode(path);
        self.disk().change(inode).modified = time;
    }
}

fn directory_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

fn find_or_add(disk: &mut Disk, path: &Path, kind: FileKind) -> Inode {
    if let Some(&inode) = disk.names.get(path) {
        assert_eq!(disk.nodes[inode].kind, kind, "{}", path.display());
        return inode;
    }
    find_or_add(disk, path.parent().expect("paths are absolute"), FileKind::Directory);
    let mode = if kind == FileKind::File { 0o644 } else { 0o755 };
    disk.add(&Caller::Daemon, path, kind, mode)
}

/// How the store behaves, and what has been asked of it.
impl MemoryStore {
    pub fn set_clock(&self, clock: Clock) {
        self.disk().clock = clock;
    }

    /// Makes all files look as if they had last been written an hour earlier.
    pub fn let_an_hour_pass(&self) {
        for node in &mut self.disk().nodes {
            node.modified.seconds -= 3600;
        }
    }

    pub fn set_space(&self, space: Space) {
        self.disk().space = space;
    }

    pub fn set_locality(&self, locality: Locality) {
        *self.0.locality.lock() = locality;
    }

    pub fn count(&self, call: Call) -> usize {
        self.0.calls.count(call)
    }

    pub fn total_calls(&self) -> usize {
        self.0.calls.total()
    }

    pub fn reset_counts(&self) {
        self.0.calls.reset_counts();
    }

    /// Runs `hook` before each call, on the caller's thread. An error from it fails the call.
    pub fn on_call(&self, hook: impl Fn(&Event) -> Result<()> + Send + Sync + 'static) {
        self.0.calls.add_hook(Arc::new(hook));
    }

    /// Fails the next call of this kind with EIO.
    pub fn fail_next(&self, call: Call) {
        let seen = AtomicUsize::new(0);
        self.on_call(move |event| {
            let is_first = event.call == call && seen.fetch_add(1, SeqCst) == 0;
            ensure!(!is_first, Io, "an injected fault");
            Ok(())
        });
    }

    /// Holds the first call that is wanted, until the result is dropped.
    pub fn pause(&self, is_wanted: impl Fn(&Event) -> bool + Send + Sync + 'static) -> Pause {
        self.0.calls.pause(is_wanted)
    }

    pub fn clear_hooks(&self) {
        self.0.calls.clear_hooks();
    }
}

impl MemoryStore {
    fn open_with(
        &self,
        call: Call,
        caller: &Caller,
        path: &Path,
        rights: Rights,
    ) -> Result<Arc<dyn WritableFile>> {
        let disk = self.0.begin(call, path)?;
        let inode = disk.find(caller, path)?;
        disk.check_rights(caller, inode, rights)?;
        ensure!(disk.nodes[inode].kind == FileKind::File, NotFound, "not a regular file");
        Ok(Arc::new(MemoryFile::new(&self.0, path, inode, rights)))
    }
}

/// Fails unless the caller may give something this name.
fn check_new_name(disk: &Disk, caller: &Caller, path: &Path) -> Result<()> {
    if disk.find(caller, path).is_ok() {
        return Err(Errno::EEXIST.into());
    }
    disk.find_directory(caller, directory_of(path), Rights::W_OK | Rights::X_OK)?;
    if disk.space == Space::Free { Ok(()) } else { Err(Errno::ENOSPC.into()) }
}

/// Fails unless the caller may take this name away.
fn check_old_name(disk: &Disk, caller: &Caller, path: &Path) -> Result<()> {
    let file = disk.nodes[disk.find(caller, path)?].ownership;
    let directory = disk.find_directory(caller, directory_of(path), Rights::W_OK)?;
    let directory = disk.nodes[directory].ownership;
    let is_sticky = directory.mode & 0o1000 != 0;
    let is_owner = caller.uid().is_none_or(|uid| [file.uid, directory.uid].contains(&uid));
    if is_sticky && !is_owner { Err(Errno::EPERM.into()) } else { Ok(()) }
}

/// A watch that sees nothing, and always gives this answer.
pub struct BlindWatch {
    pub is_current: bool,
}

impl Watch for BlindWatch {
    fn is_current(&self) -> bool {
        self.is_current
    }
}

impl Store for MemoryStore {
    fn watch(&self) -> Box<dyn Watch> {
        Box::new(BlindWatch { is_current: false })
    }

    fn stat(&self, caller: &Caller, path: &Path) -> Result<Stat> {
        let disk = self.0.begin(Call::Stat, path)?;
        Ok(disk.stat(disk.find(caller, path)?))
    }

    fn read_link(&self, caller: &Caller, path: &Path) -> Result<PathBuf> {
        let disk = self.0.begin(Call::ReadLink, path)?;
        let node = &disk.nodes[disk.find(caller, path)?];
        ensure!(node.kind == FileKind::Link, Invalid, "it is not a link");
        Ok(std::ffi::OsStr::from_bytes(&node.bytes).into())
    }

    fn list(&self, caller: &Caller, directory: &Path) -> Result<Vec<DirEntry>> {
        let disk = self.0.begin(Call::List, directory)?;
        disk.find_directory(caller, directory, Rights::R_OK)?;
        let listed = disk.children(directory).map(|(path, inode)| DirEntry {
            name: path.file_name().unwrap_or_default().into(),
            kind: Some(disk.nodes[inode].kind),
        });
        Ok(listed.collect())
    }

    fn open(&self, caller: &Caller, path: &Path) -> Result<Arc<dyn StoreFile>> {
        Ok(self.open_for(caller, path, Access::Read)?)
    }

    fn locality(&self, _path: &Path, _stat: &Stat) -> Locality {
        *self.0.locality.lock()
    }

    fn check_rights(&self, caller: &Caller, path: &Path, rights: Rights) -> Result<()> {
        let disk = self.0.begin(Call::CheckRights, path)?;
        disk.check_rights(caller, disk.find(caller, path)?, rights)
    }

    fn is_public(&self, directory: &Path) -> bool {
        let disk = self.disk();
        let is_open = |inode: &Inode| disk.nodes[*inode].ownership.mode & 0o111 == 0o111;
        directory.ancestors().all(|above| disk.names.get(above).is_some_and(is_open))
    }
}

impl WritableStore for MemoryStore {
    fn lock_scope(&self, _path: &Path) -> LockScope {
        self.0.lock_scope
    }

    fn host(&self) -> &dyn Host {
        &self.0.host
    }

    fn open_for(
        &self,
        caller: &Caller,
        path: &Path,
        access: Access,
    ) -> Result<Arc<dyn WritableFile>> {
        match access {
            Access::Read => self.open_with(Call::Open, caller, path, Rights::R_OK),
            Access::ReadWrite => {
                self.open_with(Call::OpenForWriting, caller, path, Rights::R_OK | Rights::W_OK)
            }
        }
    }

    fn create(&self, caller: &Caller, path: &Path, mode: u16) -> Result<Arc<dyn WritableFile>> {
        let mut disk = self.0.begin(Call::Create, path)?;
        check_new_name(&disk, caller, path)?;
        let inode = disk.add(caller, path, FileKind::File, mode);
        Ok(Arc::new(MemoryFile::new(&self.0, path, inode, Rights::R_OK | Rights::W_OK)))
    }

    fn create_directory(&self, caller: &Caller, path: &Path, mode: u16) -> Result<()> {
        let mut disk = self.0.begin(Call::CreateDirectory, path)?;
        check_new_name(&disk, caller, path)?;
        disk.add(caller, path, FileKind::Directory, mode);
        Ok(())
    }

    fn rename(&self, caller: &Caller, from: &Path, to: &Path) -> Result<()> {
        let mut disk = self.0.begin(Call::Rename, from)?;
        check_old_name(&disk, caller, from)?;
        check_new_name(&disk, caller, to)?;
        disk.apply(Step::Rename { from: from.into(), to: to.into() });
        Ok(())
    }

    fn remove(&self, caller: &Caller, path: &Path) -> Result<()> {
        let mut disk = self.0.begin(Call::Remove, path)?;
        check_old_name(&disk, caller, path)?;
        if disk.nodes[disk.names[path]].kind == FileKind::Directory {
            return Err(Errno::EISDIR.into());
        }
        disk.apply(Step::Unlink { path: path.into() });
        Ok(())
    }

    fn sync_directory(&self, caller: &Caller, directory: &Path) -> Result<()> {
        let mut disk = self.0.begin(Call::SyncDirectory, directory)?;
        disk.find_directory(caller, directory, Rights::R_OK)?;
        disk.apply(Step::SyncDirectory { path: directory.into() });
        Ok(())
    }
}
