//! Reading bytes by position, from memory or from a file.

use std::fs::File;
use std::io::{self, Read};

use std::borrow::Borrow;
use std::ops::{Deref, Range};
use std::os::unix::fs::FileExt;

use super::Context;
use super::error::{Error, Result, error};

/// A run of bytes in a file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Extent {
    pub at: u64,
    pub size: u64,
}

impl Extent {
    pub fn end(self) -> u64 {
        self.at + self.size
    }
}

/// The part that two ranges share, which may be empty.
pub fn overlap<T: Ord + Copy>(a: &Range<T>, b: &Range<T>) -> Range<T> {
    let start = a.start.max(b.start);
    start..a.end.min(b.end).max(start)
}

/// Cuts a range into consecutive ones of `step` or less.
pub fn steps(range: Range<u64>, step: u64) -> impl Iterator<Item = Range<u64>> {
    let end = range.end;
    range.step_by(step as usize).map(move |at| at..end.min(at + step))
}

/// Fills `out` with a pattern that repeats for ever, from `phase` bytes into it.
pub fn repeat(pattern: &[u8], phase: u64, out: &mut [u8]) {
    let skip = (phase % pattern.len() as u64) as usize;
    let mut done = pattern.len().min(out.len());
    let head = (pattern.len() - skip).min(done);
    out[..head].copy_from_slice(&pattern[skip..skip + head]);
    out[head..done].copy_from_slice(&pattern[..done - head]);
    while done < out.len() {
        let more = done.min(out.len() - done);
        out.copy_within(..more, done);
        done += more;
    }
}

pub fn cut_short(size: u64) -> Error {
    error!(Damaged, "cut short at byte {size}")
}

pub trait ReadAt: Send + Sync {
    fn size(&self) -> u64;

    /// Fills `out`, with bytes that cannot be trusted until [`Self::confirm`] has passed.
    fn read_unverified(&self, at: u64, out: &mut [u8]) -> Result<()>;

    /// Fails if the bytes may have changed since they were first seen.
    fn confirm(&self) -> Result<()> {
        Ok(())
    }

    /// Says that these bytes will be read soon. It never waits.
    fn prefetch(&self, _range: Range<u64>) {}

    /// Says that a reader within this range has no use for what follows it.
    fn limit_read_ahead(&self, _range: Range<u64>) {}

    /// Whether these bytes of a remote file have a copy on this host, so that small reads are cheap.
    fn has_copy_of(&self, _range: Range<u64>) -> bool {
        false
    }

    /// A change explains a read that failed, so it is reported first.
    fn read_at(&self, at: u64, out: &mut [u8]) -> Result<()> {
        let read = self.read_unverified(at, out);
        self.confirm().and(read)
    }

    fn read_vec(&self, extent: Extent) -> Result<Vec<u8>> {
        let mut bytes = vec![0; extent.size as usize];
        self.read_at(extent.at, &mut bytes)?;
        Ok(bytes)
    }
}

impl<T: Deref<Target = [u8]> + Send + Sync> ReadAt for T {
    fn size(&self) -> u64 {
        self.len() as u64
    }

    fn read_unverified(&self, at: u64, out: &mut [u8]) -> Result<()> {
        let bytes = self.get(at as usize..).and_then(|rest| rest.get(..out.len()));
        out.copy_from_slice(bytes.ok_or_else(|| cut_short(self.size()))?);
        Ok(())
    }
}

/// An open file, read by position. Unlike [`ReadAt`], it may change under its user.
pub trait FileRead: Send + Sync {
    /// Fills `out`. A file that ends before that is cut short.
    fn read_bytes(&self, at: u64, out: &mut [u8]) -> Result<()>;
}

pub trait FileWrite: FileRead {
    fn write_bytes(&self, at: u64, bytes: &[u8]) -> Result<()>;

    fn set_size(&self, size: u64) -> Result<()>;

    /// Makes the bytes and the size durable.
    fn sync(&self) -> Result<()>;

    /// Has the disk start on bytes that were just written, so that the sync finds little to do.
    fn start_sync(&self, _written: Extent) {}
}

impl<T: Borrow<File> + Send + Sync> FileRead for T {
    fn read_bytes(&self, at: u64, out: &mut [u8]) -> Result<()> {
        match self.borrow().read_exact_at(out, at) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                Err(cut_short(self.borrow().metadata()?.len()))
            }
            other => Ok(other?),
        }
    }
}

impl<T: Borrow<File> + Send + Sync> FileWrite for T {
    fn write_bytes(&self, at: u64, bytes: &[u8]) -> Result<()> {
        Ok(self.borrow().write_all_at(bytes, at)?)
    }

    fn set_size(&self, size: u64) -> Result<()> {
        Ok(self.borrow().set_len(size)?)
    }

    fn sync(&self) -> Result<()> {
        Ok(self.borrow().sync_data()?)
    }

    #[cfg(target_os = "linux")]
    fn start_sync(&self, written: Extent) {
        use rustix::fs::{Advice, fadvise};
        use std::num::NonZero;

        if written.size >= 256 << 10 {
            // For dirty pages this only starts their write-back. A failure shows at the sync.
            let _ =
                fadvise(self.borrow(), written.at, NonZero::new(written.size), Advice::DontNeed);
        }
    }
}

/// A file whose length is known.
pub struct SizedFile {
    pub file: File,
    pub size: u64,
}

impl SizedFile {
    pub fn temporary() -> Result<Self> {
        Ok(Self { file: temporary_file()?, size: 0 })
    }
}

/// Appends. Zeros become holes, so they take no disk, and a flush gives the file its size.
impl io::Write for SizedFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if bytes.chunks(256).any(|part| part.iter().fold(0, |all, byte| all | byte) != 0) {
            self.file.write_all_at(bytes, self.size).about("cannot inflate into TMPDIR")?;
        }
        self.size += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.set_len(self.size)
    }
}

impl ReadAt for SizedFile {
    fn size(&self) -> u64 {
        self.size
    }

    fn read_unverified(&self, at: u64, out: &mut [u8]) -> Result<()> {
        self.file.read_bytes(at, out)
    }
}

/// Reads a range from start to end, through a buffer.
pub fn stream(bytes: &dyn ReadAt, range: Range<u64>) -> io::BufReader<impl Read> {
    struct Stream<'a>(&'a dyn ReadAt, Range<u64>);

    impl Read for Stream<'_> {
        fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
            let count = (self.1.end - self.1.start).min(out.len() as u64);
            self.0.read_at(self.1.start, &mut out[..count as usize])?;
            self.1.start += count;
            Ok(count as usize)
        }
    }

    let capacity = (range.end - range.start).clamp(1, 256 << 10) as usize;
    io::BufReader::with_capacity(capacity, Stream(bytes, range))
}

/// An unlinked file in `TMPDIR`, or else in /var/tmp, since /tmp is often memory.
pub fn temporary_file() -> Result<File> {
    let in_var = || std::env::var_os("TMPDIR").is_none().then(|| tempfile::tempfile_in("/var/tmp"));
    let file = in_var().and_then(Result::ok).map_or_else(tempfile::tempfile, Ok);
    // Whatever the cause, ENOENT would tell a reader that its own file is missing.
    file.map_err(|cause| error!(Io, "cannot make a temporary file ({cause}); set TMPDIR"))
}
