//! numpy's dtypes, and the values that they hold.

use crate::base::{Result, error};
use crate::cdf::transpose::swap_bytes;
use crate::cdf::{DataType, Number, Scalar};
use crate::time::{DAY, SECOND, iso};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dtype {
    class: Class,
    /// The bytes of one value.
    pub size: usize,
    big_endian: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Class {
    Bool,
    Half,
    Number(Scalar),
    Bytes,
    Unicode,
    /// A tick lasts `nanoseconds / per`.
    Time {
        nanoseconds: i128,
        per: i128,
    },
    /// A tick is this many calendar months.
    Months(i128),
}

fn time_unit(unit: &str) -> Option<Class> {
    let unit = if unit.is_empty() { "ns" } else { unit.strip_prefix('[')?.strip_suffix(']')? };
    let (count, name) = unit.split_at(unit.find(|c: char| !c.is_ascii_digit())?);
    let count = if count.is_empty() { 1 } else { i128::from(count.parse::<u16>().ok()?) };
    let (ticks, per) = match name {
        "Y" => return Some(Class::Months(12 * count)),
        "M" => return Some(Class::Months(count)),
        "W" => (7 * DAY, 1),
        "D" => (DAY, 1),
        "h" => (3600 * SECOND, 1),
        "m" => (60 * SECOND, 1),
        "s" => (SECOND, 1),
        "ms" => (1_000_000, 1),
        "us" => (1000, 1),
        "ns" => (1, 1),
        "ps" => (1, 1000),
        "fs" => (1, 1_000_000),
        "as" => (1, 1_000_000_000),
        _ => return None,
    };
    Some(Class::Time { nanoseconds: count * i128::from(ticks), per })
}

impl Dtype {
    pub const NANOSECONDS: Self =
        Self { class: Class::Time { nanoseconds: 1, per: 1 }, size: 8, big_endian: false };

    /// Reads a `descr` such as `<f4`, `|S12` or `>M8[us]`.
    pub fn parse(descr: &str) -> Option<Self> {
        let unordered = descr.strip_prefix(['<', '>', '|', '=']).unwrap_or(descr);
        let (code, rest) = unordered.split_at_checked(1)?;
        let (count, unit) = rest.split_at(rest.find('[').unwrap_or(rest.len()));
        let count: usize = count.parse().ok()?;
        if !(1..=1 << 22).contains(&count) {
            return None;
        }
        let (class, size) = match (code, count) {
            ("M", 8) => (time_unit(unit)?, 8),
            _ if !unit.is_empty() => return None,
            ("b", 1) => (Class::Bool, 1),
            ("f", 2) => (Class::Half, 2),
            ("f", 4 | 8) => (Class::Number(Scalar::Real(count)), count),
            ("i", 1 | 2 | 4 | 8) => (Class::Number(Scalar::Signed(count)), count),
            ("u", 1 | 2 | 4 | 8) => (Class::Number(Scalar::Unsigned(count)), count),
            ("S", _) => (Class::Bytes, count),
            ("U", _) => (Class::Unicode, 4 * count),
            _ => return None,
        };
        Some(Self { class, size, big_endian: descr.starts_with('>') })
    }

    /// The type of a new variable that holds these values.
    pub fn cdf_type(self) -> DataType {
        match self.class {
            Class::Bool | Class::Number(Scalar::Unsigned(1)) => DataType::Uint1,
            Class::Number(Scalar::Unsigned(2)) => DataType::Uint2,
            Class::Number(Scalar::Unsigned(4)) => DataType::Uint4,
            Class::Number(Scalar::Signed(1)) => DataType::Int1,
            Class::Number(Scalar::Signed(2)) => DataType::Int2,
            Class::Number(Scalar::Signed(4)) => DataType::Int4,
            Class::Half | Class::Number(Scalar::Real(4)) => DataType::Real4,
            Class::Number(Scalar::Real(_)) => DataType::Real8,
            Class::Number(_) => DataType::Int8,
            Class::Bytes | Class::Unicode => DataType::Char,
            Class::Time { .. } | Class::Months(_) => DataType::Tt2000,
        }
    }

    /// Whether a `.bin` file can have this dtype.
    pub fn is_stored(self) -> bool {
        let is_little_endian = !self.big_endian || self.size == 1;
        self.class == Class::Bytes || (is_little_endian && self.is(self.cdf_type().scalar()))
    }

    /// Whether its values are these numbers, in either byte order.
    pub fn is(self, scalar: Scalar) -> bool {
        self.class == Class::Number(scalar)
    }

    pub fn is_nanoseconds(self) -> bool {
        self.class == Self::NANOSECONDS.class
    }

    pub fn is_unicode(self) -> bool {
        self.class == Class::Unicode
    }

    pub fn min_elements(self) -> usize {
        match self.class {
            Class::Bytes => self.size,
            Class::Unicode => self.size / 4,
            _ => 1,
        }
    }

    pub fn to_little_endian(self, values: &mut [u8]) {
        match self.class {
            _ if !self.big_endian => {}
            Class::Bytes => {}
            Class::Unicode => swap_bytes(4, values),
            _ => swap_bytes(self.size, values),
        }
    }

    pub fn longest_as_utf8(self, mut strings: Vec<u8>) -> Result<usize> {
        self.to_little_endian(&mut strings);
        strings
            .chunks(self.size)
            .try_fold(0, |longest, string| Ok(utf8(string)?.len().max(longest)))
    }

    pub fn number(self, value: &[u8]) -> Number {
        match self.class {
            Class::Number(scalar) => scalar.read(value),
            Class::Half => Number::Real(half::f16::from_le_bytes([value[0], value[1]]).into()),
            _ => Number::Int((value[0] != 0).into()),
        }
    }

    /// `None` for a time that is absurdly far away.
    pub fn nanoseconds(self, ticks: i64) -> Option<i128> {
        let time = match self.class {
            Class::Time { nanoseconds, per } => {
                nanoseconds.checked_mul(ticks.into())?.div_euclid(per)
            }
            Class::Months(count) => {
                let months = i64::try_from(count * i128::from(ticks)).ok()?;
                let day = iso::days(1970 + months.div_euclid(12), 1 + months.rem_euclid(12), 1)?;
                i128::from(day) * i128::from(DAY)
            }
            _ => return None,
        };
        (time.abs() < 1 << 80).then_some(time)
    }
}

pub fn utf8(utf32: &[u8]) -> Result<String> {
    let characters =
        utf32.as_chunks().0.iter().map(|word| char::from_u32(u32::from_le_bytes(*word)));
    let mut text = characters
        .collect::<Option<String>>()
        .ok_or_else(|| error!(Invalid, "a string is not Unicode"))?;
    text.truncate(text.trim_end_matches('\0').len());
    Ok(text)
}
