//! A written `.bin` or `.datetime64`: whole records with no header to say how many.

use std::ops::Range;

use super::convert::Converter;
use super::dtype::Dtype;
use super::{Fidelity, Resize, Submission};
use crate::base::{Result, ensure};
use crate::cdf::write::{Change, NewValues};
use crate::file::Rewrite;
use crate::formats::Meaning;

pub fn edit<'a>(
    change: &mut Change<'a>,
    file: Submission<'a>,
    meaning: Meaning,
) -> Result<Fidelity> {
    let Submission { written, dataset, rules, .. } = file;
    let index = meaning.values_of().expect("the file holds values");
    let variable = &dataset.variable(index);
    let form = &dataset.cdf()?.header.variables[index];
    let (record_bytes, converter) = match meaning {
        Meaning::Datetime(_) => {
            let converter = Converter::new(Dtype::NANOSECONDS, form, Some(variable))?;
            (8 * form.values_per_record(), Some(converter))
        }
        _ => (form.record_bytes(), None),
    };

    let (size, old_size) = (written.bytes.size(), variable.records * record_bytes);
    let instead = format!("np.save(\"{}.npy\", ...)", variable.stem);
    ensure!(
        size > 0 || old_size == 0,
        Invalid,
        "it was emptied, and nothing was written; to drop all records, use {instead}"
    );
    let is_anew = written.rewrite == Rewrite::Whole;
    let keeps_length = is_anew && old_size > 0 && rules.resize == Resize::Refused;
    ensure!(
        size == old_size || !keeps_length,
        Invalid,
        "it was written anew with {size} bytes, but had {old_size}; check the dtype, or to change \
         the record count use {instead} or mount with --allow-resize"
    );
    ensure!(
        size % record_bytes == 0,
        Invalid,
        "{size} bytes are not a whole number of {record_bytes}-byte records; {}.json has the dtype \
         and shape",
        variable.stem
    );

    let fidelity = if converter.is_some() { Fidelity::SameLayout } else { Fidelity::Exact };
    let source = Box::new(move |records: Range<u64>| {
        let mut bytes = vec![0; ((records.end - records.start) * record_bytes) as usize];
        written.bytes.read_at(records.start * record_bytes, &mut bytes)?;
        match &converter {
            Some(converter) => converter.convert(records, bytes),
            None => Ok(bytes),
        }
    });
    let changed = written.written_records(0, record_bytes);
    let values = NewValues { records: size / record_bytes, changed, source };
    change.set_values(index, form.compression, values).map(|()| fidelity)
}
