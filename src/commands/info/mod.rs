//! `cdffs info`: what is in a CDF, a view or an archive, for people and as JSON.

mod archive;
mod dataset;
mod text;

pub use archive::ArchiveInfo;
pub use dataset::DatasetInfo;
pub use text::omission;
