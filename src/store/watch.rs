//! Whether what a walk of some directories saw still holds, without walking them again.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use super::{Caller, Locality, Stat, Store};

/// No watch sees a new mount, a write through a memory map that is still open, or a write through a
/// hard link that was made elsewhere after the walk.
const LOCAL_TRUST: Duration = Duration::from_secs(60);
/// Nor what other hosts do.
const NETWORK_TRUST: Duration = Duration::from_secs(1);
/// A directory that is younger can change again without its times showing it, on some disks.
const MIN_AGE: Duration = Duration::from_secs(2);

/// Covers the names in its directories, and the bytes and rights of the files that they lead to
/// directly. It need not see a change that is made through a link in another directory.
pub trait Watch: Send + Sync {
    /// Covers one more directory from now on, so call it before listing that.
    fn add(&mut self, _directory: &Path, _stat: &Stat) {}

    /// Whether nothing can have changed. Once it is `false`, it stays so.
    fn is_current(&self) -> bool;

    /// `false` if it has come to cover only names, so that each file needs a `stat`.
    fn covers_files(&self) -> bool {
        true
    }
}

/// Compares the `stat` of each directory of this host, which covers only names.
pub struct StatWatch {
    store: &'static dyn Store,
    /// Each local directory, with its `stat` from before it was listed, if that was old enough.
    local: Vec<(PathBuf, Option<Stat>)>,
    trust: Duration,
    /// When the last directory was added.
    renewed: Instant,
}

impl StatWatch {
    pub fn new(store: &'static dyn Store) -> Self {
        Self { store, local: Vec::new(), trust: LOCAL_TRUST, renewed: Instant::now() }
    }

    pub fn has_expired(&self) -> bool {
        self.renewed.elapsed() >= self.trust
    }
}

impl Watch for StatWatch {
    fn add(&mut self, directory: &Path, stat: &Stat) {
        let age = stat.stamp.and_then(|stamp| SystemTime::from(stamp.changed).elapsed().ok());
        let is_settled = age.is_some_and(|age| age >= MIN_AGE);
        match self.store.locality(directory, stat) {
            Locality::Local => self.local.push((directory.into(), is_settled.then_some(*stat))),
            Locality::Network => self.trust = NETWORK_TRUST,
        }
        self.renewed = Instant::now();
    }

    fn is_current(&self) -> bool {
        let is_unchanged = |(directory, before): &(PathBuf, Option<Stat>)| {
            before.is_some_and(|before| self.store.stat(&Caller::Daemon, directory) == Ok(before))
        };
        !self.has_expired() && self.local.iter().all(is_unchanged)
    }

    fn covers_files(&self) -> bool {
        false
    }
}
