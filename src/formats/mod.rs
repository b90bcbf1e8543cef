//! A dataset as directories of files: a [`Folder`] has the names, and a [`File`] the size and the
//! bytes.
//!
//! `ls -l` asks for every size, and readers seek at will. So each format is laid out such that its
//! size, and the offset of any value in it, follow from the schema alone.

pub mod array;
pub mod csv;
mod file;
pub mod file_json;
pub mod flat;
pub mod float;
mod folder;
pub mod json;
pub mod npy;
pub mod plot;
pub mod variable_json;
pub mod zarr;

pub use file::{File, Meaning};
pub use flat::{ERROR_TXT, FILE_JSON};
pub use folder::{Folder, Format};

#[cfg(test)]
mod tests;
