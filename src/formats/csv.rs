//! `@csv/B.csv`. Fields have a fixed width, so any line's offset is known without decoding.

use std::sync::Arc;

use super::float::{write_f32, write_f64};
use crate::base::text::{decode, trim_end};
use crate::base::{Result, ensure, limits};
use crate::cache::{Concat, ContentRef, Memory};
use crate::cdf::{Number, Scalar};
use crate::dataset::computed::Uniform;
use crate::dataset::{Dataset, Variable};
use crate::time::iso::{self, Formatter, digits};

#[derive(Clone, Copy)]
enum Cell {
    Time,
    Number(Scalar),
    /// A string of this many bytes.
    Text(usize),
}

impl Cell {
    /// The bytes of a value, and of its field.
    fn sizes(self) -> (usize, usize) {
        match self {
            Self::Time => (8, iso::WIDTH),
            Self::Number(Scalar::Real(size)) => (size, 8 + 2 * size),
            Self::Number(scalar) => (scalar.size(), [4, 6, 11, 20][scalar.size().ilog2() as usize]),
            // A quote, and a Latin-1 letter, each take two bytes.
            Self::Text(bytes) => (bytes, 2 * bytes + 3),
        }
    }
}

pub struct CsvFile {
    variable: Variable,
    axis: Option<Variable>,
    cell: Cell,
    header: String,
    line_bytes: u64,
}

/// Text that neither ends a line nor acts as a formula in a spreadsheet.
fn defused(text: &str) -> String {
    let text = text.replace(char::is_control, " ");
    if text.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{text}") } else { text }
}

/// Text as a field without padding.
pub fn text_field(text: &str) -> String {
    let text = defused(text);
    if text.contains([',', '"', ';']) || text.starts_with(' ') {
        format!("\"{}\"", text.replace('"', "\"\""))
    } else {
        text
    }
}

/// Fails for a table that is too wide. `line_bytes` counts its header too.
pub fn check_limits(columns: u64, line_bytes: u64) -> Result<()> {
    let max = limits::CSV_COLUMNS;
    ensure!(columns <= max, TooBig, "{columns} columns are past the CSV limit of {max}");
    let max = limits::CSV_LINE_BYTES;
    ensure!(line_bytes <= max, TooBig, "a line is past the CSV limit of {} MiB", max >> 20);
    Ok(())
}

impl CsvFile {
    pub fn of(dataset: &Dataset, index: usize) -> Result<Self> {
        let variable = dataset.variable(index);
        let axis = dataset.axis_of(&variable);
        let cell = match variable.ty.scalar() {
            _ if variable.is_time() => Cell::Time,
            Scalar::Text => Cell::Text(variable.elements as usize),
            scalar => Cell::Number(scalar),
        };
        let columns = variable.values_per_record();
        let time_bytes = if axis.is_some() { iso::WIDTH as u64 + 1 } else { 0 };
        let line_bytes = time_bytes + columns * (cell.sizes().1 as u64 + 1);
        check_limits(columns, line_bytes.max(columns * variable.name.len() as u64))?;
        let mut header = String::from(if axis.is_some() { "time," } else { "" });
        for column in 0..columns {
            let (mut name, mut stride) = (variable.name.to_string(), columns);
            for &size in &variable.dims {
                stride /= u64::from(size);
                name += &format!("[{}]", column / stride % u64::from(size));
            }
            header += &text_field(&name);
            header.push(if column + 1 < columns { ',' } else { '\n' });
        }
        Ok(Self { variable, axis, cell, header, line_bytes })
    }

    pub fn size(&self) -> u64 {
        self.header.len() as u64 + self.variable.records * self.line_bytes
    }

    pub fn open(self) -> Result<ContentRef> {
        let Self { variable, axis, cell, header, line_bytes } = self;
        let times = axis.map(|axis| axis.stored_times());
        let values = match cell {
            Cell::Time => variable.stored_times(),
            _ => variable.values.clone(),
        };
        let id = values.id.with(("csv", times.as_ref().map(|times| times.id)));
        let lines = CsvLines {
            times: times.map(|times| times.open()).transpose()?,
            values: values.open()?,
            record_bytes: variable.values_per_record() * cell.sizes().0 as u64,
            cell,
            line_bytes,
        };
        let fill = move |at, out: &mut [u8]| lines.fill(at, out);
        let size = variable.records * line_bytes;
        let lines = Uniform { size, atom_bytes: line_bytes, fill };
        let mut file = Concat::default();
        file.push_whole(Memory::shared(header));
        file.push_whole(values.cache.content(id, lines));
        Ok(Arc::new(file))
    }
}

struct CsvLines {
    times: Option<ContentRef>,
    values: ContentRef,
    record_bytes: u64,
    cell: Cell,
    line_bytes: u64,
}

impl CsvLines {
    /// Writes each value of each line with `write`, which is compiled into the loop.
    fn write(
        &self,
        times: &[u8],
        values: &[u8],
        out: &mut [u8],
        mut write: impl FnMut(&[u8], &mut [u8]),
    ) {
        let (value_bytes, width) = self.cell.sizes();
        let (mut formatter, mut times) = (Formatter::default(), times.as_chunks().0.iter());
        let records = values.chunks_exact(self.record_bytes as usize);
        for (mut line, record) in out.chunks_exact_mut(self.line_bytes as usize).zip(records) {
            if let Some(time) = times.next() {
                formatter.write(i64::from_le_bytes(*time), &mut line[..iso::WIDTH]);
                line[iso::WIDTH] = b',';
                line = &mut line[iso::WIDTH + 1..];
            }
            for (field, value) in
                line.chunks_exact_mut(width + 1).zip(record.chunks_exact(value_bytes))
            {
                write(value, &mut field[..width]);
                field[width] = b',';
            }
            line[line.len() - 1] = b'\n';
        }
    }

    fn fill(&self, at: u64, out: &mut [u8]) -> Result<()> {
        const SIZED: &str = "cells and fields have their type's size";
        let (first, end) = (at / self.line_bytes, (at + out.len() as u64) / self.line_bytes);
        let times =
            self.times.as_ref().map_or(Ok(Vec::new()), |times| times.to_vec(8 * first..8 * end))?;
        let values = self.values.to_vec(first * self.record_bytes..end * self.record_bytes)?;
        let mut formatter = Formatter::default();
        match self.cell {
            Cell::Number(Scalar::Real(4)) => self.write(&times, &values, out, |value, field| {
                write_f32(
                    f32::from_le_bytes(value.try_into().expect(SIZED)),
                    field.try_into().expect(SIZED),
                );
            }),
            Cell::Number(Scalar::Real(_)) => self.write(&times, &values, out, |value, field| {
                write_f64(
                    f64::from_le_bytes(value.try_into().expect(SIZED)),
                    field.try_into().expect(SIZED),
                );
            }),
            Cell::Number(scalar) => self.write(&times, &values, out, |value, field| {
                write_integer(scalar.read(value), field)
            }),
            Cell::Time => self.write(&times, &values, out, |value, field| {
                formatter.write(i64::from_le_bytes(value.try_into().expect(SIZED)), field);
            }),
            Cell::Text(_) => self.write(&times, &values, out, write_text),
        }
        Ok(())
    }
}

fn write_integer(number: Number, field: &mut [u8]) {
    let Number::Int(value) = number else { unreachable!("floats have their own cells") };
    let magnitude = value.unsigned_abs() as u64;
    let start = field.len() - 1 - magnitude.max(1).ilog10() as usize;
    field[..start].fill(b' ');
    digits(magnitude, &mut field[start..]);
    if value < 0 {
        field[start - 1] = b'-';
    }
}

/// The padding goes inside the quotes, where no parser trips over it.
fn write_text(value: &[u8], field: &mut [u8]) {
    let text = defused(&decode(trim_end(value, 0))).replace('"', "\"\"");
    field.fill(b' ');
    field[1..=text.len()].copy_from_slice(text.as_bytes());
    (field[0], field[field.len() - 1]) = (b'"', b'"');
}
