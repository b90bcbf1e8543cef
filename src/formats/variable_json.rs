//! `B.json`: how to read `B.bin`, and the variable's attributes.

use serde::Serialize;
use serde_json::{Map, Value as Json};

use super::array::stored_dtype;
use super::json;
use super::rendering::{FileKind, Meaning, Needs, Rendering};
use crate::base::Result;
use crate::cache::{ContentRef, Memory};
use crate::cdf::{DataType, Sparse, Value};
use crate::dataset::VariableSchema;

pub const KIND: FileKind = FileKind {
    suffix: "json",
    needs: Needs::Everything,
    file_of: |dataset, place| {
        Some(Box::new(VariableJson { variable: &dataset.schema.variables[place], place }))
    },
};

struct VariableJson<'a> {
    variable: &'a VariableSchema,
    place: usize,
}

impl Rendering for VariableJson<'_> {
    fn open(&self) -> Result<ContentRef> {
        Ok(Memory::shared(json::pretty(&describe(self.variable))))
    }

    fn meaning(&self) -> Option<Meaning> {
        Some(Meaning::Json(self.place))
    }
}

#[derive(Serialize)]
struct Facts<'a> {
    name: &'a str,
    dtype: String,
    shape: Vec<u64>,
    cdf_type: &'static str,
    record_varying: bool,
    compression: String,
    sparse: &'static str,
    pad: Json,
    time: Option<&'a str>,
    attributes: Map<String, Json>,
    /// Leaves out CDF_CHAR.
    attribute_types: Map<String, Json>,
}

/// The shape of a `.bin` file.
pub fn stored_shape(variable: &VariableSchema) -> Vec<u64> {
    let mut shape = variable.shape();
    if variable.ty == DataType::Epoch16 {
        shape.push(2);
    }
    shape
}

pub fn describe(variable: &VariableSchema) -> Json {
    let (storage, attributes) = (&variable.storage, variable.attributes.iter());
    let typed = attributes.clone().filter(|attribute| attribute.value.ty != DataType::Char);
    json::of(Facts {
        name: &variable.name,
        dtype: stored_dtype(variable),
        shape: stored_shape(variable),
        cdf_type: variable.ty.name(),
        record_varying: variable.record_varying,
        compression: storage.compression.to_string(),
        sparse: match storage.sparse {
            Sparse::None => "none",
            Sparse::Pad => "pad",
            Sparse::Previous => "previous",
        },
        pad: json::value(&Value { ty: variable.ty, bytes: storage.pad.clone(), strings: 0 }),
        time: variable.axis.as_deref(),
        attributes: attributes.map(|one| (one.name.to_string(), json::value(&one.value))).collect(),
        attribute_types: typed
            .map(|one| (one.name.to_string(), one.value.ty.name().into()))
            .collect(),
    })
}
