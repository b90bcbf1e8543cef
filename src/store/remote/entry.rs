//! One file of the disk cache: a length, a checksum for each page, and the bytes.
//!
//! The checksums depend on the key, the length and the page's number, so that no byte can pass for
//! another, and a descriptor of a CDF can be read without the megabyte around it.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::key::CacheKey;

const PAGE: usize = 4096;
const WORD: usize = size_of::<u64>();

pub struct CacheEntry {
    file: File,
    len: usize,
    seed: u64,
    checksums: Vec<u64>,
}

/// The size of the file that holds `len` bytes.
pub fn file_size(len: usize) -> u64 {
    (WORD + WORD * len.div_ceil(PAGE) + len) as u64
}

pub fn write(mut file: File, key: CacheKey, bytes: &[u8]) -> io::Result<()> {
    let seed = seed(key, bytes.len());
    let checksums =
        bytes.chunks(PAGE).enumerate().map(|(number, page)| checksum(seed, number, page));
    let words = std::iter::once(bytes.len() as u64).chain(checksums);
    file.write_all(&words.flat_map(u64::to_le_bytes).collect::<Vec<_>>())?;
    file.write_all(bytes)
}

fn seed(key: CacheKey, len: usize) -> u64 {
    key.with_number(len as u64).short()
}

fn checksum(seed: u64, number: usize, page: &[u8]) -> u64 {
    xxh3_64_with_seed(page, seed.wrapping_add(number as u64))
}

impl CacheEntry {
    /// `None` if the file, which has `size` bytes, is not a whole entry.
    pub fn open(file: File, size: u64, key: CacheKey) -> Option<Self> {
        let mut len = [0; WORD];
        file.read_exact_at(&mut len, 0).ok()?;
        let len = u64::from_le_bytes(len);
        if len > size || file_size(len as usize) != size {
            return None;
        }
        let len = len as usize;
        let mut table = vec![0; WORD * len.div_ceil(PAGE)];
        file.read_exact_at(&mut table, WORD as u64).ok()?;
        let checksums = table.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect();
        Some(Self { file, len, seed: seed(key, len), checksums })
    }

    pub fn read_all(&self) -> Option<Vec<u8>> {
        let mut bytes = vec![0; self.len];
        self.read(0, &mut bytes).map(|()| bytes)
    }

    /// `None` if these bytes are damaged or missing.
    pub fn read(&self, mut at: usize, mut out: &mut [u8]) -> Option<()> {
        if at + out.len() > self.len {
            return None;
        }
        while !out.is_empty() {
            let skip = at % PAGE;
            let count = if skip == 0 && out.len() >= PAGE {
                let whole_pages = out.len() / PAGE * PAGE;
                self.read_pages(at, &mut out[..whole_pages])?;
                whole_pages
            } else {
                let page = &mut [0; PAGE][..PAGE.min(self.len - (at - skip))];
                self.read_pages(at - skip, page)?;
                let count = out.len().min(page.len() - skip);
                out[..count].copy_from_slice(&page[skip..skip + count]);
                count
            };
            at += count;
            out = &mut out[count..];
        }
        Some(())
    }

    fn read_pages(&self, at: usize, out: &mut [u8]) -> Option<()> {
        let start = WORD + WORD * self.checksums.len();
        self.file.read_exact_at(out, (start + at) as u64).ok()?;
        let mut pages = out.chunks(PAGE).zip(at / PAGE..);
        let is_intact =
            pages.all(|(page, number)| checksum(self.seed, number, page) == self.checksums[number]);
        is_intact.then_some(())
    }
}
