//! Written bytes on their way into a CDF. It knows no inodes and no FUSE.
//!
//! Each open file is a [`FileWriter`] with a [`WriteSession`]. The writers of one file share a
//! draft, in which every range knows its writer. At a close, the draft is parsed
//! into a change, which the editor saves. Calls say in [`Effects`] what they have outdated, saved and
//! discarded.

mod cdf;
mod closing;
mod draft;

mod effects;
mod file;
mod ids;
mod members;
mod scratch;
mod served;
mod session;
mod sparse;
mod stage;
mod writer;

pub use draft::{Read, Route, Write};

pub use effects::{Discarded, Effects, Saved, save_affects, show_same_values};
pub use ids::PageCache;
pub use members::Opener;
pub use scratch::{Scratch, Scratches};
pub use session::WriteSession;
pub use sparse::Budget;
pub use stage::EVERYTHING;
pub use writer::{FileWriter, FlushKind, Writer, Writes, WrittenSize};

#[cfg(test)]
mod tests;
