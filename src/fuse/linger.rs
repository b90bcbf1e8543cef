//! Keeps one thread awake for a moment after a reply, since requests come in bursts.
//!
//! A big read arrives a megabyte at a time, each only once the last is answered. Waking a halted
//! processor for each, above all in a virtual machine, costs about a fifth of the whole read.

use std::os::fd::{AsFd, OwnedFd};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, poll};

/// Enough for a reader to fault in its next megabyte. An idle mount uses no processor time.
const PATIENCE: Duration = Duration::from_micros(200);

#[derive(Default)]
pub struct Linger {
    pub device: OnceLock<OwnedFd>,
    is_taken: AtomicBool,
}

impl Linger {
    /// Returns when a request is waiting, or soon. Any other thread that wants the processor has it.
    pub fn for_next_request(&self) {
        let Some(device) = self.device.get() else { return };
        if self.is_taken.swap(true, SeqCst) {
            return;
        }
        let start = Instant::now();
        let is_quiet = || poll(&mut [PollFd::new(device.as_fd(), PollFlags::POLLIN)], 0u8) == Ok(0);
        while start.elapsed() < PATIENCE && is_quiet() {
            std::thread::yield_now();
        }
        self.is_taken.store(false, SeqCst);
    }
}
