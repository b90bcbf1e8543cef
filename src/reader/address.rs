//! A directory of the tree, by the names that lead to it. It says nothing of what is there now.

use std::ffi::{OsStr, OsString};

use crate::base::{Result, error};
use crate::dataset::ViewPath;
use crate::formats::{ERROR_TXT, FILE_JSON, Format};

/// Every view of a CDF or a merge, and what it shows. No listing has them, so messages do.
pub const VIEWS: [(&str, &str); 15] = [
    ("@FROM..TO", "the records in a range, such as @2019-03-01T10..12"),
    ("@PERIOD", "those of a year, month, day, hour or minute, such as @2019-03 or @2020-122"),
    ("@where=FLAG=0", "those whose flag is 0; also =0..2, =..1 and =0,4"),
    ("@nan", "fill as NaN"),
    ("@valid", "the same, and NaN outside VALIDMIN..VALIDMAX"),
    ("@mean=1h", "the mean of each hour, or of any number of ms, s, min, h or d"),
    ("@min=1h", "the least value of each"),
    ("@max=1h", "the greatest"),
    ("@count=1h", "how many values each has"),
    ("@linear=1min", "the values interpolated to the same grid"),
    ("@unix", "times as seconds since 1970"),
    ("@lenient", "a merge without what cannot be right"),
    ("@csv", "a table for each variable"),
    ("@plot", "a plot for each variable"),
    ("@data.zarr", "a Zarr store, for xarray"),
];

pub fn view_names() -> String {
    VIEWS.map(|(name, _)| name).join(", ")
}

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
            return Err(error!(NotFound, "the views are {}", view_names()));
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
