//! The internals of the `cdffs` command. They are public only for its own tests, benchmarks and
//! fuzzers, and may change in any release. The command line and the mounted tree are the interface.
//!
//! Each module uses only those listed before it. All down to [`commands`] only read their sources.

pub mod base;

pub mod time;

pub mod cdf;

pub mod cache;

pub mod store;

pub mod file;

pub mod catalogue;

pub mod dataset;

pub mod formats;

pub mod reader;

pub mod commands;

#[cfg(feature = "mount")]
pub mod edit;

#[cfg(feature = "mount")]
pub mod mount;

pub mod cli;

#[cfg(feature = "python")]
mod python;
