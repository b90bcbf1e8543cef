//! The ways to show a dataset as a directory, and the view names that ask for them.

use std::sync::Arc;

use super::rendering::{File, FileKind};
use super::zarr::{Pin, ZarrStore};
use super::{csv, flat, plot};
use crate::base::text::decode;
use crate::base::{Error, Result, error};
use crate::dataset::{Dataset, stems};
use std::fmt;

/// The views that hold one kind of file, such as `@csv`.
const SINGLE_KINDS: &[(&str, &FileKind)] = &[("@csv", &csv::KIND), ("@plot", &plot::KIND)];

/// A view that ends a path, since it chooses a format and not what the data are.
#[derive(Clone, Copy)]
pub enum Format {
    Files(&'static FileKind),
    /// `@data.zarr`, or with a pin `@data.ID.zarr`.
    Zarr(Option<Pin>),
}

impl Format {
    pub fn named(name: &str) -> Option<Self> {
        if let Some((_, kind)) = SINGLE_KINDS.iter().find(|(known, _)| *known == name) {
            return Some(Self::Files(kind));
        }
        if name == "@data.zarr" {
            return Some(Self::Zarr(None));
        }
        Pin::of_store_name(name).map(|pin| Self::Zarr(Some(pin)))
    }

    /// The names of all formats, for a message.
    pub fn names() -> impl Iterator<Item = &'static str> {
        SINGLE_KINDS.iter().map(|(name, _)| *name).chain(["@data.zarr"])
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Files(kind) => {
                let found = SINGLE_KINDS.iter().find(|(_, known)| known.suffix == kind.suffix);
                f.write_str(found.expect("it was found by its name").0)
            }
            Self::Zarr(Some(pin)) => pin.fmt(f),
            Self::Zarr(None) => f.write_str("@data.zarr"),
        }
    }
}

#[derive(Clone)]
pub enum Folder {
    Flat(Arc<Dataset>),
    Files(Arc<Dataset>, &'static FileKind),
    Zarr(Arc<ZarrStore>),
    /// The directory of the variable at this place.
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
            Self::Files(dataset, kind) => flat::find_among(&[kind], dataset, name),
            Self::Zarr(store) => store.group_file(name),
            Self::ZarrArray(store, place) => store.array_file(*place, name),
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
            let is_plots = matches!(self, Self::Files(_, kind) if kind.suffix == plot::KIND.suffix);
            let reason = plot::why_none(variable).filter(|_| is_plots)?;
            Some(format!("{name} has no plot: {reason}"))
        })
    }

    /// Only a Zarr store has directories in it.
    pub fn folder(&self, name: &str) -> Option<Self> {
        let Self::Zarr(store) = self else { return None };
        Some(Self::ZarrArray(store.clone(), store.place_of_array(name)?))
    }

    /// The names of its files and directories.
    pub fn names(&self) -> Result<Vec<String>> {
        Ok(match self {
            Self::Flat(dataset) => flat::names(dataset)?,
            Self::Files(dataset, kind) => flat::names_among(&[kind], dataset),
            Self::Zarr(store) => store.group_names(),
            Self::ZarrArray(store, place) => store.array_names(*place),
        })
    }
}
