//! A changed CDF as patches over the old one: every record is placed, and then emitted.

mod blocks;
mod change;
mod create;
pub mod descriptors;
pub mod draft;
mod emit;
pub mod layout;
mod plan;
mod rename;
mod space;

pub use change::{Change, NewValues, RecordSource};
pub use create::{Creation, ReadRecords};
pub use rename::Pointer;
