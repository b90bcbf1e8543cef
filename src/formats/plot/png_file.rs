//! A canvas as a PNG of one fixed size.
//!
//! `ls -l` must draw nothing, and `cp` and image viewers trust the size that it shows. So each
//! file is padded, with a chunk that readers skip, to what the least compressible picture takes.

use foldhash::HashMap;

use super::canvas::{Canvas, HEIGHT, Rgb, WIDTH, blend};
use crate::base::{Result, ensure, error};

/// A byte for each pixel, and room for the palette and for deflate's own headers.
pub const SIZE: usize = (WIDTH * HEIGHT) as usize + 4000;
/// What the palette holds beside its greys.
pub const MAX_COLOURS: usize = 256 - GREYS;

const GREYS: usize = 32;
/// The letter cases say that it is optional, private and safe to copy.
const PADDING_CHUNK: [u8; 4] = *b"paDd";
/// A chunk's length, name and checksum.
const CHUNK_BYTES: usize = 12;

/// Each pixel becomes the nearest of `colours` and some greys.
pub fn encode(canvas: &Canvas, colours: &[Rgb]) -> Result<Vec<u8>> {
    let grey = |level: usize| blend([255; 3], [0; 3], level as f64 / (GREYS - 1) as f64);
    let palette: Vec<Rgb> = (0..GREYS).map(grey).chain(colours.iter().copied()).collect();
    let mut known = HashMap::default();
    let index_of = |&pixel: &Rgb| *known.entry(pixel).or_insert_with(|| nearest(&palette, pixel));
    let indexes: Vec<u8> = canvas.pixels.iter().map(index_of).collect();
    let file = compress(&indexes, &palette);
    pad(file.map_err(|cause| error!(Io, "cannot encode the plot: {cause}"))?)
}

fn nearest(palette: &[Rgb], pixel: Rgb) -> u8 {
    let distance = |colour: &Rgb| -> u32 {
        colour.iter().zip(pixel).map(|(a, b)| u32::from(a.abs_diff(b)).pow(2)).sum()
    };
    let best = palette.iter().enumerate().min_by_key(|(_, colour)| distance(colour));
    best.expect("the palette has greys").0 as u8
}

fn compress(indexes: &[u8], palette: &[Rgb]) -> Result<Vec<u8>, png::EncodingError> {
    let mut file = Vec::new();
    let mut encoder = png::Encoder::new(&mut file, WIDTH, HEIGHT);
    encoder.set_color(png::ColorType::Indexed);
    encoder.set_palette(palette.as_flattened());
    encoder.set_filter(png::Filter::NoFilter);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(indexes)?;
    writer.finish()?;
    Ok(file)
}

/// Puts the padding before the last chunk, IEND, which is empty.
fn pad(mut file: Vec<u8>) -> Result<Vec<u8>> {
    ensure!(file.len() + CHUNK_BYTES <= SIZE, TooBig, "the plot is past {SIZE} bytes");
    let length = SIZE - file.len() - CHUNK_BYTES;
    let end = file.split_off(file.len() - CHUNK_BYTES);
    file.extend((length as u32).to_be_bytes());
    let summed_from = file.len();
    file.extend(PADDING_CHUNK);
    file.resize(file.len() + length, 0);
    let mut checksum = flate2::Crc::new();
    checksum.update(&file[summed_from..]);
    file.extend(checksum.sum().to_be_bytes());
    file.extend(end);
    Ok(file)
}
