//! Byte swaps, and records from column-major to row-major order.

use std::ops::Range;

use crate::base::Result;
use crate::base::simd::{Plane, transpose_words, vectorised};

/// Reverses the bytes of each word of 2, 4 or 8 bytes.
pub fn swap_bytes(word: usize, bytes: &mut [u8]) {
    macro_rules! swap {
        ($int:ty) => {
            for word in bytes.as_chunks_mut().0 {
                *word = <$int>::from_be_bytes(*word).to_le_bytes();
            }
        };
    }
    vectorised(
        #[inline(always)]
        || match word {
            2 => swap!(u16),
            4 => swap!(u32),
            8 => swap!(u64),
            _ => {}
        },
    );
}

/// Copies whole records of shape `dims` (two or more) from column-major to row-major order,
/// reversing the bytes of each value if asked. With `dims` reversed, it goes the other way.
pub fn transpose(dims: &[usize], value_bytes: usize, swap: bool, from: &[u8], to: &mut [u8]) {
    let count: usize = dims.iter().product();
    let (first, last) = (dims[0], dims[dims.len() - 1]);
    // The input's fastest dimension and the output's span a plane; the others count planes.
    let plane =
        Plane { rows: last, columns: first, from_stride: count / last, to_stride: count / first };
    let middle = &dims[1..dims.len() - 1];
    let record = count * value_bytes;
    for (from, to) in from.chunks_exact(record).zip(to.chunks_exact_mut(record)) {
        for number in 0..count / first / last {
            let from = &from[number * first * value_bytes..];
            let to = &mut to[row_major_position(middle, number) * last * value_bytes..];
            match value_bytes {
                1 => tiles::<1>(plane, swap, from, to),
                2 => tiles::<2>(plane, swap, from, to),
                4 if transpose_words(plane, swap, from.as_chunks().0, to.as_chunks_mut().0) => {}
                4 => tiles::<4>(plane, swap, from, to),
                8 => tiles::<8>(plane, swap, from, to),
                size => any_size(plane, size, from, to),
            }
        }
    }
}

/// Where the value at `position` in column-major order lies in row-major order.
fn row_major_position(dims: &[usize], mut position: usize) -> usize {
    dims.iter().fold(0, |row_major, &size| {
        let index = position % size;
        position /= size;
        row_major * size + index
    })
}

/// Moves a plane in tiles of a few columns, so that few cache lines wait for stores at a time.
fn tiles<const N: usize>(plane: Plane, swap: bool, from: &[u8], to: &mut [u8]) {
    let (from, to) = (from.as_chunks::<N>().0, to.as_chunks_mut::<N>().0);
    for top in (0..plane.rows).step_by(64) {
        let rows = top..plane.rows.min(top + 64);
        for column in 0..plane.columns {
            let line = &mut to[column * plane.to_stride..][rows.clone()];
            for (value, row) in line.iter_mut().zip(rows.clone()) {
                *value = from[row * plane.from_stride + column];
                if swap {
                    value.reverse();
                }
            }
        }
    }
}

fn any_size(plane: Plane, size: usize, from: &[u8], to: &mut [u8]) {
    for column in 0..plane.columns {
        for row in 0..plane.rows {
            let value = &from[(row * plane.from_stride + column) * size..][..size];
            to[(column * plane.to_stride + row) * size..][..size].copy_from_slice(value);
        }
    }
}

/// Picks the row-major values `wanted` out of one column-major record that is too big to hold.
/// `read` fills a buffer from an offset in the record.
pub fn gather(
    dims: &[usize],
    value_bytes: usize,
    wanted: Range<usize>,
    out: &mut [u8],
    mut read: impl FnMut(u64, &mut [u8]) -> Result<()>,
) -> Result<()> {
    let (first, lines) = (dims[0], dims[1..].iter().product::<usize>());
    let per_window = ((64 << 10) / value_bytes).max(1);
    let (mut window, mut held) = (Vec::new(), 0..0);
    for line in 0..lines {
        let base = row_major_position(&dims[1..], line);
        let index_from = |position: usize| position.saturating_sub(base).div_ceil(lines);
        for index in index_from(wanted.start)..index_from(wanted.end) {
            let position = line * first + index;
            if !held.contains(&position) {
                held = position..(position + per_window).min(first * lines);
                window.resize(held.len() * value_bytes, 0);
                read((position * value_bytes) as u64, &mut window)?;
            }
            let value = &window[(position - held.start) * value_bytes..][..value_bytes];
            let to = (index * lines + base - wanted.start) * value_bytes;
            out[to..to + value_bytes].copy_from_slice(value);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Walks every index of the output, and looks its value up.
    fn plainly(dims: &[usize], size: usize, swap: bool, from: &[u8]) -> Vec<u8> {
        let count: usize = dims.iter().product();
        let mut out = Vec::new();
        for record in from.chunks(count * size) {
            for mut position in 0..count {
                let mut source = 0;
                for &dim in dims.iter().rev() {
                    source = source * dim + position % dim;
                    position /= dim;
                }
                let mut value = record[source * size..][..size].to_vec();
                if swap {
                    value.reverse();
                }
                out.extend(value);
            }
        }
        out
    }

    #[test]
    fn fast_transposes_equal_the_plain_one() {
        let mut rng = fastrand::Rng::with_seed(5);
        for _ in 0..400 {
            let rank = rng.usize(2..5);
            let dims: Vec<usize> =
                (0..rank).map(|_| rng.usize(2..[80, 20, 11][rank - 2])).collect();
            let size = [1, 2, 4, 4, 4, 8, 16, 3][rng.usize(..8)];
            let swap = rng.bool() && matches!(size, 2 | 4 | 8);
            let count: usize = dims.iter().product();
            let from: Vec<u8> = (0..2 * count * size).map(|_| rng.u8(..)).collect();
            let mut to = vec![0; from.len()];
            transpose(&dims, size, swap, &from, &mut to);
            assert!(to == plainly(&dims, size, swap, &from), "{dims:?} of {size}");

            let start = rng.usize(..count);
            let end = rng.usize(start..=count);
            let mut part = vec![0; (end - start) * size];
            gather(&dims, size, start..end, &mut part, |at, out| {
                out.copy_from_slice(&from[at as usize..][..out.len()]);
                Ok(())
            })
            .unwrap();
            assert!(part == plainly(&dims, size, false, &from)[start * size..end * size]);
        }
    }

    #[test]
    fn vector_swaps_equal_reversing_each_word() {
        for word in [2, 4, 8] {
            for count in 0..70 {
                let mut bytes: Vec<u8> = (0..count * word).map(|i| i as u8).collect();
                let wanted: Vec<u8> =
                    bytes.chunks(word).flat_map(|w| w.iter().rev()).copied().collect();
                swap_bytes(word, &mut bytes);
                assert_eq!(bytes, wanted);
            }
        }
    }
}
