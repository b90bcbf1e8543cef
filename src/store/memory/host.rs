//! The hosts and processes that share a disk in memory.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;

use crate::edit::store::{Host, ProcessId};

/// A host, as one of its processes sees it.
pub struct MemoryHost {
    own: ProcessId,
    boot_time: SystemTime,
    pub is_alive: Arc<AtomicBool>,
    /// Whether each process of this boot is alive, by its number.
    processes: Arc<Mutex<Vec<Arc<AtomicBool>>>>,
}

fn serial() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, SeqCst)
}

impl MemoryHost {
    /// One that has been up for long.
    pub fn new() -> Self {
        let machine = serial();
        let host_name = format!("node{machine}");
        let own = ProcessId { host_name, machine, boot: serial(), ..ProcessId::default() };
        Self::start(own, SystemTime::UNIX_EPOCH, Arc::default())
    }

    pub fn another_process(&self) -> Self {
        Self::start(self.own.clone(), self.boot_time, self.processes.clone())
    }

    /// One that has the same name and machine id, and has been up for long.
    pub fn twin(&self) -> Self {
        let own = ProcessId { boot: serial(), ..self.own.clone() };
        Self::start(own, SystemTime::UNIX_EPOCH, Arc::default())
    }

    pub fn rebooted(&self) -> Self {
        Self { boot_time: SystemTime::now() + Duration::from_secs(60), ..self.twin() }
    }

    fn start(
        mut own: ProcessId,
        boot_time: SystemTime,
        processes: Arc<Mutex<Vec<Arc<AtomicBool>>>>,
    ) -> Self {
        let is_alive = Arc::new(AtomicBool::new(true));
        let mut table = processes.lock();
        own.pid = table.len() as u32;
        table.push(is_alive.clone());
        drop(table);
        Self { own, boot_time, is_alive, processes }
    }
}

impl Host for MemoryHost {
    fn own_process(&self) -> &ProcessId {
        &self.own
    }

    fn boot_time(&self) -> Option<SystemTime> {
        Some(self.boot_time)
    }

    fn is_running(&self, process: &ProcessId) -> bool {
        self.processes.lock()[process.pid as usize].load(SeqCst)
    }
}
