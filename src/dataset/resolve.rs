//! From a CDF or a merge, and a path of views, to the dataset that they show now.

use std::ffi::OsStr;
use std::sync::Arc;

use super::masters::{self, MasterChoice};
use super::merge::{self, Merge};
use super::{Dataset, Mask, Sources, ViewPath, Warning};
use crate::base::{Result, ensure};
use crate::file::Snapshot;
use crate::store::{Caller, ResolvedPath};

/// What views are laid over.
#[derive(Clone, Copy)]
pub enum Base<'a> {
    /// `directory` and `name` say where its master may lie. A lone CDF has no directory.
    Cdf { file: &'a ResolvedPath, directory: Option<&'a ResolvedPath>, name: &'a OsStr },
    /// The dataset of this name below a directory.
    Merge { directory: &'a ResolvedPath, name: &'a str },
}

/// The files of a [`Base`] as they are now.
enum OpenedBase {
    Cdf(Arc<Dataset>, MasterChoice),
    Merge(Arc<Merge>),
}

/// Even an empty path gives a view, which differs from a CDF's own directory in that a master
/// applies.
pub fn resolve(sources: Sources, base: Base, path: ViewPath) -> Result<Arc<Dataset>> {
    let opened = match base {
        Base::Cdf { file, directory, name } => {
            OpenedBase::Cdf(viewable(sources, file)?, masters::for_cdf(sources, directory, name)?)
        }
        Base::Merge { directory, name } => {
            OpenedBase::Merge(merge::current(sources, directory, name, path.range)?)
        }
    };
    opened.view(sources, path)
}

/// Fails for a CDF that cannot be read, and not with ENOENT, which Zarr takes for fill.
pub fn viewable(sources: Sources, file: &ResolvedPath) -> Result<Arc<Dataset>> {
    let snapshot = sources.files.open_resolved(sources.caller, file);
    let dataset = snapshot.and_then(|snapshot| Dataset::of(sources.caller, &snapshot));
    if let Err(error) = &dataset {
        ensure!(!error.is_damage(), Damaged, "what cannot be read has no views: {error}");
    }
    dataset
}

impl OpenedBase {
    fn view(&self, sources: Sources, path: ViewPath) -> Result<Arc<Dataset>> {
        let id = match self {
            Self::Cdf(own, choice) => own.id.with(choice.id(Snapshot::id)).with(path),
            Self::Merge(merge) => merge.id.with(path),
        };
        sources.metadata().get_or_make(id.with(sources.caller), || {
            let mut view = self.masked(sources.caller, path)?;
            if let Some(range) = path.range {
                view = view.in_range(range)?;
            }
            if path.unix {
                view = view.with_unix_times();
            }
            if path.mask == Mask::Invalid {
                let unlimited = ViewPath { mask: Mask::Fill, ..path };
                view.without_limits = Some(self.view(sources, unlimited)?);
            }
            let version = match self {
                Self::Cdf(own, choice) => own.version.with(choice.id(Snapshot::version)),
                Self::Merge(merge) => merge.version,
            };
            (view.id, view.version) = (id, version.with(path));
            Ok(view)
        })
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
