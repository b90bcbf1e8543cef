//! One file of a dataset. Finding it decodes nothing, so that a listing and a `stat` stay cheap.

use std::sync::Arc;

use super::array::Array;
use super::csv::CsvFile;
use super::zarr::{Chunks, Part, ZarrStore};
use super::{file_json, json, npy, plot, variable_json};
use crate::base::Result;
use crate::base::text::one_line;
use crate::cache::{ContentRef, Memory};
use crate::dataset::Dataset;

/// A `usize` is the index of a variable.
pub enum File<'a> {
    /// One of those that can be written, if the dataset is a CDF's own.
    Flat(&'a Dataset, Meaning),
    /// `@error.txt`: what is wrong with a dataset's files, one cause to a line.
    ErrorTxt(Vec<String>),
    Csv(&'a Dataset, usize),
    Plot(&'a Arc<Dataset>, usize),
    ZarrMetadata(&'a ZarrStore, Part),
    /// With its number along the record axis.
    ZarrChunk(Chunks, u64),
}

/// What a file shows, and so what writing it replaces. A number is the index of a variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Meaning {
    /// `B.bin`: the values, little endian and row major, and nothing else.
    Bin(usize),
    /// `Epoch.datetime64`: a time variable as int64 nanoseconds since 1970.
    Datetime(usize),
    Npy(usize),
    Json(usize),
    FileJson,
}

impl Meaning {
    /// The variable whose values the file holds.
    pub fn values_of(self) -> Option<usize> {
        match self {
            Self::Bin(index) | Self::Datetime(index) | Self::Npy(index) => Some(index),
            Self::Json(_) | Self::FileJson => None,
        }
    }

    fn open(self, dataset: &Dataset) -> Result<ContentRef> {
        let described = match self {
            Self::Bin(index) => return dataset.variable(index).values.open(),
            Self::Datetime(index) => return dataset.variable(index).stored_times().open(),
            Self::Npy(index) => return npy::open(&Array::of(&dataset.variable(index))),
            Self::Json(index) => variable_json::describe(&dataset.schema.variables[index]),
            Self::FileJson => file_json::describe(dataset)?,
        };
        Ok(Memory::shared(json::pretty(&described)))
    }

    fn size(self, dataset: &Dataset) -> Result<u64> {
        Ok(match self {
            Self::Bin(index) => dataset.schema.variables[index].size(),
            Self::Datetime(index) => 8 * dataset.schema.variables[index].value_count(),
            Self::Npy(index) => npy::size(&Array::of(&dataset.variable(index))),
            Self::Json(_) | Self::FileJson => self.open(dataset)?.size(),
        })
    }
}

impl File<'_> {
    /// Found without decoding any values but times.
    pub fn size(&self) -> Result<u64> {
        Ok(match *self {
            Self::Flat(dataset, meaning) => meaning.size(dataset)?,
            Self::ErrorTxt(_) => self.open()?.size(),
            // One that passes a limit says so when it is opened.
            Self::Csv(dataset, index) => CsvFile::of(dataset, index).map_or(0, |csv| csv.size()),
            Self::Plot(..) => plot::SIZE as u64,
            Self::ZarrMetadata(store, part) => json::pretty(&store.metadata(part)?).len() as u64,
            Self::ZarrChunk(ref chunks, _) => chunks.chunk_bytes(),
        })
    }

    pub fn open(&self) -> Result<ContentRef> {
        match *self {
            Self::Flat(dataset, meaning) => meaning.open(dataset),
            Self::ErrorTxt(ref problems) => {
                let lines = problems.iter().map(|problem| one_line(problem) + "\n");
                Ok(Memory::shared(lines.collect::<String>()))
            }
            Self::Csv(dataset, index) => CsvFile::of(dataset, index)?.open(),
            Self::Plot(dataset, index) => plot::open(dataset, index),
            Self::ZarrMetadata(store, part) => {
                store.check_empty_arrays()?;
                Ok(Memory::shared(json::pretty(&store.metadata(part)?)))
            }
            Self::ZarrChunk(ref chunks, number) => chunks.open(number),
        }
    }

    /// What writing the file means in a CDF's own directory. `None` if it cannot be written.
    pub fn meaning(&self) -> Option<Meaning> {
        if let Self::Flat(_, meaning) = *self { Some(meaning) } else { None }
    }

    /// The warnings that it holds, which `cdffs status` repeats.
    pub fn warnings(&self) -> Result<Vec<String>> {
        match self {
            Self::Flat(dataset, Meaning::FileJson) => dataset.warnings(),
            Self::ZarrMetadata(store, Part::GroupAttributes | Part::Consolidated) => {
                Ok(store.warnings()?.to_vec())
            }
            _ => Ok(Vec::new()),
        }
    }

    /// Whether the dataset's id settles the bytes, so that whoever has read them may keep them.
    /// It does not settle the damage, of which a read may yet meet more.
    pub fn is_settled(&self) -> bool {
        !matches!(self, Self::ErrorTxt(_))
    }
}
