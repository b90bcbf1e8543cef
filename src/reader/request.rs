//! From what a user types, SOURCE/PATH, to a directory or a file of the tree.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::source_names::shown_name;
use super::{Address, Directory, Reader};
use crate::base::{Context, Result, ensure, error};
use crate::cache::Cache;
use crate::dataset::Dataset;
use crate::file::{FileOptions, Files};
use crate::store::{
    Archive, Bounds, Caller, Location, Locator, NameSet, RemoteSettings, directory_of, is_url,
    split_local,
};

/// A path or a URL, split into its archive and the names in that archive's tree.
pub struct Request {
    pub location: Location,
    pub masters: Option<Archive>,
    /// Whether it led through a mount that is read-only.
    pub is_read_only: bool,
}

/// What a path ends at.
pub struct Target {
    pub directory: Directory,
    /// The name of a file in it.
    pub file: Option<OsString>,
}

/// Follows a path or a URL with the default settings, and a cache of its own.
///
/// ```
/// let archive = cdffs::reader::open("fixtures/cdf".as_ref())?.directory;
/// assert!(archive.names()?.contains(&"plain.cdf".into()));
/// # Ok::<(), cdffs::base::Error>(())
/// ```
pub fn open(given: &Path) -> Result<Target> {
    let cache = Cache::for_one_job()?;
    let locator = Locator::new(RemoteSettings::default(), &cache);
    Request::new(&locator, given, None)?.follow(Files::new(&cache, FileOptions::default()))
}

impl Request {
    /// A path in a mount is followed in that mount's source, by default with its masters. That
    /// gives what the mount shows, and the causes of failures, which FUSE cannot pass on.
    pub fn new(locator: &Locator, given: &Path, masters: Option<&Path>) -> Result<Self> {
        // No mount shows a CDF as a file, and the mount table costs more to read than a small CDF.
        #[cfg(feature = "mount")]
        if !(given.file_name().is_some_and(crate::store::is_cdf_name) && given.is_file())
            && let Some((mount, names)) = super::in_mount::find(given)?
        {
            let archive = locator.archive(&mount.source, Bounds::default());
            let archive = archive.about(format!("the source of {}", given.display()))?;
            let masters = open_masters(locator, masters.or(mount.masters.as_deref()))?;
            let location = Location { archive, names };
            return Ok(Self { location, masters, is_read_only: mount.read_only });
        }
        let location = if is_url(given) { locator.locate_url(given) } else { locate_path(given) }?;
        Ok(Self { location, masters: open_masters(locator, masters)?, is_read_only: false })
    }

    /// Passes over all other CDFs, as if they had not arrived yet.
    pub fn see_only(&mut self, names: Option<Arc<NameSet>>) {
        for archive in self.masters.iter_mut().chain([&mut self.location.archive]) {
            archive.only = names.clone();
        }
    }

    pub fn follow(self, files: Arc<Files>) -> Result<Target> {
        let Location { archive, names } = self.location;
        let reader = Arc::new(Reader { files, archive, masters: self.masters });
        let directory = Directory::enter(&reader, &Caller::Daemon, &Address::default())?;
        names.into_iter().try_fold(Target { directory, file: None }, Target::join)
    }
}

fn open_masters(locator: &Locator, given: Option<&Path>) -> Result<Option<Archive>> {
    given.map(|given| locator.archive(given, Bounds::default())).transpose().about("--masters")
}

/// The view of a local CDF is reached from the CDF's directory, where its master may lie.
fn locate_path(given: &Path) -> Result<Location> {
    let (source, mut names) = split_local(given);
    let is_ours = |name: &OsString| name.as_encoded_bytes().starts_with(b"@");
    let mut top = PathBuf::from(source);
    if names.first().is_some_and(is_ours) && source.is_file() {
        names.insert(0, shown_name(source.file_name().unwrap_or_default()));
        top = directory_of(source).into();
    }
    Ok(Location { archive: Archive::local(&top, Bounds::default())?, names })
}

impl Target {
    fn join(self, name: OsString) -> Result<Self> {
        let Self { directory, file } = self;
        ensure!(file.is_none(), NotFound, "not a directory");
        if let Some(child) = directory.child(&name)? {
            return Ok(Self { directory: child, file: None });
        }
        let (folder, text) = (directory.contents(Some(&name))?.folder, name.to_string_lossy());
        if folder.folder(&text).is_some() {
            return Ok(Self { directory: directory.array(&text), file: None });
        }
        if folder.file(&text)?.is_none() {
            return Err(folder.absence(&text));
        }
        Ok(Self { directory, file: Some(name) })
    }

    /// Fails if the path ends at a file, or in a format such as `@csv`.
    pub fn plain_directory(&self) -> Result<&Directory> {
        let has_format = self.directory.address.view().is_some_and(|view| view.format.is_some());
        if self.file.is_some() || has_format {
            return Err(error!(Invalid, "the path must end at a CDF, a view or a directory"));
        }
        Ok(&self.directory)
    }

    pub fn dataset(&self) -> Result<Arc<Dataset>> {
        self.plain_directory()?.dataset()
    }
}
