//! Variables and attributes behind one interface: a CDF, a merge of CDFs, and the views of either.
//!
//! A [`Schema`] is plain data, and a [`Dataset`] adds where the values come from. Each view is a
//! function from one dataset to another, and [`Datasets`] applies those that a path names.

pub mod axes;
mod captions;
mod cdf;
mod datasets;
pub mod fill;
mod fit;
pub mod header;
mod leap_seconds;
mod limits;
mod mask;
mod master;
mod masters;
mod merge;
mod range;
mod refusal;
pub mod replace;
mod retype;
pub mod schema;
pub mod stems;
mod stretches;
mod tables;
mod time_range;
pub mod times;
mod unix;
pub mod values;
mod view_path;
mod warning;

pub use datasets::{Base, Datasets, Resolved};
pub use leap_seconds::leap_second_warning;
pub use limits::LIMITS;
pub use schema::{
    Attribute, Description, FileFacts, GlobalAttribute, LeftOut, Mask, Schema, SourceFacts,
    Storage, VariableSchema, Variables,
};
pub use time_range::TimeRange;
pub use values::{Cdf, Dataset, Values, Variable};
pub use view_path::ViewPath;
pub use warning::Warning;

#[cfg(test)]
pub mod sample;
#[cfg(test)]
mod tests;
