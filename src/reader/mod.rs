//! From a path or a URL with views to a dataset, and from that to values in the caller's buffer.
//!
//! The mount, the commands and Python all walk the same tree of names, so its rules are here and
//! nowhere else. An [`Address`] is a directory of that tree as plain data. A [`Reader`] enters one,
//! which gives the [`Directory`] as it is at that moment. Nothing is remembered here, nothing is
//! written, and no lock is taken.
//!
//! ```
//! use cdffs::reader::{self, read_records};
//!
//! let dataset = reader::open("fixtures/cdf/plain.cdf/@nan".as_ref())?.dataset()?;
//! let field = dataset.named("B").expect("the file has a variable B");
//! let mut two_records = vec![0; 2 * field.record_bytes() as usize];
//! read_records(&field, 1, &mut two_records)?;
//! assert_eq!((&field.dims[..], two_records.len()), (&[3][..], 24));
//! # Ok::<(), cdffs::base::Error>(())
//! ```

mod address;
mod directory;
#[cfg(feature = "mount")]
pub mod in_mount;
mod request;
mod source_names;
mod values;

use std::sync::Arc;

pub use address::{Address, AddressKind, VIEWS, View, asks_for_view, view_names};
pub use directory::{Contents, Directory, shown_mode, zarr_store};
pub use request::{Request, Target, open};
pub use source_names::source_name;
pub use values::{Destination, read_all, read_records};

use crate::file::Files;
use crate::store::Archive;

/// An archive, and the means to read it.
pub struct Reader {
    pub files: Arc<Files>,
    pub archive: Archive,
    /// Where views find master CDFs, beside those that lie with the data.
    pub masters: Option<Archive>,
}
