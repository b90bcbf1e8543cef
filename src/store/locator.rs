//! From what a user gives as SOURCE, a path or a URL, to an archive.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::OnceLock;

use super::archive::{Archive, Bounds};
use super::cdf_name::is_cdf_name;
use super::remote::{Network, RemoteSettings, RemoteUrl};
use super::stat::FileKind;
use crate::base::{Context, Error, Result};
use crate::cache::Cache;

pub struct Locator {
    settings: RemoteSettings,
    cache: Arc<Cache>,
    /// Made for the first URL, so that local sources touch no cache directory.
    network: OnceLock<Result<Network>>,
}

/// An archive, and a path into its tree.
pub struct Location {
    pub archive: Archive,
    pub names: Vec<OsString>,
}

pub fn is_url(given: &Path) -> bool {
    let text = given.to_string_lossy();
    let scheme = text.split_once("://").map(|(scheme, _)| scheme).unwrap_or_default();
    !scheme.is_empty() && scheme.bytes().all(|byte| byte.is_ascii_alphanumeric())
}

/// A path as it is, or a URL without its credentials.
pub fn display_name(given: &Path) -> PathBuf {
    if !is_url(given) {
        return given.into();
    }
    let address = |url: RemoteUrl| url.address(url.names.len()).into();
    RemoteUrl::parse(given.as_os_str()).map_or_else(|_| "the URL".into(), address)
}

/// Whether requests for this source may carry a password, a token or a signature.
pub fn has_credentials(given: &Path) -> bool {
    is_url(given) && RemoteUrl::parse(given.as_os_str()).is_ok_and(|url| url.has_credentials())
}

impl Locator {
    pub fn new(settings: RemoteSettings, cache: &Arc<Cache>) -> Self {
        Self { settings, cache: cache.clone(), network: OnceLock::new() }
    }

    /// The directory or the CDF that all of `given` names.
    pub fn archive(&self, given: &Path, bounds: Bounds) -> Result<Archive> {
        if !is_url(given) {
            return Archive::local(given, bounds);
        }
        let url = RemoteUrl::parse(given.as_os_str())?;
        let last = url.names.last();
        let kinds: &[_] = match last {
            _ if url.ends_with_slash && !last.is_some_and(|name| is_cdf_name(name)) => {
                &[FileKind::Directory]
            }
            Some(name) if is_cdf_name(name) => &[FileKind::File, FileKind::Directory],
            _ => &[FileKind::Directory, FileKind::File],
        };
        self.connect(&url, url.names.len(), kinds, bounds)
    }

    /// The directory or the CDF that a URL begins with, and the names after it.
    pub fn locate_url(&self, given: &Path) -> Result<Location> {
        let (url, bounds) = (RemoteUrl::parse(given.as_os_str())?, Bounds::default());
        let is_view = |name: &OsStr| name.as_encoded_bytes().starts_with(b"@");
        let Some(end) = url.names.iter().position(|name| is_view(name) || is_cdf_name(name)) else {
            return Ok(Location { archive: self.archive(given, bounds)?, names: Vec::new() });
        };
        let (count, kinds): (_, &[_]) = match is_view(&url.names[end]) {
            true => (end, &[FileKind::Directory]),
            false => (end + 1, &[FileKind::File, FileKind::Directory]),
        };
        let archive = self.connect(&url, count, kinds, bounds)?;
        Ok(Location { archive, names: url.names[count..].into() })
    }

    /// The archive at a URL's first `count` names. Only the server can tell what kind of thing
    /// that is, so a second kind is tried if it has nothing of the first.
    fn connect(
        &self,
        url: &RemoteUrl,
        count: usize,
        kinds: &[FileKind],
        bounds: Bounds,
    ) -> Result<Archive> {
        let make = || Network::new(&self.settings, &self.cache, bounds.mount_point.as_deref());
        let network = self.network.get_or_init(make).as_ref().map_err(Error::clone)?;
        let root = url.path(count);
        let store = network.connect(url, &root, kinds[0]).or_else(|error| match kinds.get(1) {
            Some(&other) if error.is_missing() || self.settings.offline => {
                network.connect(url, &root, other).or(Err(error))
            }
            _ => Err(error),
        });
        Ok(Archive::new(store.about(url.address(count))?, root, bounds))
    }
}

/// The longest start of a path that is a directory or a CDF, and the names after it.
pub fn split_local(path: &Path) -> (&Path, Vec<OsString>) {
    let is_source = |start: &&Path| {
        let may_be_cdf = *start == path || start.file_name().is_some_and(is_cdf_name);
        start.is_dir() || start.is_file() && may_be_cdf
    };
    let source = path.ancestors().find(is_source);
    let rest = source.and_then(|source| path.strip_prefix(source).ok()).unwrap_or(path);
    (source.unwrap_or(Path::new(".")), rest.iter().map(OsString::from).collect())
}

/// The real path, also of a mount point that is dead or whose last parts are missing.
pub fn real_path(path: &Path) -> Result<PathBuf> {
    let path = std::path::absolute(path).about(path.display())?;
    if let Ok(real) = path.canonicalize() {
        return Ok(real);
    }
    match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) => Ok(real_path(parent)?.join(name)),
        _ => path.canonicalize().about(path.display()),
    }
}

pub fn directory_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
