//! The Common Data Format: its records, index, codecs and encodings.
//!
//! `record/` declares the records, `read/` turns them into a [`Header`] and an [`Index`] for each
//! variable, and `write/` turns a changed header back. Records are named as in NASA's
//! specification; [`record::Type`] spells the names out.

pub mod checksum;
pub mod codec;
mod encoding;
pub mod envelope;
mod header;
mod index;
mod pointers;
mod read;
pub mod record;
mod storage;
pub mod transpose;
mod types;
mod vax;
mod version;
pub mod write;

pub use codec::Compression;
pub use encoding::{Encoding, Form};
pub use header::{Attribute, Entry, Header, Owner, Sparse, Value, Variable};
pub use index::{Block, Index, IndexDepth, check_disjoint};
pub use pointers::is_pointer;
pub use storage::Storage;
pub use types::{DataType, Number, Scalar};
pub use version::FormatVersion;
