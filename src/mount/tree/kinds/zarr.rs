//! A Zarr store or one of its arrays, whose names depend on the process that asks.
//!
//! Zarr takes ENOENT for a chunk of fill, so nothing that has gone may be reported that way.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::sync::Arc;

use super::layouts::{Layout, Process, Reading, changed};
use super::view::{ViewDirectory, dataset_of};
use super::{Caching, Child, DirectoryKind, Visit, directory_child, source};
use crate::base::{Error, Result, error, process};
use crate::dataset::Dataset;
use crate::formats::zarr::{ARRAY_LAYOUT, CONSOLIDATED, Pin, ZarrStore, chunk_number};
use crate::formats::{Folder, Format};
use crate::mount::tree::node::Node;
use crate::mount::tree::open_file::{OpenMode, Shown};
use crate::reader::{Address, Contents, Directory, asks_for_view, zarr_store};

pub struct ZarrDirectory {
    directory: Directory,
    location: StoreLocation,
    store: Arc<ZarrStore>,
    files: ViewDirectory,
}

/// Where a directory lies in a store.
struct StoreLocation {
    /// The store's, in the tree.
    path: PathBuf,
    pin: Option<Pin>,
    array: Option<String>,
}

impl StoreLocation {
    fn of(address: &Address, path: impl FnOnce() -> PathBuf) -> Option<Self> {
        let view = address.view()?;
        let Some(Format::Zarr(pin)) = view.format else { return None };
        let mut path = path();
        if view.array.is_some() {
            path.pop();
        }
        Some(Self { path, pin, array: view.array.clone() })
    }

    fn of_node(node: &Node) -> Option<Self> {
        Self::of(node.address().ok()?, || node.path())
    }

    /// The store as it is now. A pinned one stays what it was.
    fn current(&self, visit: Visit, directory: &Directory) -> Result<Arc<ZarrStore>> {
        let pinned = self.pin.and_then(|_| visit.tree.layouts.latest(&self.path));
        match pinned.and_then(|layout| cached(directory, layout)) {
            Some(store) => Ok(store),
            None => self.serve(visit, directory, dataset_of(visit, directory)?),
        }
    }

    fn serve(
        &self,
        visit: Visit,
        directory: &Directory,
        dataset: Arc<Dataset>,
    ) -> Result<Arc<ZarrStore>> {
        let store = zarr_store(&directory.reader, &directory.caller, dataset);
        store.check_pin(self.pin)?;
        visit.tree.layouts.note_served(self.path.clone(), &store);
        Ok(store)
    }

    /// The layout that a pin or this process's last reading of the metadata has fixed, if any.
    /// While it is cached, a merge's files are not looked through again, however many they are.
    fn promised(
        &self,
        visit: Visit,
        directory: &Directory,
        array: &str,
    ) -> Result<Option<Arc<ZarrStore>>> {
        directory.check_viewable()?;
        let layout = match self.pin {
            Some(_) => visit.tree.layouts.latest(&self.path),
            None => {
                visit.tree.layouts.read_by(Process::of_thread(visit.who.thread), &self.path, array)
            }
        };
        let Some(layout) = layout else { return Ok(None) };
        let kept = cached(directory, layout);
        if kept.is_some() && directory.caller.uid().is_none() {
            return Ok(kept);
        }
        let now = dataset_of(visit, directory)?;
        match kept {
            // Another user may since have lost the right to read some file of an older layout.
            Some(kept) if kept.dataset.schema.errors == now.schema.errors => Ok(Some(kept)),
            None if self.pin.is_some() || now.version == layout.version => {
                self.serve(visit, directory, now).map(Some)
            }
            _ => Err(changed()),
        }
    }
}

fn cached(directory: &Directory, layout: Layout) -> Option<Arc<ZarrStore>> {
    directory.reader.files.cache().metadata.get(layout.id.with(&directory.caller))
}

pub fn is_in_store(directory: &Node) -> bool {
    directory.address().is_ok_and(|address| StoreLocation::of(address, PathBuf::new).is_some())
}

/// For an error on the way to a name in a store, which does not show that the name never was there.
pub fn never_missing(error: Error) -> Error {
    if !error.is_missing() {
        return error;
    }
    error!(Stale, "what the store was made from has gone: {error}")
}

/// Fails if a directory that has just been found by this name is a store whose pin does not hold.
pub fn check_pin(visit: Visit, child: &Directory, name: &OsStr) -> Result<()> {
    let location = StoreLocation::of(&child.address, || visit.node.path().join(name));
    match location.filter(|location| location.pin.is_some()) {
        Some(location) => location.current(visit, child).map(drop).map_err(never_missing),
        None => Ok(()),
    }
}

/// The error for a missing name that may be, or lead to, a chunk that the process expects.
pub fn absence_in_or_above_store(visit: Visit, name: &OsStr) -> Option<Error> {
    let (layouts, thread) = (&visit.tree.layouts, visit.who.thread);
    let text = name.to_string_lossy();
    let may_have_gone = match StoreLocation::of_node(visit.node) {
        None => layouts.is_expected_below(thread, &visit.node.path().join(name)),
        Some(StoreLocation { pin: Some(_), .. }) => false,
        Some(StoreLocation { path, array: None, .. }) => layouts.max_chunks(&path, &text).is_some(),
        Some(StoreLocation { path, array: Some(array), .. }) => {
            let number = chunk_number(&text)?;
            let was_served = layouts.max_chunks(&path, &array).is_some_and(|max| number < max);
            // A process that has read no metadata here may have it from another host.
            was_served || layouts.read_by(Process::of_thread(thread), &path, &array).is_none()
        }
    };
    (may_have_gone && !thread.is_some_and(process::is_in_mkdir)).then(changed)
}

impl ZarrDirectory {
    /// With a name, in the layout that this process has for that name.
    pub fn find(visit: Visit, only: Option<&OsStr>) -> Result<Self> {
        Self::find_layout(visit, only).map_err(never_missing)
    }

    fn find_layout(visit: Visit, only: Option<&OsStr>) -> Result<Self> {
        let directory = visit.enter()?;
        let location = StoreLocation::of_node(visit.node).expect("it is in a store");
        let name = only.map(OsStr::to_string_lossy).filter(|name| !name.starts_with('.'));
        let mut promised = None;
        if let Some(name) = name {
            promised =
                location.promised(visit, &directory, location.array.as_deref().unwrap_or(&name))?;
            // An array that is new to the process may still be looked at.
            promised = promised
                .filter(|store| location.array.is_some() || store.index_of_array(&name).is_some());
        }
        let store = promised.map_or_else(|| location.current(visit, &directory), Ok)?;
        let mut folder = Folder::Zarr(store.clone());
        if let Some(array) = &location.array {
            folder = folder.folder(array).ok_or_else(changed)?;
        }
        let stat = store.dataset.schema.newest.unwrap_or(directory.source.stat);
        let files = ViewDirectory(Contents { folder, stat, snapshot: None });
        Ok(Self { directory, location, store, files })
    }

    /// Remembers what a process learns by opening a file, unless that could mislead it.
    fn admit(&self, visit: Visit, name: &str) -> Result<()> {
        let (tree, path) = (visit.tree, &self.location.path);
        let reading = match (name, &self.location.array) {
            (CONSOLIDATED, _) => Reading::Consolidated,
            (ARRAY_LAYOUT, Some(array)) => Reading::Array(array),
            _ if chunk_number(name).is_some() => Reading::Chunk,
            _ => return Ok(()),
        };
        let process = Process::of_thread(visit.who.thread);
        if self.store.dataset.schema.is_merge() && self.location.pin.is_none() {
            let checked = tree.layouts.check(process, path, &reading, &self.store);
            checked
                .inspect_err(|error| tree.events.warn_of_error(path, visit.who.caller, error))?;
        }
        tree.layouts.note(process, path.clone(), reading, &self.store);
        Ok(())
    }
}

impl DirectoryKind for ZarrDirectory {
    fn names(&self, visit: Visit) -> Result<Vec<OsString>> {
        visit.tree.layouts.note_listing(self.location.path.clone());
        self.files.names(visit)
    }

    fn child(&self, visit: Visit, name: &OsStr) -> Result<Child> {
        let text = name.to_string_lossy();
        if self.files.0.folder.folder(&text).is_some() {
            return Ok(directory_child(self.directory.array(&text)));
        }
        if asks_for_view(name) {
            return source::subdirectory(visit, &self.directory, name);
        }
        self.files.child(visit, name)
    }

    fn open(&self, visit: Visit, file: &Node, mode: OpenMode) -> Result<(Shown, Caching)> {
        let opened = self.files.open(visit, file, mode)?;
        self.admit(visit, &file.name.to_string_lossy())?;
        Ok(opened)
    }
}
