//! Small datasets for tests, made without a file.

use std::sync::{Arc, LazyLock};

use bytemuck::Pod;

use super::axes::Lengths;
use super::schema::{Description, Schema};
use super::values::{Dataset, Values, Variable};
use crate::base::Id;
use crate::cache::{Cache, Memory};
use crate::cdf::{DataType, Value};

static CACHE: LazyLock<Arc<Cache>> = LazyLock::new(|| Cache::new(16 << 20, 1).unwrap());

/// 2019-01-01 as TT2000, and in seconds since 1970.
pub const TT2000_2019: i64 = 599_572_869_184_000_000;
pub const UNIX_2019: i64 = 1_546_300_800;

pub struct Sample {
    name: String,
    description: Description,
    bytes: Vec<u8>,
}

pub fn variable<T: Pod>(name: &str, ty: DataType, values: &[T]) -> Sample {
    let bytes = bytemuck::cast_slice(values).into();
    Sample { name: name.into(), description: Description::new(ty), bytes }
}

/// A TT2000 variable, from seconds since the start of 2019.
pub fn times(name: &str, seconds: impl IntoIterator<Item = i64>) -> Sample {
    let stored: Vec<_> = seconds.into_iter().map(|s| TT2000_2019 + s * 1_000_000_000).collect();
    variable(name, DataType::Tt2000, &stored)
}

/// Zeros of this shape, whose first axis is the records.
pub fn zeros(name: &str, shape: &[u32]) -> Sample {
    let values = vec![0f32; shape.iter().product::<u32>() as usize];
    variable(name, DataType::Real4, &values).dims(&shape[1..])
}

impl Sample {
    pub fn dims(mut self, dims: &[u32]) -> Self {
        self.description.dims = dims.into();
        self
    }

    pub fn constant(mut self) -> Self {
        self.description.record_varying = false;
        self
    }

    pub fn text(mut self, attribute: &str, text: &str) -> Self {
        self.description.set_text(attribute, text);
        self
    }

    pub fn numbers<T: Pod>(mut self, attribute: &str, ty: DataType, values: &[T]) -> Self {
        let bytes = bytemuck::cast_slice(values).into();
        self.description.set_attribute(attribute, Value { ty, bytes, strings: 0 });
        self
    }
}

/// As a CDF's own directory would show these variables.
pub fn dataset(samples: impl IntoIterator<Item = Sample>) -> Dataset {
    let mut dataset = Dataset::new(Id::default(), Schema::default(), Vec::new());
    for Sample { name, description, bytes } in samples {
        let records = bytes.len() as u64 / description.record_bytes();
        let schema = dataset.schema.variables.next(name.as_bytes(), records, description.into());
        let (id, content) = (Id::of(&bytes), Memory::shared(bytes));
        dataset.push(Variable {
            schema,
            values: Values::new(id, &CACHE, move || Ok(content.clone())),
        });
    }
    dataset.schema.variables.assign_axes(Lengths::MustAgree);
    dataset
}

pub fn read<T: Pod>(values: &Values) -> Vec<T> {
    let content = values.open().unwrap();
    let bytes = content.to_vec(0..content.size()).unwrap();
    bytes.chunks(size_of::<T>()).map(bytemuck::pod_read_unaligned).collect()
}

/// A variable's numbers, with `None` for NaN.
pub fn numbers(dataset: &Dataset, name: &str) -> Vec<Option<f64>> {
    let variable = dataset.named(name).unwrap();
    let (bytes, scalar) = (read::<u8>(&variable.values), variable.ty.scalar());
    assert_eq!(bytes.len() as u64, variable.size());
    let numbers = bytes.chunks(scalar.size()).map(|value| scalar.read(value).nearest_f64());
    numbers.map(|number| (!number.is_nan()).then_some(number)).collect()
}
