//! The merge that a directory and a name stand for now.
//!
//! It holds for as long as the catalogue's watch sees no change. Only the files that can change
//! behind a watch's back get a `stat` at each question, and so do all those of a small merge.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::Merge;
use super::gather::{MergeRequest, OpenedFile, gather};
use super::notes::{Notes, Topic};
use crate::base::{Id, Result, error};
use crate::cache::Weigh;
use crate::catalogue::prune::days_around;
use crate::catalogue::series::Series;
use crate::catalogue::walk::{Catalogue, Scope};
use crate::dataset::masters::{self, MasterChoice};
use crate::dataset::{Sources, TimeRange};
use crate::file::Snapshot;
use crate::store::ResolvedPath;
use std::ffi::OsString;

const FEW_FILES: usize = 64;

/// A merge, and what it was made from.
struct CachedMerge {
    merge: Arc<Merge>,
    catalogue: Arc<Catalogue>,
    master: Id,
    /// The files whose changes the catalogue's watch may miss.
    unwatched: Vec<OpenedFile>,
}

impl Weigh for CachedMerge {
    fn weight(&self) -> u64 {
        size_of_val(&self.unwatched[..]) as u64
    }
}

/// On a server, a range lists only the directories that it needs.
fn catalogue_for(
    sources: Sources,
    directory: &ResolvedPath,
    range: Option<TimeRange>,
) -> Result<Arc<Catalogue>> {
    let scope = match range {
        Some(range) if directory.store.is_remote() => Scope::Around(days_around(&range.times())),
        _ => Scope::Everything,
    };
    sources.catalogue(directory, scope)
}

fn series_in<'a>(catalogue: &'a Catalogue, name: &str) -> Result<&'a Series> {
    let advice = "list @merged to see the datasets";
    let missing = || error!(NotFound, "no file below has this name before its date; {advice}");
    catalogue.datasets.find(name).ok_or_else(missing)
}

/// Opens no CDF. On a server, any name passes until a range says where to look for it.
pub fn check_exists(
    sources: Sources,
    directory: &ResolvedPath,
    name: &str,
    range: Option<TimeRange>,
) -> Result<()> {
    if directory.store.is_remote() && range.is_none() {
        return Ok(());
    }
    series_in(&*catalogue_for(sources, directory, range)?, name).map(drop)
}

/// The names of all files that have a say in a merge now. Opens no CDF.
pub fn file_names(
    sources: Sources,
    directory: &ResolvedPath,
    name: &str,
    range: Option<TimeRange>,
) -> Result<Vec<OsString>> {
    let catalogue = catalogue_for(sources, directory, range)?;
    let files = catalogue.datasets.files_around(&series_in(&catalogue, name)?.dataset);
    Ok(files.map(|file| file.file_name.clone()).collect())
}

/// With a range, it has only the files that give records to that, but all that they give to the
/// whole merge.
pub fn current(
    sources: Sources,
    directory: &ResolvedPath,
    name: &str,
    range: Option<TimeRange>,
) -> Result<Arc<Merge>> {
    let catalogue = catalogue_for(sources, directory, range)?;
    let series = series_in(&catalogue, name)?;
    let choice = masters::for_dataset(sources, &series.slots[0].files[0].name, &catalogue)?;
    let master = choice.id(Snapshot::id);

    let is_current = |cached: &CachedMerge| {
        Arc::ptr_eq(&cached.catalogue, &catalogue)
            && cached.master == master
            && !cached.merge.is_in_doubt.load(Relaxed)
            && cached.unwatched.iter().all(|file| is_unchanged(sources, &catalogue, file))
    };
    let make = |_: Option<&CachedMerge>| {
        let times = range.map(TimeRange::times);
        let request = MergeRequest {
            caller: sources.caller,
            files: sources.files,
            catalogue: &catalogue,
            series,
            master: choice.master.as_ref(),
            times: times.as_ref(),
        };
        let (merge, opened) = make(request, &choice)?;
        let unwatched = unwatched_among(opened, &catalogue);
        Ok(CachedMerge { merge, catalogue: catalogue.clone(), master, unwatched })
    };
    let key = sources.files.id().with((sources.caller, directory.stat.id, &directory.path));
    let key = key.with((name.to_lowercase(), range, &sources.archive.only));
    let cached = sources.metadata().get_or_renew(key, is_current, make)?;
    // This marks it as used.
    sources.metadata().get::<Merge>(cached.merge.id.with(sources.caller));
    Ok(cached.merge.clone())
}

fn make(request: MergeRequest, choice: &MasterChoice) -> Result<(Arc<Merge>, Vec<OpenedFile>)> {
    let gathered = gather(request)?;
    let notes = notes_on_names(request, choice);
    let rest = Id::of((request.times, format!("{notes:?}")));
    let id_by = |id_of| gathered.id(request.series, id_of).with((rest, choice.id(id_of)));
    let (id, version) = (id_by(Snapshot::id), id_by(Snapshot::version));
    let new = || Merge::new(request, id, version, &gathered, notes);
    let merge = request.files.cache().metadata.get_or_make(id.with(request.caller), new)?;
    merge.is_in_doubt.store(false, Relaxed);
    Ok((merge, gathered.opened_files.into_values().flatten().collect()))
}

/// Behind a network, the watch runs out soon enough.
fn unwatched_among(mut opened: Vec<OpenedFile>, catalogue: &Catalogue) -> Vec<OpenedFile> {
    if !catalogue.locality.is_local() {
        return Vec::new();
    }
    if opened.len() > FEW_FILES && catalogue.covers_files() {
        opened.retain(may_change_unseen);
        opened.shrink_to_fit();
    }
    opened
}

/// Whether a file can be changed by another name than the one in its directory.
fn may_change_unseen(file: &OpenedFile) -> bool {
    let Ok(summary) = &file.outcome else { return true };
    file.entry.is_link || summary.is_multi_file || summary.snapshot.stat().ownership.links > 1
}

/// A fault here shows again when the merge is made.
fn is_unchanged(sources: Sources, catalogue: &Catalogue, file: &OpenedFile) -> bool {
    let resolved = catalogue.find(&file.entry);
    let snapshot = resolved.and_then(|path| sources.files.open_resolved(sources.caller, &path));
    match (snapshot, &file.outcome) {
        (Ok(now), Ok(then)) => now.id() == then.snapshot.id(),
        (Err(now), Err(then)) => now == *then,
        _ => false,
    }
}

fn notes_on_names(request: MergeRequest, choice: &MasterChoice) -> Notes {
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
