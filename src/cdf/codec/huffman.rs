//! Static Huffman coding: a table of byte weights, then the codes, then the code of [`END`].
//!
//! The table is runs of `first, last, weights...`, ended by a `first` of 0. Both sides derive
//! the same tree from it by joining the two lightest nodes, ties going to the lower number.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io::{self, BufRead, Write};

use super::bits::{BitReader, BitWriter, Code, END, need_byte, next_byte};

/// The children of each inner node, which are numbered from `END + 1`. The last is the root.
fn tree(weights: &[u8; 256]) -> Vec<[usize; 2]> {
    let leaves = weights.iter().map(|&weight| u32::from(weight)).chain([1]).zip(0..);
    let mut heap: BinaryHeap<_> = leaves.filter(|(weight, _)| *weight > 0).map(Reverse).collect();
    let mut inner = Vec::new();
    while let (Some(Reverse(lightest)), Some(Reverse(next))) = (heap.pop(), heap.pop()) {
        inner.push([lightest.1, next.1]);
        heap.push(Reverse((lightest.0 + next.0, END + inner.len())));
    }
    inner
}

pub fn decode(mut input: impl BufRead, out: &mut impl Write) -> io::Result<()> {
    let mut weights = [0; 256];
    let mut first = need_byte(&mut input)?;
    loop {
        for symbol in first..=need_byte(&mut input)? {
            weights[usize::from(symbol)] = need_byte(&mut input)?;
        }
        first = need_byte(&mut input)?;
        if first == 0 {
            break;
        }
    }
    let inner = tree(&weights);
    let mut bits = BitReader::new(input);
    loop {
        let mut node = END + inner.len();
        while node > END {
            node = inner[node - END - 1][bits.bit()?];
        }
        if node == END {
            return Ok(());
        }
        out.write_all(&[node as u8])?;
    }
}

/// Needs the input twice: to count, and to code.
pub fn encode(
    mut once: impl BufRead,
    mut again: impl BufRead,
    out: &mut impl Write,
) -> io::Result<()> {
    let mut counts = [0u64; 256];
    while let Some(byte) = next_byte(&mut once)? {
        counts[usize::from(byte)] += 1;
    }
    let divisor = counts.iter().max().map_or(1, |max| max / 255 + 1);
    let weights = counts.map(|count| (count / divisor).max(count.min(1)) as u8);
    out.write_all(&[&[0, 255], weights.as_slice(), &[0]].concat())?;

    let inner = tree(&weights);
    let mut codes = vec![Code::default(); END + 1 + inner.len()];
    for (number, children) in inner.iter().enumerate().rev() {
        let Code { bits, length } = codes[END + 1 + number];
        for (bit, &child) in (0..).zip(children) {
            codes[child] = Code { bits: bits << 1 | bit, length: length + 1 };
        }
    }
    let mut bits = BitWriter::new(out);
    while let Some(byte) = next_byte(&mut again)? {
        bits.put(codes[usize::from(byte)])?;
    }
    bits.put(codes[END])?;
    bits.finish()
}
