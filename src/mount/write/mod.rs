//! Written bytes on their way into a CDF. It knows no inodes and no FUSE.
//!
//! Each open file is a [`FileWriter`], and all that is known of it is its `WriterState`. The writers
//! of one file share a draft, in which every range knows its writer, so that one's refusal costs the
//! others nothing. At a close, the draft is parsed into a change, which the editor saves.
//!
//! Telling the kernel can make it send pages here, which would wait for our locks. So calls only
//! note in [`Effects`] what they have outdated and saved. Locks are taken in this order: a scratch
//! file's, its CDF's, and then the source file's own or a table's.

mod cdf;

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
mod state;
mod writer;

pub use draft::{Read, Route, Write};

pub use effects::{Effects, Saved, save_affects, show_same_values};
pub use ids::PageCache;
pub use scratch::{Scratch, Scratches};
pub use state::Opener;

pub use sparse::Budget;
pub use stage::EVERYTHING;
pub use writer::{FileWriter, FlushKind, Writer, Writes, WrittenSize};

#[cfg(test)]
mod tests;
