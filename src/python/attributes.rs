//! Attributes as `str`, or as numpy values of their stored type.

use numpy::{Element, PyArray1, PyArrayMethods};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::cdf::{DataType, Scalar, Value};
use crate::dataset::{Description, Schema};

pub fn of_variable<'py>(py: Python<'py>, variable: &Description) -> PyResult<Bound<'py, PyDict>> {
    let all = PyDict::new(py);
    for attribute in &variable.attributes {
        all.set_item(&*attribute.name, to_python(py, &attribute.value)?)?;
    }
    Ok(all)
}

/// Each is a list of entries, with `None` for a gap.
pub fn of_file<'py>(py: Python<'py>, schema: &Schema) -> PyResult<Bound<'py, PyDict>> {
    let all = PyDict::new(py);
    for attribute in schema.file.iter().flat_map(|file| &file.attributes) {
        let entries = attribute
            .entries
            .iter()
            .map(|entry| entry.as_ref().map(|value| to_python(py, value)).transpose());
        all.set_item(&*attribute.name, entries.collect::<PyResult<Vec<_>>>()?)?;
    }
    Ok(all)
}

fn to_python<'py>(py: Python<'py>, value: &Value) -> PyResult<Bound<'py, PyAny>> {
    if let Some(text) = value.text() {
        if value.strings > 1 && text.contains(Value::SEPARATOR) {
            return Vec::from_iter(text.split(Value::SEPARATOR)).into_bound_py_any(py);
        }
        return text.into_bound_py_any(py);
    }
    match value.ty.scalar() {
        Scalar::Signed(1) => numbers::<i8>(py, value),
        Scalar::Signed(2) => numbers::<i16>(py, value),
        Scalar::Signed(4) => numbers::<i32>(py, value),
        Scalar::Signed(_) => numbers::<i64>(py, value),
        Scalar::Unsigned(2) => numbers::<u16>(py, value),
        Scalar::Unsigned(4) => numbers::<u32>(py, value),
        Scalar::Unsigned(_) | Scalar::Text => numbers::<u8>(py, value),
        Scalar::Real(4) => numbers::<f32>(py, value),
        Scalar::Real(_) => numbers::<f64>(py, value),
    }
}

/// One element is itself, and any other number of them an array.
fn numbers<'py, T: Element + bytemuck::Pod>(
    py: Python<'py>,
    value: &Value,
) -> PyResult<Bound<'py, PyAny>> {
    let scalars = value.bytes.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned::<T>);
    let (array, count) =
        (PyArray1::from_slice(py, &Vec::from_iter(scalars)), value.bytes.len() / value.ty.size());
    let array = if value.ty == DataType::Epoch16 {
        array.reshape([count, 2])?.into_any()
    } else {
        array.into_any()
    };
    if count == 1 { array.get_item(0) } else { Ok(array) }
}
