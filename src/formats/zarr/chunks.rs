//! A variable as a Zarr array: its name, its chunks, and the `.zarray` that describes them.

use std::sync::Arc;

use serde_json::{Value as Json, json};

use crate::base::Result;
use crate::cache::{Concat, ContentRef, Pattern};
use crate::cdf::{Number, Scalar};
use crate::dataset::{Variable, VariableSchema, fill};
use crate::formats::array::Array;
use crate::formats::{File, json};

/// Big enough that dask's cost for a task does not show.
const CHUNK_BYTES: u64 = 8 << 20;

/// Readers take a store with a `zarr.json` for one of version 3.
pub fn array_name(variable: &VariableSchema) -> &str {
    if &*variable.stem == "zarr.json" { "zarr%2Ejson" } else { &variable.stem }
}

/// The number along the record axis, if the name is a chunk's of any array.
pub fn chunk_number(name: &str) -> Option<u64> {
    let is_chunk = name.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
    name.split('.').next().filter(|_| is_chunk)?.parse().ok()
}

pub struct Chunks {
    pub array: Array,
}

impl Chunks {
    pub fn of(variable: &Variable) -> Self {
        let wants_seconds = variable.values.exact_times.is_some();
        let is_time = (variable.is_time() || variable.is_axis()) && !wants_seconds;
        let mut variable = variable.clone();
        if variable.is_axis() && !variable.dims.is_empty() {
            variable.schema.description_mut().dims.clear();
        }
        Self { array: if is_time { Array::of_times(&variable) } else { Array::of(&variable) } }
    }

    fn record_size(&self) -> u64 {
        self.array.variable.values_per_record() * self.array.item_size()
    }

    /// Records in a chunk: a power of two, so that the chunks of all variables line up.
    fn records(&self) -> u64 {
        let max = 1 << (CHUNK_BYTES / self.record_size()).max(1).ilog2();
        self.array.variable.records.clamp(1, max)
    }

    pub fn count(&self) -> u64 {
        self.array.variable.records.div_ceil(self.records())
    }

    /// The shape of one chunk.
    pub fn shape(&self) -> Vec<u64> {
        let mut shape = self.array.variable.shape();
        if self.array.variable.has_record_axis() {
            shape[0] = self.records();
        }
        shape
    }

    pub fn name(&self, number: u64) -> String {
        number.to_string() + &".0".repeat(self.array.variable.shape().len().saturating_sub(1))
    }

    pub fn find(self, name: &str) -> Option<File<'static>> {
        let number = chunk_number(name)?;
        let exists = number < self.count() && self.name(number) == name;
        exists.then_some(File::ZarrChunk(self, number))
    }

    /// xarray masks this value, so it is never a stand-in such as 0. It does so by turning integers
    /// into floats, which would spoil flags and 64-bit values.
    pub fn fill_value(&self) -> Option<Vec<u8>> {
        let variable = &self.array.variable;
        if self.array.is_time() {
            return None;
        }
        if variable.ty.is_float() {
            return Some(variable.declared_fill().unwrap_or_else(|| fill::nan(variable.ty)));
        }
        let is_data =
            variable.text("VAR_TYPE").is_none_or(|kind| kind.trim().eq_ignore_ascii_case("data"));
        let is_short = variable.ty.size() <= 4 || variable.is_widened;
        variable.declared_fill().filter(|_| variable.is_integer() && is_data && is_short)
    }

    /// The array with all its fill as the one value that xarray masks, or else as NaN or NaT.
    pub fn masked(&self) -> Array {
        let variable = &self.array.variable;
        if self.array.is_time() {
            return Array::of_times(&variable.clone().with_nan());
        }
        match self.fill_value() {
            Some(masked) => Array::of(&variable.with_fill_as(masked)),
            None => Array::of(variable),
        }
    }

    /// What `.zarray` holds.
    pub fn layout(&self) -> Json {
        let variable = &self.array.variable;
        let fill = self.fill_value().map(|fill| match variable.ty.scalar().read(&fill) {
            Number::Int(whole) => (whole as i64).into(),
            real => json::number(Scalar::Real(8), real),
        });
        json!({
            "zarr_format": 2,
            "shape": variable.shape(),
            "chunks": self.shape(),
            "dtype": self.array.dtype(),
            "compressor": null,
            "filters": null,
            "order": "C",
            "dimension_separator": ".",
            "fill_value": fill,
        })
    }

    pub fn chunk_bytes(&self) -> u64 {
        self.records() * self.record_size()
    }

    /// The last chunk is padded to the size of the others.
    pub fn open(&self, number: u64) -> Result<ContentRef> {
        let (values, size) = (self.masked().open()?, self.chunk_bytes());
        let (start, padded_end) = (number * size, (number + 1) * size);
        let end = values.size().min(padded_end);
        let mut chunk = Concat::default();
        chunk.push(values, start..end);
        chunk.push_whole(Arc::new(Pattern { value: vec![0], size: padded_end - end }));
        Ok(Arc::new(chunk))
    }
}
