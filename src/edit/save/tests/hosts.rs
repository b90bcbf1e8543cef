//! Processes that share a CDF, and may not see each other's locks.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use parking_lot::Mutex;

use super::process::*;
use crate::edit::Recovery;
use crate::edit::store::WritableStore;
use crate::store::Timestamp;
use crate::store::memory::{Call, Event, Locks, MemoryStore};

/// A host whose locks are its own, with `B` full of 0.
fn lone_host() -> Arc<MemoryStore> {
    let disk = disk_with("plain.cdf");
    Process::on(disk.clone()).save(fill(0)).unwrap();
    disk.another_host(Locks::Separate)
}

fn name_of(store: &MemoryStore) -> &str {
    &store.host().own_process().host_name
}

fn is_any(_: &Event) -> bool {
    true
}

/// A marked file and an empty journal are given up on without a wait only if they look old.
fn age_what_would_be_waited_for(store: &MemoryStore) {
    for path in [CDF, JOURNAL].into_iter().filter(|path| store.exists(path)) {
        let bytes = store.bytes(path);
        if bytes.is_empty() || is_marked(&bytes) {
            store.set_modified(path, Timestamp::default());
        }
    }
}

/// Runs `attempt(number, was_reached)` for each call, until one is not reached.
fn at_every_call(mut attempt: impl FnMut(usize, Arc<AtomicBool>)) {
    for number in 0.. {
        let was_reached = Arc::new(AtomicBool::new(false));
        attempt(number, was_reached.clone());
        if !was_reached.load(SeqCst) {
            return assert!(number > 10, "only {number} calls");
        }
    }
}

#[test]
fn a_paused_save_is_left_alone_by_all_who_cannot_see_its_lock() {
    for writer in [disk_with("plain.cdf"), lone_host()] {
        let writer = Process::on(writer);
        writer.before_call(0, is_overwrite, |writer| {
            writer.let_an_hour_pass();
            let others = [
                Process::on(writer.another_host(Locks::Separate)),
                Process::on(writer.cloned_host()),
                Process::forcing(writer.another_mount()),
            ];
            for other in others {
                let (read, recording) = other.record(|| other.read(CDF));
                let error = read.unwrap_err();
                assert!(error.is_damage() && error.message.contains(name_of(writer)), "{error}");
                assert_eq!(recording.steps, []);
            }
            Ok(())
        });
        writer.save(fill(1)).unwrap();
        assert_eq!(writer.read(CDF), Ok(1));
    }
}

#[test]
fn force_does_not_override_the_lock_of_a_paused_process_of_this_host() {
    let writer = Process::on(disk_with("plain.cdf"));
    writer.before_call(0, is_overwrite, |writer| {
        writer.let_an_hour_pass();
        let other = Process::forcing(writer.another_process());
        let (checked, recording) = other.record(|| other.check(CDF));
        assert!(checked.unwrap_err().message.contains("has not finished saving it"));
        assert_eq!(recording.steps, []);
        Ok(())
    });
    writer.save(fill(1)).unwrap();
    assert_eq!(writer.read(CDF), Ok(1));
}

#[test]
fn the_server_does_not_trust_its_lock_against_a_client_whose_locks_it_never_sees() {
    let server = Process::on(disk_with("plain.cdf"));
    Process::on(server.another_host(Locks::Separate)).die_while_filling(1);
    assert!(server.read(CDF).unwrap_err().message.contains("`cdffs check --force`"));
    assert_eq!(Process::forcing(server.another_process()).check(CDF), Ok(Recovery::Recovered));
    assert_eq!(server.read(CDF), Ok(1));
}

#[test]
fn where_locks_are_shared_any_host_recovers() {
    let writer = Process::on(disk_with("plain.cdf"));
    writer.die_while_filling(1);
    assert_eq!(Process::on(writer.another_host(Locks::Shared)).read(CDF), Ok(1));
}

#[test]
fn the_writers_host_recovers_once_the_process_is_gone_and_after_a_reboot() {
    let ways =
        [MemoryStore::another_process, MemoryStore::another_mount, MemoryStore::rebooted_host];
    for come_back in ways {
        let writer = Process::on(lone_host());
        writer.die_while_filling(1);
        assert_eq!(Process::on(come_back(&writer)).read(CDF), Ok(1));
        assert_eq!(writer.names("/d"), ["a.cdf"]);
    }
}

#[test]
fn a_reader_waits_for_a_save_that_is_under_way_on_another_host() {
    let writer = Process::on(lone_host());
    let reader = Process::on(writer.another_host(Locks::Separate));
    std::thread::scope(|scope| {
        let pause = writer.pause(is_overwrite);
        let saving = scope.spawn(|| writer.save(fill(1)));
        pause.wait_until_reached();
        // The save goes on once the reader has found its journal.
        let pause = Mutex::new(Some(pause));
        reader.on_call(move |event| {
            pause.lock().take_if(|_| event.call == Call::Read && event.path == Path::new(JOURNAL));
            Ok(())
        });
        assert_eq!(reader.read(CDF), Ok(1));
        saving.join().unwrap().unwrap();
    });
}

#[test]
fn a_second_host_that_saves_at_any_step_of_a_save_fails_or_keeps_what_it_wrote() {
    at_every_call(|number, was_reached| {
        let first = Process::on(lone_host());
        let second = Process::on(first.another_host(Locks::Separate));
        let second_won = Arc::new(AtomicBool::new(false));
        let (won, reached) = (second_won.clone(), was_reached.clone());
        let snapshot = first.open(CDF).unwrap();
        first.before_call(number, is_any, move |store| {
            reached.store(true, SeqCst);
            age_what_would_be_waited_for(store);
            won.store(second.save(Save::Fill { records: 7, byte: 2 }).is_ok(), SeqCst);
            Ok(())
        });
        let first_won = first.save_from(&snapshot, fill(1)).is_ok();
        first.clear_hooks();
        let byte = Process::on(first.another_process()).read(CDF).unwrap();
        assert!(first_won || second_won.load(SeqCst), "nobody saved, at call {number}");
        assert_eq!(byte, if second_won.load(SeqCst) { 2 } else { 1 }, "at call {number}");
        assert_eq!(first.names("/d"), ["a.cdf"], "at call {number}");
    });
}

#[test]
fn after_a_kill_at_any_step_the_writers_host_can_save_again_and_another_can_with_force() {
    for is_elsewhere in [false, true] {
        at_every_call(|number, was_reached| {
            let writer = Process::on(lone_host());
            writer.die_before(number, is_any);
            let is_acknowledged = writer.save(fill(1)).is_ok();
            was_reached.store(writer.total_calls() > number, SeqCst);
            writer.let_an_hour_pass();
            let next = match is_elsewhere {
                true => Process::on(writer.another_host(Locks::Separate)),
                false => Process::on(writer.another_process()),
            };
            if is_elsewhere {
                Process::forcing(next.another_process()).check(CDF).unwrap();
            }
            assert!(next.read(CDF).unwrap() == 1 || !is_acknowledged);
            next.save(fill(2)).unwrap();
            assert_eq!(next.names("/d"), ["a.cdf"], "at call {number}");
        });
    }
}

#[test]
fn a_journal_that_another_host_is_still_writing_stops_a_save_and_is_not_touched() {
    let writer = Process::on(lone_host());
    let is_sealing = |event: &Event| event.call == Call::SyncDirectory;
    writer.before_call(0, is_sealing, |writer| {
        let other = Process::on(writer.another_host(Locks::Separate));
        assert_eq!((other.check(CDF), other.read(CDF)), (Ok(Recovery::Sound), Ok(0)));
        let error = other.save(fill(2)).unwrap_err();
        assert!(error.is_busy() && error.message.contains(name_of(writer)), "{error}");
        Ok(())
    });
    writer.save(fill(1)).unwrap();
    assert_eq!(writer.read(CDF), Ok(1));
}

#[test]
fn a_recovery_that_pauses_at_any_step_never_undoes_a_later_save() {
    at_every_call(|number, was_reached| {
        let writer = Process::on(lone_host());
        writer.die_while_filling(1);
        let first = Process::on(writer.another_mount());
        let second = Process::on(writer.another_mount());
        let second_won = Arc::new(AtomicBool::new(false));
        let won = second_won.clone();
        first.before_call(number, is_any, move |store| {
            was_reached.store(true, SeqCst);
            store.let_an_hour_pass();
            won.store(second.save(fill(2)).is_ok(), SeqCst);
            Ok(())
        });
        let _ = first.check(CDF);
        let expected = if second_won.load(SeqCst) { 2 } else { 1 };
        assert_eq!(Process::on(writer.another_mount()).read(CDF), Ok(expected), "at call {number}");
    });
}

#[test]
fn a_recovery_that_is_killed_at_any_step_is_taken_over_in_turn() {
    at_every_call(|number, was_reached| {
        let writer = Process::on(lone_host());
        writer.die_while_filling(1);
        let first = Process::on(writer.another_process());
        first.die_before(number, is_any);
        let _ = first.check(CDF);
        was_reached.store(first.total_calls() > number, SeqCst);
        writer.let_an_hour_pass();
        let second = Process::on(writer.another_process());
        assert_eq!(second.read(CDF), Ok(1), "at call {number}");
        second.save(fill(2)).unwrap();
    });
}
