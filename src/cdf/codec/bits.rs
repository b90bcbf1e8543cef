//! Streams of bytes and of bits, most significant first.

use std::io::{self, BufRead, Write};

/// The symbol that ends both kinds of Huffman stream.
pub const END: usize = 256;

#[inline]
pub fn next_byte(input: &mut impl BufRead) -> io::Result<Option<u8>> {
    let byte = input.fill_buf()?.first().copied();
    input.consume(byte.is_some().into());
    Ok(byte)
}

#[inline]
pub fn need_byte(input: &mut impl BufRead) -> io::Result<u8> {
    next_byte(input)?.ok_or_else(|| io::Error::other("it ends too soon"))
}

pub struct BitReader<R> {
    input: R,
    byte: u8,
    left: u32,
}

impl<R: BufRead> BitReader<R> {
    pub fn new(input: R) -> Self {
        Self { input, byte: 0, left: 0 }
    }

    #[inline]
    pub fn bit(&mut self) -> io::Result<usize> {
        if self.left == 0 {
            (self.byte, self.left) = (need_byte(&mut self.input)?, 8);
        }
        self.left -= 1;
        Ok(usize::from(self.byte >> self.left & 1))
    }
}

/// The low `length` bits of `bits`.
#[derive(Clone, Copy, Default)]
pub struct Code {
    pub bits: u64,
    pub length: u32,
}

impl Code {
    /// The code of the same leaf from one level higher up.
    pub fn prepend(&mut self, bit: bool) {
        self.bits |= u64::from(bit) << self.length;
        self.length += 1;
    }
}

pub struct BitWriter<W> {
    out: W,
    pending: Code,
}

impl<W: Write> BitWriter<W> {
    pub fn new(out: W) -> Self {
        Self { out, pending: Code::default() }
    }

    pub fn put(&mut self, code: Code) -> io::Result<()> {
        let pending = &mut self.pending;
        pending.bits = pending.bits << code.length | code.bits;
        pending.length += code.length;
        while pending.length >= 8 {
            pending.length -= 8;
            self.out.write_all(&[(pending.bits >> pending.length) as u8])?;
        }
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.put(Code { bits: 0, length: (8 - self.pending.length) % 8 })
    }
}
