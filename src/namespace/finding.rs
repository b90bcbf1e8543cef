//! What a directory of the tree holds now, found anew from the source at every call.

use std::ffi::OsStr;
use std::path::Path;
use std::sync::Arc;

use super::directory::{DataDirectory, Directory, Subject, base_node, dataset_name, view_path};
use super::node::{Attr, Node, Role};
use super::source_names::source_name;
use super::tree::Tree;
use crate::base::{Error, Result, error};
use crate::dataset::{Base, Dataset, Resolved, stems};
use crate::file::Version;
use crate::formats::{Folder, Format, flat};
use crate::store::{Caller, Found};

fn became_a_directory() -> Error {
    error!(Stale, "the CDF has become a directory")
}

impl Tree {
    /// The directory or CDF of a node whose role is [`Role::Source`].
    pub(super) fn found(&self, caller: &Caller, node: &Node) -> Result<Found> {
        let Some(parent) = &node.parent else { return self.archive.top(caller) };
        self.archive.child(caller, &self.found(caller, parent)?, &source_name(&node.name))
    }

    pub(super) fn directory(&self, caller: &Caller, node: &Node) -> Result<Directory> {
        self.directory_for(caller, node, None)
    }

    /// With a name, only as much of the directory as it takes to find and read that one.
    pub(super) fn directory_for(
        &self,
        caller: &Caller,
        node: &Node,
        name: Option<&OsStr>,
    ) -> Result<Directory> {
        match node.role {
            Role::Source => {
                let found = self.found(caller, node)?;
                if found.stat.is_directory() {
                    return Ok(Directory::Source(found));
                }
                self.cdf_directory(caller, &found, name).map(Directory::Data)
            }
            Role::Merged => {
                let directory = self.found(caller, node.parent())?;
                let names = self.datasets.merges.names(caller, &self.archive, &directory)?;
                let stems = names.iter().map(|name| stems::stem(name.as_bytes(), 0, |_| false));
                Ok(Directory::Merged(Attr::of_source(&directory.stat).read_only(), stems.collect()))
            }
            Role::Merge | Role::View(_) | Role::Format(_) | Role::ZarrArray => {
                self.view_directory(caller, node).map(Directory::Data)
            }
            Role::File(_) | Role::Scratch(_) | Role::Status => {
                Err(nix::errno::Errno::ENOTDIR.into())
            }
        }
    }

    /// A directory that is known to show a dataset. See [`Self::directory_for`] for the name.
    pub(super) fn data_directory(
        &self,
        caller: &Caller,
        node: &Node,
        name: Option<&OsStr>,
    ) -> Result<DataDirectory> {
        match self.directory_for(caller, node, name)? {
            Directory::Data(directory) => Ok(directory),
            _ => Err(became_a_directory()),
        }
    }

    fn cdf_directory(
        &self,
        caller: &Caller,
        found: &Found,
        name: Option<&OsStr>,
    ) -> Result<DataDirectory> {
        let attr = Attr::of_source(&found.stat);
        let version = self.files.open_found(caller, found);
        let (dataset, of) =
            match version.and_then(|version| self.own_dataset(caller, version, name)) {
                Err(error) if error.is_damage() => {
                    (Arc::new(Dataset::unreadable(&error)), Subject::UnreadableCdf)
                }
                other => other?,
            };
        let path = found.path.strip_prefix(&self.archive.root).unwrap_or(&found.path);
        self.announce(caller, path, &dataset, &dataset.schema.warnings);
        Ok(DataDirectory { folder: Folder::Flat(dataset), attr, of })
    }

    fn own_dataset(
        &self,
        caller: &Caller,
        version: Arc<Version>,
        name: Option<&OsStr>,
    ) -> Result<(Arc<Dataset>, Subject)> {
        let subject = |header| Subject::Cdf {
            can_be_saved: version.why_read_only(header).is_none(),
            version: version.clone(),
        };
        let stem = name.and_then(OsStr::to_str).and_then(flat::stem_in_outline);
        let outline = stem.map(|_| version.outline(caller)).transpose()?;
        if let (Some(stem), Some(outline)) = (stem, &outline)
            && let Some(dataset) = Dataset::of_one_variable(caller, &version, outline, stem)
        {
            return Ok((Arc::new(dataset), subject(outline)));
        }
        let dataset = self.dataset_of(caller, &version)?;
        Ok((dataset.clone(), subject(&dataset.cdf()?.header)))
    }

    /// All that a CDF's own directory shows.
    pub(super) fn dataset_of(
        &self,
        caller: &Caller,
        version: &Arc<Version>,
    ) -> Result<Arc<Dataset>> {
        self.datasets.of_version(caller, version)
    }

    fn view_directory(&self, caller: &Caller, node: &Node) -> Result<DataDirectory> {
        let Resolved { dataset, stat } = self.resolve(caller, node)?;
        Ok(DataDirectory::view(self.folder(caller, node, dataset)?, Attr::of_source(&stat)))
    }

    /// The way that a view's directory shows a dataset.
    pub(super) fn folder(
        &self,
        caller: &Caller,
        node: &Node,
        dataset: Arc<Dataset>,
    ) -> Result<Folder> {
        match node.role {
            Role::Format(Format::Files(kind)) => Ok(Folder::Files(dataset, kind)),
            Role::Format(Format::Zarr(pin)) => {
                self.layouts.current(caller, node.path(), pin, dataset).map(Folder::Zarr)
            }
            Role::ZarrArray => {
                let store = self.folder(caller, node.parent(), dataset)?;
                let array = store.folder(&node.name.to_string_lossy());
                array.ok_or_else(|| error!(NotFound, "the variable is gone"))
            }
            _ => Ok(Folder::Flat(dataset)),
        }
    }

    /// The dataset that a view's directory shows now.
    pub(super) fn resolve(&self, caller: &Caller, node: &Node) -> Result<Resolved> {
        let base = base_node(node);
        let resolved = self.datasets.resolve(caller, &self.base(caller, base)?, view_path(node))?;
        if !resolved.dataset.schema.warnings.is_empty() {
            self.announce(
                caller,
                &base.path(),
                &resolved.dataset,
                &resolved.dataset.schema.warnings,
            );
        }
        Ok(resolved)
    }

    fn base(&self, caller: &Caller, node: &Node) -> Result<Base> {
        if matches!(node.role, Role::Merge) {
            let directory = self.found(caller, node.parent().parent())?;
            return Ok(Base::Merge { directory, name: dataset_name(&node.name)? });
        }
        let directory =
            node.parent.as_ref().map(|parent| self.found(caller, parent)).transpose()?;
        let (file, name) = match &directory {
            Some(directory) => {
                let name = source_name(&node.name);
                (self.archive.child(caller, directory, &name)?, name)
            }
            None => {
                let file = self.archive.top(caller)?;
                let name = file.path.file_name().unwrap_or_default().into();
                (file, name)
            }
        };
        if file.stat.is_directory() {
            return Err(became_a_directory());
        }
        Ok(Base::Cdf { file, directory, name })
    }

    /// Passes a dataset's warnings on to `cdffs status`, unless they were passed on lately.
    pub(super) fn announce(
        &self,
        caller: &Caller,
        path: &Path,
        dataset: &Dataset,
        warnings: &[impl ToString],
    ) {
        if warnings.is_empty() {
            return;
        }
        let announce = || {
            warnings
                .iter()
                .for_each(|warning| self.events.warn(caller, path, &warning.to_string()));
            Ok(((), 1))
        };
        let announced =
            self.announced.get_or_make(dataset.id.with((caller, path, warnings.len())), announce);
        announced.expect("announcing cannot fail");
    }
}
