//! The ways to show a dataset as a directory, and the view names that ask for them.

use std::fmt;
use std::sync::Arc;

use super::file::File;
use super::zarr::{Pin, ZarrStore};
use super::{flat, plot};
use crate::base::text::decode;
use crate::base::{Error, Result, error};
use crate::dataset::{Dataset, stems};

/// The views that hold one file for a variable.
#[derive(Clone, Copy)]
pub enum SingleKind {
    Csv,
    Plot,
}

impl SingleKind {
    fn file<'a>(self, dataset: &'a Arc<Dataset>, name: &str) -> Option<File<'a>> {
        let variables = &dataset.schema.variables;
        let index = variables.index_of_stem(name.strip_suffix(self.suffix())?)?;
        match self {
            Self::Csv => Some(File::Csv(dataset, index)),
            Self::Plot if plot::why_none(&variables[index]).is_some() => None,
            Self::Plot => Some(File::Plot(dataset, index)),
        }
    }

    fn suffix(self) -> &'static str {
        match self {
            Self::Csv => ".csv",
            Self::Plot => ".png",
        }
    }
}

/// A view that ends a path, since it chooses a format and not what the data are.
#[derive(Clone, Copy)]
pub enum Format {
    Files(SingleKind),
    /// `@data.zarr`, or with a pin `@data.ID.zarr`.
    Zarr(Option<Pin>),
}

impl Format {
    pub fn named(name: &str) -> Option<Self> {
        match name {
            "@csv" => Some(Self::Files(SingleKind::Csv)),
            "@plot" => Some(Self::Files(SingleKind::Plot)),
            "@data.zarr" => Some(Self::Zarr(None)),
            _ => Pin::of_store_name(name).map(|pin| Self::Zarr(Some(pin))),
        }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Files(SingleKind::Csv) => f.write_str("@csv"),
            Self::Files(SingleKind::Plot) => f.write_str("@plot"),
            Self::Zarr(Some(pin)) => pin.fmt(f),
            Self::Zarr(None) => f.write_str("@data.zarr"),
        }
    }
}

#[derive(Clone)]
pub enum Folder {
    Flat(Arc<Dataset>),
    Files(Arc<Dataset>, SingleKind),
    Zarr(Arc<ZarrStore>),
    /// The directory of the variable at this index.
    ZarrArray(Arc<ZarrStore>, usize),
}

impl Folder {
    pub fn dataset(&self) -> &Arc<Dataset> {
        match self {
            Self::Flat(dataset) | Self::Files(dataset, _) => dataset,
            Self::Zarr(store) | Self::ZarrArray(store, _) => &store.dataset,
        }
    }

    pub fn file(&self, name: &str) -> Result<Option<File<'_>>> {
        Ok(match self {
            Self::Flat(dataset) => flat::find(dataset, name)?,
            Self::Files(dataset, kind) => kind.file(dataset, name),
            Self::Zarr(store) => store.group_file(name),
            Self::ZarrArray(store, index) => store.array_file(*index, name),
        })
    }

    /// The error for a name that it does not have, with the reason if there is one to tell.
    pub fn absence(&self, name: &str) -> Error {
        self.why_absent(name).map_or_else(Error::missing, |reason| error!(NotFound, "{reason}"))
    }

    fn why_absent(&self, name: &str) -> Option<String> {
        let schema = &self.dataset().schema;
        let stems = [Some(name), name.rsplit_once('.').map(|(stem, _)| stem)];
        stems.into_iter().flatten().find_map(|stem| {
            let name = decode(&stems::name_of(stem.as_bytes()).ok()?).into_owned();
            let Some(variable) = schema.variables.named(&name) else {
                return Some(format!("{name} is left out: {}", schema.why_left_out(&name)?));
            };
            let is_plots = matches!(self, Self::Files(_, SingleKind::Plot));
            let reason = plot::why_none(variable).filter(|_| is_plots)?;
            Some(format!("{name} has no plot: {reason}"))
        })
    }

    /// Only a Zarr store has directories in it.
    pub fn folder(&self, name: &str) -> Option<Self> {
        let Self::Zarr(store) = self else { return None };
        Some(Self::ZarrArray(store.clone(), store.index_of_array(name)?))
    }

    /// The names of its files and directories.
    pub fn names(&self) -> Result<Vec<String>> {
        Ok(match self {
            Self::Flat(dataset) => flat::names(dataset)?,
            Self::Files(dataset, kind) => {
                let variables = dataset.schema.variables.iter();
                let names = variables.map(|variable| format!("{}{}", variable.stem, kind.suffix()));
                names.filter(|name| kind.file(dataset, name).is_some()).collect()
            }
            Self::Zarr(store) => store.group_names(),
            Self::ZarrArray(store, index) => store.array_names(*index),
        })
    }
}
