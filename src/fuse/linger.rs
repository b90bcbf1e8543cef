//! Keeps one thread awake for a moment after a reply, since requests come in bursts.
//!
//! A big read arrives a megabyte at a time, each only once the last is answered. Waking a halted
//! processor for each, above all in a virtual machine, costs a fifth of the whole read or more.

use std::os::fd::{AsFd, OwnedFd};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, poll};

/// Enough for a reader to fault in its next megabyte, and for the kernel to copy it. An idle mount
/// uses no processor time.
const PATIENCE: Duration = Duration::from_micros(600);

#[derive(Default)]
pub struct Linger {
    /// Where to watch for the next request, if the waiting thread is to take it.
    device: OnceLock<OwnedFd>,
    replies: AtomicU64,
    is_taken: AtomicBool,
}

impl Linger {
    /// With two processors, the waiting thread does better to leave requests alone. It then keeps
    /// one processor busy, so the kernel serves the reader on the other, where its buffer is warm.
    pub fn start(&self, device: impl AsFd) -> std::io::Result<()> {
        if std::thread::available_parallelism().map(usize::from).ok() != Some(2) {
            let device = device.as_fd().try_clone_to_owned()?;
            self.device.get_or_init(|| device);
        }
        Ok(())
    }

    /// Returns when there is a request to take, or replies have stopped. Any other thread that
    /// wants the processor has it.
    pub fn after_reply(&self) {
        let mut last = (self.replies.fetch_add(1, SeqCst) + 1, Instant::now());
        if self.is_taken.swap(true, SeqCst) {
            return;
        }
        let has_request = |device: &OwnedFd| {
            poll(&mut [PollFd::new(device.as_fd(), PollFlags::POLLIN)], 0u8) != Ok(0)
        };
        while last.1.elapsed() < PATIENCE && !self.device.get().is_some_and(has_request) {
            std::thread::yield_now();
            let replies = self.replies.load(SeqCst);
            if replies != last.0 {
                last = (replies, Instant::now());
            }
        }
        self.is_taken.store(false, SeqCst);
    }
}
