//! Written files, checked and turned into changes to a CDF. Nothing here touches the CDF, so a
//! refusal leaves nothing to undo. [`parse`] picks the parser by what the file's name means.

mod attributes;
mod convert;
mod declare;
mod document;
mod dtype;
mod entry;
mod metadata;
mod npy;
pub mod npy_header;
mod records;
mod seen;
mod target;
mod written;

pub use declare::declared_name;
pub use target::{Stored, WriteTarget, parse};
pub use written::{Fidelity, Resize, Rules, Submission, WrittenBytes, is_json};
