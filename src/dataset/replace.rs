//! Values with some of them, such as fill, turned into another one.

use std::ops::Range;

use super::values::Variable;
use crate::base::Result;
use crate::base::simd::vectorised;
use crate::cache::{ContentRef, Recipe};
use crate::cdf::{DataType, Scalar};

impl Variable {
    /// The variable with each value that is fill turned into `new`, a value of its type.
    pub fn with_fill_as(&self, new: Vec<u8>) -> Self {
        if self.has_masked_fill() {
            return self.clone();
        }
        self.with_replaced(self.fill_values(), new)
    }

    /// The variable with each of the `old` values turned into `new`.
    pub fn with_replaced(&self, mut old: Vec<Vec<u8>>, new: Vec<u8>) -> Self {
        old.retain(|value| *value != new);
        if old.is_empty() {
            return self.clone();
        }
        let replacement = Replacement { ty: self.ty, old, new };
        let values = self.values.computed(("replaced", replacement.clone()), move |values| {
            Replaced { values, replacement: replacement.clone() }
        });
        Self { schema: self.schema.clone(), values }
    }
}

#[derive(Clone, Hash)]
pub struct Replacement {
    pub ty: DataType,
    pub old: Vec<Vec<u8>>,
    pub new: Vec<u8>,
}

impl Replacement {
    /// Changes whole values in place. Floats compare as numbers, so 0 is also -0, but any NaN is
    /// also any other.
    pub fn apply(&self, values: &mut [u8]) {
        macro_rules! replace {
            ($number:ty, $old:expr, $is_nan:expr) => {{
                const SIZED: &str = "a value has its type's size";
                let old = <$number>::from_le_bytes($old[..].try_into().expect(SIZED));
                let new = self.new[..].try_into().expect(SIZED);
                let old_is_nan = $is_nan(old);
                vectorised(
                    #[inline(always)]
                    || {
                        for value in values.as_chunks_mut().0 {
                            let number = <$number>::from_le_bytes(*value);
                            let is_old = (number == old) | (old_is_nan & $is_nan(number));
                            *value = if is_old { new } else { *value };
                        }
                    },
                )
            }};
        }
        for old in &self.old {
            match (self.ty.scalar(), self.new.len()) {
                (Scalar::Real(_), 4) => replace!(f32, old, f32::is_nan),
                (Scalar::Real(_), 8) => replace!(f64, old, f64::is_nan),
                (_, 8) => replace!(u64, old, |_| false),
                (_, size) => {
                    let matching = values.chunks_exact_mut(size).filter(|value| value == old);
                    matching.for_each(|value| value.copy_from_slice(&self.new));
                }
            }
        }
    }
}

struct Replaced {
    values: ContentRef,
    replacement: Replacement,
}

/// The value of `size` bytes that holds the byte `at`.
pub fn value_around(at: u64, size: u64) -> Range<u64> {
    let start = at - at % size;
    start..start + size
}

impl Recipe for Replaced {
    fn size(&self) -> u64 {
        self.values.size()
    }

    fn atom(&self, at: u64) -> Range<u64> {
        value_around(at, self.replacement.new.len() as u64)
    }

    fn fill(&self, at: u64, out: &mut [u8]) -> Result<()> {
        self.values.copy(at, out)?;
        // In steps that stay in the processor's cache for the pass that each old value takes.
        let step = self.replacement.new.len() * 2048;
        out.chunks_mut(step).for_each(|values| self.replacement.apply(values));
        Ok(())
    }
}
