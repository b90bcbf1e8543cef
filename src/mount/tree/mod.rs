//! The tree that a mount shows: inodes, open files and open directories. It needs no mount.
//!
//! A [`node`] says only how it was reached. So each request finds its directory anew through the
//! reader, and then leaves the work to that directory's [kind](kinds). Requests act with the rights
//! of their caller, and those on an open file with its opener's.
//!
//! An open file's writer is locked before anything in [`super::write`], and the kernel is told
//! nothing under a lock. The tables' locks are held only to look something up.

mod events;
mod handles;

mod kinds;
mod listing;
mod node;
mod open_file;
mod outdated;
mod rewrite;
mod status;
#[expect(clippy::module_inception, reason = "it holds the type that the folder is named after")]
mod tree;

pub use events::{Event, Events};
pub use handles::HandleNo;
pub use kinds::{Caching, Requester};
pub use node::{Attr, Inode, ROOT, ReadPattern};
pub use open_file::{OpenFile, OpenMode};
pub use outdated::{Kernel, Outdated, Wait};
pub use status::Status;
pub use tree::{Opened, Tree, TreeOptions};

#[cfg(test)]
mod tests;
