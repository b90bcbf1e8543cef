//! A directory of the tree as it is now: the directories in it, and the dataset that it shows.
//!
//! Stepping into a merge or one of its views opens no CDF, so that a range further on can choose
//! which to open.

use std::ffi::{OsStr, OsString};
use std::sync::Arc;

use super::Reader;
use super::address::{Address, AddressKind, View, asks_for_view};
use super::source_names::{shown_name, source_name};
use crate::base::{Result, ensure, error};
use crate::catalogue::walk::{Catalogue, Scope};
use crate::dataset::{self, Base, Dataset, Sources, merge, stems};
use crate::file::Snapshot;
use crate::formats::zarr::ZarrStore;
use crate::formats::{Folder, Format, flat};
use crate::store::{Caller, NameSet, ResolvedPath, Stat};
use std::path::Path;

#[derive(Clone)]
pub struct Directory {
    pub reader: Arc<Reader>,
    pub caller: Caller,
    pub address: Address,
    /// The directory or the CDF that it is, or is a view of.
    pub source: ResolvedPath,
    /// The directory that `source` was found in.
    parent: Option<ResolvedPath>,
}

/// The files of a CDF or a view.
pub struct Contents {
    pub folder: Folder,
    /// Whose owner, mode and time they show.
    pub stat: Stat,
    /// For the own directory of a CDF that can be read.
    pub snapshot: Option<Arc<Snapshot>>,
}

/// The mode of a directory, or of the one that a CDF shows as: who may read it may enter it.
pub fn shown_mode(stat: &Stat) -> u16 {
    let mode = stat.ownership.mode;
    if stat.is_directory() { mode } else { mode & 0o666 | (mode & 0o444) >> 2 }
}

/// The store of a dataset, which works its metadata out once for as long as it is cached.
pub fn zarr_store(reader: &Reader, caller: &Caller, dataset: Arc<Dataset>) -> Arc<ZarrStore> {
    reader.files.cache().metadata.insert(dataset.id.with(caller), ZarrStore::new(dataset))
}

impl Directory {
    /// Follows an address with the caller's rights.
    pub fn enter(reader: &Arc<Reader>, caller: &Caller, address: &Address) -> Result<Self> {
        let (mut parent, mut source) = (None, reader.archive.top(caller)?);
        for name in &address.source {
            let child = reader.archive.child(caller, &source, name)?;
            parent = Some(std::mem::replace(&mut source, child));
        }
        let is_view_of_cdf = address.view().is_some_and(|view| view.merge.is_none());
        let has_changed_kind = is_view_of_cdf && source.stat.is_directory();
        ensure!(!has_changed_kind, Stale, "the CDF has become a directory");
        let (reader, caller, address) = (reader.clone(), caller.clone(), address.clone());
        Ok(Self { reader, caller, address, source, parent })
    }

    /// Whether it is a CDF or a view, and not a directory of the source or its `@merged`.
    pub fn has_dataset(&self) -> bool {
        self.address.view().is_some() || !self.source.stat.is_directory()
    }

    /// The directory of this name in it. `None` if only its [`Self::contents`] can have the name.
    pub fn child(&self, name: &OsStr) -> Result<Option<Self>> {
        let child = match &self.address.kind {
            AddressKind::Source if !self.has_dataset() => self.child_of_source(name)?,
            AddressKind::Merged => self.merge(name)?,
            _ if asks_for_view(name) => self.view(&name.to_string_lossy())?,
            _ => return Ok(None),
        };
        Ok(Some(child))
    }

    fn child_of_source(&self, name: &OsStr) -> Result<Self> {
        if name == "@merged" {
            return Ok(self.with_kind(AddressKind::Merged));
        }
        ensure!(
            !name.as_encoded_bytes().starts_with(b"@"),
            NotFound,
            "a directory has only the view @merged; a source's own @ is written %40"
        );
        let (name, mut child) = (source_name(name), self.clone());
        let source = self.reader.archive.child(&self.caller, &self.source, &name)?;
        child.parent = Some(std::mem::replace(&mut child.source, source));
        child.address.source.push(name);
        Ok(child)
    }

    fn merge(&self, stem: &OsStr) -> Result<Self> {
        let name = stems::name_of(stem.as_encoded_bytes()).ok();
        let Some(name) = name.and_then(|name| String::from_utf8(name).ok()) else {
            return Err(error!(NotFound, "no dataset has this name; list @merged to see them"));
        };
        merge::check_exists(self.sources(), &self.source, &name, None)?;
        Ok(self.with_kind(AddressKind::View(View { merge: Some(name), ..View::default() })))
    }

    fn view(&self, name: &str) -> Result<Self> {
        let view = self.address.view().unwrap_or(&View::default()).join(name)?;
        self.check_viewable()?;
        if let Some(merge) = &view.merge
            && self.source.store.is_remote()
        {
            merge::check_exists(self.sources(), &self.source, merge, view.path.range)?;
        }
        Ok(self.with_kind(AddressKind::View(view)))
    }

    /// The directory of an array that its Zarr store has.
    pub fn array(&self, name: &str) -> Self {
        let store = self.address.view().expect("a store is a view").clone();
        self.with_kind(AddressKind::View(View { array: Some(name.into()), ..store }))
    }

    fn with_kind(&self, kind: AddressKind) -> Self {
        let mut other = self.clone();
        other.address.kind = kind;
        other
    }

    /// Whether the caller can have views of its CDF or merge. It opens no file of a merge.
    pub fn check_viewable(&self) -> Result<()> {
        if self.source.stat.is_directory() {
            return self.reader.archive.check_listable(&self.caller, &self.source);
        }
        dataset::viewable(self.sources(), &self.source).map(drop)
    }

    /// The names in a directory of the source, or in `@merged`. Some may lead to nothing.
    pub fn names(&self) -> Result<Vec<OsString>> {
        if self.address.is_source() {
            let entries = self.reader.archive.names(&self.caller, &self.source)?;
            return Ok(entries.iter().map(|entry| shown_name(&entry.name)).collect());
        }
        let catalogue = self.catalogue()?;
        let names = catalogue.datasets.listed().map(|(name, _)| name.as_bytes());
        Ok(names.map(|name| stems::stem(name, 0, |_| false).into()).collect())
    }

    /// The datasets below a directory of the source. It opens no CDF.
    pub fn catalogue(&self) -> Result<Arc<Catalogue>> {
        self.sources().catalogue(&self.source, Scope::Everything)
    }

    /// What a CDF or a view shows now. Fails for a CDF that cannot be read.
    pub fn dataset(&self) -> Result<Arc<Dataset>> {
        ensure!(self.has_dataset(), Invalid, "a directory; `cdffs info` lists the merges below it");
        let Some(view) = self.address.view() else {
            return Dataset::of(&self.caller, &self.snapshot()?);
        };
        let base = match &view.merge {
            Some(name) => Base::Merge { directory: &self.source, name },
            None => {
                let name = self.address.source.last().map(OsString::as_os_str);
                let name = name.or(self.source.path.file_name()).unwrap_or_default();
                Base::Cdf { file: &self.source, directory: self.parent.as_ref(), name }
            }
        };
        dataset::resolve(self.sources(), base, &view.path)
    }

    /// As [`Self::dataset`], and the files that it takes to make the same one later.
    pub fn dataset_and_candidates(&self) -> Result<(Arc<Dataset>, NameSet)> {
        let mut listed = Vec::new();
        if let Some(View { merge: Some(name), path, .. }) = self.address.view() {
            listed = merge::file_names(self.sources(), &self.source, name, path.range)?;
        }
        let dataset = self.dataset()?;
        // One of these may have arrived since the listing.
        let merged = dataset.schema.sources.iter().flatten().map(|source| &source.file);
        let used =
            merged.chain(&dataset.schema.master).filter_map(|path| Path::new(path).file_name());
        let candidates = NameSet::of(listed.iter().map(OsString::as_os_str).chain(used));
        Ok((dataset, candidates))
    }

    pub fn snapshot(&self) -> Result<Arc<Snapshot>> {
        self.reader.files.open_resolved(&self.caller, &self.source)
    }

    /// The files of a CDF or a view. With a name, it may have no more than that file.
    pub fn contents(&self, only: Option<&OsStr>) -> Result<Contents> {
        if self.address.view().is_some() {
            return self.contents_of(self.dataset()?);
        }
        let (dataset, snapshot) = match self.own_dataset(only) {
            Ok((dataset, snapshot)) => (dataset, Some(snapshot)),
            Err(error) if error.is_damage() => (Arc::new(Dataset::unreadable(&error)), None),
            Err(error) => return Err(error),
        };
        Ok(Contents { folder: Folder::Flat(dataset), stat: self.source.stat, snapshot })
    }

    fn own_dataset(&self, only: Option<&OsStr>) -> Result<(Arc<Dataset>, Arc<Snapshot>)> {
        let (caller, snapshot) = (&self.caller, self.snapshot()?);
        if let Some(stem) = only.and_then(OsStr::to_str).and_then(flat::stem_in_outline) {
            let outline = snapshot.outline(caller)?;
            if let Some(dataset) = Dataset::of_one_variable(caller, &snapshot, &outline, stem) {
                return Ok((Arc::new(dataset), snapshot));
            }
        }
        Ok((Dataset::of(caller, &snapshot)?, snapshot))
    }

    /// The files that this view makes of a dataset.
    pub fn contents_of(&self, dataset: Arc<Dataset>) -> Result<Contents> {
        let view = self.address.view().expect("it is a view");
        let stat = dataset.schema.newest.unwrap_or(self.source.stat);
        let mut folder = match view.format {
            None => Folder::Flat(dataset),
            Some(Format::Csv) => Folder::Csv(dataset),
            Some(Format::Plot) => Folder::Plot(dataset),
            Some(Format::Zarr(pin)) => {
                let store = zarr_store(&self.reader, &self.caller, dataset);
                store.check_pin(pin)?;
                Folder::Zarr(store)
            }
        };
        if let Some(array) = &view.array {
            folder =
                folder.folder(array).ok_or_else(|| error!(NotFound, "the variable is gone"))?;
        }
        Ok(Contents { folder, stat, snapshot: None })
    }

    fn sources(&self) -> Sources<'_> {
        let Reader { files, archive, masters } = &*self.reader;
        Sources { caller: &self.caller, files, archive, masters: masters.as_ref() }
    }
}
