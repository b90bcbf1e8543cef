//! The kinds of directory, each of which looks up, lists, opens and changes its own names. So the
//! tree need not know what a merge, a CDF or a Zarr store is.

mod cdf;
mod layouts;
mod source;
mod view;
mod zarr;

use std::ffi::{OsStr, OsString};
use std::sync::Arc;

pub use cdf::{target_of, writable_snapshot};
pub use layouts::Layouts;
pub use zarr::{absence_in_or_above_store, is_in_store, never_missing};

use super::Tree;
use super::node::{Attr, Node, NodeKind};
use super::open_file::{OpenMode, Shown};
use crate::base::{Context, Error, Id, Result, error};
use crate::cache::{ContentRef, Memory};
use crate::file::Snapshot;
use crate::mount::write::Writer;
use crate::reader::{Directory, asks_for_view};
use crate::store::Caller;

/// The buffer of a C `FILE`.
const STDIO_BLOCK: u64 = 8192;

/// A file up to this size is decoded when it is opened. That is one piece, so it costs little that
/// a partial read would not.
const SMALL_FILE: u64 = 256 << 10;

#[derive(Clone, Copy)]
pub struct Requester<'a> {
    pub caller: &'a Caller,
    /// The thread's number, by which a Zarr store tells its readers apart.
    pub thread: Option<u32>,
}

impl<'a> From<&'a Caller> for Requester<'a> {
    fn from(caller: &'a Caller) -> Self {
        Self { caller, thread: None }
    }
}

/// One request in one directory.
#[derive(Clone, Copy)]
pub struct Visit<'a> {
    pub tree: &'a Tree,
    pub who: Requester<'a>,
    pub node: &'a Node,
}

/// What a name leads to.
pub type Child = (NodeKind, Attr);

/// What the kernel's page cache may do with a file that has just been opened.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Caching {
    /// What it holds of the file is still right. Never for a file that has writers, whose memory
    /// maps may hold only pages that we have served since they opened it.
    Keep,
    Drop,
    /// The file's size is not known ahead.
    Never,
}

/// A directory as it was when it was found.
pub trait DirectoryKind: Send {
    fn names(&self, visit: Visit) -> Result<Vec<OsString>>;

    fn child(&self, visit: Visit, name: &OsStr) -> Result<Child>;

    fn open(&self, _visit: Visit, _file: &Node, _mode: OpenMode) -> Result<(Shown, Caching)> {
        Err(error!(Stale, "the CDF has become a directory"))
    }

    /// The CDF that its files are saved into, if the caller may do that.
    fn writable(&self, _visit: Visit) -> Result<Arc<Snapshot>> {
        Err(view_is_read_only())
    }

    /// Makes a file. A name that the CDF does not have yet lasts while the result is not released.
    fn create(&self, visit: Visit, _name: &OsStr) -> Result<Option<Writer>> {
        self.writable(visit).map(|_| None)
    }

    /// `mode` has had the umask applied.
    fn make_directory(&self, _visit: Visit, _name: &OsStr, _mode: u16) -> Result<()> {
        Err(view_is_read_only())
    }

    /// Whether a lookup costs so much that the kernel should keep the names of a listing's files.
    fn is_costly(&self) -> bool {
        false
    }
}

fn view_is_read_only() -> Error {
    error!(ReadOnly, "a view is read-only")
}

impl Visit<'_> {
    pub fn enter(self) -> Result<Directory> {
        Directory::enter(&self.tree.reader, self.who.caller, self.node.address()?)
    }

    /// The directory now. With a name, only as much of it as that one needs.
    pub fn find(self, only: Option<&OsStr>) -> Result<Box<dyn DirectoryKind>> {
        if is_in_store(self.node) {
            return Ok(Box::new(zarr::ZarrDirectory::find(self, only)?));
        }
        let directory = self.enter()?;
        let is_view = directory.address.view().is_some();
        if !directory.has_dataset() || is_view && only.is_some_and(asks_for_view) {
            return Ok(Box::new(source::Branch(directory)));
        }
        if is_view {
            return Ok(Box::new(view::ViewDirectory::find(self, directory)?));
        }
        Ok(Box::new(cdf::CdfDirectory::find(self, directory, only)?))
    }

    /// As [`Self::find`], for a file that is being opened.
    pub fn find_to_open(self, file: &Node) -> Result<Box<dyn DirectoryKind>> {
        match view::ViewDirectory::of_last_lookup(self, file)? {
            Some(view) => Ok(Box::new(view)),
            None => self.find(Some(&file.name)),
        }
    }

    /// The kernel shares cached names among users, so they must be no secret.
    pub fn may_cache_names(self) -> bool {
        let is_public = |directory: Directory| {
            let source = &directory.source;
            directory.address.is_source()
                && source.stat.is_directory()
                && source.store.is_public(&source.path)
        };
        !self.tree.confined || self.enter().is_ok_and(is_public)
    }

    /// A small file, all in memory, if there is room.
    fn held(self, content: &ContentRef) -> Result<Option<ContentRef>> {
        let cache = self.tree.reader.files.cache();
        if content.size() > SMALL_FILE {
            return Ok(None);
        }
        // Damage is left for the read that meets it.
        Ok(Memory::copy_of(content, cache).catch_damage()?.unwrap_or(None))
    }

    /// Readies a file whose bytes cannot change.
    fn fixed(self, content: ContentRef) -> Result<Shown> {
        if let Some(held) = self.held(&content)? {
            return Ok(Shown::Held(held));
        }
        // `np.fromfile` finds a file's size with `fseek`, which reads any partial last block while
        // Python's other threads are locked out. They should not wait for the network.
        let size = content.size();
        if self.tree.reader.archive.store.is_remote() && !size.is_multiple_of(STDIO_BLOCK) {
            let _ = content.read(size - size % STDIO_BLOCK..size, &mut Vec::new());
        }
        Ok(Shown::Fixed(content))
    }
}

fn directory_child(directory: Directory) -> Child {
    let attr = Attr::of_source(&directory.source.stat);
    let attr = if directory.address.is_source() { attr } else { attr.read_only() };
    (NodeKind::Directory(directory.address), attr)
}

/// Notes what the page cache is about to hold of a file: the bytes of this dataset, or unknown ones.
fn caching_of(file: &Node, dataset: Option<Id>) -> Caching {
    let before = std::mem::replace(&mut file.last_seen.lock().cached, dataset);
    if dataset.is_some() && before == dataset { Caching::Keep } else { Caching::Drop }
}
