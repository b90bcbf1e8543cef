//! Reading into the caller's buffers, on all cores.

use crate::base::{Result, ensure};
use crate::cache::{Cache, ContentRef};
use crate::dataset::{Values, Variable};

/// The most that a thread takes on at a time. It is a huge page, so that few are faulted in by two.
const MAX_TASK: u64 = 2 << 20;
/// Less than this is read sooner than another thread wakes.
const MIN_TASK: u64 = 128 << 10;
/// The same for blocks that must be inflated.
const MIN_BLOCKS_TASK: u64 = 16 << 10;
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
    let max_whole = if destinations.len() == 1 { MIN_BLOCKS_TASK } else { MIN_TASK };
    for destination in destinations {
        if destination.out.len() as u64 <= 2 * max_whole {
            tasks.push(Task::Whole(destination));
        } else {
            destination.split_into(TASKS_PER_THREAD * cache.threads() as u64, &mut tasks)?;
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

    fn split_into(self, count: u64, tasks: &mut Vec<Task<'a>>) -> Result<()> {
        let content = self.open()?;
        let Self { mut at, mut out, .. } = self;
        let end = at + out.len() as u64;
        let has_blocks = content.edge_from(at + 1) - at >= MIN_BLOCKS_TASK;
        let min_task = if has_blocks { MIN_BLOCKS_TASK } else { MIN_TASK };
        let step = (out.len() as u64 / count).clamp(min_task, MAX_TASK);
        while at < end {
            let is_last = at + step + min_task > end;
            let next = if is_last { end } else { content.edge_from(at + step).min(end) };
            let part = out.split_off_mut(..(next - at) as usize).expect("it lies before the end");
            tasks.push(Task::Part(content.clone(), at, part));
            at = next;
        }
        Ok(())
    }
}
