//! Inodes. A node says how it was reached, and holds nothing of the source.
//!
//! Its number is a hash of its path and, for a file, its version, so it lasts as long as they do
//! however often the kernel forgets it.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Weak};
use std::time::SystemTime;

use parking_lot::Mutex;

use crate::base::{Id, Result, error};
use crate::dataset::Dataset;
use crate::mount::write::{PageCache, Scratch};
use crate::reader::{Address, AddressKind, shown_mode};
use crate::store::Stat;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Inode(pub u64);

pub const ROOT: Inode = Inode(1);

#[derive(Clone, Copy, Debug)]
pub struct Attr {
    pub ino: Inode,
    pub size: u64,
    pub mtime: SystemTime,
    pub uid: u32,
    pub gid: u32,
    pub mode: u16,
    pub is_dir: bool,
    /// Whether the kernel may reach it for a moment without asking, for any user.
    pub name_may_be_cached: bool,
}

impl Attr {
    /// A directory of the source, or the one that a CDF shows as.
    pub(super) fn of_source(stat: &Stat) -> Self {
        Self {
            ino: Inode(0),
            size: 4096,
            mtime: stat.modified.into(),
            uid: stat.ownership.uid,
            gid: stat.ownership.gid,
            mode: shown_mode(stat),
            is_dir: true,
            name_may_be_cached: false,
        }
    }

    /// A file in this directory.
    pub(super) fn file(self, size: u64) -> Self {
        Self { size, mode: self.mode & 0o666, is_dir: false, ..self }
    }

    pub(super) fn read_only(self) -> Self {
        Self { mode: self.mode & 0o555, ..self }
    }
}

#[derive(Clone)]
pub enum NodeKind {
    Directory(Address),
    /// With the lineage of its CDF, or the version of its view.
    File(Id),
    Scratch(Arc<Scratch>),
    Status,
}

pub struct Node {
    pub ino: Inode,
    pub parent: Option<Arc<Node>>,
    pub name: Box<OsStr>,
    pub kind: NodeKind,
    pub last_seen: Mutex<LastSeen>,
    /// Held while it is opened, so that one opener's pages never overwrite another's.
    pub opening: Mutex<()>,
    /// Whether its name has gone to another inode, and only those who have it open are left.
    is_retired: AtomicBool,
}

pub struct LastSeen {
    pub attr: Attr,
    /// How many changes writers had made when `attr` was found.
    pub changes: u64,
    /// The dataset whose bytes the kernel's page cache may hold of a file.
    pub cached: Option<Id>,
    /// What a view showed at the last lookup in it.
    pub dataset: Weak<Dataset>,
    pub pattern: ReadPattern,
}

/// How a file has been read so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ReadPattern {
    /// Not at all, or in big reads, which are quickest without the kernel's page cache.
    #[default]
    Bulk,
    /// Through a memory map or in many small reads, each of which the page cache can spare us.
    Piecemeal,
}

impl Node {
    fn new(parent: Option<&Arc<Self>>, name: &OsStr, kind: NodeKind, attr: Attr) -> Arc<Self> {
        let (changes, cached, dataset, pattern) = Default::default();
        let last_seen = Mutex::new(LastSeen { attr, changes, cached, dataset, pattern });
        let (parent, is_retired) = (parent.cloned(), AtomicBool::new(false));
        Arc::new(Self {
            ino: attr.ino,
            parent,
            name: name.into(),
            kind,
            last_seen,
            opening: Mutex::new(()),
            is_retired,
        })
    }

    pub fn attr(&self) -> Attr {
        self.last_seen.lock().attr
    }

    pub fn address(&self) -> Result<&Address> {
        match &self.kind {
            NodeKind::Directory(address) => Ok(address),
            _ => Err(nix::errno::Errno::ENOTDIR.into()),
        }
    }

    /// The CDF or the merge that a view is of.
    pub fn base(&self) -> &Self {
        let Ok(Address { kind: AddressKind::View(_), .. }) = self.address() else { return self };
        let is_merge =
            matches!(self.parent().address(), Ok(Address { kind: AddressKind::Merged, .. }));
        if is_merge { self } else { self.parent().base() }
    }

    /// The kernel has one page cache for each inode.
    pub fn page_cache(&self) -> PageCache {
        PageCache(self.ino.0)
    }

    pub fn retire(&self) {
        self.is_retired.store(true, SeqCst);
    }

    pub fn is_retired(&self) -> bool {
        self.is_retired.load(SeqCst)
    }

    pub fn version(&self) -> Option<Id> {
        match self.kind {
            NodeKind::File(version) => Some(version),
            _ => None,
        }
    }

    pub fn parent(&self) -> &Arc<Self> {
        self.parent.as_ref().expect("only the root has no parent, and it is a source")
    }

    pub fn path(&self) -> PathBuf {
        self.parent.as_ref().map_or_else(PathBuf::new, |parent| parent.path().join(&*self.name))
    }

    /// The lineage of a file that lies directly in a CDF's directory and shows what is written there.
    pub fn lineage(&self) -> Option<Id> {
        let version = self.version()?;
        let is_in_cdf = self.parent().address().is_ok_and(Address::is_source);
        (is_in_cdf && !self.is_retired()).then_some(version)
    }
}

/// The nodes that the kernel knows, with how many times it was told of each.
pub struct NodeTable(Mutex<Nodes>);

struct Nodes {
    all: HashMap<Inode, (Arc<Node>, u64)>,
    /// The files, by the short form of their version.
    files: BTreeSet<(u64, Inode)>,
}

impl NodeTable {
    pub fn new(attr: Attr) -> Self {
        let kind = NodeKind::Directory(Address::default());
        let root = Node::new(None, "".as_ref(), kind, Attr { ino: ROOT, ..attr });
        let all = HashMap::from([(ROOT, (root, u64::MAX / 2))]);
        Self(Mutex::new(Nodes { all, files: BTreeSet::new() }))
    }

    /// The files of a CDF, by whatever path.
    pub fn of_cdf(&self, lineage: Id) -> Vec<Arc<Node>> {
        let (nodes, key) = (self.0.lock(), lineage.short());
        let files = nodes.files.range((key, Inode(0))..=(key, Inode(u64::MAX)));
        files.map(|(_, ino)| nodes.all[ino].0.clone()).collect()
    }

    pub fn get(&self, ino: Inode) -> Result<Arc<Node>> {
        let node = self.0.lock().all.get(&ino).map(|(node, _)| node.clone());
        node.ok_or_else(|| error!(Stale, "the file is gone"))
    }

    /// Counts one more reference to a child, and makes its node if need be.
    pub fn remember(
        &self,
        parent: &Arc<Node>,
        name: &OsStr,
        kind: NodeKind,
        attr: Attr,
        changes: u64,
    ) -> Attr {
        let mut id = match &kind {
            NodeKind::File(version) => Id::of((parent.ino, name, version)),
            NodeKind::Scratch(scratch) => Id::of((parent.ino, scratch.serial)),
            _ => Id::of((parent.ino, name)),
        };
        let is_it = |node: &Node| match (&node.kind, &kind) {
            (NodeKind::Scratch(a), NodeKind::Scratch(b)) => {
                Arc::ptr_eq(a, b) && node.parent().ino == parent.ino
            }
            (NodeKind::File(a), NodeKind::File(b)) if a != b || node.is_retired() => false,
            _ => {
                *node.name == *name && node.parent.as_ref().is_some_and(|own| own.ino == parent.ino)
            }
        };
        let mut nodes = self.0.lock();
        // The top bit stays clear for programs that take inode numbers for signed.
        let number = |id: Id| Inode(id.short() >> 1).max(ROOT);
        while nodes.all.get(&number(id)).is_some_and(|(node, _)| !is_it(node)) {
            id = id.with(());
        }
        let attr = Attr { ino: number(id), ..attr };
        if let NodeKind::File(version) = kind {
            nodes.files.insert((version.short(), attr.ino));
        }
        let (node, count) = nodes
            .all
            .entry(attr.ino)
            .or_insert_with(|| (Node::new(Some(parent), name, kind, attr), 0));
        *count += 1;
        let mut last_seen = node.last_seen.lock();
        (last_seen.attr, last_seen.changes) = (attr, changes);
        attr
    }

    pub fn forget(&self, ino: Inode, count: u64) {
        let mut nodes = self.0.lock();
        let Some((_, left)) = nodes.all.get_mut(&ino) else { return };
        *left = left.saturating_sub(count);
        if *left > 0 {
            return;
        }
        let (gone, _) = nodes.all.remove(&ino).expect("it has just been found");
        if let Some(version) = gone.version() {
            nodes.files.remove(&(version.short(), ino));
        }
        // The node, and any scratch file that it keeps, is freed outside the lock.
        drop(nodes);
    }
}
