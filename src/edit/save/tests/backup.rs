//! Copies of CDFs from before their first save.

use std::path::Path;
use std::sync::Arc;

use fastrand::Rng;

use super::process::*;
use crate::edit::EditOptions;
use crate::edit::save::Backup;
use crate::store::Store;
use crate::store::memory::{Event, MemoryStore};

fn mount_of(store: &MemoryStore, source: &str) -> Process {
    store.mkdir("/kept");
    let backup = Some(Arc::new(Backup::new(source.into(), "/kept".into())));
    Process::with(store.another_process(), EditOptions { backup, ..EditOptions::default() })
}

#[test]
fn each_mount_keeps_the_state_that_it_found_and_replaces_no_earlier_copy() {
    let store = disk_with("plain.cdf");
    let mut found = Vec::new();
    for byte in [1, 3, 5] {
        found.push(store.bytes(CDF));
        let mount = mount_of(&store, "/d");
        mount.save(fill(byte)).unwrap();
        mount.save(fill(byte + 1)).unwrap();
    }
    let names = store.names("/kept");
    assert_eq!(names, ["a.cdf", "a.cdf.~1~", "a.cdf.~2~"]);
    assert!(names.iter().map(|name| store.bytes(format!("/kept/{name}"))).eq(found));
}

#[test]
fn one_cdf_is_kept_by_its_name_and_one_outside_the_source_by_its_whole_path() {
    for (source, copy) in [(CDF, "/kept/a.cdf"), ("/links", "/kept/@outside/d/a.cdf")] {
        let mount = mount_of(&disk_with("plain.cdf"), source);
        mount.save(fill(1)).unwrap();
        assert!(mount.bytes(copy) == fixture("cdf/plain.cdf"));
    }
}

#[test]
fn at_no_step_can_a_power_cut_leave_a_changed_cdf_without_a_whole_copy() {
    let mount = mount_of(&disk_with("plain.cdf"), "/links");
    let (old, copy) = (mount.bytes(CDF), "/kept/@outside/d/a.cdf");
    let ((), recording) = mount.record(|| mount.save(fill(1)).unwrap());
    let mut rng = Rng::with_seed(3);
    for done in (0..=recording.steps.len()).flat_map(|done| [done; 20]) {
        let left = recording.after_power_cut(done, &mut rng);
        let is_reachable = Path::new(copy).ancestors().all(|path| left.exists(path));
        assert!(left.bytes(if is_reachable { copy } else { CDF }) == old, "after {done} steps");
    }
}

#[test]
fn a_copy_that_fails_fails_the_save_and_is_tried_again_by_the_next() {
    let mount = mount_of(&disk_with("plain.cdf"), "/d");
    let old = mount.bytes(CDF);
    let is_copying = |event: &Event| event.path.starts_with("/kept");
    mount.before_call(2, is_copying, |_| Err(nix::errno::Errno::ENOSPC.into()));
    let error = mount.save(fill(1)).unwrap_err();
    assert!(error.is_full() && error.message.contains("/kept/a.cdf"), "{error}");
    assert!(mount.bytes(CDF) == old && mount.names("/kept").is_empty());
    mount.save(fill(1)).unwrap();
    assert!(mount.bytes("/kept/a.cdf") == old);
}

#[test]
fn a_copy_is_open_to_those_who_can_reach_the_cdf_and_to_nobody_else() {
    for (directory, file, is_open) in
        [(0o755, 0o644, true), (0o700, 0o644, false), (0o755, 0o600, false)]
    {
        let mount = mount_of(&disk_with("plain.cdf"), "/d");
        mount.chmod("/d", directory);
        mount.chmod(CDF, file);
        mount.save(fill(1)).unwrap();
        let opened = Store::open(&**mount, &MemoryStore::user(7), Path::new("/kept/a.cdf"));
        assert_eq!(opened.is_ok(), is_open, "{directory:o} {file:o}");
    }
}
