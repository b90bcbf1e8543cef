//! Work that is done on several threads, and whose results are used in order.

use std::collections::VecDeque;
use std::iter::from_fn;
use std::sync::mpsc::{SyncSender, channel, sync_channel};
use std::thread;

use parking_lot::Mutex;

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
        let (to_do, queue) = channel::<(&T, SyncSender<R>)>();
        let queue = Mutex::new(queue);
        let next = || queue.lock().recv().ok();
        let serve = || from_fn(next).for_each(|(job, sender)| drop(sender.send(work(job))));
        // Not rayon's scope: a decoding thread would run other jobs while it waits for that.
        thread::scope(|scope| {
            let to_do = to_do;
            let start = |_: &usize| thread::Builder::new().spawn_scoped(scope, serve).is_ok();
            if threads < 2 || (0..threads).take_while(start).count() == 0 {
                return jobs.iter().try_for_each(|job| take(job, work(job)));
            }
            let mut started = jobs.iter().map(|job| {
                let (sender, result) = sync_channel(1);
                to_do.send((job, sender)).expect("the queue outlives the scope");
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
