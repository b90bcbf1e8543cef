//! `B.bin`: the values, little endian and row major, and nothing else.

use super::rendering::{FileKind, Meaning, Needs, Rendering};
use crate::base::Result;
use crate::cache::ContentRef;
use crate::dataset::Variable;

pub const KIND: FileKind = FileKind {
    suffix: "bin",
    needs: Needs::Outline,
    file_of: |dataset, place| Some(Box::new(Bin { variable: dataset.variable(place), place })),
};

struct Bin {
    variable: Variable,
    place: usize,
}

impl Rendering for Bin {
    fn size(&self) -> Result<u64> {
        Ok(self.variable.size())
    }

    fn open(&self) -> Result<ContentRef> {
        self.variable.values.open()
    }

    fn meaning(&self) -> Option<Meaning> {
        Some(Meaning::Bin(self.place))
    }
}
