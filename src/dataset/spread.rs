//! Work of a view that is spread over the cores, because a small result stands for a huge input.
//!
//! A thread that spreads work waits for the pool's threads. So it must not hold the claim on a
//! cached value that those may be waiting for, and must not be one of them.

use std::sync::Arc;

use crate::base::{Id, Result};
use crate::cache::{Cache, Weigh};

/// Does the tasks on all cores, unless this thread is in a pool, which is using them already.
pub fn spread<T: Send>(
    cache: &Cache,
    tasks: Vec<T>,
    work: impl Fn(T) -> Result<()> + Sync,
) -> Result<()> {
    match rayon::current_thread_index() {
        Some(_) => tasks.into_iter().try_for_each(work),
        None => cache.in_parallel(tasks, work),
    }
}

/// A cached value whose making may [`spread`]. Threads that ask at once may each make it.
pub fn worked_out<T: Weigh>(
    cache: &Cache,
    id: Id,
    make: impl FnOnce() -> Result<T>,
) -> Result<Arc<T>> {
    match cache.metadata.get(id) {
        Some(known) => Ok(known),
        None => Ok(cache.metadata.insert(id, make()?)),
    }
}
