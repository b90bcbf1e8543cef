use std::fs;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use crate::store::remote::disk::DiskCache;
use crate::store::remote::key::CacheKey;

fn key(number: u64) -> CacheKey {
    CacheKey::default().with_number(number)
}

fn bytes_of(number: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(number).fill(&mut bytes);
    bytes
}

fn files(top: &Path) -> Vec<PathBuf> {
    fs::read_dir(top.join("format-1")).unwrap().map(|entry| entry.unwrap().path()).collect()
}

fn entries(top: &Path) -> Vec<PathBuf> {
    files(top).into_iter().filter(|path| !path.ends_with("ledger")).collect()
}

fn space(top: &Path) -> u64 {
    let all = files(top).into_iter().chain([top.join("format-1")]);
    all.map(|path| fs::metadata(path).unwrap().blocks() * 512).sum()
}

fn read(cache: &DiskCache, number: u64) -> Option<Vec<u8>> {
    cache.get(key(number))?.read_all()
}

#[test]
fn any_part_of_an_entry_reads_back() {
    let top = tempfile::tempdir().unwrap();
    let (cache, mut random) =
        (DiskCache::new(top.path(), 1 << 20).unwrap(), fastrand::Rng::with_seed(2));
    for len in [0, 1, 4095, 4096, 4097, 20_000] {
        let bytes = bytes_of(1, len);
        assert!(cache.put(key(1), &bytes));
        let entry = cache.get(key(1)).unwrap();
        for _ in 0..50 {
            let at = random.usize(0..=len);
            let mut out = vec![0; random.usize(0..=len - at)];
            entry.read(at, &mut out).unwrap();
            assert_eq!(out, bytes[at..][..out.len()]);
        }
        assert!(entry.read(len, &mut [0]).is_none());
    }
}

#[test]
fn an_entry_that_is_changed_cut_or_misplaced_is_a_miss() {
    let top = tempfile::tempdir().unwrap();
    let cache = DiskCache::new(top.path(), 1 << 20).unwrap();
    cache.put(key(1), &bytes_of(1, 9000));
    let path = entries(top.path()).remove(0);
    let sound = fs::read(&path).unwrap();
    let file = fs::File::options().write(true).open(&path).unwrap();
    for at in (0..64).chain((64..sound.len()).step_by(97)).chain([sound.len() - 1]) {
        file.write_all_at(&[sound[at] ^ 1], at as u64).unwrap();
        assert_eq!(read(&cache, 1), None, "a bit of byte {at}");
        file.set_len(at as u64).unwrap();
        assert_eq!(read(&cache, 1), None, "cut at {at}");
        file.write_all_at(&sound, 0).unwrap();
    }
    assert_eq!(read(&cache, 1), Some(bytes_of(1, 9000)));
    cache.put(key(2), &bytes_of(2, 9000));
    entries(top.path()).iter().for_each(|path| fs::write(path, &sound).unwrap());
    assert_eq!(read(&cache, 2), None);
}

#[test]
fn sharers_keep_one_budget_even_if_the_ledger_is_lost() {
    let (top, budget) = (tempfile::tempdir().unwrap(), 300_000);
    let caches = [(); 2].map(|()| DiskCache::new(top.path(), budget).unwrap());
    let mut random = fastrand::Rng::with_seed(3);
    for step in 0..300 {
        let (number, len) = (random.u64(0..40), random.usize(0..60_000));
        assert!(caches[step % 2].put(key(number), &bytes_of(number, len)));
        assert_eq!(read(&caches[1 - step % 2], number), Some(bytes_of(number, len)));
        assert!(space(top.path()) <= budget, "step {step}");
        match step % 50 {
            10 => fs::write(top.path().join("format-1/ledger"), [0; 16]).unwrap(),
            30 => fs::remove_file(top.path().join("format-1/ledger")).unwrap(),
            _ => {}
        }
    }
    assert!(!caches[0].put(key(0), &bytes_of(0, 300_000)));
}

#[test]
fn what_was_read_lately_is_evicted_last() {
    let top = tempfile::tempdir().unwrap();
    let cache = DiskCache::new(top.path(), 400_000).unwrap();
    (0..3u64).for_each(|number| assert!(cache.put(key(number), &bytes_of(number, 100_000))));
    for path in entries(top.path()) {
        fs::File::open(path).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    }
    read(&cache, 0).unwrap();
    (3..5u64).for_each(|number| assert!(cache.put(key(number), &bytes_of(number, 100_000))));
    assert_eq!([0, 1, 2].map(|number| read(&cache, number).is_some()), [true, false, false]);
}

#[test]
fn the_cache_is_private_and_comes_back_after_it_is_deleted() {
    let top = tempfile::tempdir().unwrap();
    let cache = DiskCache::new(top.path(), 1 << 20).unwrap();
    fs::remove_dir_all(top.path()).unwrap();
    assert!(cache.put(key(1), b"one"));
    for path in files(top.path()).into_iter().chain([top.path().join("format-1")]) {
        assert_eq!(fs::metadata(path).unwrap().mode() & 0o077, 0);
    }
}

#[test]
fn a_budget_of_nothing_touches_nothing_and_a_link_is_not_followed() {
    let top = tempfile::tempdir().unwrap();
    assert!(!DiskCache::new(top.path(), 0).unwrap().put(key(1), b"one"));
    assert_eq!(fs::read_dir(top.path()).unwrap().count(), 0);
    std::os::unix::fs::symlink(top.path(), top.path().join("format-1")).unwrap();
    assert!(DiskCache::new(top.path(), 1 << 20).is_err());
}

/// The expected name is from the reference xxHash library.
#[test]
fn an_entry_has_the_same_name_in_every_build() {
    let top = tempfile::tempdir().unwrap();
    DiskCache::new(top.path(), 1 << 20).unwrap().put(CacheKey::of("file").with_number(7), b"");
    assert_eq!(entries(top.path()), [top.path().join("format-1/9799130e42c933d5bbcc7a9d8ba3c07c")]);
}
