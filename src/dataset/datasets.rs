//! From a CDF or a merge, and a path of views, to the dataset that they show. It needs no mount.

use std::ffi::OsString;
use std::sync::Arc;

use super::masters::MasterChoice;
use super::merge::{Merge, Merges};
use super::schema::Mask;
use super::values::Dataset;
use super::view_path::ViewPath;
use super::warning::Warning;
use crate::base::{Id, Memo, Result, ensure};
use crate::file::{Files, Version};
use crate::store::{Archive, Caller, Found, Stat};

/// What the datasets that are remembered may weigh together.
const BUDGET: u64 = 12 << 20;

/// What views are laid over.
pub enum Base {
    /// `directory` and `name` say where its master may lie. A lone CDF has no directory.
    Cdf { file: Found, directory: Option<Found>, name: OsString },
    /// The dataset of this name below a directory.
    Merge { directory: Found, name: String },
}

/// The files of a [`Base`] as they are now.
enum Source {
    Cdf(Arc<Dataset>, MasterChoice),
    Merge(Arc<Merge>),
}

impl Source {
    fn id(&self) -> Id {
        match self {
            Self::Cdf(own, choice) => own.id.with(choice.id()),
            Self::Merge(merge) => merge.id,
        }
    }

    /// The files, each under the path's mask, as one dataset.
    fn masked(&self, caller: &Caller, path: ViewPath) -> Result<Dataset> {
        let (own, choice) = match self {
            Self::Cdf(own, choice) => (own, choice),
            Self::Merge(merge) => return merge.dataset(path.mask, path.strictness),
        };
        let mut view = own.as_view(caller, choice.master.as_deref());
        if path.range.is_some() {
            view = view.fitted_to_axes();
        }
        view = view.masked(path.mask);
        view.schema.warnings.extend(choice.warnings.iter().cloned().map(Warning::from));
        view.lack(&choice.unreadable, path.strictness);
        Ok(view)
    }
}

pub struct Resolved {
    pub dataset: Arc<Dataset>,
    /// Of the CDF, or of a merge's newest file, or else of the merge's directory.
    pub stat: Stat,
}

pub struct Datasets {
    files: Arc<Files>,
    archive: Archive,
    pub merges: Merges,
    /// Each is made for one caller, who is part of its key.
    remembered: Memo<Id, Arc<Dataset>>,
}

impl Datasets {
    pub fn new(files: &Arc<Files>, archive: &Archive, masters: Option<Archive>) -> Self {
        Self {
            files: files.clone(),
            archive: archive.clone(),
            merges: Merges::new(files.clone(), masters),
            remembered: Memo::new(BUDGET),
        }
    }

    /// What a CDF's own directory shows.
    pub fn of_version(&self, caller: &Caller, version: &Arc<Version>) -> Result<Arc<Dataset>> {
        self.remember(caller, version.id(), || Dataset::of(caller, version))
    }

    /// The base as it is now, seen through the views of a path. Even an empty path gives a view,
    /// which differs from a CDF's own directory in that a master applies.
    pub fn resolve(&self, caller: &Caller, base: &Base, path: ViewPath) -> Result<Resolved> {
        let (source, stat) = self.source(caller, base, path)?;
        Ok(Resolved { dataset: self.view(caller, &source, path)?, stat })
    }

    fn view(&self, caller: &Caller, source: &Source, path: ViewPath) -> Result<Arc<Dataset>> {
        self.remember(caller, source.id().with(path), || {
            let mut view = source.masked(caller, path)?;
            if let Some(range) = path.range {
                view = view.in_range(range)?;
            }
            if path.unix {
                view = view.with_unix_times();
            }
            if path.mask == Mask::Invalid {
                let unlimited = ViewPath { mask: Mask::Fill, ..path };
                view.without_limits = Some(self.view(caller, source, unlimited)?);
            }
            Ok(view)
        })
    }

    /// The view with this id, if it was resolved lately. Its sources are not looked at again.
    pub fn recall(&self, caller: &Caller, id: Id) -> Option<Arc<Dataset>> {
        self.remembered.get(&id.with(caller))
    }

    /// Fails for a CDF that cannot be read, and not with ENOENT, which Zarr takes for fill.
    pub fn readable(&self, caller: &Caller, file: &Found) -> Result<Arc<Dataset>> {
        let version = self.files.open_found(caller, file);
        let dataset = version.and_then(|version| self.of_version(caller, &version));
        if let Err(error) = &dataset {
            ensure!(!error.is_damage(), Damaged, "what cannot be read has no views: {error}");
        }
        dataset
    }

    fn source(&self, caller: &Caller, base: &Base, path: ViewPath) -> Result<(Source, Stat)> {
        match base {
            Base::Cdf { file, directory, name } => {
                let own = self.readable(caller, file)?;
                let masters = &self.merges.masters;
                let choice = masters.for_cdf(caller, &self.archive, directory.as_ref(), name)?;
                Ok((Source::Cdf(own, choice), file.stat))
            }
            Base::Merge { directory, name } => {
                let merge =
                    self.merges.merge(caller, &self.archive, directory, name, path.range)?;
                let stat = merge.stat().unwrap_or(directory.stat);
                Ok((Source::Merge(merge), stat))
            }
        }
    }

    /// Gives the dataset the id, so that [`Self::recall`] finds it.
    fn remember(
        &self,
        caller: &Caller,
        id: Id,
        make: impl FnOnce() -> Result<Dataset>,
    ) -> Result<Arc<Dataset>> {
        self.remembered.get_or_make(id.with(caller), || {
            let mut dataset = make()?;
            dataset.id = id;
            Ok(weighed(Arc::new(dataset)))
        })
    }
}

/// However big, a merge and the views over it must not evict one another.
fn weighed(dataset: Arc<Dataset>) -> (Arc<Dataset>, u64) {
    let weight = dataset.weight().min(BUDGET / 8);
    (dataset, weight)
}
