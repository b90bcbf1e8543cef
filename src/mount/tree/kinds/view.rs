//! A merge or a view, whose files stay as they were when they were opened.

use std::ffi::{OsStr, OsString};
use std::sync::Arc;

use super::{Caching, Child, DirectoryKind, Visit, caching_of, is_in_store, view_is_read_only};
use crate::base::{Result, ensure, error};
use crate::dataset::Dataset;
use crate::mount::tree::node::{Attr, Node, NodeKind};
use crate::mount::tree::open_file::{OpenMode, Shown};
use crate::reader::{Contents, Directory};

pub struct ViewDirectory(pub Contents);

/// The dataset that a view shows now. Its warnings go to `cdffs status`.
pub fn dataset_of(visit: Visit, directory: &Directory) -> Result<Arc<Dataset>> {
    let dataset = directory.dataset()?;
    announce(visit, &dataset, &dataset.schema.warnings);
    Ok(dataset)
}

fn announce(visit: Visit, dataset: &Dataset, warnings: &[impl ToString]) {
    if !warnings.is_empty() {
        visit.tree.announce(visit.who.caller, &visit.node.base().path(), dataset, warnings);
    }
}

impl ViewDirectory {
    pub fn find(visit: Visit, directory: Directory) -> Result<Self> {
        let dataset = dataset_of(visit, &directory)?;
        visit.node.last_seen.lock().dataset = Arc::downgrade(&dataset);
        directory.contents_of(dataset).map(Self)
    }

    /// Unless the kernel has a file's name from a listing, it was looked up a moment ago, and a
    /// merge need not look at its files again. Other users' rights, though, are always checked.
    pub fn of_last_lookup(visit: Visit, file: &Node) -> Result<Option<Self>> {
        let was_listed = file.last_seen.lock().attr.name_may_be_cached;
        if was_listed || visit.tree.confined || is_in_store(visit.node) {
            return Ok(None);
        }
        let dataset = visit.node.last_seen.lock().dataset.upgrade();
        let Some(dataset) = dataset.filter(|dataset| file.version() == Some(dataset.version))
        else {
            return Ok(None);
        };
        Ok(Some(Self(visit.enter()?.contents_of(dataset)?)))
    }
}

impl DirectoryKind for ViewDirectory {
    fn names(&self, _: Visit) -> Result<Vec<OsString>> {
        Ok(self.0.folder.names()?.into_iter().map(OsString::from).collect())
    }

    fn child(&self, visit: Visit, name: &OsStr) -> Result<Child> {
        let (folder, name) = (&self.0.folder, name.to_string_lossy());
        let file = folder.file(&name)?.ok_or_else(|| folder.absence(&name))?;
        let attr = Attr::of_source(&self.0.stat).read_only().file(file.size()?);
        announce(visit, folder.dataset(), &file.warnings()?);
        Ok((NodeKind::File(folder.dataset().version), attr))
    }

    fn open(&self, visit: Visit, node: &Node, mode: OpenMode) -> Result<(Shown, Caching)> {
        let dataset = self.0.folder.dataset();
        // The kernel answers this by looking the path up again.
        ensure!(node.version() == Some(dataset.version), Stale, "the file has a new version");
        if mode.write {
            return Err(view_is_read_only());
        }
        let file = self.0.folder.file(&node.name.to_string_lossy())?;
        let file = file.ok_or_else(|| error!(NotFound, "the file is gone"))?;
        if !file.is_settled() {
            return Ok((Shown::Fixed(file.open()?), caching_of(node, None)));
        }
        // A grid's small file can stand for a year of values, so it is left for the reads.
        let is_grid = dataset.schema.bins.is_some();
        let shown = if is_grid { Shown::Fixed(file.open()?) } else { visit.fixed(file.open()?)? };
        Ok((shown, caching_of(node, Some(dataset.id))))
    }

    fn is_costly(&self) -> bool {
        self.0.folder.dataset().schema.is_merge()
    }
}
