//! A directory of the tree, by the names that lead to it. It says nothing of what is there now.

use std::ffi::{OsStr, OsString};

use crate::base::{Result, error};
use crate::dataset::ViewPath;
use crate::formats::{ERROR_TXT, FILE_JSON, Format};

/// The default is the top of the archive.
#[derive(Clone, Default)]
pub struct Address {
    /// From the top of the archive to a directory or a CDF, as the source spells them.
    pub source: Vec<OsString>,
    pub kind: AddressKind,
}

#[derive(Clone, Default)]
pub enum AddressKind {
    /// The directory or the CDF itself.
    #[default]
    Source,
    /// The directory's `@merged`.
    Merged,
    View(View),
}

#[derive(Clone, Default)]
pub struct View {
    /// The dataset in `@merged`, or `None` for a view of a CDF.
    pub merge: Option<String>,
    pub path: ViewPath,
    pub format: Option<Format>,
    /// The array of a Zarr store.
    pub array: Option<String>,
}

impl Address {
    pub fn view(&self) -> Option<&View> {
        match &self.kind {
            AddressKind::View(view) => Some(view),
            _ => None,
        }
    }

    /// Goes from a format such as `@data.zarr` to the view that it shows.
    pub fn leave_format(&mut self) {
        if let AddressKind::View(view) = &mut self.kind {
            (view.format, view.array) = (None, None);
        }
    }

    pub fn is_source(&self) -> bool {
        matches!(self.kind, AddressKind::Source)
    }
}

impl View {
    /// This view, and inside it the one that a name such as `@nan` or `@csv` asks for.
    pub fn join(&self, name: &str) -> Result<Self> {
        if let Some(format) = self.format {
            return Err(error!(NotFound, "there are no views inside {format}"));
        }
        if let Some(format) = Format::named(name) {
            return Ok(Self { format: Some(format), ..self.clone() });
        }
        if name == "@merged" {
            return Err(error!(NotFound, "@merged belongs in a directory of CDFs"));
        }
        let Some(path) = self.path.join(name)? else {
            let formats = Format::names().collect::<Vec<_>>().join(", ");
            let views = "@FROM..TO, @PERIOD, @nan, @valid, @unix, @lenient";
            return Err(error!(NotFound, "the views are {views}, {formats}"));
        };
        Ok(Self { path, ..self.clone() })
    }
}

/// Whether a name is meant as a view's, unlike `@file.json~` or an unnamed variable's `@3.bin`.
pub fn asks_for_view(name: &OsStr) -> bool {
    let name = name.as_encoded_bytes();
    let suffixes = [".bin", ".npy", ".json", ".datetime64"];
    let is_file = suffixes.iter().any(|suffix| name.ends_with(suffix.as_bytes()));
    let is_ours = [FILE_JSON, ERROR_TXT].iter().any(|ours| name.starts_with(ours.as_bytes()));
    name.starts_with(b"@") && !is_file && !is_ours
}
