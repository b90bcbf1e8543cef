//! The records that each file gives to one time axis, and their order.
//!
//! Only a file that overlaps another has its times read.

use std::ops::Range;

use foldhash::HashMap;
use rangemap::RangeSet;

use super::span::{Coverage, Moment, Span, SpanIndex};
use super::version::FileVersion;
use crate::base::Result;
use crate::base::bytes::steps;

/// How many times are read at once.
pub const TIMES_AT_ONCE: u64 = 1 << 13;

/// An axis in a file that counts.
pub struct Track<'a> {
    pub version: &'a FileVersion,
    pub records: u64,
    /// `None` if it has no time.
    pub coverage: Option<&'a Coverage>,
    /// The date in the file's name, which places one that has no time.
    pub date: i64,
}

/// Records of one file that follow each other in the merge.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TrackRun {
    /// The index of the file's track.
    pub track: usize,
    pub records: Range<u64>,
}

/// What one track gives.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct KeptRecords {
    pub records: u64,
    /// The times of the first and last record that are kept, less NaT and strays.
    pub times: Option<Span>,
    /// How many of the records that are dropped have a time that no other file gives. It is 0
    /// unless over a tenth of all are dropped.
    pub lost: u64,
}

pub struct Order {
    pub runs: Vec<TrackRun>,
    /// For each track.
    pub kept: Vec<KeptRecords>,
}

/// Records of a track that no other file's come between.
#[derive(Default)]
struct KeptStretch {
    /// The time that places it.
    time: Option<Moment>,
    runs: Vec<Range<u64>>,
}

/// Orders tracks that are given in the order of their names. `read` gives a track's times.
pub fn order(
    tracks: &[Track],
    read: impl Fn(usize, Range<u64>) -> Result<Vec<Moment>>,
) -> Result<Order> {
    let span_of = |index: usize| match tracks[index].coverage {
        Some(coverage) => coverage.span,
        None => Span::between(tracks[index].date, tracks[index].date),
    };
    let mut by_span: Vec<usize> = (0..tracks.len()).collect();
    by_span.sort_by_key(|&index| span_of(index));
    let outranking = outranking_spans(tracks);
    let mut last_kept: HashMap<&FileVersion, Moment> = HashMap::default();
    let mut kept = vec![KeptRecords::default(); tracks.len()];
    let mut placed = Vec::with_capacity(tracks.len());
    for index in by_span {
        let track = &tracks[index];
        let start = span_of(index).first;
        let taken = spans_over(track, tracks, &outranking);
        let after = last_kept.get(track.version).copied().filter(|&last| start <= last);
        let is_near_name = track.coverage.is_some_and(|coverage| coverage.is_near_name);
        match track.coverage {
            Some(coverage) if is_near_name && (after.is_some() || !taken.is_empty()) => {
                let mut cutter = Cutter { taken, after, ..Cutter::default() };
                cutter.cut(coverage, track.records, |records| read(index, records))?;
                kept[index] = cutter.kept;
                for KeptStretch { time, runs } in cutter.stretches {
                    let runs = runs.into_iter().map(|records| TrackRun { track: index, records });
                    placed.extend(runs.map(|run| (time.unwrap_or(start), run)));
                }
            }
            coverage => {
                let times = coverage.map(|coverage| coverage.first_and_last);
                kept[index] = KeptRecords { records: track.records, times, lost: 0 };
                placed.push((start, TrackRun { track: index, records: 0..track.records }));
            }
        }
        if let Some(Span { last, .. }) = kept[index].times.filter(|_| is_near_name) {
            let latest = last_kept.entry(track.version).or_insert(last);
            *latest = last.max(*latest);
        }
    }
    placed.sort_by_key(|(time, _)| *time);
    let runs = placed.into_iter().map(|(_, run)| run).filter(|run| !run.records.is_empty());
    let mut order = Order { runs: runs.collect(), kept };
    order.count_losses(tracks, read)?;
    Ok(order)
}

impl Order {
    /// A record that is dropped because another file repeats its time exactly is no loss.
    fn count_losses(
        &mut self,
        tracks: &[Track],
        read: impl Fn(usize, Range<u64>) -> Result<Vec<Moment>>,
    ) -> Result<()> {
        let drops_much = |&track: &usize| {
            tracks[track].records - self.kept[track].records > tracks[track].records / 10
        };
        let losers: Vec<usize> = (0..tracks.len()).filter(drops_much).collect();
        if losers.is_empty() {
            return Ok(());
        }
        let mut runs = vec![RangeSet::new(); tracks.len()];
        self.runs.iter().for_each(|run| runs[run.track].insert(run.records.clone()));
        let mut spans = SpanIndex::default();
        for (number, track) in tracks.iter().enumerate() {
            track.coverage.inspect(|coverage| spans.insert(number, coverage.span));
        }
        let in_steps = |records| steps(records, TIMES_AT_ONCE);
        for loser in losers {
            let Some(coverage) = tracks[loser].coverage else { continue };
            let mut dropped: HashMap<Moment, u64> = HashMap::default();
            for step in runs[loser].gaps(&(0..tracks[loser].records)).flat_map(in_steps) {
                for time in read(loser, step)?.into_iter().filter(|time| !time.is_nat()) {
                    *dropped.entry(time).or_default() += 1;
                }
            }
            for (other, _) in spans.overlapping(coverage.span) {
                for step in runs[other].iter().cloned().flat_map(in_steps) {
                    read(other, step)?.iter().for_each(|time| _ = dropped.remove(time));
                }
            }
            self.kept[loser].lost = dropped.values().sum();
        }
        Ok(())
    }
}

/// The spans of the tracks that have more than the lowest version.
fn outranking_spans(tracks: &[Track]) -> SpanIndex {
    let lowest = tracks.iter().map(|track| track.version).min();
    let mut spans = SpanIndex::default();
    for (index, track) in tracks.iter().enumerate() {
        let coverage = track.coverage.filter(|coverage| coverage.is_near_name);
        if let Some(coverage) = coverage.filter(|_| Some(track.version) != lowest) {
            spans.insert(index, coverage.span);
        }
    }
    spans
}

/// Where higher versions overlap a track: rising spans that do not overlap each other.
fn spans_over(track: &Track, tracks: &[Track], outranking: &SpanIndex) -> Vec<Span> {
    let Some(coverage) = track.coverage else { return Vec::new() };
    let overlapping = outranking.overlapping(coverage.span);
    let higher = overlapping.filter(|(other, _)| tracks[*other].version > track.version);
    let mut spans: Vec<Span> = higher.map(|(_, span)| span).collect();
    spans.sort_unstable();
    spans.dedup_by(|next, kept| {
        let overlaps = kept.overlaps(*next);
        if overlaps {
            *kept = kept.join(*next);
        }
        overlaps
    });
    spans
}

/// Goes through a track's times, and keeps the records that no other file gives.
///
/// A record without a time shares the fate of the next one that has one, or else of the last.
#[derive(Default)]
struct Cutter {
    /// What higher versions keep.
    taken: Vec<Span>,
    /// Leading records are dropped up to this time. `None` once they are over.
    after: Option<Moment>,
    /// How many of `taken` lie before the last stretch.
    passed: usize,
    stretches: Vec<KeptStretch>,
    kept: KeptRecords,
    /// The first record whose fate is open.
    undecided: u64,
    was_last_dropped: bool,
}

impl Cutter {
    fn cut(
        &mut self,
        coverage: &Coverage,
        records: u64,
        read: impl Fn(Range<u64>) -> Result<Vec<Moment>>,
    ) -> Result<()> {
        self.stretches.push(KeptStretch::default());
        for step in steps(0..records, TIMES_AT_ONCE) {
            if self.after.is_none() && self.taken.is_empty() {
                self.note_time(coverage.first_and_last.last);
                break;
            }
            for (record, time) in step.clone().zip(read(step)?) {
                self.decide(coverage, record, time);
            }
        }
        if !self.was_last_dropped {
            self.keep_until(records);
        }
        Ok(())
    }

    fn decide(&mut self, coverage: &Coverage, record: u64, time: Moment) {
        if time.is_nat() {
            return;
        }
        if coverage.is_stray(time) {
            return self.keep_until(record + 1);
        }
        self.after = self.after.filter(|&last| time <= last);
        let passed = self.taken.partition_point(|span| span.last < time);
        let is_taken = self.taken.get(passed).is_some_and(|span| span.first <= time);
        if is_taken || self.after.is_some() {
            (self.undecided, self.was_last_dropped) = (record + 1, true);
            return;
        }
        if passed > self.passed && self.kept.times.is_some() {
            self.stretches.push(KeptStretch::default());
        }
        self.passed = self.passed.max(passed);
        self.note_time(time);
        self.keep_until(record + 1);
    }

    fn stretch(&mut self) -> &mut KeptStretch {
        self.stretches.last_mut().expect("there is always a stretch")
    }

    fn note_time(&mut self, time: Moment) {
        self.stretch().time.get_or_insert(time);
        self.kept.times.get_or_insert(Span { first: time, last: time }).last = time;
    }

    fn keep_until(&mut self, end: u64) {
        let start = self.undecided;
        let runs = &mut self.stretch().runs;
        match runs.last_mut() {
            Some(run) if run.end == start => run.end = end,
            _ => runs.push(start..end),
        }
        self.kept.records += end - start;
        (self.undecided, self.was_last_dropped) = (end, false);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::catalogue::series::tests::entry;
    use crate::time::{DAY, NAT};

    const STRAY: i64 = 9 * DAY;

    /// Each record of the merge as its file's index and its time.
    fn merged(files: &[(u32, &[i64])]) -> Vec<(usize, i64)> {
        let moments = |file: usize| files[file].1.iter().map(|&time| Moment::from(time));
        let entries: Vec<_> =
            files.iter().map(|f| entry(&format!("a_19700101_v{}", f.0))).collect();
        let coverages: Vec<_> = files.iter().map(|file| Coverage::of_times(file.1)).collect();
        let tracks = (0..files.len()).map(|file| Track {
            version: &entries[file].name.version,
            records: files[file].1.len() as u64,
            coverage: coverages[file].as_ref(),
            date: 0,
        });
        let read = |file, records: Range<u64>| {
            Ok(moments(file).take(records.end as usize).skip(records.start as usize).collect())
        };
        let order = order(&tracks.collect::<Vec<_>>(), read).unwrap();
        let records = order.runs.into_iter().flat_map(|run| {
            run.records.map(move |record| (run.track, files[run.track].1[record as usize]))
        });
        let records: Vec<_> = records.collect();
        assert_eq!(order.kept.iter().map(|kept| kept.records).sum::<u64>(), records.len() as u64);
        records
    }

    #[test]
    fn files_follow_each_other_by_their_times() {
        assert_eq!(merged(&[(1, &[5, 6]), (2, &[1]), (1, &[])]), [(1, 1), (0, 5), (0, 6)]);
    }

    #[test]
    fn with_equal_versions_the_later_file_loses_its_leading_records() {
        let records = merged(&[(1, &[1, 3, NAT]), (1, &[2, NAT, 3, NAT, 5, 2])]);
        assert_eq!(records, [(0, 1), (0, 3), (0, NAT), (1, NAT), (1, 5), (1, 2)]);
    }

    #[test]
    fn a_lower_version_gives_the_records_before_and_after_a_higher_one() {
        let records = merged(&[(1, &[1, 3, 4, 6, 9]), (2, &[3, 5]), (3, &[7, 8])]);
        assert_eq!(records, [(0, 1), (1, 3), (1, 5), (0, 6), (2, 7), (2, 8), (0, 9)]);
    }

    #[test]
    fn a_stray_stays_in_its_place_and_costs_no_record() {
        let records = merged(&[(1, &[1, 2, STRAY]), (1, &[STRAY, 2, 3, 4])]);
        assert_eq!(records, [(0, 1), (0, 2), (0, STRAY), (1, STRAY), (1, 3), (1, 4)]);
    }

    #[test]
    fn a_file_with_no_time_near_its_name_trims_nothing() {
        let records = merged(&[(2, &[-STRAY, STRAY]), (1, &[1, 2]), (2, &[3])]);
        assert_eq!(records, [(0, -STRAY), (0, STRAY), (1, 1), (1, 2), (2, 3)]);
    }

    #[test]
    fn a_long_file_is_trimmed_without_losing_its_end() {
        let long: Vec<i64> = (5..20_000).collect();
        let records = merged(&[(1, &[0, 9]), (1, &long), (1, &[19_999, 20_000])]);
        assert!(records.iter().map(|record| record.1).eq([0].into_iter().chain(9..=20_000)));
    }
}
