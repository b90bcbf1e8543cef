//! The way to the bytes of one generation of a file.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::descriptor::Descriptor;
use super::files::Resources;
use super::generation::Generation;
use crate::base::{ReadAt, Result};
use crate::store::{Buffered, Caller, Locality, Store, StoreFile};

/// A real path, and the store that it is in.
#[derive(Clone, Copy)]
pub struct StorePath<'a> {
    pub store: &'a Arc<dyn Store>,
    pub path: &'a Path,
}

pub struct SourceFile {
    pub resources: Arc<Resources>,
    pub store: Arc<dyn Store>,
    pub path: PathBuf,
    pub locality: Locality,
    pub generation: Arc<Generation>,
}

impl SourceFile {
    /// Takes a file that has just been seen to be this generation.
    pub fn adopt(&self, file: Arc<dyn StoreFile>) -> Arc<dyn ReadAt> {
        let generation = self.generation.clone();
        let mut bytes: Arc<dyn ReadAt> = Arc::new(Descriptor { file, generation });
        if !self.locality.is_local() {
            bytes = Arc::new(Buffered::new(bytes, self.generation.id, &self.resources.cache));
        }
        self.resources.descriptors.put(&self.generation, bytes.clone());
        bytes
    }

    /// The caller's right to read was checked when the snapshot was handed out, so a descriptor
    /// that another caller opened will do.
    pub fn bytes(&self, caller: &Caller) -> Result<Arc<dyn ReadAt>> {
        if let Some(kept) = self.resources.descriptors.get(&self.generation) {
            return Ok(kept);
        }
        let file = match self.store.open(caller, &self.path) {
            Err(error) if error.is_missing() => return Err(self.generation.why_gone()),
            other => other?,
        };
        self.generation.confirm(&*file)?;
        Ok(self.adopt(file))
    }

    /// The bytes of a `.cdf.gz` without its gzip.
    pub fn gunzipped(&self, caller: &Caller) -> Result<Arc<dyn ReadAt>> {
        let id = self.generation.id.with("gunzipped");
        self.resources.inflater.gunzip(id, &*self.bytes(caller)?)
    }
}
