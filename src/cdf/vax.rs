//! VAX floats: F (4 bytes), D and G (8 bytes), to and from IEEE 754.
//!
//! They are 16-bit little-endian words, most significant first, with no infinity, NaN or
//! subnormals. Bits that do not fit are cut off, not rounded, as in NASA's library.

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Float {
    F,
    D,
    G,
}

struct BitLayout {
    /// The fraction's bits.
    vax_bits: u32,
    ieee_bits: u32,
    /// What the exponent gains in the IEEE form.
    gain: i64,
}

impl Float {
    fn layout(self) -> BitLayout {
        match self {
            Self::F => BitLayout { vax_bits: 23, ieee_bits: 23, gain: -2 },
            Self::D => BitLayout { vax_bits: 55, ieee_bits: 52, gain: 894 },
            Self::G => BitLayout { vax_bits: 52, ieee_bits: 52, gain: -2 },
        }
    }

    pub fn size(self) -> usize {
        if self == Self::F { 4 } else { 8 }
    }

    /// The sign bit in its place, the exponent and the fraction.
    fn split(self, bits: u64, fraction_bits: u32) -> (u64, i64, u64) {
        let sign = bits & 1 << (8 * self.size() - 1);
        (sign, ((bits ^ sign) >> fraction_bits) as i64, bits & ((1 << fraction_bits) - 1))
    }

    /// Converts one value in place.
    pub fn to_ieee(self, value: &mut [u8]) {
        let BitLayout { vax_bits, ieee_bits, gain } = self.layout();
        let words = value.as_chunks().0.iter();
        let bits = words.fold(0, |bits, word| bits << 16 | u64::from(u16::from_le_bytes(*word)));
        let (sign, exponent, fraction) = self.split(bits, vax_bits);
        let fraction = fraction >> (vax_bits - ieee_bits);
        let magnitude = match exponent + gain {
            _ if exponent == 0 => 0,
            small @ ..=0 => (fraction | 1 << ieee_bits) >> (1 - small),
            exponent => (exponent as u64) << ieee_bits | fraction,
        };
        value.copy_from_slice(&(sign | magnitude).to_le_bytes()[..self.size()]);
    }

    /// Converts one value in place. `None` if this format cannot hold it exactly.
    pub fn store(self, value: &mut [u8]) -> Option<()> {
        let BitLayout { vax_bits, ieee_bits, gain } = self.layout();
        let bits = value.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte));
        let (sign, mut exponent, mut fraction) = self.split(bits, ieee_bits);
        let mut stored = sign;
        if bits != sign {
            if exponent == 0 {
                let shift = ieee_bits - fraction.ilog2();
                (exponent, fraction) = (1 - i64::from(shift), fraction << shift ^ 1 << ieee_bits);
            }
            let exponents = 1 << (8 * self.size() as u32 - 1 - vax_bits);
            if !(1..exponents).contains(&(exponent - gain)) {
                return None;
            }
            stored |= ((exponent - gain) as u64) << vax_bits | fraction << (vax_bits - ieee_bits);
        }
        for (i, word) in value.as_chunks_mut().0.iter_mut().rev().enumerate() {
            *word = ((stored >> (16 * i)) as u16).to_le_bytes();
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::Float::*;

    #[test]
    fn edge_values_convert_as_in_nasas_library() {
        // Each pair is the input and output of the library's FP34toFP2single, FP3toFP2double
        // or FP4toFP2double, in memory order.
        let cases: [(_, u64, u64); 8] = [
            (F, 0x8040_0000, 0x0000_803f),
            (F, 0x7f00_ffff, 0),
            (F, 0x0001_0300, 0x0100_4000),
            (F, 0xffff_ffff, 0xffff_fffe),
            (D, 0x8040_0000_0000_0c00, 0x0100_0000_0000_f03f),
            (D, 0x8000_0000_0000_0000, 0x0000_0000_0000_f037),
            (G, 0x1080_0000_0000_0700, 0x0100_0000_0000_0480),
            (G, 0xff7f_ffff_ffff_ffff, 0xffff_ffff_ffff_df7f),
        ];
        for (format, stored, ieee) in cases {
            let mut value = stored.to_be_bytes()[8 - format.size()..].to_vec();
            format.to_ieee(&mut value);
            assert_eq!(value, ieee.to_be_bytes()[8 - format.size()..]);
            let wanted = value.clone();
            format.store(&mut value).unwrap();
            format.to_ieee(&mut value);
            assert_eq!(value, wanted);
        }
    }

    #[test]
    fn what_vax_cannot_hold_is_refused() {
        for value in [f32::NAN, f32::INFINITY, f32::MAX, 1e-44] {
            assert_eq!(F.store(&mut value.to_le_bytes()), None);
        }
        assert_eq!(D.store(&mut 1e39_f64.to_le_bytes()), None);
    }
}
