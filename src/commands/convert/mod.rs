//! `cdffs convert`: a dataset as one file, a CDF or a table, which is written as it is read.

mod adapt;
mod choice;
mod names;
mod new_cdf;
mod table;

pub use choice::data_variables;
pub use new_cdf::NewCdf;
pub use table::CsvTable;
