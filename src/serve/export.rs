//! `cdffs export`: copies part of the tree into real files, without FUSE.

use std::ffi::OsString;
use std::fs;
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use super::new_file::NewFile;
use crate::base::{Context, Result, ensure};
use crate::formats::ERROR_TXT;
use crate::namespace::{Attr, HandleNo, OpenMode, Tree};
use crate::store::{Archive, Bounds, Caller};

const STEP_BYTES: u64 = 1 << 20;

/// What happens during an export.
pub enum Event<'a> {
    /// This many more bytes are to be copied.
    Found(u64),
    Copied(u64),
    /// An entry is missing or damaged. The export goes on with the next.
    Problem {
        from: &'a Path,
        cause: &'a str,
    },
}

/// A file or a directory of the tree.
pub struct Entry {
    pub attr: Attr,
    pub name: OsString,
    /// For messages.
    pub path: PathBuf,
}

/// Begins a file that is to replace any at a path, with its source's mode.
pub type Create<'a> = &'a dyn Fn(&Path, u16) -> Result<NewFile>;

/// Copies a file into `directory`, or else all that a directory holds.
pub fn export(
    tree: &Tree,
    top: &Entry,
    directory: &Path,
    create: Create,
    tell: &dyn Fn(Event),
) -> Result<()> {
    fs::create_dir_all(directory).about(directory.display())?;
    let exporter = Exporter { tree, target: directory.canonicalize()?, create, tell };
    if top.attr.is_dir {
        return exporter.directory(top, directory).about(top.path.display());
    }
    tell(Event::Found(top.attr.size));
    exporter.entry(top, &directory.join(&top.name));
    Ok(())
}

struct Exporter<'a> {
    tree: &'a Tree,
    /// The real path of the directory that the export goes to.
    target: PathBuf,
    create: Create<'a>,
    tell: &'a dyn Fn(Event),
}

impl Exporter<'_> {
    fn entry(&self, from: &Entry, to: &Path) {
        let exported = if !from.attr.is_dir {
            self.file(&from.attr, to)
        } else if self.tree.source_of(from.attr.ino).as_ref() == Some(&self.target) {
            self.skip_target()
        } else {
            self.directory(from, to)
        };
        let cause = match exported {
            Ok(()) if from.name == ERROR_TXT && !self.is_in_merge(from) => {
                fs::read_to_string(to).unwrap_or_default().trim_end().replace('\n', "; ")
            }
            Ok(()) => return,
            Err(error) => error.message,
        };
        (self.tell)(Event::Problem { from: &from.path, cause: &cause });
    }

    /// A merge that needs what is damaged fails at its values.
    fn is_in_merge(&self, entry: &Entry) -> bool {
        let view = self.tree.view_at(entry.attr.ino).ok().flatten();
        view.is_some_and(|view| view.schema.is_merge())
    }

    /// An export into its own source does not export itself.
    fn skip_target(&self) -> Result<()> {
        let archive = Archive::local(&self.target, Bounds::default())?;
        let scan = archive.scan(&Caller::Daemon, &archive.top(&Caller::Daemon)?);
        ensure!(
            scan.files.is_empty(),
            Invalid,
            "its CDFs are left out, since the export goes there"
        );
        Ok(())
    }

    fn list(&self, directory: &Attr) -> Result<Vec<(OsString, Attr)>> {
        let mut entries = Vec::new();
        let listing = self.tree.open_directory(&Caller::Daemon, directory.ino)?;
        // The first two are `.` and `..`.
        let listed = self.tree.read_directory(listing, 2, |name, attr, _| {
            entries.push((OsString::from(name), *attr));
            true
        });
        self.tree.close_directory(listing);
        entries.sort_by(|a, b| a.0.cmp(&b.0));
        listed.map(|()| entries)
    }

    fn directory(&self, from: &Entry, to: &Path) -> Result<()> {
        let entries = self.list(&from.attr)?;
        // What is private in the source stays private.
        let mode = u32::from(from.attr.mode) & 0o777 | 0o700;
        fs::DirBuilder::new().recursive(true).mode(mode).create(to).about(to.display())?;
        // An earlier export's may no longer be true.
        let _ = fs::remove_file(to.join(ERROR_TXT));
        let files = entries.iter().filter(|(_, attr)| !attr.is_dir);
        (self.tell)(Event::Found(files.map(|(_, attr)| attr.size).sum()));
        for (name, attr) in entries {
            let (path, target) = (from.path.join(&name), to.join(&name));
            self.entry(&Entry { attr, name, path }, &target);
            self.tree.forget(attr.ino, 1);
        }
        Ok(())
    }

    fn file(&self, attr: &Attr, to: &Path) -> Result<()> {
        let handle = self.tree.open(&Caller::Daemon, attr.ino, OpenMode::READ)?.handle;
        let copied = self.copy(handle, attr, to);
        self.tree.release(handle);
        copied
    }

    fn copy(&self, handle: HandleNo, attr: &Attr, to: &Path) -> Result<()> {
        let new = (self.create)(to, attr.mode)?;
        let mut at = 0;
        loop {
            let start = at;
            for chunk in self.tree.read(handle, at, STEP_BYTES)? {
                new.file().write_all(&chunk).about(to.display())?;
                at += chunk.len() as u64;
            }
            (self.tell)(Event::Copied(at - start));
            if at - start < STEP_BYTES {
                break;
            }
        }
        new.file().set_modified(attr.mtime)?;
        new.finish()
    }
}
