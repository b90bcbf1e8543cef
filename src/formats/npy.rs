//! `B.npy`: the values for `np.load`, in version 1.0 of numpy's format.

use std::sync::Arc;

use super::array::Array;

use crate::base::Result;
use crate::cache::{Concat, ContentRef, Memory};

pub const MAGIC: &[u8; 6] = b"\x93NUMPY";

pub fn size(array: &Array) -> u64 {
    header(array).len() as u64 + array.size()
}

pub fn open(array: &Array) -> Result<ContentRef> {
    let mut file = Concat::default();
    file.push_whole(Memory::shared(header(array)));
    file.push_whole(array.open()?);
    Ok(Arc::new(file))
}

/// As numpy writes it: with room for the record count to grow, and ending on a multiple of 64.
pub fn header(array: &Array) -> Vec<u8> {
    let sizes: Vec<String> = array.variable.shape().iter().map(u64::to_string).collect();
    let shape = if let [only] = &sizes[..] { format!("{only},") } else { sizes.join(", ") };
    let text =
        format!("{{'descr': '{}', 'fortran_order': False, 'shape': ({shape}), }}", array.dtype());
    let room = sizes.first().map_or(0, |records| 21 - records.len());
    let size = (10 + text.len() + room + 2).next_multiple_of(64);
    let mut header =
        [&MAGIC[..], &[1, 0], &(size as u16 - 10).to_le_bytes(), text.as_bytes()].concat();
    header.resize(size - 1, b' ');
    header.push(b'\n');
    header
}
