//! VALIDMIN and VALIDMAX, for each value of a record.

use std::cmp::Ordering::Less;

use crate::cdf::{DataType, Number, Scalar, Value};
use crate::dataset::fill::as_decimal;
use crate::dataset::numbers::compare;
use crate::dataset::schema::VariableSchema;

/// The attributes that the ISTP guidelines want in their variable's type.
pub const LIMITS: [&str; 4] = ["VALIDMIN", "VALIDMAX", "SCALEMIN", "SCALEMAX"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Min,
    Max,
}

/// One side's limits. Each holds for `run` values in a row, and they repeat without end.
#[derive(Clone, Debug)]
pub struct Limit<T> {
    bounds: Vec<T>,
    run: u64,
}

impl Side {
    pub const BOTH: [Self; 2] = [Self::Min, Self::Max];

    pub fn attribute(self) -> &'static str {
        match self {
            Self::Min => "VALIDMIN",
            Self::Max => "VALIDMAX",
        }
    }

    /// The attribute that lets the values of all these files pass, if they all have one.
    pub fn loosest(self, variables: &[&VariableSchema]) -> Option<Value> {
        let given = variables.iter().map(|variable| variable.attribute(self.attribute()));
        let given: Vec<&Value> = given.collect::<Option<_>>()?;
        let newest = *given.last()?;
        if given.iter().all(|&other| other == newest) {
            return Some(newest.clone());
        }
        let ty = match given.iter().all(|other| other.ty == newest.ty && !other.ty.is_text()) {
            true if newest.ty != DataType::Epoch16 => newest.ty,
            _ if given.iter().any(|other| other.ty.time().is_some()) => return None,
            _ => DataType::Double,
        };
        let lists = given.iter().map(|given| numbers(given, self).filter(|list| !list.is_empty()));
        let lists: Vec<Vec<Number>> = lists.collect::<Option<_>>()?;
        // Lists of different lengths have no components in common, and give one limit for all.
        let count =
            if lists.iter().all(|list| list.len() == lists[0].len()) { lists[0].len() } else { 1 };
        let mut bytes = vec![0; count * ty.size()];
        for (component, out) in bytes.chunks_mut(ty.size()).enumerate() {
            let bounds = lists.iter().flat_map(|list| list.iter().skip(component).step_by(count));
            let mut bound = bounds.copied().reduce(|a, b| self.looser(a, b))?;
            if let Scalar::Real(size) = ty.scalar() {
                bound = Number::Real(bound.nearest_float(size));
            }
            ty.scalar().write(bound, out)?;
        }
        Some(Value { ty, bytes: bytes.into(), strings: 0 })
    }

    fn looser(self, a: Number, b: Number) -> Number {
        let is_less = compare(a, b) == Some(Less);
        if is_less == (self == Self::Min) { a } else { b }
    }

    /// The limit that every value is within.
    fn open(self) -> f64 {
        match self {
            Self::Min => f64::NEG_INFINITY,
            Self::Max => f64::INFINITY,
        }
    }
}

impl Limit<Number> {
    pub fn none(side: Side) -> Self {
        Self { bounds: vec![Number::Real(side.open())], run: 1 }
    }

    /// # Errors
    /// A warning, if the attribute cannot be applied.
    pub fn of(variable: &VariableSchema, side: Side) -> Result<Self, String> {
        let attribute = side.attribute();
        let Some(given) = variable.attribute(attribute) else { return Ok(Self::none(side)) };
        let Some(mut bounds) = numbers(given, side) else {
            return Err(format!("{attribute} is not a number, and is not applied"));
        };
        if bounds.iter().all(|bound| *bound == bounds[0]) {
            bounds.truncate(1);
        }
        let count = bounds.len() as u64;
        if count == 0 {
            return Ok(Self::none(side));
        }
        if count == 1 || count == variable.values_per_record() {
            return Ok(Self { bounds, run: 1 });
        }
        match variable.dims.iter().rposition(|&size| u64::from(size) == count) {
            Some(dimension) => {
                let inner = variable.dims[dimension + 1..].iter().copied().map(u64::from);
                Ok(Self { bounds, run: inner.product() })
            }
            None => Err(format!(
                "{attribute} has {count} values, which fit no dimension, and is not applied"
            )),
        }
    }

    /// As floats of this size, so that a value that was meant to equal a limit is within it.
    pub fn for_floats(&self, size: usize) -> Limit<f64> {
        self.map(|bound| bound.nearest_float(size))
    }

    /// The whole numbers that let the same integers pass.
    pub fn for_integers(&self, side: Side) -> Limit<i128> {
        self.map(|bound| match (bound, side) {
            (Number::Int(bound), _) => bound,
            (Number::Real(bound), _) if bound.is_nan() => side.open() as i128,
            (Number::Real(bound), Side::Min) => bound.ceil() as i128,
            (Number::Real(bound), Side::Max) => bound.floor() as i128,
        })
    }

    fn map<T>(&self, convert: impl Fn(Number) -> T) -> Limit<T> {
        Limit { bounds: self.bounds.iter().copied().map(convert).collect(), run: self.run }
    }
}

impl<T: Copy> Limit<T> {
    /// The limit, if all values have the same one.
    pub fn uniform(&self) -> Option<T> {
        (self.bounds.len() == 1).then(|| self.bounds[0])
    }

    /// The limit of each value, from the variable's value number `first` on.
    pub fn starting_at(&self, first: u64) -> impl Iterator<Item = T> {
        let mut index = (first / self.run % self.bounds.len() as u64) as usize;
        let mut left = self.run - first % self.run;
        std::iter::repeat_with(move || {
            if left == 0 {
                index = if index + 1 == self.bounds.len() { 0 } else { index + 1 };
                left = self.run;
            }
            left -= 1;
            self.bounds[index]
        })
    }
}

/// An attribute's elements, which may be spelt as text.
fn numbers(given: &Value, side: Side) -> Option<Vec<Number>> {
    if let Some(text) = given.text() {
        let words = text.split([' ', ',']).filter(|word| !word.is_empty());
        return words.map(Number::parse).collect();
    }
    let scalar = given.ty.scalar();
    let elements = given.bytes.chunks_exact(given.ty.size()).map(|bytes| scalar.read(bytes));
    if scalar != Scalar::Real(4) {
        return Some(elements.collect());
    }
    // On a double, the float 0.1 may mean itself or the decimal 0.1. The looser one counts.
    let looser =
        |bound: Number| side.looser(bound, Number::Real(as_decimal(bound.nearest_f64() as f32)));
    Some(elements.map(looser).collect())
}
