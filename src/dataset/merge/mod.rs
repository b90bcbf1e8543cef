//! `@merged`: the files of a dataset as one, by the rules in docs/merges.md.
//!
//! [`gather`] opens the files and keeps a [`summary`] of each, [`plan`] settles which records each
//! gives, [`variables`] finds each variable's common form, and [`joined`] reads it. This file keeps
//! the merges that were used last, and says whether one still holds without looking at its files.

mod assemble;
mod columns;
mod damage;
mod declarations;
mod gather;
mod joined;
mod layout;
mod member;
mod notes;
mod plan;
mod roles;
mod summary;
#[cfg(test)]
mod tests;
mod unify;
mod variables;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

pub use assemble::Merge;
use gather::{Look, Request};
use notes::{Notes, Topic};
use summary::Summaries;

use super::masters::{MasterChoice, Masters};
use super::time_range::TimeRange;
use crate::base::{Id, Memo, Result, error};
use crate::catalogue::prune::days_around;
use crate::catalogue::series::Series;
use crate::catalogue::walk::{Catalogue, Catalogues, Scope};
use crate::file::Files;
use crate::store::{Archive, Caller, Distance, Found};

/// What the merges that are kept may weigh together. However big, four of them fit.
const BUDGET: u64 = 40 << 20;
/// A merge of no more files looks at each of them every time, and so misses nothing.
const FEW_FILES: usize = 64;

pub struct Merges {
    files: Arc<Files>,
    pub masters: Masters,
    catalogues: Catalogues,
    summaries: Summaries,
    known: Memo<Id, Arc<Known>>,
}

/// A merge, and what it was made from.
struct Known {
    merged: Arc<Merge>,
    /// Of the catalogue and the master.
    basis: Id,
    /// The files that were opened. Holding their summaries spares the next merge the reading.
    looks: Vec<Look>,
    /// The places among those of the files whose changes the catalogue's watch may miss.
    unwatched: Vec<usize>,
}

/// A dataset as its names are now.
struct Basis {
    catalogue: Arc<Catalogue>,
    master: MasterChoice,
}

impl Basis {
    fn id(&self) -> Id {
        self.master.id().with(self.catalogue.serial)
    }
}

fn series_in<'a>(catalogue: &'a Catalogue, name: &str) -> Result<&'a Series> {
    catalogue.datasets.find(name).ok_or_else(|| {
        error!(
            NotFound,
            "no file below has this name before its date; list @merged to see the datasets"
        )
    })
}

impl Merges {
    /// `masters` is the directory that `--masters` names.
    pub fn new(files: Arc<Files>, masters: Option<Archive>) -> Self {
        Self {
            masters: Masters::new(files.clone(), masters),
            files,
            catalogues: Catalogues::default(),
            summaries: Summaries::default(),
            known: Memo::new(BUDGET),
        }
    }

    /// The datasets below a directory, by their files' names. It opens no CDF.
    pub fn catalogue(
        &self,
        caller: &Caller,
        archive: &Archive,
        directory: &Found,
    ) -> Result<Arc<Catalogue>> {
        self.catalogues.get(caller, archive, directory, Scope::Everything)
    }

    /// The datasets that `@merged` lists.
    pub fn names(
        &self,
        caller: &Caller,
        archive: &Archive,
        directory: &Found,
    ) -> Result<Vec<String>> {
        let catalogue = self.catalogue(caller, archive, directory)?;
        Ok(catalogue.datasets.listed().map(|(name, _)| name.into()).collect())
    }

    /// The same, or on a server only as much as a range needs.
    fn catalogue_for(
        &self,
        caller: &Caller,
        archive: &Archive,
        directory: &Found,
        range: Option<TimeRange>,
    ) -> Result<Arc<Catalogue>> {
        let scope = match range {
            Some(range) if archive.local_root().is_none() => {
                Scope::Around(days_around(&range.times()))
            }
            _ => Scope::Everything,
        };
        self.catalogues.get(caller, archive, directory, scope)
    }

    /// Opens no CDF. On a server, any name passes until a range says where to look for it.
    pub fn check_exists(
        &self,
        caller: &Caller,
        archive: &Archive,
        directory: &Found,
        name: &str,
        range: Option<TimeRange>,
    ) -> Result<()> {
        if archive.local_root().is_none() && range.is_none() {
            return Ok(());
        }
        series_in(&*self.catalogue_for(caller, archive, directory, range)?, name).map(drop)
    }

    /// A dataset as it is now. With a range, it has only the files that give records to that, but
    /// all that they give to the whole merge.
    pub fn merge(
        &self,
        caller: &Caller,
        archive: &Archive,
        directory: &Found,
        name: &str,
        range: Option<TimeRange>,
    ) -> Result<Arc<Merge>> {
        let name = name.to_lowercase();
        let find_basis = || {
            let catalogue = self.catalogue_for(caller, archive, directory, range)?;
            let first = &series_in(&catalogue, &name)?.slots[0].files[0];
            let master = self.masters.for_dataset(caller, &first.name, &catalogue)?;
            Result::<_>::Ok(Basis { catalogue, master })
        };
        let key = Id::of((caller, &directory.path, &name, range));
        // A fault while checking shows again in the making.
        let is_current = |known: &Arc<Known>| {
            find_basis().is_ok_and(|basis| self.is_current(caller, known, &basis))
        };
        let known = self.known.get_or_renew(key, is_current, |old| {
            let basis = find_basis()?;
            let known = self.make(caller, &basis, &name, range, old.as_deref())?;
            let weight = known.weight().min(BUDGET / 5);
            Ok((Arc::new(known), weight))
        })?;
        Ok(known.merged.clone())
    }

    fn is_current(&self, caller: &Caller, known: &Known, basis: &Basis) -> bool {
        let is_unchanged = |look: &Look| {
            let found = basis.catalogue.find(&look.entry);
            match (found.and_then(|found| self.files.open_found(caller, &found)), &look.outcome) {
                (Ok(now), Ok(then)) => now.id() == then.version.id(),
                (Err(now), Err(then)) => now == *then,
                _ => false,
            }
        };
        known.basis == basis.id()
            && !known.merged.is_in_doubt.load(Relaxed)
            && known.unwatched.iter().all(|&place| is_unchanged(&known.looks[place]))
    }

    fn make(
        &self,
        caller: &Caller,
        basis: &Basis,
        name: &str,
        range: Option<TimeRange>,
        old: Option<&Known>,
    ) -> Result<Known> {
        let (catalogue, times) = (&*basis.catalogue, range.map(TimeRange::times));
        let series = series_in(catalogue, name)?;
        let request = Request {
            caller,
            files: &self.files,
            summaries: &self.summaries,
            catalogue,
            series,
            master: basis.master.master.as_ref(),
            times: times.as_ref(),
        };
        let gathered = gather::gather(request)?;
        let notes = notes_on_names(request, &basis.master);
        let id = gathered.id(series).with((range, basis.master.id(), format!("{notes:?}")));
        let merged = match old.filter(|old| old.merged.id == id) {
            Some(same) => same.merged.clone(),
            None => Arc::new(Merge::new(request, id, &gathered, notes)?),
        };
        merged.is_in_doubt.store(false, Relaxed);
        let looks: Vec<Look> = gathered.looks.into_values().flatten().collect();
        let stats_all = looks.len() <= FEW_FILES || !catalogue.covers_files();
        let is_unwatched = |&place: &usize| stats_all || may_change_unseen(&looks[place]);
        let unwatched = match catalogue.distance {
            Distance::Near => (0..looks.len()).filter(is_unwatched).collect(),
            Distance::Far => Vec::new(),
        };
        Ok(Known { merged, basis: basis.id(), looks, unwatched })
    }
}

/// Whether a file can be changed by another name than the one in its directory.
fn may_change_unseen(look: &Look) -> bool {
    let Ok(summary) = &look.outcome else { return true };
    look.entry.is_link || summary.is_multi_file || summary.version.stat().ownership.links > 1
}

fn notes_on_names(request: Request, choice: &MasterChoice) -> Notes {
    let mut notes = Notes::default();
    for failure in &request.catalogue.failures {
        if failure.period.is_none_or(|period| request.needs(period)) {
            notes.lack(&failure.below, &failure.cause);
        }
    }
    for master in &choice.unreadable {
        notes.lack(&master.name, &master.cause);
    }
    let applied = choice.master.as_ref().map(|master| &master.name);
    for master in request.catalogue.datasets.masters(&request.series.dataset) {
        if applied != Some(&master.below)
            && choice.unreadable.iter().all(|file| file.name != master.below)
        {
            notes.leave_out_file(&master.below, "a master file, which does not apply".into());
        }
    }
    for warning in &choice.warnings {
        notes.warn(Topic::Dataset, warning.clone());
    }
    notes
}

impl Known {
    fn weight(&self) -> u64 {
        let summaries = self.looks.iter().filter_map(|look| look.outcome.as_ref().ok());
        self.merged.weight() + summaries.map(|summary| summary.weight()).sum::<u64>()
    }
}
