//! A directory that leads only to others: one of the source, `@merged`, or a view on the way to
//! another. Listing one opens no CDF.

use std::ffi::{OsStr, OsString};
use std::sync::Arc;

use super::{Child, DirectoryKind, Visit, directory_child, view_is_read_only, zarr};
use crate::base::{Error, Result, ensure, error};
use crate::edit::save;
use crate::file::Snapshot;
use crate::reader::{Directory, source_name};
use crate::store::is_cdf_name;

pub struct Branch(pub Directory);

/// The directory of this name in any kind of directory.
pub fn subdirectory(visit: Visit, parent: &Directory, name: &OsStr) -> Result<Child> {
    let child = parent.child(name)?.ok_or_else(Error::missing)?;
    zarr::check_pin(visit, &child, name)?;
    Ok(directory_child(child))
}

impl DirectoryKind for Branch {
    fn names(&self, _: Visit) -> Result<Vec<OsString>> {
        self.0.names()
    }

    fn child(&self, visit: Visit, name: &OsStr) -> Result<Child> {
        subdirectory(visit, &self.0, name)
    }

    fn writable(&self, _: Visit) -> Result<Arc<Snapshot>> {
        ensure!(
            !self.0.address.is_source(),
            Forbidden,
            "files go inside a CDF; `mkdir NAME.cdf` makes one"
        );
        Err(view_is_read_only())
    }

    /// Makes an empty CDF, or a directory.
    fn make_directory(&self, visit: Visit, name: &OsStr, mode: u16) -> Result<()> {
        if !self.0.address.is_source() {
            return Err(view_is_read_only());
        }
        let bytes = name.as_encoded_bytes();
        ensure!(
            !bytes.starts_with(b"@"),
            Invalid,
            "names that begin with @ are ours; write it %40"
        );
        let (editor, caller) = (&visit.tree.editor, visit.who.caller);
        let path = self.0.source.path.join(source_name(name));
        if !is_cdf_name(name) {
            return editor.store.create_directory(caller, &path, mode & 0o1777);
        }
        if bytes.to_ascii_lowercase().ends_with(b".gz") {
            return Err(error!(ReadOnly, "a .cdf.gz is read-only; make a .cdf"));
        }
        save::create(editor.site(caller, &path), mode & 0o666)
    }
}
