//! A line for each component, reduced to what each pixel column shows of it.

use super::layout::COLUMNS;
use super::records::{Record, Records};
use super::ruler::{Extremes, Scale, Spacing};
use super::timeline::TimeAxis;
use crate::base::Result;
use crate::dataset::{Dataset, Variable};

pub struct LinePlot {
    pub lines: Vec<Line>,
    /// Of the lines, in their order.
    pub labels: Vec<String>,
    /// `None` if no value is valid.
    pub scale: Option<Scale>,
    /// Whether a logarithmic scale could not show some values.
    pub has_hidden_values: bool,
}

pub struct Line {
    pub columns: Vec<PixelColumn>,
    /// The latest value, unless a gap has come since.
    end: Option<Point>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Point {
    pub column: usize,
    pub value: f64,
}

#[derive(Clone, Copy)]
pub struct PixelColumn {
    pub values: Extremes,
    /// How the line comes in from another column.
    pub entry: Option<[Point; 2]>,
    /// Whether it goes on into another column.
    pub has_exit: bool,
}

impl LinePlot {
    pub fn of(dataset: &Dataset, variable: &Variable, records: &Records) -> Result<Self> {
        let spacing = Spacing::declared(variable).unwrap_or(Spacing::Linear);
        let mut lines = Self::read(records, spacing)?;
        if lines.scale.is_none() && lines.has_hidden_values {
            lines = Self::read(records, Spacing::Linear)?;
        }
        lines.labels = labels(dataset, variable)?;
        Ok(lines)
    }

    pub fn read(records: &Records, spacing: Spacing) -> Result<Self> {
        let empty = PixelColumn { values: Extremes::NONE, entry: None, has_exit: false };
        let line = |_| Line { columns: vec![empty; COLUMNS], end: None };
        let lines = (0..records.numbers.components).map(line).collect();
        let mut all = Self { lines, labels: Vec::new(), scale: None, has_hidden_values: false };
        let Some(timeline) = records.timeline else { return Ok(all) };
        let mut last_column = None;
        for batch in records.batches() {
            for record in batch?.iter() {
                last_column = Some(all.add(&record, timeline, spacing, last_column));
            }
        }
        let columns = all.lines.iter().flat_map(|line| &line.columns);
        let shown = columns.map(|column| column.values).filter(|values| !values.is_empty());
        let ends = shown.flat_map(|values| [values.min, values.max]);
        let spread = Extremes::of(ends.map(|value| spacing.spread(value)));
        all.scale = Scale::around(spacing, spread, 0.05);
        Ok(all)
    }

    /// Returns the record's column.
    fn add(
        &mut self,
        record: &Record,
        timeline: TimeAxis,
        spacing: Spacing,
        last_column: Option<usize>,
    ) -> usize {
        let column = timeline.column(record.time(), COLUMNS);
        // A jump within one column would not show, and is not worth looking for.
        let is_joined = last_column == Some(column) || record.follows();
        for (line, &value) in self.lines.iter_mut().zip(record.values) {
            let is_hidden = spacing == Spacing::Log && value <= 0.0;
            self.has_hidden_values |= is_hidden;
            let start = line.end.take().filter(|_| is_joined);
            if !value.is_nan() && !is_hidden {
                line.extend(start, Point { column, value });
            }
        }
        column
    }
}

impl Line {
    fn extend(&mut self, from: Option<Point>, to: Point) {
        self.columns[to.column].values.add(to.value);
        self.end = Some(to);
        if let Some(from) = from.filter(|from| from.column != to.column) {
            self.columns[from.column].has_exit = true;
            self.columns[to.column].entry = Some([from, to]);
        }
    }
}

/// One for each component. A single number needs none.
fn labels(dataset: &Dataset, variable: &Variable) -> Result<Vec<String>> {
    let Some(dimension) = variable.dims.iter().position(|&size| size > 1) else {
        return Ok(Vec::new());
    };
    if let Some(labels) = dataset.labels(variable, dimension)? {
        return Ok(labels);
    }
    if let Some(labels) = dataset.scale_as_labels(variable, dimension)? {
        return Ok(labels);
    }
    Ok((0..variable.dims[dimension]).map(|index| format!("[{index}]")).collect())
}
