//! What this process has asked of other hosts, for `cdffs status` and for progress.
//!
//! This is the only state here that is not owned by a `Network`. It has no lock, which a forked
//! child could find held.

use std::sync::atomic::AtomicU64;

pub static REQUESTS: AtomicU64 = AtomicU64::new(0);
/// Of the replies' bodies.
pub static BYTES: AtomicU64 = AtomicU64::new(0);
pub static RETRIES: AtomicU64 = AtomicU64::new(0);
