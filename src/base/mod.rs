//! What every layer uses: errors, positioned reads, identities, limits and vector dispatch.

pub mod bytes;
mod error;
mod free_list;
pub mod heap;
mod id;
mod interner;
pub mod limits;
mod memo;
pub mod mounts;
pub mod process;
pub mod simd;
pub mod text;
pub mod threads;

pub use bytes::{Extent, RandomAccess, ReadAt};
pub use error::{Context, Error, Kind, Result};
pub(crate) use error::{ensure, error};
pub use free_list::FreeList;
pub use id::{Fingerprint, Id};
pub use interner::Interner;
pub use memo::Memo;
