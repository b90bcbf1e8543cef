//! Reading into the caller's buffers, on all cores.

use crate::base::{Result, ensure};
use crate::cache::{Cache, ContentRef};
use crate::dataset::{Values, Variable};

/// The most that a thread takes on at a time. It is a huge page, so that few are faulted in by two.
const MAX_TASK: u64 = 2 << 20;
/// Less than this is read sooner than another thread wakes.
const MIN_TASK: u64 = 128 << 10;
const TASKS_PER_THREAD: u64 = 4;

/// A buffer, and the bytes that it is for.
pub struct Destination<'a> {
    pub values: &'a Values,
    pub at: u64,
    pub out: &'a mut [u8],
}

enum Task<'a> {
    /// Opening a small variable is much of its cost, so that is shared out too.
    Whole(Destination<'a>),
    Part(ContentRef, u64, &'a mut [u8]),
}

/// Fills `out` with a variable's values from the record `first` on, as its `.bin` has them.
pub fn read_records(variable: &Variable, first: u64, out: &mut [u8]) -> Result<()> {
    let (values, at) = (&variable.values, first.saturating_mul(variable.record_bytes()));
    read_all(&values.cache, vec![Destination { values, at, out }])
}

/// Fills several buffers side by side. Each thread gets whole blocks, so none is inflated twice.
pub fn read_all(cache: &Cache, destinations: Vec<Destination>) -> Result<()> {
    let mut tasks = Vec::new();
    for destination in destinations {
        let size = destination.out.len() as u64;
        if size <= 2 * MIN_TASK {
            tasks.push(Task::Whole(destination));
        } else {
            let step = size / (TASKS_PER_THREAD * cache.threads() as u64);
            destination.split_into(step.clamp(MIN_TASK, MAX_TASK), &mut tasks)?;
        }
    }
    cache.in_parallel(tasks, |task| match task {
        Task::Whole(destination) => destination.open()?.copy(destination.at, destination.out),
        Task::Part(content, at, out) => content.copy(at, out),
    })
}

impl<'a> Destination<'a> {
    fn open(&self) -> Result<ContentRef> {
        let content = self.values.open()?;
        let end = self.at.saturating_add(self.out.len() as u64);
        ensure!(end <= content.size(), Invalid, "there are only {} bytes", content.size());
        Ok(content)
    }

    fn split_into(self, step: u64, tasks: &mut Vec<Task<'a>>) -> Result<()> {
        let content = self.open()?;
        let Self { mut at, mut out, .. } = self;
        let end = at + out.len() as u64;
        while at < end {
            let next = if at + step < end { content.edge_from(at + step).min(end) } else { end };
            let part = out.split_off_mut(..(next - at) as usize).expect("it lies before the end");
            tasks.push(Task::Part(content.clone(), at, part));
            at = next;
        }
        Ok(())
    }
}
