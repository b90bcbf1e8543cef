//! Lends work to the threads of a pool, without waiting for those that come too late.
//!
//! A rayon scope waits until each of its jobs has run. That costs a short read a thread's waking,
//! and ties any read to whatever the pool's threads are waiting for. It also has a waiting thread
//! run other jobs, which may need the very piece that this thread is making. Here a thread of the
//! pool takes a job only when it has no other.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::RwLock;
use rayon::{ThreadPool, Yield};

/// How long a thread waits for another before it sleeps. Waking it costs as much as inflating a
/// small block, which is all that a helper does in a loop over small files.
const STAY_AWAKE: Duration = Duration::from_micros(250);

const POLL_INTERVAL: Duration = Duration::from_millis(50);

type Work<'a> = &'a (dyn Fn() + Sync);

/// A helper works under the read lock, so dropping this waits for those at work, and no others.
struct Loan(Arc<RwLock<Option<Work<'static>>>>);

impl Drop for Loan {
    fn drop(&mut self) {
        *self.0.write() = None;
    }
}

/// Calls `work` on up to `count` threads of the pool. Meanwhile it calls `own_share` on this one,
/// and then again now and then, for as long as a helper is at work.
pub fn with_helpers(pool: &ThreadPool, count: usize, work: Work, own_share: impl Fn()) {
    // SAFETY: only the lifetime changes. Helpers reach `work` only under the loan's read lock, and
    // the loan is emptied under the write lock before this function returns or unwinds.
    let lent = unsafe { std::mem::transmute::<Work, Work<'static>>(work) };
    let loan = Loan(Arc::new(RwLock::new(Some(lent))));
    for number in 0..count {
        let shared = loan.0.clone();
        pool.spawn_fifo(move || {
            if let Some(Some(work)) = shared.try_read().as_deref() {
                work();
            }
            if number == 0 {
                await_more_work();
            }
        });
    }
    own_share();
    let start = Instant::now();
    while loan.0.is_locked() && start.elapsed() < STAY_AWAKE {
        std::thread::yield_now();
    }
    while loan.0.try_write_for(POLL_INTERVAL).is_none() {
        own_share();
    }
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
