//! Runs of records end to end: those that a range takes of an axis, or a merge of its files.
//!
//! They count records and not bytes, so all the variables on an axis share one list.

use std::ops::Range;

use crate::base::bytes::overlap;

/// `S` says where a run comes from.
#[derive(Default)]
pub struct Runs<S> {
    pub all: Vec<Run<S>>,
}

pub struct Run<S> {
    pub source: S,
    /// The records' numbers in their source.
    pub records: Range<u64>,
    /// How many records the runs before it have.
    start: u64,
}

impl<S> Run<S> {
    fn end(&self) -> u64 {
        self.start + (self.records.end - self.records.start)
    }
}

impl<S: PartialEq> Runs<S> {
    pub fn records(&self) -> u64 {
        self.all.last().map_or(0, Run::end)
    }

    pub fn push(&mut self, source: S, records: Range<u64>) {
        let start = self.records();
        match self.all.last_mut() {
            Some(last) if last.source == source && last.records.end == records.start => {
                last.records.end = records.end;
            }
            _ => self.all.push(Run { source, records, start }),
        }
    }

    /// The runs that make up some bytes, for records of `size` bytes, with the bytes of each source.
    pub fn parts(
        &self,
        bytes: Range<u64>,
        size: u64,
    ) -> impl Iterator<Item = (&Run<S>, Range<u64>)> {
        let first = self.all.partition_point(|run| run.end() * size <= bytes.start);
        self.all[first..].iter().map_while(move |run| {
            let part = overlap(&(run.start * size..run.end() * size), &bytes);
            let at = run.records.start * size + (part.start - run.start * size);
            (!part.is_empty()).then_some((run, at..at + (part.end - part.start)))
        })
    }
}
