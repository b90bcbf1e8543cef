//! What this process has asked of other hosts, for `cdffs status` and for progress.
//!
//! This is the only state here that is not owned by a `Network`. It has no lock, which a forked
//! child could find held.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub static REQUESTS: AtomicU64 = AtomicU64::new(0);
pub static BYTES: AtomicU64 = AtomicU64::new(0);
pub static RETRIES: AtomicU64 = AtomicU64::new(0);

pub struct Traffic {
    pub requests: u64,
    /// Of the replies' bodies.
    pub bytes: u64,
    pub retries: u64,
}

pub fn traffic() -> Traffic {
    let [requests, bytes, retries] = [&REQUESTS, &BYTES, &RETRIES].map(|it| it.load(Relaxed));
    Traffic { requests, bytes, retries }
}
