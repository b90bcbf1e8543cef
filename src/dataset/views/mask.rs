//! `@nan` and `@valid`: NaN for fill, and for what lies outside VALIDMIN..VALIDMAX.
//!
//! A mask judges one file's values by that file's own attributes. A merge applies it to each file
//! before it joins them.

use super::limits::{Limit, Side};
use crate::base::Id;
use crate::base::simd::vectorised;
use crate::cdf::{DataType, Number};
use crate::dataset::fill::{self, standard};
use crate::dataset::schema::{Description, Mask, VariableSchema};
use crate::dataset::values::{Dataset, Variable};
use crate::dataset::warning::Warning;

impl Dataset {
    /// The view of one CDF under a mask.
    pub fn masked(&self, mask: Mask) -> Self {
        let mut view = self.derive(|variable| Ok(variable.masked(mask)));
        let variables = self.schema.variables.iter();
        view.schema.warnings.extend(variables.flat_map(|variable| variable.mask_warnings(mask)));
        view
    }
}

impl VariableSchema {
    fn has_limits(&self) -> bool {
        Side::BOTH.iter().any(|side| self.attribute(side.attribute()).is_some())
    }

    /// Missions outlive the limits of their times, and a coordinate with a hole in it is useless.
    pub fn is_limited(&self) -> bool {
        self.is_number() && self.has_limits() && !self.is_axis() && !self.is_coordinate
    }

    /// Whether `@valid` turns it into doubles. They would not hold an axis in nanoseconds.
    pub fn becomes_double(&self) -> bool {
        let is_long_axis = self.is_axis() && self.ty == DataType::Int8;
        self.is_integer()
            && !is_long_axis
            && (self.has_limits() || self.attribute("FILLVAL").is_some())
    }

    /// For each attribute that a mask cannot apply.
    pub fn mask_warnings(&self, mask: Mask) -> Vec<Warning> {
        let mut texts = Vec::new();
        if mask == Mask::Invalid
            && self.is_integer()
            && self.attribute("FILLVAL").is_some()
            && self.declared_fill().is_none()
        {
            texts.push("FILLVAL does not fit its type, so no value equals it".to_owned());
        }
        if mask == Mask::Invalid && self.is_limited() {
            texts.extend(Side::BOTH.iter().filter_map(|&side| Limit::of(self, side).err()));
        }
        texts.into_iter().map(|text| Warning::about(&self.name, text)).collect()
    }
}

impl Description {
    /// What `@valid` makes of an integer.
    pub fn make_double(&mut self) {
        self.set_type(DataType::Double, 1);
        if self.attribute("FILLVAL").is_some() {
            // No value is the old one any more, and the ISTP guidelines want this one in a double.
            self.declare_fill(standard(DataType::Double, 1));
        }
    }
}

impl Variable {
    /// The variable of one file, which no mask has been applied to.
    pub fn masked(self, mask: Mask) -> Self {
        let mut masked = match mask {
            Mask::None => self,
            Mask::Fill => self.with_nan(),
            Mask::Invalid => self.only_valid(),
        };
        masked.schema.mask = mask;
        masked
    }

    /// Fill as NaN or NaT. Integers and text stay as they are.
    pub fn with_nan(self) -> Self {
        if self.ty.is_float() {
            return self.with_fill_as(fill::nan(self.ty));
        }
        if self.is_time() {
            return self.with_fill_as(standard(self.ty, 1));
        }
        self
    }

    /// As [`Self::with_nan`], and an integer that has a FILLVAL becomes a double.
    pub fn without_fill(self) -> Self {
        match self.is_integer() && self.declared_fill().is_some() {
            true => self.integers_within(&Side::BOTH.map(Limit::none)),
            false => self.with_nan(),
        }
    }

    fn only_valid(self) -> Self {
        let is_limited = self.is_limited();
        let limit = |side| Limit::of(&self, side).ok().filter(|_| is_limited);
        let limits = Side::BOTH.map(|side| limit(side).unwrap_or_else(|| Limit::none(side)));
        if self.becomes_double() {
            return self.integers_within(&limits);
        }
        if is_limited { self.floats_within(&limits) } else { self.with_nan() }
    }

    fn floats_within(self, [min, max]: &[Limit<Number>; 2]) -> Self {
        let (how, size) = (self.id_of_limits(min, max), self.ty.size());
        let (min, max) = (min.for_floats(size), max.for_floats(size));
        let mut variable = self.with_nan();
        variable.values = variable.values.edited(how, size, move |first, values| {
            match min.uniform().zip(max.uniform()) {
                Some(limits) => vectorised(
                    #[inline(always)]
                    || mask_floats(size, values, std::iter::repeat(limits)),
                ),
                None => {
                    let limits = min.starting_at(first).zip(max.starting_at(first));
                    mask_floats(size, values, limits);
                }
            }
        });
        variable
    }

    /// Compares before it converts, since a double cannot tell all 64-bit integers apart.
    fn integers_within(mut self, [min, max]: &[Limit<Number>; 2]) -> Self {
        let how = self.id_of_limits(min, max);
        let min = min.for_integers(Side::Min);
        let max = max.for_integers(Side::Max);
        let scalar = self.ty.scalar();
        let fill = self.declared_fill().map(|fill| scalar.read(&fill));
        self.values = self.values.converted(how, (scalar.size(), 8), move |first, stored, out| {
            let limits = min.starting_at(first).zip(max.starting_at(first));
            let numbers = stored.chunks_exact(scalar.size()).map(|bytes| scalar.read(bytes));
            let doubles = out.as_chunks_mut().0.iter_mut();
            for ((out, number), (min, max)) in doubles.zip(numbers).zip(limits) {
                let Number::Int(value) = number else { unreachable!("the type is an integer") };
                let is_valid = Some(number) != fill && (min..=max).contains(&value);
                *out = if is_valid { value as i64 as f64 } else { f64::NAN }.to_le_bytes();
            }
        });
        self.schema.description_mut().make_double();
        self
    }

    fn id_of_limits(&self, min: &Limit<Number>, max: &Limit<Number>) -> Id {
        Id::of(("valid", self.ty, self.declared_fill(), format!("{min:?} {max:?}")))
    }
}

/// Turns the floats of `size` bytes that lie outside their limits into NaN.
#[inline(always)]
fn mask_floats(size: usize, values: &mut [u8], limits: impl Iterator<Item = (f64, f64)>) {
    macro_rules! mask {
        ($float:ty) => {
            for (bytes, (min, max)) in values.as_chunks_mut().0.iter_mut().zip(limits) {
                let value = <$float>::from_le_bytes(*bytes);
                let is_outside = (value < min as $float) | (value > max as $float);
                *bytes = if is_outside { <$float>::NAN } else { value }.to_le_bytes();
            }
        };
    }
    if size == 4 { mask!(f32) } else { mask!(f64) }
}
