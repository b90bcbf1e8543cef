//! Which records of which files make each time axis of a merge.
//!
//! Each axis is ordered by itself, since a file's axes can cover different times. No mask changes a
//! plan, so all views of a merge share it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::gather::MergeRequest;
use super::member::Member;
use super::notes::{Notes, Topic};
use crate::base::{Context, Result};
use crate::catalogue::choice::{Candidate, replacements};
use crate::catalogue::order::{KeptRecords, Track, order};
use crate::catalogue::span::Span;
use crate::dataset::runs::Runs;
use crate::dataset::schema::SourceRecords;
use crate::time::iso;

/// The records of one axis, from file after file. A file is given by its index in the plan.
pub type Timeline = Runs<usize>;

#[derive(Default)]
pub struct MergePlan {
    /// The files that give records, oldest first. If none does, those that describe the variables.
    pub files: Vec<Member>,
    /// By the name of the axis.
    pub timelines: BTreeMap<Arc<str>, Arc<Timeline>>,
    pub sources: Vec<SourceRecords>,
    /// The damaged files that give records, or whose names say that they should.
    pub damaged: Vec<Member>,
}

/// A file that counts, and what it gives.
struct Contributor<'a> {
    member: &'a Member,
    /// For each of its axes.
    kept: Vec<KeptRecords>,
    /// Whether it gives a record that is asked for.
    is_wanted: bool,
}

/// `spare` describes the variables of a range that has no records.
pub fn plan(
    request: MergeRequest,
    members: &[Member],
    spare: Option<&Member>,
    notes: &mut Notes,
) -> Result<MergePlan> {
    let mut counting = without_reissues(request, members, notes)?;
    counting.sort_by_key(|member| {
        let date = request.series.slots[member.slot].dates.start;
        member.span().unwrap_or(Span::between(date, date))
    });
    let contributor = |member| Contributor { member, kept: Vec::new(), is_wanted: false };
    let mut contributors: Vec<Contributor> = counting.into_iter().map(contributor).collect();
    let runs = order_axes(request, &mut contributors)?;
    let has_records = contributors.iter().any(|contributor| contributor.is_wanted);

    let mut plan = MergePlan::default();
    let mut indexes = vec![None; contributors.len()];
    for (contributor, index) in contributors.iter().zip(&mut indexes) {
        let member = contributor.member;
        let is_needed =
            contributor.is_wanted || request.needs(request.series.slots[member.slot].nominal);
        if is_needed && !member.summary.problems.is_empty() {
            notes.damage(member.name(), &member.summary.problems);
            plan.damaged.push(member.clone());
        }
        if contributor.is_wanted || request.times.is_none() {
            plan.sources.push(contributor.source_records());
            contributor.note(request, has_records, notes);
        }
        if contributor.is_wanted || request.times.is_none() && !has_records {
            *index = Some(plan.files.len());
            plan.files.push(contributor.member.clone());
        }
    }
    if plan.files.is_empty() {
        plan.files.extend(spare.cloned());
    }
    for (axis, runs) in runs {
        let mut timeline = Timeline::default();
        for run in runs.all {
            indexes[run.source].inspect(|&file| timeline.push(file, run.records));
        }
        plan.timelines.insert(axis, Arc::new(timeline));
    }
    Ok(plan)
}

fn without_reissues<'a>(
    request: MergeRequest,
    members: &'a [Member],
    notes: &mut Notes,
) -> Result<Vec<&'a Member>> {
    let candidates = members.iter().map(|member| Candidate {
        entry: &member.entry,
        slot: member.slot,
        coverage: member.coverage(),
    });
    let mut counting = Vec::new();
    for (member, better) in members.iter().zip(replacements(&candidates.collect::<Vec<_>>())) {
        let Some(better) = better.map(|better| &members[better]) else {
            counting.push(member);
            continue;
        };
        let (name, better_name) = (member.name(), better.name());
        notes.leave_out_file(name, format!("{better_name} covers most of its time"));
        if has_fewer_records(request, better, member).about(name)? {
            let warning =
                format!("{name} is replaced by {better_name}, which has fewer records then");
            notes.warn(Topic::Reissues, warning);
        }
        let name_time_range = &request.series.slots[member.slot].name_time_range;
        if member.span().is_some_and(|span| !span.meets(name_time_range)) {
            warn_of_name(member, notes);
        }
    }
    Ok(counting)
}

/// Whether the better file has fewer records than the one that it replaces, in that one's span.
fn has_fewer_records(request: MergeRequest, better: &Member, replaced: &Member) -> Result<bool> {
    const HAS_SPAN: &str = "only files with spans replace each other";
    let span = replaced.span().expect(HAS_SPAN);
    let count = |member: &Member, max| {
        let axis = &member.summary.axes[member.longest_axis().expect(HAS_SPAN)];
        // A copy needs no reading.
        if better.span() == replaced.span() {
            return Ok(Some(axis.records));
        }
        member.summary.count_times(request.caller, axis, 0..axis.records, &span.times(), max)
    };
    let Some(replaced_count) = count(replaced, u64::MAX)? else { return Ok(false) };
    Ok(count(better, replaced_count)?.is_none_or(|better_count| better_count < replaced_count))
}

/// Orders each axis, and tells each contributor what it keeps. Runs name contributors by index.
fn order_axes(
    request: MergeRequest,
    contributors: &mut [Contributor],
) -> Result<BTreeMap<Arc<str>, Runs<usize>>> {
    // For each axis, the files that have it and its number in each.
    let mut by_axis: BTreeMap<Arc<str>, Vec<(usize, usize)>> = BTreeMap::new();
    for (index, contributor) in contributors.iter_mut().enumerate() {
        let member = contributor.member;
        contributor.kept.resize(member.coverages.len(), KeptRecords::default());
        for (number, axis) in member.summary.axes.iter().enumerate() {
            by_axis.entry(member.axis_name(axis).clone()).or_default().push((index, number));
        }
    }
    let mut all_runs = BTreeMap::new();
    for (name, having) in by_axis {
        let members: Vec<&Member> =
            having.iter().map(|&(index, _)| contributors[index].member).collect();
        let tracks = members.iter().zip(&having).map(|(member, &(_, number))| Track {
            version: member.version(),
            records: member.summary.axes[number].records,
            coverage: member.coverages[number].as_ref(),
            date: request.series.slots[member.slot].dates.start,
        });
        let ordered = order(&tracks.collect::<Vec<_>>(), |track, records| {
            let summary = &members[track].summary;
            let moments = summary.moments(request.caller, &summary.axes[having[track].1], records);
            moments.about(members[track].name())
        })?;
        for (&(index, number), kept) in having.iter().zip(ordered.kept) {
            contributors[index].kept[number] = kept;
        }
        let mut runs = Runs::default();
        for run in ordered.runs {
            let (index, number) = having[run.track];
            contributors[index].offer(request, number, run.records.clone())?;
            runs.push(index, run.records);
        }
        all_runs.insert(name, runs);
    }
    Ok(all_runs)
}

fn warn_of_name(member: &Member, notes: &mut Notes) {
    let Some(span) = member.coverage().map(|coverage| coverage.whole_span) else { return };
    let (name, first, last) = (member.name(), span.first.time, span.last.time);
    let (first, last) = (iso::format(first), iso::format(last));
    let warning = format!(
        "{name} runs from {first} to {last}, outside what its name says, so a range may miss it"
    );
    notes.warn(Topic::Names, warning);
}

impl Contributor<'_> {
    /// Notes that it gives these records to one of its axes.
    fn offer(&mut self, request: MergeRequest, axis: usize, records: Range<u64>) -> Result<()> {
        let Some(times) = request.times.filter(|_| !self.is_wanted) else {
            self.is_wanted = true;
            return Ok(());
        };
        let kept = self.kept[axis].times;
        if kept
            .is_some_and(|kept| times.contains(&kept.first.time) || times.contains(&kept.last.time))
        {
            self.is_wanted = true;
            return Ok(());
        }
        let summary = &self.member.summary;
        let count = summary.count_times(request.caller, &summary.axes[axis], records, times, 1);
        // If its times cannot be read, the range must say so and not pass it over.
        let count = count.about(self.member.name())?;
        self.is_wanted = count.map_or(self.member.meets(times), |count| count > 0);
        Ok(())
    }

    fn source_records(&self) -> SourceRecords {
        let longest = self.member.longest_axis();
        let kept = longest.map(|axis| self.kept[axis].clone()).unwrap_or_default();
        let all = longest.map_or(0, |axis| self.member.summary.axes[axis].records);
        let times = match self.member.coverage() {
            Some(coverage) if coverage.whole_span != coverage.span => Some(coverage.whole_span),
            _ => kept.times,
        };
        SourceRecords {
            file: self.member.name().into(),
            records: kept.records,
            dropped: all - kept.records,
            records_by_axis: self.kept.iter().map(|kept| kept.records).collect(),
            times: times.map(|span| (span.first.time, span.last.time)),
        }
    }

    /// `others_give` says whether the merge has any record.
    fn note(&self, request: MergeRequest, others_give: bool, notes: &mut Notes) {
        let (name, summary) = (self.member.name(), &self.member.summary);
        if let Some(warning) = &summary.warning {
            notes.warn(Topic::LeapSeconds, format!("{name}: {warning}"));
        }
        if !self.lies_as_named(request) {
            warn_of_name(self.member, notes);
        }
        for (axis, kept) in summary.axes.iter().zip(&self.kept) {
            let (lost, all) = (kept.lost, axis.records);
            if lost > all / 10 {
                let axis = self.member.axis_name(axis);
                let text = format!("{name} loses {lost} of {all} records to files that overlap it");
                notes.warn_of(Topic::Overlaps, axis, text);
            }
        }
        let has_records =
            || summary.layout.variables.iter().any(|v| v.record_varying && v.records > 0);
        if others_give && summary.axes.is_empty() && has_records() {
            notes.leave_out_file(name, "it has no time axis that can be read".into());
            notes.warn(Topic::Records, format!("{name} gives no records, for lack of a time axis"));
        }
    }

    fn lies_as_named(&self, request: MergeRequest) -> bool {
        let slot = &request.series.slots[self.member.slot];
        let Some(coverage) = self.member.coverage() else { return true };
        let span = coverage.whole_span;
        slot.name_time_range.contains(&span.first.time) && span.last.time <= slot.latest_time()
    }
}
