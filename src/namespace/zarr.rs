//! Names inside a Zarr store, which depend on the process that asks.
//!
//! Zarr takes ENOENT for a chunk of fill, so nothing that has gone may be reported that way.

use std::ffi::OsStr;
use std::sync::Arc;

use super::directory::{DataDirectory, base_node};
use super::layouts::{Process, Reading, changed};
use super::node::{Node, Role};
use super::tree::{Requester, Tree};
use crate::base::{Error, Result, error};
use crate::formats::zarr::{ARRAY_LAYOUT, CONSOLIDATED, ZarrStore, chunk_number};
use crate::formats::{Folder, Format};
use crate::store::Caller;

/// The store that a directory is, or is an array of.
pub fn store_node(directory: &Node) -> Option<&Node> {
    match directory.role {
        Role::Format(Format::Zarr(_)) => Some(directory),
        Role::ZarrArray => Some(directory.parent()),
        _ => None,
    }
}

fn is_pinned(store: &Node) -> bool {
    matches!(store.role, Role::Format(Format::Zarr(Some(_))))
}

/// For an error on the way to a name in a store, which does not show that the name never was there.
pub fn never_missing(error: Error) -> Error {
    if !error.is_missing() {
        return error;
    }
    error!(Stale, "what the store was made from has gone: {error}")
}

impl Tree {
    /// A store's directory or an array's, in the layout that this process has for this name.
    pub(super) fn zarr_directory(
        &self,
        who: Requester,
        directory: &Node,
        name: &OsStr,
    ) -> Result<DataDirectory> {
        let store_node = store_node(directory).expect("the directory is in a store");
        let (is_array, name) = (matches!(directory.role, Role::ZarrArray), name.to_string_lossy());
        let array = if is_array { directory.name.to_string_lossy() } else { name.clone() };
        let is_metadata = name.starts_with('.');
        let mut promised = None;
        if !is_metadata
            && let Some(layout) =
                self.promised_layout(who, store_node, &array).map_err(never_missing)?
        {
            self.check_rights(who.caller, store_node, &layout).map_err(never_missing)?;
            promised = Some(Folder::Zarr(layout));
        }
        // An array that is new to the process may still be looked at.
        let store = match promised.filter(|store| is_array || store.folder(&array).is_some()) {
            Some(store) => store,
            None => {
                self.data_directory(who.caller, store_node, None).map_err(never_missing)?.folder
            }
        };
        let folder = if is_array { store.folder(&array).ok_or_else(changed)? } else { store };
        Ok(DataDirectory::view(folder, directory.last_seen.lock().attr))
    }

    /// The layout that a pin or this process's last look at the metadata has fixed, if any. While
    /// it is kept, a merge's files are not looked through again, however many they are.
    fn promised_layout(
        &self,
        who: Requester,
        store: &Node,
        array: &str,
    ) -> Result<Option<Arc<ZarrStore>>> {
        let (base, path) = (base_node(store), store.path());
        self.check_base(who.caller, base)?;
        if is_pinned(store) {
            return Ok(self.layouts.latest(who.caller, &path));
        }
        let Some(id) = self.layouts.read_by(Process::of_thread(who.thread), &path, array) else {
            return Ok(None);
        };
        if let Some(kept) = self.layouts.with_id(who.caller, id) {
            return Ok(Some(kept));
        }
        let current = self.resolve(who.caller, store)?.dataset;
        if current.id != id {
            return Err(changed());
        }
        self.layouts.current(who.caller, path, None, current).map(Some)
    }

    /// Another user may since have lost the right to read some file of an older layout.
    fn check_rights(&self, caller: &Caller, store: &Node, layout: &ZarrStore) -> Result<()> {
        if caller.uid().is_none() {
            return Ok(());
        }
        let current = self.resolve(caller, store)?.dataset;
        if current.schema.errors != layout.dataset.schema.errors {
            return Err(changed());
        }
        Ok(())
    }

    /// Whether a name that is not there may be, or lead to, a chunk that the process expects.
    pub(super) fn may_have_gone(&self, who: Requester, directory: &Node, name: &OsStr) -> bool {
        let Some(store) = store_node(directory) else {
            return self.layouts.is_expected_below(who.thread, &directory.path().join(name));
        };
        let (path, name) = (store.path(), name.to_string_lossy());
        if is_pinned(store) {
            return false;
        }
        if !matches!(directory.role, Role::ZarrArray) {
            return self.layouts.most_chunks(&path, &name).is_some();
        }
        let Some(number) = chunk_number(&name) else { return false };
        let array = directory.name.to_string_lossy();
        let was_served = self.layouts.most_chunks(&path, &array).is_some_and(|most| number < most);
        // A process that has read no metadata here may have it from another host.
        was_served || self.layouts.read_by(Process::of_thread(who.thread), &path, &array).is_none()
    }

    /// Remembers what a process learns by opening a file in a store, unless that could mislead it.
    pub(super) fn admit_to_store(
        &self,
        who: Requester,
        file: &Node,
        folder: &Folder,
    ) -> Result<()> {
        let (Folder::Zarr(store) | Folder::ZarrArray(store, _)) = folder else { return Ok(()) };
        let (name, array) = (file.name.to_string_lossy(), file.parent().name.to_string_lossy());
        let reading = match &*name {
            CONSOLIDATED => Reading::Consolidated,
            ARRAY_LAYOUT => Reading::Array(&array),
            name if chunk_number(name).is_some() => Reading::Chunk,
            _ => return Ok(()),
        };
        let store_node = store_node(file.parent()).expect("the file is in a store");
        let (process, path) = (Process::of_thread(who.thread), store_node.path());
        if who.thread.is_some() && store.dataset.schema.is_merge() && !is_pinned(store_node) {
            let checked = self.layouts.check(process, &path, &reading, store);
            checked.inspect_err(|error| self.events.warn_of_error(who.caller, &path, error))?;
        }
        self.layouts.note(process, path, reading, store);
        Ok(())
    }
}
