//! A written `.npy` file, as new values for a variable or as a new variable.

use std::ops::Range;

use rangemap::RangeSet;

use super::convert::Converter;
use super::dtype::Dtype;
use super::npy_header::NpyHeader;
use super::{Fidelity, Submission};

use crate::base::bytes::steps;
use crate::base::{Extent, ReadAt, Result, ensure, error, limits};
use crate::cdf::transpose::transpose;
use crate::cdf::write::{Change, NewValues, RecordSource};
use crate::cdf::{self, Compression};
use crate::dataset::Variable;
use crate::formats::array::Array;
use crate::formats::npy;

/// Whether each record lies where it does in the file that we show.
fn has_our_layout(header: &NpyHeader, variable: &Variable) -> bool {
    let array = Array::of(variable);
    let same_dtype = Dtype::parse(&array.dtype()) == Some(header.dtype);
    same_dtype && !header.fortran_order && header.data_at == npy::header(&array).len() as u64
}

pub fn replace<'a>(
    change: &mut Change<'a>,
    file: Submission<'a>,
    index: usize,
) -> Result<Fidelity> {
    let Submission { written, dataset, .. } = file;
    let (variable, header) = (&dataset.variable(index), NpyHeader::read(written.bytes)?);
    let form = &dataset.cdf()?.header.variables[index];
    let dims: Vec<u64> = form.dims.iter().map(|&size| size.into()).collect();
    let records = match header.shape.split_first() {
        _ if !form.record_varying && header.shape == dims => 1,
        Some((&records, rest)) if rest == dims => records,
        _ => {
            let count = form.record_varying.then_some("any".into());
            let wanted: Vec<String> =
                count.into_iter().chain(dims.iter().map(u64::to_string)).collect();
            return Err(error!(
                Invalid,
                "its shape is {:?}, and the variable's is [{}]",
                header.shape,
                wanted.join(", ")
            ));
        }
    };
    let (mut changed, mut fidelity) = (RangeSet::new(), Fidelity::OtherLayout);
    if has_our_layout(&header, variable) {
        let is_converted = variable.ty.is_text() || variable.ty.time().is_some();
        fidelity = if is_converted { Fidelity::SameLayout } else { Fidelity::Exact };
        let record_bytes = form.values_per_record() * header.dtype.size as u64;
        changed = written.written_records(header.data_at, record_bytes);
    } else if records > 0 {
        changed.insert(0..records);
    }
    let converter = Converter::new(header.dtype, form, Some(variable))?;
    let source = source(written.bytes, header, form, records, converter);
    change.set_values(index, form.compression, NewValues { records, changed, source })?;
    Ok(fidelity)
}

pub fn add<'a>(change: &mut Change<'a>, written: &'a dyn ReadAt, name: &[u8]) -> Result<()> {
    let header = NpyHeader::read(written)?;
    let (records, dims) = match header.shape.split_first() {
        Some((&records, dims)) => (records, checked_dims(dims)?),
        None => (1, Vec::new()),
    };
    let elements = elements_for(&header, written)?;
    let mut form = cdf::Variable::new(name, header.dtype.cdf_type(), elements, &dims);
    form.record_varying = !header.shape.is_empty();

    let index = change.add_variable(form.clone())?;
    let converter = Converter::new(header.dtype, &form, None)?;
    let source = source(written, header, &form, records, converter);
    let values = NewValues { records, changed: RangeSet::new(), source };
    change.set_values(index, Compression::None, values)
}

/// The shape of a new variable's record.
pub fn checked_dims(dims: &[u64]) -> Result<Vec<u32>> {
    let max = limits::DIMENSIONS;
    ensure!(dims.len() <= max, Invalid, "a record has at most {max} dimensions");
    let is_possible = dims.iter().all(|size| (1..=limits::RECORDS).contains(size));
    ensure!(is_possible, Invalid, "a record cannot have the shape {dims:?}");
    Ok(dims.iter().map(|&size| size as u32).collect())
}

/// The bytes that the longest string takes, or 1 for other values.
fn elements_for(header: &NpyHeader, written: &dyn ReadAt) -> Result<u32> {
    let mut elements = header.dtype.min_elements();
    if header.dtype.is_unicode() {
        let size = header.dtype.size as u64;
        let whole_strings = ((1 << 20) / size).max(1) * size;
        for step in steps(header.data_at..written.size(), whole_strings) {
            let strings =
                written.read_vec(Extent { at: step.start, size: step.end - step.start })?;
            elements = elements.max(header.dtype.longest_as_utf8(strings)?);
        }
    }
    let max = limits::STRING_BYTES;
    ensure!(elements as u64 <= max, Invalid, "a string is past the limit of {max} bytes");
    Ok(elements as u32)
}

fn source<'a>(
    written: &'a dyn ReadAt,
    header: NpyHeader,
    form: &cdf::Variable,
    count: u64,
    converter: Converter,
) -> RecordSource<'a> {
    let (size, per_record) = (header.dtype.size as u64, form.values_per_record());
    let dims: Vec<usize> = form.dims.iter().map(|&size| size as usize).collect();
    Box::new(move |records: Range<u64>| {
        let wanted = records.end - records.start;
        let mut bytes = vec![0; (wanted * per_record * size) as usize];
        if !header.fortran_order || dims.is_empty() {
            written.read_at(header.data_at + records.start * per_record * size, &mut bytes)?;
        } else {
            // The record axis varies fastest, so each value of a record has a run of its own.
            let mut runs = vec![0; bytes.len()];
            for (value, run) in (0..).zip(runs.chunks_mut((wanted * size) as usize)) {
                written.read_at(header.data_at + (value * count + records.start) * size, run)?;
            }
            let shape = [&[wanted as usize], &dims[..]].concat();
            transpose(&shape, size as usize, false, &runs, &mut bytes);
        }
        converter.convert(records, bytes)
    })
}
