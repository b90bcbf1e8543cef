//! Versions, saves and retries, over a store in memory.

use super::*;
use crate::base::{Error, Kind, Result, error};
use crate::cache::{Cache, ContentRef};
use crate::cdf::write::{Change, NewValues, RecordSource};
use crate::file::{FileOptions, Files, Rewrite, Snapshot, StoredVariable, retrying};
use crate::store::memory::{Call, Clock, MemoryStore};
use crate::store::{Archive, Bounds, Caller, Timestamp};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

const PATH: &str = "/archive/a.cdf";
const DAEMON: &Caller = &Caller::Daemon;
/// `Epoch`, and `B` with 100 records of 12 bytes.
const PLAIN: &[u8] = include_bytes!("../../fixtures/cdf/plain.cdf");
const EPOCH: usize = 0;
const B: usize = 1;

struct Subject {
    store: Arc<MemoryStore>,
    files: Arc<Files>,
    editor: Arc<Editor>,
}

impl Subject {
    fn new() -> Self {
        let store = MemoryStore::new();
        store.put(PATH, PLAIN);
        Self::on(store)
    }

    fn on(store: Arc<MemoryStore>) -> Self {
        let editor = Editor::new(store.clone(), EditOptions::default());
        let options = FileOptions { recovery: Some(editor.clone()), ..FileOptions::default() };
        Self { store, files: Files::new(&Cache::new(4 << 20, 1).unwrap(), options), editor }
    }

    /// Sets every byte of `B`.
    fn fill_b(&self, snapshot: &Snapshot, byte: u8) -> Result<()> {
        self.save_b(snapshot, Box::new(move |records| Ok(vec![byte; 12 * records.count()])))
    }

    fn save_b(&self, snapshot: &Snapshot, source: RecordSource) -> Result<()> {
        let snapshot = snapshot.latest(DAEMON)?;
        let header = snapshot.header(DAEMON)?;
        let mut change = Change::of(&header, snapshot.envelope.compression());
        let values = NewValues { records: 100, changed: std::iter::once(0..100).collect(), source };
        change.set_values(B, header.variables[B].compression, values)?;
        self.editor.save(DAEMON, &snapshot, &change, Rewrite::InPlace)
    }

    fn open_as(&self, caller: &Caller) -> Result<Arc<Snapshot>> {
        let archive = Archive::new(self.store.as_store(), PATH.into(), Bounds::default());
        self.files.open_resolved(caller, &archive.top(caller)?)
    }

    fn open(&self) -> Arc<Snapshot> {
        self.open_as(DAEMON).unwrap()
    }
}

fn variable(snapshot: &Arc<Snapshot>, number: usize) -> StoredVariable {
    snapshot.variable(&snapshot.outline(DAEMON).unwrap(), number)
}

fn reader(snapshot: &Arc<Snapshot>, number: usize) -> ContentRef {
    variable(snapshot, number).open(DAEMON).unwrap()
}

fn all_of(values: &ContentRef) -> Result<Vec<u8>> {
    retrying(|| values.to_vec(0..values.size()))
}

fn plain_with_b(byte: u8) -> Vec<u8> {
    let subject = Subject::new();
    subject.fill_b(&subject.open(), byte).unwrap();
    subject.store.bytes(PATH)
}

#[test]
fn an_unchanged_file_is_opened_once_for_all_its_lookups_and_reads() {
    let subject = Subject::new();
    for number in [EPOCH, B, EPOCH] {
        all_of(&reader(&subject.open(), number)).unwrap();
    }
    assert_eq!(subject.store.count(Call::Open), 1);
    assert_eq!(subject.files.snapshots_read(), 1);
}

#[test]
fn a_change_from_outside_ends_readers_and_writers_and_begins_a_lineage() {
    let subject = Subject::new();
    let old = subject.open();
    let values = reader(&old, B);
    subject.store.put(PATH, plain_with_b(7));
    assert_eq!(all_of(&values).unwrap_err().kind, Kind::Stale);
    assert_eq!(subject.fill_b(&old, 9).unwrap_err().kind, Kind::Stale);
    let new = subject.open();
    assert_ne!(new.lineage(), old.lineage());
    assert_eq!(all_of(&reader(&new, B)).unwrap(), [7; 1200]);
}

#[test]
fn a_rewrite_that_restores_the_mtime_is_still_a_change() {
    let subject = Subject::new();
    let old = subject.open();
    subject.store.put(PATH, plain_with_b(7));
    subject.store.set_modified(PATH, old.stat().modified);
    assert_eq!(all_of(&reader(&subject.open(), B)).unwrap(), [7; 1200]);
    assert_ne!(subject.open().lineage(), old.lineage());
}

#[test]
fn chmod_chown_and_links_disturb_no_reader_and_no_writer() {
    let subject = Subject::new();
    let snapshot = subject.open();
    let values = reader(&snapshot, EPOCH);
    let changes: [&dyn Fn(); 4] = [
        &|| subject.store.chmod(PATH, 0o600),
        &|| subject.store.chown(PATH, 7, 7),
        &|| subject.store.link(PATH, "/backup/a.cdf"),
        &|| subject.store.rm("/backup/a.cdf"),
    ];
    for change in changes {
        change();
        assert_eq!(all_of(&values).unwrap().len(), 800);
        assert_eq!(subject.open().version(), snapshot.version());
    }
    subject.fill_b(&snapshot, 3).unwrap();
    assert_eq!(all_of(&reader(&subject.open(), B)).unwrap(), [3; 1200]);
}

#[test]
fn a_version_that_is_known_is_still_refused_to_whoever_may_not_read_it() {
    let subject = Subject::new();
    let user = MemoryStore::user(7);
    subject.open_as(&user).unwrap();
    subject.store.chmod(PATH, 0o600);
    subject.open();
    assert!(subject.open_as(&user).is_err_and(|error| error.is_denied()));
}

#[test]
fn our_save_continues_the_lineage_and_ends_only_the_readers_of_what_it_changed() {
    let subject = Subject::new();
    let old = subject.open();
    let (times, field) = (reader(&old, EPOCH), reader(&old, B));
    let times_before = all_of(&times).unwrap();
    subject.fill_b(&old, 5).unwrap();
    let new = old.latest(DAEMON).unwrap();
    assert_eq!(new.lineage(), old.lineage());
    assert_eq!(all_of(&times).unwrap(), times_before);
    assert_eq!(all_of(&field).unwrap_err().kind, Kind::Stale);
}

#[test]
fn a_read_that_our_save_overtakes_is_done_again() {
    let subject = Subject::new();
    let snapshot = subject.open();
    let times = reader(&snapshot, EPOCH);
    let wanted = all_of(&times).unwrap();
    let is_first = AtomicBool::new(true);
    let pause = subject.store.pause(move |e| e.call == Call::Read && is_first.swap(false, SeqCst));
    thread::scope(|scope| {
        let reading = scope.spawn(|| all_of(&times));
        pause.wait_until_reached();
        subject.fill_b(&snapshot, 5).unwrap();
        drop(pause);
        assert_eq!(reading.join().unwrap().unwrap(), wanted);
    });
}

#[test]
fn a_change_during_the_first_reading_gives_the_newer_version() {
    let subject = Subject::new();
    let (store, new) = (subject.store.another_process(), plain_with_b(7));
    let is_first = AtomicBool::new(true);
    subject.store.on_call(move |event| {
        if event.call == Call::Read && is_first.swap(false, SeqCst) {
            store.put(PATH, &new);
        }
        Ok(())
    });
    assert_eq!(all_of(&reader(&subject.open(), B)).unwrap(), [7; 1200]);
}

#[test]
fn a_passing_fault_is_neither_damage_nor_remembered() {
    for call in [Call::Open, Call::FileStat, Call::Read] {
        let subject = Subject::new();
        subject.store.fail_next(call);
        assert!(subject.open_as(DAEMON).is_err_and(|error| !error.is_damage()), "{call:?}");
        assert_eq!(subject.open().problems(DAEMON).unwrap(), [""; 0]);
    }
}

#[test]
fn a_lazy_reader_touches_nothing_until_it_is_read() {
    let subject = Subject::new();
    let stored = variable(&subject.open(), B);
    subject.store.reset_counts();
    let values = stored.lazy(DAEMON);
    assert_eq!((values.size(), subject.store.total_calls()), (1200, 0));
    subject.store.put(PATH, "gone");
    assert!(all_of(&values).unwrap_err().message.starts_with("a.cdf: "));
}

#[test]
fn two_names_of_a_file_share_its_lineage_and_keep_their_own_paths() {
    let subject = Subject::new();
    subject.store.link(PATH, "/backup/b.cdf");
    let first = subject.open();
    let second = subject.files.open(DAEMON, first.store(), Path::new("/backup/b.cdf")).unwrap();
    subject.fill_b(&first, 4).unwrap();
    let now = second.latest(DAEMON).unwrap();
    assert_eq!((now.path(), now.lineage()), (second.path(), first.lineage()));
    assert_eq!(all_of(&reader(&now, B)).unwrap(), [4; 1200]);
}

#[test]
fn a_save_can_read_its_file_through_another_name() {
    let subject = Subject::new();
    subject.store.link(PATH, "/backup/b.cdf");
    let first = subject.open();
    let other = subject.files.open(DAEMON, first.store(), Path::new("/backup/b.cdf")).unwrap();
    let times = reader(&other, EPOCH);
    subject.fill_b(&first, 4).unwrap();
    let read_meanwhile = AtomicBool::new(false);
    let source = |records: Range<u64>| {
        read_meanwhile.store(all_of(&times).is_ok(), SeqCst);
        Ok(vec![5; 12 * records.count()])
    };
    subject.save_b(&first, Box::new(source)).unwrap();
    assert!(read_meanwhile.into_inner());
}

/// A store whose clock stays in the tick that it is now.
fn within_one_tick() -> Subject {
    let now = std::time::UNIX_EPOCH.elapsed().unwrap();
    let store = MemoryStore::new();
    store.set_clock(Clock::Stopped(Timestamp { seconds: now.as_secs() as i64, nanoseconds: 0 }));
    store.put(PATH, plain_with_b(1));
    Subject::on(store)
}

#[test]
fn a_second_write_in_one_tick_shows_at_the_next_open() {
    let subject = within_one_tick();
    assert_eq!(all_of(&reader(&subject.open(), B)).unwrap(), [1; 1200]);
    subject.store.put(PATH, plain_with_b(2));
    assert_eq!(all_of(&reader(&subject.open(), B)).unwrap(), [2; 1200]);
}

#[test]
fn a_save_never_uses_a_layout_that_a_write_in_the_same_tick_has_replaced() {
    let subject = within_one_tick();
    let old = subject.open();
    let mut renamed = subject.store.bytes(PATH);
    let at = renamed.windows(6).position(|bytes| bytes == b"Epoch\0").unwrap();
    renamed[at] = b'e';
    subject.store.put(PATH, &renamed);
    assert_eq!(subject.fill_b(&old, 9).unwrap_err().kind, Kind::Stale);
    assert_eq!(subject.store.bytes(PATH), renamed);
}

#[test]
fn only_superseded_work_is_tried_again_and_not_for_ever() {
    let tries_until = |error: Error| {
        let mut tries = 0;
        let outcome = retrying(|| {
            tries += 1;
            Err::<(), _>(error.clone())
        });
        assert!(!outcome.unwrap_err().is_superseded(), "a caller would try again");
        tries
    };
    assert_eq!(tries_until(error!(Stale, "changed from outside")), 1);
    assert_eq!(tries_until(error!(Superseded, "saved meanwhile")), 200);
}
