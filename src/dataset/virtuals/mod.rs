//! Virtual variables, which CDAWeb's masters define by FUNCT and COMPONENT_n instead of values.
//!
//! `function` reads those attributes, `settle` decides for each variable of one file whether it is
//! computed, stays as it is stored or is left out, and `formula` computes it. All of that happens
//! before files are joined or masked, so a computed variable is then like any other.

mod formula;
mod function;
mod settle;

pub use formula::Formula;
pub use function::{Majority, defines_values, is_part_of_definition};
