//! Run-length coding of zeros: a zero byte, then how many more follow it.

use std::io::{self, BufRead, Write};

use super::bits::{need_byte, next_byte};

pub fn decode(mut input: impl BufRead, out: &mut impl Write) -> io::Result<()> {
    while let Some(byte) = next_byte(&mut input)? {
        match byte {
            0 => out.write_all(&[0; 256][..=need_byte(&mut input)?.into()])?,
            _ => out.write_all(&[byte])?,
        }
    }
    Ok(())
}

pub fn encode(mut input: impl BufRead, out: &mut impl Write) -> io::Result<()> {
    let mut zeros = 0;
    loop {
        let byte = next_byte(&mut input)?;
        if zeros == 256 || zeros > 0 && byte != Some(0) {
            out.write_all(&[0, (zeros - 1) as u8])?;
            zeros = 0;
        }
        match byte {
            None => return Ok(()),
            Some(0) => zeros += 1,
            Some(byte) => out.write_all(&[byte])?,
        }
    }
}
