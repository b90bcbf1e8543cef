//! The time types that are doubles: CDF_EPOCH, CDF_EPOCH16 and THEMIS's Unix seconds.

use std::ops::Range;

use super::units::{NAT, SECOND, or_nat};
use crate::base::simd::vectorised;

pub const FILL: f64 = -1e31;
const YEAR_0_TO_1970: i64 = 62_167_219_200;
/// Seconds since the year 0 that these types hold: up to the end of 9999.
pub const SECONDS: Range<i64> = 0..315_569_520_000;
/// The year 0, in nanoseconds since 1970.
pub const ORIGIN: i128 = -(YEAR_0_TO_1970 as i128) * SECOND as i128;

/// The exact floor of `value * scale`, for a product far inside an i128.
pub fn floor_product(value: f64, scale: u32) -> Option<i128> {
    if value.is_nan() || value.abs() >= 2f64.powi(52) {
        return None;
    }
    let bits = value.to_bits();
    let exponent = (bits >> 52 & 0x7ff) as u32;
    let mantissa = i128::from(bits & ((1 << 52) - 1)) | i128::from(exponent > 0) << 52;
    let product = mantissa * i128::from(scale) * if value < 0.0 { -1 } else { 1 };
    Some(product >> (1075 - exponent.max(1)).min(127))
}

/// The plain form of [`all_to_unix`].
#[cfg(test)]
pub fn to_unix(milliseconds: f64) -> i64 {
    floor_product(milliseconds, 1_000_000).map_or(NAT, |time| or_nat(time + ORIGIN))
}

/// Wherever datetime64 reaches, a CDF_EPOCH is a whole number of ticks of 2^-7 ms. Adding
/// 1.5 * 2^45 leaves that number in the low bits of the double, and a tick is 7812.5 ns.
pub fn all_to_unix(values: &mut [[u8; 8]]) {
    const MAGIC: f64 = (3u64 << 44) as f64;
    const REACH: f64 = (i64::MAX as i128 * 2 / 15_625) as f64 / 128.0;
    vectorised(
        #[inline(always)]
        || {
            for value in values {
                let since_1970 = f64::from_le_bytes(*value) - YEAR_0_TO_1970 as f64 * 1e3;
                let bits = (since_1970 + MAGIC).to_bits();
                let ticks = bits.wrapping_sub(MAGIC.to_bits());
                let halves = (bits >> 1).wrapping_sub(MAGIC.to_bits() >> 1);
                let time = ticks.wrapping_mul(7812).wrapping_add(halves) as i64;
                *value = if since_1970.abs() <= REACH { time } else { NAT }.to_le_bytes();
            }
        },
    );
}

/// The latest CDF_EPOCH that does not read as later than `time`.
pub fn from_unix(time: i128) -> Option<f64> {
    let since = time - ORIGIN;
    let seconds = i64::try_from(since.div_euclid(SECOND.into())).ok()?;
    if !SECONDS.contains(&seconds) {
        return None;
    }
    // Half a nanosecond is lost in reading an odd tick, and is given back here.
    let ticks = ((2 * since + 1) / 15_625) as u64;
    let inexact_bits = (u64::BITS - ticks.leading_zeros()).saturating_sub(f64::MANTISSA_DIGITS);
    Some((ticks >> inexact_bits << inexact_bits) as f64 / 128.0)
}

pub fn pair_to_unix(seconds: f64, picoseconds: f64) -> i64 {
    if !(seconds.abs() < 1e18 && picoseconds.abs() < 1e18) {
        return NAT;
    }
    let nanoseconds = (picoseconds as i64).div_euclid(1000);
    or_nat(i128::from(seconds as i64) * i128::from(SECOND) + i128::from(nanoseconds) + ORIGIN)
}

pub fn pair_from_unix(time: i128) -> Option<[f64; 2]> {
    let seconds = i64::try_from((time - ORIGIN).div_euclid(SECOND.into())).ok()?;
    let picoseconds = time.rem_euclid(SECOND.into()) * 1000;
    SECONDS.contains(&seconds).then_some([seconds as f64, picoseconds as f64])
}

/// A count since 1970 as a datetime64. `unit` is in nanoseconds.
pub fn real_to_unix(count: f64, unit: u32) -> i64 {
    match floor_product(count, unit) {
        Some(time) => or_nat(time),
        // A double that is too big for that is a whole number.
        None if count.is_finite() => or_nat((count as i128).saturating_mul(unit.into())),
        None => NAT,
    }
}
