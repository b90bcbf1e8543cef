//! The four codecs, for blocks in memory and for streams of any size.

mod adaptive;
mod bits;
mod huffman;
mod rle;

use std::cell::RefCell;
use std::fmt;
use std::io::{self, BufRead, BufWriter, Write};

use libdeflater::{CompressionLvl, Compressor, DecompressionError, Decompressor};

use crate::base::bytes::stream;
use crate::base::{Error, Extent, ReadAt, Result, ensure, error};

/// Up to this size, a whole file is compressed by libdeflate, in memory.
const IN_MEMORY: u64 = 64 << 20;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Compression {
    #[default]
    None,
    Rle,
    Huffman,
    AdaptiveHuffman,
    Gzip(u8),
}

impl fmt::Display for Compression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::None => f.write_str("none"),
            Self::Rle => f.write_str("rle"),
            Self::Huffman => f.write_str("huffman"),
            Self::AdaptiveHuffman => f.write_str("adaptive-huffman"),
            Self::Gzip(level) => write!(f, "gzip:{level}"),
        }
    }
}

impl Compression {
    pub fn from_name(name: &str) -> Option<Self> {
        let name = if name.eq_ignore_ascii_case("gzip") { "gzip:6" } else { name };
        let plain = [Self::None, Self::Rle, Self::Huffman, Self::AdaptiveHuffman];
        let mut all = plain.into_iter().chain((1..=9).map(Self::Gzip));
        all.find(|known| known.to_string().eq_ignore_ascii_case(name))
    }

    /// From a CPR's type and parameter.
    pub fn from_code(code: i32, parameter: i32) -> Option<Self> {
        let gzip = Self::Gzip(parameter.clamp(1, 9) as u8);
        let all = [Self::None, Self::Rle, Self::Huffman, Self::AdaptiveHuffman, gzip];
        all.into_iter().find(|codec| codec.code().0 == code)
    }

    pub fn code(self) -> (i32, i32) {
        match self {
            Self::None => (0, 0),
            Self::Rle => (1, 0),
            Self::Huffman => (2, 0),
            Self::AdaptiveHuffman => (3, 0),
            Self::Gzip(level) => (5, level.into()),
        }
    }

    /// Refuses a size that no stream of this codec could inflate to.
    pub fn check_sizes(self, packed: u64, inflated: u64) -> Result<()> {
        let best_ratio = match self {
            Self::None => 1,
            Self::Huffman | Self::AdaptiveHuffman => 8,
            Self::Rle => 128,
            Self::Gzip(_) => 1032,
        };
        let possible = inflated <= packed.saturating_mul(best_ratio);
        ensure!(possible, Damaged, "{packed} bytes of {self} data cannot hold {inflated} bytes");
        Ok(())
    }

    /// Inflates into `out`, which must be filled exactly. libdeflate may scribble anywhere in it.
    pub fn inflate(self, packed: &[u8], out: &mut [u8]) -> Result<()> {
        thread_local!(static GZIP: RefCell<Decompressor> = RefCell::new(Decompressor::new()));
        let size = out.len() as u64;
        if !matches!(self, Self::Gzip(_)) {
            return self.inflate_stream(packed, &mut &mut *out, size);
        }
        match GZIP.with_borrow_mut(|gzip| gzip.gzip_decompress(packed, out)) {
            Ok(made) => self.check_length(made as u64, size),
            Err(DecompressionError::InsufficientSpace) => self.check_length(size + 1, size),
            Err(DecompressionError::BadData) => Err(error!(Damaged, "the gzip data is corrupt")),
        }
    }

    /// Inflates exactly `size` bytes, in bounded memory.
    pub fn inflate_stream(
        self,
        mut packed: impl BufRead,
        out: &mut dyn Write,
        size: u64,
    ) -> Result<()> {
        let mut counted = CountingWriter { out, written: 0, max: size };
        let mut out = BufWriter::with_capacity(size.clamp(1, 256 << 10) as usize, &mut counted);
        let result = match self {
            Self::None => io::copy(&mut packed, &mut out).map(drop),
            Self::Rle => rle::decode(packed, &mut out),
            Self::Huffman => huffman::decode(packed, &mut out),
            Self::AdaptiveHuffman => adaptive::decode(packed, &mut out),
            Self::Gzip(_) => {
                io::copy(&mut flate2::bufread::GzDecoder::new(packed), &mut out).map(drop)
            }
        };
        let result = result.and_then(|()| out.flush());
        drop(out.into_parts());
        match result.map_err(Error::from) {
            Err(error) if !error.is_damage() => Err(error),
            Err(error) if counted.written <= size => {
                Err(error!(Damaged, "the {} data is corrupt ({error})", self.codec_name()))
            }
            _ => self.check_length(counted.written, size),
        }
    }

    fn codec_name(self) -> String {
        if let Self::Gzip(_) = self { "gzip".into() } else { self.to_string() }
    }

    fn check_length(self, made: u64, wanted: u64) -> Result<()> {
        if made == wanted {
            return Ok(());
        }
        let side = if made < wanted { "less" } else { "more" };
        let name = self.codec_name();
        Err(error!(Damaged, "the {name} data inflates to {side} than {wanted} bytes"))
    }

    pub fn deflate(self, bytes: &[u8]) -> Result<Vec<u8>> {
        thread_local!(static GZIP: RefCell<Option<(u8, Compressor)>> = RefCell::default());
        let mut packed = Vec::new();
        let Self::Gzip(level) = self else {
            return self.deflate_stream(&bytes, &mut packed).map(|()| packed);
        };
        GZIP.with_borrow_mut(|gzip| {
            gzip.take_if(|(known, _)| *known != level);
            let (_, gzip) = gzip.get_or_insert_with(|| {
                (level, Compressor::new(CompressionLvl::new(level.into()).unwrap_or_default()))
            });
            packed = vec![0; gzip.gzip_compress_bound(bytes.len())];
            let size = gzip.gzip_compress(bytes, &mut packed).expect("the bound is enough");
            packed.truncate(size);
        });
        Ok(packed)
    }

    /// Compresses all of `input`, in bounded memory.
    pub fn deflate_stream(self, input: &dyn ReadAt, out: &mut dyn Write) -> Result<()> {
        let bytes = || stream(input, 0..input.size());
        let mut out = BufWriter::with_capacity(64 << 10, out);
        match self {
            Self::None => drop(io::copy(&mut bytes(), &mut out)?),
            Self::Rle => rle::encode(bytes(), &mut out)?,
            Self::Huffman => huffman::encode(bytes(), bytes(), &mut out)?,
            Self::AdaptiveHuffman => adaptive::encode(bytes(), &mut out)?,
            Self::Gzip(_) if input.size() <= IN_MEMORY => {
                let whole = input.read_vec(Extent { at: 0, size: input.size() })?;
                out.write_all(&self.deflate(&whole)?)?;
            }
            Self::Gzip(level) => {
                let level = flate2::Compression::new(level.into());
                let mut gzip = flate2::write::GzEncoder::new(&mut out, level);
                io::copy(&mut bytes(), &mut gzip)?;
                gzip.finish()?;
            }
        }
        Ok(out.flush()?)
    }
}

/// Counts what is written, and fails as soon as it is too much.
struct CountingWriter<'a> {
    out: &'a mut dyn Write,
    written: u64,
    max: u64,
}

impl Write for CountingWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.written += bytes.len() as u64;
        if self.written > self.max {
            return Err(io::ErrorKind::InvalidData.into());
        }
        self.out.write_all(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::Compression::*;

    #[test]
    fn each_codec_gives_back_its_input_and_refuses_another_length() {
        let mut rng = fastrand::Rng::with_seed(6);
        for codec in [Rle, Huffman, AdaptiveHuffman, Gzip(6)] {
            for (size, zeros) in [(1, 0.0), (700, 1.0), (5000, 0.0), (90_000, 0.7)] {
                let bytes: Vec<u8> =
                    (0..size).map(|_| if rng.f64() < zeros { 0 } else { rng.u8(..) }).collect();
                let packed = codec.deflate(&bytes).unwrap();
                let mut out = vec![9; size + 1];
                codec.inflate(&packed, &mut out[..size]).unwrap();
                assert!(out[..size] == bytes, "{codec} of {size}");
                let mut refusal =
                    |len| codec.inflate(&packed, &mut out[..len]).unwrap_err().message;
                assert!(refusal(size + 1).contains("less than"));
                assert!(refusal(size - 1).contains("more than"));
                assert!(codec.inflate(&packed[..packed.len() - 1], &mut out[..size]).is_err());
            }
        }
    }

    #[test]
    fn a_run_of_zeros_is_cut_at_256() {
        assert_eq!(Rle.deflate(&[[0; 257].as_slice(), &[7]].concat()).unwrap(), [0, 255, 0, 0, 7]);
    }
}
