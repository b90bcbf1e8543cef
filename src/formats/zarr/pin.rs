//! The ID in `@data.ID.zarr`, which names one layout of a store on every host.

use std::fmt;

use super::chunks::Chunks;
use crate::base::Fingerprint;
use crate::dataset::Dataset;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Pin(u64);

impl Pin {
    /// From the sources' fingerprint, and from all that says where a value lies in a chunk.
    pub fn of(dataset: &Dataset) -> Self {
        let mut sum = dataset.schema.fingerprint;
        for variable in dataset.variables() {
            let chunks = Chunks::of(&variable);
            sum = sum.with_bytes(&*variable.stem).with_bytes(chunks.array.dtype());
            let sizes = chunks.array.variable.shape().into_iter().chain(chunks.shape());
            sum = sizes.fold(sum, Fingerprint::with_number);
        }
        for source in dataset.schema.sources.iter().flatten() {
            sum = sum
                .with_bytes(&source.file)
                .with_number(source.records)
                .with_number(source.dropped);
        }
        Self(sum.0)
    }

    pub fn of_store_name(name: &str) -> Option<Self> {
        let digits = name.strip_prefix("@data.")?.strip_suffix(".zarr")?;
        u64::from_str_radix(digits, 16).ok().map(Self)
    }
}

/// The name of the pinned store.
impl fmt::Display for Pin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "@data.{:016x}.zarr", self.0)
    }
}
