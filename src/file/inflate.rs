//! Compressed data that is read by position: a whole file, or a block too big to be one piece.
//!
//! It is inflated once, into the cache if it fits well there, and else into a *spool*, an
//! unlinked temporary file.

use std::io::{BufRead, Read, Write};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use crate::base::bytes::{SizedFile, stream};
use crate::base::{Error, Extent, Id, Memo, ReadAt, Result, ensure};
use crate::cache::{Buffer, Cache, PieceKey};
use crate::cdf::Compression;
use crate::cdf::envelope;

/// The disk space of the spools that nobody is reading. Each counts as a 32nd at least, since it
/// also takes a descriptor.
const SPOOL_BUDGET: u64 = 4 << 30;

/// Compressed data, and what it inflates to.
pub struct Compressed<'a> {
    pub id: Id,
    pub codec: Compression,
    pub bytes: &'a dyn ReadAt,
    pub data: Extent,
    /// Bytes to put before the inflated ones.
    pub prefix: &'a [u8],
    pub size: u64,
}

pub struct Inflater {
    cache: Arc<Cache>,
    spools: Memo<Id, SizedFile>,
}

impl Compressed<'_> {
    fn stream_into(&self, out: &mut dyn Write) -> Result<()> {
        let input = stream(self.bytes, self.data.at..self.data.end());
        self.codec.inflate_stream(input, out, self.size)
    }
}

impl Inflater {
    pub fn new(cache: Arc<Cache>) -> Self {
        Self { cache, spools: Memo::new(SPOOL_BUDGET, 1) }
    }

    pub fn inflated(&self, packed: &Compressed) -> Result<Arc<dyn ReadAt>> {
        let size = packed.prefix.len() + packed.size as usize;
        let fits_well = size as u64 <= self.cache.size() / 4;
        if fits_well && !self.spools.contains(&packed.id) {
            let fill = |buffer: &mut Buffer| self.inflate_into(packed, buffer);
            if let Some(piece) = self.cache.piece_if_room((packed.id, 0, size), fill)? {
                return Ok(piece);
            }
        }
        self.spool(packed.id, |spool| {
            spool.write_all(packed.prefix)?;
            packed.stream_into(spool)
        })
    }

    /// Gives back the memory or the spool that holds some inflated bytes.
    pub fn forget(&self, key: &PieceKey) {
        self.cache.forget(key);
        self.spools.remove(&key.0);
    }

    fn inflate_into(&self, packed: &Compressed, buffer: &mut [u8]) -> Result<()> {
        self.cache.counters.blocks_inflated.fetch_add(1, Relaxed);
        let (head, mut out) = buffer.split_at_mut(packed.prefix.len());
        head.copy_from_slice(packed.prefix);
        let Some(mut input) = self.cache.try_buffer(0, packed.data.size as usize) else {
            return packed.stream_into(&mut out);
        };
        packed.bytes.read_at(packed.data.at, &mut input)?;
        packed.codec.inflate(&input, out)
    }

    fn spool(
        &self,
        id: Id,
        fill: impl FnOnce(&mut SizedFile) -> Result<()>,
    ) -> Result<Arc<dyn ReadAt>> {
        Ok(self.spools.get_or_make(id, || {
            self.cache.counters.blocks_inflated.fetch_add(1, Relaxed);
            let mut spool = SizedFile::temporary()?;
            fill(&mut spool)?;
            spool.flush()?;
            let weight = spool.size.max(SPOOL_BUDGET / 32);
            Ok((Arc::new(spool), weight))
        })?)
    }

    pub fn gunzip(&self, id: Id, file: &dyn ReadAt) -> Result<Arc<dyn ReadAt>> {
        self.spool(id, |spool| {
            let mut input = stream(file, 0..file.size());
            // Members are decoded for as long as there are any; padding after them is no error.
            while input.fill_buf()?.first() == envelope::GZIP.first() {
                copy_member(flate2::bufread::GzDecoder::new(&mut input), spool)?;
            }
            Ok(())
        })
    }
}

fn copy_member(mut member: impl Read, spool: &mut SizedFile) -> Result<()> {
    let mut buffer = vec![0; 256 << 10];
    loop {
        let count = member.read(&mut buffer).map_err(|cause| match Error::from(cause) {
            error if error.is_damage() => error.about("the gzip data is cut short or corrupt"),
            error => error,
        })?;
        if count == 0 {
            return Ok(());
        }
        let bytes = &buffer[..count];
        if let (0, Some(magic)) = (spool.size, bytes.first_chunk()) {
            let is_cdf = envelope::dialect_of(magic).is_some();
            let start = &bytes[..count.min(512)];
            ensure!(is_cdf, Damaged, "inside the gzip: {}", envelope::describe(start));
        }
        spool.write_all(bytes)?;
        envelope::check_inflated_size(spool.size)?;
    }
}
