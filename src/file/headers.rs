//! A version's bytes, and the header and indexes that are read from them when they are needed.

use std::sync::Arc;

use super::cdf_file::Version;
use crate::base::{Id, ReadAt, Result};
use crate::cdf::{Header, Index, Storage};
use crate::store::Caller;

/// How much of an index has been read.
#[derive(Clone, Copy, Hash)]
pub(super) enum IndexDepth {
    /// Enough to read by.
    Outline,
    Full,
}

/// About what a header takes in memory.
fn weight(header: &Header) -> u64 {
    1024 + 2 * header.bytes
}

impl Version {
    /// The bytes of the CDF itself, without any gzip around it.
    pub(super) fn raw(&self, caller: &Caller) -> Result<Arc<dyn ReadAt>> {
        match self.is_gz {
            true => self.source.gunzipped(caller),
            false => Ok(self.source.descriptor(caller)?),
        }
    }

    /// The bytes that the header's offsets point into.
    pub(super) fn image(&self, caller: &Caller) -> Result<Arc<dyn ReadAt>> {
        self.resources().inflater.image(self.source.revision.id, self.raw(caller)?, &self.envelope)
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
            Some(Ok(part)) => Ok(part.descriptor(caller)?),
            Some(Err(missing)) => Err(missing.clone()),
        }
    }

    fn outline_id(&self) -> Id {
        self.source.revision.id
    }

    pub(super) fn keep_outline(&self, outline: Arc<Header>) {
        let weight = weight(&outline);
        let _ = self.resources().headers.get_or_make(self.outline_id(), || Ok((outline, weight)));
    }

    /// The variables, perhaps without any attributes.
    pub fn outline(&self, caller: &Caller) -> Result<Arc<Header>> {
        self.resources().headers.get_or_make(self.outline_id(), || {
            let outline = Header::read_outline(&*self.image(caller)?, self.envelope.dialect)?;
            let weight = weight(&outline);
            Ok((Arc::new(outline), weight))
        })
    }

    pub fn header(&self, caller: &Caller) -> Result<Arc<Header>> {
        let id = self.outline_id().with("attributes");
        self.resources().headers.get_or_make(id, || {
            let header = self.outline(caller)?.with_attributes(&*self.image(caller)?)?;
            let weight = weight(&header);
            Ok((Arc::new(header), weight))
        })
    }

    /// The variables, with at least the attributes whose names pass a test. It is not kept.
    pub fn header_with(&self, caller: &Caller, is_wanted: fn(&[u8]) -> bool) -> Result<Header> {
        self.outline(caller)?.with_some_attributes(&*self.image(caller)?, is_wanted)
    }

    /// `bytes` is called only if the index is not at hand.
    pub(super) fn index(
        &self,
        number: usize,
        storage: &Storage,
        depth: IndexDepth,
        bytes: impl FnOnce() -> Result<Arc<dyn ReadAt>>,
    ) -> Result<Arc<Index>> {
        let id = self.parts.qualify(self.source.revision.id).with((number, depth));
        self.resources().indexes.get_or_make(id, || {
            let index = match depth {
                IndexDepth::Outline => storage.outline(&*bytes()?)?,
                IndexDepth::Full => storage.index(&*bytes()?)?,
            };
            let weight = index.weight();
            Ok((Arc::new(index), weight))
        })
    }
}
