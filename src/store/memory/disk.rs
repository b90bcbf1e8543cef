//! The files and names of a disk in memory, and the steps that change them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use nix::errno::Errno;

use crate::base::Result;
use crate::store::caller::Caller;
use crate::store::interface::Rights;
use crate::store::stat::{FileId, FileKind, Ownership, Stamp, Stat, Timestamp};

/// A place in [`Disk::nodes`].
pub type Inode = usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clock {
    /// A tenth of a second ago, so that no file is too new to trust. No two changes get the same time.
    Exact,
    /// The time of day, rounded down.
    WholeSeconds,
    Stopped(Timestamp),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    Free,
    /// Nothing can be made, and no file can grow.
    Full,
    /// Nor can anything be overwritten, as on btrfs and ZFS.
    FullCopyOnWrite,
}

/// A change to the disk, or a call that makes earlier ones durable.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    Link { path: PathBuf, inode: Inode },
    Unlink { path: PathBuf },
    Rename { from: PathBuf, to: PathBuf },
    Write { inode: Inode, at: u64, bytes: Vec<u8> },
    SetSize { inode: Inode, size: u64 },
    Sync { inode: Inode },
    SyncDirectory { path: PathBuf },
}

#[derive(Clone)]
pub struct Node {
    pub kind: FileKind,
    /// A file's bytes, or a link's target.
    pub bytes: Vec<u8>,
    pub ownership: Ownership,
    pub modified: Timestamp,
    pub changed: Timestamp,
}

#[derive(Clone)]
pub struct Disk {
    device: u64,
    pub names: BTreeMap<PathBuf, Inode>,
    /// None is ever freed, so an open file outlives its last name.
    pub nodes: Vec<Node>,
    pub clock: Clock,
    pub space: Space,
    last_change: Duration,
    /// The steps since recording began.
    pub steps: Option<Vec<Step>>,
}

impl Disk {
    pub fn new() -> Self {
        // Far from the numbers of real devices.
        static NEXT_DEVICE: AtomicU64 = AtomicU64::new(1 << 48);
        let mut disk = Self {
            device: NEXT_DEVICE.fetch_add(1, Relaxed),
            names: BTreeMap::new(),
            nodes: Vec::new(),
            clock: Clock::Exact,
            space: Space::Free,
            last_change: Duration::ZERO,
            steps: None,
        };
        disk.add(&Caller::Daemon, Path::new("/"), FileKind::Directory, 0o755);
        disk
    }

    fn now(&mut self) -> Timestamp {
        let now = SystemTime::UNIX_EPOCH.elapsed().expect("it is after 1970")
            - Duration::from_millis(100);
        self.last_change = now.max(self.last_change + Duration::from_nanos(1));
        let seconds = self.last_change.as_secs() as i64;
        match self.clock {
            Clock::Exact => Timestamp { seconds, nanoseconds: self.last_change.subsec_nanos() },
            Clock::WholeSeconds => Timestamp { seconds, nanoseconds: 0 },
            Clock::Stopped(time) => time,
        }
    }

    pub fn stat(&self, inode: Inode) -> Stat {
        let node = &self.nodes[inode];
        Stat {
            kind: node.kind,
            id: FileId { device: self.device, inode: inode as u64 + 1 },
            ownership: node.ownership,
            modified: node.modified,
            stamp: Some(Stamp { size: node.bytes.len() as u64, changed: node.changed, tag: 0 }),
        }
    }

    /// The daemon is root.
    pub fn check_rights(&self, caller: &Caller, inode: Inode, rights: Rights) -> Result<()> {
        let Caller::Other(user) = caller else { return Ok(()) };
        let Ownership { mode, uid, gid, .. } = self.nodes[inode].ownership;
        let granted = if user.uid == uid {
            mode >> 6
        } else if user.gid == gid || user.groups.contains(&gid) {
            mode >> 3
        } else {
            mode
        };
        if !Rights::from_bits_truncate(i32::from(granted & 7)).contains(rights) {
            return Err(Errno::EACCES.into());
        }
        Ok(())
    }

    /// Follows no link, and needs the right to pass through each directory.
    pub fn find(&self, caller: &Caller, path: &Path) -> Result<Inode> {
        if let Some(directory) = path.parent() {
            self.find_directory(caller, directory, Rights::X_OK)?;
        }
        Ok(*self.names.get(path).ok_or(Errno::ENOENT)?)
    }

    pub fn find_directory(&self, caller: &Caller, path: &Path, rights: Rights) -> Result<Inode> {
        let inode = self.find(caller, path)?;
        if self.nodes[inode].kind != FileKind::Directory {
            return Err(Errno::ENOTDIR.into());
        }
        self.check_rights(caller, inode, rights)?;
        Ok(inode)
    }

    pub fn children<'a>(&'a self, directory: &'a Path) -> impl Iterator<Item = (&'a Path, Inode)> {
        let from_here = self.names.range(directory.to_path_buf()..);
        let below = from_here.take_while(move |(path, _)| path.starts_with(directory));
        let children = below.filter(move |(path, _)| path.parent() == Some(directory));
        children.map(|(path, inode)| (path.as_path(), *inode))
    }

    /// Makes an empty node that belongs to the caller, and names it.
    pub fn add(&mut self, caller: &Caller, path: &Path, kind: FileKind, mode: u16) -> Inode {
        let (uid, gid) = match caller {
            Caller::Daemon => (0, 0),
            Caller::Other(user) => (user.uid, user.gid),
        };
        let ownership = Ownership { mode, uid, gid, links: 0 };
        let now = self.now();
        self.nodes.push(Node { kind, bytes: Vec::new(), ownership, modified: now, changed: now });
        let inode = self.nodes.len() - 1;
        self.apply(Step::Link { path: path.into(), inode });
        inode
    }

    /// Gives a node a new ctime, and lends it out to be changed.
    pub fn change(&mut self, inode: Inode) -> &mut Node {
        self.nodes[inode].changed = self.now();
        &mut self.nodes[inode]
    }

    /// As [`Self::change`], with a new mtime too.
    fn modify(&mut self, inode: Inode) -> &mut Node {
        let node = self.change(inode);
        node.modified = node.changed;
        node
    }

    fn modify_directory_of(&mut self, path: &Path) {
        if let Some(&inode) = path.parent().and_then(|directory| self.names.get(directory)) {
            self.modify(inode);
        }
    }

    pub fn apply(&mut self, step: Step) {
        match &step {
            Step::Link { path, inode } => self.link(path, *inode),
            Step::Unlink { path } => self.unlink(path),
            Step::Rename { from, to } => {
                for (below, inode) in self.subtree(from) {
                    self.link(&to.iter().chain(&below).collect::<PathBuf>(), inode);
                }
                self.unlink(from);
            }
            Step::Write { inode, at, bytes } => {
                let file = &mut self.modify(*inode).bytes;
                let range = *at as usize..*at as usize + bytes.len();
                file.resize(file.len().max(range.end), 0);
                file[range].copy_from_slice(bytes);
            }
            Step::SetSize { inode, size } => self.modify(*inode).bytes.resize(*size as usize, 0),
            Step::Sync { .. } | Step::SyncDirectory { .. } => {}
        }
        if let Some(steps) = &mut self.steps {
            steps.push(step);
        }
    }

    /// A path and all below it, relative to it.
    fn subtree(&self, top: &Path) -> Vec<(PathBuf, Inode)> {
        let from_here = self.names.range(top.to_path_buf()..);
        from_here
            .map_while(|(path, inode)| Some((path.strip_prefix(top).ok()?.into(), *inode)))
            .collect()
    }

    fn link(&mut self, path: &Path, inode: Inode) {
        self.unlink(path);
        self.names.insert(path.into(), inode);
        self.change(inode).ownership.links += 1;
        self.modify_directory_of(path);
    }

    fn unlink(&mut self, path: &Path) {
        for (below, inode) in self.subtree(path) {
            self.names.remove(&path.join(below));
            self.change(inode).ownership.links -= 1;
            self.modify_directory_of(path);
        }
    }
}
