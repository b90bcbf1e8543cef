//! A site as a [`Store`]. It is read-only, and the same for every caller.
//!
//! Names come from listings alone, and a file is not requested until it is opened, so `ls -l` costs
//! one request. A `stat` therefore has no size.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant, SystemTime};

use nix::unistd::{getegid, geteuid};

use super::file::{RemoteFile, SiteFiles};
use super::html::NO_INDEX;
use super::key::CacheKey;
use super::limits;
use super::listing::RemoteListing;

use super::version::ObjectVersion;
use crate::base::{Error, Result, ensure, error};
use crate::store::caller::Caller;
use crate::store::cdf_name::is_cdf_name;
use crate::store::interface::{DirEntry, FailedRequest, Locality, Store, StoreFile};
use crate::store::stat::{FileId, FileKind, Ownership, Stamp, Stat, Timestamp};
use crate::store::watch::Watch;

/// A directory whose listing equals those of this many directories above it is a link to itself.
const MAX_REPEATED_LISTINGS: usize = 4;

/// A merge's new walk costs no request before its listings expire, but it does cost time.
const WALK_TTL: Duration = Duration::from_secs(1);

pub struct RemoteStore {
    files: Arc<SiteFiles>,

    /// Nothing above it is ever listed.
    root: PathBuf,
    root_kind: FileKind,
    /// Stands for the times that only a request would tell.
    started: Timestamp,
}

impl RemoteStore {
    /// Fails unless the server has a file or directory, as `root_kind` says, at `root`.
    pub fn connect(files: Arc<SiteFiles>, root: PathBuf, root_kind: FileKind) -> Result<Self> {
        let seconds = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() as i64;
        let started = Timestamp { seconds, nanoseconds: 0 };
        let store = Self { files, root, root_kind, started };
        let (files, root) = (&store.files, &store.root);
        if root_kind == FileKind::Directory {
            files.cache.invalidate::<RemoteListing>(store.listing_key(root));
            files.cache.current(store.listing_key(root), |_| store.fetch_listing(root, None))?;
        } else {
            files.cache.invalidate::<ObjectVersion>(files.key(root));
            files.version(root)?;
        }
        Ok(store)
    }

    fn listing_key(&self, directory: &Path) -> CacheKey {
        self.files.site.id().with("listing").with(directory.as_os_str().as_encoded_bytes())
    }

    fn listing(&self, directory: &Path) -> Result<Arc<RemoteListing>> {
        let key = self.listing_key(directory);
        let listing = self.files.cache.current(key, |old| {
            let new = self.fetch_listing(directory, old)?;
            if old.is_some_and(|old| *old != new) {
                self.files.generation.fetch_add(1, SeqCst);
            }
            Ok(new)
        });
        listing.map_err(|error| self.explain_missing(directory, error))
    }

    fn fetch_listing(
        &self,
        directory: &Path,
        old: Option<&RemoteListing>,
    ) -> Result<RemoteListing> {
        let (depth, max) = (self.parents(directory).count(), limits::MAX_DEPTH);
        ensure!(depth <= max, Io, "it lies deeper than the limit of {max} directories");
        let Some(listing) = self.files.site.list(&self.files.retrier, directory)? else {
            return self.listing_of_documents(directory, old);
        };
        let above = self.parents(directory).map(|parent| self.cached_listing(parent));
        let repeats = above.take_while(|above| above.as_deref() == Some(&listing)).count();
        ensure!(repeats < MAX_REPEATED_LISTINGS, Io, "the directory contains itself without end");
        Ok(listing)
    }

    /// A page of documents is an empty directory. But if it has taken the place of data, or of the
    /// index above it too, it is the notice of an outage.
    fn listing_of_documents(
        &self,
        directory: &Path,
        old: Option<&RemoteListing>,
    ) -> Result<RemoteListing> {
        let address = self.address(&directory.join(""));
        if let Some(parent) = self.parents(directory).next()
            && !old.is_some_and(RemoteListing::has_cdf_or_directory)
            && self.files.site.list(&self.files.retrier, parent)?.is_some()
        {
            tracing::warn!("{address}: it is a web page and no index, so it is shown as empty");
            return Ok(RemoteListing::default());
        }
        Err(self.files.retrier.note_failure(&address, error!(Io, "{NO_INDEX}").into()))
    }

    /// The directories above a path, up to the root.
    fn parents<'a>(&self, path: &'a Path) -> impl Iterator<Item = &'a Path> {
        path.ancestors().skip(1).take_while(|parent| parent.starts_with(&self.root))
    }

    fn cached_listing(&self, directory: &Path) -> Option<Arc<RemoteListing>> {
        self.files.cache.get_stale(self.listing_key(directory))
    }

    /// What a listing of any age says that a path is.
    fn cached_kind(&self, path: &Path) -> Option<FileKind> {
        let parent = self.parents(path).next()?;
        self.cached_listing(parent)?.kind_of(path.file_name()?)
    }

    fn current_kind(&self, parent: &Path, path: &Path) -> Result<Option<FileKind>> {
        Ok(self.listing(parent)?.kind_of(path.file_name().unwrap_or_default()))
    }

    /// A name that is known costs no request. If it has gone, opening or listing it will tell.
    fn listed_kind(&self, parent: &Path, path: &Path) -> Result<FileKind> {
        let kind = match self.cached_kind(path) {
            Some(kind) => Some(kind),
            None => self.current_kind(parent, path)?,
        };
        kind.ok_or_else(Error::missing)
    }

    /// Whoever lists a directory or opens a CDF has found it earlier. If it is missing now, it must
    /// not pass for one that never was, or a merge would be short.
    fn explain_missing(&self, path: &Path, error: Error) -> Error {
        if !error.is_missing() || !path.starts_with(&self.root) {
            return error;
        }
        let kind = self.cached_kind(path);
        let explained = match self.parents(path).next() {
            None => error!(Io, "{error}"),
            Some(parent) => {
                if kind.is_some() {
                    self.files.cache.invalidate::<RemoteListing>(self.listing_key(parent));
                }
                match self.current_kind(parent, path) {
                    Ok(Some(_)) => error!(Io, "it is listed, but {error}"),
                    Ok(None) => error!(Stale, "it has gone from the server"),
                    Err(error) => error,
                }
            }
        };
        let path = if kind == Some(FileKind::Directory) { &path.join("") } else { path };
        self.files.retrier.note_failure(&self.address(path), explained.into())
    }

    fn version(&self, path: &Path) -> Result<Arc<ObjectVersion>> {
        if let Some(parent) = self.parents(path).next() {
            let is_file = self.listed_kind(parent, path)? == FileKind::File;
            ensure!(is_file, NotFound, "not a regular file");
        }
        self.files.version(path)
    }

    fn stat_of(&self, path: &Path, kind: FileKind) -> Stat {
        let mode = if kind == FileKind::Directory { 0o755 } else { 0o644 };
        Stat {
            kind,
            id: FileId {
                device: self.files.site.id().short(),
                inode: self.files.key(path).short(),
            },
            ownership: Ownership {
                mode,
                uid: geteuid().as_raw(),
                gid: getegid().as_raw(),
                links: 1,
            },
            modified: self.started,
            stamp: None,
        }
    }

    fn stat_of_version(&self, path: &Path, version: &ObjectVersion) -> Stat {
        let dated = |seconds| Timestamp { seconds: seconds as i64, nanoseconds: 0 };
        let modified = version.modified.map_or(self.started, dated);
        let stamp = Stamp { size: version.size, changed: modified, tag: version.id().short() };
        Stat { modified, stamp: Some(stamp), ..self.stat_of(path, FileKind::File) }
    }
}

impl Store for RemoteStore {
    fn is_remote(&self) -> bool {
        true
    }

    fn address(&self, path: &Path) -> String {
        self.files.site.address(path)
    }

    fn stat(&self, caller: &Caller, path: &Path) -> Result<Stat> {
        if path == self.root {
            return Ok(self.stat_of(path, self.root_kind));
        }
        if self.root.starts_with(path) {
            return Ok(self.stat_of(path, FileKind::Directory));
        }
        // Beside a CDF that is the whole source lie the other files of a multi-file one.
        let Some(parent) = self.parents(path).next() else {
            return self.open(caller, path)?.stat();
        };
        Ok(self.stat_of(path, self.listed_kind(parent, path)?))
    }

    fn list(&self, _: &Caller, directory: &Path) -> Result<Vec<DirEntry>> {
        Ok(self.listing(directory)?.names())
    }

    fn open(&self, _: &Caller, path: &Path) -> Result<Arc<dyn StoreFile>> {
        let version = self.version(path).map_err(|error| {
            // Other files, such as a journal, are opened to see whether they exist.
            let is_cdf = path.file_name().is_some_and(is_cdf_name);
            let was_found = is_cdf || self.cached_kind(path).is_some();
            if was_found { self.explain_missing(path, error) } else { error }
        })?;
        let stat = self.stat_of_version(path, &version);
        Ok(Arc::new(RemoteFile::new(self.files.clone(), path, version, stat)))
    }

    fn locality(&self, _: &Path, _: &Stat) -> Locality {
        Locality::Network
    }

    fn failed_requests(&self) -> Vec<FailedRequest> {
        self.files.retrier.failures()
    }

    fn watch(&self) -> Box<dyn Watch> {
        let ttl = self.files.cache.ttl.unwrap_or(Duration::MAX).min(WALK_TTL);
        let (files, generation) = (self.files.clone(), self.files.generation.load(SeqCst));
        Box::new(GenerationWatch { files, generation, expires_at: Instant::now() + ttl })
    }
}

/// A merge may be at work on an older listing. It must start again, and not go on without a file.
struct GenerationWatch {
    files: Arc<SiteFiles>,
    generation: u64,
    expires_at: Instant,
}

impl Watch for GenerationWatch {
    fn is_current(&self) -> bool {
        Instant::now() < self.expires_at && self.files.generation.load(SeqCst) == self.generation
    }
}
