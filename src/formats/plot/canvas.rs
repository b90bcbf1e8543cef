//! The pixels that plotters draws on, and the font.
//!
//! plotters' own bitmap text drops each letter's left bearing, which spaces words unevenly, so
//! text is set here.

use std::convert::Infallible;
use std::sync::LazyLock;

use ab_glyph::{Font, FontRef, Glyph, ScaleFont, point};
use plotters_backend::text_anchor::{HPos, VPos};
use plotters_backend::{
    BackendColor, BackendCoord, BackendTextStyle, DrawingBackend, DrawingErrorKind,
};

pub const WIDTH: u32 = 1200;
pub const HEIGHT: u32 = 400;

/// The height of a capital letter, as a part of the font's size.
const CAPITAL: f32 = 0.63;
/// More characters than fit into the picture, however narrow they are.
const MAX_CHARACTERS: usize = 400;

static FONT: LazyLock<FontRef<'static>> = LazyLock::new(|| {
    FontRef::try_from_slice(dejavu::sans::regular()).expect("the embedded font is sound")
});

pub type Rgb = [u8; 3];
type Painted<T = ()> = Result<T, DrawingErrorKind<Infallible>>;

pub struct Canvas {
    /// Row after row, from the top.
    pub pixels: Vec<Rgb>,
}

impl Canvas {
    pub fn white() -> Self {
        Self { pixels: vec![[255; 3]; (WIDTH * HEIGHT) as usize] }
    }
}

/// `above`, laid over `below` with an opacity from 0 to 1.
pub fn blend(below: Rgb, above: Rgb, opacity: f64) -> Rgb {
    std::array::from_fn(|channel| {
        let (below, above) = (f64::from(below[channel]), f64::from(above[channel]));
        (below + (above - below) * opacity + 0.5) as u8
    })
}

/// Letters along a baseline that starts at the origin.
struct TextLine {
    glyphs: Vec<Glyph>,
    width: f32,
}

impl TextLine {
    fn of(text: &str, size: f64) -> Self {
        let font = FONT.as_scaled(size as f32);
        let mut line = Self { glyphs: Vec::new(), width: 0.0 };
        for character in text.chars() {
            let mut glyph = font.scaled_glyph(character);
            line.width += line.glyphs.last().map_or(0.0, |last| font.kern(last.id, glyph.id));
            glyph.position = point(line.width, 0.0);
            line.width += font.h_advance(glyph.id);
            line.glyphs.push(glyph);
        }
        line
    }
}

pub fn text_width(text: &str, size: f64) -> u32 {
    TextLine::of(text, size).width.ceil() as u32
}

/// A user's text on one line, cut short with an ellipsis where it is wider than `width` pixels.
pub fn fitted(text: &str, size: f64, width: u32) -> String {
    let words = text.split(|character: char| character.is_whitespace() || character.is_control());
    let words: Vec<&str> = words.filter(|word| !word.is_empty()).take(MAX_CHARACTERS).collect();
    let text: String = words.join(" ").chars().take(MAX_CHARACTERS).collect();
    let line = TextLine::of(&text, size);
    if line.width <= width as f32 {
        return text;
    }
    let room = width as f32 - TextLine::of("…", size).width;
    let begun = line.glyphs.iter().take_while(|glyph| glyph.position.x <= room).count();
    text.chars().take(begun.saturating_sub(1)).chain(['…']).collect()
}

impl DrawingBackend for &mut Canvas {
    type ErrorType = Infallible;

    fn get_size(&self) -> (u32, u32) {
        (WIDTH, HEIGHT)
    }

    fn ensure_prepared(&mut self) -> Painted {
        Ok(())
    }

    fn present(&mut self) -> Painted {
        Ok(())
    }

    fn draw_pixel(&mut self, (x, y): BackendCoord, colour: BackendColor) -> Painted {
        if (0..WIDTH as i32).contains(&x) && (0..HEIGHT as i32).contains(&y) {
            let pixel = &mut self.pixels[(y * WIDTH as i32 + x) as usize];
            *pixel = blend(*pixel, colour.rgb.into(), colour.alpha.clamp(0.0, 1.0));
        }
        Ok(())
    }

    fn estimate_text_size<S: BackendTextStyle>(
        &self,
        text: &str,
        style: &S,
    ) -> Painted<(u32, u32)> {
        Ok((text_width(text, style.size()), style.size() as u32))
    }

    fn draw_text<S: BackendTextStyle>(
        &mut self,
        text: &str,
        style: &S,
        at: BackendCoord,
    ) -> Painted {
        let (line, size) = (TextLine::of(text, style.size()), style.size() as f32);
        let start = match style.anchor().h_pos {
            HPos::Left => 0.0,
            HPos::Center => -line.width / 2.0,
            HPos::Right => -line.width,
        };
        let baseline = match style.anchor().v_pos {
            VPos::Top => size * CAPITAL + 2.0,
            VPos::Center => size * CAPITAL / 2.0 + 1.0,
            VPos::Bottom => size * (CAPITAL - 1.0),
        };
        let (colour, transform) = (style.color(), style.transform());
        for outline in line.glyphs.into_iter().filter_map(|glyph| FONT.outline_glyph(glyph)) {
            let corner = outline.px_bounds().min;
            let left = corner.x as i32 + start as i32;
            let top = corner.y as i32 + baseline as i32;
            let mut covered = Vec::new();
            outline.draw(|x, y, part| covered.push((left + x as i32, top + y as i32, part)));
            for (x, y, part) in covered {
                let (x, y) = transform.transform(x, y);
                let alpha = colour.alpha * f64::from(part);
                self.draw_pixel((at.0 + x, at.1 + y), BackendColor { alpha, ..colour })?;
            }
        }
        Ok(())
    }
}
