//! Content that is computed, cut into the pieces that the cache holds.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;

use super::arena::Buffer;
use super::content::{Chunk, Content, ContentRef};
use super::pieces::{Cache, PieceKey, Reuse};
use crate::base::bytes::overlap;
use crate::base::{Id, Result};

/// How to compute any part of some content.
pub trait Recipe: Send + Sync + 'static {
    fn size(&self) -> u64;

    /// The smallest range around `at` that can be computed alone: a value, a line, a block.
    fn atom(&self, at: u64) -> Range<u64>;

    /// Computes whole atoms from `at` on, overwriting all of `out`.
    fn fill(&self, at: u64, out: &mut [u8]) -> Result<()>;

    /// Whether the result is worth keeping. What is not stays cached only from look-ahead until
    /// it is read, so that a stream of it reuses a few warm buffers and evicts nothing.
    fn is_costly(&self) -> bool {
        false
    }
}

impl Cache {
    /// The content that a recipe makes. Equal ids must mean equal bytes.
    pub fn content(self: &Arc<Self>, id: Id, recipe: impl Recipe) -> ContentRef {
        let (size, keep) = (recipe.size(), recipe.is_costly());
        let step = if keep { 64 << 10 } else { 256 << 10 };
        Arc::new(Computed { cache: self.clone(), id, size, keep, step, recipe })
    }
}

struct Computed<R> {
    cache: Arc<Cache>,
    id: Id,
    size: u64,
    keep: bool,
    /// A piece is the atoms that begin within one such step.
    step: u64,
    recipe: R,
}

impl<R: Recipe> Computed<R> {
    fn pieces(&self, range: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let mut at = range.start;
        std::iter::from_fn(move || {
            (at < range.end).then_some(())?;
            let cell = self.recipe.atom(at).start / self.step * self.step;
            let piece = self.edge_from(cell)..self.edge_from(cell + self.step);
            at = piece.end;
            Some(piece)
        })
    }

    fn key(&self, piece: &Range<u64>) -> PieceKey {
        (self.id, piece.start, (piece.end - piece.start) as usize)
    }

    fn make(&self, range: &Range<u64>) -> Result<Buffer> {
        let mut buffer = self.cache.buffer(range.start, (range.end - range.start) as usize);
        self.recipe.fill(range.start, &mut buffer)?;
        Ok(buffer)
    }

    /// Some of a piece.
    fn chunk(&self, piece: &Range<u64>, part: Range<u64>) -> Result<Chunk> {
        let key = self.key(piece);
        if self.keep {
            return Ok(Chunk::of(self.cache.piece(key, || self.make(piece))?, piece.start, part));
        }
        let Some(made_ahead) = self.cache.cached(&key) else {
            let atoms = self.widen(&part);
            return Ok(Chunk::of(Arc::new(self.make(&atoms)?), atoms.start, part));
        };
        if part.end == piece.end {
            self.cache.forget(&key);
        }
        Ok(Chunk::of(made_ahead, piece.start, part))
    }

    /// The whole atoms around a range that is not empty.
    fn widen(&self, range: &Range<u64>) -> Range<u64> {
        self.recipe.atom(range.start).start..self.edge_from(range.end)
    }
}

impl<R: Recipe> Content for Computed<R> {
    fn size(&self) -> u64 {
        self.size
    }

    fn read(&self, range: Range<u64>, out: &mut Vec<Chunk>) -> Result<()> {
        for piece in self.pieces(range.clone()) {
            out.push(self.chunk(&piece, overlap(&piece, &range))?);
        }
        Ok(())
    }

    fn copy(&self, at: u64, out: &mut [u8]) -> Result<()> {
        let range = at..at + out.len() as u64;
        if !self.keep && !out.is_empty() && self.widen(&range) == range {
            return self.recipe.fill(at, out);
        }

        for piece in self.pieces(range.clone()) {
            let part = overlap(&piece, &range);
            let out = &mut out[(part.start - at) as usize..(part.end - at) as usize];
            let (key, is_read_once) = (self.key(&piece), self.cache.reuse == Reuse::Unlikely);
            if is_read_once && self.widen(&part) == part && !self.cache.contains(&key) {
                self.recipe.fill(part.start, out)?;
                continue;
            }
            out.copy_from_slice(&self.chunk(&piece, part.clone())?);
            // A forward reader then works in the same memory throughout.
            if is_read_once && part.end == piece.end && key.2 <= SMALL_BYTES {
                self.cache.forget(&key);
            }
        }
        Ok(())
    }

    fn edge_from(&self, at: u64) -> u64 {
        if at == 0 || at >= self.size { at.min(self.size) } else { self.recipe.atom(at - 1).end }
    }

    fn warm(&self, range: Range<u64>) {
        for piece in self.pieces(range.clone()) {
            let key = self.key(&piece);
            // A cheap piece that begins earlier may have been read and dropped already.
            if (self.keep || piece.start >= range.start) && !self.cache.contains(&key) {
                let _ = self.cache.piece(key, || self.make(&piece));
            }
        }
    }
}

/// The most working space that a thread keeps for itself.
pub const SMALL_BYTES: usize = 320 << 10;

/// Lends `len` bytes of working space, which hold old data. Small ones are reused by their
/// thread, so that they stay in its processor's cache; big ones count against the budget.
pub fn with_scratch<T>(cache: &Cache, len: usize, work: impl FnOnce(&mut [u8]) -> T) -> T {
    thread_local!(static SPARE: RefCell<Vec<Vec<u8>>> = const { RefCell::new(Vec::new()) });
    if len > SMALL_BYTES {
        return work(&mut cache.buffer(0, len));
    }
    let mut scratch = SPARE.with_borrow_mut(Vec::pop).unwrap_or_default();
    scratch.resize(scratch.len().max(len + 64), 0);
    // Vector loads that straddle cache lines cost double.
    let aligned = scratch.as_ptr().align_offset(64);
    let result = work(&mut scratch[aligned..][..len]);
    SPARE.with_borrow_mut(|spare| spare.push(scratch));
    result
}
