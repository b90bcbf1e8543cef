//! The commands that mount or edit, which need the feature `mount`.

mod args;
mod backup;
pub mod daemon;
pub mod mount;
pub mod mount_helper;
mod mount_options;
pub mod mount_point;
pub mod status;
pub mod variables;

pub use args::{EditedCdf, Mount};
