//! Variables that share a time axis, as one CSV table without padding.

use std::io::Write;
use std::ops::Range;
use std::sync::Arc;

use super::choice;
use super::names::UniqueNames;
use crate::base::bytes::steps;
use crate::base::text::decode;
use crate::base::threads::Parallel;
use crate::base::{Context, Result};
use crate::cache::ContentRef;
use crate::cdf::{Number, Scalar};
use crate::dataset::{Dataset, Mask, Variable};
use crate::formats::csv::{self, text_field};
use crate::time::{NAT, iso};

/// How many bytes of values become text at a time.
const BATCH_BYTES: u64 = 256 << 10;

pub struct CsvTable {
    header: String,
    /// The time comes first.
    sources: Vec<Columns>,
    pub rows: u64,
    /// The names of its variables.
    pub chosen: Vec<Arc<str>>,
    threads: usize,
}

/// One variable's columns.
struct Columns {
    name: String,
    values: ContentRef,
    cell: ColumnKind,
    value_bytes: usize,
    record_bytes: u64,
}

#[derive(Clone, Copy)]
enum ColumnKind {
    Time,
    Number(Scalar),
    /// An integer whose fill is an empty field.
    Masked(Scalar, Number),
    Text,
}

impl CsvTable {
    /// `wanted` are the arguments of `--vars`.
    pub fn of(dataset: &Dataset, wanted: &[String]) -> Result<Self> {
        let variables = &dataset.schema.variables;
        let mut indexes = match wanted {
            [] => choice::data_variables(variables),
            _ => choice::named(&dataset.schema, wanted)?,
        };
        let axis_index = choice::shared_axis(variables, &indexes)?;
        indexes.retain(|&index| index != axis_index);
        let axis = dataset.variable(axis_index);
        let chosen: Vec<Variable> =
            indexes.into_iter().map(|index| dataset.variable(index)).collect();
        check_limits(&chosen)?;

        let mut names = UniqueNames::default();
        let mut headings = vec![names.take("time")];
        let mut sources = vec![Columns::of(&axis)?];
        for variable in &chosen {
            assert_eq!(variable.records, axis.records, "a variable is as long as its axis");
            let own = column_names(dataset, variable)?;
            headings.extend(own.iter().map(|name| text_field(&names.take(name))));
            sources.push(Columns::of(variable)?);
        }
        let (header, threads) = (headings.join(",") + "\n", axis.values.cache.threads());
        let chosen = chosen.iter().chain([&axis]).map(|variable| variable.name.clone()).collect();
        Ok(Self { header, sources, rows: axis.records, chosen, threads })
    }

    /// `take` gets the text piece by piece, each with its number of rows.
    pub fn write(&self, mut take: impl FnMut(&[u8], u64) -> Result<()>) -> Result<()> {
        take(self.header.as_bytes(), 0)?;
        let row_bytes: u64 = self.sources.iter().map(|source| source.record_bytes).sum();
        let batches: Vec<_> = steps(0..self.rows, (BATCH_BYTES / row_bytes).max(1)).collect();
        let parallel = Parallel { threads: self.threads, ahead: 2 * self.threads };
        parallel.each(
            &batches,
            |rows| self.lines(rows),
            |rows, lines| take(&lines?, rows.end - rows.start),
        )
    }

    fn lines(&self, rows: &Range<u64>) -> Result<Vec<u8>> {
        let read = |source: &Columns| {
            let bytes = rows.start * source.record_bytes..rows.end * source.record_bytes;
            source.values.to_vec(bytes).about(&source.name)
        };
        let batches = self.sources.iter().map(read).collect::<Result<Vec<_>>>()?;
        let mut writer = LineWriter::default();
        for row in 0..(rows.end - rows.start) as usize {
            let start = writer.text.len();
            for (source, batch) in self.sources.iter().zip(&batches) {
                let size = source.record_bytes as usize;
                for value in batch[row * size..][..size].chunks_exact(source.value_bytes) {
                    writer.write(source.cell, value);
                    writer.text.push(b',');
                }
            }
            writer.text.pop();
            if writer.text.len() == start {
                // Readers skip a blank line.
                writer.text.extend(b"\"\"");
            }
            writer.text.push(b'\n');
        }
        Ok(writer.text)
    }
}

fn check_limits(variables: &[Variable]) -> Result<()> {
    let columns: u64 = variables.iter().map(|variable| variable.values_per_record()).sum();
    let widest = |variable: &Variable| {
        variable.record_bytes().max(variable.values_per_record() * variable.name.len() as u64)
    };
    csv::check_limits(columns, variables.iter().map(widest).sum())
}

/// Such as `B[Bx]` and `flux[3][0]`.
fn column_names(dataset: &Dataset, variable: &Variable) -> Result<Vec<String>> {
    /// Each label is repeated for all indexes along the other dimensions.
    const LONGEST_LABEL: usize = 200;
    let mut names = vec![variable.name.to_string()];
    for (dimension, &size) in variable.dims.iter().enumerate() {
        let labels = match dataset.labels(variable, dimension)? {
            None if dimension == 0 => dataset.scale_as_labels(variable, dimension)?,
            labels => labels,
        };
        let labels =
            labels.filter(|labels| labels.iter().all(|label| label.len() <= LONGEST_LABEL));
        let labels = labels.unwrap_or_else(|| (0..size).map(|index| index.to_string()).collect());
        let longer = |name| labels.iter().map(move |label| format!("{name}[{label}]"));
        names = names.iter().flat_map(longer).collect();
    }
    Ok(names)
}

impl Columns {
    fn of(variable: &Variable) -> Result<Self> {
        let is_from_unix_view = variable.values.exact_times.is_some();
        let is_time = (variable.is_time() || variable.is_axis()) && !is_from_unix_view;
        let is_masked = variable.is_integer() && variable.mask != Mask::None;
        let number = |scalar: Scalar| match variable.declared_fill().filter(|_| is_masked) {
            Some(fill) => ColumnKind::Masked(scalar, scalar.read(&fill)),
            None => ColumnKind::Number(scalar),
        };
        let (cell, values, value_bytes) = match variable.ty.scalar() {
            _ if is_time => (ColumnKind::Time, variable.times(), 8),
            Scalar::Text => (ColumnKind::Text, variable.values.clone(), variable.value_bytes()),
            scalar => (number(scalar), variable.values.clone(), variable.value_bytes()),
        };
        Ok(Self {
            name: variable.name.to_string(),
            values: values.open()?,
            cell,
            value_bytes: value_bytes as usize,
            record_bytes: value_bytes * variable.values_per_record(),
        })
    }
}

#[derive(Default)]
struct LineWriter {
    text: Vec<u8>,
    times: iso::Formatter,
    floats: zmij::Buffer,
}

impl LineWriter {
    fn write(&mut self, cell: ColumnKind, value: &[u8]) {
        match cell {
            ColumnKind::Time => {
                self.time(i64::from_le_bytes(*value.first_chunk().expect("it has 8 bytes")))
            }
            ColumnKind::Masked(scalar, fill) if scalar.read(value) == fill => {}
            ColumnKind::Number(scalar) | ColumnKind::Masked(scalar, _) => {
                self.number(scalar, scalar.read(value))
            }
            ColumnKind::Text => {
                self.text.extend(text_field(decode(value).trim_end_matches([' ', '\0'])).bytes())
            }
        }
    }

    fn time(&mut self, time: i64) {
        if time != NAT {
            let mut field = [0; iso::WIDTH];
            self.times.write(time, &mut field);
            self.text.extend(field);
        }
    }

    /// A float always has a point or an exponent, so that no reader takes its column for integers.
    fn number(&mut self, scalar: Scalar, number: Number) {
        /// The only float whose shortest digits give another one when they are read as a double
        /// first, which is what most programs do.
        const ROUNDS_TWICE: f32 = 7.038531e-26;
        let digits = match number {
            Number::Int(value) => return write!(self.text, "{value}").expect("a vector grows"),
            Number::Real(value) if value.is_nan() => return,
            Number::Real(value) if scalar.size() == 4 && value.abs() as f32 != ROUNDS_TWICE => {
                self.floats.format(value as f32)
            }
            Number::Real(value) => self.floats.format(value),
        };
        self.text.extend_from_slice(digits.as_bytes());
    }
}
