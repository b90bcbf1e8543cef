//! Where a dataset's files are to be found, and who asks for them.

use std::sync::Arc;

use crate::base::Result;
use crate::cache::MetadataCache;
use crate::catalogue::walk::{Catalogue, Scope};
use crate::file::Files;
use crate::store::{Archive, Caller, ResolvedPath};

#[derive(Clone, Copy)]
pub struct Sources<'a> {
    pub caller: &'a Caller,
    pub files: &'a Files,
    pub archive: &'a Archive,
    /// What `--masters` names.
    pub masters: Option<&'a Archive>,
}

impl<'a> Sources<'a> {
    pub fn metadata(self) -> &'a MetadataCache {
        &self.files.cache().metadata
    }

    /// The datasets below a directory, by their files' names. It opens no CDF.
    pub fn catalogue(self, directory: &ResolvedPath, scope: Scope) -> Result<Arc<Catalogue>> {
        Catalogue::current(self.metadata(), self.caller, self.archive, directory, scope)
    }
}
