//! Finds the stretches of a time axis that may hold some times, whether it is sorted or not.

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use crate::base::Result;
use crate::cache::Weigh;
use crate::dataset::spread::{spread, worked_out};
use crate::dataset::stretches::{self, Stretch, records_of};
use crate::dataset::times::read_times;
use crate::dataset::values::Values;
use crate::time::NAT;

/// How many stretches a thread reads at a time.
const STRETCHES_IN_A_TASK: usize = 8;

/// The least and the greatest time of some records. If they have none, `min` is the greater.
#[derive(Clone, Copy)]
pub struct Bounds {
    pub min: i64,
    pub max: i64,
    /// Whether every record has a time.
    pub is_complete: bool,
}

impl Bounds {
    const NONE: Self = Self { min: i64::MAX, max: NAT, is_complete: true };

    fn join(self, other: Self) -> Self {
        let is_complete = self.is_complete && other.is_complete;
        Self { min: self.min.min(other.min), max: self.max.max(other.max), is_complete }
    }

    fn has_times(self) -> bool {
        self.min <= self.max
    }

    pub fn meets(self, times: &Range<i64>) -> bool {
        self.min < times.end && times.start <= self.max
    }
}

pub struct TimeIndex {
    /// A binary tree. The root is at 1, the children of n at 2n and 2n + 1, and the second half
    /// has the stretches.
    tree: Vec<Bounds>,
    pub records: u64,
    /// The usual time from one record to the next, in nanoseconds.
    pub cadence: f64,
    /// The most stretches that any one time lies in. It is 1 or 2 on a sorted axis.
    pub overlap: u64,
}

impl Weigh for TimeIndex {
    fn weight(&self) -> u64 {
        size_of_val(&self.tree[..]) as u64
    }
}

impl TimeIndex {
    /// Reads all times once. `times` are datetime64.
    pub fn of(times: &Values) -> Result<Arc<Self>> {
        worked_out(&times.cache, times.id, || {
            let content = times.open_despite_refusal()?;
            let records = content.size() / 8;
            let count = records.div_ceil(stretches::RECORDS) as usize;
            let half = count.next_power_of_two();
            let mut tree = vec![Bounds::NONE; 2 * half];
            let leaves = tree[half..][..count].chunks_mut(STRETCHES_IN_A_TASK);
            let tasks = (0..).step_by(STRETCHES_IN_A_TASK).zip(leaves).collect();
            spread(&times.cache, tasks, |(first, leaves): (u64, &mut [Bounds])| {
                let last = first + leaves.len() as u64 - 1;
                let all = records_of(first, records).start..records_of(last, records).end;
                let times = read_times(&content, all)?;
                let parts = times.chunks(stretches::RECORDS as usize);
                for ((number, leaf), times) in (first..).zip(leaves).zip(parts) {
                    let Stretch { min, max, timeless, .. } =
                        Stretch::of(records_of(number, records), times);
                    *leaf = Bounds { min, max, is_complete: timeless == 0 };
                }
                Ok(())
            })?;
            (1..half).rev().for_each(|node| tree[node] = tree[2 * node].join(tree[2 * node + 1]));
            let (cadence, overlap) = (cadence(&tree[half..], records), overlap(&tree[half..]));
            Ok(Self { tree, records, cadence, overlap })
        })
    }

    /// From the earliest time to the latest, if there are any.
    pub fn span(&self) -> Option<RangeInclusive<i64>> {
        let all = self.tree[1];
        all.has_times().then_some(all.min..=all.max)
    }

    pub fn search(&self, direction: Direction) -> Search<'_> {
        Search { index: self, direction, pending: vec![1] }
    }
}

/// That of the median stretch, so that neither gaps nor stray times count.
fn cadence(stretches: &[Bounds], records: u64) -> f64 {
    let with_times = stretches.iter().filter(|stretch| stretch.has_times());
    let mut lengths: Vec<u64> = with_times.map(|one| one.max.abs_diff(one.min)).collect();
    lengths.sort_unstable();
    let median = lengths.get(lengths.len() / 2).copied().unwrap_or(0);
    median.max(1) as f64 / records.clamp(1, stretches::RECORDS) as f64
}

fn overlap(stretches: &[Bounds]) -> u64 {
    let with_times = stretches.iter().filter(|stretch| stretch.has_times());
    let (mut starts, mut ends): (Vec<_>, Vec<_>) = with_times.map(|one| (one.min, one.max)).unzip();
    starts.sort_unstable();
    ends.sort_unstable();
    let open_at = |(begun, start): (usize, &i64)| begun - ends.partition_point(|end| end < start);
    (1..).zip(&starts).map(open_at).max().unwrap_or(0) as u64
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    /// In the order of the records.
    Forwards,
    Backwards,
}

pub struct Search<'a> {
    index: &'a TimeIndex,
    direction: Direction,
    /// The nodes that are yet to be looked at, with the next one last.
    pending: Vec<usize>,
}

impl Search<'_> {
    /// The next stretch that is wanted. Bounds that hold a wanted stretch must be wanted too.
    pub fn next(&mut self, is_wanted: impl Fn(Bounds) -> bool) -> Option<(Range<u64>, Bounds)> {
        let TimeIndex { tree, records, .. } = self.index;
        while let Some(node) = self.pending.pop() {
            if !tree[node].has_times() || !is_wanted(tree[node]) {
                continue;
            }
            if let Some(stretch) = node.checked_sub(tree.len() / 2) {
                return Some((records_of(stretch as u64, *records), tree[node]));
            }
            self.pending.extend(match self.direction {
                Direction::Forwards => [2 * node + 1, 2 * node],
                Direction::Backwards => [2 * node, 2 * node + 1],
            });
        }
        None
    }
}
