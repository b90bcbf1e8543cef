//! A file whose version counts in a merge, and when its records lie.

use std::ops::RangeInclusive;
use std::sync::Arc;

use super::summary::{Axis, Summary};
use crate::base::{Context, Result};
use crate::catalogue::series::{DatedFile, Slot};
use crate::catalogue::span::{Coverage, Span};
use crate::catalogue::version::FileVersion;
use crate::store::Caller;

#[derive(Clone)]
pub struct Member {
    pub entry: Arc<DatedFile>,
    /// The index of its slot in the series.
    pub slot: usize,
    pub summary: Arc<Summary>,
    /// For each of the summary's axes.
    pub coverages: Vec<Option<Coverage>>,
}

impl Member {
    pub fn new(
        caller: &Caller,
        entry: Arc<DatedFile>,
        index: usize,
        slot: &Slot,
        summary: Arc<Summary>,
    ) -> Result<Self> {
        let coverage = |axis: &Axis| {
            let ends_within = |times: &_| summary.ends_within(caller, axis, times);
            Coverage::of(&axis.ends, &slot.name_time_range, ends_within).about(&entry.below)
        };
        let coverages = summary.axes.iter().map(coverage).collect::<Result<_>>()?;
        Ok(Self { entry, slot: index, summary, coverages })
    }

    pub fn name(&self) -> &str {
        &self.entry.below
    }

    pub fn version(&self) -> &FileVersion {
        &self.entry.name.version
    }

    pub fn axis_name(&self, axis: &Axis) -> &Arc<str> {
        &self.summary.layout.variables[axis.index].name
    }

    /// The number among the summary's axes of the one with the most records, and the first of
    /// those. One that has times goes before one that has none.
    pub fn longest_axis(&self) -> Option<usize> {
        let length =
            |&axis: &usize| (self.coverages[axis].is_some(), self.summary.axes[axis].records);
        (0..self.coverages.len()).rev().max_by_key(length)
    }

    /// Of its longest axis.
    pub fn coverage(&self) -> Option<&Coverage> {
        self.coverages[self.longest_axis()?].as_ref()
    }

    /// On its longest axis.
    pub fn span(&self) -> Option<Span> {
        Some(self.coverage()?.span)
    }

    /// Over all its axes.
    pub fn extent(&self) -> Option<Span> {
        self.coverages.iter().flatten().map(|coverage| coverage.span).reduce(Span::join)
    }

    pub fn meets(&self, times: &RangeInclusive<i64>) -> bool {
        self.coverages.iter().flatten().any(|coverage| coverage.span.meets(times))
    }

    /// Whether this file may cost the other one all its records, or those of some time.
    pub fn may_outrank(&self, other: &Self) -> bool {
        if self.version() > other.version() {
            return self.extent().zip(other.extent()).is_some_and(|(a, b)| a.overlaps(b));
        }
        let holds_most = self.span().zip(other.span()).is_some_and(|(a, b)| b.is_mostly_inside(a));
        self.version() == other.version() && holds_most
    }
}
