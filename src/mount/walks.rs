//! Prepares what a program will read next, when it walks a directory's files.
//!
//! All of it is a guess that runs on the cache's threads, and whose errors are left for the read.

use std::ffi::{OsStr, OsString};
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use lru::LruCache;
use parking_lot::Mutex;

use crate::base::Result;
use crate::file::{Files, Snapshot};
use crate::store::{Caller, FileKind, is_cdf_name};

const MAX_READERS: NonZero<usize> = NonZero::new(16).unwrap();
/// What is prepared of one variable. The reader's own look-ahead takes over from there.
const MAX_BYTES: u64 = 1 << 20;
const MAX_VARIABLES: usize = 16;

/// The walks of the threads that have read most recently.
pub struct Walks {
    files: Arc<Files>,
    readers: Mutex<LruCache<(Caller, u32), Walk>>,
}

struct Walk {
    snapshot: Arc<Snapshot>,
    /// The first few variables that were opened in this file, by name.
    names: Vec<Vec<u8>>,
    neighbours: Arc<Mutex<Neighbours>>,
}

/// The CDFs of one directory, in the orders that programs go through them.
#[derive(Default)]
struct Neighbours {
    directory: PathBuf,
    as_listed: Vec<OsString>,
    sorted: Vec<OsString>,
    /// Where the reader was found last, in either order.
    last_place: usize,
    /// The files that have been handed to a thread, and not yet reached.
    prepared: Vec<OsString>,
}

/// A reader's move from one file of a directory to another.
struct Step {
    files: Arc<Files>,
    caller: Caller,
    from: Arc<Snapshot>,
    to: Arc<Snapshot>,
    /// The variables that it read in the first.
    names: Vec<Vec<u8>>,
}

impl Walks {
    pub fn new(files: &Arc<Files>) -> Self {
        Self { files: files.clone(), readers: Mutex::new(LruCache::new(MAX_READERS)) }
    }

    /// Notes that a thread has opened the values of the variable with this name.
    pub fn note(&self, caller: &Caller, thread: u32, snapshot: &Arc<Snapshot>, name: &[u8]) {
        let mut readers = self.readers.lock();
        let walk = readers
            .get_or_insert_mut((caller.clone(), thread), || Walk::new(snapshot, Arc::default()));
        if !Arc::ptr_eq(&walk.snapshot, snapshot) {
            let last = std::mem::replace(walk, Walk::new(snapshot, walk.neighbours.clone()));
            self.prepare_next_files(caller, last, snapshot, name);
        }
        if walk.names.len() < MAX_VARIABLES && !walk.names.iter().any(|old| old == name) {
            walk.names.push(name.into());
        }
    }

    fn prepare_next_files(&self, caller: &Caller, last: Walk, to: &Arc<Snapshot>, name: &[u8]) {
        let Walk { snapshot: from, names, neighbours } = last;
        let is_neighbour = from.path() != to.path() && from.path().parent() == to.path().parent();
        if !is_neighbour || names.first().is_none_or(|first| first != name) {
            return;
        }
        let step =
            Step { files: self.files.clone(), caller: caller.clone(), from, to: to.clone(), names };
        self.files.cache().in_background(move || Arc::new(step).follow(&neighbours));
    }
}

impl Walk {
    fn new(snapshot: &Arc<Snapshot>, neighbours: Arc<Mutex<Neighbours>>) -> Self {
        Self { snapshot: snapshot.clone(), names: Vec::new(), neighbours }
    }
}

impl Step {
    fn follow(self: Arc<Self>, neighbours: &Mutex<Neighbours>) {
        let upcoming = neighbours.lock().upcoming(&self);
        for name in upcoming.unwrap_or_default() {
            let step = self.clone();
            self.files.cache().in_background(move || drop(step.prepare_file(&name)));
        }
    }

    fn prepare_file(&self, name: &OsStr) -> Result<()> {
        let path = self.to.path().with_file_name(name);
        let snapshot = self.files.open(&self.caller, self.to.store(), &path)?;
        let outline = snapshot.outline(&self.caller)?;
        let budget = MAX_BYTES.min(snapshot.cache().size() / 4 / MAX_VARIABLES as u64);
        for number in self.names.iter().filter_map(|name| outline.number_of(name)) {
            let values = snapshot.variable(&outline, number).lazy(&self.caller);
            values.warm(0..values.size().min(budget));
        }
        Ok(())
    }
}

impl Neighbours {
    /// The files to prepare now, if the step was to the very next file in some order.
    fn upcoming(&mut self, step: &Step) -> Result<Vec<OsString>> {
        let directory = step.to.path().parent().unwrap_or(Path::new("/"));
        if directory != self.directory {
            *self = Self::list(step, directory)?;
        }
        let pair = [&step.from, &step.to].map(|snapshot| snapshot.path().file_name());
        let is_step = |names: &[OsString], place: usize| {
            [place, place + 1].map(|place| names.get(place).map(OsString::as_os_str)) == pair
        };
        let sorted_place = self.sorted.partition_point(|name| Some(&**name) < pair[0]);
        let found = if is_step(&self.sorted, sorted_place) {
            Some((&self.sorted, sorted_place))
        } else {
            let mut places = (self.last_place..self.as_listed.len()).chain(0..self.last_place);
            places.find(|&place| is_step(&self.as_listed, place)).map(|at| (&self.as_listed, at))
        };
        let Some((names, place)) = found else { return Ok(Vec::new()) };
        self.last_place = place;
        let window = 2 * step.files.cache().threads().min(4);
        let ahead: Vec<OsString> = names[place + 2..].iter().take(window).cloned().collect();
        let new = ahead.iter().filter(|name| !self.prepared.contains(name)).cloned().collect();
        self.prepared = ahead;
        Ok(new)
    }

    fn list(step: &Step, directory: &Path) -> Result<Self> {
        let mut entries = step.to.store().list(&step.caller, directory)?;
        entries.retain(|entry| entry.kind == Some(FileKind::File) && is_cdf_name(&entry.name));
        let as_listed: Vec<OsString> = entries.into_iter().map(|entry| entry.name).collect();
        let mut sorted = as_listed.clone();
        sorted.sort_unstable();
        Ok(Self { directory: directory.into(), as_listed, sorted, ..Self::default() })
    }
}
