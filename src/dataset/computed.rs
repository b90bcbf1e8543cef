//! Values that are computed from others as they are read.
//!
//! Each computation is a closure over a slice of many values, so that its loop is compiled for its
//! own types and can be vectorised. `how` tells its result from all others in the cache.

use std::hash::Hash;
use std::ops::Range;
use std::sync::Arc;

use super::values::Values;
use crate::base::Result;
use crate::cache::{Cache, ContentRef, Recipe, with_scratch};

/// How much is read at a time for a result that is far smaller.
pub const STEP_BYTES: u64 = 256 << 10;

/// Copies the records with these numbers, which rise. Those that lie close are read together.
pub fn copy_records(
    cache: &Cache,
    values: &ContentRef,
    record_bytes: u64,
    mut records: &[u64],
    mut out: &mut [u8],
) -> Result<()> {
    let (reach, size) = ((STEP_BYTES / record_bytes).max(1), record_bytes as usize);
    while let Some(&first) = records.first() {
        let (near, rest) = records.split_at(records.partition_point(|&next| next < first + reach));
        let head = out.split_off_mut(..near.len() * size).expect("there is room for all");
        let spanned = (near[near.len() - 1] - first) as usize + 1;
        records = rest;
        if spanned == near.len() {
            values.copy(first * record_bytes, head)?;
            continue;
        }
        with_scratch(cache, spanned * size, |all| {
            values.copy(first * record_bytes, all)?;
            for (record, out) in near.iter().zip(head.chunks_exact_mut(size)) {
                out.copy_from_slice(&all[(record - first) as usize * size..][..size]);
            }
            Result::<()>::Ok(())
        })?;
    }
    Ok(())
}

/// A recipe whose atoms all have one size.
pub struct Uniform<F> {
    pub size: u64,
    pub atom_bytes: u64,
    /// As [`Recipe::fill`].
    pub fill: F,
}

impl<F: Fn(u64, &mut [u8]) -> Result<()> + Send + Sync + 'static> Recipe for Uniform<F> {
    fn size(&self) -> u64 {
        self.size
    }

    fn atom(&self, at: u64) -> Range<u64> {
        let start = at - at % self.atom_bytes;
        start..start + self.atom_bytes
    }

    fn fill(&self, at: u64, out: &mut [u8]) -> Result<()> {
        (self.fill)(at, out)
    }
}

impl Values {
    /// `size_of` gives the size of the result from that of these values. `fill` reads these, and
    /// writes whole atoms from an offset in the result.
    pub fn computed(
        &self,
        how: impl Hash,
        atom_bytes: u64,
        size_of: impl Fn(u64) -> u64 + Send + Sync + 'static,
        fill: impl Fn(&ContentRef, u64, &mut [u8]) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        let (id, cache, fill) = (self.id.with(how), self.cache.clone(), Arc::new(fill));
        self.remade(id, move |values| {
            let (size, fill) = (size_of(values.size()), fill.clone());
            let fill = move |at, out: &mut [u8]| fill(&values, at, out);
            Ok(cache.content(id, Uniform { size, atom_bytes, fill }))
        })
    }

    /// As [`Self::computed`], where `fill` reads these values and some others.
    pub fn computed_with(
        &self,
        other: &Self,
        how: impl Hash,
        atom_bytes: u64,
        size_of: impl Fn(u64) -> u64 + Send + Sync + 'static,
        fill: impl Fn(&[ContentRef; 2], u64, &mut [u8]) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        let (id, second, fill) = (self.id.with((other.id, how)), other.clone(), Arc::new(fill));
        let mut computed = self.remade(id, move |values| {
            let (size, fill) = (size_of(values.size()), fill.clone());
            let inputs = [values, second.open_despite_refusal()?];
            let fill = move |at, out: &mut [u8]| fill(&inputs, at, out);
            Ok(second.cache.content(id, Uniform { size, atom_bytes, fill }))
        });
        computed.share_refusal(other);
        computed
    }

    /// Values of `size` bytes, changed where they lie. `edit` also gets the index of the first.
    pub fn edited(
        &self,
        how: impl Hash,
        size: usize,
        edit: impl Fn(u64, &mut [u8]) + Send + Sync + 'static,
    ) -> Self {
        self.computed(how, size as u64, std::convert::identity, move |values, at, out| {
            values.copy(at, out)?;
            edit(at / size as u64, out);
            Ok(())
        })
    }

    /// Values of `from` bytes as values of `to` bytes. `convert` gets the index of the first, the
    /// old ones, which it may overwrite, and room for the new ones.
    pub fn converted(
        &self,
        how: impl Hash,
        (from, to): (usize, usize),
        convert: impl Fn(u64, &mut [u8], &mut [u8]) + Send + Sync + 'static,
    ) -> Self {
        let cache = self.cache.clone();
        let size_of = move |size| size / from as u64 * to as u64;
        self.computed(how, to as u64, size_of, move |values, at, out| {
            let first = at / to as u64;
            with_scratch(&cache, out.len() / to * from, |old| {
                values.copy(first * from as u64, old)?;
                convert(first, old, out);
                Ok(())
            })
        })
    }
}
