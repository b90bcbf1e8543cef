//! The files of one layout of a store: the group's metadata, and each array's metadata and chunks.

use std::sync::{Arc, OnceLock};

use serde_json::{Map, Value as Json, json};

use super::attributes;
use super::chunks::{Chunks, array_name};
use super::dimensions::{self, Dimensions};
use super::footprint::Footprint;
use super::pin::Pin;
use crate::base::{Context, Result, ensure};
use crate::cache::Weigh;
use crate::dataset::Dataset;
use crate::dataset::time_index::TimeIndex;
use crate::formats::File;

/// The file that has all the other metadata.
pub const CONSOLIDATED: &str = ".zmetadata";
/// The file that has one array's shape and chunks.
pub const ARRAY_LAYOUT: &str = ".zarray";
const GROUP: &str = ".zgroup";
const ATTRIBUTES: &str = ".zattrs";

/// Works out each part of its metadata when that is first asked for, so a chunk costs none of it.
pub struct ZarrStore {
    pub dataset: Arc<Dataset>,
    dimensions: OnceLock<Vec<Dimensions>>,
    pin: OnceLock<Pin>,
    footprint: OnceLock<Arc<Footprint>>,
    warnings: OnceLock<Vec<String>>,
}

/// A file of metadata. A number is the index of a variable.
#[derive(Clone, Copy)]
pub enum Part {
    Group,
    GroupAttributes,
    Consolidated,
    Array(usize),
    ArrayAttributes(usize),
}

impl Weigh for ZarrStore {
    fn weight(&self) -> u64 {
        let files = self.dataset.schema.sources.as_ref().map_or(0, Vec::len);
        (300 * self.dataset.schema.variables.len() + 200 * files) as u64
    }
}

impl ZarrStore {
    pub fn new(dataset: Arc<Dataset>) -> Self {
        let (dimensions, pin, footprint, warnings) = Default::default();
        Self { dataset, dimensions, pin, footprint, warnings }
    }

    pub fn footprint(&self) -> &Arc<Footprint> {
        self.footprint.get_or_init(|| Footprint::of(&self.dataset).into())
    }

    pub fn pin(&self) -> Pin {
        *self.pin.get_or_init(|| Pin::of(&self.dataset))
    }

    pub fn check_pin(&self, pin: Option<Pin>) -> Result<()> {
        let advice = "take a new name from `pinned` in @file.json";
        let is_pinned_one = pin.is_none_or(|pin| pin == self.pin());
        ensure!(is_pinned_one, Stale, "the files differ from those that were pinned; {advice}");
        Ok(())
    }

    /// An array without chunks has none whose opening could tell its reader of a refusal.
    pub fn check_empty_arrays(&self) -> Result<()> {
        let schema = &self.dataset.schema;
        ensure!(
            schema.file.is_some() || schema.errors.is_empty(),
            Damaged,
            "{}",
            schema.errors.join("; ")
        );
        let mut empty = self.dataset.variables().filter(|variable| variable.records == 0);
        empty.try_for_each(|variable| variable.values.check_refusal())
    }

    /// The dataset's warnings, and one for each time axis that has NaT. This reads the axes.
    pub fn warnings(&self) -> Result<&[String]> {
        if let Some(warnings) = self.warnings.get() {
            return Ok(warnings);
        }
        let mut warnings = self.dataset.warnings()?;
        for axis in self.dataset.variables().filter(|variable| variable.is_axis()) {
            // Whoever reads a damaged axis is told.
            let Ok(index) = TimeIndex::of(&axis.times()).catch_damage()? else { continue };
            if let count @ 1.. = index.all().timeless {
                warnings.push(format!(
                    "{} has no time (NaT) in {count} of its {} records, which breaks xarray's \
                     resample; @../@data.zarr leaves those records out",
                    axis.name, axis.records
                ));
            }
        }
        Ok(self.warnings.get_or_init(|| warnings))
    }

    pub fn index_of_array(&self, name: &str) -> Option<usize> {
        let variables = &self.dataset.schema.variables;
        let unescaped = || variables.index_of_stem(&name.replace("%2E", "."));
        let index = variables.index_of_stem(name).or_else(unescaped)?;
        (array_name(&variables[index]) == name).then_some(index)
    }

    /// Each array's name, and how many chunks it has.
    pub fn chunk_counts(&self) -> impl Iterator<Item = (&str, u64)> {
        let variables = self.dataset.schema.variables.iter().enumerate();
        variables.map(|(index, variable)| (array_name(variable), self.chunks(index).count()))
    }

    pub fn group_names(&self) -> Vec<String> {
        let arrays = self.dataset.schema.variables.iter().map(array_name);
        [GROUP, ATTRIBUTES, CONSOLIDATED].into_iter().chain(arrays).map(String::from).collect()
    }

    pub fn group_file(&self, name: &str) -> Option<File<'_>> {
        let part = match name {
            GROUP => Part::Group,
            ATTRIBUTES => Part::GroupAttributes,
            CONSOLIDATED => Part::Consolidated,
            _ => return None,
        };
        Some(File::ZarrMetadata(self, part))
    }

    pub fn array_names(&self, index: usize) -> Vec<String> {
        let chunks = self.chunks(index);
        let names = (0..chunks.count()).map(|number| chunks.name(number));
        [ARRAY_LAYOUT, ATTRIBUTES].into_iter().map(String::from).chain(names).collect()
    }

    pub fn array_file(&self, index: usize, name: &str) -> Option<File<'_>> {
        let part = match name {
            ARRAY_LAYOUT => Part::Array(index),
            ATTRIBUTES => Part::ArrayAttributes(index),
            _ => return self.chunks(index).find(name),
        };
        Some(File::ZarrMetadata(self, part))
    }

    fn chunks(&self, index: usize) -> Chunks {
        Chunks::of(&self.dataset.variable(index))
    }

    pub fn metadata(&self, part: Part) -> Result<Json> {
        Ok(match part {
            Part::Group => json!({"zarr_format": 2}),
            Part::GroupAttributes => self.group_attributes()?.into(),
            Part::Consolidated => {
                json!({"metadata": self.all_metadata()?, "zarr_consolidated_format": 1})
            }
            Part::Array(index) => self.chunks(index).layout(),
            Part::ArrayAttributes(index) => self.array_attributes(index).into(),
        })
    }

    fn all_metadata(&self) -> Result<Map<String, Json>> {
        let mut parts =
            vec![(GROUP.into(), Part::Group), (ATTRIBUTES.into(), Part::GroupAttributes)];
        for (index, name) in self.dataset.schema.variables.iter().map(array_name).enumerate() {
            parts.push((format!("{name}/{ARRAY_LAYOUT}"), Part::Array(index)));
            parts.push((format!("{name}/{ATTRIBUTES}"), Part::ArrayAttributes(index)));
        }
        parts.into_iter().map(|(path, part)| Ok((path, self.metadata(part)?))).collect()
    }

    fn group_attributes(&self) -> Result<Map<String, Json>> {
        let mut all =
            self.dataset.schema.file.as_deref().map_or_else(Map::new, attributes::of_file);
        // netCDF-C cannot read an empty list.
        if let warnings @ [_, ..] = self.warnings()? {
            all.insert("cdffs_warnings".into(), warnings.into());
        }
        all.insert("cdffs_pinned".into(), self.pin().to_string().into());
        Ok(all)
    }

    fn array_attributes(&self, index: usize) -> Map<String, Json> {
        let dimensions =
            self.dimensions.get_or_init(|| dimensions::of(&self.dataset.schema.variables));
        let Dimensions { names, coordinates } = &dimensions[index];
        let mut all = attributes::of_array(&self.chunks(index).array);
        all.insert("_ARRAY_DIMENSIONS".into(), names.clone().into());
        if !coordinates.is_empty() {
            all.insert("coordinates".into(), coordinates.join(" ").into());
        }
        all
    }
}
