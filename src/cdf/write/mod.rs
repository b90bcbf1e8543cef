//! A changed CDF as patches over the old one: every record is placed, and then emitted.
//!
//! Records point at one another, so all offsets are settled before the first is written. Old
//! records stay where they are if they can, so that a save writes little more than what changed.

mod blocks;
mod change;
mod create;
pub mod descriptors;
pub mod draft;
mod emit;
pub mod layout;
mod plan;
mod space;

pub use change::{Change, NewValues, RecordSource};
pub use create::{Creation, ReadRecords};
