//! `B.json`: how to read `B.bin`, and the variable's attributes.

use serde_json::{Value as Json, json};

use super::array::stored_dtype;
use super::json;
use crate::cdf::{DataType, Sparse, Value};
use crate::dataset::VariableSchema;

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
    let mut all = json!({
        "name": &*variable.name,
        "dtype": stored_dtype(variable),
        "shape": stored_shape(variable),
        "cdf_type": variable.ty.name(),
        "record_varying": variable.record_varying,
        "compression": storage.compression.to_string(),
        "sparse": match storage.sparse {
            Sparse::None => "none",
            Sparse::Pad => "pad",
            Sparse::Previous => "previous",
        },
        "pad": json::value(&Value { ty: variable.ty, bytes: storage.pad[..].into(), strings: 0 }),
        "time": variable.axis.as_deref(),
    });
    all["attributes"] = attributes.map(|one| (&*one.name, json::value(&one.value))).collect();
    all["attribute_types"] = typed.map(|one| (&*one.name, one.value.ty.name())).collect();
    all
}
