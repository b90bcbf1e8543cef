//! Opens the files that a merge needs, side by side, and no others.
//!
//! A range needs the files whose names could hold it. So that it has the same records as the whole
//! merge, it also needs those that could outrank one of them, wherever that lies.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::sync::Arc;

use super::member::Member;
use super::notes::{Notes, Topic};
use super::summary::Summary;
use crate::base::{Context, Id, Result};
use crate::catalogue::choice::{Condition, count_to_open, counting_versions};
use crate::catalogue::date::Period;
use crate::catalogue::series::{DatedFile, Series, Slot};
use crate::catalogue::version::FileVersion;
use crate::catalogue::walk::{Catalogue, is_lasting};
use crate::dataset::master::Master;
use crate::file::Files;
use crate::file::Snapshot;
use crate::store::Caller;

/// What a merge is made from.
#[derive(Clone, Copy)]
pub struct MergeRequest<'a> {
    pub caller: &'a Caller,
    pub files: &'a Files,
    pub catalogue: &'a Catalogue,
    pub series: &'a Series,
    pub master: Option<&'a Arc<Master>>,
    /// The times of a range. `None` for the whole merge.
    pub times: Option<&'a RangeInclusive<i64>>,
}

impl MergeRequest<'_> {
    /// Whether the merge is not whole without a file whose name stands for this period.
    pub fn needs(&self, period: Period) -> bool {
        self.times.is_none_or(|times| period.meets(times))
    }
}

/// A file that was opened, or the lasting reason why it could not be.
#[derive(Clone)]
pub struct OpenedFile {
    pub entry: Arc<DatedFile>,
    pub outcome: Result<Arc<Summary>>,
}

pub struct Gathered {
    /// By the index of the slot, for its first files.
    pub opened_files: BTreeMap<usize, Vec<OpenedFile>>,
    /// In the order of their names.
    pub members: Vec<Member>,
    /// A file outside the range, which describes the variables if no other does.
    pub spare: Option<Member>,
}

fn versions_of(slot: &Slot) -> Vec<&FileVersion> {
    slot.files.iter().map(|file| &file.name.version).collect()
}

fn conditions_of(opened_files: &[OpenedFile]) -> Vec<Condition> {
    let condition =
        |opened: &OpenedFile| opened.outcome.as_ref().ok().map(|summary| summary.condition());
    opened_files.iter().map(|opened| condition(opened).unwrap_or(Condition::Unreadable)).collect()
}

pub fn gather(request: MergeRequest) -> Result<Gathered> {
    let mut gatherer =
        Gatherer { request, opened_files: BTreeMap::new(), members: BTreeMap::new() };
    let spare = match request.times {
        Some(times) => gatherer.open_range(times)?,
        None => gatherer.open(0..request.series.slots.len()).map(|()| None)?,
    };
    let Gatherer { opened_files, members, .. } = gatherer;
    Ok(Gathered { opened_files, members: members.into_values().collect(), spare })
}

/// The index of a slot in the series, and of a file in the slot.
type FileKey = (usize, usize);

struct Gatherer<'a> {
    request: MergeRequest<'a>,
    opened_files: BTreeMap<usize, Vec<OpenedFile>>,
    members: BTreeMap<FileKey, Member>,
}

impl Gatherer<'_> {
    /// Keeps the members that a range needs, and returns the spare one.
    fn open_range(&mut self, times: &RangeInclusive<i64>) -> Result<Option<Member>> {
        self.open(self.request.series.could_hold(times))?;
        let needed = self.needed_for(times)?;
        self.open_any_near(*times.start())?;
        let mut all = self.members.values();
        let spare = all.clone().rfind(|member| !member.summary.axes.is_empty()).or(all.next_back());
        let spare = spare.cloned();
        self.members.retain(|key, _| needed.contains(key));
        Ok(spare)
    }

    /// Opens the highest version in each slot, and lower ones until one is whole.
    fn open(&mut self, indexes: impl IntoIterator<Item = usize>) -> Result<()> {
        let MergeRequest { caller, files, catalogue, series, .. } = self.request;
        let new = indexes.into_iter().filter(|index| !self.opened_files.contains_key(index));
        let new: BTreeSet<usize> = new.collect();
        loop {
            let mut jobs = Vec::new();
            for &index in &new {
                let (slot, opened_files) =
                    (&series.slots[index], self.opened_files.entry(index).or_default());
                let count = count_to_open(&versions_of(slot), &conditions_of(opened_files));
                jobs.extend(
                    slot.files[opened_files.len()..count].iter().map(|entry| (index, entry)),
                );
            }
            if jobs.is_empty() {
                break;
            }
            let opened_files =
                catalogue.locality.map(files.cache().threads(), &jobs, |job| self.opened(job.1))?;
            for ((index, _), opened) in jobs.into_iter().zip(opened_files) {
                self.opened_files.entry(index).or_default().push(opened);
            }
        }
        for index in new {
            let (slot, opened_files) = (&series.slots[index], &self.opened_files[&index]);
            for file in counting_versions(&versions_of(slot), &conditions_of(opened_files)) {
                let OpenedFile { entry, outcome } = opened_files[file].clone();
                let member = Member::new(caller, entry, index, slot, outcome?)?;
                self.members.insert((index, file), member);
            }
        }
        Ok(())
    }

    /// Looks ever further from a time until some file can be read, or none is left.
    fn open_any_near(&mut self, time: i64) -> Result<()> {
        let (nearest, count) = (self.request.series.nearest(time), self.request.series.slots.len());
        let mut reach = 0;
        while self.members.is_empty() && self.opened_files.len() < count {
            self.open(nearest.saturating_sub(reach)..count.min(nearest + reach + 1))?;
            reach = 2 * reach + 1;
        }
        Ok(())
    }

    fn opened(&self, entry: &Arc<DatedFile>) -> Result<OpenedFile> {
        let MergeRequest { caller, files, catalogue, master, .. } = self.request;
        let directory = catalogue.directory_of(entry);
        let path = match entry.is_link {
            true => catalogue.find(entry).map(|found| found.path),
            false => Ok(directory.path.join(&entry.file_name)),
        };
        let snapshot = path.and_then(|path| files.open(caller, &directory.store, &path));
        match snapshot.and_then(|snapshot| Summary::of(caller, snapshot, master.map(Arc::as_ref))) {
            Err(error) if !is_lasting(&error) => Err(error.about(&entry.below)),
            outcome => Ok(OpenedFile { entry: entry.clone(), outcome }),
        }
    }

    /// The files that have these times, and all that decide whether those count.
    fn needed_for(&mut self, times: &RangeInclusive<i64>) -> Result<BTreeSet<FileKey>> {
        let mut unsettled = Vec::new();
        for (key, member) in &self.members {
            // A damaged file may have had such times, which the range must then say.
            let is_damaged = member.summary.condition() == Condition::Partial;
            if is_damaged || member.meets(times) || self.has_time_off_its_span(member, times)? {
                unsettled.push(*key);
            }
        }
        let mut needed = BTreeSet::from_iter(unsettled.iter().copied());
        while !unsettled.is_empty() {
            let rivals = unsettled.iter().map(|key| self.rival_slots(&self.members[key]));
            let rivals: Vec<Vec<usize>> = rivals.collect();
            self.open(rivals.iter().flatten().copied())?;
            for (key, slots) in std::mem::take(&mut unsettled).into_iter().zip(rivals) {
                let in_slot = |slot| self.members.range((slot, 0)..(slot + 1, 0));
                for (rival_key, rival) in slots.into_iter().flat_map(in_slot) {
                    if !needed.contains(rival_key) && rival.may_outrank(&self.members[&key]) {
                        needed.insert(*rival_key);
                        unsettled.push(*rival_key);
                    }
                }
            }
        }
        Ok(needed)
    }

    /// Times need not be sorted, so a span does not hold them all.
    fn has_time_off_its_span(&self, member: &Member, times: &RangeInclusive<i64>) -> Result<bool> {
        for axis in &member.summary.axes {
            let count =
                member.summary.count_times(self.request.caller, axis, 0..axis.records, times, 1);
            if count.about(member.name())? == Some(1) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The slots whose names allow them to outrank a file. One that holds more than half of its
    /// span holds the middle.
    fn rival_slots(&self, member: &Member) -> Vec<usize> {
        let series = self.request.series;
        let (Some(span), Some(extent)) = (member.span(), member.extent()) else {
            return Vec::new();
        };
        let highest = |index: usize| &series.slots[index].files[0].name.version;
        let (extent, middle) = (extent.times(), span.middle()..=span.middle());
        let higher = series.could_hold(&extent).filter(|&index| highest(index) > member.version());
        let equal = series.could_hold(&middle).filter(|&index| highest(index) == member.version());
        higher.chain(equal).collect()
    }
}

impl Gathered {
    /// Equal ids mean equal merges.
    pub fn id(&self, series: &Series, id_of: fn(&Snapshot) -> Id) -> Id {
        let slots = self.opened_files.iter().map(|(&index, opened_files)| {
            let slot = &series.slots[index];
            let names: Vec<_> = slot.files.iter().map(|file| &file.below).collect();
            let outcomes = opened_files.iter().map(|opened| match &opened.outcome {
                Ok(summary) => Ok(id_of(&summary.snapshot)),
                Err(error) => Err(&error.message),
            });
            Id::of((names, &slot.name_time_range, slot.is_open_ended, outcomes.collect::<Vec<_>>()))
        });
        Id::of((slots.collect::<Vec<_>>(), &series.other_kinds))
    }

    /// Says which files could not be read, and which lost to another version.
    pub fn note_versions(&self, request: MergeRequest, notes: &mut Notes) {
        for (&index, opened_files) in &self.opened_files {
            let slot = &request.series.slots[index];
            let conditions = conditions_of(opened_files);
            let counting = counting_versions(&versions_of(slot), &conditions);
            let winner = counting.first().map(|&file| &slot.files[file].below);
            let has_whole_file = conditions.contains(&Condition::Whole);
            for (file, entry) in slot.files.iter().enumerate() {
                let (name, outcome) =
                    (&entry.below, opened_files.get(file).map(|opened| &opened.outcome));
                let is_outranked = counting
                    .first()
                    .is_some_and(|&first| slot.files[first].name.version > entry.name.version);
                let flaw = match outcome {
                    _ if counting.contains(&file) => continue,
                    Some(Err(cause))
                        if !has_whole_file && !is_outranked && request.needs(slot.nominal) =>
                    {
                        notes.lack(name, cause);
                        continue;
                    }
                    Some(Err(cause)) => Some(&cause.message),
                    Some(Ok(summary)) => summary.problems.first(),
                    None => None,
                };
                note_loser(name, flaw, winner, notes);
            }
        }
    }
}

fn note_loser(name: &str, flaw: Option<&String>, winner: Option<&String>, notes: &mut Notes) {
    match (flaw, winner) {
        (Some(flaw), Some(winner)) => {
            notes.leave_out_unreadable(name, flaw);
            notes.warn(Topic::Versions, format!("{winner} counts instead of {name}: {flaw}"));
        }
        (Some(flaw), None) => notes.leave_out_unreadable(name, flaw),
        (None, Some(winner)) => {
            notes.leave_out_file(name, format!("{winner} has a higher version"))
        }
        (None, None) => unreachable!("every file is opened unless one is whole"),
    }
}
