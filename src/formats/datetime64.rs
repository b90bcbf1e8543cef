//! `Epoch.datetime64`: a time variable as int64 nanoseconds since 1970.

use super::rendering::{File, FileKind, Meaning, Needs, Rendering};
use crate::base::Result;
use crate::cache::ContentRef;
use crate::dataset::{Dataset, Variable};

pub const KIND: FileKind = FileKind { suffix: "datetime64", needs: Needs::Outline, file_of };

fn file_of(dataset: &Dataset, place: usize) -> Option<File<'_>> {
    if !dataset.schema.variables[place].is_time() {
        return None;
    }
    Some(Box::new(Datetime64 { variable: dataset.variable(place), place }))
}

struct Datetime64 {
    variable: Variable,
    place: usize,
}

impl Rendering for Datetime64 {
    fn size(&self) -> Result<u64> {
        Ok(8 * self.variable.value_count())
    }

    fn open(&self) -> Result<ContentRef> {
        self.variable.stored_times().open()
    }

    fn meaning(&self) -> Option<Meaning> {
        Some(Meaning::Datetime(self.place))
    }
}
