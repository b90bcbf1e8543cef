//! The header of a written `.npy` file: a Python dict of `descr`, `fortran_order` and `shape`.

use super::dtype::Dtype;
use crate::base::text::decode;
use crate::base::{Extent, ReadAt, Result, ensure, error};
use crate::formats::npy::MAGIC;

#[derive(Debug, PartialEq)]
pub struct NpyHeader {
    pub dtype: Dtype,
    pub fortran_order: bool,
    pub shape: Vec<u64>,
    /// Where the values begin.
    pub data_at: u64,
}

impl NpyHeader {
    /// Reads the header, and checks that the file has just the values that it announces.
    pub fn read(file: &dyn ReadAt) -> Result<Self> {
        let start = file.read_vec(Extent { at: 0, size: file.size().min(12) })?;
        let (at, size) = match start.strip_prefix(MAGIC) {
            Some(&[1, 0, a, b, _, _]) => (10, u16::from_le_bytes([a, b]).into()),
            Some(&[2 | 3, 0, a, b, c, d]) => (12, u32::from_le_bytes([a, b, c, d]).into()),
            _ => {
                return Err(error!(
                    Invalid,
                    "it does not begin as a .npy file does; write it with np.save"
                ));
            }
        };
        ensure!(
            size <= 1 << 16 && at + size <= file.size(),
            Invalid,
            "its header is cut short or too long"
        );
        let header = parse(&decode(&file.read_vec(Extent { at, size })?), at + size)?;
        let times = |bytes: u64, size: &u64| bytes.checked_mul(*size);
        let bytes = header.shape.iter().try_fold(header.dtype.size as u64, times);
        let (wanted, found) = (bytes.unwrap_or(u64::MAX), file.size() - header.data_at);
        ensure!(
            wanted == found,
            Invalid,
            "its header announces {wanted} bytes of values, and {found} were written"
        );
        Ok(header)
    }
}

fn parse(text: &str, data_at: u64) -> Result<NpyHeader> {
    let malformed = || error!(Invalid, "its header is not the dict that np.save writes");
    let inside = text.trim().strip_prefix('{').and_then(|text| text.strip_suffix('}'));
    let mut rest = inside.ok_or_else(malformed)?;
    let (mut descr, mut fortran_order, mut shape) = (None, None, None);
    while !rest.trim().is_empty() {
        let (key, after) = quoted(rest).ok_or_else(malformed)?;
        let value = after.trim_start().strip_prefix(':').ok_or_else(malformed)?.trim_start();
        ensure!(
            !value.starts_with('['),
            Invalid,
            "a variable cannot hold a structured array; save each field"
        );
        let after = match key {
            "descr" => keep(&mut descr, quoted(value)),
            "shape" => keep(&mut shape, tuple(value)),
            "fortran_order" => keep(&mut fortran_order, boolean(value)),
            _ => None,
        };
        let after = after.ok_or_else(malformed)?.trim_start();
        rest =
            if after.is_empty() { after } else { after.strip_prefix(',').ok_or_else(malformed)? };
    }
    let (Some(descr), Some(fortran_order), Some(shape)) = (descr, fortran_order, shape) else {
        return Err(malformed());
    };
    let dtype = Dtype::parse(descr)
        .ok_or_else(|| error!(Invalid, "no CDF type holds the dtype {descr:?}"))?;
    Ok(NpyHeader { dtype, fortran_order, shape, data_at })
}

/// Keeps a value that was parsed, and gives the text after it.
fn keep<'a, T>(slot: &mut Option<T>, parsed: Option<(T, &'a str)>) -> Option<&'a str> {
    let (value, after) = parsed?;
    *slot = Some(value);
    Some(after)
}

fn boolean(text: &str) -> Option<(bool, &str)> {
    match text.strip_prefix("True") {
        Some(after) => Some((true, after)),
        None => Some((false, text.strip_prefix("False")?)),
    }
}

fn quoted(text: &str) -> Option<(&str, &str)> {
    let text = text.trim_start();
    let quote = text.chars().next().filter(|c| matches!(c, '\'' | '"'))?;
    text[1..].split_once(quote)
}

fn tuple(text: &str) -> Option<(Vec<u64>, &str)> {
    let (inside, after) = text.strip_prefix('(')?.split_once(')')?;
    let sizes = inside.trim().split_terminator(',');
    // Python 2 wrote `3L`.
    let sizes: Option<_> =
        sizes.map(|size| size.trim().trim_end_matches('L').parse().ok()).collect();
    Some((sizes?, after))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn other_writers_spellings_are_read() {
        let header =
            parse("{\"shape\":(3L,4),\"fortran_order\":True,\"descr\":\"<M8[ns]\"}\n", 64).unwrap();
        assert_eq!(
            (header.dtype, header.fortran_order, header.shape),
            (Dtype::NANOSECONDS, true, vec![3, 4])
        );
    }

    #[test]
    fn nonsense_is_refused() {
        let good = "{'descr': '<f4', 'fortran_order': False, 'shape': (3,), }";
        assert!(parse(good, 64).is_ok());
        for (old, new) in [
            ("3,", "-3,"),
            ("3,", "3,,"),
            ("<f4", "<c8"),
            ("False", "0"),
            ("'shape': (3,), ", ""),
            ("}", ""),
        ] {
            assert!(parse(&good.replace(old, new), 64).is_err(), "{new}");
        }
    }
}
