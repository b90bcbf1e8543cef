//! Changes to a CDF. It builds on Linux only, with the feature `mount`.
//!
//! [`parse`] turns a written file into a change, and the [`Editor`] saves that: [`save`] has the
//! journal that makes it safe, and [`store`] the calls that write. The editor is also what a reader
//! is given if it may recover an interrupted save.

mod editor;
pub mod parse;
mod recovery;
mod rename;
pub mod save;
pub mod store;

pub use editor::{EditOptions, Editor, why_read_only};
pub use recovery::Recovery;
pub use save::{Backup, Force};

#[cfg(test)]
mod tests;
