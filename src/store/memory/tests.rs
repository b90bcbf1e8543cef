//! The store in memory behaves as a disk does, where other tests rely on that.

use std::collections::BTreeSet;
use std::path::Path;

use super::*;
use crate::edit::store::{Access, WritableStore};
use crate::store::{Caller, Locality, Lock, Store, Timestamp};

const FILE: &str = "/d/a";
const ROOT: &Caller = &Caller::Daemon;

fn store_with_file() -> std::sync::Arc<MemoryStore> {
    let store = MemoryStore::new();
    store.put(FILE, "old");
    store
}

#[test]
fn modes_of_a_file_and_of_its_directories_bind_other_users() {
    let (store, user, file) = (store_with_file(), MemoryStore::user(7), Path::new(FILE));
    assert!(store.open(&user, file).is_ok());
    assert!(store.open_for(&user, file, Access::ReadWrite).is_err_and(|error| error.is_denied()));
    store.chown(FILE, 7, 7);
    assert!(store.open_for(&user, file, Access::ReadWrite).is_ok());
    store.chmod("/d", 0o700);
    assert!(store.open(&user, file).is_err_and(|error| error.is_denied()));
}

#[test]
fn an_open_file_outlives_its_names() {
    let store = store_with_file();
    let file = store.open(ROOT, Path::new(FILE)).unwrap();
    store.link(FILE, "/d/b");
    store.symlink("b", "/d/c");
    store.mv("/d", "/e");
    assert_eq!(store.names("/e"), ["a", "b", "c"]);
    assert_eq!(store.read_link(ROOT, Path::new("/e/c")).unwrap(), Path::new("b"));
    assert_eq!(file.stat().unwrap().ownership.links, 2);
    store.rm("/e");
    assert_eq!((store.names("/").len(), file.stat().unwrap().ownership.links), (0, 0));
    let mut bytes = [0; 3];
    file.read_bytes(0, &mut bytes).unwrap();
    assert_eq!(&bytes, b"old");
}

#[test]
fn a_lock_binds_the_hosts_that_share_locks_while_its_process_lives() {
    let store = store_with_file();
    let open =
        |store: &MemoryStore| store.open_for(ROOT, Path::new(FILE), Access::ReadWrite).unwrap();
    let can_lock = |store: &MemoryStore| open(store).try_lock(Lock::Shared).unwrap();
    let holder = open(&store);
    assert!(holder.try_lock(Lock::Exclusive).unwrap());
    assert!(!can_lock(&store.another_host(Locks::Shared)));
    assert!(can_lock(&store.another_host(Locks::Separate)));
    store.kill();
    assert!(can_lock(&store.another_process()));
}

#[test]
fn only_a_coarse_clock_hides_a_rewrite() {
    let store = store_with_file();
    let stat = || store.stat(ROOT, Path::new(FILE)).unwrap();
    let rewrite = || {
        store.put(FILE, "new");
        stat()
    };
    assert_ne!(rewrite(), rewrite());
    store.set_clock(Clock::WholeSeconds);
    assert_eq!(rewrite().modified.nanoseconds, 0);
    store.set_clock(Clock::Stopped(Timestamp { seconds: 5, nanoseconds: 0 }));
    assert_eq!(rewrite(), rewrite());
    store.set_modified(FILE, Timestamp::default());
    assert_eq!(stat().modified.seconds, 0);
}

#[test]
fn a_full_disk_takes_overwrites_unless_it_copies_on_write() {
    let store = store_with_file();
    let file = store.open_for(ROOT, Path::new(FILE), Access::ReadWrite).unwrap();
    store.set_space(Space::Full);
    assert!(file.write_bytes(0, b"new").is_ok() && file.write_bytes(3, b"er").is_err());
    store.set_space(Space::FullCopyOnWrite);
    assert!(file.write_bytes(0, b"old").is_err());
    assert_eq!(store.bytes(FILE), b"new");
}

#[test]
fn calls_are_counted_failed_and_paused() {
    let store = store_with_file();
    let stat = || store.stat(ROOT, Path::new(FILE));
    store.fail_next(Call::Stat);
    assert!(stat().is_err() && stat().is_ok());
    assert_eq!((store.count(Call::Stat), store.total_calls()), (2, 2));
    std::thread::scope(|scope| {
        let pause: Pause = store.pause(|event: &Event| event.path == Path::new(FILE));
        let paused = scope.spawn(stat);
        pause.wait_until_reached();
        store.put(FILE, "longer");
        drop(pause);
        assert_eq!(paused.join().unwrap().unwrap().size(), 6);
    });
    store.set_locality(Locality::Network);
    assert_eq!(store.locality(Path::new(FILE), &stat().unwrap()), Locality::Network);
}

#[test]
fn a_power_cut_keeps_what_was_synced_and_anything_of_the_rest() {
    let store = store_with_file();
    let file = store.open_for(ROOT, Path::new(FILE), Access::ReadWrite).unwrap();
    let ((), recording): (_, Recording) =
        store.record(|| file.write_bytes(0, b"NE").and_then(|()| file.sync()).unwrap());
    assert_eq!(recording.steps[1], Step::Sync { inode: store.inode(FILE) });
    let mut rng = fastrand::Rng::with_seed(1);
    let mut outcomes = |done| -> BTreeSet<_> {
        (0..200).map(|_| recording.after_power_cut(done, &mut rng).bytes(FILE)).collect()
    };
    assert_eq!(outcomes(1), [b"old", b"Nld", b"oEd", b"NEd"].map(Vec::from).into());
    assert_eq!(outcomes(2), [b"NEd".to_vec()].into());
}
