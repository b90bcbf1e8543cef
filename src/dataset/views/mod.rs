//! The views, such as `@nan` and `@2019-03`. Each is a function from one dataset to another.

mod condition;
mod filter;
mod fit;
pub mod grid;
pub mod limits;
mod mask;
mod path;
pub mod range;
mod time_range;
mod unix;

pub use path::ViewPath;
pub use time_range::TimeRange;
