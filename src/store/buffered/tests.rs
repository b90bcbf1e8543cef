use std::path::Path;
use std::time::Duration;

use super::*;
use crate::base::{Kind, ensure};
use crate::store::memory::{Call, MemoryStore};
use crate::store::{Caller, Store};
use crate::store::{Stat, StoreFile};

const PATH: &str = "/a.cdf";

struct SlowFile {
    store: Arc<MemoryStore>,
    bytes: Vec<u8>,
    cache: Arc<Cache>,
}

/// Fails once the file has been written.
struct Unchanged(Arc<dyn StoreFile>, Stat);

impl ReadAt for Unchanged {
    fn size(&self) -> u64 {
        self.1.size()
    }

    fn read_unverified(&self, at: u64, out: &mut [u8]) -> Result<()> {
        self.0.read_bytes(at, out)
    }

    fn confirm(&self) -> Result<()> {
        ensure!(self.0.stat()?.looks_unwritten_since(&self.1), Stale, "it has changed");
        Ok(())
    }
}

impl SlowFile {
    fn new(size: u64, cache_size: u64) -> Self {
        let (store, mut bytes) = (MemoryStore::new(), vec![0; size as usize]);
        fastrand::Rng::with_seed(size).fill(&mut bytes);
        store.put(PATH, &bytes);
        let cache = Cache::new(cache_size, 1).unwrap();
        Self { store, bytes, cache }
    }

    fn open(&self) -> Buffered {
        let file = self.store.open(&Caller::Daemon, Path::new(PATH)).unwrap();
        let stat = file.stat().unwrap();
        self.store.reset_counts();
        Buffered::new(Arc::new(Unchanged(file, stat)), Id::default(), &self.cache)
    }

    fn check(&self, file: &Buffered, at: u64, len: u64) {
        let mut out = vec![0; len as usize];
        file.read_at(at, &mut out).unwrap();
        assert!(out == self.bytes[at as usize..][..len as usize], "{len} bytes at {at}");
    }

    /// The number of reads, once the threads that fetch have let go of the file.
    fn reads(&self, file: &Buffered) -> u64 {
        while Arc::strong_count(&file.blocks) > 1 {
            std::thread::sleep(Duration::from_millis(1));
        }
        self.store.count(Call::Read) as u64
    }
}

#[test]
fn a_small_file_costs_one_read_and_one_stat() {
    let slow = SlowFile::new(300_000, 64 << 20);
    let file = slow.open();
    for at in (0..299_000).step_by(700) {
        slow.check(&file, at, 100);
    }
    assert_eq!((slow.reads(&file), slow.store.total_calls()), (1, 2));
}

#[test]
fn any_read_gives_the_files_bytes_whatever_the_cache_holds() {
    for cache_size in [1 << 20, 5 << 20, 64 << 20] {
        let (slow, mut random) =
            (SlowFile::new(7 * BLOCK + 5, cache_size), fastrand::Rng::with_seed(1));
        let (file, size) = (slow.open(), slow.bytes.len() as u64);
        for _ in 0..60 {
            let at = random.u64(0..=size);
            let max = if random.bool() { 2000 } else { 3 * BLOCK };
            slow.check(&file, at, random.u64(0..=max.min(size - at)));
        }
        assert!(file.read_at(size - 1, &mut [0; 2]).unwrap_err().is_damage());
    }
}

#[test]
fn a_cache_too_small_for_a_block_does_not_cost_a_fetch_for_each_read() {
    let slow = SlowFile::new(2 * BLOCK, 1 << 20);
    let file = slow.open();
    (0..100).for_each(|number| slow.check(&file, number * 1000, 10));
    assert_eq!(slow.reads(&file), 1);
}

#[test]
fn ten_records_fetch_only_their_own_blocks() {
    let slow = SlowFile::new(20 * BLOCK, 128 << 20);
    let file = slow.open();
    for at in [0, 400, 3000, BLOCK + 9000, 20 * BLOCK - 500] {
        slow.check(&file, at, 300);
    }
    (0..10).for_each(|record| slow.check(&file, 9 * BLOCK - 300_000 + record * 65_536, 65_536));
    assert_eq!(slow.reads(&file), 5, "blocks 0, 1, 19, 8 and 9");
}

#[test]
fn a_chain_of_descriptors_is_fetched_ahead_and_once() {
    let slow = SlowFile::new(20 * BLOCK, 128 << 20);
    let file = slow.open();
    (0..8).for_each(|number| slow.check(&file, number * 154_000, 400));
    assert!(slow.reads(&file) >= 10, "the second block brings at least eight more");
    (8..136).for_each(|number| slow.check(&file, number * 154_000, 400));
    assert_eq!((slow.reads(&file), slow.store.total_calls()), (20, 40));
}

#[test]
fn a_stream_is_fetched_ahead_even_if_its_file_is_opened_for_each_read() {
    let slow = SlowFile::new(20 * BLOCK, 128 << 20);
    for number in 0..8 {
        slow.check(&slow.open(), number << 18, 1 << 18);
    }
    let file = slow.open();
    slow.check(&file, 8 << 18, 1 << 18);
    assert_eq!(slow.reads(&file), 5, "its own block, and twice the two that it has read");
}

#[test]
fn nothing_is_fetched_ahead_past_the_end_of_a_variable() {
    let slow = SlowFile::new(20 * BLOCK, 128 << 20);
    let file = slow.open();
    file.limit_read_ahead(0..6 * BLOCK);
    (0..24).for_each(|number| slow.check(&file, number << 18, 1 << 18));
    assert_eq!(slow.reads(&file), 6);
}

#[test]
fn prefetched_blocks_are_asked_for_side_by_side() {
    let slow = SlowFile::new(4 * BLOCK, 64 << 20);
    let file = slow.open();
    let first = slow.store.pause(|event| event.call == Call::Read && event.range.start == 0);
    let last = slow.store.pause(|event| event.call == Call::Read && event.range.start == 2 * BLOCK);
    file.prefetch(5..2 * BLOCK + 1);
    first.wait_until_reached();
    last.wait_until_reached();
    drop((first, last));
    slow.check(&file, 0, 3 * BLOCK);
    assert_eq!(slow.reads(&file), 3);
}

#[test]
fn no_block_of_another_version_is_kept() {
    let slow = SlowFile::new(3 * BLOCK, 64 << 20);
    let file = slow.open();

    slow.check(&file, 0, 10);
    slow.store.put(PATH, vec![7; 3 * BLOCK as usize]);
    assert_eq!(file.read_at(2 * BLOCK, &mut [0; 10]).unwrap_err().kind, Kind::Stale);
    assert!(!file.blocks.is_cached(2));
}

#[test]
fn chmod_is_no_change_and_a_fault_is_not_kept() {
    let slow = SlowFile::new(3 * BLOCK, 64 << 20);
    let file = slow.open();
    slow.store.chmod(PATH, 0o600);
    slow.check(&file, 0, 10);
    slow.store.chmod(PATH, 0o644);
    slow.store.fail_next(Call::Read);
    assert!(file.read_at(2 * BLOCK, &mut [0; 10]).is_err());
    slow.check(&file, 2 * BLOCK, 10);
}
