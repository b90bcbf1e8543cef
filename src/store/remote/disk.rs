//! The cache on disk, which several processes share: entries by key, within a hard budget.
//!
//! Readers take no lock, since checksums tell whether an entry is whole. A writer locks the file
//! `ledger`, which holds the space in use. It raises that number before it writes and lowers it
//! after it removes, so a kill can only leave it too high, and each eviction counts afresh.
//! Nothing here fails a read: what cannot be kept is fetched again.

use std::fs::{self, DirBuilder, File, Permissions, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Once;
use std::time::{Duration, Instant, SystemTime};

use nix::libc;
use parking_lot::Mutex;

use super::entry::{self, CacheEntry};
use super::key::CacheKey;
use crate::base::{Error, Result, error};

/// Another layout must take another name.
const FORMAT: &str = "format-1";
const LEDGER: &str = "ledger";
const DISK_BLOCK: u64 = 4096;
/// More than a name adds to its directory.
const NAME_COST: u64 = 256;
/// A process that is stopped may hold the ledger for ever.
const LOCK_TIMEOUT: Duration = Duration::from_secs(1);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(5);
/// How exactly an entry's mtime tells when it was last used.
const AGE_STEP: Duration = Duration::from_secs(60);

pub struct DiskCache {
    directory: PathBuf,
    budget: u64,
    uid: u32,
    /// A power cut can lose the ledger's last changes, so its number holds for one boot. Where
    /// the system names no boot, it holds until the next eviction.
    boot: CacheKey,
    /// When to try writing again after a failure. Its lock serializes this process's writers.
    paused_until: Mutex<Instant>,
    warning: Once,
}

impl DiskCache {
    /// A budget of 0 touches nothing.
    pub fn new(top: &Path, budget: u64) -> Result<Self> {
        let cache = Self {
            directory: std::path::absolute(top)?.join(FORMAT),
            budget,
            uid: nix::unistd::geteuid().as_raw(),
            boot: CacheKey::of(fs::read("/proc/sys/kernel/random/boot_id").unwrap_or_default()),
            paused_until: Mutex::new(Instant::now()),
            warning: Once::new(),
        };
        if budget == 0 {
            return Ok(cache);
        }
        match cache.make_directory() {
            Err(cause)
                if !matches!(cause.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded) =>
            {
                let (top, cause) = (top.display(), Error::from(cause));
                Err(error!(
                    Invalid,
                    "cannot keep a cache in {top}: {cause}; give --cache-dir, or --disk-cache-size 0"
                ))
            }
            _ => Ok(cache),
        }
    }

    pub fn budget(&self) -> u64 {
        self.budget
    }

    pub fn get(&self, key: CacheKey) -> Option<CacheEntry> {
        if self.budget == 0 {
            return None;
        }
        let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
        let file = File::options().read(true).custom_flags(flags).open(self.path(key)).ok()?;
        let metadata = file.metadata().ok().filter(|metadata| metadata.uid() == self.uid)?;
        if metadata.modified().ok()?.elapsed().is_ok_and(|age| age > AGE_STEP) {
            let _ = file.set_modified(SystemTime::now());
        }
        CacheEntry::open(file, metadata.len(), key)
    }

    /// Says whether the bytes were kept.
    pub fn put(&self, key: CacheKey, bytes: &[u8]) -> bool {
        let mut paused_until = self.paused_until.lock();
        if cost(entry::file_size(bytes.len())) > self.budget || Instant::now() < *paused_until {
            return false;
        }
        match self.write(key, bytes) {
            Ok(is_kept) => is_kept,
            // Someone is deleting the cache.
            Err(cause) if cause.kind() == ErrorKind::NotFound => false,
            Err(cause) => {
                let (directory, cause) = (self.directory.display(), Error::from(cause));
                self.warning.call_once(|| tracing::warn!("cannot add to {directory}: {cause}"));
                *paused_until = Instant::now() + PAUSE_AFTER_FAILURE;
                false
            }
        }
    }

    fn path(&self, key: CacheKey) -> PathBuf {
        self.directory.join(key.to_string())
    }

    fn make_directory(&self) -> io::Result<()> {
        let metadata = fs::symlink_metadata(&self.directory).or_else(|_| {
            DirBuilder::new().recursive(true).mode(0o700).create(&self.directory)?;
            fs::symlink_metadata(&self.directory)
        })?;
        if !metadata.is_dir() || metadata.uid() != self.uid {
            return Err(io::Error::other(format!("{FORMAT} is not a directory of this user's")));
        }
        if metadata.mode() & 0o077 != 0 {
            fs::set_permissions(&self.directory, Permissions::from_mode(0o700))?;
        }
        Ok(())
    }

    fn write(&self, key: CacheKey, bytes: &[u8]) -> io::Result<bool> {
        let ledger = self.lock_ledger()?;
        let (path, needed) = (self.path(key), cost(entry::file_size(bytes.len())));
        let mut freed = 0;
        if let Ok(old) = fs::symlink_metadata(&path) {
            fs::remove_file(&path)?;
            freed = cost(old.len());
        }
        let used = match self.read_usage(&ledger).and_then(|used| used.checked_sub(freed)) {
            Some(used) if used + needed <= self.budget => used,
            _ => self.evict(needed)?,
        };
        if used + needed > self.budget {
            return self.write_usage(&ledger, used).map(|()| false);
        }
        self.write_usage(&ledger, used + needed)?;
        let file = File::options().write(true).create_new(true).mode(0o600).open(&path)?;
        entry::write(file, key, bytes).inspect_err(|_| drop(fs::remove_file(&path)))?;
        Ok(true)
    }

    /// It is opened anew each time, since the cache may have been deleted.
    fn lock_ledger(&self) -> io::Result<File> {
        let start = Instant::now();
        loop {
            self.make_directory()?;
            let mut options = File::options();
            options.read(true).write(true).create(true).mode(0o600).custom_flags(libc::O_NOFOLLOW);
            let ledger = options.open(self.directory.join(LEDGER))?;
            match ledger.try_lock() {
                Ok(()) if ledger.metadata()?.nlink() > 0 => return Ok(ledger),
                Err(TryLockError::Error(cause)) => return Err(cause),
                _ if start.elapsed() > LOCK_TIMEOUT => {
                    return Err(io::Error::other("another process keeps it locked"));
                }
                _ => std::thread::sleep(Duration::from_micros(300)),
            }
        }
    }

    fn read_usage(&self, ledger: &File) -> Option<u64> {
        let mut words = [[0; 8]; 2];
        ledger.read_exact_at(words.as_flattened_mut(), 0).ok()?;
        let [used, checksum] = words.map(u64::from_le_bytes);
        (checksum == self.boot.with_number(used).short()).then_some(used)
    }

    fn write_usage(&self, ledger: &File, used: u64) -> io::Result<()> {
        let words = [used, self.boot.with_number(used).short()].map(u64::to_le_bytes);
        ledger.write_all_at(words.as_flattened(), 0)
    }

    /// Counts the space in use. If `needed` does not fit, it removes the entries that were used
    /// longest ago, and a tenth of the budget more, so that counting is rare. Returns what is left.
    fn evict(&self, needed: u64) -> io::Result<u64> {
        let mut used = 2 * DISK_BLOCK + fs::metadata(&self.directory)?.len().max(DISK_BLOCK);
        let mut entries = Vec::new();
        for found in fs::read_dir(&self.directory)? {
            let found = found?;
            let name = found.file_name();
            let is_entry =
                name.len() == 32 && name.as_encoded_bytes().iter().all(u8::is_ascii_hexdigit);
            if let (true, Ok(metadata)) = (is_entry, found.metadata()) {
                used += cost(metadata.len());
                entries.push((metadata.modified()?, name, cost(metadata.len())));
            }
        }
        if used + needed <= self.budget {
            return Ok(used);
        }
        entries.sort_unstable();
        for (_, name, cost) in entries {
            if used + needed <= self.budget - self.budget / 10 {
                break;
            }
            if fs::remove_file(self.directory.join(name)).is_ok() {
                used -= cost;
            }
        }
        Ok(used)
    }
}

fn cost(file_size: u64) -> u64 {
    file_size.next_multiple_of(DISK_BLOCK) + NAME_COST
}
