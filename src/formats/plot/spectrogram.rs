//! A vector over time as a grid of pixels, along its DEPEND_1, which may change with each record.

use std::ops::Range;

use super::layout::{COLUMNS, ROWS, quantity};
use super::records::{Numbers, Record, Records};
use super::ruler::{Extremes, Scale, Spacing};
use super::timeline::TimeAxis;
use crate::base::Result;
use crate::dataset::{Dataset, Variable};

/// Without a SCALETYP, positive numbers that span this factor get a logarithmic scale.
const WIDE: f64 = 300.0;
/// The part of the pixels that may lie below a logarithmic colour scale, so that a few tiny values
/// do not take most of the colours.
const FAINTEST: f64 = 0.005;
/// How many columns on either side of its own show a plot's only record.
const ONLY_RECORD_COLUMNS: usize = 40;

pub struct Spectrogram {
    /// Column after column, each from the bottom up, with NaN where there is no value.
    pub cells: Vec<f64>,
    pub rows: Scale,
    pub rows_caption: String,
    /// `None` if no value is valid.
    pub colours: Option<Scale>,
}

/// Where the components lie: at their indexes, or at the values of another variable.
enum BinTable {
    Fixed(Vec<f64>),
    ByRecord(Numbers),
}

/// What a record of a table holds.
#[derive(Clone, Copy, PartialEq, Eq)]
enum BinForm {
    Centres,
    /// All lower edges, and then all upper ones.
    EdgeRows,
    /// Each bin's lower and upper edge.
    EdgePairs,
}

struct Rows {
    table: BinTable,
    holds: BinForm,
    scale: Scale,
    caption: String,
}

impl Spectrogram {
    pub fn of(dataset: &Dataset, variable: &Variable, records: &Records) -> Result<Self> {
        let rows = match Rows::of_table(dataset, variable)? {
            Some(rows) => rows,
            None => Rows::of_indexes(records.numbers.components),
        };
        let mut grid = Grid::new(rows.scale, rows.holds, records.numbers.components);
        if let Some(timeline) = records.timeline {
            grid.read(records, timeline, &rows.table)?;
        }
        let cells: Vec<f64> = grid.cells.into_iter().map(Mean::value).collect();
        let colours = colour_scale(&cells, Spacing::declared(variable));
        Ok(Self { cells, rows: rows.scale, rows_caption: rows.caption, colours })
    }
}

fn spacing_of(all: Extremes, positive: Extremes, declared: Option<Spacing>) -> Spacing {
    let is_wide = all.min >= 0.0 && positive.max > WIDE * positive.min;
    match declared {
        _ if positive.is_empty() => Spacing::Linear,
        Some(spacing) => spacing,
        None if is_wide => Spacing::Log,
        None => Spacing::Linear,
    }
}

fn colour_scale(cells: &[f64], declared: Option<Spacing>) -> Option<Scale> {
    let mut positive: Vec<f64> = cells.iter().copied().filter(|&value| value > 0.0).collect();
    let mut shown = Extremes::of(cells.iter().copied());
    let spacing = spacing_of(shown, Extremes::of(positive.iter().copied()), declared);
    if spacing == Spacing::Log {
        let faint = (positive.len() as f64 * FAINTEST) as usize;
        shown.min = *positive.select_nth_unstable_by(faint, f64::total_cmp).1;
    }
    let [min, max] = [shown.min, shown.max].map(|value| spacing.spread(value));
    Scale::around(spacing, Extremes { min, max }, 0.0)
}

impl Rows {
    fn of_indexes(components: usize) -> Self {
        let edges = Extremes { min: -0.5, max: components as f64 - 0.5 };
        Self {
            table: BinTable::Fixed((0..components).map(|index| index as f64).collect()),
            scale: Scale::around(Spacing::Linear, edges, 0.0).expect("there are components"),
            holds: BinForm::Centres,
            caption: "index".into(),
        }
    }

    /// `None` unless there is a table that gives the components their places.
    fn of_table(dataset: &Dataset, variable: &Variable) -> Result<Option<Self>> {
        let dimension = variable.dims.iter().position(|&size| size > 1).unwrap_or(0);
        let (table, holds) =
            match (dataset.scale(variable, dimension), dataset.edges(variable, dimension)) {
                (Some(centres), _) => (centres, BinForm::Centres),
                (_, Some(edges)) if edges.dims[0] == 2 => (edges, BinForm::EdgeRows),
                (_, Some(edges)) => (edges, BinForm::EdgePairs),
                (None, None) => return Ok(None),
            };
        let numbers = Numbers::of(&table)?;
        let survey = Survey::of(&numbers, table.records)?;
        let is_in_step = table.records == variable.records
            && table.axis.as_ref().is_none_or(|axis| Some(axis) == variable.axis.as_ref());
        let spacing = spacing_of(survey.all, survey.positive, Spacing::declared(&table));
        let Some(scale) = survey.scale(holds, spacing) else { return Ok(None) };
        let caption = quantity(dataset, &table)?;
        let table = match survey.varies {
            false => BinTable::Fixed(survey.widest),
            true if is_in_step => BinTable::ByRecord(numbers),
            true => return Ok(None),
        };
        Ok(Some(Self { table, holds, scale, caption }))
    }
}

/// What all records of a table have.
struct Survey {
    all: Extremes,
    positive: Extremes,
    /// The record that spans most.
    widest: Vec<f64>,
    varies: bool,
}

impl Survey {
    fn of(table: &Numbers, records: u64) -> Result<Self> {
        let (all, positive) = (Extremes::NONE, Extremes::NONE);
        let mut survey = Self { all, positive, widest: Vec::new(), varies: false };
        let mut widest_span = f64::NEG_INFINITY;
        for batch in table.batches(records) {
            for record in table.read(batch)?.chunks(table.components) {
                if is_same(record, &survey.widest) {
                    continue;
                }
                survey.varies |= !survey.widest.is_empty();
                let own = Extremes::of(record.iter().copied());
                if own.max - own.min >= widest_span {
                    widest_span = own.max - own.min;
                    survey.widest = record.into();
                }
                record.iter().for_each(|&value| survey.add(value));
            }
        }
        Ok(survey)
    }

    fn add(&mut self, value: f64) {
        self.all.add(value);
        if value > 0.0 {
            self.positive.add(value);
        }
    }

    /// From the lowest bin's lower edge to the highest one's upper edge. Tables that alternate
    /// would leave a comb there, so a table that varies ends at its bins' centres.
    fn scale(&self, holds: BinForm, spacing: Spacing) -> Option<Scale> {
        let bins = holds.bins(&self.widest, spacing);
        let (lowest, highest) = (bins.first()?, bins.last()?);
        if lowest.centre == highest.centre {
            return None;
        }
        let centres = if spacing == Spacing::Log { self.positive } else { self.all };
        let (min, max) = match self.varies {
            true => (spacing.spread(centres.min), spacing.spread(centres.max)),
            false => (lowest.edges.start, highest.edges.end),
        };
        Scale::around(spacing, Extremes { min, max }, 0.0)
    }
}

/// NaN is the same as NaN here.
fn is_same(a: &[f64], b: &[f64]) -> bool {
    bytemuck::cast_slice::<_, u64>(a) == bytemuck::cast_slice::<_, u64>(b)
}

struct Bin {
    component: usize,
    centre: f64,
    edges: Range<f64>,
}

impl BinForm {
    /// The components that a table places, from the lowest.
    fn bins(self, table: &[f64], spacing: Spacing) -> Vec<Bin> {
        let count = table.len() / 2;
        let (stride, apart) = match self {
            Self::Centres => return bins_around(table, spacing),
            Self::EdgeRows => (1, count),
            Self::EdgePairs => (2, 1),
        };
        let bin = |component: usize| {
            let (a, b) = (table[component * stride], table[component * stride + apart]);
            let upper = spacing.spread(a.max(b));
            // A logarithmic scale has no room for a lower edge of 0, so such a bin gets a decade.
            let lower = Some(spacing.spread(a.min(b))).filter(|edge| edge.is_finite());
            let edges = lower.unwrap_or(upper - 1.0)..upper;
            let is_placed = upper.is_finite() && !a.is_nan() && !b.is_nan();
            is_placed.then(|| Bin { component, centre: edges.start.midpoint(upper), edges })
        };
        let mut bins: Vec<Bin> = (0..count).filter_map(bin).collect();
        bins.sort_by(|a, b| a.centre.total_cmp(&b.centre));
        bins
    }
}

/// Each reaches half the way to the next.
fn bins_around(table: &[f64], spacing: Spacing) -> Vec<Bin> {
    let bin = |(component, &value): (usize, &f64)| {
        let centre = spacing.spread(value);
        centre.is_finite().then_some(Bin { component, centre, edges: centre..centre })
    };
    let mut bins: Vec<Bin> = table.iter().enumerate().filter_map(bin).collect();
    bins.sort_by(|a, b| a.centre.total_cmp(&b.centre));
    let mut centres: Vec<f64> = bins.iter().map(|bin| bin.centre).collect();
    centres.dedup();
    for bin in &mut bins {
        let index = centres.partition_point(|&centre| centre < bin.centre);
        let below = index.checked_sub(1).map(|below| bin.centre - centres[below]);
        let above = centres.get(index + 1).map(|above| above - bin.centre);
        bin.edges.start -= below.or(above).unwrap_or(0.0) / 2.0;
        bin.edges.end += above.or(below).unwrap_or(0.0) / 2.0;
    }
    bins
}

/// Of the values in one pixel. Their maximum would grow with their number, and so show a change of
/// cadence as one of flux.
#[derive(Clone, Copy, Default)]
struct Mean {
    sum: f64,
    count: f64,
}

impl Mean {
    fn add(&mut self, other: Self) {
        self.sum += other.sum;
        self.count += other.count;
    }

    /// NaN if there is none.
    fn value(self) -> f64 {
        (self.sum / self.count).clamp(f64::MIN, f64::MAX)
    }
}

struct Grid {
    cells: Vec<Mean>,
    scale: Scale,
    holds: BinForm,
    /// Records that have the same table and columns are combined here, and painted together.
    waiting: Vec<Mean>,
    columns: Range<usize>,
    table: Vec<f64>,
    bins: Vec<Bin>,
}

impl Grid {
    fn new(scale: Scale, holds: BinForm, components: usize) -> Self {
        let (cells, waiting) =
            (vec![Mean::default(); COLUMNS * ROWS], vec![Mean::default(); components]);
        Self { cells, scale, holds, waiting, columns: 0..0, table: Vec::new(), bins: Vec::new() }
    }

    fn read(&mut self, records: &Records, timeline: TimeAxis, table: &BinTable) -> Result<()> {
        for batch in records.batches() {
            let batch = batch?;
            let tables = match table {
                BinTable::Fixed(_) => Vec::new(),
                BinTable::ByRecord(numbers) => numbers.read(batch.records.clone())?,
            };
            for record in batch.iter() {
                let own_table = match table {
                    BinTable::Fixed(values) => values,
                    BinTable::ByRecord(own) => {
                        &tables[record.number * own.components..][..own.components]
                    }
                };
                self.add(record.values, columns_of(&record, timeline), own_table);
            }
        }
        self.paint();
        Ok(())
    }

    fn add(&mut self, values: &[f64], columns: Range<usize>, table: &[f64]) {
        let is_new_table = !is_same(table, &self.table);
        if is_new_table || columns != self.columns {
            self.paint();
            self.columns = columns;
        }
        if is_new_table {
            self.table = table.into();
            self.bins = self.holds.bins(table, self.scale.spacing);
        }
        for (waiting, &value) in self.waiting.iter_mut().zip(values) {
            if !value.is_nan() {
                waiting.add(Mean { sum: value, count: 1.0 });
            }
        }
    }

    fn paint(&mut self) {
        let row_of = |edge| (self.scale.position(edge) * ROWS as f64).round() as usize;
        for bin in &self.bins {
            let bottom = row_of(bin.edges.start).min(ROWS - 1);
            let top = row_of(bin.edges.end).clamp(bottom + 1, ROWS);
            for column in self.columns.clone() {
                for cell in &mut self.cells[column * ROWS..][bottom..top] {
                    cell.add(self.waiting[bin.component]);
                }
            }
        }
        self.waiting.fill(Mean::default());
    }
}

fn columns_of(record: &Record, timeline: TimeAxis) -> Range<usize> {
    let column_of = |time| timeline.column(time, COLUMNS);
    let own = column_of(record.time());
    if record.neighbours().all(|time| column_of(time) == own) && record.neighbours().count() == 2 {
        return own..own + 1;
    }
    let span = record.span();
    if span.is_empty() {
        let beside = if record.neighbours().count() == 0 { ONLY_RECORD_COLUMNS } else { 1 };
        return own.saturating_sub(beside)..COLUMNS.min(own + 1 + beside);
    }
    column_of(span.start)..column_of(span.end).max(own + 1)
}
