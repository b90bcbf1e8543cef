//! How values are stored, and the way between that and little-endian, row-major IEEE values.

use super::transpose::{swap_bytes, transpose};
use super::vax::Float;
use super::{DataType, Scalar};
use crate::base::{Result, ensure, error};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum NumberFormat {
    #[default]
    Little,
    Big,
    /// Big-endian integers and little-endian floats, as NASA's library has it for one encoding.
    Mixed,
    VaxD,
    VaxG,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Encoding {
    pub code: i32,
    pub name: &'static str,
    family: NumberFormat,
}

impl Encoding {
    pub const IBMPC: Self = Self { code: 6, name: "ibmpc", family: NumberFormat::Little };

    pub fn from_code(code: i32) -> Option<Self> {
        let (name, family) = match code {
            1 => ("network", NumberFormat::Big),
            2 => ("sun", NumberFormat::Big),
            3 => ("vax", NumberFormat::VaxD),
            4 => ("decstation", NumberFormat::Little),
            5 => ("sgi", NumberFormat::Big),
            6 => return Some(Self::IBMPC),
            7 => ("ibmrs", NumberFormat::Big),
            9 => ("ppc", NumberFormat::Big),
            11 => ("hp", NumberFormat::Big),
            12 => ("next", NumberFormat::Big),
            13 => ("alphaosf1", NumberFormat::Little),
            14 => ("alphavmsd", NumberFormat::VaxD),
            15 => ("alphavmsg", NumberFormat::VaxG),
            16 => ("alphavmsi", NumberFormat::Little),
            17 => ("arm_little", NumberFormat::Little),
            18 => ("arm_big", NumberFormat::Mixed),
            19 => ("ia64vmsi", NumberFormat::Little),
            20 => ("ia64vmsd", NumberFormat::VaxD),
            21 => ("ia64vmsg", NumberFormat::VaxG),
            _ => return None,
        };
        Some(Self { code, name, family })
    }

    /// The form of loose values, such as an attribute's.
    pub fn form(self, ty: DataType) -> Form {
        let scalar = ty.scalar();
        let vax = match (self.family, scalar) {
            (NumberFormat::VaxD | NumberFormat::VaxG, Scalar::Real(4)) => Some(Float::F),
            (NumberFormat::VaxD, Scalar::Real(_)) => Some(Float::D),
            (NumberFormat::VaxG, Scalar::Real(_)) => Some(Float::G),
            _ => None,
        };
        let swap = match (self.family, scalar) {
            (NumberFormat::Mixed, Scalar::Real(_)) => 1,
            (NumberFormat::Big | NumberFormat::Mixed, _) => scalar.size(),
            _ => 1,
        };
        // Loose characters are one string, however many they are.
        let value_bytes = if ty.is_text() { usize::MAX } else { ty.size() };
        Form { scalar, swap, vax, value_bytes, column_dims: Vec::new() }
    }
}

/// What a variable's stored bytes need, chosen once and not in any loop.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Form {
    scalar: Scalar,
    /// The size of the words whose bytes are reversed; 1 for none.
    swap: usize,
    vax: Option<Float>,
    value_bytes: usize,
    /// The record's shape, if it is stored column major and that makes a difference.
    column_dims: Vec<usize>,
}

impl Form {
    pub(super) fn with_records(mut self, value_bytes: usize, column_dims: &[u32]) -> Self {
        self.value_bytes = value_bytes;
        self.column_dims = column_dims.iter().filter(|&&n| n > 1).map(|&n| n as usize).collect();
        if self.column_dims.len() < 2 {
            self.column_dims.clear();
        }
        self
    }

    pub fn is_transposed(&self) -> bool {
        !self.column_dims.is_empty()
    }

    pub fn column_dims(&self) -> &[usize] {
        &self.column_dims
    }

    /// Whether decoding and encoding again can lose bits.
    pub fn is_lossy(&self) -> bool {
        self.vax.is_some() || self.scalar == Scalar::Text
    }

    /// Decodes whole values where they are, leaving their order alone.
    pub fn decode_values(&self, values: &mut [u8]) {
        if self.swap > 1 {
            swap_bytes(self.swap, values);
        }
        if let Some(vax) = self.vax {
            values.chunks_exact_mut(vax.size()).for_each(|value| vax.to_ieee(value));
        }
        self.string_tails(values).for_each(|tail| tail.fill(0));
    }

    /// Each string from its first NUL on, which NASA's library returns as NULs whatever is stored.
    fn string_tails<'a>(&self, values: &'a mut [u8]) -> impl Iterator<Item = &'a mut [u8]> {
        // Most texts have no NUL, and `contains` looks at many bytes at a time.
        let has_tail = self.scalar == Scalar::Text && values.contains(&0);
        let strings = if has_tail { values } else { &mut [] };
        strings.chunks_mut(self.value_bytes).filter_map(|string| {
            let end = string.iter().position(|&byte| byte == 0)?;
            Some(&mut string[end..])
        })
    }

    /// Decodes whole records of a variable that [`Self::is_transposed`].
    pub fn decode_records(&self, stored: &[u8], out: &mut [u8]) {
        let fused = self.swap > 1 && self.swap == self.value_bytes;
        transpose(&self.column_dims, self.value_bytes, fused, stored, out);
        if !fused {
            self.decode_values(out);
        }
    }

    /// Turns whole records, or loose values, into their stored form.
    pub fn encode(&self, mut values: Vec<u8>) -> Result<Vec<u8>> {
        let is_whole = self.string_tails(&mut values).flatten().all(|byte| *byte == 0);
        ensure!(is_whole, Invalid, "a string goes on after a NUL, where every reader ends it");
        if self.is_transposed() {
            let dims: Vec<usize> = self.column_dims.iter().rev().copied().collect();
            let rows = std::mem::take(&mut values);
            values.resize(rows.len(), 0);
            transpose(&dims, self.value_bytes, false, &rows, &mut values);
        }
        swap_bytes(self.swap, &mut values);
        if let Some(vax) = self.vax {
            for value in values.chunks_exact_mut(vax.size()) {
                vax.store(value).ok_or_else(|| {
                    error!(
                        Invalid,
                        "this file's VAX floats cannot hold {}",
                        self.scalar.read(value)
                    )
                })?;
            }
        }
        Ok(values)
    }

    /// Puts back, in `new`, the `old` stored bits of every number or string that reads the same.
    pub fn keep_unchanged(&self, old: &[u8], new: &mut [u8]) {
        let size = if self.scalar == Scalar::Text { self.value_bytes } else { self.scalar.size() };
        let mut old_value = vec![0; size];
        let mut new_value = vec![0; size];
        for (old, new) in old.chunks_exact(size).zip(new.chunks_exact_mut(size)) {
            if old == new {
                continue;
            }
            old_value.copy_from_slice(old);
            new_value.copy_from_slice(new);
            self.decode_values(&mut old_value);
            self.decode_values(&mut new_value);
            if old_value == new_value {
                new.copy_from_slice(old);
            }
        }
    }
}
