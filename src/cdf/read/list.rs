//! Follows the linked lists of descriptors.
//!
//! A list that breaks keeps what came before the break, and the cause is noted as damage.

use foldhash::{HashSet, HashSetExt};

use crate::base::{Result, ensure};
use crate::cdf::FormatVersion;
use crate::cdf::header::List;
use crate::cdf::record::FileOffset;

/// How many causes of damage are kept for one file.
const MAX_CAUSES: usize = 100;

/// Visits each record. `visit` returns the link to the next.
pub fn walk(
    list: List,
    version: FormatVersion,
    mut visit: impl FnMut(FileOffset) -> Result<FileOffset>,
) -> Result<()> {
    let List { head, count } = list;
    ensure!(count >= 0, Damaged, "their number is {count}");
    let mut visited = HashSet::with_capacity(list.likely_length());
    let mut at = head;
    // The count decides, since version 2.0 leaves the last link undefined.
    for done in 0..count {
        ensure!(at != FileOffset::NONE, Damaged, "the list ends after {done} of {count}");
        ensure!(visited.insert(at), Damaged, "the list loops back to {at}");
        at = visit(at)?;
    }
    let loops = version >= FormatVersion::DEFINED_ENDS && visited.contains(&at);
    ensure!(!loops, Damaged, "the list loops back to {at}");
    Ok(())
}

/// Notes damage among `causes`, and passes other errors on.
pub fn tolerate<T>(result: Result<T>, causes: &mut Vec<String>) -> Result<Option<T>> {
    match result {
        Err(error) if error.is_damage() => {
            if causes.len() < MAX_CAUSES {
                causes.push(error.message);
            }
            Ok(None)
        }
        other => other.map(Some),
    }
}

pub fn check_count(count: i64, max: usize, what: &str) -> Result<()> {
    ensure!(count <= max as i64, Damaged, "{count} {what} are past the limit of {max}");
    Ok(())
}
