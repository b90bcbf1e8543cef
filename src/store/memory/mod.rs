//! A store in memory, for tests: it counts calls, fails or pauses them, and models hosts that
//! share a disk, coarse clocks, full disks and power cuts.

mod calls;
mod disk;
mod file;
mod host;
mod power_cut;
mod process;
mod store;
mod tests;

pub use calls::{Call, Event, Pause};
pub use disk::{Clock, Space, Step};
pub use power_cut::Recording;
pub use process::Locks;
pub use store::{BlindWatch, MemoryStore};
