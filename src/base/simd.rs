//! Chooses the instruction set at run time. All vector `unsafe` is here.
#![allow(unsafe_code)]

/// Runs `work` compiled for AVX2 where the processor has it. Mark the closure, and the loops that
/// it calls, `#[inline(always)]`: only inlined code is compiled twice.
#[inline(always)]
pub fn vectorised<R>(work: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "avx2")]
        fn with_avx2<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        // SAFETY: the processor has AVX2, which is all that `with_avx2` asks for.
        return unsafe { with_avx2(work) };
    }
    work()
}

/// A matrix of 4-byte values to transpose, with the distances between its rows in values.
#[derive(Clone, Copy)]
pub struct Plane {
    pub rows: usize,
    pub columns: usize,
    pub from_stride: usize,
    pub to_stride: usize,
}

/// Transposes in square blocks of registers, swapping bytes if asked. Returns false, having done
/// nothing, without AVX2 or NEON, or for a plane narrower than a block.
pub fn transpose_words(plane: Plane, swap: bool, from: &[[u8; 4]], to: &mut [[u8; 4]]) -> bool {
    #[cfg(target_arch = "x86_64")]
    if plane.rows >= 8 && plane.columns >= 8 && is_x86_feature_detected!("avx2") {
        // SAFETY: the processor has AVX2, which is all that `avx2::transpose` asks for.
        unsafe { avx2::transpose(plane, swap, from, to) };
        return true;
    }
    #[cfg(all(target_arch = "aarch64", target_feature = "neon"))]
    if plane.rows >= 4 && plane.columns >= 4 {
        // SAFETY: the target has NEON, which is all that `neon::transpose` asks for.
        unsafe { neon::transpose(plane, swap, from, to) };
        return true;
    }
    let _ = (plane, swap, from, to);
    false
}

#[cfg(all(target_arch = "aarch64", target_feature = "neon"))]
mod neon {
    use std::arch::aarch64::*;

    use super::Plane;

    #[target_feature(enable = "neon")]
    pub fn transpose(plane: Plane, swap: bool, from: &[[u8; 4]], to: &mut [[u8; 4]]) {
        // The last block of a row or column overlaps the one before it.
        let starts = |count: usize| (0..count).step_by(4).map(move |at| at.min(count - 4));
        for column in starts(plane.columns) {
            for row in starts(plane.rows) {
                let [a, b, c, d] = std::array::from_fn(|i| {
                    let line = &from[(row + i) * plane.from_stride + column..][..4];
                    let bytes = bytemuck::pod_read_unaligned(line.as_flattened());
                    vreinterpretq_u32_u8(if swap { vrev32q_u8(bytes) } else { bytes })
                });
                let (even, odd) = (vzipq_u32(a, c), vzipq_u32(b, d));
                let (low, high) = (vzipq_u32(even.0, odd.0), vzipq_u32(even.1, odd.1));
                for (i, line) in [low.0, low.1, high.0, high.1].iter().enumerate() {
                    let out = &mut to[(column + i) * plane.to_stride + row..][..4];
                    out.as_flattened_mut().copy_from_slice(bytemuck::bytes_of(line));
                }
            }
        }
    }
}

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::*;

    use super::Plane;

    #[target_feature(enable = "avx2")]
    pub fn transpose(plane: Plane, swap: bool, from: &[[u8; 4]], to: &mut [[u8; 4]]) {
        let order: [u8; 32] = std::array::from_fn(|i| (i % 16) as u8 ^ if swap { 3 } else { 0 });
        let order: __m256i = bytemuck::cast(order);
        let mut block = |row: usize, column: usize| {
            // The last block of a row or column overlaps the one before it.
            let (row, column) = (row.min(plane.rows - 8), column.min(plane.columns - 8));
            let from = &from[row * plane.from_stride + column..][..7 * plane.from_stride + 8];
            let to = &mut to[column * plane.to_stride + row..][..7 * plane.to_stride + 8];
            let mut lines = [_mm256_setzero_si256(); 8];
            for (i, line) in lines.iter_mut().enumerate() {
                let words =
                    bytemuck::pod_read_unaligned(from[i * plane.from_stride..][..8].as_flattened());
                *line = _mm256_shuffle_epi8(words, order);
            }
            for (i, line) in flip(lines).iter().enumerate() {
                to[i * plane.to_stride..][..8]
                    .as_flattened_mut()
                    .copy_from_slice(bytemuck::bytes_of(line));
            }
        };
        // Strides are often powers of two, so few lines stay in the first-level cache. Tiles of
        // 16 x 16 use both halves of each line before it is evicted.
        for left in (0..plane.columns).step_by(16) {
            for top in (0..plane.rows).step_by(16) {
                for (down, right) in [(0, 0), (8, 0), (8, 8), (0, 8)] {
                    if top + down < plane.rows && left + right < plane.columns {
                        block(top + down, left + right);
                    }
                }
            }
        }
    }

    #[target_feature(enable = "avx2")]
    fn flip([a, b, c, d, e, f, g, h]: [__m256i; 8]) -> [__m256i; 8] {
        let quad = |a, b, c, d| {
            let (low, high) = (_mm256_unpacklo_epi32(a, b), _mm256_unpackhi_epi32(a, b));
            let (low2, high2) = (_mm256_unpacklo_epi32(c, d), _mm256_unpackhi_epi32(c, d));
            [
                _mm256_unpacklo_epi64(low, low2),
                _mm256_unpackhi_epi64(low, low2),
                _mm256_unpacklo_epi64(high, high2),
                _mm256_unpackhi_epi64(high, high2),
            ]
        };
        let (top, bottom) = (quad(a, b, c, d), quad(e, f, g, h));
        let left = |i: usize| _mm256_permute2x128_si256::<0x20>(top[i], bottom[i]);
        let right = |i: usize| _mm256_permute2x128_si256::<0x31>(top[i], bottom[i]);
        [left(0), left(1), left(2), left(3), right(0), right(1), right(2), right(3)]
    }
}
