//! Variables and attributes behind one interface: a CDF, a merge of CDFs, and the views of either.
//!
//! A [`Schema`] is plain data, and a [`Dataset`] adds where the values come from. Each view is a
//! function from one dataset to another, and [`resolve`] applies those that a path names.

pub mod axes;
mod captions;
mod cdf;
pub mod computed;
pub mod fill;
pub mod gaps;
pub mod header;
mod leap_seconds;
mod master;
mod masters;
pub mod merge;
pub mod numbers;
mod refusal;
mod replace;
mod resolve;
mod retype;
mod runs;
pub mod schema;
mod sources;
pub mod stems;
mod support;
mod tables;
pub mod time_index;
pub mod times;
pub mod values;
mod views;
mod virtuals;
mod warning;

pub use leap_seconds::leap_second_warning;
pub use resolve::{Base, resolve, viewable};
pub use schema::{
    Description, FileMetadata, GlobalAttribute, LeftOut, Mask, Schema, SourceRecords,
    StorageOptions, VariableAttribute, VariableSchema, Variables,
};
pub use sources::Sources;
pub use values::{Cdf, Dataset, Values, Variable};
pub use views::grid::Method;
pub use views::limits::LIMITS;
pub use views::{TimeRange, ViewPath};
pub use virtuals::is_part_of_definition;
pub use warning::Warning;

#[cfg(test)]
pub mod sample;
#[cfg(test)]
mod tests;
