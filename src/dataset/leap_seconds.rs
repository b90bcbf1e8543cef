//! Whether a file's writer and our table agree on the leap seconds that matter to its times.

use std::sync::Arc;

use crate::base::{Context, Result};
use crate::cdf::{DataType, Header};
use crate::file::{Snapshot, StoredVariable};
use crate::store::Caller;
use crate::time::leap;

/// How much of the end of a time variable is looked at. Times ascend, but may end with fill.
const TAIL_BYTES: u64 = 32 << 10;
/// No YYYYMMDD of a leap second is as big.
const NO_DATE: i32 = 30_000_000;

/// Why the TT2000 times among the variables with these numbers may be a second off. Values are
/// read only if the writer's table was older than ours. `header` may be the version's outline.
pub fn leap_second_warning(
    caller: &Caller,
    snapshot: &Arc<Snapshot>,
    header: &Header,
    numbers: impl IntoIterator<Item = usize>,
) -> Result<Option<String>> {
    let (theirs, ours) = (header.leap_date, leap::table().last_date);
    if (ours + 1..NO_DATE).contains(&theirs) {
        return Ok(Some(format!(
            "the file knows a leap second of {theirs}, and our table ends at {ours}, so later \
             times may be a second off; name a newer table in CDF_LEAPSECONDSTABLE"
        )));
    }
    let Some(unknown) = leap::table().first_after(theirs) else { return Ok(None) };
    for number in numbers {
        if header.variables[number].ty != DataType::Tt2000 {
            continue;
        }
        // Whoever reads a damaged variable learns of it.
        let latest = latest_time(caller, &snapshot.variable(header, number)).catch_damage()?;
        if latest.is_ok_and(|latest| latest >= Some(unknown.tt2000)) {
            let date = unknown.date;
            return Ok(Some(format!(
                "its times go past the leap second of {date}, and its writer knew none after \
                 {theirs}, so the later ones may be a second off"
            )));
        }
    }
    Ok(None)
}

/// The latest of a TT2000 variable's last values. Fill and pad lie before any time.
fn latest_time(caller: &Caller, variable: &StoredVariable) -> Result<Option<i64>> {
    let size = variable.storage.size();
    let tail = variable.open(caller)?.to_vec(size.saturating_sub(TAIL_BYTES)..size)?;
    Ok(tail.as_chunks().0.iter().copied().map(i64::from_le_bytes).max())
}
