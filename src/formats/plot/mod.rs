//! `@plot/B.png`: a quick look at a number or a vector over time.
//!
//! A variable is read once, in steps, into something no bigger than the picture: `lines` keeps
//! each pixel column's extremes, and `spectrogram` each pixel's mean. `figure` then draws that.
//!
//! The picture is a piece of the cache, so an open plot holds no memory. If it is evicted before
//! it is read, it is drawn again.

mod budget;
mod canvas;
mod figure;
mod layout;
mod lines;
mod png_file;
mod records;
mod ruler;
mod spectrogram;
mod timeline;

use std::sync::Arc;

use budget::Reservation;
use figure::Figure;
use lines::LinePlot;
pub use png_file::SIZE;
use records::{Numbers, Records};
use spectrogram::Spectrogram;

use crate::base::{ReadAt, Result};
use crate::cache::{Buffer, Content, ContentRef};
use crate::dataset::{Dataset, Variable, VariableSchema};

/// More components than this make a spectrogram.
const MAX_LINES: u64 = 16;

/// Why a variable has no plot.
pub fn why_none(variable: &VariableSchema) -> Option<&'static str> {
    if variable.ty.is_text() {
        Some("it is text")
    } else if variable.is_time() || variable.is_axis() {
        Some("it is a time")
    } else if variable.axis.is_none() {
        Some("it has no time axis")
    } else if variable.dims.iter().filter(|&&size| size > 1).count() > 1 {
        Some("its records have more than one dimension")
    } else {
        None
    }
}

/// Draws the plot of the variable at an index, so that a failure fails the open.
pub fn open(dataset: &Dataset, index: usize) -> Result<ContentRef> {
    let variable = dataset.variable(index);
    let plot = Plot { dataset: dataset.around(&variable.name), variable };
    plot.png()?;
    Ok(Arc::new(plot))
}

/// It is no recipe, since look-ahead must not make a decoding thread wait for a [`Reservation`].
struct Plot {
    dataset: Dataset,
    variable: Variable,
}

impl Plot {
    fn png(&self) -> Result<Arc<Buffer>> {
        let Self { dataset, variable } = self;
        let cache = &variable.values.cache;
        cache.piece((dataset.id.with("plot"), 0, SIZE), || {
            let _memory = Reservation::wait_for(variable.values_per_record());
            let drawn = draw(dataset, variable)?;
            let mut file = cache.buffer(0, SIZE);
            file.copy_from_slice(&drawn);
            Ok(file)
        })
    }
}

impl Content for Plot {
    fn size(&self) -> u64 {
        SIZE as u64
    }

    fn copy(&self, at: u64, out: &mut [u8]) -> Result<()> {
        self.png()?.read_at(at, out)
    }
}

fn is_spectrogram(variable: &VariableSchema) -> bool {
    let display = variable.text("DISPLAY_TYPE").unwrap_or_default();
    let is_asked_for = display.trim_start().to_lowercase().starts_with("spectrogram");
    let components = variable.values_per_record();
    components > MAX_LINES || (is_asked_for && components > 1)
}

/// Below `@valid`, what share of the values the limits hide.
fn note_on_limits(dataset: &Dataset, variable: &Variable) -> Result<Option<String>> {
    let unlimited = dataset.without_limits.as_ref().and_then(|view| view.named(&variable.name));
    let Some(unlimited) = unlimited else { return Ok(None) };
    // Under a grid, it is the values in the bins that the limits hide.
    let count_of = if dataset.schema.bins.is_some() { |count| count as u64 } else { |_| 1 };
    let total = |variable| Numbers::total(variable, count_of);
    let counts = dataset.counts.as_ref().and_then(|view| view.named(&variable.name));
    let all = total(&unlimited)?;
    let hidden = all.saturating_sub(total(counts.as_ref().unwrap_or(variable))?);
    let share = match 100.0 * hidden as f64 / all.max(1) as f64 {
        _ if hidden == 0 => "none".into(),
        _ if hidden == all => "all".into(),
        ..0.1 => "under 0.1%".into(),
        percent => format!("{:.1}%", percent.min(99.9)),
    };
    Ok(Some(format!("VALIDMIN and VALIDMAX hide {share} of the values")))
}

fn draw(dataset: &Dataset, variable: &Variable) -> Result<Vec<u8>> {
    let axis = dataset.axis_of(variable).expect("a plotted variable has an axis");
    let records = Records::of(variable, &axis)?;
    let note = note_on_limits(dataset, variable)?;
    let figure = Figure::new(dataset, variable, note, records.timeline)?;
    if is_spectrogram(variable) {
        let canvas = figure.spectrogram(&Spectrogram::of(dataset, variable, &records)?)?;
        return png_file::encode(&canvas, &figure::spectrogram_colours());
    }
    let canvas = figure.lines(&LinePlot::of(dataset, variable, &records)?)?;
    png_file::encode(&canvas, &figure::line_colours())
}
