//! The work of the commands that need no mount. They write only the files that they are asked for.

pub mod convert;
pub mod export;
pub mod info;
pub mod new_file;
