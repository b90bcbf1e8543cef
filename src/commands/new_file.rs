//! Files and stores that get their names only once they are whole and on disk.

use std::fs;
use std::fs::{File, Permissions};
use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::{NamedTempFile, TempDir};

use crate::base::{Context, Error, Result, ensure, error};
use crate::store::directory_of;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IfTaken {
    Refuse,
    Replace,
}

/// Until [`Self::finish`] it has a hidden name beside its own, and dropping it removes it.
pub struct NewFile {
    temporary: NamedTempFile,
    path: PathBuf,
    if_taken: IfTaken,
}

fn taken(path: &Path) -> Error {
    error!(Exists, "{} exists; --force replaces it", path.display())
}

impl NewFile {
    /// Others may read it as far as the umask and its source's mode let them.
    pub fn create(path: &Path, source_mode: u16, if_taken: IfTaken) -> Result<Self> {
        if if_taken == IfTaken::Refuse && path.symlink_metadata().is_ok() {
            return Err(taken(path));
        }
        let (mut builder, directory) = (tempfile::Builder::new(), directory_of(path));
        let mode = u32::from(source_mode) & 0o666 | 0o600;
        builder.prefix(".cdffs-").permissions(Permissions::from_mode(mode));
        let temporary = builder.tempfile_in(directory).about(directory.display())?;
        Ok(Self { temporary, path: path.into(), if_taken })
    }

    pub fn file(&self) -> &File {
        self.temporary.as_file()
    }

    pub fn temporary_path(&self) -> &Path {
        self.temporary.path()
    }

    pub fn finish(self) -> Result<()> {
        let Self { temporary, path, if_taken } = self;
        // Or a power cut could leave the name without the bytes.
        temporary.as_file().sync_data().about(path.display())?;
        let named = match if_taken {
            IfTaken::Refuse => temporary.persist_noclobber(&path),
            IfTaken::Replace => temporary.persist(&path),
        };
        match named {
            Ok(_) => Ok(()),
            Err(failure) if failure.error.kind() == ErrorKind::AlreadyExists => Err(taken(&path)),
            Err(failure) => Err(failure.error).about(path.display()),
        }
    }
}

/// A Zarr store that gets its name only once it is whole, since one that lacks chunks reads as
/// fill. Until [`Self::finish`] it has a hidden name beside its own, and dropping it removes it.
pub struct NewStore {
    holder: TempDir,
    path: PathBuf,
}

impl NewStore {
    /// Only an empty directory or another store is ever replaced.
    pub fn create(path: &Path, if_taken: IfTaken) -> Result<Self> {
        let path = path.canonicalize().unwrap_or_else(|_| path.into());
        let is_free = match fs::read_dir(&path) {
            Ok(mut entries) => entries.next().is_none(),
            Err(error) if error.kind() == ErrorKind::NotFound => true,
            Err(error) => return Err(error).about(path.display()),
        };
        let is_store = path.join(".zgroup").is_file();
        ensure!(
            is_free || is_store,
            Exists,
            "{} holds other files; name a new directory for the store",
            path.display()
        );
        if is_store && if_taken == IfTaken::Refuse {
            return Err(taken(&path));
        }
        let directory = directory_of(&path);
        fs::create_dir_all(directory).about(directory.display())?;
        let holder = TempDir::with_prefix_in(".cdffs-", directory).about(directory.display())?;
        Ok(Self { holder, path })
    }

    /// The directory to remove if the work is interrupted.
    pub fn temporary_path(&self) -> &Path {
        self.holder.path()
    }

    /// Where to make the store's directory.
    pub fn staging_path(&self) -> PathBuf {
        self.holder.path().join("new")
    }

    pub fn finish(self) -> Result<()> {
        let (new, old) = (self.staging_path(), self.holder.path().join("old"));
        let replaces = self.path.join(".zgroup").is_file();
        if replaces {
            fs::rename(&self.path, &old).about(self.path.display())?;
        }
        let named = fs::rename(new, &self.path).about(self.path.display());
        if named.is_err() && replaces {
            fs::rename(old, &self.path).about(self.path.display())?;
        }
        named
    }
}
