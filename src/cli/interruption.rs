//! Removes an unfinished file when Ctrl-C or a `kill` ends the command.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use nix::sys::signal::{SigSet, Signal, raise};
use parking_lot::Mutex;

use crate::base::Result;

pub struct Interruption {
    unfinished: Arc<Mutex<Option<PathBuf>>>,
}

impl Interruption {
    /// Call this before any thread is started, since each must leave the signals to ours.
    pub fn catch() -> Result<Self> {
        // What `nohup` has set to be ignored stays ignored.
        let ignored = ignored_signals().unwrap_or(0);
        let signals = [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP].into_iter();
        let signals: SigSet =
            signals.filter(|&signal| ignored >> (signal as u32 - 1) & 1 == 0).collect();
        signals.thread_block()?;
        let unfinished = Arc::new(Mutex::new(None::<PathBuf>));
        let interruption = Self { unfinished: unfinished.clone() };
        std::thread::Builder::new().spawn(move || {
            let signal = signals.wait()?;
            // The lock stays taken, so that no other file is begun.
            let unfinished = unfinished.lock();
            if let Some(path) = &*unfinished {
                remove(path);
            }
            signals.thread_unblock()?;
            raise(signal)
        })?;
        Ok(interruption)
    }

    /// Begins a file or a directory, which is removed if a signal comes before the next is begun.
    pub fn begin<T>(
        &self,
        create: impl FnOnce() -> Result<T>,
        path_of: impl FnOnce(&T) -> &Path,
    ) -> Result<T> {
        let mut unfinished = self.unfinished.lock();
        let new = create()?;
        *unfinished = Some(path_of(&new).into());
        Ok(new)
    }
}

/// A mask with a bit for each signal. `None` without /proc.
fn ignored_signals() -> Option<u64> {
    let status = std::fs::read("/proc/self/status").ok()?;
    let status = String::from_utf8_lossy(&status);
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"))?;
    u64::from_str_radix(mask.trim(), 16).ok()
}

/// A directory that is still being written to may take several tries.
fn remove(path: &Path) {
    let _ = std::fs::remove_file(path);
    let _ = (0..100).find(|_| std::fs::remove_dir_all(path).is_ok() || !path.exists());
}
