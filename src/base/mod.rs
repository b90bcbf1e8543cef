//! What every layer uses: errors, positioned reads, identities, limits and vector dispatch.

pub mod bytes;
mod error;
mod free_list;
pub mod heap;
pub mod helpers;
mod id;
pub mod interrupt;
pub mod limits;
mod memo;
#[cfg(feature = "mount")]
pub mod mounts;
#[cfg(feature = "mount")]
pub mod process;
pub mod simd;
pub mod text;
pub mod threads;

pub use bytes::{Extent, FileRead, FileWrite, ReadAt};
pub use error::{Context, Error, Kind, Result};
pub(crate) use error::{ensure, error};
pub use free_list::FreeList;
pub use id::{Fingerprint, Id};
pub use memo::Memo;
