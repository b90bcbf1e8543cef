//! Watches on this host's file systems, through one inotify instance for the whole process.
//!
//! No thread reads the events. The kernel queues one before the call that caused it returns, so
//! whoever asks drains the queue and then knows of every change that has been completed. The lock
//! on the instance is taken alone.
//!
//! If the kernel has no watch left for us, we give ours back and compare each directory's `stat`.

use std::ffi::OsStr;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Once};

use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;
use rustix::fs::inotify::{self, CreateFlags, Event, ReadFlags, WatchFlags};

use rustix::io::Errno;

use super::LocalStore;
use crate::store::cdf_name::is_cdf_name;

use crate::store::stat::Stat;
use crate::store::watch::{StatWatch, Watch};

static IS_USED: AtomicBool = AtomicBool::new(false);

/// For a daemon. A library does without, since a forked child would share the instance's events.
pub fn use_inotify() {
    IS_USED.store(true, Relaxed);
}

pub fn is_used() -> bool {
    IS_USED.load(Relaxed)
}

const WRITES: WatchFlags = WatchFlags::MODIFY.union(WatchFlags::CLOSE_WRITE);
const CHANGES: WatchFlags = WRITES
    .union(WatchFlags::ATTRIB)
    .union(WatchFlags::CREATE)
    .union(WatchFlags::DELETE)
    .union(WatchFlags::MOVE)
    .union(WatchFlags::DELETE_SELF)
    .union(WatchFlags::MOVE_SELF);

/// Made at first need, and so after the daemon has forked.
static INSTANCE: Mutex<Option<Instance>> = Mutex::new(None);

struct Instance {
    events: Arc<OwnedFd>,
    /// The watches that need each of the kernel's watch descriptors.
    watchers: HashMap<i32, HashSet<u64>>,
    /// The descriptors of each watch that is still current.
    current: HashMap<u64, Vec<i32>>,
    watches_made: u64,
}

pub struct InotifyWatch {
    /// `None` if the kernel has no instance or watch left for us.
    number: Option<u64>,
    fallback: StatWatch,
}

impl InotifyWatch {
    pub fn new() -> Self {
        let mut instance = INSTANCE.lock();
        if instance.is_none() {
            *instance = Instance::new().inspect_err(|_| warn_of_limit("max_user_instances")).ok();
        }
        let number = instance.as_mut().map(Instance::begin_watch);
        Self { number, fallback: StatWatch::new(&LocalStore) }
    }

    fn end(&mut self) {
        if let (Some(number), Some(instance)) = (self.number.take(), &mut *INSTANCE.lock()) {
            instance.end_watch(number);
        }
    }
}

impl Watch for InotifyWatch {
    fn add(&mut self, directory: &Path, stat: &Stat) {
        if let Some(Err(errno)) = self.number.map(|number| add_directory(number, directory)) {
            if errno == Errno::NOSPC {
                warn_of_limit("max_user_watches");
            }
            self.end();
        }
        self.fallback.add(directory, stat);
    }

    fn is_current(&self) -> bool {
        let Some(number) = self.number else { return self.fallback.is_current() };
        let mut instance = INSTANCE.lock();
        let instance = instance.as_mut().expect("a watch with a number has an instance");
        instance.drain();
        instance.current.contains_key(&number) && !self.fallback.has_expired()
    }

    fn covers_files(&self) -> bool {
        self.number.is_some()
    }
}

fn warn_of_limit(limit: &str) {
    static WARNED: Once = Once::new();
    WARNED.call_once(|| {
        tracing::warn!("inotify has run out, so merges open more slowly; raise fs.inotify.{limit}");
    });
}

impl Drop for InotifyWatch {
    fn drop(&mut self) {
        self.end();
    }
}

fn add_directory(number: u64, directory: &Path) -> rustix::io::Result<()> {
    const HELD: &str = "a watch with a number has an instance";
    let events = INSTANCE.lock().as_ref().expect(HELD).events.clone();
    // Finding the directory can wait for a server, so no lock is held. If another watch drops the
    // same descriptor meanwhile, ours would be deaf: adding it again shows whether it has.
    let flags = CHANGES | WatchFlags::ONLYDIR | WatchFlags::DONT_FOLLOW;
    let descriptor = inotify::add_watch(&events, directory, flags)?;
    INSTANCE.lock().as_mut().expect(HELD).note(number, descriptor);
    let again = inotify::add_watch(&events, directory, flags)?;
    if again == descriptor {
        return Ok(());
    }
    INSTANCE.lock().as_mut().expect(HELD).note(number, again);
    Err(Errno::AGAIN)
}

/// Whether an event is only a write to a file that is no CDF, such as a log or a partial download.
fn is_harmless(event: &Event) -> bool {
    let Some(name) = event.file_name() else { return false };
    let is_write = WRITES.bits() & event.events().bits() == event.events().bits();
    is_write && !is_cdf_name(OsStr::from_bytes(name.to_bytes()))
}

impl Instance {
    fn new() -> rustix::io::Result<Self> {
        let events = Arc::new(inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?);
        let (watchers, current) = Default::default();
        Ok(Self { events, watchers, current, watches_made: 0 })
    }

    fn begin_watch(&mut self) -> u64 {
        // What has happened so far is no news to the new watch.
        self.drain();
        self.watches_made += 1;
        self.current.insert(self.watches_made, Vec::new());
        self.watches_made
    }

    fn note(&mut self, number: u64, descriptor: i32) {
        self.watchers.entry(descriptor).or_default().insert(number);
        match self.current.get_mut(&number) {
            Some(descriptors) => descriptors.push(descriptor),
            None => self.release(number, descriptor),
        }
    }

    fn end_watch(&mut self, number: u64) {
        for descriptor in self.current.remove(&number).unwrap_or_default() {
            self.release(number, descriptor);
        }
    }

    fn release(&mut self, number: u64, descriptor: i32) {
        let Some(watchers) = self.watchers.get_mut(&descriptor) else { return };
        watchers.remove(&number);
        if watchers.is_empty() {
            self.watchers.remove(&descriptor);
            // The kernel has dropped it already if the directory is gone.
            let _ = inotify::remove_watch(&self.events, descriptor);
        }
    }

    /// Ends every watch that a queued event concerns.
    fn drain(&mut self) {
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let mut reader = inotify::Reader::new(self.events.clone(), &mut buffer);
        loop {
            let (ended, has_failed): (Vec<u64>, bool) = match reader.next() {
                Err(Errno::AGAIN) => return,
                Err(Errno::INTR) => continue,
                Ok(event) if event.events().contains(ReadFlags::QUEUE_OVERFLOW) => {
                    (self.current.keys().copied().collect(), false)
                }
                Ok(event) if is_harmless(&event) => continue,
                Ok(event) => {
                    (self.watchers.get(&event.wd()).into_iter().flatten().copied().collect(), false)
                }
                Err(_) => (self.current.keys().copied().collect(), true),
            };
            ended.into_iter().for_each(|number| self.end_watch(number));
            if has_failed {
                return;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs::{self, File, Permissions};
    use std::io::Write;
    use std::os::unix::fs::PermissionsExt;

    use super::*;
    use crate::store::{Caller, Store};

    /// An overflow ends every watch of the process.
    static ALONE: Mutex<()> = Mutex::new(());

    fn watch(directory: &Path) -> InotifyWatch {
        let mut watch = InotifyWatch::new();
        watch.add(directory, &LocalStore.stat(&Caller::Daemon, Path::new("/")).unwrap());
        watch
    }

    fn sees(change: impl FnOnce(&Path) -> std::io::Result<()>) -> bool {
        let _alone = ALONE.lock();
        let above = tempfile::tempdir().unwrap();
        let directory = above.path().join("data");
        fs::create_dir(&directory).unwrap();
        for name in ["a.cdf", "log"] {
            fs::write(directory.join(name), "old").unwrap();
        }
        let (watch, other) = (watch(&directory), watch(&directory));
        drop(other);
        assert!(watch.is_current());
        change(&directory).unwrap();
        !watch.is_current()
    }

    #[test]
    fn every_change_to_a_directory_or_its_cdfs_shows_at_once() {
        let private = || Permissions::from_mode(0o700);
        assert!(sees(|dir| fs::write(dir.join("b.cdf"), "")));
        assert!(sees(|dir| fs::write(dir.join("a.cdf"), "new")));
        assert!(sees(|dir| fs::remove_file(dir.join("a.cdf"))));
        assert!(sees(|dir| fs::rename(dir.join("log"), dir.join("a.cdf"))));
        assert!(sees(|dir| fs::set_permissions(dir.join("a.cdf"), private())));
        assert!(sees(|dir| fs::set_permissions(dir, private())));
        assert!(sees(|dir| std::os::unix::fs::symlink("/", dir.join("2019"))));
        assert!(sees(|dir| fs::rename(dir, dir.with_file_name("moved"))));
    }

    #[test]
    fn reading_and_writing_other_files_are_no_change() {
        assert!(!sees(|dir| fs::read(dir.join("a.cdf")).map(drop)));
        assert!(!sees(|dir| fs::write(dir.join("log"), "more")));
    }

    #[test]
    fn a_queue_that_has_overflowed_counts_as_a_change() {
        let limit = fs::read_to_string("/proc/sys/fs/inotify/max_queued_events").unwrap();
        assert!(sees(|dir| {
            // Another name for each second event, since the kernel joins equal ones.
            let mut files = [File::create(dir.join("log"))?, tempfile::tempfile_in(dir)?];
            let _nobody_drains = INSTANCE.lock();
            (0..=limit.trim().parse().unwrap())
                .try_for_each(|n: usize| files[n % 2].write_all(b"."))
        }));
    }

    #[test]
    fn what_cannot_be_watched_is_judged_by_its_stat() {
        let no_directory = tempfile::NamedTempFile::new().unwrap();
        let watch = watch(no_directory.path());
        assert!(!watch.covers_files() && !watch.is_current());
    }
}
