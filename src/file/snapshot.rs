//! One generation of a CDF, as opened by one path: its ids, its bytes, and the header and indexes
//! that are parsed from them when they are needed.

use std::path::Path;
use std::sync::Arc;

use super::cdf_file::{CdfFile, Overwrite};
use super::damage::Findings;
use super::descriptor::Descriptor;
use super::generation::Rewrite;
use super::inflate::Compressed;
use super::parts::Parts;
use super::source::{SourceFile, StorePath};
use crate::base::{Error, Extent, Fingerprint, Id, ReadAt, Result};
use crate::cache::{Buffer, Cache, PieceKey, Weigh};
use crate::cdf::envelope::{self, Envelope, Magic};
use crate::cdf::{Header, Index, IndexDepth, Storage};
use crate::store::{Caller, Locality, Stat, Store, StoreFile, changed_outside};

/// The end of a compressed file, which holds the CRC of all of it.
const TAIL_BYTES: u64 = 128;
/// Reading this much costs as much as opening the file for half a dozen variables.
const MAX_HELD_BYTES: u64 = 512 << 10;

pub struct Snapshot {
    file: Arc<CdfFile>,
    pub(super) source: SourceFile,
    /// Whether the file is gzip around a CDF, whatever its name.
    pub is_gz: bool,
    pub envelope: Envelope,
    parts: Parts,
    pub(super) findings: Findings,
}

/// While it is cached, so is the snapshot that it was read for.
struct CachedOutline {
    header: Arc<Header>,
    _snapshot: Arc<Snapshot>,
}

impl Weigh for CachedOutline {
    fn weight(&self) -> u64 {
        1024 + self.header.weight()
    }
}

impl Weigh for Header {
    fn weight(&self) -> u64 {
        1024 + 2 * self.bytes
    }
}

impl Weigh for Index {
    fn weight(&self) -> u64 {
        let extents = self.vxrs.capacity() + self.spare.as_ref().map_or(0, Vec::capacity);
        let blocks = self.blocks.capacity() * size_of::<crate::cdf::Block>();
        (size_of::<Self>() + blocks + extents * size_of::<Extent>()) as u64
    }
}

/// Identity.
impl Snapshot {
    /// Names all that is cached of it. It changes whenever the file is read anew.
    pub fn id(&self) -> Id {
        self.contents_id().with(self.path().as_os_str())
    }

    /// As [`Self::id`], for all paths to the file.
    pub(super) fn contents_id(&self) -> Id {
        self.parts.qualify(self.source.generation.id, |part| part.id)
    }

    /// The same across our own saves, and for all paths to the file.
    pub fn lineage(&self) -> Id {
        self.parts.qualify(self.source.generation.lineage.id, |part| part.lineage.id)
    }

    /// Changes with every save and every change that is seen, but not for reading the file anew.
    pub fn version(&self) -> Id {
        self.lineage().with(self.source.generation.saves)
    }

    /// Changes with the file, and is alike on every host, so it holds no inode and no ctime.
    pub fn fingerprint(&self) -> Fingerprint {
        let stats = std::iter::once(self.stat()).chain(self.parts.stats());
        stats.fold(Fingerprint::default(), |sum, stat| {
            let (time, tag) = (stat.modified, stat.stamp.map_or(0, |stamp| stamp.tag));
            let numbers = [stat.size(), time.seconds as u64, time.nanoseconds.into(), tag];
            numbers.into_iter().fold(sum, Fingerprint::with_number)
        })
    }

    pub fn store(&self) -> &Arc<dyn Store> {
        &self.source.store
    }

    pub fn path(&self) -> &Path {
        &self.source.path
    }

    pub fn stat(&self) -> Stat {
        self.source.generation.stat
    }

    pub fn locality(&self) -> Locality {
        self.source.locality
    }

    pub fn cache(&self) -> &Arc<Cache> {
        &self.source.resources.cache
    }

    /// Whether a multi-file CDF's other files are as they were.
    pub(super) fn has_same_parts(self: &Arc<Self>, caller: &Caller) -> Result<bool> {
        if self.parts.is_empty() {
            return Ok(true);
        }
        let parts = Parts::find(caller, &self.source, &*self.outline(caller)?)?;
        Ok(parts.qualify(self.source.generation.id, |part| part.id) == self.contents_id())
    }
}

/// Reading.
impl Snapshot {
    pub(super) fn read(
        caller: &Caller,
        file: Arc<CdfFile>,
        source: SourceFile,
        magic: Magic,
    ) -> Result<Arc<Self>> {
        let is_gz = magic.starts_with(&envelope::GZIP);
        let stored = source.generation.recording(source.bytes(caller)?);
        let envelope = match is_gz {
            true => Envelope::read(&*source.gunzipped(caller)?)?,
            false => Envelope::read(&*stored)?,
        };
        let (parts, findings) = Default::default();
        let mut snapshot = Self { file, source, is_gz, envelope, parts, findings };
        if snapshot.is_inflated() {
            let at = stored.size().saturating_sub(TAIL_BYTES);
            stored.read_vec(Extent { at, size: stored.size() - at })?;
        }

        let header = Arc::new(snapshot.read_outline(caller)?);
        snapshot.parts = Parts::find(caller, &snapshot.source, &header)?;
        let snapshot = Arc::new(snapshot);
        let outline = CachedOutline { header, _snapshot: snapshot.clone() };
        snapshot.cache().metadata.insert(snapshot.id(), outline);
        Ok(snapshot)
    }

    fn is_inflated(&self) -> bool {
        self.is_gz || self.envelope.packed.is_some()
    }

    /// The bytes of the CDF itself, without any gzip around it.
    pub(super) fn raw(&self, caller: &Caller) -> Result<Arc<dyn ReadAt>> {
        if self.is_gz { self.source.gunzipped(caller) } else { self.source.bytes(caller) }
    }

    /// The bytes that the header's offsets point into.
    pub(super) fn image(&self, caller: &Caller) -> Result<Arc<dyn ReadAt>> {
        match self.cache().cached(&self.image_key()) {
            Some(in_memory) => Ok(in_memory),
            None => self.image_of(self.raw(caller)?),
        }
    }

    /// Reads a small file into the cache, so that its variables need not open it one by one.
    pub fn hold_if_small(&self, caller: &Caller) -> Result<()> {
        if self.is_inflated() || self.stat().size() > MAX_HELD_BYTES {
            return Ok(());
        }
        let fill = |image: &mut Buffer| self.raw(caller)?.read_at(0, image);
        self.cache().piece_if_room(self.image_key(), fill).map(drop)
    }

    pub fn image_of(&self, raw: Arc<dyn ReadAt>) -> Result<Arc<dyn ReadAt>> {
        let Some(packed) = &self.envelope.packed else { return Ok(raw) };
        self.source.resources.inflater.inflated(&Compressed {
            id: self.image_key().0,
            codec: packed.compression,
            bytes: &*raw,
            data: packed.data,
            prefix: &self.envelope.magic,
            size: packed.inflated_size,
        })
    }

    fn image_key(&self) -> PieceKey {
        let size = match &self.envelope.packed {
            Some(packed) => self.envelope.magic.len() as u64 + packed.inflated_size,
            None => self.stat().size(),
        };
        (self.source.generation.id.with("image"), 0, size as usize)
    }

    /// The bytes that a variable's index points into.
    pub(super) fn bytes_of(
        &self,
        caller: &Caller,
        number: usize,
        storage: &Storage,
    ) -> Result<Arc<dyn ReadAt>> {
        match self.parts.get(number) {
            None => self.image(caller),
            Some(_) if storage.records() == 0 => Ok(Arc::new(Vec::new())),
            Some(Ok(part)) => part.bytes(caller),
            Some(Err(missing)) => Err(missing.clone()),
        }
    }

    fn for_parsing(&self, bytes: Arc<dyn ReadAt>) -> Arc<dyn ReadAt> {
        let is_stored_so = !self.is_inflated() && self.parts.is_empty();
        if is_stored_so { self.source.generation.recording(bytes) } else { bytes }
    }

    fn read_outline(&self, caller: &Caller) -> Result<Header> {
        Header::read_outline(&*self.for_parsing(self.image(caller)?), self.envelope.dialect)
    }

    /// The variables, perhaps without any attributes.
    pub fn outline(self: &Arc<Self>, caller: &Caller) -> Result<Arc<Header>> {
        let read = || {
            let header = Arc::new(self.read_outline(caller)?);
            Ok(CachedOutline { header, _snapshot: self.clone() })
        };
        Ok(self.cache().metadata.get_or_make(self.id(), read)?.header.clone())
    }

    /// For whoever is done with the file. Memory that is reused costs far less than fresh pages.
    pub fn forget(&self) {
        self.cache().metadata.remove::<CachedOutline>(self.id());
        self.cache().metadata.remove::<Header>(self.source.generation.id);
        self.source.resources.inflater.forget(&self.image_key());
    }

    pub fn header(self: &Arc<Self>, caller: &Caller) -> Result<Arc<Header>> {
        let read = || {
            let outline = Header::clone(&*self.outline(caller)?);
            outline.with_attributes(&*self.for_parsing(self.image(caller)?))
        };
        self.cache().metadata.get_or_make(self.source.generation.id, read)
    }

    /// The variables, with at least the attributes whose names pass a test. No header is kept,
    /// since this is for whoever passes through many files.
    pub fn header_with(
        self: &Arc<Self>,
        caller: &Caller,
        is_wanted: fn(&[u8]) -> bool,
    ) -> Result<Header> {
        let outline = self.outline(caller)?;
        self.cache().metadata.remove::<CachedOutline>(self.id());
        Arc::unwrap_or_clone(outline).with_some_attributes(&*self.image(caller)?, is_wanted)
    }

    /// `bytes` is called only if the index is not at hand.
    pub(super) fn index(
        &self,
        number: usize,
        storage: &Storage,
        depth: IndexDepth,
        bytes: impl FnOnce() -> Result<Arc<dyn ReadAt>>,
    ) -> Result<Arc<Index>> {
        self.cache().metadata.get_or_make(self.contents_id().with((number, depth)), || {
            storage.index(&*self.for_parsing(bytes()?), depth)
        })
    }
}

/// Saves by this process.
impl Snapshot {
    /// The file as it is now, if only our own saves have changed it since this snapshot.
    pub fn latest(&self, caller: &Caller) -> Result<Arc<Self>> {
        let at = StorePath { store: self.store(), path: self.path() };
        let stat = self.store().stat(caller, self.path());
        match stat.and_then(|stat| self.source.resources.open_with_stat(caller, at, &stat)) {
            Ok(latest) if latest.lineage() == self.lineage() => Ok(latest),
            Err(error) if error.is_damage() => Err(self.why_unreadable()),
            Err(error) if !error.is_missing() => Err(error),
            _ => Err(changed_outside()),
        }
    }

    /// numpy sees only the error of its second close, which must still name the full disk.
    fn why_unreadable(&self) -> Error {
        self.source.generation.lineage.failure.lock().clone().unwrap_or_else(changed_outside)
    }

    /// Whether one of our saves has made it.
    pub fn is_our_save(&self) -> bool {
        self.source.generation.saves > 0
    }

    /// What our saves since this snapshot have done to the variable with this number.
    pub fn touched_since(&self, number: usize) -> Option<Rewrite> {
        self.source.generation.touched_since(number)
    }

    /// Another descriptor of the file, as bytes that fail once they are not this snapshot's.
    pub fn read_through(&self, file: Arc<dyn StoreFile>) -> Arc<dyn ReadAt> {
        Arc::new(Descriptor { file, generation: self.source.generation.clone() })
    }

    /// Call it just before the first write to `file`. Fails if that is no longer this snapshot.
    pub fn begin_overwrite(&self, file: &dyn StoreFile) -> Result<Overwrite<'_>> {
        let _overwriting = self.file.overwriting.lock();
        // Other CDF libraries take no lock, and this is the last chance to notice them.
        self.source.generation.confirm_for_overwrite(file)?;
        self.source.generation.lineage.begin_save();
        Ok(Overwrite { file: &self.file, source: &self.source, _overwriting })
    }
}
