//! The type, shape and values that a function gives for the components of one file.
//!
//! An error of the type `String` is the reason to leave the variable out.

use std::sync::Arc;

use super::function::{FlagTest, Function, Majority};
use crate::base::Result;
use crate::base::bytes::repeat;
use crate::cache::with_scratch;
use crate::cdf::DataType;
use crate::dataset::computed::STEP_BYTES;
use crate::dataset::fill;
use crate::dataset::numbers::{FlagReader, compare, to_doubles};
use crate::dataset::retype::TargetForm;
use crate::dataset::schema::{Description, VariableSchema};
use crate::dataset::values::{Values, Variable};

/// How one virtual variable's values are made. It holds no count of records, so files share it.
#[derive(Debug, PartialEq)]
pub struct Formula {
    /// The names of its inputs. It has as many records as the first.
    pub inputs: Vec<Arc<str>>,
    function: Function,
    /// Of the first input's records, if the function takes one.
    slice: Option<Slice>,
    /// The result's type, the size of its records, and what it has for fill.
    ty: DataType,
    record_bytes: u64,
    fill: Vec<u8>,
    /// Whether the first input has other fill, or another type.
    rewrites_fill: bool,
}

#[derive(Clone, Debug, PartialEq, Hash)]
struct Slice {
    /// The size of each dimension, and the index that is taken of it unless all are.
    dimensions: Vec<(u32, Option<u32>)>,
    value_bytes: u64,
}

impl Formula {
    /// Also gives the description of the result. `inputs` are in the function's order.
    pub fn new(
        function: Function,
        own: &Description,
        inputs: &[&VariableSchema],
        majority: Majority,
    ) -> Result<(Self, Description), String> {
        let first = inputs[0];
        let slice = check_inputs(&function, inputs)?
            .map(|subscripts| Slice::new(first, &subscripts, majority));
        let slice = slice.transpose()?;
        let attributes = own.attributes.clone();
        let mut result = Description { attributes, ..(*first.description).clone() };
        if let Some(slice) = &slice {
            result.dims = slice.dims();
        }
        match function {
            Function::BaseAndOffset => result.set_type(DataType::Epoch, 1),
            _ => settle_fill(&mut result, first, &function),
        }
        let formula = Self {
            inputs: inputs.iter().map(|input| input.name.clone()).collect(),
            function,
            slice,
            ty: result.ty,
            record_bytes: result.record_bytes(),
            fill: result.fill_or_standard(),
            rewrites_fill: result.ty != first.ty || result.fill_values() != first.fill_values(),
        };
        Ok((formula, result))
    }

    /// `input` gives the file's variable of some name.
    pub fn values(&self, input: impl Fn(&str) -> Variable) -> Values {
        let first = input(&self.inputs[0]);
        match (&self.function, &self.slice) {
            (&Function::Flag(test), _) => {
                self.flagged(&self.refilled(&first), &input(&self.inputs[1]), test)
            }
            (Function::BaseAndOffset, _) => self.epochs(&input(&self.inputs[1]), &first),
            (_, Some(slice)) => slice.of_values(&self.refilled(&first)),
            (_, None) => self.refilled(&first),
        }
    }

    fn refilled(&self, input: &Variable) -> Values {
        let description = Description { ty: self.ty, ..(*input.description).clone() }.into();
        let (supplied, rewrites_fill) = (self.fill.clone(), self.rewrites_fill);
        TargetForm { description, supplied, rewrites_fill }.convert(input)
    }

    fn flagged(&self, data: &Values, flag: &Variable, test: FlagTest) -> Values {
        let (reader, fill, record_bytes) =
            (FlagReader::of(flag), self.fill.clone(), self.record_bytes);
        let how = ("flagged", record_bytes, format!("{test:?} {reader:?} {fill:?}"));
        let size_of = std::convert::identity;
        data.computed_with(&flag.values, how, record_bytes, size_of, move |inputs, at, out| {
            let [data, flags] = inputs;
            data.copy(at, out)?;
            let records = at / record_bytes..(at + out.len() as u64) / record_bytes;
            let flags = reader.read(flags, records)?;
            let records = out.chunks_exact_mut(record_bytes as usize);
            for (record, flag) in records.zip(reader.each(&flags)) {
                let passes = match test {
                    FlagTest::NotAboveZero => reader.is_fill(flag) || flag.nearest_f64() <= 0.0,
                    FlagTest::Compare(passing, value) => {
                        passing.contains(&compare(flag, reader.rounded(value)))
                    }
                };
                if !passes {
                    repeat(&fill, 0, record);
                }
            }
            Ok(())
        })
    }

    fn epochs(&self, base: &Variable, offsets: &Variable) -> Values {
        let (base, offsets) = (base.clone().without_fill(), offsets.clone().without_fill());
        let (base_scalar, scalar) = (base.ty.scalar(), offsets.ty.scalar());
        let (base_size, size) = (base_scalar.size() as u64, scalar.size() as u64);
        let fill = self.fill.clone();
        let how = ("base and offset", base_scalar, scalar, fill.clone());
        let size_of = move |bytes| bytes / size * 8;
        offsets.values.computed_with(&base.values, how, 8, size_of, move |inputs, at, out| {
            let [offsets, bases] = inputs;
            let (first, end) = (at / 8, (at + out.len() as u64) / 8);
            let of_bases = match bases.size() == base_size {
                true => 0..base_size,
                false => first * base_size..end * base_size,
            };
            let (mut milliseconds, mut seconds) = (Vec::new(), Vec::new());
            to_doubles(base_scalar, &bases.to_vec(of_bases)?, &mut milliseconds);
            to_doubles(scalar, &offsets.to_vec(first * size..end * size)?, &mut seconds);
            let pairs = milliseconds.iter().cycle().zip(seconds);
            for (out, (&base, seconds)) in out.chunks_exact_mut(8).zip(pairs) {
                let epoch = base + 1e3 * seconds;
                // The fill of a CDF_EPOCH is negative, which no time is.
                match base >= 0.0 && epoch.is_finite() {
                    true => out.copy_from_slice(&epoch.to_le_bytes()),
                    false => out.copy_from_slice(&fill),
                }
            }
            Ok(())
        })
    }
}

/// The result keeps its own FILLVAL if that fits its input's type, and else takes the input's.
fn settle_fill(result: &mut Description, input: &VariableSchema, function: &Function) {
    if result.declared_fill().is_some() {
        return;
    }
    result.remove_attribute("FILLVAL");
    if let Some(fill) = input.attribute("FILLVAL").filter(|_| input.declared_fill().is_some()) {
        result.set_attribute("FILLVAL", fill.clone());
    } else if result.is_integer() && matches!(function, Function::Flag(_)) {
        let ty = fill::type_with_spare_value(result.ty, &[input]);
        result.set_type(ty, 1);
        result.declare_fill(fill::standard(ty, 1));
    }
}

/// Gives the subscripts of a function that takes a slice.
fn check_inputs(
    function: &Function,
    inputs: &[&VariableSchema],
) -> Result<Option<Vec<Option<u32>>>, String> {
    let first = inputs[0];
    match function {
        Function::Alias => {}
        Function::Flag(_) => {
            check_one_number(inputs[1])?;
            check_as_long(inputs[1], first)?;
        }
        &Function::Slice { dimension, index } => {
            let mut subscripts = vec![None; first.dims.len()];
            let lacking = || format!("{} has no dimension {dimension}", first.name);
            *subscripts.get_mut(dimension).ok_or_else(lacking)? = Some(index);
            return Ok(Some(subscripts));
        }
        Function::Subscripts(subscripts) => match &subscripts[..] {
            [of_record @ .., None] if of_record.len() == first.dims.len() => {
                return Ok(Some(of_record.into()));
            }
            all => return Ok(Some(all.into())),
        },
        Function::BaseAndOffset => {
            let base = inputs[1];
            check_one_number(first)?;
            if base.ty != DataType::Epoch || base.values_per_record() != 1 {
                check_one_number(base)?;
            }
            if base.records != 1 {
                check_as_long(base, first)?;
            }
        }
    }
    Ok(None)
}

fn check_one_number(input: &VariableSchema) -> Result<(), String> {
    if input.is_number() && input.values_per_record() == 1 {
        return Ok(());
    }
    Err(format!("{} is not one number in each record", input.name))
}

fn check_as_long(input: &VariableSchema, first: &VariableSchema) -> Result<(), String> {
    if input.records == first.records || first.records == 0 {
        return Ok(());
    }
    Err(format!("{} and {} differ in their counts of records", first.name, input.name))
}

impl Slice {
    fn new(
        input: &VariableSchema,
        subscripts: &[Option<u32>],
        majority: Majority,
    ) -> Result<Self, String> {
        let (name, dims) = (&input.name, &input.dims);
        if majority == Majority::Column && dims.len() > 1 {
            return Err("the order of subscripts in a column-major file is not known".into());
        }
        let dimensions: Vec<_> = dims.iter().copied().zip(subscripts.iter().copied()).collect();
        let are_within = dimensions.iter().all(|&(size, index)| index.is_none_or(|at| at < size));
        if subscripts.len() != dims.len() || !are_within {
            return Err(format!("its subscripts do not fit {name}, whose records are {dims:?}"));
        }
        Ok(Self { dimensions, value_bytes: input.value_bytes() })
    }

    fn dims(&self) -> Vec<u32> {
        self.dimensions.iter().filter(|(_, index)| index.is_none()).map(|&(size, _)| size).collect()
    }

    fn of_values(&self, values: &Values) -> Values {
        let bytes = |bytes: u64, size: u32| bytes * u64::from(size);
        let from = self.dimensions.iter().map(|&(size, _)| size).fold(self.value_bytes, bytes);
        let to = self.dims().into_iter().fold(self.value_bytes, bytes);
        let (slice, cache) = (self.clone(), values.cache.clone());
        let per_step = (STEP_BYTES / from).max(1);
        let size_of = move |size| size / from * to;
        values.computed(("slice", self), to, size_of, move |values, at, out| {
            let firsts = (at / to..).step_by(per_step as usize);
            for (first, out) in firsts.zip(out.chunks_mut((per_step * to) as usize)) {
                with_scratch(&cache, out.len() / to as usize * from as usize, |records| {
                    values.copy(first * from, records)?;
                    let records = records.chunks_exact(from as usize);
                    for (record, out) in records.zip(out.chunks_exact_mut(to as usize)) {
                        copy_slice(&slice.dimensions, record, out);
                    }
                    Result::<()>::Ok(())
                })?;
            }
            Ok(())
        })
    }
}

fn copy_slice(dimensions: &[(u32, Option<u32>)], from: &[u8], to: &mut [u8]) {
    if from.len() == to.len() {
        return to.copy_from_slice(from);
    }
    let (&(size, index), inner) = dimensions.split_first().expect("single values are as long");
    let row_bytes = from.len() / size as usize;
    if let Some(index) = index {
        return copy_slice(inner, &from[index as usize * row_bytes..][..row_bytes], to);
    }
    let rows = to.chunks_exact_mut(to.len() / size as usize);
    from.chunks_exact(row_bytes).zip(rows).for_each(|(from, to)| copy_slice(inner, from, to));
}
