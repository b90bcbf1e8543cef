//! Which values of a variable mean "no data", and what stands in a record that a view supplies.
//!
//! A value here is the bytes of one value of the variable's type.

use super::schema::{Description, Mask, VariableSchema};
use crate::base::text::unpadded;
use crate::cdf::{DataType, Number, Scalar, Value};
use crate::time::{NAT, TimeType};

const FILLVAL: &str = "FILLVAL";

/// What the ISTP guidelines prescribe for floating-point variables.
const STANDARD_REAL: f64 = -1e31;

/// The ISTP standard fill value of a type.
pub fn standard(ty: DataType, elements: u32) -> Vec<u8> {
    let mut value = vec![0; ty.size() * elements as usize];
    let number = match (ty.time(), ty.scalar()) {
        (Some(time), _) => {
            time.store(None, &mut value).expect("every time type has a fill value");
            return value;
        }
        (_, Scalar::Text) => Number::Int(b' '.into()),
        (_, Scalar::Signed(size)) => Number::Int(-(1 << (8 * size - 1))),
        (_, Scalar::Unsigned(size)) => Number::Int((1 << (8 * size)) - 1),
        (_, Scalar::Real(4)) => Number::Real((STANDARD_REAL as f32).into()),
        (_, Scalar::Real(_)) => Number::Real(STANDARD_REAL),
    };
    ty.scalar().write(number, &mut value).expect("a standard fill value fits its type");
    value
}

/// A floating-point type's NaN.
pub fn nan(ty: DataType) -> Vec<u8> {
    if ty.size() == 4 { f32::NAN.to_le_bytes().into() } else { f64::NAN.to_le_bytes().into() }
}

/// The double nearest to the shortest decimal of a float: -999.9 for the float -999.9.
pub fn as_decimal(single: f32) -> f64 {
    format!("{single:e}").parse().expect("a float's own text is a number")
}

impl Description {
    /// FILLVAL in the variable's type, however it was stored. `None` if the type cannot hold it.
    pub fn declared_fill(&self) -> Option<Vec<u8>> {
        let given = self.attribute(FILLVAL).filter(|given| !given.bytes.is_empty())?;
        if self.ty.is_text() {
            let mut text = given.ty.is_text().then(|| given.bytes.clone())?;
            // Cut to the variable's width, "N/A" would be the value "N".
            if unpadded(&text).len() as u64 > self.value_bytes() {
                return None;
            }
            text.resize(self.value_bytes() as usize, 0);
            return Some(text.to_vec());
        }
        match self.ty.time() {
            Some(time) => as_time(given, self.ty, time),
            None => as_number(given, self.ty),
        }
    }

    /// Every value that is fill, with [`Self::declared_fill`] first. NaN and the standard fill of
    /// times, which need no masking, are among them only if they are declared.
    pub fn fill_values(&self) -> Vec<Vec<u8>> {
        let mut candidates: Vec<_> = self.declared_fill().into_iter().collect();
        if let Some(text) = self.declared_fill().filter(|_| self.ty.is_text()) {
            // Writers pad text with either.
            for padding in [0, b' '] {
                let mut padded = unpadded(&text).to_vec();
                padded.resize(text.len(), padding);
                candidates.push(padded);
            }
        }
        if self.ty.is_float() {
            candidates.push(standard(self.ty, 1));
        }
        if self.ty.is_float() && self.ty.size() == 8 {
            // A writer may have given a double either meaning of a single-precision fill value.
            let doubles = [Some((STANDARD_REAL as f32).into()), self.single_fill().map(as_decimal)];
            candidates
                .extend(doubles.into_iter().flatten().map(|value| value.to_le_bytes().into()));
        }
        let mut values = Vec::new();
        for value in candidates {
            if !values.contains(&value) {
                values.push(value);
            }
        }
        values
    }

    /// FILLVAL, or else NaN or the standard value of its type.
    pub fn fill_or_standard(&self) -> Vec<u8> {
        self.declared_fill().unwrap_or_else(|| self.undeclared_fill())
    }

    fn undeclared_fill(&self) -> Vec<u8> {
        if self.ty.is_float() { nan(self.ty) } else { standard(self.ty, self.elements) }
    }

    /// FILLVAL, if it is stored in single precision.
    fn single_fill(&self) -> Option<f32> {
        let given = self.attribute(FILLVAL).filter(|given| given.ty.scalar() == Scalar::Real(4))?;
        given.bytes.first_chunk().map(|bytes| f32::from_le_bytes(*bytes))
    }

    /// Sets FILLVAL to a value of the variable's type.
    pub fn declare_fill(&mut self, value: Vec<u8>) {
        self.set_attribute(FILLVAL, Value { ty: self.ty, bytes: value.into(), strings: 0 });
    }
}

impl VariableSchema {
    /// The value for records that a view supplies.
    pub fn supplied_value(&self) -> Vec<u8> {
        if self.has_masked_fill() { self.undeclared_fill() } else { self.fill_or_standard() }
    }

    /// Whether a mask has turned its fill into NaN or NaT already.
    pub fn has_masked_fill(&self) -> bool {
        self.mask != Mask::None && (self.ty.is_float() || self.is_time())
    }
}

/// The narrowest integer type from `ty` on whose standard fill value is no real value in any of
/// these files. INT8 has nothing above it, and is taken anyway.
pub fn type_with_spare_value(ty: DataType, files: &[&VariableSchema]) -> DataType {
    let is_spare = |candidate: &DataType| {
        let fill = candidate.scalar().read(&standard(*candidate, 1));
        files.iter().all(|file| {
            let mut own = vec![0; file.ty.size()];
            file.ty.scalar().write(fill, &mut own).is_none() || file.declared_fill() == Some(own)
        })
    };
    let wider = [DataType::Int2, DataType::Int4].into_iter().filter(|wide| wide.size() > ty.size());
    std::iter::once(ty).chain(wider).find(is_spare).unwrap_or(DataType::Int8)
}

/// The first element of an attribute, which may be a number spelt as text.
pub fn first_number(given: &Value) -> Option<Number> {
    given.text().map_or_else(
        || Some(given.ty.scalar().read(&given.bytes)),
        |text| Number::parse(text.trim()),
    )
}

fn as_number(given: &Value, ty: DataType) -> Option<Vec<u8>> {
    let mut number = first_number(given)?;
    if let Scalar::Real(size) = ty.scalar() {
        let exact = number.nearest_f64();
        let rounded = number.nearest_float(size);
        // One that overflows or underflows the type is not the value that it would become.
        if rounded.is_finite() != exact.is_finite() || (rounded == 0.0) != (exact == 0.0) {
            return None;
        }
        number = Number::Real(rounded);
    }
    let mut value = vec![0; ty.scalar().size()];
    ty.scalar().write(number, &mut value).map(|()| value)
}

fn as_time(given: &Value, ty: DataType, time: TimeType) -> Option<Vec<u8>> {
    if let Some(stored) = given.text().and_then(|text| time.parse(text.trim())) {
        return Some(stored);
    }
    let Some(given_time) = given.ty.time() else {
        return as_number(given, ty).map(|number| number.repeat(ty.size() / number.len()));
    };
    let mut first = given.bytes.get(..given.ty.size())?.to_vec();
    if given_time == time {
        return Some(first);
    }
    given_time.to_unix(&mut first);
    let instant = i64::from_le_bytes(*first.first_chunk()?);
    let mut value = vec![0; ty.size()];
    time.store((instant != NAT).then_some(instant.into()), &mut value).map(|()| value)
}
