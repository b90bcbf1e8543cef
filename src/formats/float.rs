//! Floats as printf's `%16.8e` and `%24.16e` write them, with integer arithmetic.
//!
//! The value is multiplied by a 128-bit power of ten. That settles the rounding unless the power
//! is inexact and the result lies very near a tie, which the standard library then decides.

use std::sync::LazyLock;

use crate::time::iso::digits;

const MIN_POWER: i32 = -310;
const MAX_POWER: i32 = 345;
/// 5^55 is the last power of five that fits 128 bits.
const EXACT_POWERS: std::ops::RangeInclusive<i32> = 0..=55;

/// Each power of ten as `mantissa * 2^exponent`, with the mantissa's top bit set. Each step loses
/// a few last bits, so the worst is still good to 2^-115.
static POWERS: LazyLock<Vec<(u128, i32)>> = LazyLock::new(|| {
    let normal = |mantissa: u128, exponent: i32| {
        (mantissa << mantissa.leading_zeros(), exponent - mantissa.leading_zeros() as i32)
    };
    let up = |&(mantissa, exponent): &(u128, i32)| {
        let (high, low) = ((mantissa >> 3) * 5, (mantissa & 7) * 5);
        let spare = (high + (low >> 3)).leading_zeros();
        Some(((high << spare) + (low << spare >> 3), exponent + 4 - spare as i32))
    };
    let down = |&(mantissa, exponent): &(u128, i32)| Some(normal(mantissa / 5, exponent - 1));
    let one = Some(normal(1, 0));
    let mut powers: Vec<_> =
        std::iter::successors(one, down).skip(1).take(-MIN_POWER as usize).collect();
    powers.reverse();
    powers.extend(std::iter::successors(one, up).take(MAX_POWER as usize + 1));
    powers
});

/// `mantissa * 2^exponent * 10^power`, rounded half to even, and also rounded down.
#[inline]
fn scale(mantissa: u64, exponent: i32, power: i32) -> Option<(u64, u64)> {
    let (factor, factor_exponent) = POWERS[(power - MIN_POWER) as usize];
    let low = u128::from(mantissa) * u128::from(factor as u64);
    let high = u128::from(mantissa) * (factor >> 64) + (low >> 64);
    let fraction_bits = (-(exponent + factor_exponent) - 64) as u32;
    let (whole, fraction) = ((high >> fraction_bits) as u64, high << (128 - fraction_bits));
    let half = 1 << 127;
    let round_up = match EXACT_POWERS.contains(&power) {
        true => fraction > half || fraction == half && (low as u64 != 0 || whole % 2 == 1),
        false if fraction.abs_diff(half) < 1 << 96 => return None,
        false => fraction > half,
    };
    Some((whole + u64::from(round_up), whole))
}

/// `DIGITS` significant digits, and the decimal exponent, of a positive finite value.
#[inline]
fn decimal<const DIGITS: u32>(value: f64) -> (u64, i32) {
    let bits = value.to_bits();
    let biased = (bits >> 52) as i32;
    let mantissa = bits & ((1 << 52) - 1) | u64::from(biased > 0) << 52;
    let exponent = biased.max(1) - 1075 - mantissa.leading_zeros() as i32;
    let mantissa = mantissa << mantissa.leading_zeros();
    // floor(log10(2^top)), which is the decimal exponent or one less.
    let mut decimal = ((exponent + 63) * 315_653) >> 20;
    let limit = 10u64.pow(DIGITS);
    loop {
        match scale(mantissa, exponent, DIGITS as i32 - 1 - decimal) {
            Some((_, whole)) if whole >= limit => decimal += 1,
            Some((rounded, _)) if rounded == limit => return (limit / 10, decimal + 1),
            Some((rounded, _)) => return (rounded, decimal),
            None => return near_a_tie(value, DIGITS),
        }
    }
}

#[cold]
fn near_a_tie(value: f64, digits: u32) -> (u64, i32) {
    let text = format!("{value:.*e}", digits as usize - 1).replace('.', "");
    let parsed = text.split_once('e').and_then(|(a, b)| Some((a.parse().ok()?, b.parse().ok()?)));
    parsed.expect("the standard library writes digits and an exponent")
}

/// Fills `out`, which is 7 bytes longer than `DIGITS`.
#[inline]
fn write<const DIGITS: u32>(value: f64, negative: bool, out: &mut [u8]) {
    let mut end = out.len();
    out.fill(b' ');
    if value.is_finite() {
        let (number, exponent) = if value == 0.0 { (0, 0) } else { decimal::<DIGITS>(value.abs()) };
        let mark = end - if exponent.abs() >= 100 { 5 } else { 4 };
        out[mark..mark + 2].copy_from_slice(if exponent < 0 { b"e-" } else { b"e+" });
        digits(exponent.unsigned_abs().into(), &mut out[mark + 2..]);
        end = mark - DIGITS as usize - 1;
        digits(number, &mut out[end + 1..][..DIGITS as usize]);
        (out[end], out[end + 1]) = (out[end + 1], b'.');
    } else {
        end -= 3;
        out[end..].copy_from_slice(if value.is_nan() { b"nan" } else { b"inf" });
    }
    out[end - 1] = if negative { b'-' } else { b' ' };
}

pub fn write_f32(value: f32, out: &mut [u8; 16]) {
    write::<9>(value.into(), value.is_sign_negative(), out);
}

pub fn write_f64(value: f64, out: &mut [u8; 24]) {
    write::<17>(value, value.is_sign_negative(), out);
}
