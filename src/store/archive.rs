//! The directories and CDFs below SOURCE, with symbolic links resolved. No CDF is opened here.
//!
//! Links are followed one name at a time and not by the kernel, which would walk into our own mount
//! and wait for us.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use super::caller::Caller;
use super::cdf_name::is_cdf_name;
use super::interface::{DirEntry, Rights, Store};
use super::stat::{FileId, FileKind, Stat};
use super::{LocalStore, NameSet};
use crate::base::{Context, Result, ensure};

/// As many as the kernel follows.
const MAX_LINKS: u32 = 40;

#[derive(Clone)]
pub struct Archive {
    pub store: Arc<dyn Store>,
    /// A real path.
    pub root: PathBuf,
    pub bounds: Bounds,
    /// The only CDFs that listings show, if not all.
    pub only: Option<Arc<NameSet>>,
}

/// Where symbolic links may not lead.
#[derive(Clone, Default)]
pub struct Bounds {
    /// Looking there would be waiting for ourselves.
    pub mount_point: Option<PathBuf>,
    /// Whether links must stay below the root.
    pub confined: bool,
}

/// A directory or a CDF.
#[derive(Clone)]
pub struct ResolvedPath {
    pub store: Arc<dyn Store>,
    /// The real path, without links.
    pub path: PathBuf,
    pub stat: Stat,
    /// Each directory on the way here, and this one.
    trail: Vec<FileId>,
}

impl Archive {
    pub fn new(store: Arc<dyn Store>, root: PathBuf, bounds: Bounds) -> Self {
        Self { store, root, bounds, only: None }
    }

    /// A directory or a CDF of this host.
    pub fn local(source: &Path, bounds: Bounds) -> Result<Self> {
        let root = source.canonicalize().about(source.display())?;
        let is_usable = root.is_dir() || root.is_file();
        ensure!(is_usable, Invalid, "{}: neither a directory nor a CDF", source.display());
        Ok(Self::new(Arc::new(LocalStore), root, bounds))
    }

    /// A whole store, in which links may lead anywhere.
    pub fn anywhere(store: &Arc<dyn Store>) -> Self {
        Self::new(store.clone(), "/".into(), Bounds::default())
    }

    /// An absolute path without its links.
    pub fn real_path(&self, caller: &Caller, path: &Path) -> Result<PathBuf> {
        self.resolve(caller, Path::new("/"), path, &mut { MAX_LINKS })
    }

    /// The root as users know it, without any credentials.
    pub fn address(&self) -> String {
        self.store.address(&self.root)
    }

    /// The root, unless it lies in a store of another kind than this host's files.
    pub fn local_root(&self) -> Option<&Path> {
        (!self.store.is_remote()).then_some(&self.root)
    }

    pub fn top(&self, caller: &Caller) -> Result<ResolvedPath> {
        let stat = self.store.stat(caller, &self.root)?;
        Ok(ResolvedPath {
            store: self.store.clone(),
            path: self.root.clone(),
            stat,
            trail: vec![stat.id],
        })
    }

    pub fn child(
        &self,
        caller: &Caller,
        directory: &ResolvedPath,
        name: &OsStr,
    ) -> Result<ResolvedPath> {
        let mut path = directory.path.join(name);
        let mut stat = self.stat(caller, &path)?;
        if stat.kind == FileKind::Link {
            path = self.resolve(caller, &directory.path, Path::new(name), &mut { MAX_LINKS })?;
            let is_allowed = !self.bounds.confined || path.starts_with(&self.root);
            ensure!(is_allowed, NotFound, "the link leads out of the source");
            stat = self.stat(caller, &path)?;
        }
        let mut trail = Vec::new();
        if stat.is_directory() {
            let loops = directory.trail.contains(&stat.id);
            ensure!(!loops, NotFound, "the link leads back to a directory above");
            trail = [&directory.trail[..], &[stat.id]].concat();
        } else {
            let is_cdf = stat.kind == FileKind::File && is_cdf_name(name);
            ensure!(is_cdf, NotFound, "neither a directory nor a CDF");
        }
        Ok(ResolvedPath { store: self.store.clone(), path, stat, trail })
    }

    fn stat(&self, caller: &Caller, path: &Path) -> Result<Stat> {
        let is_own = self.bounds.mount_point.as_deref() == Some(path);
        ensure!(!is_own, NotFound, "it leads into the mount itself");
        self.store.stat(caller, path)
    }

    /// Like `realpath`, but never steps into our own mount.
    fn resolve(
        &self,
        caller: &Caller,
        start: &Path,
        path: &Path,
        links_left: &mut u32,
    ) -> Result<PathBuf> {
        let mut real = start.to_path_buf();
        for component in path.components() {
            match component {
                Component::CurDir => {}
                Component::ParentDir => drop(real.pop()),
                Component::RootDir | Component::Prefix(_) => real.push(component),
                Component::Normal(name) => {
                    let next = real.join(name);
                    if self.stat(caller, &next)?.kind != FileKind::Link {
                        real = next;
                        continue;
                    }
                    ensure!(*links_left > 0, NotFound, "too many levels of links");
                    *links_left -= 1;
                    let target = self.store.read_link(caller, &next)?;
                    real = self.resolve(caller, &real, &target, links_left)?;
                }
            }
        }
        Ok(real)
    }

    pub fn check_listable(&self, caller: &Caller, directory: &ResolvedPath) -> Result<()> {
        self.store.check_rights(caller, &directory.path, Rights::R_OK)
    }

    /// The entries that may be directories or CDFs.
    pub fn names(&self, caller: &Caller, directory: &ResolvedPath) -> Result<Vec<DirEntry>> {
        let mut names = self.store.list(caller, &directory.path)?;
        names.retain(|entry| entry.kind != Some(FileKind::File) || is_cdf_name(&entry.name));
        if let Some(only) = &self.only {
            let is_cdf = |entry: &DirEntry| {
                entry.kind != Some(FileKind::Directory) && is_cdf_name(&entry.name)
            };
            names.retain(|entry| !is_cdf(entry) || only.contains(&entry.name));
        }
        Ok(names)
    }

    /// The CDFs at any depth, each by its path below `top` and with its real path. After them come
    /// the directories and CDFs that could not be listed or resolved.
    pub fn scan(&self, caller: &Caller, top: &ResolvedPath) -> Vec<(PathBuf, Result<PathBuf>)> {
        let mut scan = Vec::new();
        // Links can lead to one directory in ways that multiply.
        let mut seen = HashSet::new();
        let mut pending = vec![(PathBuf::new(), top.clone())];
        while let Some((below, directory)) = pending.pop() {
            let names = self.names(caller, &directory).unwrap_or_else(|error| {
                scan.push((below.clone(), Err(error)));
                Vec::new()
            });
            for DirEntry { name, kind } in names {
                if kind == Some(FileKind::File) {
                    scan.push((below.join(&name), Ok(directory.path.join(&name))));
                    continue;
                }
                let is_cdf = is_cdf_name(&name);
                match self.child(caller, &directory, &name) {
                    Ok(found) if found.stat.is_directory() => {
                        if seen.insert(found.path.clone()) {
                            pending.push((below.join(name), found));
                        }
                    }
                    Ok(found) if is_cdf => scan.push((below.join(name), Ok(found.path))),
                    Ok(_) => {}
                    Err(error) if !is_cdf && (error.is_unreachable() || error.leads_nowhere()) => {}
                    Err(error) => scan.push((below.join(name), Err(error))),
                }
            }
        }
        scan.sort_by_cached_key(|(below, real)| (real.is_err(), below.as_os_str().to_owned()));
        scan
    }
}
