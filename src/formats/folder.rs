//! The ways to show a dataset as a directory, and the view names that ask for them.

use std::fmt;
use std::sync::Arc;

use super::file::File;
use super::zarr::{Pin, ZarrStore};
use super::{flat, plot};
use crate::base::text::decode;
use crate::base::{Error, Result, error};
use crate::dataset::{Dataset, stems};

/// A view that ends a path, since it chooses a format and not what the data are.
#[derive(Clone, Copy)]
pub enum Format {
    Csv,
    Plot,
    /// `@data.zarr`, or with a pin `@data.ID.zarr`.
    Zarr(Option<Pin>),
}

impl Format {
    pub fn named(name: &str) -> Option<Self> {
        match name {
            "@csv" => Some(Self::Csv),
            "@plot" => Some(Self::Plot),
            "@data.zarr" => Some(Self::Zarr(None)),
            _ => Pin::of_store_name(name).map(|pin| Self::Zarr(Some(pin))),
        }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Csv => f.write_str("@csv"),
            Self::Plot => f.write_str("@plot"),
            Self::Zarr(Some(pin)) => pin.fmt(f),
            Self::Zarr(None) => f.write_str("@data.zarr"),
        }
    }
}

#[derive(Clone)]
pub enum Folder {
    Flat(Arc<Dataset>),
    Csv(Arc<Dataset>),
    Plot(Arc<Dataset>),
    Zarr(Arc<ZarrStore>),
    /// The directory of the variable at this index.
    ZarrArray(Arc<ZarrStore>, usize),
}

impl Folder {
    pub fn dataset(&self) -> &Arc<Dataset> {
        match self {
            Self::Flat(dataset) | Self::Csv(dataset) | Self::Plot(dataset) => dataset,
            Self::Zarr(store) | Self::ZarrArray(store, _) => &store.dataset,
        }
    }

    pub fn file(&self, name: &str) -> Result<Option<File<'_>>> {
        let variables = &self.dataset().schema.variables;
        let index = |suffix| variables.index_of_stem(name.strip_suffix(suffix)?);
        let has_plot = |&index: &usize| plot::why_none(&variables[index]).is_none();
        Ok(match self {
            Self::Flat(dataset) => flat::find(dataset, name)?,
            Self::Csv(dataset) => index(".csv").map(|index| File::Csv(dataset, index)),
            Self::Plot(dataset) => {
                index(".png").filter(has_plot).map(|index| File::Plot(dataset, index))
            }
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
            let is_plots = matches!(self, Self::Plot(_));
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
        let variables = self.dataset().schema.variables.iter();
        Ok(match self {
            Self::Flat(dataset) => flat::names(dataset)?,
            Self::Csv(_) => variables.map(|variable| format!("{}.csv", variable.stem)).collect(),
            Self::Plot(_) => {
                let plotted = variables.filter(|variable| plot::why_none(variable).is_none());
                plotted.map(|variable| format!("{}.png", variable.stem)).collect()
            }
            Self::Zarr(store) => store.group_names(),
            Self::ZarrArray(store, index) => store.array_names(*index),
        })
    }
}
