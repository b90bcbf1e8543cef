//! What every kind of file has in common.

use crate::base::Result;
use crate::cache::ContentRef;
use crate::dataset::Dataset;

/// One file of a dataset.
pub trait Rendering {
    /// Found without decoding any values but times.
    fn size(&self) -> Result<u64> {
        Ok(self.open()?.size())
    }

    fn open(&self) -> Result<ContentRef>;

    /// What writing the file means in a CDF's own directory. `None` if it cannot be written.
    fn meaning(&self) -> Option<Meaning> {
        None
    }

    /// The warnings that it holds, which `cdffs status` repeats.
    fn warnings(&self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// Whether the dataset's id settles the bytes, so that whoever has read them may keep them.
    fn is_settled(&self) -> bool {
        true
    }
}

pub type File<'a> = Box<dyn Rendering + 'a>;

/// What a written file replaces. A number is a variable's place in the CDF.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Meaning {
    Bin(usize),
    Datetime(usize),
    Npy(usize),
    Json(usize),
    FileJson,
}

impl Meaning {
    /// The variable whose values the file holds.
    pub fn values_of(self) -> Option<usize> {
        match self {
            Self::Bin(place) | Self::Datetime(place) | Self::Npy(place) => Some(place),
            Self::Json(_) | Self::FileJson => None,
        }
    }
}

/// A kind of file that is named after a variable: its stem, a dot and the suffix.
pub struct FileKind {
    pub suffix: &'static str,
    pub needs: Needs,
    /// The file of the variable at a place, if that variable has one of this kind.
    pub file_of: for<'a> fn(&'a Dataset, usize) -> Option<File<'a>>,
}

/// How much of a CDF's header goes into a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Needs {
    /// One variable's type and shape, and no attribute.
    Outline,
    Everything,
}
