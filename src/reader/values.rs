//! Reading into the caller's buffers, on all cores.

use crate::base::{Result, ensure};
use crate::cache::{Cache, ContentRef};
use crate::dataset::{Values, Variable};

/// What one thread takes on at a time. It is a huge page, so that few are faulted in by two.
const TASK_BYTES: u64 = 2 << 20;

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
        if destination.out.len() as u64 <= TASK_BYTES {
            tasks.push(Task::Whole(destination));
        } else {
            destination.split_into(&mut tasks)?;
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

    fn split_into(self, tasks: &mut Vec<Task<'a>>) -> Result<()> {
        let content = self.open()?;
        let Self { mut at, mut out, .. } = self;
        let end = at + out.len() as u64;
        while at < end {
            let next = if at + TASK_BYTES < end {
                content.edge_from(at + TASK_BYTES).min(end)
            } else {
                end
            };
            let part = out.split_off_mut(..(next - at) as usize).expect("it lies before the end");
            tasks.push(Task::Part(content.clone(), at, part));
            at = next;
        }
        Ok(())
    }
}
