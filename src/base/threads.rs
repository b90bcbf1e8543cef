//! Work that is done on several threads, and whose results are used in order.

use std::collections::VecDeque;
use std::sync::mpsc::sync_channel;

use rayon::ThreadPoolBuilder;

use super::error::Result;
use super::interrupt;

pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// Threads for one save, merge or check. They are its own, so that a source that hangs them holds
/// up nobody else.
pub struct Parallel {
    pub threads: usize,
    /// The most results that may be made, or wait to be taken, at a time.
    pub ahead: usize,
}

impl Parallel {
    /// Hands each job's result to `take` on this thread, in order, while later jobs go on.
    pub fn each<T: Sync, R: Send>(
        &self,
        jobs: &[T],
        work: impl Fn(&T) -> R + Sync,
        mut take: impl FnMut(&T, R) -> Result<()>,
    ) -> Result<()> {
        let mut take = |job, result| interrupt::check().and_then(|()| take(job, result));
        let threads = self.threads.min(self.ahead).min(jobs.len());
        let pool = (threads > 1).then(|| ThreadPoolBuilder::new().num_threads(threads).build());
        let Some(Ok(pool)) = pool else {
            return jobs.iter().try_for_each(|job| take(job, work(job)));
        };
        pool.in_place_scope_fifo(|scope| {
            let mut started = jobs.iter().map(|job| {
                let ((sender, result), work) = (sync_channel(1), &work);
                scope.spawn_fifo(move |_| drop(sender.send(work(job))));
                (job, result)
            });
            let mut running: VecDeque<_> = started.by_ref().take(self.ahead).collect();
            while let Some((job, result)) = running.pop_front() {
                take(job, result.recv().expect("no job panics"))?;
                running.extend(started.next());
            }
            Ok(())
        })
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

    use super::*;
    use crate::base::ensure;

    #[test]
    fn results_come_in_order_and_an_error_ends_the_work() {
        let (jobs, done, mut taken) = (Vec::from_iter(0..500), AtomicUsize::new(0), Vec::new());
        let square = |job: &u64| {
            done.fetch_add(1, SeqCst);
            job * job
        };
        let result = Parallel { threads: 4, ahead: 8 }.each(&jobs, square, |&job, square| {
            ensure!(job < 100, Invalid, "job {job}");
            taken.push(square);
            Ok(())
        });
        assert_eq!(result.unwrap_err().message, "job 100");
        assert_eq!(taken, Vec::from_iter((0..100).map(|job| job * job)));
        assert_eq!(done.into_inner(), 100 + 8);
    }
}
