//! The host that this process runs on: who we are, and who else is still running.

use std::os::unix::fs::MetadataExt;
use std::sync::LazyLock;
use std::time::SystemTime;

use nix::errno::Errno;
use nix::sys::signal::kill;
use nix::unistd::Pid;
use xxhash_rust::xxh3::xxh3_64;

use crate::base::process;

/// Tells one process from all others, on any host and at any time.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ProcessId {
    pub host_name: String,
    /// A hash of /etc/machine-id, since hosts can share a name.
    pub machine: u64,
    /// New at each boot.
    pub boot: u64,
    /// The namespaces in which `pid` and `started` have their meaning.
    pub pid_namespace: u64,
    pub time_namespace: u64,
    pub pid: u32,
    /// In clock ticks since the boot.
    pub started: u64,
}

pub trait Host: Send + Sync {
    fn own_process(&self) -> &ProcessId;

    fn boot_time(&self) -> Option<SystemTime>;

    /// Of a process of our own boot and namespaces. In doubt, it is running.
    fn is_running(&self, process: &ProcessId) -> bool;
}

pub struct ThisHost;

static OWN_PROCESS: LazyLock<ProcessId> = LazyLock::new(|| {
    let hash_of = |path| std::fs::read(path).map(|text| xxh3_64(&text));
    let namespace = |path| std::fs::metadata(path).map_or(0, |link| link.ino());
    let pid = std::process::id();
    // Where /proc is missing or shows another namespace, we share our boot with nobody.
    let has_own_proc = std::fs::read_link("/proc/self").is_ok_and(|to| *to == *pid.to_string());
    let boot = hash_of("/proc/sys/kernel/random/boot_id").ok().filter(|_| has_own_proc);
    let host_name = std::fs::read("/proc/sys/kernel/hostname").unwrap_or_default();
    ProcessId {
        host_name: String::from_utf8_lossy(host_name.trim_ascii_end()).into(),
        machine: hash_of("/etc/machine-id").unwrap_or(0),
        boot: boot.unwrap_or_else(|| getrandom::u64().unwrap_or(0)),
        pid_namespace: namespace("/proc/self/ns/pid"),
        time_namespace: namespace("/proc/self/ns/time"),
        pid,
        started: process::stat(pid).map_or(0, |stat| stat.starttime),
    }
});

impl Host for ThisHost {
    fn own_process(&self) -> &ProcessId {
        &OWN_PROCESS
    }

    fn boot_time(&self) -> Option<SystemTime> {
        let seconds = procfs::boot_time_secs().ok()?;
        SystemTime::UNIX_EPOCH.checked_add(std::time::Duration::from_secs(seconds))
    }

    fn is_running(&self, process: &ProcessId) -> bool {
        let Ok(pid @ 1..) = i32::try_from(process.pid) else { return false };
        let Some(stat) = process::stat(process.pid) else {
            // /proc can hide the processes of other users.
            return kill(Pid::from_raw(pid), None) != Err(Errno::ESRCH);
        };
        // The first thread is a zombie while the others may still be writing.
        let has_ended = matches!(stat.state, 'Z' | 'X') && stat.num_threads <= 1;
        stat.starttime == process.started && !has_ended
    }
}

#[cfg(test)]
mod tests {
    use std::process::{Command, Stdio};

    use nix::sys::wait::{Id, WaitPidFlag, waitid};

    use super::*;

    #[test]
    fn a_process_runs_until_it_is_a_zombie_and_is_not_mistaken_for_the_next_with_its_number() {
        let mut child = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
        let started = process::stat(child.id()).unwrap().starttime;
        let process = ProcessId { pid: child.id(), started, ..ThisHost.own_process().clone() };
        assert!(ThisHost.is_running(&process));
        assert!(!ThisHost.is_running(&ProcessId { started: started - 1, ..process.clone() }));
        child.kill().unwrap();
        let pid = Id::Pid(Pid::from_raw(child.id() as i32));
        waitid(pid, WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT).unwrap();
        assert!(!ThisHost.is_running(&process));
        child.wait().unwrap();
        assert!(!ThisHost.is_running(&process));
    }
}
