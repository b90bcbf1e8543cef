//! Lends work to the threads of a pool, without waiting for those that come too late.
//!
//! A rayon scope waits until each of its jobs has run. That costs a short read a thread's waking,
//! and ties any read to whatever the pool's threads are waiting for.
#![allow(unsafe_code)]

use std::sync::Arc;

use parking_lot::RwLock;
use rayon::ThreadPool;

type Work<'a> = &'a (dyn Fn() + Sync);

/// A helper works under the read lock, so dropping this waits for those at work, and no others.
struct Loan(Arc<RwLock<Option<Work<'static>>>>);

impl Drop for Loan {
    fn drop(&mut self) {
        *self.0.write() = None;
    }
}

/// Calls `work` on this thread, and meanwhile on up to `count` threads of the pool.
pub fn with_helpers(pool: &ThreadPool, count: usize, work: Work) {
    // SAFETY: only the lifetime changes. Helpers reach `work` only under the loan's read lock, and
    // the loan is emptied under the write lock before this function returns or unwinds.
    let lent = unsafe { std::mem::transmute::<Work, Work<'static>>(work) };
    let loan = Loan(Arc::new(RwLock::new(Some(lent))));
    for _ in 0..count {
        let shared = loan.0.clone();
        pool.spawn_fifo(move || shared.read().iter().for_each(|work| work()));
    }
    work();
}
