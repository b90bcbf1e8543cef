//! Stops saves and recoveries at every step, and plays out what a power cut could leave.

use std::sync::Arc;
use std::time::{Duration, Instant};

use fastrand::Rng;
use nix::errno::Errno;

use super::process::*;
use crate::cdf::envelope;
use crate::edit::Recovery;
use crate::store::Locality;
use crate::store::memory::{Call, Locks, MemoryStore, Recording, Space, Step};

/// Saves that overwrite, grow, shrink and move records.
const SAVES: [Save; 4] = [
    Save::Fill { records: 100, byte: 1 },
    Save::Fill { records: 5000, byte: 2 },
    Save::Fill { records: 3, byte: 3 },
    Save::Repack,
];

struct Case {
    name: &'static str,
    save: Save,
    recording: Recording,
    old: Vec<u8>,
    new: Vec<u8>,
}

fn cases() -> impl Iterator<Item = Case> {
    let names = ["plain.cdf", "gzip-variable.cdf", "gzip-file.cdf"];
    names.into_iter().flat_map(|name| SAVES.map(|save| Case::new(name, save)))
}

impl Case {
    fn new(name: &'static str, save: Save) -> Self {
        let process = Process::on(disk_with(name));
        let old = process.bytes(CDF);
        let ((), recording) = process.record(|| process.save(save).unwrap());
        let new = process.bytes(CDF);
        assert!(new != old && process.names("/d") == ["a.cdf"]);
        Self { name, save, recording, old, new }
    }

    /// Recovers a crashed disk, and returns the steps that this took.
    fn check_recovery(&self, crashed: Arc<MemoryStore>, is_acknowledged: bool) -> Recording {
        let is_whole = |cdf: &[u8]| cdf == self.new || cdf == self.old && !is_acknowledged;
        let left = crashed.bytes(CDF);
        let others_open_it = envelope::dialect_of(left.first_chunk().unwrap()).is_some();
        assert!(!others_open_it || is_whole(&left), "other readers would see a mix");
        let process = Process::on(crashed);
        let (_, recording) = process.record(|| process.open(CDF).unwrap());
        assert!(is_whole(&process.bytes(CDF)), "recovery left a mix");
        assert!(!process.exists(JOURNAL), "the journal stays behind");
        recording
    }
}

#[test]
fn a_crash_at_any_step_of_a_save_or_a_recovery_leaves_the_old_file_or_the_new_one() {
    let mut rng = Rng::with_seed(7);
    for case in cases() {
        let steps = case.recording.steps.len();
        for done in (0..=steps).flat_map(|done| [done; 4]) {
            let crashed = case.recording.after_power_cut(done, &mut rng);
            let recovery = case.check_recovery(crashed, done == steps);
            for again in 1..recovery.steps.len() {
                case.check_recovery(recovery.after_power_cut(again, &mut rng), done == steps);
            }
        }
    }
}

#[test]
fn a_full_disk_at_any_step_fails_the_save_and_leaves_the_old_file_or_the_new_one() {
    for case in cases() {
        let cdf = disk_with(case.name).inode(CDF);
        let is_on_cdf = |step: &Step| matches!(step, Step::Write { inode, .. } if *inode == cdf);
        let mark = case.recording.steps.iter().position(is_on_cdf).unwrap();
        for failing in 0..case.recording.steps.len() {
            let process = Process::on(disk_with(case.name));
            let fail = |_: &MemoryStore| Err(Errno::ENOSPC.into());
            process.before_call(failing, |event| event.call.changes_the_disk(), fail);
            let result = process.save(case.save);
            assert!(failing > mark || result.is_err() && process.bytes(CDF) == case.old);
            case.check_recovery(process.another_process(), result.is_ok());
        }
    }
}

/// A process whose own save has found a copy-on-write disk full, and whose lock nobody else sees.
fn stopped_by_a_full_disk() -> Process {
    let process = Process::on(disk_with("plain.cdf").another_host(Locks::Separate));
    process.before_call(0, is_overwrite, |store| {
        store.set_space(Space::FullCopyOnWrite);
        Ok(())
    });
    let snapshot = process.open(CDF).unwrap();
    let error = process.save_from(&snapshot, fill(1)).unwrap_err();
    assert!(error.is_full() && error.message.contains("by itself once there is room"), "{error}");
    assert_eq!(process.save_from(&snapshot, fill(1)), Err(error), "a second close");
    process
}

#[test]
fn a_save_that_a_full_copy_on_write_disk_stops_is_finished_by_the_next_look_with_room() {
    let process = stopped_by_a_full_disk();
    let error = process.read(CDF).unwrap_err();
    assert!(error.message.contains("by itself once there is room"), "{error}");
    process.set_space(Space::Free);
    assert_eq!(process.read(CDF), Ok(1));
    assert_eq!(process.names("/d"), ["a.cdf"]);
}

#[test]
fn a_save_that_a_full_copy_on_write_disk_stops_is_finished_even_if_nobody_looks() {
    let process = stopped_by_a_full_disk();
    process.set_space(Space::Free);
    let start = Instant::now();
    while process.exists(JOURNAL) {
        assert!(start.elapsed() < Duration::from_secs(60), "it never came back");
        std::thread::sleep(Duration::from_millis(10));
    }
    assert!(process.bytes(CDF) == Case::new("plain.cdf", fill(1)).new);
}

#[test]
fn a_full_disk_that_overwrites_in_place_does_not_hold_up_recovery() {
    let writer = Process::on(disk_with("plain.cdf"));
    writer.die_while_filling(1);
    writer.set_space(Space::Full);
    assert_eq!(Process::on(writer.another_process()).read(CDF), Ok(1));
}

#[test]
fn a_journal_is_never_applied_to_a_restored_backup() {
    let writer = Process::on(disk_with("plain.cdf"));
    writer.die_while_filling(1);
    let backup = fixture("cdf/sparse-previous.cdf");
    writer.put(CDF, &backup);
    Process::on(writer.another_process()).open(CDF).unwrap();
    assert!(writer.bytes(CDF) == backup);
}

#[test]
fn a_reader_of_far_storage_never_looks_for_a_journal() {
    let reader = Process::on(disk_with("plain.cdf"));
    reader.set_locality(Locality::Network);
    reader.on_call(|event| {
        assert!(event.path == std::path::Path::new(CDF) && event.call != Call::List, "{event:?}");
        Ok(())
    });
    reader.open(CDF).unwrap();
}

fn with_journal_fixture(snapshot: u32) -> Arc<MemoryStore> {
    let store = MemoryStore::new();
    store.put(CDF, fixture(&format!("journal-v{snapshot}/interrupted.cdf")));
    store.put(JOURNAL, fixture(&format!("journal-v{snapshot}/.interrupted.cdf.cdffs-journal")));
    store.let_an_hour_pass();
    store
}

#[test]
fn a_journal_of_version_1_names_no_writer_and_is_recovered_from_any_host() {
    let process = Process::on(with_journal_fixture(1).another_host(Locks::Separate));
    assert_eq!(process.check(CDF), Ok(Recovery::Recovered));
    assert!(!process.exists(JOURNAL));
}

#[test]
fn a_journal_of_version_2_names_its_writer() {
    let store = with_journal_fixture(2);
    let error = Process::on(store.another_host(Locks::Separate)).check(CDF).unwrap_err();
    assert!(error.message.contains("on the host node7 "), "{error}");
    assert_eq!(Process::on(store).check(CDF), Ok(Recovery::Recovered));
}

#[test]
fn a_journal_of_a_later_version_is_neither_applied_nor_removed() {
    let store = with_journal_fixture(2);
    let mut journal = store.bytes(JOURNAL);
    journal[8] = 3;
    store.put(JOURNAL, &journal);
    let process = Process::forcing(store);
    assert!(process.check(CDF).unwrap_err().message.contains("upgrade cdffs"));
    process.put(CDF, fixture("cdf/plain.cdf"));
    assert!(process.save(fill(1)).unwrap_err().message.contains("upgrade cdffs"));
    assert!(process.bytes(JOURNAL) == journal);
}
