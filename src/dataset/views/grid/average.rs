//! How a variable's values are averaged: by its AVG_TYPE, or round the circle if they are angles.

use std::f64::consts::TAU;

use crate::dataset::schema::VariableSchema;
use crate::dataset::views::limits::{Limit, Side};

/// Of one component. Each is the plain mean of some function of the values, mapped back.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Average {
    Plain,
    Angle(Circle),
    Rms,
    Geometric,
    /// Of values that are this many times a logarithm to the base 10.
    Logarithm(f64),
    Cosine,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Circle {
    /// 360, 24 or 2π.
    turn: f64,
    /// Whether results lie around 0, as in (-180, 180], and not from it, as in [0, 360).
    is_centred: bool,
}

/// What AVG_TYPE asks for, before the limits of each component are known.
#[derive(Clone, Copy)]
enum Declared {
    Nothing,
    Angle { turn: f64 },
    Other(Average),
}

impl Average {
    /// One for each component, or one for all.
    ///
    /// # Errors
    /// Why the variable has no mean.
    pub fn of(variable: &VariableSchema) -> Result<Vec<Self>, String> {
        let (declared, turn_of_units) = (declared(variable)?, turn_of_units(variable));
        let [min, max] = Side::BOTH.map(|side| {
            Limit::of(variable, side).unwrap_or_else(|_| Limit::none(side)).for_floats(4)
        });
        let are_uniform = min.uniform().and(max.uniform()).is_some();
        let count = if are_uniform { 1 } else { variable.values_per_record() as usize };
        let average = |(min, max): (f64, f64)| match (declared, turn_of_units) {
            (Declared::Other(average), _) => average,
            (Declared::Angle { turn }, _) => Self::Angle(Circle::new(turn, max)),
            (Declared::Nothing, Some(turn)) if span_a_circle(turn, min, max) => {
                Self::Angle(Circle::new(turn, max))
            }
            (Declared::Nothing, _) => Self::Plain,
        };
        let mut all: Vec<_> =
            min.starting_at(0).zip(max.starting_at(0)).take(count).map(average).collect();
        if all.iter().all(|average| *average == all[0]) {
            all.truncate(1);
        }
        Ok(all)
    }

    /// The two numbers whose means are taken. Only an angle has a use for the second. A value that
    /// has no such number gives infinity, since NaN would pass for fill.
    pub fn terms(self, value: f64) -> [f64; 2] {
        let terms = match self {
            _ if value.is_nan() => return [f64::NAN; 2],
            Self::Plain => [value, 0.0],
            Self::Angle(circle) => (value / circle.turn * TAU).sin_cos().into(),
            Self::Rms => [value * value, 0.0],
            Self::Geometric => [value.ln(), 0.0],
            Self::Logarithm(factor) => [10_f64.powf(value / factor), 0.0],
            Self::Cosine => [value.acos(), 0.0],
        };
        terms.map(|term| if term.is_nan() { f64::INFINITY } else { term })
    }

    /// From the means of [`Self::terms`].
    pub fn result(self, [first, second]: [f64; 2]) -> f64 {
        match self {
            Self::Plain => first,
            Self::Rms => first.sqrt(),
            _ if first == f64::INFINITY => f64::NAN,
            // Opposite directions have no mean.
            Self::Angle(_) if first.hypot(second) < 1e-12 => f64::NAN,
            Self::Angle(circle) => circle.wrapped(first.atan2(second) / TAU * circle.turn),
            Self::Geometric => first.exp(),
            Self::Logarithm(factor) => factor * first.log10(),
            Self::Cosine => first.cos(),
        }
    }

    /// The value that lies a `part` of the way from one to another.
    pub fn between(self, from: f64, to: f64, part: f64) -> f64 {
        let Self::Angle(circle) = self else {
            return if part == 0.0 || from == to { from } else { from + part * (to - from) };
        };
        let half = circle.turn / 2.0;
        let short_way = half - (half - (to - from)).rem_euclid(circle.turn);
        circle.wrapped(from + part * short_way)
    }

    /// A result in single precision, which rounding must not take out of an angle's range.
    pub fn single(self, result: f64) -> f32 {
        match self {
            Self::Angle(Circle { turn, is_centred: false }) if result as f32 == turn as f32 => 0.0,
            Self::Angle(Circle { turn, is_centred: true })
                if result as f32 == -turn as f32 / 2.0 =>
            {
                turn as f32 / 2.0
            }
            _ => result as f32,
        }
    }
}

impl Circle {
    fn new(turn: f64, max: f64) -> Self {
        Self { turn, is_centred: max <= turn / 2.0 || is_limit(max, turn / 2.0, turn) }
    }

    /// An angle that misses the start of the range only by rounding does not go to its end.
    fn wrapped(self, angle: f64) -> f64 {
        let from_zero = |angle: f64| {
            let wrapped = angle.rem_euclid(self.turn);
            if self.turn - wrapped < 1e-13 * self.turn { 0.0 } else { wrapped }
        };
        let half = self.turn / 2.0;
        match self.is_centred {
            true if angle.abs() < 0.99 * half => angle,
            true => half - from_zero(half - angle),
            false => from_zero(angle),
        }
    }
}

/// Files round π, as far as to 3.15.
fn is_limit(limit: f64, exact: f64, turn: f64) -> bool {
    (limit - exact).abs() <= if turn == TAU { 0.003 * exact.abs() } else { 0.0 }
}

fn span_a_circle(turn: f64, min: f64, max: f64) -> bool {
    let are = |low, high| is_limit(min, low, turn) && is_limit(max, high, turn);
    are(0.0, turn) || are(-turn / 2.0, turn / 2.0)
}

fn turn_of_units(variable: &VariableSchema) -> Option<f64> {
    match variable.text("UNITS")?.trim().to_lowercase().as_str() {
        "deg" | "degree" | "degrees" => Some(360.0),
        "rad" | "radian" | "radians" => Some(TAU),
        _ => None,
    }
}

fn declared(variable: &VariableSchema) -> Result<Declared, String> {
    let given = variable.text("AVG_TYPE").unwrap_or_default();
    Ok(match given.trim().to_lowercase().as_str() {
        "" => Declared::Nothing,
        "angle_degrees" => Declared::Angle { turn: 360.0 },
        "angle_radians" => Declared::Angle { turn: TAU },
        "angle_hour" | "angle_hours" => Declared::Angle { turn: 24.0 },
        "standard" => Declared::Other(Average::Plain),
        "rms" => Declared::Other(Average::Rms),
        "geometric" => Declared::Other(Average::Geometric),
        "log" => Declared::Other(Average::Logarithm(1.0)),
        "decibel" => Declared::Other(Average::Logarithm(10.0)),
        "cosine" => Declared::Other(Average::Cosine),
        "none" => return Err(format!("its AVG_TYPE is {given:?}, so it has no mean")),
        _ => return Err(format!("its AVG_TYPE, {given:?}, is not one of the ISTP's")),
    })
}
