//! Lends work to the threads of a pool, without waiting for those that come too late.
//!
//! A rayon scope waits until each of its jobs has run. That costs a short read a thread's waking,
//! and ties any read to whatever the pool's threads are waiting for.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::RwLock;
use rayon::{ThreadPool, Yield};

/// How long a thread waits for another before it sleeps. Waking it costs as much as inflating a
/// small block, which is all that a helper does in a loop over small files.
const STAY_AWAKE: Duration = Duration::from_micros(250);

type Work<'a> = &'a (dyn Fn() + Sync);

/// A helper works under the read lock, so dropping this waits for those at work, and no others.
struct Loan(Arc<RwLock<Option<Work<'static>>>>);

impl Drop for Loan {
    fn drop(&mut self) {
        let start = Instant::now();
        while self.0.is_locked() && start.elapsed() < STAY_AWAKE {
            std::thread::yield_now();
        }
        *self.0.write() = None;
    }
}

/// Calls `work` on this thread, and meanwhile on up to `count` threads of the pool.
pub fn with_helpers(pool: &ThreadPool, count: usize, work: Work) {
    // SAFETY: only the lifetime changes. Helpers reach `work` only under the loan's read lock, and
    // the loan is emptied under the write lock before this function returns or unwinds.
    let lent = unsafe { std::mem::transmute::<Work, Work<'static>>(work) };
    let loan = Loan(Arc::new(RwLock::new(Some(lent))));
    for number in 0..count {
        let shared = loan.0.clone();
        pool.spawn_fifo(move || {
            shared.read().iter().for_each(|work| work());
            if number == 0 {
                await_more_work();
            }
        });
    }
    work();
}

/// Does the pool's jobs on this one of its threads, until they come too seldom.
fn await_more_work() {
    thread_local!(static IS_WAITING: Cell<bool> = const { Cell::new(false) });
    if IS_WAITING.replace(true) {
        return;
    }
    let mut idle_since = Instant::now();
    while idle_since.elapsed() < STAY_AWAKE {
        match rayon::yield_now() {
            Some(Yield::Executed) => idle_since = Instant::now(),
            _ => std::thread::yield_now(),
        }
    }
    IS_WAITING.set(false);
}
