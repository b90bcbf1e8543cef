//! A file that is being written: a base, a stage over it, and what page caches were served of it.
//!
//! Every change to what the file reads goes through here, so that the caches' bytes are kept first.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;

use super::ids::{PageCache, WriterId, Writers};
use super::served::ServedPages;
use super::sparse::{Budget, SparseBytes, indices, range_of};
use super::stage::{EVERYTHING, Stage, StagedFile};
use crate::base::bytes::overlap;
use crate::base::{ReadAt, Result};
use crate::cache::{Chunk, ContentRef};

/// How bytes travel between a program and us.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    Direct,
    /// The page cache keeps a copy.
    Cached,
    /// They are whole pages of a memory map, of which any part may have been stored to.
    Mapped,
}

#[derive(Clone, Copy)]
pub struct Write<'a> {
    pub at: u64,
    /// With O_APPEND, `at` is only the kernel's idea of the end, which may be out of date.
    pub appends: bool,
    pub route: Route,
    pub bytes: &'a [u8],
}

#[derive(Clone)]
pub struct Read {
    pub range: Range<u64>,
    /// The cache that is being filled, unless the read is direct.
    pub fills: Option<PageCache>,
}

/// Who writes, and what that takes.
pub struct Author<'a> {
    pub writer: WriterId,
    pub cache: PageCache,
    /// The writers whose bytes do not count for where the file ends.
    pub refused: &'a Writers,
    /// The size of the values that a memory map stores.
    pub value_bytes: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Accepted {
    AsSent,
    /// The page cache now has bytes that the file does not.
    Altered,
    /// Some of a map's stores were left out, for values that another writer has changed.
    WithConflict,
}

/// How much of a map's pages is staged.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Taking {
    /// The map is of a file that its writer has just made, and its zeros fill the gaps.
    AllPages,
    /// Nobody else has written there, and one run costs less to keep than many.
    ChangedPages,
    StoresOnly,
}

pub struct Draft {
    budget: Arc<Budget>,
    base: ContentRef,
    stage: Stage,
    /// Only for the caches through which the file can be mapped for writing.
    served: Mutex<HashMap<PageCache, ServedPages>>,
}

impl Draft {
    pub fn new(budget: &Arc<Budget>, base: ContentRef) -> Self {
        Self { budget: budget.clone(), base, stage: Stage::new(budget), served: Mutex::default() }
    }

    pub fn base(&self) -> &ContentRef {
        &self.base
    }

    pub fn stage(&self) -> &Stage {
        &self.stage
    }

    /// The file as everyone reads it.
    pub fn shown(&self) -> StagedFile<'_> {
        self.stage.over(&self.base, |_| true)
    }

    pub fn size(&self) -> u64 {
        self.shown().size()
    }

    /// Starts to follow a cache, which the kernel empties when a file is opened for writing.
    pub fn follow(&mut self, cache: PageCache) {
        self.served.get_mut().entry(cache).or_insert_with(|| ServedPages::new(&self.budget));
    }

    pub fn follow_only(&mut self, is_needed: impl Fn(PageCache) -> bool) {
        self.served.get_mut().retain(|&cache, _| is_needed(cache));
    }

    pub fn caches(&self) -> Vec<PageCache> {
        self.served.lock().keys().copied().collect()
    }

    /// Takes over the caches of another draft, whose maps now write to this one.
    pub fn take_caches(&mut self, other: &Self) {
        other.keep_served(&EVERYTHING);
        self.served.get_mut().extend(other.served.lock().drain());
    }

    /// Call it before this range of the base changes.
    pub fn keep_served(&self, range: &Range<u64>) {
        self.keep_served_except(None, range);
    }

    fn keep_served_except(&self, spared: Option<PageCache>, range: &Range<u64>) {
        let mut caches = self.served.lock();
        for (_, served) in caches.iter_mut().filter(|(cache, _)| Some(**cache) != spared) {
            served.keep(range, &self.shown());
        }
    }

    /// Fewer bytes come back only at the end of the file.
    pub fn read(&self, read: &Read) -> Result<Vec<Chunk>> {
        let shown = self.shown();
        let bytes = shown.padded(overlap(&read.range, &(0..shown.size())))?;
        self.note_read(read);
        Ok(vec![bytes.into()])
    }

    /// A read has been answered with what the file reads now.
    pub fn note_read(&self, read: &Read) {
        if let Some(cache) = read.fills
            && let Some(served) = self.served.lock().get_mut(&cache)
        {
            served.note_current(read.range.clone());
        }
    }

    pub fn write(&mut self, author: &Author, write: &Write) -> Result<Accepted> {
        let accepted = match write.route {
            Route::Direct => return self.take_bytes(author, write).map(|_| Accepted::AsSent),
            Route::Cached => self.take_bytes(author, write)?,
            Route::Mapped => self.take_stores(author, write)?,
        };
        if accepted != Accepted::AsSent {
            self.note_rejected(author.cache, write);
        } else if let Some(served) = self.served.get_mut().get_mut(&author.cache) {
            served.note_current(range_of(write.at, write.bytes));
        }
        Ok(accepted)
    }

    /// The file has not taken these bytes as they were sent, but the cache that sent them has them.
    pub fn note_rejected(&mut self, cache: PageCache, write: &Write) {
        if write.route != Route::Direct
            && let Some(served) = self.served.get_mut().get_mut(&cache)
        {
            served.note_other(write.at, write.bytes);
        }
    }

    fn take_bytes(&mut self, author: &Author, write: &Write) -> Result<Accepted> {
        let writer = author.writer;
        let counts = |other| other == writer || !author.refused.contains(&other);
        let at = if write.appends { self.stage.over(&self.base, counts).size() } else { write.at };
        // Fortran appends by seeking to the size that it was told.
        let continues_own = at > 0 && self.stage.has_written(writer, at - 1);
        let is_append = write.appends || (at == self.size() && !continues_own);

        self.keep_served(&range_of(at, write.bytes));
        self.stage.write(writer, at, write.bytes)?;
        if is_append {
            self.stage.note_append(writer, at);
        }
        Ok(if at == write.at { Accepted::AsSent } else { Accepted::Altered })
    }

    fn take_stores(&mut self, author: &Author, write: &Write) -> Result<Accepted> {
        let Write { at, bytes: pages, .. } = *write;
        let (range, shown) = (range_of(at, pages), self.shown());
        let inside = overlap(&range, &(0..shown.size()));
        let taking = self.taking(author.writer, &range, &shown);
        let mut caches = self.served.lock();
        let served = caches.entry(author.cache).or_insert_with(|| ServedPages::new(&self.budget));

        // As a rule nobody else has been near these pages, and they need no comparing.
        if taking != Taking::StoresOnly && inside == range && served.is_current(&range) {
            drop(caches);
            self.keep_served_except(Some(author.cache), &range);
            self.stage.write(author.writer, at, pages)?;
            return Ok(Accepted::AsSent);
        }
        let mut stores = served.stores(at, pages, &shown, author.value_bytes)?;
        drop(caches);
        match taking {
            Taking::AllPages => stores.ranges.insert(inside),
            Taking::ChangedPages if !stores.ranges.is_empty() => stores.ranges.insert(inside),
            Taking::ChangedPages | Taking::StoresOnly => {}
        }
        self.keep_served_except(Some(author.cache), &range);
        for run in stores.ranges.iter() {
            self.stage.write(author.writer, run.start, &stores.merged[indices(run, at)])?;
        }
        if stores.has_conflict {
            return Ok(Accepted::WithConflict);
        }
        Ok(if stores.merged == pages { Accepted::AsSent } else { Accepted::Altered })
    }

    fn taking(&self, writer: WriterId, pages: &Range<u64>, shown: &StagedFile) -> Taking {
        match shown.first_gap(pages) {
            Some(_) if shown.sole_writer() == Some(writer) => Taking::AllPages,
            None if !self.stage.is_touched_by_others(writer, pages) => Taking::ChangedPages,
            _ => Taking::StoresOnly,
        }
    }

    pub fn truncate(&mut self, writer: WriterId, size: u64) -> Result<()> {
        self.keep_served(&(size..u64::MAX));
        self.resizing(|draft| draft.stage.truncate(writer, size))
    }

    /// Undoes what a writer has staged.
    pub fn undo(&mut self, writer: WriterId) {
        for range in self.stage.ranges_of(&[writer].into()).iter() {
            self.keep_served(range);
        }
        self.resizing(|draft| draft.stage.remove(writer));
    }

    /// Replaces the base by one that has these writers' bytes. `base` gets the last one's.
    /// [`Self::keep_served`] has been called wherever the file will read differently.
    pub fn rebase(
        &mut self,
        saved: &Writers,
        base: impl FnOnce(Option<SparseBytes>) -> ContentRef,
    ) {
        self.resizing(|draft| {
            let bytes = saved.iter().filter_map(|&writer| draft.stage.remove(writer)).last();
            draft.base = base(bytes);
        });
    }

    fn resizing<T>(&mut self, change: impl FnOnce(&mut Self) -> T) -> T {
        let old_size = self.size();
        let result = change(self);
        let cut_off = self.size()..old_size;
        if !cut_off.is_empty() {
            let caches = self.served.get_mut().values_mut();
            caches.for_each(|served| served.note_cut_off(cut_off.clone()));
        }
        result
    }
}
