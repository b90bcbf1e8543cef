//! The way to the bytes of one revision of a file: its descriptor, and any compression around it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::descriptor::Descriptor;
use super::resources::Resources;
use super::revision::Revision;
use crate::base::{ReadAt, Result};
use crate::store::{Buffered, Caller, Distance, Store, StoreFile};

/// A path, and the store that it is in.
#[derive(Clone, Copy)]
pub struct Location<'a> {
    pub store: &'a Arc<dyn Store>,
    pub path: &'a Path,
}

pub struct Source {
    pub resources: Arc<Resources>,
    pub store: Arc<dyn Store>,
    pub path: PathBuf,
    pub revision: Arc<Revision>,
    pub distance: Distance,
}

impl Source {
    pub fn new(resources: &Arc<Resources>, location: Location, revision: Arc<Revision>) -> Self {
        Self {
            resources: resources.clone(),
            store: location.store.clone(),
            path: location.path.into(),
            distance: location.store.distance(location.path, &revision.stat()),
            revision,
        }
    }

    pub fn location(&self) -> Location<'_> {
        Location { store: &self.store, path: &self.path }
    }

    /// Takes a file that has just been seen to be this revision.
    pub fn adopt(&self, file: Arc<dyn StoreFile>) -> Arc<Descriptor> {
        let (stat, id) = (self.revision.stat(), self.revision.id);
        let file = match self.distance {
            Distance::Near => file,
            Distance::Far => Arc::new(Buffered::new(file, stat, id, &self.resources.prefetcher)),
        };
        let descriptor = Arc::new(Descriptor::new(file, self.revision.clone()));
        self.resources.descriptors.put(descriptor.clone());
        descriptor
    }

    /// The caller's right to read was checked when the version was handed out, so a descriptor
    /// that another caller opened will do.
    pub fn descriptor(&self, caller: &Caller) -> Result<Arc<Descriptor>> {
        if let Some(kept) = self.resources.descriptors.get(&self.revision) {
            return Ok(kept);
        }
        let file = match self.store.open(caller, &self.path) {
            Err(error) if error.is_missing() => return Err(self.revision.gone()),
            other => other?,
        };
        if !self.revision.matches(&file.stat()?) {
            return Err(self.revision.gone());
        }
        Ok(self.adopt(file))
    }

    /// The bytes of a `.cdf.gz` without its gzip.
    pub fn gunzipped(&self, caller: &Caller) -> Result<Arc<dyn ReadAt>> {
        let id = self.revision.id.with("gunzipped");
        self.resources.inflater.gunzip(id, &*self.descriptor(caller)?)
    }
}
