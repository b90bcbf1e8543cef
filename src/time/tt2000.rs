//! TT2000, which counts leap seconds, to and from nanoseconds since 1970, which do not.

use super::leap::{Era, LeapTable, ORIGIN};
use super::units::{NAT, or_nat};
use crate::base::simd::vectorised;

pub const FILL: i64 = i64::MIN;
pub const PAD: i64 = i64::MIN + 1;
pub const ILLEGAL: i64 = i64::MIN + 3;

/// How many values are checked against one era at a time.
const RUN: usize = 64;

fn era_of(table: &LeapTable, value: i64) -> Option<&Era> {
    table.eras.iter().rev().find(|era| value >= era.first - era.shift)
}

pub struct Utc {
    /// Nanoseconds since 1970. In a leap second, the last one of the day.
    pub time: i128,
    /// How far a leap second has gone past `time`.
    pub excess: i64,
}

pub fn to_utc(table: &LeapTable, value: i64) -> Utc {
    if let Some(era) = era_of(table, value) {
        let time = i128::from(value) + i128::from(era.shift);
        let last = if era.last == i64::MAX { time } else { era.last.into() };
        return Utc { time: time.min(last), excess: (time - last).max(0) as i64 };
    }
    // Before 1972 the offset depends on the day that we seek. NASA's library guesses twice.
    let tai = i128::from(value) + i128::from(ORIGIN);
    let guess = tai - i128::from(table.offset_on(tai));
    Utc { time: tai - i128::from(table.offset_on(guess)), excess: 0 }
}

pub fn to_unix(table: &LeapTable, value: i64) -> i64 {
    if matches!(value, FILL | PAD | ILLEGAL) { NAT } else { or_nat(to_utc(table, value).time) }
}

pub fn from_unix(table: &LeapTable, time: i128) -> Option<i64> {
    let value = time - i128::from(ORIGIN) + i128::from(table.offset_on(time));
    i64::try_from(value).ok().filter(|value| !matches!(*value, FILL | PAD | ILLEGAL))
}

pub fn all_to_unix(table: &LeapTable, values: &mut [[u8; 8]]) {
    vectorised(
        #[inline(always)]
        || {
            for run in values.chunks_mut(RUN) {
                let added = match era_of(table, i64::from_le_bytes(run[0])) {
                    Some(era) => add(run, era.first - era.shift, era.last - era.shift, era.shift),
                    None => false,
                };
                if !added {
                    for value in run {
                        *value = to_unix(table, i64::from_le_bytes(*value)).to_le_bytes();
                    }
                }
            }
        },
    );
}

pub fn all_from_unix(table: &LeapTable, times: &mut [[u8; 8]]) -> Result<(), i64> {
    vectorised(
        #[inline(always)]
        || {
            for run in times.chunks_mut(RUN) {
                let first = i64::from_le_bytes(run[0]);
                let added = match table.eras.iter().rev().find(|era| first >= era.first) {
                    Some(era) => add(run, era.first, era.last, -era.shift),
                    None => false,
                };
                if !added {
                    for value in run {
                        let stored = match i64::from_le_bytes(*value) {
                            NAT => FILL,
                            time => from_unix(table, time.into()).ok_or(time)?,
                        };
                        *value = stored.to_le_bytes();
                    }
                }
            }
            Ok(())
        },
    )
}

/// Adds `shift` to the whole run if every value lies in `first..=last`. Neither loop branches.
#[inline(always)]
fn add(run: &mut [[u8; 8]], first: i64, last: i64, shift: i64) -> bool {
    let mut outside = false;
    for value in run.iter() {
        let value = i64::from_le_bytes(*value);
        outside |= (value < first) | (value > last);
    }
    if !outside {
        for value in run {
            *value = i64::from_le_bytes(*value).wrapping_add(shift).to_le_bytes();
        }
    }
    !outside
}
