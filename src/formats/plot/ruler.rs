//! An axis of the picture: where its ticks lie and what they say, and the scales of numbers.

use std::ops::Range;

use plotters::coord::ranged1d::{KeyPointHint, NoDefaultFormatting, Ranged, ValueFormatter};

use crate::dataset::VariableSchema;

/// A position on a ruler runs from 0 to 1.
#[derive(Clone, Default)]
pub struct Ruler {
    pub ticks: Vec<Tick>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Tick {
    pub position: f64,
    pub label: String,
}

impl Ranged for Ruler {
    type FormatOption = NoDefaultFormatting;
    type ValueType = f64;

    fn map(&self, position: &f64, (from, to): (i32, i32)) -> i32 {
        from + (position * f64::from(to - from)).round() as i32
    }

    fn key_points<H: KeyPointHint>(&self, _: H) -> Vec<f64> {
        self.ticks.iter().map(|tick| tick.position).collect()
    }

    fn range(&self) -> Range<f64> {
        0.0..1.0
    }
}

impl ValueFormatter<f64> for Ruler {
    fn format_ext(&self, position: &f64) -> String {
        let tick = self.ticks.iter().find(|tick| tick.position == *position);
        tick.map(|tick| tick.label.clone()).unwrap_or_default()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spacing {
    Linear,
    Log,
}

impl Spacing {
    /// What SCALETYP says, if anything.
    pub fn declared(variable: &VariableSchema) -> Option<Self> {
        let word = variable.text("SCALETYP")?.trim().to_lowercase();
        match word.get(..3)? {
            "lin" => Some(Self::Linear),
            "log" => Some(Self::Log),
            _ => None,
        }
    }

    /// The number that is spread evenly along the axis. It is not finite if there is none.
    pub fn spread(self, value: f64) -> f64 {
        match self {
            // So that the difference of any two is finite.
            Self::Linear if value.is_finite() => value.clamp(f64::MIN / 8.0, f64::MAX / 8.0),
            Self::Linear => value,
            Self::Log => value.log10(),
        }
    }
}

/// The least and the greatest of some numbers. NaN is not counted.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Extremes {
    pub min: f64,
    pub max: f64,
}

impl Extremes {
    pub const NONE: Self = Self { min: f64::INFINITY, max: f64::NEG_INFINITY };

    pub fn of(values: impl IntoIterator<Item = f64>) -> Self {
        let mut extremes = Self::NONE;
        values.into_iter().for_each(|value| extremes.add(value));
        extremes
    }

    pub fn add(&mut self, value: f64) {
        self.min = self.min.min(value);
        self.max = self.max.max(value);
    }

    pub fn is_empty(self) -> bool {
        self.min > self.max
    }
}

/// The numbers that an axis spans, after [`Spacing::spread`].
#[derive(Clone, Copy, Debug)]
pub struct Scale {
    pub spacing: Spacing,
    low: f64,
    high: f64,
}

const MAX_TICKS: f64 = 8.0;

impl Scale {
    /// Spans `spread`, and `margin` times as much again at each end. `None` if it is empty.
    pub fn around(spacing: Spacing, spread: Extremes, margin: f64) -> Option<Self> {
        if spread.is_empty() {
            return None;
        }
        let Extremes { min, max } = spread;
        let magnitude = min.abs().max(max.abs());
        let is_flat = max - min <= (magnitude * 1e-12).max(1e-290);
        let room = match spacing {
            _ if !is_flat => (max - min) * margin,
            Spacing::Linear if magnitude > 1e-280 => magnitude / 10.0,
            _ => 1.0,
        };
        Some(Self { spacing, low: min - room, high: max + room })
    }

    pub fn position(&self, spread: f64) -> f64 {
        (spread - self.low) / (self.high - self.low)
    }

    pub fn ruler(&self) -> Ruler {
        let ticks = match self.spacing {
            Spacing::Linear => round_numbers(self.low, self.high),
            Spacing::Log => self.logarithmic_numbers(),
        };
        let tick =
            |(value, label)| Tick { position: self.position(self.spacing.spread(value)), label };
        let ticks = ticks.into_iter().map(tick);
        Ruler { ticks: ticks.filter(|tick| (0.0..=1.0).contains(&tick.position)).collect() }
    }

    fn logarithmic_numbers(&self) -> Vec<(f64, String)> {
        let decades = self.high - self.low;
        if decades < 1.0 {
            return round_numbers(10f64.powf(self.low), 10f64.powf(self.high).min(f64::MAX));
        }
        let exponents = self.low.floor() as i32..=self.high.ceil() as i32;
        let step = (decades / MAX_TICKS).ceil() as i32;
        let factors: &[u8] = if decades < 2.0 { &[1, 2, 5] } else { &[1] };
        let is_plain = decades < 2.0 && self.low > -3.0 && self.high < 5.0;
        let mut numbers = Vec::new();
        for exponent in exponents.filter(|exponent| exponent % step == 0) {
            for &factor in factors {
                let value = f64::from(factor) * 10f64.powi(exponent);
                let label = match factor {
                    _ if is_plain => format!("{value:.*}", (-exponent).max(0) as usize),
                    1 => power_of_ten(exponent),
                    _ => format!("{factor}×{}", power_of_ten(exponent)),
                };
                numbers.push((value, label));
            }
        }
        numbers
    }
}

/// Multiples of 1, 2 or 5 times a power of ten, each with its label.
fn round_numbers(low: f64, high: f64) -> Vec<(f64, String)> {
    let min_step = (high - low) / MAX_TICKS;
    let unit = 10f64.powf(min_step.log10().floor());
    let steps = [1.0, 2.0, 5.0].map(|factor| factor * unit);
    let step = steps.into_iter().find(|&step| step >= min_step).unwrap_or(10.0 * unit);
    if !step.is_normal() {
        return Vec::new();
    }
    let exponent_of = |number: f64| (number.log10() + 1e-9).floor() as i32;
    let (last_digit, first_digit) = (exponent_of(step), exponent_of(low.abs().max(high.abs())));
    let is_plain =
        (-3..6).contains(&first_digit) || (first_digit > 0 && last_digit < first_digit - 3);
    let label = |value: f64| {
        let text = if is_plain {
            format!("{value:.*}", (-last_digit).max(0) as usize)
        } else if value == 0.0 {
            "0".into()
        } else {
            let decimals = (first_digit - last_digit).max(0) as usize;
            format!("{:.decimals$}×{}", value / 10f64.powi(first_digit), power_of_ten(first_digit))
        };
        text.replace('-', "−")
    };
    let multiples = (low / step).ceil() as i64..=(high / step).floor() as i64;
    multiples.map(|multiple| multiple as f64 * step).map(|value| (value, label(value))).collect()
}

fn power_of_ten(exponent: i32) -> String {
    const RAISED: [char; 10] = ['⁰', '¹', '²', '³', '⁴', '⁵', '⁶', '⁷', '⁸', '⁹'];
    let raised = |sign: char| sign.to_digit(10).map_or('⁻', |digit| RAISED[digit as usize]);
    "10".chars().chain(exponent.to_string().chars().map(raised)).collect()
}
