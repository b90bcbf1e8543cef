//! Saving a changed CDF over itself, so that a crash leaves the old file or the new one.
//!
//! [`prepare`] writes every new byte into the journal and leaves the CDF alone. Only
//! [`Prepared::commit`] touches it. The caller holds the file's exclusive lock throughout. Since
//! a lock may hold on one host only, the journal's name is what keeps other hosts out: only one
//! process can create it, and nobody takes it over without proof that its writer has ended.

mod backup;
mod commit;
mod create;
mod exclusive;
pub mod journal;
mod leftover;
mod prepare;
mod recover;
mod site;
mod takeover;
#[cfg(test)]
mod tests;
mod writer;

pub use backup::Backup;
pub use commit::{Failure, Prepared};
pub use create::create;
pub use leftover::discard_leftover;
pub use prepare::{Old, prepare};
pub use recover::{Outcome, recover};
pub use site::{Site, StableFile};
pub use writer::Force;
