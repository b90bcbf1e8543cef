//! Writers, maps and late releases in any order, compared with a list of edits to a plain vector.
//!
//! The page caches here drop a page only when they feel like it, as if every notice could be lost.

use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;

const VALUE: usize = 4;
const PAGE: usize = 32;
/// The first two of the writers each have a map, through a cache of their own.
const MAPS: usize = 2;
const WRITERS: usize = 5;

#[derive(Clone, Copy, Debug)]
enum Step {
    Put { writer: usize, value: usize, through_cache: bool },
    Append { writer: usize, bytes: usize },
    Truncate { writer: usize, records: usize },
    Rewrite { writer: usize, records: usize },
    Close { writer: usize },
    Release { writer: usize },
    Store { map: usize, value: usize },
    WriteBack { map: usize },
    DropCleanPages { map: usize },
    PutInNpy { value: usize },
}

fn step() -> impl Strategy<Value = Step> {
    // Near both ends, so that they meet.
    let value = || prop_oneof![0..10usize, 295..306usize];
    let (writer, map) = (|| MAPS..WRITERS, || 0..MAPS);
    prop_oneof![
        4 => (writer(), value(), any::<bool>())
            .prop_map(|(writer, value, through_cache)| Step::Put { writer, value, through_cache }),
        3 => (writer(), prop_oneof![Just(6), Just(RECORD)])
            .prop_map(|(writer, bytes)| Step::Append { writer, bytes }),
        1 => (writer(), 97..101usize).prop_map(|(writer, records)| Step::Truncate { writer, records }),
        1 => (writer(), prop_oneof![Just(0), Just(100), Just(200)])
            .prop_map(|(writer, records)| Step::Rewrite { writer, records }),
        6 => (0..WRITERS).prop_map(|writer| Step::Close { writer }),
        3 => (0..WRITERS).prop_map(|writer| Step::Release { writer }),
        5 => (map(), value()).prop_map(|(map, value)| Step::Store { map, value }),
        3 => map().prop_map(|map| Step::WriteBack { map }),
        1 => map().prop_map(|map| Step::DropCleanPages { map }),
        1 => (0..10usize).prop_map(|value| Step::PutInNpy { value }),
    ]
}

enum Edit {
    Write { at: usize, bytes: Vec<u8> },
    Truncate { size: usize },
}

struct Page {
    bytes: Vec<u8>,
    /// As it was filled or last written back.
    served: Vec<u8>,
    /// The offsets of the values that have been stored to since.
    stored: BTreeSet<usize>,
}

struct Model {
    bench: Bench,
    writers: Vec<Writer>,
    pages: [BTreeMap<usize, Page>; MAPS],
    saved: Vec<u8>,
    /// What is not saved yet, oldest first, with its writer.
    edits: Vec<(usize, Edit)>,
    refused: BTreeSet<usize>,
    /// Those who have written on after a refusal.
    resumed: BTreeSet<usize>,
    /// Those who have emptied the file since their last save or refusal.
    rewriting: BTreeSet<usize>,
    /// Those whose every close must fail: their refused bytes were written over.
    failed: BTreeSet<usize>,
    /// The maps that have had a store left out.
    conflicted: BTreeSet<usize>,
    emptied: BTreeSet<usize>,
    has_truncated: bool,
    last_tag: u32,
}

fn open(bench: &Bench, writer: usize) -> Writer {
    bench.open(writer, "B.bin", (writer < MAPS).then_some(PageCache(writer as u64)))
}

impl Model {
    fn new(bench: Bench) -> Self {
        Self {
            writers: (0..WRITERS).map(|writer| open(&bench, writer)).collect(),
            pages: Default::default(),
            saved: bench.saved(),
            bench,
            edits: Vec::new(),
            refused: BTreeSet::new(),
            resumed: BTreeSet::new(),
            rewriting: BTreeSet::new(),
            failed: BTreeSet::new(),
            conflicted: BTreeSet::new(),
            emptied: BTreeSet::new(),
            has_truncated: false,
            last_tag: 0,
        }
    }

    /// Values that have not occurred before, and share some bytes with those that have.
    fn new_bytes(&mut self, size: usize) -> Vec<u8> {
        self.last_tag += 1;
        (0x4000_0000 + self.last_tag).to_le_bytes().into_iter().cycle().take(size).collect()
    }

    /// The file with the edits of some writers. `None` is a byte that nobody wrote.
    fn file(&self, is_chosen: impl Fn(usize) -> bool) -> Vec<Option<u8>> {
        let mut file: Vec<_> = self.saved.iter().copied().map(Some).collect();
        for (_, edit) in self.edits.iter().filter(|(writer, _)| is_chosen(*writer)) {
            match edit {
                Edit::Truncate { size } => file.resize(*size, None),
                Edit::Write { at, bytes } => {
                    file.resize(file.len().max(at + bytes.len()), None);
                    file.splice(*at..at + bytes.len(), bytes.iter().copied().map(Some));
                }
            }
        }
        file
    }

    fn shown(&self) -> Vec<u8> {
        self.file(|_| true).into_iter().map(Option::unwrap_or_default).collect()
    }

    /// The file with these writers' edits, if it is complete.
    fn complete(&self, writers: &BTreeSet<usize>) -> Option<Vec<u8>> {
        let file = self.file(|writer| writers.contains(&writer));
        let has_right_length = writers.is_disjoint(&self.emptied) || file.len() == self.saved.len();
        let is_whole = has_right_length && !file.is_empty() && file.len().is_multiple_of(RECORD);
        file.into_iter().collect::<Option<_>>().filter(|_| is_whole)
    }

    fn editors(&self) -> BTreeSet<usize> {
        self.edits.iter().map(|(writer, _)| *writer).collect()
    }

    fn forget(&mut self, writer: usize) {
        self.edits.retain(|(other, _)| *other != writer);
        for set in [&mut self.refused, &mut self.resumed, &mut self.rewriting] {
            set.remove(&writer);
        }
    }

    fn resume(&mut self, writer: usize) {
        if self.refused.remove(&writer) {
            self.resumed.insert(writer);
        }
    }

    fn note(&mut self, writer: usize, edit: Edit) {
        self.resume(writer);
        self.edits.push((writer, edit));
    }

    /// Only refused bytes may be discarded before their writer is released.
    fn take_discards(&mut self) {
        for writer in self.bench.discarded.take() {
            assert!(self.refused.contains(&writer), "{writer} lost bytes that were not refused");
            self.forget(writer);
            let fate = if writer < MAPS { &mut self.conflicted } else { &mut self.failed };
            fate.insert(writer);
        }
    }

    fn write(&mut self, writer: usize, write: &Write, lands_at: usize) {
        let written =
            self.bench.run(|effects| self.writers[writer].write(PageCache(0), write, effects));
        assert_eq!(written.is_err(), self.failed.contains(&writer));
        if written.is_ok() {
            self.note(writer, Edit::Write { at: lands_at, bytes: write.bytes.into() });
        }
    }

    fn put(&mut self, writer: usize, at: usize, route: Route) {
        let bytes = self.new_bytes(VALUE);
        if route == Route::Cached
            && let Some(page) = self.pages[0].get_mut(&(at / PAGE * PAGE))
        {
            let value = at % PAGE..at % PAGE + VALUE;
            page.bytes[value.clone()].copy_from_slice(&bytes);
            page.served[value].copy_from_slice(&bytes);
            page.stored.remove(&(at % PAGE));
        }
        self.write(writer, &Write { at: at as u64, appends: false, route, bytes: &bytes }, at);
    }

    fn truncate(&mut self, writer: usize, size: usize) {
        if self.failed.contains(&writer) || size >= self.shown().len() {
            return;
        }
        self.bench.run(|effects| self.writers[writer].truncate(size as u64, effects)).unwrap();
        if size == 0 {
            self.emptied.insert(writer);
            let has_bytes = |other: &usize| {
                self.edits
                    .iter()
                    .any(|(of, edit)| of == other && matches!(edit, Edit::Write { .. }))
            };
            let redone: Vec<_> =
                self.refused.iter().copied().filter(|other| !has_bytes(other)).collect();
            redone.into_iter().chain([writer]).for_each(|other| self.forget(other));
            self.rewriting.insert(writer);
        }
        self.note(writer, Edit::Truncate { size });
        self.has_truncated = true;
        // One cache hears of it, and clears what is past the end.
        for (start, page) in &mut self.pages[0] {
            let kept = size.saturating_sub(*start).min(PAGE);
            page.bytes[kept..].fill(0);
            page.stored.retain(|&at| at < kept);
        }
    }

    /// Checks what a save by `writer` did, given whether its own bytes are said to be saved.
    fn check_save(&mut self, writer: usize, succeeded: bool) {
        let editors = self.editors();
        let shared = &(&(&editors - &self.refused) - &self.resumed) - &self.rewriting;
        let was_refused = self.refused.contains(&writer) || self.resumed.contains(&writer);
        let is_saved = |other: &usize| match *other == writer {
            true => succeeded,
            false => {
                !self.writers[*other].has_bytes() && !self.bench.discarded.borrow().contains(other)
            }
        };
        let saved: BTreeSet<usize> = editors.iter().copied().filter(is_saved).collect();
        assert!(saved.iter().all(|other| *other == writer || shared.contains(other)));
        if !saved.is_empty() {
            self.saved = self.complete(&saved).expect("an incomplete file was saved");
            return saved.into_iter().for_each(|writer| self.forget(writer));
        }
        // After a truncation, a complete file can still rest on an end that was never saved.
        let is_plain = !was_refused && self.resumed.is_empty() && !self.has_truncated;
        let is_due = !shared.is_empty() && self.complete(&shared).is_some();
        assert!(!(is_due && is_plain), "a complete file was refused");
        if editors.contains(&writer) {
            self.resumed.remove(&writer);
            self.rewriting.remove(&writer);
            self.refused.insert(writer);
        }
    }

    fn close(&mut self, writer: usize) {
        let closed = self.bench.close(&self.writers[writer]);
        if self.failed.contains(&writer) {
            return assert!(closed.is_err());
        }
        if self.conflicted.contains(&writer) {
            assert!(closed.is_err(), "a map's lost store went unreported");
        }
        assert!(
            closed.is_ok() || self.editors().contains(&writer) || self.conflicted.contains(&writer)
        );
        self.check_save(writer, !self.writers[writer].has_bytes());
        assert!(closed.is_err() || !self.editors().contains(&writer), "a close lost a write");
    }

    fn release(&mut self, writer: usize) {
        self.bench.run(|effects| self.writers[writer].release(effects));
        let was_discarded = self.bench.discarded.borrow().contains(&writer);
        self.bench.discarded.borrow_mut().retain(|other| *other != writer);
        if self.editors().contains(&writer) && !self.refused.contains(&writer) {
            self.check_save(writer, !was_discarded);
        }
        assert_eq!(was_discarded, self.editors().contains(&writer));
        self.forget(writer);
        for set in [&mut self.failed, &mut self.conflicted, &mut self.emptied] {
            set.remove(&writer);
        }
        self.pages.get_mut(writer).into_iter().for_each(BTreeMap::clear);
        self.writers[writer] = open(&self.bench, writer);
    }

    fn store(&mut self, map: usize, at: usize) {
        let (bytes, start) = (self.new_bytes(VALUE), at / PAGE * PAGE);
        let page = self.pages[map].entry(start).or_insert_with(|| {
            let range = start as u64..(start + PAGE) as u64;
            let mut served = self.bench.read(&Read { range, fills: Some(PageCache(map as u64)) });
            served.resize(PAGE, 0);
            Page { bytes: served.clone(), served, stored: BTreeSet::new() }
        });
        page.bytes[at - start..][..VALUE].copy_from_slice(&bytes);
        page.stored.insert(at - start);
    }

    fn write_back(&mut self, map: usize) {
        let mut pages = std::mem::take(&mut self.pages[map]);
        for (&start, page) in pages.iter_mut().filter(|(_, page)| !page.stored.is_empty()) {
            let write = Write {
                at: start as u64,
                appends: false,
                route: Route::Mapped,
                bytes: &page.bytes,
            };
            let cache = PageCache(map as u64);
            let written = self.bench.run(|effects| self.writers[map].write(cache, &write, effects));
            assert_eq!(written.is_err(), self.failed.contains(&map));
            if written.is_ok() {
                self.note_stores(map, start, page);
            }
            page.served.clone_from(&page.bytes);
            page.stored.clear();
            self.take_discards();
        }
        self.pages[map] = pages;
    }

    /// A store counts unless its value has changed since it was served.
    fn note_stores(&mut self, map: usize, start: usize, page: &Page) {
        self.resume(map);
        let shown = self.shown();
        for &at in &page.stored {
            let value = at..at + VALUE;
            if shown.get(start + at..start + value.end) == Some(&page.served[value.clone()]) {
                self.note(map, Edit::Write { at: start + at, bytes: page.bytes[value].into() });
            } else if self.conflicted.insert(map) {
                let mut discarded = self.bench.discarded.borrow_mut();
                let report = discarded.iter().position(|writer| *writer == map);
                discarded.remove(report.expect("a lost store went unreported"));
            }
        }
    }

    fn put_in_npy(&mut self, at: usize) {
        let (bytes, writer) = (self.new_bytes(VALUE), self.bench.open(WRITERS, "B.npy", None));
        let header = writer.size() as usize - self.saved.len();
        let written = self.bench.put(&writer, header + at, &bytes);
        assert_eq!(written.is_ok(), self.edits.is_empty(), "one value file is staged at a time");
        self.bench.run(|effects| writer.release(effects));
        if written.is_ok() {
            self.saved[at..at + VALUE].copy_from_slice(&bytes);
        }
    }

    fn take(&mut self, step: Step) {
        let is_inside = |value: usize| (value + 1) * VALUE <= self.shown().len();
        match step {
            Step::Put { writer, value, through_cache } if is_inside(value) => {
                self.put(
                    writer,
                    value * VALUE,
                    if through_cache { Route::Cached } else { Route::Direct },
                );
            }
            Step::Store { map, value } if is_inside(value) => self.store(map, value * VALUE),
            Step::Put { .. } | Step::Store { .. } => {}
            Step::Append { writer, bytes } => {
                let end =
                    self.file(|other| other == writer || !self.refused.contains(&other)).len();
                let bytes = &self.new_bytes(bytes);
                self.write(
                    writer,
                    &Write { at: 0, appends: true, route: Route::Direct, bytes },
                    end,
                );
            }
            Step::Truncate { writer, records } => self.truncate(writer, records * RECORD),
            Step::Rewrite { writer, records } => {
                self.truncate(writer, 0);
                self.take_discards();
                let bytes = &self.new_bytes(records * RECORD);
                if records > 0 {
                    self.write(
                        writer,
                        &Write { at: 0, appends: false, route: Route::Direct, bytes },
                        0,
                    );
                }
            }
            Step::Close { writer } => self.close(writer),
            Step::Release { writer } => self.release(writer),
            Step::WriteBack { map } => self.write_back(map),
            Step::DropCleanPages { map } => {
                self.pages[map].retain(|_, page| !page.stored.is_empty())
            }
            Step::PutInNpy { value } => self.put_in_npy(value * VALUE),
        }
        self.take_discards();
        assert!(self.bench.saved() == self.saved, "the CDF differs after {step:?}");
        let shown = self.bench.read(&Read { range: EVERYTHING, fills: None });
        assert!(shown == self.shown(), "the file differs after {step:?}");
    }
}

proptest! {
    #![proptest_config(Config {
        cases: 400,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn writers_who_meet_lose_nothing_in_silence(steps in prop::collection::vec(step(), 1..50)) {
        let mut model = Model::new(Bench::new(&cache()));
        let releases = (0..WRITERS).map(|writer| Step::Release { writer });
        steps.into_iter().chain(releases).for_each(|step| model.take(step));
        prop_assert!(model.edits.is_empty());
    }
}
