//! Where the bytes of an archive lie. Nothing above this folder touches a source in another way.

mod archive;
mod buffered;
mod caller;
mod cdf_name;
mod interface;
#[cfg(feature = "mount")]
pub mod local;
mod locator;
#[cfg(test)]
pub mod memory;
mod name_set;
#[cfg(not(feature = "mount"))]
mod portable;
mod remote;
mod stat;
pub mod watch;

pub use archive::{Archive, Bounds, ResolvedPath};
pub use buffered::Buffered;
pub use caller::{Caller, User};
pub use cdf_name::is_cdf_name;
pub use interface::{DirEntry, Locality, Lock, Rights, Store, StoreFile};
#[cfg(feature = "mount")]
pub use local::LocalStore;
pub use locator::{
    Location, Locator, directory_of, display_name, has_credentials, is_url, real_path, split_local,
};
pub use name_set::NameSet;
#[cfg(not(feature = "mount"))]
pub use portable::LocalStore;
pub use remote::{RemoteSettings, traffic};
pub use stat::{FileId, FileKind, Ownership, Stamp, Stat, Timestamp, changed_outside};
