//! Values of any type of number: as doubles for arithmetic, and exactly for flags.

use std::cmp::Ordering;
use std::ops::Range;

use super::schema::Description;
use crate::base::Result;
use crate::base::simd::vectorised;
use crate::cache::ContentRef;
use crate::cdf::{Number, Scalar};

/// Replaces what `out` holds.
pub fn to_doubles(scalar: Scalar, bytes: &[u8], out: &mut Vec<f64>) {
    out.clear();
    let single = |&value: &[u8; 4]| f64::from(f32::from_le_bytes(value));
    match scalar {
        Scalar::Real(4) => vectorised(
            #[inline(always)]
            || {
                out.resize(bytes.len() / 4, 0.0);
                for (out, value) in out.iter_mut().zip(bytes.as_chunks().0) {
                    *out = single(value);
                }
            },
        ),
        Scalar::Real(_) => out.extend(bytes.as_chunks().0.iter().copied().map(f64::from_le_bytes)),
        _ => out.extend(bytes.chunks(scalar.size()).map(|value| scalar.read(value).nearest_f64())),
    }
}

/// Exact between integers. `None` if either is NaN.
pub fn compare(a: Number, b: Number) -> Option<Ordering> {
    match (a, b) {
        (Number::Int(a), Number::Int(b)) => Some(a.cmp(&b)),
        _ => a.nearest_f64().partial_cmp(&b.nearest_f64()),
    }
}

/// Reads a variable that has one number in each record.
#[derive(Clone, Debug)]
pub struct FlagReader {
    scalar: Scalar,
    fills: Vec<Number>,
}

impl FlagReader {
    pub fn of(flag: &Description) -> Self {
        let scalar = flag.ty.scalar();
        Self { scalar, fills: flag.fill_values().iter().map(|fill| scalar.read(fill)).collect() }
    }

    pub fn read(&self, flags: &ContentRef, records: Range<u64>) -> Result<Vec<u8>> {
        let size = self.scalar.size() as u64;
        flags.to_vec(records.start * size..records.end * size)
    }

    /// The flags in what [`Self::read`] gave.
    pub fn each(&self, bytes: &[u8]) -> impl Iterator<Item = Number> {
        bytes.chunks_exact(self.scalar.size()).map(|value| self.scalar.read(value))
    }

    pub fn is_fill(&self, flag: Number) -> bool {
        matches!(flag, Number::Real(real) if real.is_nan()) || self.fills.contains(&flag)
    }

    /// A number to compare the flags with: 0.1 means the float 0.1 to a flag in single precision.
    pub fn rounded(&self, number: Number) -> Number {
        match self.scalar {
            Scalar::Real(4) => Number::Real((number.nearest_f64() as f32).into()),
            _ => number,
        }
    }
}
