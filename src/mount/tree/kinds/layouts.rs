//! Which layout of a Zarr store each process was told of, so that files that arrive, leave or are
//! replaced never shift its records.
//!
//! What a process has read is kept for as long as the process lives. The layouts themselves lie in
//! the metadata cache, and one that is gone from there and from the source is an error.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;

use crate::base::{Error, Id, Result, error, process};
use crate::formats::zarr::{Footprint, Pin, ZarrStore};

/// Of a store's dataset.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Layout {
    pub id: Id,
    pub version: Id,
}

impl Layout {
    fn of(store: &ZarrStore) -> Self {
        Self { id: store.dataset.id, version: store.dataset.version }
    }
}

/// A process, told from a later one with the same number by when it began. All that cannot be seen
/// from here, as from another PID namespace, count as the one default process.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Process {
    pid: u32,
    started: u64,
}

impl Process {
    /// The kernel names the thread that asks.
    pub fn of_thread(thread: Option<u32>) -> Self {
        let pid = thread.and_then(process::status).map(|status| status.tgid as u32);
        pid.and_then(Self::with_pid).unwrap_or_default()
    }

    fn with_pid(pid: u32) -> Option<Self> {
        Some(Self { pid, started: process::stat(pid)?.starttime })
    }

    fn is_alive(self) -> bool {
        self == Self::default() || Self::with_pid(self.pid) == Some(self)
    }
}

/// What a process has opened in a store.
pub enum Reading<'a> {
    /// The metadata of all arrays.
    Consolidated,
    /// The metadata of this array.
    Array(&'a str),
    Chunk,
}

#[derive(Default)]
pub struct Layouts(Mutex<LayoutTable>);

#[derive(Default)]
struct LayoutTable {
    /// By their paths in the tree.
    stores: BTreeMap<PathBuf, History>,
    /// How many more stores and readers may be added before those of dead processes are dropped.
    until_sweep: usize,
}

#[derive(Default)]
struct History {
    /// The layout that was last served.
    latest: Option<Layout>,
    /// The most chunks that each array has had.
    chunk_counts: HashMap<Box<str>, u64>,
    /// Whether its metadata or a listing has been served, without which no layout is known.
    was_described: bool,
    readers: HashMap<Process, StoreReader>,
}

#[derive(Default)]
struct StoreReader {
    /// The layout of the arrays that are not in `arrays`.
    store: Option<Layout>,
    arrays: HashMap<Box<str>, Layout>,
    /// Of the last layout whose metadata it read. Its earlier ones are the start of that.
    footprint: Option<Arc<Footprint>>,
}

pub fn changed() -> Error {
    error!(Stale, "the store's files have changed since its metadata was read; open it again")
}

impl Layouts {
    pub fn note_served(&self, path: PathBuf, store: &ZarrStore) {
        self.0.lock().history(path).note(store);
    }

    /// The layout that was last served at a path.
    pub fn latest(&self, path: &Path) -> Option<Layout> {
        self.0.lock().stores.get(path)?.latest
    }

    /// The layout of an array, as the process last read it.
    pub fn read_by(&self, process: Process, path: &Path, array: &str) -> Option<Layout> {
        let table = self.0.lock();
        let reader = table.stores.get(path)?.readers.get(&process)?;
        reader.arrays.get(array).copied().or(reader.store)
    }

    /// Fails if a process could take what it is about to open for part of an older layout.
    pub fn check(
        &self,
        process: Process,
        path: &Path,
        reading: &Reading,
        store: &ZarrStore,
    ) -> Result<()> {
        let table = self.0.lock();
        let history = table.stores.get(path);
        let has_moved = |reader: &StoreReader| {
            let (old, now) = (reader.footprint.as_ref(), store.footprint());
            old.is_some_and(|old| !Arc::ptr_eq(old, now) && old.has_moved_in(now))
        };
        let mut readers = history.iter().flat_map(|history| &history.readers);
        let own = history.and_then(|history| history.readers.get(&process));
        let cause = match (reading, own.filter(|own| own.footprint.is_some())) {
            (Reading::Chunk, Some(_)) => return Ok(()),
            (Reading::Chunk, None) if !history.is_some_and(|history| history.was_described) => {
                "this mount has not served the store's metadata, so it cannot know the layout"
            }
            (Reading::Chunk, None)
                if readers.any(|(other, reader)| has_moved(reader) && other.is_alive()) =>
            {
                "records have moved since another process read the store's metadata"
            }
            (_, Some(own)) if has_moved(own) => {
                "records have moved since this process read the store's metadata"
            }
            _ => return Ok(()),
        };
        Err(error!(Stale, "{cause}; open the pinned store {} instead", store.pin()))
    }

    pub fn note_listing(&self, path: PathBuf) {
        self.0.lock().history(path).was_described = true;
    }

    pub fn note(&self, process: Process, path: PathBuf, reading: Reading, store: &ZarrStore) {
        let (id, mut table) = (Layout::of(store), self.0.lock());
        let is_metadata = !matches!(reading, Reading::Chunk);
        table.history(path.clone()).was_described |= is_metadata;
        let reader = table.reader(path, process);
        match reading {
            Reading::Consolidated => {
                *reader = StoreReader { store: Some(id), ..StoreReader::default() }
            }
            Reading::Array(name) => {
                reader.arrays.insert(name.into(), id);
                reader.store.get_or_insert(id);
            }
            Reading::Chunk => return,
        }
        reader.footprint = Some(store.footprint().clone());
    }

    /// The most chunks that an array has had. `None` if it was never served.
    pub fn max_chunks(&self, path: &Path, array: &str) -> Option<u64> {
        self.0.lock().stores.get(path)?.chunk_counts.get(array).copied()
    }

    /// Whether a thread may be on its way to a store at or below a path: its process has read from
    /// one, or one that is pinned is in use, whose name any process may have been given.
    pub fn is_expected_below(&self, thread: Option<u32>, path: &Path) -> bool {
        let (mut readers, mut readers_of_pins) = (Vec::new(), Vec::new());
        {
            let table = self.0.lock();
            let from = table.stores.range::<Path, _>((Bound::Included(path), Bound::Unbounded));
            for (store, history) in from.take_while(|(store, _)| store.starts_with(path)) {
                let pin = store.file_name().and_then(|name| Pin::of_store_name(name.to_str()?));
                let list = if pin.is_some() { &mut readers_of_pins } else { &mut readers };
                list.extend(history.readers.keys().copied());
            }
        }
        let has_read = !readers.is_empty() && readers.contains(&Process::of_thread(thread));
        has_read || readers_of_pins.into_iter().any(Process::is_alive)
    }
}

impl LayoutTable {
    fn history(&mut self, path: PathBuf) -> &mut History {
        if !self.stores.contains_key(&path) {
            self.make_room();
        }
        self.stores.entry(path).or_default()
    }

    fn reader(&mut self, path: PathBuf, process: Process) -> &mut StoreReader {
        if !self.stores.get(&path).is_some_and(|history| history.readers.contains_key(&process)) {
            self.make_room();
        }
        self.stores.entry(path).or_default().readers.entry(process).or_default()
    }

    fn make_room(&mut self) {
        if self.until_sweep > 0 {
            self.until_sweep -= 1;
            return;
        }
        let mut is_alive = HashMap::default();
        self.stores.retain(|_, history| {
            let readers = &mut history.readers;
            readers.retain(|&one, _| *is_alive.entry(one).or_insert_with(|| one.is_alive()));
            !readers.is_empty()
        });
        let readers = self.stores.values().map(|history| history.readers.len());
        self.until_sweep = readers.sum::<usize>() + 256;
    }
}

impl History {
    fn note(&mut self, store: &ZarrStore) {
        if self.latest.replace(Layout::of(store)) == Some(Layout::of(store)) {
            return;
        }
        for (array, count) in store.chunk_counts() {
            let max = self.chunk_counts.entry(array.into()).or_default();
            *max = count.max(*max);
        }
    }
}
