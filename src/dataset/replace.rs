//! Values with some of them, such as fill, turned into another one.
//!
//! Every read below `@nan` passes through here, so the loop has no branch and is vectorised.

use super::values::Variable;
use crate::base::Id;
use crate::base::simd::vectorised;
use crate::cdf::Scalar;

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
        let (how, scalar) = (Id::of(("replaced", self.ty, &old, &new)), self.ty.scalar());
        let values = self.values.edited(how, new.len(), move |_, values| {
            // In steps that stay in the processor's cache for the pass that each old value takes.
            for step in values.chunks_mut(new.len() * 2048) {
                old.iter().for_each(|old| replace(scalar, old, &new, step));
            }
        });
        Self { schema: self.schema.clone(), values }
    }
}

/// Changes whole values in place. Floats compare as numbers, so 0 is also -0, but any NaN is also
/// any other.
fn replace(scalar: Scalar, old: &[u8], new: &[u8], values: &mut [u8]) {
    macro_rules! replace {
        ($number:ty, $is_nan:expr) => {{
            const SIZED: &str = "a value has its type's size";
            let old = <$number>::from_le_bytes(old.try_into().expect(SIZED));
            let new = new.try_into().expect(SIZED);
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
    match (scalar, new.len()) {
        (Scalar::Real(_), 4) => replace!(f32, f32::is_nan),
        (Scalar::Real(_), 8) => replace!(f64, f64::is_nan),
        (_, 8) => replace!(u64, |_| false),
        (_, size) => {
            let matching = values.chunks_exact_mut(size).filter(|value| *value == old);
            matching.for_each(|value| value.copy_from_slice(new));
        }
    }
}
