//! Which files count: the version to take of each name, and the reissues that give nothing.

use std::cmp::Reverse;

use super::series::DatedFile;
use super::span::{Coverage, SpanIndex};
use super::version::FileVersion;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    Whole,
    /// Cut short, or damaged in its descriptors.
    Partial,
    Unreadable,
}

/// How many of a slot's files must be opened, given the condition of those that have been.
/// `versions` are those of all its files, from the highest down.
pub fn count_to_open(versions: &[&FileVersion], opened: &[Condition]) -> usize {
    if opened.contains(&Condition::Whole) || opened.len() == versions.len() {
        return opened.len();
    }
    let next = versions[opened.len()];
    versions.partition_point(|&version| version >= next)
}

/// The indexes of the files that count in a slot: those of the highest version that has a whole
/// one, or else of the highest that can be read.
pub fn counting_versions(versions: &[&FileVersion], opened: &[Condition]) -> Vec<usize> {
    for wanted in [Condition::Whole, Condition::Partial] {
        let mut indexes = (0..opened.len()).filter(|&index| opened[index] == wanted).peekable();
        if let Some(&first) = indexes.peek() {
            return indexes.filter(|&index| versions[index] == versions[first]).collect();
        }
    }
    Vec::new()
}

/// A file that may replace others, or be replaced.
pub struct Candidate<'a> {
    pub entry: &'a DatedFile,
    /// The index of its slot. Files that count in one slot are copies.
    pub slot: usize,
    /// Of its longest axis. `None` if it has no time.
    pub coverage: Option<&'a Coverage>,
}

impl Candidate<'_> {
    /// Less for a better file.
    fn rank(&self) -> impl Ord {
        let below = &self.entry.below;
        let name = below.rsplit('/').next().unwrap_or_default();
        let depth = below.matches('/').count();
        let length = self.coverage.map(|coverage| coverage.span.length());
        (Reverse(&self.entry.name.version), Reverse(length), depth, name.len(), below)
    }

    /// Whether it holds most of a worse file's time, and their names allow it to.
    fn replaces(&self, worse: &Self) -> bool {
        let (Some(own), Some(theirs)) = (self.coverage, worse.coverage) else { return false };
        let names_allow = self.slot == worse.slot || own.is_near_name && theirs.is_near_name;
        names_allow
            && theirs.span.is_mostly_inside(own.span)
            && theirs.whole_span.is_mostly_inside(own.whole_span)
    }
}

/// For each file, the index of the better one that holds most of its span, if it gives nothing.
pub fn replacements(candidates: &[Candidate]) -> Vec<Option<usize>> {
    let mut best_first: Vec<usize> = (0..candidates.len()).collect();
    best_first.sort_by_cached_key(|&index| candidates[index].rank());
    let mut replaced_by = vec![None; candidates.len()];
    let mut counting = SpanIndex::default();
    for (rank, &index) in best_first.iter().enumerate() {
        let candidate = &candidates[index];
        let Some(span) = candidate.coverage.map(|coverage| coverage.span) else { continue };
        let overlapping = counting.overlapping(span).map(|(rank, _)| rank);
        match overlapping.filter(|&rank| candidates[best_first[rank]].replaces(candidate)).min() {
            Some(better) => replaced_by[index] = Some(best_first[better]),
            None => counting.insert(rank, span),
        }
    }
    replaced_by
}

#[cfg(test)]
mod tests {
    use super::Condition::*;
    use super::*;
    use crate::catalogue::series::tests::entry;

    #[test]
    fn a_lower_version_is_opened_and_counts_only_if_no_higher_one_is_whole() {
        let entries = ["v3", "v3", "v2", "v1"].map(|v| entry(&format!("a_20190301_{v}")));
        let versions = entries.each_ref().map(|entry| &entry.name.version);
        let outcome =
            |opened| (count_to_open(&versions, opened), counting_versions(&versions, opened));
        assert_eq!(outcome(&[]), (2, vec![]));
        assert_eq!(outcome(&[Whole, Whole]), (2, vec![0, 1]));
        assert_eq!(outcome(&[Partial, Whole]), (2, vec![1]));
        assert_eq!(outcome(&[Partial, Unreadable]).0, 3);
        assert_eq!(outcome(&[Partial, Unreadable, Whole]), (3, vec![2]));
        assert_eq!(outcome(&[Unreadable, Unreadable, Partial, Partial]), (4, vec![2]));
    }

    fn replaced(files: &[(&str, i64, i64)]) -> Vec<Option<usize>> {
        let entries: Vec<_> = files.iter().map(|file| entry(file.0)).collect();
        let coverages: Vec<_> =
            files.iter().map(|file| Coverage::of_times(&[file.1, file.2])).collect();
        let candidates = entries
            .iter()
            .zip(&coverages)
            .enumerate()
            .map(|(slot, (entry, own))| Candidate { entry, slot, coverage: own.as_ref() });
        replacements(&candidates.collect::<Vec<_>>())
    }

    #[test]
    fn the_better_file_is_newer_longer_nearer_shorter_in_name_or_earlier() {
        for worse_and_better in [
            [("a_20190301_v1", 0, 11), ("a_20190302_v2", 1, 10)],
            [("a_20190301_v1", 1, 10), ("x/a_20190302_v1", 0, 10)],
            [("x/a_20190301_v1", 0, 10), ("a_20190301_v1 (1)", 0, 10)],
            [("a_20190301_v1 (1)", 0, 10), ("a_20190301_v1", 0, 10)],
            [("y/a_20190301_v1", 0, 10), ("x/a_20190301_v1", 0, 10)],
        ] {
            assert_eq!(replaced(&worse_and_better), [Some(1), None], "{worse_and_better:?}");
        }
    }

    #[test]
    fn times_far_from_a_name_neither_replace_a_file_nor_are_replaced() {
        let far = 9 * crate::time::DAY;
        assert_eq!(
            replaced(&[("a_20190301_v2", far, far), ("a_20190302_v1", far, far)]),
            [None; 2]
        );
        assert_eq!(replaced(&[("a_20190301_v2", 0, 10), ("a_20190302_v1", 5, far)]), [None; 2]);
    }

    #[test]
    fn a_file_that_gives_nothing_replaces_no_other() {
        let chain = [("a_20190301_v3", 0, 10), ("a_20190302_v2", 4, 14), ("a_20190303_v1", 8, 18)];
        assert_eq!(replaced(&chain), [None, Some(0), None]);
    }
}
