//! The reader's tree as a file system that can be written. It builds on Linux only.
//!
//! [`fuse`] speaks the kernel's protocol, [`tree`] adds inodes and open files to what the reader
//! finds, and [`write`] holds written bytes until the editor saves them. Each uses only those after
//! it.

pub mod fuse;
pub mod tree;
mod walks;
pub mod write;
