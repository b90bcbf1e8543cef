//! What is kept in memory, and the bytes that exist only when they are read.
//!
//! A [`Cache`] has two budgets. Decoded *pieces* lie in one huge-page arena, whose size is their
//! hard limit, and all else that is worth keeping lies in its [`MetadataCache`]. A [`Content`] is
//! anything that can be read through the pieces, and a [`Recipe`] says how to compute one.
//!
//! No two of the locks here are held together, and none is held while something is made.

mod ahead;
mod arena;
mod content;
mod metadata;
mod pieces;
mod recipe;

pub use ahead::LookAhead;
pub use arena::Buffer;
pub use content::{Chunk, Concat, Content, ContentRef, Memory, Pattern, Spliced};
pub use metadata::{MetadataCache, Weigh};
pub use pieces::{Cache, PieceKey};
pub use recipe::{Recipe, SMALL_BYTES, with_scratch};

#[cfg(test)]
mod tests;
