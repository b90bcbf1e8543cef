//! `cdffs._native`, the door from the Python package in `cdffs/` to the reader.
//!
//! It has no rule of its own. Python allocates each array and does numpy's indexing, and this side
//! fills bytes with the GIL released. [`process`] has what it takes to be a guest in someone else's
//! process: forks, Ctrl-C, and starting nothing before it is needed.

mod array;
mod attributes;
mod dataset;
mod errors;
mod opening;
mod process;

use std::ffi::OsString;

use pyo3::prelude::*;

/// Runs the `cdffs` command. `launcher` is the command line that would start it again.
#[pyfunction]
fn run_command(py: Python<'_>, launcher: Vec<OsString>, arguments: Vec<OsString>) -> u8 {
    py.detach(|| crate::cli::run_as(crate::cli::Invocation { launcher, arguments }))
}

#[pymodule(gil_used = true)]
mod _native {
    #[pymodule_export]
    use super::array::{NativeArray, read};
    #[pymodule_export]
    use super::dataset::{NativeDataset, NativeVariable};
    #[pymodule_export]
    use super::opening::{datasets, open, reopen};
    #[pymodule_export]
    use super::process::await_calls;
    #[pymodule_export]
    use super::run_command;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
