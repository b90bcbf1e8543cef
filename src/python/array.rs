//! A variable's values in one of their forms, read into arrays that Python has made.

use std::sync::Arc;

use numpy::PyReadwriteArray1;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::dataset::Opened;
use super::process::{OwnedByProcess, Pace};
use crate::base::{Context, Result};
use crate::dataset::{Values, Variable};
use crate::formats::array::{Array, stored_dtype};
use crate::formats::variable_json::stored_shape;
use crate::formats::zarr::Chunks;
use crate::reader::{Destination, read_all};

/// What comes from a server at a time. It is copied, since an interrupted read may go on.
const REMOTE_STEP: usize = 32 << 20;

/// The file of the mount whose values an array has.
#[derive(Clone, Copy)]
pub enum Form {
    Npy,
    Bin,
    Zarr,
}

impl FromPyObject<'_, '_> for Form {
    type Error = PyErr;

    fn extract(name: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        match name.extract::<&str>()? {
            "npy" => Ok(Self::Npy),
            "bin" => Ok(Self::Bin),
            "zarr" => Ok(Self::Zarr),
            other => Err(PyValueError::new_err(format!("no values have the form {other}"))),
        }
    }
}

#[pyclass(frozen, module = "cdffs._native")]
pub struct NativeArray {
    #[pyo3(get)]
    dtype: String,
    #[pyo3(get)]
    shape: Vec<u64>,
    source: OwnedByProcess<(Arc<Opened>, Values)>,
}

impl NativeArray {
    pub fn new(opened: &Arc<Opened>, variable: &Variable, form: Form) -> Self {
        let of_array = |array: Array| (array.dtype(), array.variable.shape(), array.values());
        let (dtype, shape, values) = match form {
            Form::Npy => of_array(Array::of(variable)),
            Form::Zarr => of_array(Chunks::of(variable).masked()),
            Form::Bin => (stored_dtype(variable), stored_shape(variable), variable.values.clone()),
        };
        Self { dtype, shape, source: OwnedByProcess::new((opened.clone(), values)) }
    }
}

#[pymethods]
impl NativeArray {
    #[getter]
    fn is_ours(&self) -> bool {
        self.source.is_ours()
    }
}

/// Fills each buffer from an array of one dataset, beginning at an offset in bytes.
#[pyfunction]
pub fn read(
    py: Python<'_>,
    mut jobs: Vec<(Bound<'_, NativeArray>, u64, PyReadwriteArray1<'_, u8>)>,
) -> PyResult<()> {
    let Some(opened) = jobs.first().map(|job| job.0.get().source.0.clone()) else { return Ok(()) };
    let mut reads = Vec::new();
    for (array, at, buffer) in &mut jobs {
        reads.push(Destination {
            values: &array.get().source.1,
            at: *at,
            out: buffer.as_slice_mut()?,
        });
    }
    let shared = &opened.shared;
    if opened.pace == Pace::Quick {
        return shared.call_here(py, || read_all(shared.cache(), reads).about(&opened.name));
    }
    reads.into_iter().try_for_each(|read| read_remote(py, &opened, read))
}

fn read_remote(
    py: Python<'_>,
    opened: &Arc<Opened>,
    Destination { values, at, out }: Destination,
) -> PyResult<()> {
    values.check_refusal().about(&opened.name)?;
    for (at, out) in (at..).step_by(REMOTE_STEP).zip(out.chunks_mut(REMOTE_STEP)) {
        let (name, values, mut bytes) = (opened.name.clone(), values.clone(), vec![0; out.len()]);
        let fetch = move || -> Result<Vec<u8>> {
            let step = Destination { values: &values, at, out: &mut bytes };
            read_all(&values.cache, vec![step]).about(name)?;
            Ok(bytes)
        };
        out.copy_from_slice(&opened.shared.call(py, Pace::MayHang, fetch)?);
    }
    Ok(())
}
