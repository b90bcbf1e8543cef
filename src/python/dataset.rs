//! A dataset as it was opened, and its variables.
//!
//! Opening a CDF reads no attribute, and neither does reading its values. They are parsed when
//! something first needs them, from the same snapshot.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use pyo3::exceptions::PyKeyError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict};

use super::array::{Form, NativeArray};
use super::attributes;
use super::process::{OwnedByProcess, Pace, Shared};
use crate::base::{Context, Fingerprint, Result, ensure};
use crate::commands::info::DatasetInfo;
use crate::dataset::{Dataset, Variable, leap_second_warning, stems};
use crate::file::Snapshot;
use crate::formats::zarr::{Part, Pin, ZarrStore};
use crate::formats::{file_json, json};
use crate::reader::Directory;
use crate::store::{Caller, NameSet};

const CALLER: &Caller = &Caller::Daemon;

pub struct Opened {
    pub shared: Arc<Shared>,
    /// The path as the user gave it, less any credentials.
    pub name: String,
    pub pace: Pace,
    /// For a CDF's own directory.
    snapshot: Option<Arc<Snapshot>>,
    dataset: OnceLock<Arc<Dataset>>,
    /// The files that could have gone into it.
    candidates: Arc<NameSet>,
    warnings: Vec<String>,
    variables_asked_for: AtomicUsize,
}

impl Opened {
    pub fn of(
        shared: &Arc<Shared>,
        directory: &Directory,
        name: String,
        pace: Pace,
    ) -> Result<Self> {
        let (dataset, candidates, warnings, variables_asked_for) = Default::default();
        let mut opened = Self {
            shared: shared.clone(),
            name,
            pace,
            snapshot: None,
            dataset,
            candidates,
            warnings,
            variables_asked_for,
        };
        if directory.address.is_source() && directory.has_dataset() {
            let snapshot = directory.snapshot()?;
            let outline = snapshot.outline(CALLER)?;
            let numbers = 0..outline.variables.len();
            opened.warnings.extend(leap_second_warning(CALLER, &snapshot, &outline, numbers)?);
            opened.snapshot = Some(snapshot);
            return Ok(opened);
        }
        let (dataset, candidates) = directory.dataset_and_candidates()?;
        let schema = &dataset.schema;
        ensure!(
            schema.file.is_some() || schema.errors.is_empty(),
            Damaged,
            "{}",
            schema.errors.join("; ")
        );
        opened.warnings.extend(schema.warnings.iter().map(ToString::to_string));
        (opened.dataset, opened.candidates) = (dataset.into(), candidates.into());
        Ok(opened)
    }

    fn dataset(&self) -> Result<&Arc<Dataset>> {
        if let Some(dataset) = self.dataset.get() {
            return Ok(dataset);
        }
        let snapshot = self.snapshot.as_ref().expect("a view has its dataset from the start");
        let dataset = Dataset::of(CALLER, snapshot).about(&self.name)?;
        Ok(self.dataset.get_or_init(|| dataset))
    }

    /// Alike on every host, for as long as the values are.
    pub fn fingerprint(&self) -> u64 {
        if let Some(snapshot) = &self.snapshot {
            return snapshot.fingerprint().0;
        }
        let dataset = self.dataset.get().expect("a view has its dataset from the start");
        let refused =
            dataset.variables().filter(|variable| variable.values.check_refusal().is_err());
        Fingerprint(refused.count() as u64).with_bytes(Pin::of(dataset).to_string()).0
    }

    /// A variable, perhaps without its attributes, or else why there is none.
    fn variable(&self, name: &str) -> Result<Result<Variable, String>> {
        // Whoever wants a third variable is likely to want many. Its read meets any failure again.
        if self.variables_asked_for.fetch_add(1, Relaxed) == 2 && self.pace == Pace::Quick {
            let _ = self.snapshot.as_ref().map(|snapshot| snapshot.hold_if_small(CALLER));
        }
        if let (Some(snapshot), None) = (&self.snapshot, self.dataset.get()) {
            let (outline, stem) =
                (snapshot.outline(CALLER)?, stems::stem(name.as_bytes(), 0, |_| false));
            if let Some(one) = Dataset::of_one_variable(CALLER, snapshot, &outline, &stem) {
                return Ok(Ok(one.variable(0)));
            }
        }
        let dataset = self.dataset()?;
        let why_absent = || match dataset.schema.why_left_out(name) {
            Some(reason) => format!("{name} is left out: {reason}"),
            None => name.into(),
        };
        Ok(dataset.named(name).ok_or_else(why_absent))
    }
}

/// A loop over files then works in the same memory throughout.
impl Drop for Opened {
    fn drop(&mut self) {
        self.snapshot.iter().for_each(|snapshot| Dataset::forget(CALLER, snapshot));
    }
}

#[pyclass(frozen, module = "cdffs._native")]
pub struct NativeDataset(OwnedByProcess<Arc<Opened>>);

#[pyclass(frozen, get_all, module = "cdffs._native")]
pub struct NativeVariable {
    cdf_type: &'static str,
    time: Option<String>,
    attrs: Py<PyDict>,
}

impl NativeDataset {
    pub fn new(opened: Opened) -> Self {
        Self(OwnedByProcess::new(Arc::new(opened)))
    }

    fn call<T: Send + 'static>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&Opened) -> Result<T> + Send + 'static,
    ) -> PyResult<T> {
        let opened = Arc::clone(&self.0);
        self.0.shared.call(py, self.0.pace, move || work(&opened))
    }

    fn dataset(&self, py: Python<'_>) -> PyResult<Arc<Dataset>> {
        match self.0.dataset.get() {
            Some(dataset) => Ok(dataset.clone()),
            None => self.call(py, |opened| opened.dataset().cloned()),
        }
    }
}

#[pymethods]
impl NativeDataset {
    /// `False` in a forked child, which may ask it only for its identity.
    #[getter]
    fn is_ours(&self) -> bool {
        self.0.is_ours()
    }

    #[getter]
    fn name(&self) -> &str {
        &self.0.name
    }

    /// Those that are known without reading every index.
    #[getter]
    fn first_warnings(&self) -> Vec<String> {
        self.0.warnings.clone()
    }

    /// Takes no lock.
    fn identity<'py>(&self, py: Python<'py>) -> (u64, Bound<'py, PyBytes>) {
        (self.0.fingerprint(), PyBytes::new(py, &self.0.candidates.to_bytes()))
    }

    fn names(&self, py: Python<'_>) -> PyResult<Vec<String>> {
        Ok(self
            .dataset(py)?
            .schema
            .variables
            .iter()
            .map(|variable| variable.name.to_string())
            .collect())
    }

    fn array(&self, py: Python<'_>, name: String, form: Form) -> PyResult<NativeArray> {
        let variable = match form {
            Form::Zarr => {
                let store = ZarrStore::new(self.dataset(py)?);
                store.index_of_array(&name).map(|index| store.dataset.variable(index)).ok_or(name)
            }
            Form::Npy | Form::Bin => self.call(py, move |opened| opened.variable(&name))?,
        };
        Ok(NativeArray::new(&self.0, &variable.map_err(PyKeyError::new_err)?, form))
    }

    fn variable(&self, py: Python<'_>, name: &str) -> PyResult<NativeVariable> {
        let variable =
            self.dataset(py)?.named(name).ok_or_else(|| PyKeyError::new_err(name.to_owned()))?;
        let time = variable.axis.as_deref().map(String::from);
        let attrs = attributes::of_variable(py, &variable)?.unbind();
        Ok(NativeVariable { cdf_type: variable.ty.name(), time, attrs })
    }

    fn attrs<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        attributes::of_file(py, &self.dataset(py)?.schema)
    }

    /// `@file.json`.
    fn file_json(&self, py: Python<'_>) -> PyResult<String> {
        self.call(py, |opened| Ok(json::pretty(&file_json::describe(opened.dataset()?)?)))
    }

    /// What `cdffs info` prints.
    fn info(&self, py: Python<'_>) -> PyResult<String> {
        self.call(py, |opened| Ok(DatasetInfo::of(opened.dataset()?, &opened.name)?.text()))
    }

    /// `@data.zarr/.zmetadata`.
    fn zarr_metadata(&self, py: Python<'_>) -> PyResult<String> {
        self.call(py, |opened| {
            let store = ZarrStore::new(opened.dataset()?.clone());
            store.check_empty_arrays().about(&opened.name)?;
            Ok(store.metadata(Part::Consolidated).about(&opened.name)?.to_string())
        })
    }
}
