//! The 17 data types, and the machine types beneath them.

use super::FormatVersion;
use crate::time::TimeType;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum DataType {
    #[default]
    Int1 = 1,
    Int2 = 2,
    Int4 = 4,
    Int8 = 8,
    Uint1 = 11,
    Uint2 = 12,
    Uint4 = 14,
    Real4 = 21,
    Real8 = 22,
    Epoch = 31,
    Epoch16 = 32,
    Tt2000 = 33,
    Byte = 41,
    Float = 44,
    Double = 45,
    Char = 51,
    Uchar = 52,
}

use DataType::*;
use Scalar::{Real, Signed, Text, Unsigned};

const TYPES: [(DataType, &str); 17] = [
    (Int1, "CDF_INT1"),
    (Int2, "CDF_INT2"),
    (Int4, "CDF_INT4"),
    (Int8, "CDF_INT8"),
    (Uint1, "CDF_UINT1"),
    (Uint2, "CDF_UINT2"),
    (Uint4, "CDF_UINT4"),
    (Real4, "CDF_REAL4"),
    (Real8, "CDF_REAL8"),
    (Epoch, "CDF_EPOCH"),
    (Epoch16, "CDF_EPOCH16"),
    (Tt2000, "CDF_TIME_TT2000"),
    (Byte, "CDF_BYTE"),
    (Float, "CDF_FLOAT"),
    (Double, "CDF_DOUBLE"),
    (Char, "CDF_CHAR"),
    (Uchar, "CDF_UCHAR"),
];

impl DataType {
    pub fn from_code(code: i32) -> Option<Self> {
        TYPES.iter().map(|(ty, _)| *ty).find(|ty| *ty as i32 == code)
    }

    pub fn from_name(name: &str) -> Option<Self> {
        TYPES.iter().find(|(_, known)| known.eq_ignore_ascii_case(name)).map(|(ty, _)| *ty)
    }

    pub fn name(self) -> &'static str {
        TYPES.iter().find(|(ty, _)| *ty == self).expect("every type is listed").1
    }

    /// Types with the same scalar and size are what NASA's library calls equivalent.
    pub fn scalar(self) -> Scalar {
        match self {
            Int1 | Byte => Signed(1),
            Int2 => Signed(2),
            Int4 => Signed(4),
            Int8 | Tt2000 => Signed(8),
            Uint1 => Unsigned(1),
            Uint2 => Unsigned(2),
            Uint4 => Unsigned(4),
            Real4 | Float => Real(4),
            Real8 | Double | Epoch | Epoch16 => Real(8),
            Char | Uchar => Text,
        }
    }

    /// The bytes of one element. EPOCH16 has two scalars.
    pub fn size(self) -> usize {
        if self == Epoch16 { 16 } else { self.scalar().size() }
    }

    pub fn is_equivalent(self, other: Self) -> bool {
        self.scalar() == other.scalar() && self.size() == other.size()
    }

    pub fn is_text(self) -> bool {
        self.scalar() == Text
    }

    /// Floating-point numbers that are not times.
    pub fn is_float(self) -> bool {
        matches!(self, Real4 | Float | Real8 | Double)
    }

    pub fn time(self) -> Option<TimeType> {
        match self {
            Epoch => Some(TimeType::Epoch),
            Epoch16 => Some(TimeType::Epoch16),
            Tt2000 => Some(TimeType::Tt2000),
            _ => None,
        }
    }

    /// The pad value of a variable that stores none. Most were zero before version 3.5.
    pub fn default_pad(self, elements: usize, version: FormatVersion) -> Vec<u8> {
        let before_3_5 = version < FormatVersion::NONZERO_PADS;
        let mut pad = vec![0; self.size() * elements];
        let number = match (self, self.scalar()) {
            (_, Text) => {
                pad[0] = b' ';
                return pad;
            }
            (Int8, _) if before_3_5 => Number::Int(i64::MIN.into()),
            (Epoch | Epoch16, _) => return pad,
            _ if before_3_5 && self != Tt2000 => return pad,
            (_, Signed(size)) => Number::Int(1 - (1 << (8 * size - 1))),
            (_, Unsigned(size)) => Number::Int((1 << (8 * size)) - 2),
            (_, Real(4)) => Number::Real((-1e30_f32).into()),
            (_, Real(_)) => Number::Real(-1e30),
        };
        self.scalar().write(number, &mut pad).expect("a default pad fits its type");
        pad
    }
}

/// A little-endian machine type, with its size in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scalar {
    Signed(usize),
    Unsigned(usize),
    Real(usize),
    Text,
}

/// Any scalar's value, exactly.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Int(i128),
    Real(f64),
}

impl Number {
    pub fn parse(text: &str) -> Option<Self> {
        text.parse().map(Self::Int).or_else(|_| text.parse().map(Self::Real)).ok()
    }

    /// The nearest float of `size` bytes.
    pub fn nearest_float(self, size: usize) -> f64 {
        if size == 4 { f64::from(self.nearest_f64() as f32) } else { self.nearest_f64() }
    }

    pub fn nearest_f64(self) -> f64 {
        match self {
            Self::Int(value) => value as f64,
            Self::Real(value) => value,
        }
    }
}

impl std::fmt::Display for Number {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Int(value) => write!(f, "{value}"),
            Self::Real(value) => write!(f, "{value:?}"),
        }
    }
}

impl Scalar {
    pub fn size(self) -> usize {
        match self {
            Signed(size) | Unsigned(size) | Real(size) => size,
            Text => 1,
        }
    }

    /// Reads the value at the start of `bytes`.
    #[inline]
    pub fn read(self, bytes: &[u8]) -> Number {
        let bits = match *bytes {
            [a, b, c, d, ..] if self.size() == 4 => u32::from_le_bytes([a, b, c, d]).into(),
            _ => bytes[..self.size()].iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte)),
        };
        let spare = 64 - 8 * self.size();
        match self {
            Signed(_) => Number::Int(((bits << spare) as i64 >> spare).into()),
            Unsigned(_) | Text => Number::Int(bits.into()),
            Real(4) => Number::Real(f32::from_bits(bits as u32).into()),
            Real(_) => Number::Real(f64::from_bits(bits)),
        }
    }

    /// Writes a value at the start of `out`. `None` if that would change it.
    #[inline]
    pub fn write(self, number: Number, out: &mut [u8]) -> Option<()> {
        let real = number.nearest_f64();
        let bits = match (self, number) {
            (Real(_), Number::Int(value)) if real as i128 != value => return None,
            (Real(4), _) if f64::from(real as f32) != real && !real.is_nan() => return None,
            (Real(4), _) => (real as f32).to_bits().into(),
            (Real(_), _) => real.to_bits(),
            (_, Number::Real(_)) if real.fract() != 0.0 => return None,
            (_, Number::Real(_)) => return self.write(Number::Int(real as i128), out),
            (_, Number::Int(value)) => {
                let count = 1i128 << (8 * self.size());
                let min = if matches!(self, Signed(_)) { -count / 2 } else { 0 };
                if !(min..min + count).contains(&value) {
                    return None;
                }
                value as u64
            }
        };
        out[..self.size()].copy_from_slice(&bits.to_le_bytes()[..self.size()]);
        Some(())
    }
}
