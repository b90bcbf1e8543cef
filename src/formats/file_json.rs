//! `@file.json`: the file's format, its variables and its global attributes, and what a view has
//! left out or warns of.

use serde_json::{Map, Value as Json, json};

use super::array::stored_dtype;
use super::json;
use super::variable_json::stored_shape;
use super::zarr::Pin;
use crate::base::Result;
use crate::cdf::DataType;
use crate::dataset::{Dataset, GlobalAttribute, LeftOut, SourceRecords, VariableSchema};
use crate::time::iso;

pub fn describe(dataset: &Dataset) -> Result<Json> {
    let (schema, warnings) = (&dataset.schema, dataset.warnings()?);
    let mut all = match &schema.file {
        Some(file) => json!({
            "version": file.version.to_string(),
            "encoding": file.encoding,
            "majority": if file.column_major { "column" } else { "row" },
            "compression": file.compression.to_string(),
            "checksum": if file.md5 { "md5" } else { "none" },
        }),
        // No file of the merge can be read.
        None => Map::new().into(),
    };
    let attributes = schema.file.iter().flat_map(|file| &file.attributes);
    all["variables"] = schema.variables.iter().map(listed).collect();
    all["attributes"] = attributes.clone().map(entries).collect();
    all["attribute_types"] = attributes.filter_map(types).collect();
    if let Some(sources) = &schema.sources {
        all["sources"] = sources.iter().map(source).collect();
    }
    if let Some(master) = &schema.master {
        all["master"] = master.as_str().into();
    }
    if let Some(left_out) = &schema.left_out {
        all["left_out"] = left_out.iter().map(omission).collect();
    }
    let is_view = dataset.cdf.is_none();
    if is_view {
        all["pinned"] = Pin::of(dataset).to_string().into();
    }
    if is_view || !warnings.is_empty() {
        all["warnings"] = warnings.into();
    }
    Ok(all)
}

fn listed(variable: &VariableSchema) -> (&str, Json) {
    let (dtype, shape) = (stored_dtype(variable), stored_shape(variable));
    (&variable.name, json!({"stem": &*variable.stem, "dtype": dtype, "shape": shape}))
}

fn entries(attribute: &GlobalAttribute) -> (&str, Json) {
    (&attribute.name, json::entries(attribute.entries.iter().map(Option::as_ref)).into())
}

/// `None` if all is CDF_CHAR.
fn types(attribute: &GlobalAttribute) -> Option<(&str, Json)> {
    let types = attribute.entries.iter().map(|entry| entry.as_ref().map(|value| value.ty));
    if types.clone().flatten().all(|ty| ty == DataType::Char) {
        return None;
    }
    Some((&attribute.name, types.map(|ty| ty.map(DataType::name)).collect()))
}

fn source(source: &SourceRecords) -> Json {
    json!({
        "file": source.file,
        "records": source.records,
        "dropped": source.dropped,
        "first": source.times.map(|(first, _)| iso::format(first)),
        "last": source.times.map(|(_, last)| iso::format(last)),
    })
}

fn omission(left_out: &LeftOut) -> Json {
    match left_out {
        LeftOut::Variable { name, reason } => json!({"variable": name, "reason": reason}),
        LeftOut::File { name, reason } => json!({"file": name, "reason": reason}),
    }
}
