//! What a file is, by its first bytes, and the compression around a whole CDF.

use super::Compression;
use super::read::{RecordReader, WindowSizes};
use super::record::{Ccr, Dialect, FileOffset, Type};
use crate::base::bytes::cut_short;
use crate::base::{Extent, ReadAt, Result, ensure, error, limits};

pub type Magic = [u8; 8];

pub const V3: [u8; 4] = [0xcd, 0xf3, 0x00, 0x01];
const V2_6: [u8; 4] = [0xcd, 0xf2, 0x60, 0x02];
/// The second half of the magic bytes, and before version 2.6 also the first.
pub const PLAIN: [u8; 4] = [0x00, 0x00, 0xff, 0xff];
pub const COMPRESSED: [u8; 4] = [0xcc, 0xcc, 0x00, 0x01];
/// What the magic bytes begin with while cdffs overwrites a file.
pub const MARK: [u8; 3] = *b"CFJ";
pub const GZIP: [u8; 3] = [0x1f, 0x8b, 0x08];

pub fn dialect_of(magic: &Magic) -> Option<Dialect> {
    match magic.as_chunks().0 {
        [V3, PLAIN | COMPRESSED] => Some(Dialect::V3),
        [V2_6, PLAIN | COMPRESSED] | [PLAIN, PLAIN] => Some(Dialect::V2),
        _ => None,
    }
}

/// The first 8 bytes, padded with 0xaa (which begins nothing) if the file is shorter.
pub fn magic_of(bytes: &dyn ReadAt) -> Result<Magic> {
    let mut magic = [0xaa; 8];
    bytes.read_at(0, &mut magic[..bytes.size().min(8) as usize])?;
    Ok(magic)
}

#[derive(Clone, Debug)]
pub struct Envelope {
    /// The magic bytes of the CDF when it is not compressed.
    pub magic: Magic,
    pub dialect: Dialect,
    pub packed: Option<Packed>,
}

/// A CCR: all of the CDF after its magic bytes, compressed.
#[derive(Clone, Debug)]
pub struct Packed {
    pub compression: Compression,
    pub data: Extent,
    pub inflated_size: u64,
    /// Where the records end, and a checksum would begin.
    pub end: u64,
}

impl Envelope {
    pub fn read(bytes: &dyn ReadAt) -> Result<Self> {
        let mut magic = magic_of(bytes)?;
        let Some(dialect) = dialect_of(&magic) else {
            let start = bytes.read_vec(Extent { at: 0, size: bytes.size().min(512) })?;
            return Err(error!(Damaged, "{}", describe(&start)));
        };
        let mut packed = None;
        if magic.ends_with(&COMPRESSED) {
            let read = Packed::read(bytes, dialect);
            packed = Some(bytes.confirm().and(read)?);
        }
        magic[4..].copy_from_slice(&PLAIN);
        Ok(Self { magic, dialect, packed })
    }

    pub fn compression(&self) -> Compression {
        self.packed.as_ref().map_or(Compression::None, |packed| packed.compression)
    }

    /// Where the file's records end and its MD5 begins, given the header's end of file.
    pub fn records_end(&self, eof: u64) -> u64 {
        self.packed.as_ref().map_or(eof, |packed| packed.end)
    }
}

/// What whole-file compression packs: all of a CDF after its magic bytes.
pub struct AfterMagic<'a>(pub &'a dyn ReadAt);

impl ReadAt for AfterMagic<'_> {
    fn size(&self) -> u64 {
        self.0.size() - FileOffset::FIRST.0
    }

    fn read_unverified(&self, at: u64, out: &mut [u8]) -> Result<()> {
        self.0.read_at(at + FileOffset::FIRST.0, out)
    }
}

impl Packed {
    fn read(bytes: &dyn ReadAt, dialect: Dialect) -> Result<Self> {
        let mut reader = RecordReader::new(bytes, dialect, WindowSizes::FEW);
        let start = reader.start::<Ccr>(FileOffset::FIRST)?;
        let (ccr, head) = (start.extent, dialect.ccr_head());
        ensure!(start.is(Type::Ccr) && ccr.size >= head, Damaged, "there is no CCR at 0x8");
        if ccr.end() > bytes.size() {
            return Err(cut_short(bytes.size()));
        }
        let (cpr, compression) = reader.cpr(start.fields.cpr)?;
        let data = (FileOffset::FIRST + head).extent(ccr.size - head);
        let inflated_size = start.fields.inflated_size;
        compression.check_sizes(data.size, inflated_size)?;
        check_inflated_size(inflated_size)?;
        Ok(Self { compression, data, inflated_size, end: cpr.end().max(ccr.end()) })
    }
}

pub fn check_inflated_size(size: u64) -> Result<()> {
    let max = limits::INFLATED_FILE_BYTES;
    ensure!(size <= max, Damaged, "the file inflates past the limit of {} GiB", max >> 30);
    Ok(())
}

/// Says what a file that is no CDF is instead.
pub fn describe(start: &[u8]) -> String {
    let text = String::from_utf8_lossy(start).to_lowercase();
    let text = text.trim_start_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
    let what = match start {
        [] => return "the file is empty".into(),
        [0xcd, ..] if start.len() < 8 => return cut_short(start.len() as u64).message,
        [b'C', b'D', b'F', 1 | 2 | 5, ..] => "a netCDF file",
        [0x89, b'H', b'D', b'F', ..] => "an HDF5 or netCDF-4 file",
        [0x0e, 0x03, 0x13, 0x01, ..] => "an HDF4 file",
        [b'P', b'K', 3, 4, ..] => "a zip archive",
        _ if start.starts_with(&GZIP) => "a gzip file",
        _ if start.starts_with(&MARK) => {
            return "a save was interrupted, and its journal is not beside the file".into();
        }
        _ if text.starts_with('<') => "a web page, perhaps from a failed download",
        _ if text.starts_with("version https://git-lfs") => "a Git LFS pointer",
        _ if start.iter().all(|&byte| byte == 0) => "a file that begins with zeros",
        _ => return "this is not a CDF: it does not begin with CDF's magic bytes".into(),
    };
    format!("this is {what}, not a NASA CDF")
}

/// Whether a file with these first bytes is worth reading as a CDF.
pub fn is_cdf_or_gzip(magic: &Magic) -> bool {
    dialect_of(magic).is_some() || magic.starts_with(&GZIP)
}
