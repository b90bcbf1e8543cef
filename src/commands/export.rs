//! `cdffs export`: copies part of the tree into real files, without FUSE.

use std::ffi::OsStr;
use std::fs;
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use super::new_file::NewFile;
use crate::base::bytes::steps;
use crate::base::{Context, Result, ensure};
use crate::cache::LookAhead;
use crate::formats::ERROR_TXT;
use crate::reader::{Contents, Directory, Target, shown_mode};
use crate::store::{Stat, directory_of};

const STEP_BYTES: u64 = 1 << 20;

/// What happens during an export.
pub enum ExportEvent<'a> {
    /// This many more bytes are to be copied.
    ToCopy(u64),
    Copied(u64),
    /// An entry is missing or damaged. The export goes on with the next.
    Problem {
        from: &'a Path,
        cause: &'a str,
    },
}

/// Begins a file that is to replace any at a path, with its source's mode.
pub type Create<'a> = &'a dyn Fn(&Path, u16) -> Result<NewFile>;

/// Copies a file into `to` or as `to`, or else all that a directory holds. `from` is its name in
/// messages.
pub fn export(
    top: &Target,
    from: &Path,
    to: &Path,
    create: Create,
    tell: &dyn Fn(ExportEvent),
) -> Result<()> {
    let is_new_name = top.file.as_ref().is_some_and(|name| is_name_for(name.as_ref(), to));
    let directory = if is_new_name { directory_of(to) } else { to };
    fs::create_dir_all(directory).about(directory.display())?;
    let exporter = Exporter { destination: directory.canonicalize()?, create, tell };
    let Some(name) = &top.file else {
        return exporter.directory(&top.directory, from, to).about(from.display());
    };
    let contents = top.directory.contents(Some(name)).about(from.display())?;
    exporter.count(&contents, &name.to_string_lossy());
    let to = if is_new_name { to.into() } else { to.join(name) };
    exporter.report(from, exporter.file(&top.directory, &contents, name, &to));
    Ok(())
}

/// Whether `to` is meant as the new name of a file, as `my.png` is for `B.png`.
fn is_name_for(file: &Path, to: &Path) -> bool {
    let Some((own, given)) = file.extension().zip(to.extension()) else { return false };
    // The name of a Zarr chunk ends in a number.
    let is_suffix = own.as_encoded_bytes().first().is_some_and(u8::is_ascii_alphabetic);
    let is_directory = to.as_os_str().as_encoded_bytes().ends_with(b"/") || to.is_dir();
    is_suffix && own.eq_ignore_ascii_case(given) && !is_directory
}

/// The mode that the mount would show for a directory and what is in it.
pub fn mode_of(directory: &Directory, stat: &Stat) -> u16 {
    if directory.address.is_source() { shown_mode(stat) } else { shown_mode(stat) & 0o555 }
}

struct Exporter<'a> {
    /// The real path of the directory that the export goes to.
    destination: PathBuf,
    create: Create<'a>,
    tell: &'a dyn Fn(ExportEvent),
}

impl Exporter<'_> {
    fn report(&self, from: &Path, outcome: Result<()>) {
        if let Err(error) = outcome {
            (self.tell)(ExportEvent::Problem { from, cause: &error.message });
        }
    }

    fn directory(&self, directory: &Directory, from: &Path, to: &Path) -> Result<()> {
        if directory.has_dataset() {
            return self.dataset(directory, &directory.contents(None)?, from, to);
        }
        let mut names = directory.names()?;
        names.sort();
        make_directory(directory, to)?;
        for name in names {
            let from = from.join(&name);
            let outcome = match directory.child(&name) {
                Ok(Some(child)) if self.is_destination(&child) => skip_destination(&child),
                Ok(Some(child)) => self.directory(&child, &from, &to.join(name)),
                Err(error) if !error.is_unreachable() && !error.leads_nowhere() => Err(error),
                _ => Ok(()),
            };
            self.report(&from, outcome);
        }
        Ok(())
    }

    fn is_destination(&self, directory: &Directory) -> bool {
        let is_local = directory.address.is_source() && !directory.source.store.is_remote();
        is_local && directory.source.path == self.destination
    }

    fn dataset(
        &self,
        directory: &Directory,
        contents: &Contents,
        from: &Path,
        to: &Path,
    ) -> Result<()> {
        let mut names = contents.folder.names()?;
        names.sort();
        make_directory(directory, to)?;
        names.iter().for_each(|name| self.count(contents, name));
        for name in names {
            let from = from.join(&name);
            let outcome = match contents.folder.folder(&name) {
                Some(folder) => {
                    let array = Contents { folder, stat: contents.stat, snapshot: None };
                    self.dataset(directory, &array, &from, &to.join(name))
                }
                None => self.file(directory, contents, name.as_ref(), &to.join(&name)),
            };
            self.report(&from, outcome);
        }
        Ok(())
    }

    /// An error here comes again when the file is copied.
    fn count(&self, contents: &Contents, name: &str) {
        let file = contents.folder.file(name).ok().flatten();
        (self.tell)(ExportEvent::ToCopy(file.and_then(|file| file.size().ok()).unwrap_or(0)));
    }

    fn file(
        &self,
        directory: &Directory,
        contents: &Contents,
        name: &OsStr,
        to: &Path,
    ) -> Result<()> {
        let (folder, text) = (&contents.folder, name.to_string_lossy());
        let content = folder.file(&text)?.ok_or_else(|| folder.absence(&text))?.open()?;
        let new = (self.create)(to, mode_of(directory, &contents.stat))?;
        let (ahead, mut chunks) = (LookAhead::default(), Vec::new());
        for step in steps(0..content.size(), STEP_BYTES) {
            ahead.note(directory.reader.files.cache(), &content, &step);
            content.read(step.clone(), &mut chunks)?;
            for chunk in chunks.drain(..) {
                new.file().write_all(&chunk).about(to.display())?;
            }
            (self.tell)(ExportEvent::Copied(step.end - step.start));
        }
        new.file().set_modified(contents.stat.modified.into())?;
        new.finish()?;
        // A merge that needs what is damaged fails at its values.
        let tells_of_damage = name == ERROR_TXT && !folder.dataset().schema.is_merge();
        ensure!(!tells_of_damage, Damaged, "{}", folder.dataset().problems()?.join("; "));
        Ok(())
    }
}

fn make_directory(directory: &Directory, to: &Path) -> Result<()> {
    // What is private in the source stays private.
    let mode = u32::from(mode_of(directory, &directory.source.stat)) & 0o777 | 0o700;
    fs::DirBuilder::new().recursive(true).mode(mode).create(to).about(to.display())?;
    // An earlier export's may no longer be true.
    let _ = fs::remove_file(to.join(ERROR_TXT));
    Ok(())
}

/// An export into its own source does not export itself.
fn skip_destination(directory: &Directory) -> Result<()> {
    let scan = directory.reader.archive.scan(&directory.caller, &directory.source);
    let has_cdfs = scan.iter().any(|(_, real)| real.is_ok());
    ensure!(!has_cdfs, Invalid, "its CDFs are left out, since the export goes there");
    Ok(())
}
