//! `@merged`: the files of a dataset as one, by the rules in docs/merges.md.
//!
//! `gather` opens the files and keeps a `summary` of each, `plan` settles which records each gives,
//! `variables` finds each variable's common form, and `joined` reads it. `current` says whether a
//! merge still holds, as a rule without opening its files.

mod assemble;
mod columns;
mod current;
mod damage;
mod declarations;
mod gather;
mod joined;
mod layout;
mod member;
mod notes;
mod plan;
mod roles;
mod summary;
#[cfg(test)]
mod tests;
mod unify;
mod variables;

pub use assemble::Merge;
pub use current::{check_exists, current, file_names};
