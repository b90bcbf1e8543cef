//! From a file's bytes to its header and its indexes.
//!
//! Every size, count and link is checked here, before it sizes an allocation or steers a loop.

mod attributes;
mod forecast;
mod header;
mod index;
mod list;
mod reader;
mod survey;
#[cfg(test)]
mod tests;
mod variables;
mod windows;

pub(super) use index::{confirm_block, read_index, whole_index};
pub(super) use reader::RecordReader;
pub(super) use windows::WindowSizes;
