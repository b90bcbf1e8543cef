//! One CDF as a [`Snapshot`], which reads as itself or fails.
//!
//! [`Files`] turns a path into the snapshot that is current. A snapshot is small and holds no
//! descriptor. Each read is followed by a `stat`, so bytes of two versions never mix.
//!
//! Nothing here writes. But this process may save a CDF through [`Snapshot::begin_overwrite`], and
//! readers should not notice. So the file's successive states form a *lineage*, along which a
//! [`Follower`] moves. Any other change begins a new lineage, and ends the old one's readers with
//! ESTALE.
//!
//! Locks are taken in this order: the source file's own, then `CdfFile::overwriting`, then any one
//! of the others, which are never held across a call to the store.

mod cdf_file;
mod damage;
mod decode;
mod descriptor;
mod files;
mod follower;
mod generation;
mod inflate;
pub mod locking;
mod parts;
mod snapshot;
mod source;
mod variable;

pub use cdf_file::Overwrite;
pub use files::{FileOptions, Files, Recover};
pub use follower::{Follower, retrying};
pub use generation::Rewrite;
pub use snapshot::Snapshot;
pub use source::StorePath;
pub use variable::StoredVariable;
