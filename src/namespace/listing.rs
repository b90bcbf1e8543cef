//! Reading a directory. Listing a directory of the source opens no CDF.

use std::ffi::{OsStr, OsString};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::directory::Directory;
use super::handles::HandleNo;
use super::names::Child;
use super::node::{Attr, Inode, Node, Role};
use super::open_directory::{Listing, State};
use super::source_names::shown_name;
use super::tree::Tree;
use super::zarr::store_node;
use crate::base::Result;
use crate::file::retrying;
use crate::store::Caller;

impl Tree {
    pub fn open_directory(&self, caller: &Caller, ino: Inode) -> Result<HandleNo> {
        let node = self.nodes.get(ino)?;
        let state = Mutex::new(retrying(|| self.list(caller, &node))?);
        store_node(&node).inspect(|store| self.layouts.note_listing(store.path()));
        Ok(self.listings.add(Listing { node, who: caller.clone(), state }))
    }

    fn list(&self, caller: &Caller, node: &Node) -> Result<State> {
        let seen = (Instant::now(), self.save_count());
        let directory = self.directory(caller, node)?;
        let names = match &directory {
            Directory::Source(source) => {
                let entries = self.archive.names(caller, source)?;
                entries.iter().map(|entry| shown_name(&entry.name)).collect()
            }
            Directory::Merged(_, stems) => stems.iter().map(OsString::from).collect(),
            Directory::Data(data) => {
                let mut names: Vec<_> =
                    data.folder.names()?.into_iter().map(OsString::from).collect();
                let mut unsaved = self.writes.names(data.inode_version());
                unsaved.extend(self.scratches.names_in(&node.path()));
                for name in unsaved {
                    if !names.contains(&name) {
                        names.push(name);
                    }
                }
                names
            }
        };
        Ok(State { names, directory, seen, was_read: false })
    }

    /// `None` for a name that is gone, or a link that is not shown.
    fn entry(&self, listing: &Listing, state: &State, name: &OsStr) -> Result<Option<Child>> {
        let (caller, node) = (&listing.who, &listing.node);
        // A save outdates the directory that the listing holds.
        let mut held = Some(&state.directory);
        let child = retrying(|| match held.take() {
            Some(directory) => self.child(caller, node, directory, name),
            None => self.find(caller.into(), node, name),
        });
        let is_source = matches!(state.directory, Directory::Source(_));
        match child {
            Err(error) if error.is_unreachable() || error.leads_nowhere() => Ok(None),
            // A link or a mount point may lead to storage that has failed, which whoever enters it
            // learns. A web server that fails, though, is not asked again for each name.
            Err(_) if is_source && self.archive.local_root().is_some() => {
                Ok(Some((Role::Source, node.last_seen.lock().attr)))
            }
            other => other.map(Some),
        }
    }

    /// Offers `take` each entry from `offset` on, with the offset after it, until it declines
    /// one. Each that it takes, apart from `.` and `..`, counts as a reference.
    pub fn read_directory(
        &self,
        handle: HandleNo,
        offset: u64,
        mut take: impl FnMut(&OsStr, &Attr, u64) -> bool,
    ) -> Result<()> {
        let listing = self.listings.get(handle)?;
        let (node, mut state) = (&listing.node, listing.state.lock());
        let caller = &listing.who;
        retrying(|| {
            if offset == 0 && state.was_read {
                *state = self.list(caller, node)?;
            } else if state.seen.0.elapsed() > Duration::from_secs(1)
                || state.seen.1 != self.save_count()
            {
                state.seen = (Instant::now(), self.save_count());
                state.directory = self.directory(caller, node)?;
            }
            state.was_read = true;
            Ok(())
        })?;
        let dots = [(".", node), ("..", node.parent.as_ref().unwrap_or(node))];
        for (next, (name, node)) in (1..).zip(dots).skip(offset as usize) {
            let attr = node.last_seen.lock().attr;
            if !take(name.as_ref(), &attr, next) {
                return Ok(());
            }
        }
        let may_cache = self.may_cache_names_in(caller, node);
        // A lookup in a merge may look at all its sources, which is too much for each of the `stat`
        // calls that follow a listing. But in a Zarr store, each process has its own files.
        let is_merge = store_node(node).is_none()
            && matches!(&state.directory, Directory::Data(data) if data.dataset().schema.is_merge());
        for (next, name) in (3..).zip(&state.names).skip(offset.saturating_sub(2) as usize) {
            let Some((role, attr)) = self.entry(&listing, &state, name)? else { continue };
            let attr = Attr { name_may_be_cached: may_cache && (attr.is_dir || is_merge), ..attr };
            let attr = self.nodes.remember(node, name, role, attr, state.seen.1);
            if !take(name, &attr, next) {
                self.forget(attr.ino, 1);
                break;
            }
        }
        Ok(())
    }

    pub fn close_directory(&self, handle: HandleNo) {
        self.listings.remove(handle);
    }
}
