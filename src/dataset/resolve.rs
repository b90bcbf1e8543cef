//! From a CDF or a merge, and a path of views, to the dataset that they show now.

use std::ffi::OsStr;
use std::sync::Arc;

use super::masters::{self, MasterChoice};
use super::merge::{self, Merge};
use super::views::grid::{Bins, Grid, Method};
use super::{Dataset, Mask, Sources, TimeRange, ViewPath, Warning};
use crate::base::{Result, ensure};
use crate::file::Snapshot;
use crate::store::{Caller, ResolvedPath};
use crate::time::DAY;

/// How far beyond its range `@linear` looks for files.
const MAX_MARGIN: i64 = 400 * DAY;
/// The steps beyond a time that can decide its value: up to 2.5 to a neighbour, and 8 more that
/// tell a gap.
const STEPS_IN_MARGIN: u64 = 12;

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
pub fn resolve(sources: Sources, base: Base, path: &ViewPath) -> Result<Arc<Dataset>> {
    if let Some((grid, range)) = path.grid.zip(path.range) {
        // Too many bins are refused before any file is opened.
        Bins::new(grid, range, None)?;
    }
    let opened = match base {
        Base::Cdf { file, directory, name } => {
            OpenedBase::Cdf(viewable(sources, file)?, masters::for_cdf(sources, directory, name)?)
        }
        Base::Merge { directory, name } => {
            let current = |range| merge::current(sources, directory, name, range);
            OpenedBase::Merge(match path.grid.zip(path.range).filter(|_| path.is_linear()) {
                Some((grid, range)) => with_neighbours(current, grid, range)?,
                None => current(path.range)?,
            })
        }
    };
    opened.view(sources, path)
}

/// The merge of a range, and of the files around it that `@linear` may take a value from.
fn with_neighbours(
    current: impl Fn(Option<TimeRange>) -> Result<Arc<Merge>>,
    grid: Grid,
    range: TimeRange,
) -> Result<Arc<Merge>> {
    // The middle of a bin may lie outside the range.
    let (range, mut margin) = (range.widened(grid.step / 2), 0);
    loop {
        let merge = current(Some(range.widened(margin)))?;
        let needed = match merge.coarsest_step() {
            Some(step) => step.saturating_mul(STEPS_IN_MARGIN).min(MAX_MARGIN as u64) as i64,
            None => (4 * margin).max(DAY / 4),
        };
        if needed <= margin || margin == MAX_MARGIN {
            return Ok(merge);
        }
        margin = needed.max(2 * margin).min(MAX_MARGIN);
    }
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
    fn view(&self, sources: Sources, path: &ViewPath) -> Result<Arc<Dataset>> {
        let id = match self {
            Self::Cdf(own, choice) => own.id.with(choice.id(Snapshot::id)).with(path),
            Self::Merge(merge) => merge.id.with(path),
        };
        sources.metadata().get_or_make(id.with(sources.caller), || {
            let mut view = self.in_range(sources.caller, path, path.mask)?;
            if !path.conditions.is_empty() {
                let unmasked = match path.mask {
                    Mask::None => view.clone(),
                    _ => self.in_range(sources.caller, path, Mask::None)?,
                };
                view = view.filtered(&unmasked, &path.conditions)?;
            }
            if let Some(grid) = path.grid {
                let range = path.range.unwrap_or(TimeRange::ALL);
                view = view.on_grid(sources.files.cache(), grid, range)?;
            }
            if path.unix {
                view = view.with_unix_times();
            }
            if path.mask == Mask::Invalid {
                let grid = path.grid.map(|grid| Grid { method: Method::Count, ..grid });
                let counted = ViewPath { grid, ..path.clone() };
                view.counts =
                    (counted != *path).then(|| self.view(sources, &counted)).transpose()?;
                let unlimited = ViewPath { mask: Mask::Fill, ..counted };
                view.without_limits = Some(self.view(sources, &unlimited)?);
            }
            let version = match self {
                Self::Cdf(own, choice) => own.version.with(choice.id(Snapshot::version)),
                Self::Merge(merge) => merge.version,
            };
            (view.id, view.version) = (id, version.with(path));
            Ok(view)
        })
    }

    /// The records that the rest of a path starts from. A grid finds those of its range by itself,
    /// and `@linear` needs some beyond it.
    fn in_range(&self, caller: &Caller, path: &ViewPath, mask: Mask) -> Result<Dataset> {
        let view = self.masked(caller, path, mask)?;
        let is_left_to_grid = path.is_linear() || path.grid.is_some() && path.conditions.is_empty();
        match path.range {
            Some(range) if !is_left_to_grid => view.in_range(range),
            _ => Ok(view),
        }
    }

    /// The files, each under a mask, as one dataset.
    fn masked(&self, caller: &Caller, path: &ViewPath, mask: Mask) -> Result<Dataset> {
        let (own, choice) = match self {
            Self::Cdf(own, choice) => (own, choice),
            Self::Merge(merge) => return merge.dataset(mask, path.strictness),
        };
        let mut view = own.as_view(caller, choice.master.as_deref());
        if path.needs_axes() {
            view = view.fitted_to_axes();
        }
        view = view.masked(mask);
        view.schema.warnings.extend(choice.warnings.iter().cloned().map(Warning::from));
        view.lack(&choice.unreadable, path.strictness);
        Ok(view)
    }
}
