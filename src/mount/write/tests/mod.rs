//! Writers of one CDF in a store in memory, without a tree or a kernel.

mod model;

use std::cell::RefCell;
use std::path::Path;
use std::sync::Arc;

use super::writer::Writer;
use super::*;
use crate::base::bytes::overlap;
use crate::base::{Kind, Result};
use crate::cache::Cache;
use crate::cache::ContentRef;
use crate::dataset::Dataset;
use crate::edit::parse::{Resize, Rules};
use crate::edit::{EditOptions, Editor};
use crate::file::{FileOptions, Files, Snapshot};
use crate::store::Caller;
use crate::store::memory::{Call, MemoryStore};

const CDF: &str = "/a.cdf";
/// Its `B` has 100 records of three floats.
const PLAIN: &[u8] = include_bytes!("../../../../fixtures/cdf/plain.cdf");
const RECORD: usize = 12;

struct Bench {
    store: Arc<MemoryStore>,
    files: Arc<Files>,
    writes: Arc<Writes>,
    /// The directory of each discarded write, which is its writer's number.
    discarded: RefCell<Vec<usize>>,
}

impl Bench {
    fn new(cache: &Arc<Cache>) -> Self {
        let store = MemoryStore::new();
        store.put(CDF, PLAIN);
        let editor = Editor::new(store.clone(), EditOptions::default());
        Self {
            store,
            files: Files::new(cache, FileOptions::default()),
            writes: Writes::new(
                &editor,
                Budget::new(cache.clone()),
                Rules { resize: Resize::Refused, seen: Default::default() },
            ),
            discarded: RefCell::default(),
        }
    }

    fn snapshot(&self) -> Arc<Snapshot> {
        self.files.open(&Caller::Daemon, &self.store.as_store(), Path::new(CDF)).unwrap()
    }

    fn open(&self, number: usize, name: &str, map: Option<PageCache>) -> Writer {
        let path = format!("{number}/{name}").into();
        let opener = Opener { caller: Caller::Daemon, snapshot: self.snapshot(), path };
        self.writes.open(opener, map).unwrap()
    }

    fn run<T>(&self, work: impl FnOnce(&mut Effects) -> T) -> T {
        let note = |lost: &Opener, _: &crate::base::Error| {
            let number = lost.path.parent().unwrap().to_str().unwrap().parse().unwrap();
            self.discarded.borrow_mut().push(number);
        };
        work(&mut Effects::new(&note))
    }

    fn put(&self, writer: &Writer, at: usize, bytes: &[u8]) -> Result<()> {
        let write = Write { at: at as u64, appends: false, route: Route::Direct, bytes };
        self.run(|effects| writer.write(PageCache(0), &write, effects))
    }

    fn close(&self, writer: &Writer) -> Result<()> {
        self.run(|effects| writer.save(FlushKind::Close, effects))
    }

    /// `B` as the CDF has it.
    fn saved(&self) -> Vec<u8> {
        let dataset = Dataset::of(&Caller::Daemon, &self.snapshot()).unwrap();
        let values = dataset.variable(1).values.open().unwrap();
        values.to_vec(0..values.size()).unwrap()
    }

    /// `B.bin` as it reads.
    fn read(&self, read: &Read) -> Vec<u8> {
        let lineage = self.snapshot().lineage();
        let read_stored = |content: &ContentRef| {
            Ok(vec![content.to_vec(overlap(&read.range, &(0..content.size())))?.into()])
        };
        match self.writes.read(lineage, "B.bin".as_ref(), read, read_stored).unwrap() {
            Some(chunks) => chunks.iter().flat_map(|chunk| chunk.to_vec()).collect(),
            None => self.saved(),
        }
    }
}

fn cache() -> Arc<Cache> {
    Cache::new(4 << 20, 1).unwrap()
}

#[test]
fn a_save_that_the_store_fails_can_be_tried_again() {
    let bench = Bench::new(&cache());
    let (old, writer) = (bench.saved(), bench.open(0, "B.bin", None));
    bench.put(&writer, 0, &[7; 4]).unwrap();
    bench.store.fail_next(Call::Sync);
    assert!(bench.close(&writer).is_err());
    assert_eq!(bench.saved(), old);
    bench.close(&writer).unwrap();
    assert_eq!(bench.saved(), [&[7; 4], &old[4..]].concat());
}

#[test]
fn an_append_by_position_to_a_file_that_only_seemed_empty_is_refused() {
    let bench = Bench::new(&cache());
    let (old, emptier) = (bench.saved(), bench.open(0, "B.bin", None));
    let appender = bench.open(1, "B.bin", None);
    bench.run(|effects| emptier.empty(effects)).unwrap();
    assert!(bench.close(&emptier).is_err());
    bench.put(&appender, 0, &[7; RECORD]).unwrap();
    bench.run(|effects| emptier.release(effects));
    assert_eq!(bench.close(&appender).unwrap_err().kind, Kind::Invalid);
    assert_eq!(bench.saved(), old);
}

#[test]
fn a_file_that_is_open_when_the_mount_ends_is_discarded() {
    let bench = Bench::new(&cache());
    let (old, writer) = (bench.saved(), bench.open(3, "B.bin", None));
    bench.put(&writer, 0, &[7; 4]).unwrap();
    bench.run(|effects| writer.abandon(effects));
    assert_eq!((bench.saved(), bench.discarded.take()), (old, vec![3]));
}

#[test]
fn a_scratch_file_whose_pages_were_lost_cannot_be_saved() {
    let bench = Bench::new(&cache());
    let (old, scratches) = (bench.saved(), Scratches::new(&bench.writes));
    let opener = |path: &str| Opener {
        caller: Caller::Daemon,
        snapshot: bench.snapshot(),
        path: path.into(),
    };
    scratches.create(&Caller::Daemon, Path::new("0/work")).unwrap();
    let scratch = scratches.get(Path::new("0/work")).unwrap();
    let writer = scratches.open(&scratch, opener("0/work"), None).unwrap();
    let whole = Write { at: 0, appends: false, route: Route::Direct, bytes: &[7; 100 * RECORD] };
    bench.run(|effects| {
        writer.write(PageCache(0), &whole, effects).unwrap();
        assert!(writer.write(PageCache(0), &Write { at: 1 << 60, ..whole }, effects).is_err());
        writer.release(effects);
        assert!(scratches.save_as(&scratch, opener("0/B.bin"), effects).is_err());
    });
    assert_eq!(bench.saved(), old);
}
