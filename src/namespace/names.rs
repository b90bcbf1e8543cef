//! Looking a name up.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use super::directory::{DataDirectory, Directory, Subject, base_node, dataset_name, view_path};
use super::layouts;
use super::node::{Attr, Inode, Node, ROOT, Role};
use super::source_names::source_name;
use super::status::STATUS;
use super::tree::{Requester, Tree};
use super::zarr::{never_missing, store_node};
use crate::base::process;
use crate::base::{Error, Id, Result, error};
use crate::file::retrying;
use crate::formats::{ERROR_TXT, FILE_JSON, Format};
use crate::store::Caller;

pub type Child = (Role, Attr);

fn missing() -> Error {
    error!(NotFound, "no such file or directory")
}

/// The view that a name asks for, inside a CDF, a merge or another view.
fn view_role(parent: &Node, name: &str) -> Result<Role> {
    if let Some(format) = Format::named(name) {
        return Ok(Role::Format(format));
    }
    if name == "@merged" {
        return Err(error!(NotFound, "@merged belongs in a directory of CDFs"));
    }
    let path = view_path(parent).join(name)?.ok_or_else(|| {
        let formats = Format::names().collect::<Vec<_>>().join(", ");
        error!(
            NotFound,
            "the views are @FROM..TO, @PERIOD, @nan, @valid, @unix, @lenient, {formats}"
        )
    })?;
    Ok(Role::View(path))
}

/// Whether a name is meant as a view's, unlike `@file.json~` or an unnamed variable's `@3.bin`.
fn asks_for_view(name: &OsStr) -> bool {
    let name = name.as_bytes();
    let suffixes = [".bin", ".npy", ".json", ".datetime64"];
    let is_file = suffixes.iter().any(|suffix| name.ends_with(suffix.as_bytes()));
    let is_ours = [FILE_JSON, ERROR_TXT].iter().any(|ours| name.starts_with(ours.as_bytes()));
    name.starts_with(b"@") && !is_file && !is_ours
}

impl Tree {
    /// Finds a name, and counts a reference to it.
    pub fn lookup<'a>(
        &self,
        who: impl Into<Requester<'a>>,
        parent: Inode,
        name: &OsStr,
    ) -> Result<Attr> {
        let (who, parent, saves) = (who.into(), self.nodes.get(parent)?, self.save_count());
        let (role, attr) = match retrying(|| self.find(who, &parent, name)) {
            Err(error) if error.is_missing() => return Err(self.absence(who, &parent, name, error)),
            other => other?,
        };
        let name_may_be_cached = attr.is_dir && self.may_cache_names_in(who.caller, &parent);
        Ok(self.nodes.remember(&parent, name, role, Attr { name_may_be_cached, ..attr }, saves))
    }

    /// The error for a name that is not there. `cdffs status` gets the reason, if there is one.
    fn absence(&self, who: Requester, parent: &Node, name: &OsStr, error: Error) -> Error {
        if self.may_have_gone(who, parent, name) && !who.thread.is_some_and(process::is_in_mkdir) {
            return layouts::changed();
        }
        let is_in_view = !matches!(parent.role, Role::Source);
        if asks_for_view(name) || is_in_view && error != missing() {
            self.events.warn_of_error(who.caller, &parent.path().join(name), &error);
        }
        error
    }

    /// The kernel shares cached names among users, so they must be no secret.
    pub(super) fn may_cache_names_in(&self, caller: &Caller, directory: &Node) -> bool {
        let is_public = || {
            self.found(caller, directory)
                .is_ok_and(|found| found.stat.is_directory() && found.store.is_public(&found.path))
        };
        !self.options.policy.confined || matches!(directory.role, Role::Source) && is_public()
    }

    pub(super) fn find(&self, who: Requester, parent: &Node, name: &OsStr) -> Result<Child> {
        let (caller, known) = (who.caller, parent.last_seen.lock().attr);
        if parent.ino == ROOT && name == STATUS {
            return Ok((Role::Status, Attr { mode: 0o444, ..known.file(0) }));
        }
        match parent.role {
            // These two open no CDF of a merge, so that a range further on can choose which to open.
            Role::Merged => {
                let directory = self.found(caller, parent.parent())?;
                let merges = &self.datasets.merges;
                merges.check_exists(
                    caller,
                    &self.archive,
                    &directory,
                    &dataset_name(name)?,
                    None,
                )?;
                Ok((Role::Merge, Attr::of_source(&directory.stat).read_only()))
            }
            Role::Merge | Role::View(_) if asks_for_view(name) => {
                self.child_view(caller, parent, name, known)
            }
            Role::Format(Format::Zarr(_)) | Role::ZarrArray => {
                self.child_of_data(caller, parent, &self.zarr_directory(who, parent, name)?, name)
            }
            _ => {
                let mut directory = self.directory_for(caller, parent, Some(name))?;
                if let Directory::Data(data) = &directory
                    && self.writes.await_releases(data.inode_version(), name)
                {
                    directory = self.directory_for(caller, parent, Some(name))?;
                }
                self.child(caller, parent, &directory, name)
            }
        }
    }

    pub(super) fn child(
        &self,
        caller: &Caller,
        parent: &Node,
        directory: &Directory,
        name: &OsStr,
    ) -> Result<Child> {
        match directory {
            Directory::Source(directory) if name == "@merged" => {
                Ok((Role::Merged, Attr::of_source(&directory.stat).read_only()))
            }
            Directory::Source(_) if name.as_bytes().starts_with(b"@") => Err(error!(
                NotFound,
                "a directory has only the view @merged; a source's own @ is written %40"
            )),
            Directory::Source(directory) => {
                let found = self.archive.child(caller, directory, &source_name(name))?;
                Ok((Role::Source, Attr::of_source(&found.stat)))
            }
            Directory::Merged(attr, stems) if stems.contains(&*name.to_string_lossy()) => {
                Ok((Role::Merge, *attr))
            }
            Directory::Merged(..) => Err(missing()),
            Directory::Data(directory) => self.child_of_data(caller, parent, directory, name),
        }
    }

    fn child_of_data(
        &self,
        caller: &Caller,
        parent: &Node,
        directory: &DataDirectory,
        name: &OsStr,
    ) -> Result<Child> {
        let (folder, inode_version) = (&directory.folder, directory.inode_version());
        if let Some(written) = self.writes.size(inode_version, name) {
            let attr = Attr { mtime: written.modified, ..directory.file_attr(written.size) };
            return Ok((Role::File(inode_version), attr));
        }
        if let Some(name) = name.to_str() {
            if let Some(file) = folder.file(name)? {
                let size = file.size()?;
                if matches!(directory.of, Subject::View) {
                    self.announce(
                        caller,
                        &base_node(parent).path(),
                        folder.dataset(),
                        &file.warnings()?,
                    );
                }
                return Ok((Role::File(inode_version), directory.file_attr(size)));
            }
            if folder.folder(name).is_some() {
                return Ok((Role::ZarrArray, directory.attr));
            }
            if let Some(reason) = folder.why_absent(name) {
                return Err(error!(NotFound, "{reason}"));
            }
        }
        if let Some(scratch) = self.scratches.get(&parent.path().join(name)) {
            let written = self.scratches.size(&scratch);
            let mut attr = Attr { mtime: written.modified, ..directory.attr.file(written.size) };
            if let Caller::Other(user) = &scratch.maker {
                (attr.uid, attr.gid) = (user.uid, user.gid);
            }
            return Ok((Role::Scratch(scratch), attr));
        }
        if !asks_for_view(name) {
            return Err(missing());
        }
        if matches!(parent.role, Role::Format(_) | Role::ZarrArray) {
            return Err(error!(NotFound, "there are no views inside {}", parent.name.display()));
        }
        self.child_view(caller, parent, name, directory.attr)
    }

    fn child_view(
        &self,
        caller: &Caller,
        parent: &Node,
        name: &OsStr,
        attr: Attr,
    ) -> Result<Child> {
        let role = view_role(parent, &name.to_string_lossy())?;
        if let Role::Format(Format::Zarr(Some(pin))) = role {
            let dataset = self.resolve(caller, parent).map_err(never_missing)?.dataset;
            self.layouts.current(caller, parent.path().join(name), Some(pin), dataset)?;
        }
        let base = base_node(parent);
        self.check_base(caller, base)?;
        if let (Role::Merge, Role::View(path)) = (&base.role, &role)
            && self.archive.local_root().is_none()
        {
            let (directory, name) =
                (self.found(caller, base.parent().parent())?, dataset_name(&base.name)?);
            self.datasets.merges.check_exists(
                caller,
                &self.archive,
                &directory,
                &name,
                path.range,
            )?;
        }
        Ok((role, attr.read_only()))
    }

    /// Whether the caller can have views of a CDF or a merge. It opens no file of a merge.
    pub(super) fn check_base(&self, caller: &Caller, base: &Node) -> Result<()> {
        if matches!(base.role, Role::Merge) {
            return self
                .archive
                .check_listable(caller, &self.found(caller, base.parent().parent())?);
        }
        self.datasets.readable(caller, &self.found(caller, base)?).map(drop)
    }

    /// The directory of a file that is being opened, as far as it takes to read that file.
    /// `inode_version` is the one that the file was found in.
    pub(super) fn directory_of_file(
        &self,
        who: Requester,
        file: &Node,
        inode_version: Id,
    ) -> Result<DataDirectory> {
        let (caller, directory) = (who.caller, file.parent());
        if store_node(directory).is_some() {
            return self.zarr_directory(who, directory, &file.name);
        }
        // Unless the kernel has the name from a listing, it was looked up a moment ago, and a merge
        // need not look at its files again.
        let was_listed = file.last_seen.lock().attr.name_may_be_cached;
        let is_view = !matches!(directory.role, Role::Source);
        if is_view
            && !was_listed
            && caller.uid().is_none()
            && let Some(dataset) = self.datasets.recall(caller, inode_version)
        {
            let attr = directory.last_seen.lock().attr;
            return Ok(DataDirectory::view(self.folder(caller, directory, dataset)?, attr));
        }
        self.data_directory(caller, directory, Some(&file.name))
    }
}
