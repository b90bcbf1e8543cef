//! The internals of the `cdffs` command. They are public only for its own tests, benchmarks and
//! fuzzers, and may change in any release. The command line and the mounted tree are the interface.
//!
//! Each module uses only those listed before it.
#![doc(hidden)]

pub mod base;

pub mod time;

pub mod cache;

pub mod cdf;

pub mod save;

pub mod source;

pub mod dataset;

pub mod render;

pub mod edit;

pub mod tree;

pub mod fuse;

pub mod cli;
