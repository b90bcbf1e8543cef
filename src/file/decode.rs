//! One variable of one version as little-endian, row-major bytes, decoded block by block.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::Snapshot;
use super::inflate::Compressed;

use crate::base::bytes::repeat;
use crate::base::{Context, ReadAt, Result, error};
use crate::cache::{Cache, Recipe, SMALL_BYTES, with_scratch};
use crate::cdf::transpose::gather;
use crate::cdf::{Block, Form, Index, IndexDepth, Sparse, Storage};
use crate::store::Caller;

pub(super) struct Decoder {
    caller: Caller,
    snapshot: Arc<Snapshot>,
    number: usize,
    storage: Storage,
    index: Arc<Index>,
    /// Opened at first need, since cached pieces need no file.
    bytes: OnceLock<Arc<dyn ReadAt>>,
    record_bytes: u64,
    /// The most that is decoded as one piece. Bigger blocks and records are read in parts.
    max_piece_bytes: u64,
    /// The block that was last read in part, so that eviction cannot make us inflate it anew for
    /// every part.
    pinned: Mutex<Option<(u64, Arc<dyn ReadAt>)>>,
}

impl Decoder {
    /// Fails if the variable's index shows damage.
    pub fn new(
        caller: &Caller,
        snapshot: Arc<Snapshot>,
        number: usize,
        storage: Storage,
    ) -> Result<Self> {
        let bytes = OnceLock::new();
        let open = || {
            let opened = snapshot.bytes_of(caller, number, &storage)?;
            Ok(Arc::clone(bytes.get_or_init(|| opened)))
        };
        let index = snapshot.index(number, &storage, IndexDepth::Outline, open)?;
        Ok(Self {
            caller: caller.clone(),
            max_piece_bytes: (snapshot.cache().size() / 16).clamp(256 << 10, 64 << 20),
            record_bytes: storage.record_bytes(),
            snapshot,
            number,
            storage,
            index,
            bytes,
            pinned: Mutex::default(),
        })
    }

    /// What the index points into. It stays open from the first call on.
    pub fn bytes(&self) -> Result<&Arc<dyn ReadAt>> {
        if let Some(bytes) = self.bytes.get() {
            return Ok(bytes);
        }
        let opened = self.snapshot.bytes_of(&self.caller, self.number, &self.storage)?;
        Ok(self.bytes.get_or_init(|| opened))
    }

    /// Where the records that are stored lie among the variable's bytes.
    pub fn stored_ranges(&self) -> Vec<Range<u64>> {
        let spans = self.index.blocks.iter().map(|block| self.span(block));
        spans.map(|span| span.start..span.end.min(self.size())).collect()
    }

    fn cache(&self) -> &Cache {
        self.snapshot.cache()
    }

    fn form(&self) -> &Form {
        self.storage.form()
    }

    /// Where a block's records lie among the variable's bytes.
    fn span(&self, block: &Block) -> Range<u64> {
        block.records.start * self.record_bytes..block.records.end * self.record_bytes
    }

    fn is_one_piece(&self, block: &Block) -> bool {
        let span = self.span(block);
        block.is_packed && span.end - span.start <= self.max_piece_bytes
    }

    fn fill_all(&self, mut at: u64, mut out: &mut [u8]) -> Result<()> {
        while !out.is_empty() {
            let found = self.index.find(at / self.record_bytes);
            let mut end = match found {
                Ok(block) => self.span(block).end,
                Err(before) => {
                    self.index.blocks.get(before).map_or(u64::MAX, |next| self.span(next).start)
                }
            };
            if self.record_bytes > self.max_piece_bytes {
                end = end.min((at + 1).next_multiple_of(self.record_bytes));
            }
            let part =
                out.split_off_mut(..(end - at).min(out.len() as u64) as usize).expect("cut to fit");
            match found {
                Ok(block) => self.decode(block, at - self.span(block).start, part)?,
                Err(before) => self.fill_gap(&self.index.blocks[..before], at, part)?,
            }
            at += part.len() as u64;
        }
        Ok(())
    }

    fn fill_gap(&self, before: &[Block], at: u64, out: &mut [u8]) -> Result<()> {
        let Some(block) = before.last().filter(|_| self.storage.sparse() == Sparse::Previous)
        else {
            repeat(self.storage.missing_value(), at, out);
            return Ok(());
        };
        let last = (block.records.end - 1 - block.records.start) * self.record_bytes;
        if self.record_bytes > self.max_piece_bytes {
            return self.decode(block, last + at % self.record_bytes, out);
        }
        with_scratch(self.cache(), self.record_bytes as usize, |record| {
            self.decode(block, last, record).map(|()| repeat(record, at, out))
        })
    }

    /// Decodes from `offset` in a block.
    fn decode(&self, block: &Block, offset: u64, out: &mut [u8]) -> Result<()> {
        if self.form().is_transposed() && self.record_bytes <= self.max_piece_bytes {
            let cache = self.cache();
            return with_scratch(cache, out.len(), |stored| {
                self.read_stored(block, offset, stored)?;
                if out.len() > SMALL_BYTES {
                    self.form().decode_records(stored, out);
                    return Ok(());
                }
                // Strided stores into memory that no processor has cached wait for every line. It
                // is quicker to transpose in a warm buffer, and copy that.
                with_scratch(cache, out.len(), |rows| {
                    self.form().decode_records(stored, rows);
                    out.copy_from_slice(rows);
                });
                Ok(())
            });
        }
        if self.form().is_transposed() {
            let (record, size) =
                (offset - offset % self.record_bytes, self.storage.value_bytes() as usize);
            let first = (offset - record) as usize / size;
            let wanted = first..first + out.len() / size;
            gather(self.form().column_dims(), size, wanted, out, |at, out| {
                self.read_stored(block, record + at, out)
            })?;
        } else {
            self.read_stored(block, offset, out)?;
        }
        self.form().decode_values(out);
        Ok(())
    }

    fn read_stored(&self, block: &Block, offset: u64, out: &mut [u8]) -> Result<()> {
        if block.is_presumed {
            return self.read_presumed(block, offset, out);
        }
        if !block.is_packed {
            return self.bytes()?.read_unverified(block.data.at + offset, out);
        }
        let (cache, codec) = (self.cache(), self.storage.compression());
        let size = self.span(block).end - self.span(block).start;
        let result = if out.len() as u64 == size && block.data.size <= 2 * self.max_piece_bytes {
            cache.counters.blocks_inflated.fetch_add(1, Relaxed);
            with_scratch(cache, block.data.size as usize, |packed| {
                self.bytes()?.read_unverified(block.data.at, packed)?;
                codec.inflate(packed, out)
            })
        } else {
            self.pin(block, size).and_then(|inflated| inflated.read_at(offset, out))
        };
        result.about(format_args!("records {} to {}", block.records.start, block.records.end - 1))
    }

    /// Reads a block that the outline has taken for a CVVR. If it is none, the full index decides.
    fn read_presumed(&self, presumed: &Block, offset: u64, out: &mut [u8]) -> Result<()> {
        if let Some(block) = self.storage.confirm_block(presumed, &**self.bytes()?) {
            return self.read_stored(&block, offset, out);
        }
        let index = self
            .snapshot
            .index(self.number, &self.storage, IndexDepth::Full, || self.bytes().cloned())?;
        let (mut at, mut out) = (self.span(presumed).start + offset, out);
        while !out.is_empty() {
            let record = at / self.record_bytes;
            let block = index
                .find(record)
                .map_err(|_| error!(Damaged, "record {record} is missing from its index"))?;
            let size = (self.span(block).end - at).min(out.len() as u64);
            let part = out.split_off_mut(..size as usize).expect("cut to fit");
            self.read_stored(block, at - self.span(block).start, part)?;
            at += size;
        }
        Ok(())
    }

    fn pin(&self, block: &Block, size: u64) -> Result<Arc<dyn ReadAt>> {
        if let Some((_, inflated)) =
            self.pinned.lock().as_ref().filter(|(at, _)| *at == block.extent.at)
        {
            return Ok(inflated.clone());
        }
        *self.pinned.lock() = None;
        let inflated = self.snapshot.source.resources.inflater.inflated(&Compressed {
            id: self.snapshot.source.generation.id.with((block.extent.at, self.number)),
            codec: self.storage.compression(),
            bytes: &**self.bytes()?,
            data: block.data,
            prefix: &[],
            size,
        })?;
        *self.pinned.lock() = Some((block.extent.at, inflated.clone()));
        Ok(inflated)
    }
}

impl Recipe for Decoder {
    fn size(&self) -> u64 {
        self.storage.size()
    }

    fn atom(&self, at: u64) -> Range<u64> {
        if let Ok(block) = self.index.find(at / self.record_bytes)
            && self.is_one_piece(block)
        {
            return self.span(block).start..self.span(block).end.min(self.size());
        }
        let (record, value) = (at - at % self.record_bytes, self.storage.value_bytes());
        let unit = match self.form().is_transposed() {
            true if self.record_bytes <= self.max_piece_bytes => self.record_bytes,
            true => (self.max_piece_bytes / value).max(1) * value,
            false => value,
        };
        let start = at - (at - record) % unit;
        start..(start + unit).min(record + self.record_bytes)
    }

    fn fill(&self, at: u64, out: &mut [u8]) -> Result<()> {
        if let (Some(first), Some(last)) = (self.index.blocks.first(), self.index.blocks.last()) {
            self.bytes()?.limit_read_ahead(first.extent.at..last.data.end());
        }
        let filled = self.fill_all(at, out);
        self.bytes()?.confirm().and(filled).map_err(|error| {
            let error = error.about(self.storage.label());
            if error.is_damage() {
                self.snapshot.findings.note(&error.message);
            }
            error
        })
    }

    fn is_costly(&self) -> bool {
        self.form().is_transposed()
            || self.index.blocks.iter().any(|block| self.is_one_piece(block))
    }
}
