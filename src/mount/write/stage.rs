//! The writes and truncations of a file that are not saved yet, each with its writer.
//!
//! They are kept as layers, oldest first, so that the file can be read with any set of writers left
//! out, and a writer can be taken away without a trace.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use rangemap::RangeSet;

use super::ids::{WriterId, Writers};
use super::sparse::{Budget, SparseBytes, check_size, indices, range_of};
use crate::base::bytes::{overlap, steps};
use crate::base::{ReadAt, Result, ensure, error};
use crate::cache::ContentRef;
use crate::edit::parse::WrittenBytes;
use crate::file::Rewrite;

/// All of a file, however long it is.
pub const EVERYTHING: Range<u64> = 0..u64::MAX;

/// An optional truncation, and then writes.
struct Layer {
    writer: WriterId,
    /// From here on, it hides all that lies beneath it.
    truncated_to: Option<u64>,
    /// The size that its last truncation set.
    size: Option<u64>,
    written: RangeSet<u64>,
    /// The lowest offset that was written because the file seemed to end there.
    appended_at: Option<u64>,
}

impl Layer {
    fn new(writer: WriterId) -> Self {
        Self { writer, truncated_to: None, size: None, written: RangeSet::new(), appended_at: None }
    }

    fn end(&self) -> u64 {
        self.written.last().map_or(0, |run| run.end)
    }

    /// The ranges whose bytes it decides. A truncation decides all that follow it.
    fn ranges(&self) -> impl Iterator<Item = Range<u64>> {
        let cut_off = self.truncated_to.map(|size| size..u64::MAX);
        self.written.iter().cloned().chain(cut_off)
    }

    fn written_among(&self, wanted: &RangeSet<u64>) -> Vec<Range<u64>> {
        let mut parts = Vec::new();
        for range in wanted.iter() {
            parts.extend(self.written.overlapping(range).map(|run| overlap(run, range)));
        }
        parts
    }

    fn touches(&self, range: &Range<u64>) -> bool {
        self.truncated_to.is_some_and(|size| size < range.end) || self.written.overlaps(range)
    }
}

pub struct Stage {
    budget: Arc<Budget>,
    layers: Vec<Layer>,
    /// The latest bytes of each writer, which serve all its layers.
    bytes: HashMap<WriterId, SparseBytes>,
}

impl Stage {
    pub fn new(budget: &Arc<Budget>) -> Self {
        Self { budget: budget.clone(), layers: Vec::new(), bytes: HashMap::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.layers.is_empty()
    }

    pub fn write(&mut self, writer: WriterId, at: u64, bytes: &[u8]) -> Result<()> {
        let range = range_of(at, bytes);
        if range.is_empty() {
            return Ok(());
        }
        let new = || SparseBytes::new(&self.budget);
        self.bytes.entry(writer).or_insert_with(new).write(at, bytes)?;

        // The writer's latest layer will do, unless another's lies above it here.
        let is_in_the_way = |layer: &Layer| layer.touches(&range) || layer.truncated_to.is_some();
        let topmost =
            self.layers.iter_mut().rfind(|layer| layer.writer == writer || is_in_the_way(layer));
        if let Some(layer) = topmost.filter(|layer| layer.writer == writer) {
            layer.written.insert(range);
            return Ok(());
        }
        self.remove_range(writer, &range);
        self.layers.push(Layer { written: [range].into(), ..Layer::new(writer) });
        Ok(())
    }

    /// Says that the writer's last write went to `at` because the file ended there.
    pub fn note_append(&mut self, writer: WriterId, at: u64) {
        if let Some(layer) = self.layers.iter_mut().rfind(|layer| layer.writer == writer) {
            layer.appended_at = Some(layer.appended_at.map_or(at, |earlier| earlier.min(at)));
        }
    }

    pub fn truncate(&mut self, writer: WriterId, size: u64) -> Result<()> {
        check_size(size)?;
        if size == 0 {
            self.remove(writer);
        }
        self.remove_range(writer, &(size..u64::MAX));
        if self.layers.last().is_none_or(|layer| layer.writer != writer) {
            self.layers.push(Layer::new(writer));
        }
        let layer = self.layers.last_mut().expect("there is one now");
        layer.truncated_to = Some(layer.truncated_to.map_or(size, |lower| lower.min(size)));
        layer.size = Some(size);
        Ok(())
    }

    /// Takes a range that is about to be covered out of a writer's layers, so that they stay few.
    fn remove_range(&mut self, writer: WriterId, range: &Range<u64>) {
        for layer in self.layers.iter_mut().filter(|layer| layer.writer == writer) {
            layer.written.remove(range.clone());
        }
        self.layers.retain(|layer| layer.ranges().next().is_some());
    }

    /// Takes away all that a writer has done, and hands over its bytes.
    pub fn remove(&mut self, writer: WriterId) -> Option<SparseBytes> {
        self.layers.retain(|layer| layer.writer != writer);
        self.bytes.remove(&writer)
    }

    /// Where the file would read differently without these writers.
    pub fn ranges_of(&self, writers: &Writers) -> RangeSet<u64> {
        let layers = self.layers.iter().filter(|layer| writers.contains(&layer.writer));
        layers.flat_map(Layer::ranges).collect()
    }

    pub fn has_work_of(&self, writer: WriterId) -> bool {
        self.layers.iter().any(|layer| layer.writer == writer)
    }

    /// Whether a writer has done more than truncate.
    pub fn has_bytes_of(&self, writer: WriterId) -> bool {
        self.layers.iter().any(|layer| layer.writer == writer && !layer.written.is_empty())
    }

    pub fn has_emptied(&self, writer: WriterId) -> bool {
        self.layers.iter().any(|layer| layer.writer == writer && layer.truncated_to == Some(0))
    }

    pub fn has_written(&self, writer: WriterId, offset: u64) -> bool {
        self.layers.iter().any(|layer| layer.writer == writer && layer.written.contains(&offset))
    }

    pub fn is_touched_by_others(&self, writer: WriterId, range: &Range<u64>) -> bool {
        self.layers.iter().any(|layer| layer.writer != writer && layer.touches(range))
    }

    /// Those of `candidates`, apart from `by`, that have changed something before one of `by` did.
    pub fn overwritten(&self, candidates: &Writers, by: &Writers) -> Writers {
        let others = candidates.difference(by).copied();
        others.filter(|&writer| self.is_overwritten(writer, by)).collect()
    }

    fn is_overwritten(&self, writer: WriterId, others: &Writers) -> bool {
        let mut own = self.layers.iter().enumerate().filter(|(_, layer)| layer.writer == writer);
        own.any(|(number, layer)| {
            let later = self.layers[number..].iter().filter(|later| others.contains(&later.writer));
            later.flat_map(Layer::ranges).any(|range| layer.touches(&range))
        })
    }

    /// The file as it reads over `base`, with the work of the chosen writers.
    pub fn over(&self, base: &ContentRef, is_chosen: impl Fn(WriterId) -> bool) -> StagedFile<'_> {
        let layers: Vec<&Layer> = self.layers.iter().filter(|l| is_chosen(l.writer)).collect();
        let (mut size, mut base_size) = (base.size(), base.size());
        let mut appends_inside = false;
        for layer in &layers {
            base_size = base_size.min(layer.truncated_to.unwrap_or(u64::MAX));
            size = layer.size.unwrap_or(size).max(layer.end());
            appends_inside |= layer.appended_at.is_some_and(|at| at < base_size);
        }
        StagedFile { stage: self, layers, base: base.clone(), size, base_size, appends_inside }
    }
}

/// A written file as it reads. What was never written reads as zeros.
pub struct StagedFile<'a> {
    stage: &'a Stage,
    layers: Vec<&'a Layer>,
    base: ContentRef,
    size: u64,
    /// How much of the base no truncation has cut off.
    base_size: u64,
    /// Whether an append relied on a truncation that is not among the layers.
    appends_inside: bool,
}

impl StagedFile<'_> {
    /// The parts of `range` that show written bytes.
    fn written_in(&self, range: &Range<u64>) -> RangeSet<u64> {
        let mut written = RangeSet::new();
        for layer in &self.layers {
            if let Some(size) = layer.truncated_to {
                written.remove(size..u64::MAX);
            }
            let runs = layer.written.overlapping(range).map(|run| overlap(run, range));
            written.extend(runs.filter(|run| !run.is_empty()));
        }
        written
    }

    /// The first part of `range` that neither the base nor a writer has filled.
    pub fn first_gap(&self, range: &Range<u64>) -> Option<Range<u64>> {
        let past_base = overlap(range, &(self.base_size..self.size));
        if past_base.is_empty() {
            return None;
        }
        self.written_in(&past_base).gaps(&past_base).next()
    }

    /// Fails unless every byte is where its writer meant it to be.
    pub fn check_whole(&self) -> Result<()> {
        ensure!(
            !self.appends_inside,
            Invalid,
            "it was appended to while another writer had cut it short; append again"
        );
        let Some(gap) = self.first_gap(&EVERYTHING) else { return Ok(()) };
        Err(error!(
            Invalid,
            "bytes {} to {} were never written; check the dtype and shape of a memory map",
            gap.start,
            gap.end - 1
        ))
    }

    /// As it is parsed. Its layers do not tell whether it was emptied before an earlier save.
    pub fn as_written(&self, rewrite: Rewrite) -> WrittenBytes<'_> {
        WrittenBytes { bytes: self, changed: self.written_in(&EVERYTHING), rewrite }
    }

    /// The writer of all its bytes, if there is just one and none comes from the base.
    pub fn sole_writer(&self) -> Option<WriterId> {
        let writer = self.layers.first()?.writer;
        let is_sole = self.base_size == 0 && self.layers.iter().all(|layer| layer.writer == writer);
        is_sole.then_some(writer)
    }

    /// A copy that depends on neither the stage nor the base.
    pub fn to_content(&self) -> Result<ContentRef> {
        let mut copy = SparseBytes::new(&self.stage.budget);
        for step in steps(0..self.size, 1 << 20) {
            copy.write(step.start, &self.padded(step)?)?;
        }
        Ok(copy.into_content(self.size))
    }

    /// The bytes of a range, with zeros past the end of the file.
    pub fn padded(&self, range: Range<u64>) -> Result<Vec<u8>> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        let inside = overlap(&range, &(0..self.size));
        if !inside.is_empty() {
            self.read_at(inside.start, &mut bytes[indices(&inside, range.start)])?;
        }
        Ok(bytes)
    }

    fn copy_base(&self, at: u64, out: &mut [u8]) -> Result<()> {
        let from_base = self.base_size.saturating_sub(at).min(out.len() as u64);
        let (old, rest) = out.split_at_mut(from_base as usize);
        rest.fill(0);
        if old.is_empty() { Ok(()) } else { self.base.copy(at, old) }
    }
}

impl ReadAt for StagedFile<'_> {
    fn size(&self) -> u64 {
        self.size
    }

    fn read_unverified(&self, at: u64, out: &mut [u8]) -> Result<()> {
        let wanted = range_of(at, out);
        ensure!(wanted.end <= self.size, Invalid, "the file ends after {} bytes", self.size);
        if wanted.is_empty() {
            return Ok(());
        }
        // From the top down, so that no byte is read that something above it hides.
        let mut missing = RangeSet::from([wanted]);
        for layer in self.layers.iter().rev() {
            for part in layer.written_among(&missing) {
                let bytes = &self.stage.bytes[&layer.writer];
                bytes.lay_over(part.start, &mut out[indices(&part, at)])?;
                missing.remove(part);
            }
            let Some(size) = layer.truncated_to else { continue };
            for part in missing.iter().filter(|part| part.end > size) {
                out[indices(&(part.start.max(size)..part.end), at)].fill(0);
            }
            missing.remove(size..u64::MAX);
        }
        for part in missing.iter() {
            self.copy_base(part.start, &mut out[indices(part, at)])?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cache::{Cache, Memory};

    #[test]
    fn one_writer_s_writes_and_truncations_make_one_layer() {
        let mut stage = Stage::new(&Budget::new(Cache::new(4 << 20, 1).unwrap()));
        let writer = WriterId::Open(0);
        for at in 1..4 {
            stage.write(writer, at, &[at as u8, 9]).unwrap();
            stage.truncate(writer, at + 1).unwrap();
        }
        stage.truncate(writer, 5).unwrap();
        let file = stage.over(&Memory::shared([7; 8]), |_| true);
        assert_eq!((file.size(), file.padded(0..5).unwrap()), (5, vec![7, 1, 2, 3, 0]));
        assert_eq!(stage.layers.len(), 1);
    }
}
