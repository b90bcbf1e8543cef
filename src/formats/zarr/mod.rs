//! `@data.zarr`: a dataset as a Zarr version 2 store without compression, with the conventions
//! that xarray reads.

mod attributes;
mod chunks;
mod dimensions;
mod footprint;
mod pin;
mod pointers;
mod store;

pub use chunks::{Chunks, chunk_number};
pub use footprint::Footprint;
pub use pin::Pin;
pub use store::{ARRAY_LAYOUT, CONSOLIDATED, Part, ZarrStore};

#[cfg(test)]
mod tests;
