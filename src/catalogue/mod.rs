//! Which files make a dataset, and which of their records count, by the rules in docs/merges.md.
//!
//! Names group and pre-select; contents decide. No CDF is opened here: [`walk`] lists directories,
//! and the rest is arithmetic on names and on times that the caller has read.

pub mod choice;
pub mod date;
pub mod name;
pub mod order;
pub mod prune;
pub mod series;
pub mod span;
pub mod version;
pub mod walk;
