//! Finds the stretches of a time axis that may hold some times, whether it is sorted or not. Only
//! the first question about an axis reads all of it.

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use super::Values;
use super::times::read_times;
use crate::base::Result;
use crate::base::bytes::steps;
use crate::base::simd::vectorised;
use crate::cache::Weigh;
use crate::time::NAT;

const MIN_STRETCH: u64 = 4096;
/// An axis that would have more gets longer ones, so that its index takes 16 MiB at most.
const MAX_STRETCHES: u64 = 1 << 18;
/// How many stretches a thread reads at a time.
const STRETCHES_IN_A_TASK: usize = 8;

/// The least and the greatest time of some records. If they have none, `min` is the greater.
#[derive(Clone, Copy)]
pub struct Bounds {
    pub min: i64,
    pub max: i64,
    /// How many records have no time.
    pub timeless: u64,
    /// Whether no time is earlier than one before it.
    pub is_sorted: bool,
}

impl Bounds {
    const NONE: Self = Self { min: i64::MAX, max: NAT, timeless: 0, is_sorted: true };

    #[inline(always)]
    fn of(times: &[i64]) -> Self {
        let Self { mut min, mut max, mut timeless, .. } = Self::NONE;
        for &time in times {
            min = min.min(if time == NAT { i64::MAX } else { time });
            max = max.max(time);
            timeless += u64::from(time == NAT);
        }
        let is_sorted = match timeless {
            0 => times.is_sorted(),
            _ => times.iter().filter(|&&time| time != NAT).is_sorted(),
        };
        Self { min, max, timeless, is_sorted }
    }

    fn followed_by(self, next: Self) -> Self {
        let is_sorted = self.is_sorted && next.is_sorted && self.max <= next.min;
        let timeless = self.timeless + next.timeless;
        Self { min: self.min.min(next.min), max: self.max.max(next.max), timeless, is_sorted }
    }

    fn has_times(self) -> bool {
        self.min <= self.max
    }

    pub fn meets(self, times: &RangeInclusive<i64>) -> bool {
        self.min.max(*times.start()) <= self.max.min(*times.end())
    }
}

pub struct TimeIndex {
    /// A binary tree. The root is at 1, the children of n at 2n and 2n + 1, and the second half
    /// has the stretches.
    tree: Vec<Bounds>,
    pub records: u64,
    /// The records in a stretch.
    pub stretch: u64,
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
        times.cache.metadata.get_or_make(times.id, || {
            let content = times.open_despite_refusal()?;
            let records = content.size() / 8;
            let stretch = records.div_ceil(MAX_STRETCHES).max(MIN_STRETCH);
            let count = records.div_ceil(stretch) as usize;
            let half = count.next_power_of_two();
            let mut tree = vec![Bounds::NONE; 2 * half];
            let leaves = tree[half..][..count].chunks_mut(STRETCHES_IN_A_TASK);
            let tasks = steps(0..records, STRETCHES_IN_A_TASK as u64 * stretch).zip(leaves);
            times.cache.in_parallel(tasks.collect(), |(records, leaves)| {
                let times = read_times(&content, records)?;
                for (leaf, times) in leaves.iter_mut().zip(times.chunks(stretch as usize)) {
                    *leaf = vectorised(
                        #[inline(always)]
                        || Bounds::of(times),
                    );
                }
                Ok(())
            })?;
            for node in (1..half).rev() {
                tree[node] = tree[2 * node].followed_by(tree[2 * node + 1]);
            }
            let cadence = median_length(&tree[half..]) as f64 / records.clamp(1, stretch) as f64;
            Ok(Self { overlap: overlap(&tree[half..]), tree, records, stretch, cadence })
        })
    }

    pub fn all(&self) -> Bounds {
        self.tree[1]
    }

    /// From the earliest time to the latest, if there are any.
    pub fn span(&self) -> Option<RangeInclusive<i64>> {
        self.all().has_times().then_some(self.all().min..=self.all().max)
    }

    /// The stretches that may hold these times, in the order of their records.
    pub fn meeting(
        &self,
        times: RangeInclusive<i64>,
    ) -> impl Iterator<Item = (Range<u64>, Bounds)> {
        let mut search = self.search(Direction::Forwards);
        std::iter::from_fn(move || search.next(|bounds| bounds.meets(&times)))
    }

    pub fn search(&self, direction: Direction) -> Search<'_> {
        Search { index: self, direction, pending: vec![1] }
    }
}

/// In nanoseconds, and more than none. Neither gaps nor stray times count in it.
fn median_length(stretches: &[Bounds]) -> u64 {
    let with_times = stretches.iter().filter(|stretch| stretch.has_times());
    let mut lengths: Vec<u64> = with_times.map(|one| one.max.abs_diff(one.min)).collect();
    lengths.sort_unstable();
    lengths.get(lengths.len() / 2).copied().unwrap_or(0).max(1)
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
        let TimeIndex { tree, records, stretch, .. } = self.index;
        while let Some(node) = self.pending.pop() {
            if !tree[node].has_times() || !is_wanted(tree[node]) {
                continue;
            }
            if let Some(number) = node.checked_sub(tree.len() / 2) {
                let start = number as u64 * stretch;
                return Some((start..(start + stretch).min(*records), tree[node]));
            }
            self.pending.extend(match self.direction {
                Direction::Forwards => [2 * node + 1, 2 * node],
                Direction::Backwards => [2 * node, 2 * node + 1],
            });
        }
        None
    }
}
