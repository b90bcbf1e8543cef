//! Who wrote a journal, and what proves that they have stopped. From another host, a pause looks
//! the same as death, so no length of time does.

use std::collections::BTreeSet;
use std::time::SystemTime;

use parking_lot::Mutex;

use super::site::Site;
use crate::base::{Result, error};
use crate::cdf::envelope::Magic;
use crate::edit::store::{Host, LockScope, ProcessId};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct JournalWriter {
    pub process: ProcessId,
    /// Who could see its lock on the CDF.
    pub lock_scope: LockScope,
    /// In seconds since 1970, by its own clock.
    pub began: u64,
}

/// What `check --force` lets us take over, where nothing here shows that its writer has ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Force {
    #[default]
    No,
    Journal,
    /// On NFS 3, a dead host keeps the CDF's lock until it boots again.
    JournalAndLock,
}

enum Activity {
    Running,
    Ended,
    Unknown,
}

/// The marks that this process is working under: one for each `ExclusiveFile`.
pub(super) static IN_PROGRESS: Mutex<BTreeSet<Magic>> = Mutex::new(BTreeSet::new());

fn seconds_of(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH).map_or(0, |since| since.as_secs())
}

impl JournalWriter {
    pub fn this_process(cdf: Site) -> Self {
        Self {
            process: cdf.store.host().own_process().clone(),
            lock_scope: cdf.store.lock_scope(cdf.path),
            began: seconds_of(SystemTime::now()),
        }
    }

    /// Whether our lock on the CDF could not have been taken while this writer held its own.
    pub fn shares_locks_with_us(&self, cdf: Site) -> bool {
        self.lock_scope == LockScope::AllHosts
            && cdf.store.lock_scope(cdf.path) == LockScope::AllHosts
    }

    /// Fails unless the work under this mark has ended. The caller has the CDF's lock, unless
    /// `force` takes that over too.
    pub fn check_ended(&self, mark: &Magic, cdf: Site, force: Force) -> Result<()> {
        if force != Force::JournalAndLock && self.shares_locks_with_us(cdf) {
            return Ok(());
        }
        let ProcessId { host_name, pid, .. } = &self.process;
        match (self.activity(mark, cdf.store.host()), force) {
            (Activity::Running, _) => Err(error!(
                Busy,
                "process {pid} on this host, {host_name}, has not finished saving it. If that \
                 process is stuck, end it; `cdffs check --force` cannot take its place"
            )),
            (Activity::Unknown, Force::No) => Err(error!(
                Busy,
                "process {pid} on the host {host_name} is saving it, or was interrupted, and its \
                 lock cannot be seen from here. Run `cdffs check` on the file there or, once you \
                 are sure that the process has ended, `cdffs check --force` here"
            )),
            (Activity::Ended | Activity::Unknown, _) => Ok(()),
        }
    }

    fn activity(&self, mark: &Magic, host: &dyn Host) -> Activity {
        let (theirs, ours) = (&self.process, host.own_process());
        if theirs.host_name != ours.host_name || theirs.machine != ours.machine {
            return Activity::Unknown;
        }
        if theirs.boot != ours.boot {
            // A clone of this host has its name and id, but can write while we are up.
            let predates_boot = host.boot_time().is_some_and(|boot| self.began < seconds_of(boot));
            return if predates_boot { Activity::Ended } else { Activity::Unknown };
        }
        if theirs.pid_namespace != ours.pid_namespace
            || theirs.time_namespace != ours.time_namespace
        {
            return Activity::Unknown;
        }
        let is_running = match theirs == ours {
            true => IN_PROGRESS.lock().contains(mark),
            false => host.is_running(theirs),
        };
        if is_running { Activity::Running } else { Activity::Ended }
    }
}
