//! Reading into the caller's buffer, on all cores.

use crate::base::{Result, ensure};
use crate::cache::{Cache, ContentRef};
use crate::dataset::Variable;

/// What one thread takes on at a time. It is a huge page, so that few are faulted in by two.
const TASK_BYTES: u64 = 2 << 20;

/// Fills `out` with a variable's values from the record `first` on, as its `.bin` has them.
pub fn read_records(variable: &Variable, first: u64, out: &mut [u8]) -> Result<()> {
    let at = first.saturating_mul(variable.record_bytes());
    read_bytes(&variable.values.cache, &variable.values.open()?, at, out)
}

/// Fills `out` from any content. Each thread gets whole blocks, so none is inflated twice.
pub fn read_bytes(
    cache: &Cache,
    content: &ContentRef,
    mut at: u64,
    mut out: &mut [u8],
) -> Result<()> {
    let end = at.saturating_add(out.len() as u64);
    ensure!(end <= content.size(), Invalid, "there are only {} bytes", content.size());
    let mut tasks = Vec::new();
    while at < end {
        let next =
            if at + TASK_BYTES < end { content.edge_from(at + TASK_BYTES).min(end) } else { end };
        tasks
            .push((at, out.split_off_mut(..(next - at) as usize).expect("it lies before the end")));
        at = next;
    }
    cache.in_parallel(tasks, |(at, out)| content.copy(at, out))
}
