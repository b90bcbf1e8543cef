//! `@file.json`: facts about the file, its variables and its global attributes, and what a view
//! has left out or warns of.

use serde::Serialize;
use serde_json::{Map, Value as Json};

use super::array::stored_dtype;
use super::json;
use super::rendering::{File, Meaning, Rendering};
use super::variable_json::stored_shape;
use super::zarr::Pin;
use crate::base::Result;
use crate::cache::{ContentRef, Memory};
use crate::cdf::DataType;
use crate::dataset::{Dataset, GlobalAttribute, LeftOut, SourceRecords, VariableSchema};
use crate::time::iso;

pub const NAME: &str = "@file.json";

/// `None` for a CDF that cannot be read.
pub fn file_of(dataset: &Dataset) -> Option<File<'_>> {
    if dataset.schema.file.is_none() && !dataset.schema.is_merge() {
        return None;
    }
    Some(Box::new(FileJson(dataset)))
}

struct FileJson<'a>(&'a Dataset);

impl Rendering for FileJson<'_> {
    fn open(&self) -> Result<ContentRef> {
        Ok(Memory::shared(json::pretty(&describe(self.0)?)))
    }

    fn warnings(&self) -> Result<Vec<String>> {
        self.0.warnings()
    }

    fn meaning(&self) -> Option<Meaning> {
        Some(Meaning::FileJson)
    }
}

#[derive(Serialize)]
struct Format {
    version: String,
    encoding: &'static str,
    majority: &'static str,
    compression: String,
    checksum: &'static str,
}

#[derive(Serialize)]
struct Facts<'a> {
    /// `None` if no file of a merge can be read.
    #[serde(flatten)]
    format: Option<Format>,
    variables: Map<String, Json>,
    attributes: Map<String, Json>,
    attribute_types: Map<String, Json>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sources: Option<Vec<Source<'a>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    master: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    left_out: Option<Vec<Omission<'a>>>,
    /// The name of a view's pinned Zarr store.
    #[serde(skip_serializing_if = "Option::is_none")]
    pinned: Option<String>,
    /// A view always has the key, and a CDF's own directory only with something to say.
    #[serde(skip_serializing_if = "Option::is_none")]
    warnings: Option<Vec<String>>,
}

#[derive(Serialize)]
struct Listed<'a> {
    stem: &'a str,
    dtype: String,
    shape: Vec<u64>,
}

#[derive(Serialize)]
struct Source<'a> {
    file: &'a str,
    records: u64,
    dropped: u64,
    first: Option<String>,
    last: Option<String>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Omission<'a> {
    Variable { variable: &'a str, reason: &'a str },
    File { file: &'a str, reason: &'a str },
}

pub fn describe(dataset: &Dataset) -> Result<Json> {
    let (schema, warnings) = (&dataset.schema, dataset.warnings()?);
    let attributes = schema.file.iter().flat_map(|file| &file.attributes);
    let is_view = dataset.cdf.is_none();
    let has_warnings = is_view || !warnings.is_empty();
    Ok(json::of(Facts {
        format: schema.file.as_ref().map(|file| Format {
            version: file.version.to_string(),
            encoding: file.encoding,
            majority: if file.column_major { "column" } else { "row" },
            compression: file.compression.to_string(),
            checksum: if file.md5 { "md5" } else { "none" },
        }),
        variables: schema.variables.iter().map(listed).collect(),
        attributes: attributes.clone().map(entries).collect(),
        attribute_types: attributes.filter_map(types).collect(),
        sources: schema.sources.as_ref().map(|all| all.iter().map(source).collect()),
        master: schema.master.as_deref(),
        left_out: schema.left_out.as_ref().map(|all| all.iter().map(omission).collect()),
        pinned: is_view.then(|| Pin::of(dataset).to_string()),
        warnings: has_warnings.then_some(warnings),
    }))
}

fn listed(variable: &VariableSchema) -> (String, Json) {
    let (dtype, shape) = (stored_dtype(variable), stored_shape(variable));
    (variable.name.to_string(), json::of(Listed { stem: &variable.stem, dtype, shape }))
}

fn entries(attribute: &GlobalAttribute) -> (String, Json) {
    let entries = json::entries(attribute.entries.iter().map(Option::as_ref));
    (attribute.name.to_string(), entries.into())
}

/// `None` if all is CDF_CHAR.
fn types(attribute: &GlobalAttribute) -> Option<(String, Json)> {
    let types = attribute.entries.iter().map(|entry| entry.as_ref().map(|value| value.ty));
    if types.clone().flatten().all(|ty| ty == DataType::Char) {
        return None;
    }
    Some((attribute.name.to_string(), types.map(|ty| ty.map(DataType::name)).collect()))
}

fn source(facts: &SourceRecords) -> Source<'_> {
    Source {
        file: &facts.file,
        records: facts.records,
        dropped: facts.dropped,
        first: facts.times.map(|(first, _)| iso::format(first)),
        last: facts.times.map(|(_, last)| iso::format(last)),
    }
}

fn omission(left_out: &LeftOut) -> Omission<'_> {
    match left_out {
        LeftOut::Variable { name, reason } => Omission::Variable { variable: name, reason },
        LeftOut::File { name, reason } => Omission::File { file: name, reason },
    }
}
