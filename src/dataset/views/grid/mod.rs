//! `@mean`, `@min`, `@max`, `@count` and `@linear`: all variables on one regular grid of times.
//!
//! `bins` lays the grid out, and `variables` says what lies on it. A read makes whole `blocks` of
//! bins. For each, the index of the source's axis finds the records, sorted or not, and
//! `statistic` or `linear` streams through them.

mod average;
mod bins;
mod blocks;
mod linear;
mod name;
mod statistic;
mod variables;

pub use bins::Bins;
pub use name::{Grid, Method};
