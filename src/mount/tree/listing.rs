//! An open directory. Its names stay as they were, and what they lead to is at most a second old.

use std::ffi::{OsStr, OsString};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::Tree;
use super::kinds::{Child, DirectoryKind, Visit};
use super::node::{Attr, Node, NodeKind};
use crate::base::Result;
use crate::reader::source_name;
use crate::store::Caller;

const MAX_AGE: Duration = Duration::from_secs(1);

pub struct Listing {
    node: Arc<Node>,
    caller: Caller,
    state: Mutex<ListingState>,
}

struct ListingState {
    /// Found by `opendir`, and again by each rewind.
    names: Vec<OsString>,
    was_read: bool,
    directory: Box<dyn DirectoryKind>,
    found_at: Instant,
    /// The count of changes by writers, just before `directory` was found.
    changes: u64,
}

impl ListingState {
    fn new(visit: Visit) -> Result<Self> {
        let (found_at, changes) = (Instant::now(), visit.tree.writes.change_count());
        let directory = visit.find(None)?;
        Ok(Self { names: directory.names(visit)?, was_read: false, directory, found_at, changes })
    }

    /// `None` for a name that is gone, or a link that is not shown.
    fn entry(&self, visit: Visit, name: &OsStr) -> Result<Option<Child>> {
        let error = match self.directory.child(visit, name) {
            Ok(child) => return Ok(Some(child)),
            Err(error) if error.is_unreachable() || error.leads_nowhere() => return Ok(None),
            Err(error) => error,
        };
        // A link or a mount point may lead to storage that has failed, which whoever enters it
        // learns. A web server that fails, though, is not asked again for each name.
        let mut parent = visit.enter()?;
        if parent.has_dataset() || !parent.address.is_source() || parent.source.store.is_remote() {
            return Err(error);
        }
        parent.address.source.push(source_name(name));
        Ok(Some((NodeKind::Directory(parent.address), visit.node.attr())))
    }
}

impl Listing {
    pub(super) fn new(tree: &Tree, caller: &Caller, node: Arc<Node>) -> Result<Self> {
        let state = Mutex::new(ListingState::new(tree.visit(caller, &node))?);
        Ok(Self { node, caller: caller.clone(), state })
    }

    /// Offers `take` each entry from `offset` on, with the offset after it, until it declines one.
    /// Each that it takes, apart from `.` and `..`, counts as a reference. An error that comes
    /// after some were taken is left for the next call.
    pub fn read(
        &self,
        tree: &Tree,
        offset: u64,
        mut take: impl FnMut(&OsStr, &Attr, u64) -> bool,
    ) -> Result<()> {
        let (node, mut state) = (&self.node, self.state.lock());
        let visit = tree.visit(&self.caller, node);
        let (now, changes) = (Instant::now(), tree.writes.change_count());
        if offset == 0 && state.was_read {
            *state = ListingState::new(visit)?;
        } else if state.found_at.elapsed() > MAX_AGE || state.changes != changes {
            (state.directory, state.found_at, state.changes) = (visit.find(None)?, now, changes);
        }
        state.was_read = true;

        let dots = [(".", node), ("..", node.parent.as_ref().unwrap_or(node))];
        for (next, (name, node)) in (1..).zip(dots).skip(offset as usize) {
            if !take(name.as_ref(), &node.attr(), next) {
                return Ok(());
            }
        }
        let (may_cache, is_costly) = (visit.may_cache_names(), state.directory.is_costly());
        let mut has_entries = offset < 2;
        for (next, name) in (3..).zip(&state.names).skip(offset.saturating_sub(2) as usize) {
            let entry = match state.entry(visit, name) {
                Err(_) if has_entries => break,
                other => other?,
            };
            let Some((kind, attr)) = entry else { continue };
            let is_worth_caching = attr.name_may_be_cached || attr.is_dir || is_costly;
            let attr = Attr { name_may_be_cached: may_cache && is_worth_caching, ..attr };
            let attr = tree.nodes.remember(node, name, kind, attr, state.changes);
            if !take(name, &attr, next) {
                tree.forget(attr.ino, 1);
                break;
            }
            has_entries = true;
        }
        Ok(())
    }
}
