//! What a directory of the tree stands for, for the commands that work without a mount.

use std::sync::Arc;

use super::directory::{Subject, base_node};
use super::node::{Inode, Role};
use super::tree::Tree;
use crate::base::{Result, error};
use crate::catalogue::walk::Catalogue;
use crate::dataset::Dataset;
use crate::store::Caller;

pub enum Contents {
    /// The datasets below a directory of the source, which its `@merged` lists.
    Archive(Arc<Catalogue>),
    Data {
        dataset: Arc<Dataset>,
        /// The names of the CDFs that give it records.
        files: Vec<String>,
    },
}

impl Tree {
    /// Fails for a CDF that cannot be read. No CDF is opened for [`Contents::Archive`].
    pub fn contents(&self, caller: &Caller, ino: Inode) -> Result<Contents> {
        let node = self.nodes.get(ino)?;
        let source = if matches!(node.role, Role::Merged) { node.parent() } else { &node };
        match source.role {
            Role::Source => {
                let found = self.found(caller, source)?;
                if found.stat.is_directory() {
                    let catalogue =
                        self.datasets.merges.catalogue(caller, &self.archive, &found)?;
                    return Ok(Contents::Archive(catalogue));
                }
            }
            Role::Merge | Role::View(_) => {}
            _ => return Err(error!(Invalid, "the path must end at a CDF, a view or a directory")),
        }
        let directory = self.data_directory(caller, &node, None)?;
        let dataset = directory.dataset().clone();
        if matches!(directory.of, Subject::UnreadableCdf) {
            return Err(error!(Damaged, "{}", dataset.schema.errors.join("; ")));
        }
        let files = match &dataset.schema.sources {
            Some(sources) => {
                let has_records = sources.iter().any(|source| source.records > 0);
                let giving = sources.iter().filter(|source| source.records > 0 || !has_records);
                giving.map(|source| file_name(source.file.as_ref())).collect()
            }
            None => vec![file_name(&self.found(caller, base_node(&node))?.path)],
        };
        Ok(Contents::Data { dataset, files })
    }
}

impl Tree {
    /// The dataset of the view that a file or a directory is in, if it is in one.
    pub fn view_at(&self, ino: Inode) -> Result<Option<Arc<Dataset>>> {
        let node = self.nodes.get(ino)?;
        let directory = if matches!(node.role, Role::File(_)) { node.parent() } else { &node };
        if matches!(directory.role, Role::Source | Role::Merged) {
            return Ok(None);
        }
        Ok(Some(self.resolve(&Caller::Daemon, directory)?.dataset))
    }
}

fn file_name(path: &std::path::Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into()
}
