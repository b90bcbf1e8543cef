//! Files grouped into datasets by their names, and sorted so that a range of time is a search.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::ops::RangeInclusive;
use std::sync::Arc;

use super::date::Period;
use super::name::{Dates, FileName};
use super::version::FileVersion;
use crate::time::DAY;

/// A CDF below some directory, whose name has a date or is a master's.
#[derive(Debug)]
pub struct DatedFile {
    /// Its path below that directory.
    pub below: String,
    pub name: FileName,
    /// The number of the directory that it lies in, among those that were walked.
    pub directory: usize,
    pub file_name: OsString,
    pub is_link: bool,
}

/// Files whose names differ only in a version with a `v`, or not at all: the highest counts.
#[derive(Debug)]
pub struct Slot {
    /// From the highest version down.
    pub files: Vec<Arc<DatedFile>>,
    pub dates: Dates,
    /// When the names say that the records lie. The last date is taken to last the usual step.
    pub name_time_range: RangeInclusive<i64>,
    /// From its date to its end date, or else for one usual step, without any spill.
    pub nominal: Period,
    /// Whether nothing says when it ends: it has no end date, and no file comes after it.
    pub is_open_ended: bool,
    /// The latest time that this slot or an earlier one may hold.
    reach: i64,
}

/// The files of one dataset.
#[derive(Debug)]
pub struct Series {
    /// The name before the date, which its master has too.
    pub dataset: String,
    /// In the order of their dates. Never empty.
    pub slots: Vec<Slot>,
    /// The datasets of the other kinds, if this is a bare name that had to choose one.
    pub other_kinds: Vec<String>,
    /// Whether it is listed, and not only found by its name.
    pub is_listed: bool,
}

impl Slot {
    pub fn latest_time(&self) -> i64 {
        if self.is_open_ended { i64::MAX } else { *self.name_time_range.end() }
    }
}

fn dates_of(file: &DatedFile) -> Dates {
    file.name.dates.expect("a series holds no master")
}

/// What the names in one slot share.
fn slot_key(file: &DatedFile) -> (Dates, &[u64], &str, &str, Option<&FileVersion>) {
    let FileName { counters, counted, kind, version, is_version_marked, .. } = &file.name;
    (dates_of(file), counters, counted, kind, (!is_version_marked).then_some(version))
}

/// The median step between rising dates, or a day if there is only one.
fn usual_step(starts: &[i64]) -> i64 {
    let mut steps: Vec<_> = starts.windows(2).map(|pair| pair[1].saturating_sub(pair[0])).collect();
    steps.sort_unstable();
    steps.get(steps.len().saturating_sub(1) / 2).copied().unwrap_or(DAY)
}

impl Series {
    /// `files` have dates, and there is at least one.
    fn new(mut files: Vec<Arc<DatedFile>>) -> Self {
        files.sort_by(|a, b| {
            let highest_first = || b.name.version.cmp(&a.name.version);
            slot_key(a).cmp(&slot_key(b)).then_with(highest_first).then(a.below.cmp(&b.below))
        });
        let mut starts: Vec<_> = files.iter().map(|file| dates_of(file).start).collect();
        starts.dedup();
        let step = usual_step(&starts);
        let mut slots = Vec::new();
        let mut reach = i64::MIN;
        for same in files.chunk_by(|a, b| slot_key(a) == slot_key(b)) {
            let dates = dates_of(&same[0]);
            let next = starts.get(starts.partition_point(|&start| start <= dates.start)).copied();
            let stated_end = dates.end.max(next).unwrap_or(dates.start.saturating_add(step));
            let end = stated_end.max(dates.period_end).saturating_add(step / 2);
            let nominal_end = dates.end.unwrap_or(dates.start.saturating_add(step));
            let mut slot = Slot {
                nominal: Period { start: dates.start, end: nominal_end.max(dates.period_end) },
                files: same.into(),
                dates,
                name_time_range: dates.start.saturating_sub(step / 2)..=end - 1,
                is_open_ended: next.is_none() && dates.end.is_none(),
                reach,
            };
            reach = reach.max(slot.latest_time());
            slot.reach = reach;
            slots.push(slot);
        }
        let dataset = files[0].name.dataset.clone();
        Self { dataset, slots, other_kinds: Vec::new(), is_listed: true }
    }

    /// The indexes of the slots whose names could hold one of these times.
    pub fn could_hold(&self, times: &RangeInclusive<i64>) -> impl Iterator<Item = usize> {
        let first = self.slots.partition_point(|slot| slot.reach < *times.start());
        let end = self.slots.partition_point(|slot| slot.name_time_range.start() <= times.end());
        (first..end).filter(|&index| self.slots[index].latest_time() >= *times.start())
    }

    /// The index of the last slot that is dated no later than a time, or else of the first.
    pub fn nearest(&self, time: i64) -> usize {
        self.slots.partition_point(|slot| slot.dates.start <= time).saturating_sub(1)
    }

    /// With every version and copy.
    pub fn file_count(&self) -> usize {
        self.slots.iter().map(|slot| slot.files.len()).sum()
    }

    /// The first and the last date that a name begins with, in nanoseconds since 1970.
    pub fn dates(&self) -> RangeInclusive<i64> {
        self.slots[0].dates.start..=self.slots[self.slots.len() - 1].dates.start
    }
}

/// All datasets and masters among some files.
#[derive(Debug, Default)]
pub struct Datasets {
    by_name: BTreeMap<String, Series>,
    /// By dataset, from the highest version down.
    masters: BTreeMap<String, Vec<Arc<DatedFile>>>,
}

impl Datasets {
    pub fn of(entries: Vec<DatedFile>) -> Self {
        let mut datasets = Self::default();
        let mut dated: BTreeMap<String, Vec<Arc<DatedFile>>> = BTreeMap::new();
        for entry in entries {
            let is_master = entry.name.dates.is_none();
            let group = if is_master { &mut datasets.masters } else { &mut dated };
            group.entry(entry.name.dataset.clone()).or_default().push(Arc::new(entry));
        }
        for masters in datasets.masters.values_mut() {
            masters.sort_by(|a, b| {
                let nearest_first = (a.below.len(), &a.below).cmp(&(b.below.len(), &b.below));
                b.name.version.cmp(&a.name.version).then(nearest_first)
            });
        }
        // Files that have a name before their date come first, and a kind gives way to them.
        let mut taken: BTreeSet<String> = dated.keys().cloned().collect();
        for (name, files) in dated {
            let (bare, kinds) = split_into_kinds(&name, files, &mut taken);
            datasets.by_name.insert(name, bare);
            datasets.by_name.extend(kinds);
        }
        datasets
    }

    /// The dataset with this name, in any letter case.
    pub fn find(&self, name: &str) -> Option<&Series> {
        self.by_name.get(&name.to_lowercase())
    }

    /// The files that decide what a dataset is: those of all its kinds, and its masters.
    pub fn files_around<'a>(
        &'a self,
        dataset: &'a str,
    ) -> impl Iterator<Item = &'a Arc<DatedFile>> {
        let kinds = self.by_name.values().filter(move |series| series.dataset == dataset);
        kinds
            .flat_map(|series| &series.slots)
            .flat_map(|slot| &slot.files)
            .chain(self.masters(dataset))
    }

    /// The datasets that a listing shows, in alphabetical order.
    pub fn listed(&self) -> impl Iterator<Item = (&str, &Series)> {
        let listed = self.by_name.iter().filter(|(_, series)| series.is_listed);
        listed.map(|(name, series)| (name.as_str(), series))
    }

    /// A dataset's master files, from the highest version down.
    pub fn masters(&self, dataset: &str) -> &[Arc<DatedFile>] {
        self.masters.get(dataset).map_or(&[], Vec::as_slice)
    }
}

fn kinds_share_a_date(files: &[Arc<DatedFile>]) -> bool {
    let dated: BTreeSet<_> = files.iter().map(|f| (dates_of(f).start, &f.name.kind)).collect();
    dated.iter().zip(dated.iter().skip(1)).any(|(one, next)| one.0 == next.0)
}

/// The series of the bare name, and that of each kind with its name.
fn split_into_kinds(
    name: &str,
    files: Vec<Arc<DatedFile>>,
    taken: &mut BTreeSet<String>,
) -> (Series, Vec<(String, Series)>) {
    let mut by_kind: BTreeMap<&str, Vec<Arc<DatedFile>>> = BTreeMap::new();
    for file in &files {
        by_kind.entry(&file.name.kind).or_default().push(file.clone());
    }
    let are_separate = by_kind.len() > 1 && kinds_share_a_date(&files);
    let mut kinds = Vec::new();
    for (kind, files) in by_kind.iter().filter(|(kind, _)| !kind.is_empty()) {
        let mut full_name = format!("{name}_{kind}");
        while !taken.insert(full_name.clone()) {
            full_name.insert(name.len(), '_');
        }
        kinds.push((full_name, Series { is_listed: are_separate, ..Series::new(files.clone()) }));
    }
    if !are_separate {
        return (Series::new(files), kinds);
    }
    // The kind without words sorts first.
    let (_, first) = by_kind.pop_first().expect("there are two kinds");
    let others = &kinds[kinds.len() - by_kind.len()..];
    let other_kinds = others.iter().map(|(name, _)| name.clone()).collect();
    (Series { other_kinds, ..Series::new(first) }, kinds)
}

#[cfg(test)]
pub mod tests {
    use super::*;
    use crate::time::iso;

    pub fn entry(below: &str) -> DatedFile {
        let file_name = OsString::from(format!("{}.cdf", below.rsplit('/').next().unwrap()));
        let name = FileName::parse(&file_name).unwrap();
        DatedFile { below: below.into(), name, directory: 0, file_name, is_link: false }
    }

    fn datasets(names: &[&str]) -> Datasets {
        Datasets::of(names.iter().map(|name| entry(name)).collect())
    }

    fn time(text: &str) -> i64 {
        iso::parse(text).unwrap().time as i64
    }

    fn could_hold(series: &Series, from: &str, to: &str) -> Vec<usize> {
        series.could_hold(&(time(from)..=time(to) - 1)).collect()
    }

    #[test]
    fn any_day_of_daily_files_takes_three_at_most() {
        let all = Datasets::of((1..=30).map(|day| entry(&format!("a_201903{day:02}"))).collect());
        let day_from = |hour| {
            could_hold(
                all.find("A").unwrap(),
                &format!("20190310T{hour}"),
                &format!("20190311T{hour}"),
            )
        };
        assert_eq!(day_from("00"), [8, 9, 10]);
        assert_eq!(day_from("12"), [9, 10]);
        assert_eq!(day_from("13"), [9, 10, 11]);
    }

    #[test]
    fn a_file_lasts_until_its_end_date_and_the_last_one_for_ever() {
        let all = datasets(&["a_20190301_20190320", "a_20190302", "a_20190303", "a_20190304"]);
        assert_eq!(could_hold(all.find("a").unwrap(), "20190315", "20190316"), [0, 3]);
        assert_eq!(could_hold(all.find("a").unwrap(), "2018", "2019"), [0; 0]);
    }

    #[test]
    fn only_versions_with_a_v_share_a_slot() {
        let marked = ["a_20190301_v9", "a_20190301_v10", "a_20190301_7_v1"];
        let all = datasets(&[&marked[..], &["a_20190302_0505", "a_20190302_0602"]].concat());
        let series = all.find("a").unwrap();
        assert_eq!(Vec::from_iter(series.slots.iter().map(|slot| slot.files.len())), [2, 1, 1, 1]);
        assert_eq!(series.slots[0].files[0].below, "a_20190301_v10");
        assert_eq!((series.file_count(), series.dates()), (5, time("20190301")..=time("20190302")));
    }

    #[test]
    fn kinds_are_listed_only_if_they_share_a_date() {
        let listed = |all: &Datasets| Vec::from_iter(all.listed().map(|(name, _)| name.to_owned()));
        let apart = datasets(&["a_20190301_x", "a_20190302_y"]);
        assert_eq!(listed(&apart), ["a"]);
        assert_eq!(["a", "a_y"].map(|name| apart.find(name).unwrap().file_count()), [2, 1]);

        let shared = datasets(&["a_20190301_y", "a_20190301_x", "b_20190301_x", "b_20190301"]);
        assert_eq!(listed(&shared), ["a", "a_x", "a_y", "b", "b_x"]);
        let bare = ["a", "b"].map(|name| shared.find(name).unwrap());
        assert_eq!(
            bare.map(|series| &*series.slots[0].files[0].below),
            ["a_20190301_x", "b_20190301"]
        );
        assert_eq!(bare.map(|series| series.other_kinds.join(" ")), ["a_y", "b_x"]);
    }

    #[test]
    fn a_kind_is_listed_even_if_a_dataset_has_its_name() {
        let all = datasets(&["a_20190301", "a_20190301_x", "a_x_20190302"]);
        let listed = all.listed().map(|(name, series)| (name, &*series.slots[0].files[0].below));
        let wanted = [("a", "a_20190301"), ("a__x", "a_20190301_x"), ("a_x", "a_x_20190302")];
        assert_eq!(Vec::from_iter(listed), wanted);
        assert_eq!(all.find("a").unwrap().other_kinds, ["a__x"]);
    }

    #[test]
    fn a_master_is_no_dataset_and_its_highest_version_comes_first() {
        let all = datasets(&["a_00000000_v02", "x/a_00000000_v10"]);
        assert!(all.find("a").is_none());
        assert_eq!(all.masters("a")[0].below, "x/a_00000000_v10");
    }
}
