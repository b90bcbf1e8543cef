//! The drawing of a plot: captions, axes, data, and a legend or a colour bar.

use std::convert::Infallible;

use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::canvas::{Canvas, HEIGHT, Rgb, WIDTH, blend, fitted, text_width};
use super::layout::{
    BORDER, BOTTOM, CAPTION_SIZE, LABEL_SIZE, LEFT, RIGHT, ROWS, SMALL_SIZE, TITLE_SIZE, TOP,
    quantity,
};
use super::lines::{Line, LinePlot, Point};
use super::png_file::MAX_COLOURS;
use super::ruler::{Ruler, Scale};
use super::spectrogram::Spectrogram;
use super::timeline::TimeAxis;
use crate::base::{Result, error};
use crate::dataset::{Dataset, Variable};

const INK: RGBColor = RGBColor(25, 25, 25);
const PALE_INK: RGBColor = RGBColor(99, 99, 99);
const GRID: RGBColor = RGBColor(230, 230, 230);
/// Blue, green and red come first, as is usual for a vector's x, y and z.
pub const LINE_COLOURS: [Rgb; 16] = [
    [0, 90, 181],
    [0, 140, 90],
    [213, 62, 40],
    [40, 40, 40],
    [230, 150, 0],
    [142, 68, 173],
    [0, 170, 200],
    [215, 90, 165],
    [130, 85, 50],
    [150, 160, 20],
    [110, 130, 150],
    [20, 40, 120],
    [130, 10, 40],
    [100, 190, 90],
    [250, 130, 110],
    [130, 150, 245],
];

type Area<'a> = DrawingArea<&'a mut Canvas, Shift>;
type Drawn = Result<(), DrawingAreaErrorKind<Infallible>>;

/// The colours in a plot of lines, whose edges fade into white.
pub fn line_colours() -> Vec<Rgb> {
    let tints = MAX_COLOURS / LINE_COLOURS.len();
    let tints_of =
        |colour| (1..=tints).map(move |tint| blend([255; 3], colour, tint as f64 / tints as f64));
    LINE_COLOURS.into_iter().flat_map(tints_of).collect()
}

/// The colours of the colour bar, from the lowest.
pub fn spectrogram_colours() -> Vec<Rgb> {
    let colour = |step| ViridisRGB::get_color(step as f64 / (MAX_COLOURS - 1) as f64);
    (0..MAX_COLOURS).map(|step| colour(step).rgb().into()).collect()
}

pub struct Figure {
    title: String,
    /// The names of the dataset and the variable.
    source: String,
    quantity: String,
    /// What the view hides.
    note: Option<String>,
    /// `None` if no record has a time.
    timeline: Option<TimeAxis>,
}

fn style(size: f64, colour: &RGBColor, horizontal: HPos) -> TextStyle<'static> {
    ("sans-serif", size).into_font().color(colour).pos(Pos::new(horizontal, VPos::Center))
}

fn as_colour([red, green, blue]: Rgb) -> RGBColor {
    RGBColor(red, green, blue)
}

fn on_canvas(draw: impl FnOnce(&Area) -> Drawn) -> Result<Canvas> {
    let mut canvas = Canvas::white();
    let drawn = draw(&(&mut canvas).into_drawing_area());
    drawn.map_err(|cause| error!(Io, "cannot draw the plot: {cause}"))?;
    Ok(canvas)
}

impl Figure {
    pub fn new(
        dataset: &Dataset,
        variable: &Variable,
        note: Option<String>,
        timeline: Option<TimeAxis>,
    ) -> Result<Self> {
        let title = variable.summary().unwrap_or((*variable.name).into()).into();
        let source = match dataset.schema.global_text("Logical_source") {
            Some(source) => format!("{source}: {}", variable.name),
            None => variable.name.to_string(),
        };
        Ok(Self { title, source, quantity: quantity(dataset, variable)?, note, timeline })
    }

    pub fn lines(&self, lines: &LinePlot) -> Result<Canvas> {
        on_canvas(|area| {
            let ruler = lines.scale.map(|scale| scale.ruler()).unwrap_or_default();
            self.frame(area, ruler, &self.quantity)?;
            let Some(scale) = &lines.scale else { return self.say_why_empty(area) };
            for (line, colour) in lines.lines.iter().zip(LINE_COLOURS) {
                draw_line(area, line, scale, as_colour(colour))?;
            }
            if lines.has_hidden_values {
                let note = "values ≤ 0 are not shown";
                let at = (RIGHT, HEIGHT as i32 - 16);
                area.draw_text(note, &style(SMALL_SIZE, &PALE_INK, HPos::Right), at)?;
            }
            draw_legend(area, &lines.labels)
        })
    }

    pub fn spectrogram(&self, spectrogram: &Spectrogram) -> Result<Canvas> {
        on_canvas(|area| {
            self.frame(area, spectrogram.rows.ruler(), &spectrogram.rows_caption)?;
            let Some(scale) = &spectrogram.colours else { return self.say_why_empty(area) };
            let colours = spectrogram_colours();
            for (index, &value) in spectrogram.cells.iter().enumerate() {
                if value.is_nan() {
                    continue;
                }
                // What a logarithmic scale has no place for gets its lowest colour.
                let position = scale.position(scale.spacing.spread(value));
                let at = (LEFT + (index / ROWS) as i32, BOTTOM - 1 - (index % ROWS) as i32);
                area.draw_pixel(at, &colour_at(&colours, position))?;
            }
            draw_colour_bar(area, scale, &self.quantity)
        })
    }

    /// All but the data.
    fn frame(&self, area: &Area, ruler: Ruler, caption: &str) -> Drawn {
        let width = (WIDTH as i32 - LEFT - BORDER) as u32;
        let title = fitted(&self.title, TITLE_SIZE, width);
        area.draw_text(&title, &style(TITLE_SIZE, &INK, HPos::Left), (LEFT, 18))?;
        let source = fitted(&self.source, SMALL_SIZE, width);
        area.draw_text(&source, &style(SMALL_SIZE, &PALE_INK, HPos::Left), (LEFT, 41))?;

        if let Some(note) = &self.note {
            let at = (LEFT, HEIGHT as i32 - 16);
            area.draw_text(note, &style(SMALL_SIZE, &PALE_INK, HPos::Left), at)?;
        }
        let label_width = widest_label(&ruler);
        let times = self.timeline.map(TimeAxis::ruler).unwrap_or_default();
        let mut chart = ChartBuilder::on(area)
            .margin_top(TOP)
            .margin_right(WIDTH as i32 - RIGHT)
            .y_label_area_size(LEFT)
            .x_label_area_size(HEIGHT as i32 - BOTTOM)
            .build_cartesian_2d(times, ruler)?;
        chart
            .configure_mesh()
            .bold_line_style(GRID)
            .light_line_style(TRANSPARENT)
            .axis_style(INK)
            .label_style(style(LABEL_SIZE, &INK, HPos::Left))
            .axis_desc_style(style(CAPTION_SIZE, &INK, HPos::Left))
            .x_desc(self.timeline.map(TimeAxis::caption).unwrap_or_default())
            .draw()?;
        area.draw(&Rectangle::new([(LEFT - 1, TOP - 1), (RIGHT, BOTTOM)], INK))?;
        let start = LEFT - 18 - label_width - upright_width(caption);
        draw_upright(area, caption, start.max(0))
    }

    fn say_why_empty(&self, area: &Area) -> Drawn {
        let why = if self.timeline.is_some() { "no values" } else { "no records with a time" };
        let middle = ((LEFT + RIGHT) / 2, (TOP + BOTTOM) / 2);
        area.draw_text(why, &style(TITLE_SIZE, &PALE_INK, HPos::Center), middle)
    }
}

fn widest_label(ruler: &Ruler) -> i32 {
    ruler.ticks.iter().map(|tick| text_width(&tick.label, LABEL_SIZE)).max().unwrap_or(0) as i32
}

fn upright_width(caption: &str) -> i32 {
    caption.lines().count() as i32 * CAPTION_SIZE as i32
}

/// Writes from the bottom up, to the right of `left`.
fn draw_upright(area: &Area, caption: &str, left: i32) -> Drawn {
    let upright = style(CAPTION_SIZE, &INK, HPos::Center).transform(FontTransform::Rotate270);
    for (number, line) in caption.lines().enumerate() {
        let x = left + ((number as f64 + 0.5) * CAPTION_SIZE) as i32;
        area.draw_text(line, &upright, (x, (TOP + BOTTOM) / 2))?;
    }
    Ok(())
}

/// The pixel row of a position on a vertical ruler.
fn row_at(position: f64) -> i32 {
    BOTTOM - 1 - (position * (ROWS - 1) as f64).round() as i32
}

fn draw_line(area: &Area, line: &Line, scale: &Scale, colour: RGBColor) -> Drawn {
    let pixel = |point: Point| {
        (LEFT + point.column as i32, row_at(scale.position(scale.spacing.spread(point.value))))
    };
    for (number, column) in line.columns.iter().enumerate() {
        if column.values.is_empty() {
            continue;
        }
        let ends = [column.values.min, column.values.max];
        let ends = ends.map(|value| pixel(Point { column: number, value }));
        area.draw(&PathElement::new(ends, colour))?;
        if let Some(entry) = column.entry {
            area.draw(&PathElement::new(entry.map(pixel), colour))?;
        }
        // A pixel or two by themselves would be overlooked.
        let is_alone = column.entry.is_none() && !column.has_exit;
        if is_alone && ends[0].1.abs_diff(ends[1].1) < 3 {
            area.draw(&Circle::new(ends[1], 2, colour.filled()))?;
        }
    }
    Ok(())
}

fn draw_legend(area: &Area, labels: &[String]) -> Drawn {
    const TEXT_LEFT: i32 = RIGHT + 28;
    let room = (WIDTH as i32 - TEXT_LEFT - 2) as u32;
    let are_short = labels.iter().all(|label| !fitted(label, LABEL_SIZE, room).ends_with('…'));
    let size = if are_short { LABEL_SIZE } else { SMALL_SIZE - 1.0 };
    let pitch = (ROWS / labels.len().max(1)).min(24) as i32;
    for (number, (label, colour)) in labels.iter().zip(LINE_COLOURS).enumerate() {
        let y = TOP + 9 + number as i32 * pitch;
        let sample = [(RIGHT + 8, y - 1), (TEXT_LEFT - 6, y + 2)];
        area.draw(&Rectangle::new(sample, as_colour(colour).filled()))?;
        area.draw_text(
            &fitted_at_end(label, size, room),
            &style(size, &INK, HPos::Left),
            (TEXT_LEFT, y),
        )?;
    }
    Ok(())
}

/// Long labels tend to differ at their ends, so it is the start that is cut.
fn fitted_at_end(label: &str, size: f64, width: u32) -> String {
    let reversed: String = label.chars().rev().collect();
    fitted(&reversed, size, width).chars().rev().collect()
}

fn colour_at(colours: &[Rgb], position: f64) -> RGBColor {
    let step = (position * colours.len() as f64) as usize;
    as_colour(colours[step.min(colours.len() - 1)])
}

fn draw_colour_bar(area: &Area, scale: &Scale, caption: &str) -> Drawn {
    let (left, right) = (RIGHT + 14, RIGHT + 32);
    let colours = spectrogram_colours();
    for row in 0..ROWS {
        let position = row as f64 / (ROWS - 1) as f64;
        let y = row_at(position);
        area.draw(&PathElement::new([(left, y), (right, y)], colour_at(&colours, position)))?;
    }
    area.draw(&Rectangle::new([(left, TOP - 1), (right, BOTTOM)], INK))?;
    let ruler = scale.ruler();
    for tick in &ruler.ticks {
        let y = row_at(tick.position);
        area.draw(&PathElement::new([(right, y), (right + 4, y)], INK))?;
        area.draw_text(&tick.label, &style(LABEL_SIZE, &INK, HPos::Left), (right + 8, y))?;
    }
    let start = right + 16 + widest_label(&ruler);
    draw_upright(area, caption, start.min(WIDTH as i32 - upright_width(caption)))
}
