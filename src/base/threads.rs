//! Thread pools that belong to one task.

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

/// Threads for one save or one merge. They inherit the file system identity of the thread that
/// makes them, and a source that hangs them holds up nobody else.
pub struct Team(Option<ThreadPool>);

impl Team {
    pub fn new(threads: usize, jobs: usize) -> Self {
        let pool = ThreadPoolBuilder::new().num_threads(threads.min(jobs));
        Self((threads.min(jobs) > 1).then(|| pool.build().ok()).flatten())
    }

    /// Does each job, and returns the results in order.
    pub fn map<T: Sync, R: Send>(&self, jobs: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
        match &self.0 {
            Some(pool) => pool.install(|| jobs.par_iter().with_max_len(1).map(&work).collect()),
            None => jobs.iter().map(work).collect(),
        }
    }
}
