//! Merges over a store in memory: its faults, other users, and what a look costs.

use std::path::Path;
use std::sync::atomic::AtomicUsize;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use super::*;
use crate::base::{Result, error};
use crate::cache::Cache;
use crate::dataset::values::Dataset;
use crate::dataset::{Sources, TimeRange};
use crate::file::{FileOptions, Files};
use crate::store::memory::{BlindWatch, Call, MemoryStore};
use crate::store::watch::Watch;
use crate::store::{Archive, Caller, Locality};
use crate::store::{Bounds, DirEntry, Stat, Store, StoreFile};
use crate::time::{DAY, iso};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// 100 records from 2019-03-01 on, a second apart.
const PLAIN: &[u8] = include_bytes!("../../../fixtures/cdf/plain.cdf");
const MARCH_TT2000: i64 = 604_670_469_184_000_000;

/// A store whose watch never sees a change.
struct Still(Arc<dyn Store>);

impl Store for Still {
    fn stat(&self, caller: &Caller, path: &Path) -> Result<Stat> {
        self.0.stat(caller, path)
    }

    fn list(&self, caller: &Caller, directory: &Path) -> Result<Vec<DirEntry>> {
        self.0.list(caller, directory)
    }

    fn open(&self, caller: &Caller, path: &Path) -> Result<Arc<dyn StoreFile>> {
        self.0.open(caller, path)
    }

    fn locality(&self, path: &Path, stat: &Stat) -> Locality {
        self.0.locality(path, stat)
    }

    fn watch(&self) -> Box<dyn Watch> {
        Box::new(BlindWatch { is_current: true })
    }
}

fn path_of(day: i64) -> String {
    let date = iso::format((iso::days(2019, 3, 1).unwrap() + day) * DAY);
    format!("/data/{}/sc_{}_v01.cdf", &date[..7], &date[..10])
}

fn file_of(day: i64) -> Vec<u8> {
    let mut bytes = PLAIN.to_vec();
    let at = bytes.windows(8).position(|time| time == MARCH_TT2000.to_le_bytes()).unwrap();
    for time in bytes[at..at + 800].as_chunks_mut().0 {
        *time = (i64::from_le_bytes(*time) + day * DAY).to_le_bytes();
    }
    bytes
}

fn store_of(days: i64) -> Arc<MemoryStore> {
    let store = MemoryStore::new();
    (0..days).for_each(|day| store.put(path_of(day), file_of(day)));
    store
}

struct Mount {
    files: Arc<Files>,
    archive: Archive,
}

impl Mount {
    fn of(store: Arc<dyn Store>) -> Self {
        let files = Files::new(&Cache::new(8 << 20, 2).unwrap(), FileOptions::default());
        let archive = Archive::new(store, "/data".into(), Bounds::default());
        Self { files, archive }
    }

    fn merge(&self, caller: &Caller, range: Option<&str>) -> Result<Arc<Dataset>> {
        let (top, range) = (self.archive.top(caller)?, range.map(|r| TimeRange::parse(r).unwrap()));
        let sources = Sources { caller, files: &self.files, archive: &self.archive, masters: None };
        let merge = current(sources, &top, "sc", range)?;
        merge.dataset(Default::default(), Default::default()).map(Arc::new)
    }

    fn read(&self, range: Option<&str>) -> Result<Vec<u8>> {
        let values = self.merge(&Caller::Daemon, range)?.named("B").unwrap().values.open()?;
        values.to_vec(0..values.size())
    }
}

#[test]
fn a_passing_fault_in_any_call_fails_the_merge_and_is_forgotten() {
    let store = store_of(3);
    store.put(path_of(1).replace("v01", "v00"), file_of(9));
    store.put("/data/sc_00000000_v01.cdf", PLAIN);
    store.symlink(path_of(2), "/data/2019-03/sc_2019-03-03_v02.cdf");
    let whole = Mount::of(store.as_store()).read(None).unwrap();
    assert_eq!(whole.len(), 3 * 100 * 12);
    for failing in 0.. {
        let calls = Arc::new(AtomicUsize::new(0));
        let counted = calls.clone();
        store.on_call(move |_| match counted.fetch_add(1, Relaxed) == failing {
            true => Err(error!(Io, "timed out")),
            false => Ok(()),
        });
        let mount = Mount::of(store.as_store());
        let outcome = mount.read(None);
        store.clear_hooks();
        // A lock that cannot be taken is done without.
        assert!(outcome.is_err() || outcome.as_ref() == Ok(&whole), "call {failing}");
        assert_eq!(mount.read(None).as_ref(), Ok(&whole), "after call {failing}");
        if calls.load(Relaxed) <= failing {
            break;
        }
    }
}

#[test]
fn each_caller_gets_the_files_that_they_may_read() {
    let store = store_of(3);
    store.chmod(path_of(1), 0o600);
    let mount = Mount::of(store.as_store());
    let records = |dataset: &Dataset| dataset.named("B").unwrap().records;
    assert_eq!(records(&mount.merge(&Caller::Daemon, None).unwrap()), 300);
    let theirs = mount.merge(&MemoryStore::user(1000), None).unwrap();
    assert_eq!(records(&theirs), 200);
    assert!(theirs.schema.errors[0].starts_with("2019-03/sc_2019-03-02_v01.cdf: "));
}

#[test]
fn a_second_look_costs_the_same_however_long_the_archive_is() {
    let calls_again = |days| {
        let store = store_of(days);
        let mount = Mount::of(Arc::new(Still(store.as_store())));
        [None, Some("2019-04-10")].map(|range| {
            mount.read(range).unwrap();
            store.reset_counts();
            mount.merge(&Caller::Daemon, range).unwrap().named("B").unwrap().values.open().unwrap();
            store.total_calls()
        })
    };
    let (short, long) = (calls_again(70), calls_again(700));
    assert_eq!(short, long);
    assert!(long[0] <= 2 && long[1] <= 6, "{long:?}");
}

#[test]
fn a_new_file_is_the_only_one_that_is_summarised() {
    let store = store_of(80);
    let mount = Mount::of(store.as_store());
    mount.merge(&Caller::Daemon, None).unwrap();
    let read = Arc::new(Mutex::new(Vec::new()));
    let noted = read.clone();
    store.on_call(move |event| {
        noted.lock().extend((event.call == Call::Read).then(|| event.path.to_owned()));
        Ok(())
    });
    store.put(path_of(80), file_of(80));
    assert_eq!(mount.merge(&Caller::Daemon, None).unwrap().named("B").unwrap().records, 8100);
    read.lock().dedup();
    assert_eq!(*read.lock(), [Path::new(&path_of(80))]);
}

#[test]
fn a_change_that_the_watch_misses_fails_one_read_and_then_shows() {
    let store = store_of(70);
    let mount = Mount::of(Arc::new(Still(store.as_store())));
    mount.merge(&Caller::Daemon, None).unwrap();
    store.put(path_of(5), file_of(99));
    assert!(mount.read(None).is_err());
    let sources = mount.merge(&Caller::Daemon, None).unwrap().schema.sources.clone().unwrap();
    assert_eq!(sources[69].file, "2019-03/sc_2019-03-06_v01.cdf");
}

#[test]
fn far_files_are_opened_side_by_side() {
    let store = store_of(31);
    store.set_locality(Locality::Network);
    let waiting = Arc::new((Mutex::new(0), Condvar::new()));
    store.on_call(move |event| {
        if event.call != Call::Open {
            return Ok(());
        }
        let mut count = waiting.0.lock();
        *count += 1;
        waiting.1.notify_all();
        match waiting.1.wait_while_for(&mut count, |count| *count < 16, Duration::from_secs(20)) {
            waited if waited.timed_out() => Err(error!(Io, "only {count} opens came together")),
            _ => Ok(()),
        }
    });
    assert_eq!(Mount::of(store.as_store()).read(None).unwrap().len(), 31 * 1200);
}
