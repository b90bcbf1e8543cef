//! One file's values in another form, such as the one that a merge has for all its files.

use std::sync::Arc;

use crate::base::Id;
use crate::base::bytes::repeat;
use crate::cache::with_scratch;
use crate::cdf::{DataType, Number};
use crate::dataset::schema::Description;
use crate::dataset::values::{Values, Variable};
use crate::time::{NAT, TimeType};

/// Whether values of one type are those of the other, bit for bit.
pub fn is_same_type(a: DataType, b: DataType) -> bool {
    a.is_equivalent(b) && a.time() == b.time()
}

/// A form that holds every value of some files.
#[derive(Hash)]
pub struct TargetForm {
    pub description: Arc<Description>,
    /// The value in the records and channels that a file lacks.
    pub supplied: Vec<u8>,
    /// Whether each file's own fill becomes that value too. If not, the files agree on it.
    pub rewrites_fill: bool,
}

impl TargetForm {
    pub fn convert(&self, own: &Variable) -> Values {
        let wanted = &self.description;
        let mut values = self.retyped(own);
        if own.elements != wanted.elements {
            values = padded(&values, own.elements.into(), wanted.elements.into(), vec![0]);
        }
        if let Some(dim) = (0..own.dims.len()).find(|&dim| own.dims[dim] != wanted.dims[dim]) {
            let row = |dims: &[u32]| {
                dims[dim..]
                    .iter()
                    .fold(wanted.value_bytes(), |bytes, &size| bytes * u64::from(size))
            };
            values = padded(&values, row(&own.dims), row(&wanted.dims), self.supplied.clone());
        }
        values
    }

    fn retyped(&self, own: &Variable) -> Values {
        let (from, to) = (own.ty, self.description.ty);
        if is_same_type(from, to) && !self.rewrites_fill {
            return own.values.clone();
        }
        if is_same_type(from, to) {
            return own.with_fill_as(self.supplied[..own.value_bytes() as usize].into()).values;
        }
        if let Some(time) = from.time() {
            let source = own.clone().with_nan().values;
            return source.converted(("tt2000", from), (from.size(), 8), move |_, stored, out| {
                to_tt2000(time, stored, out)
            });
        }
        // A number that equals its own type's standard value may be data, so numbers go straight
        // from their own fill to that of the new type.
        let (fills, new_fill) = (own.fill_values(), self.supplied.clone());
        let how = Id::of(("retyped", from, to, &fills, &new_fill));
        let (from, to) = (from.scalar(), to.scalar());
        let fills: Vec<Number> = fills.iter().map(|value| from.read(value)).collect();
        let is_nan = |number: &Number| number.nearest_f64().is_nan();
        let has_nan_fill = fills.iter().any(is_nan);
        own.values.converted(how, (from.size(), to.size()), move |_, stored, out| {
            let numbers = stored.chunks_exact(from.size()).map(|value| from.read(value));
            for (number, out) in numbers.zip(out.chunks_exact_mut(to.size())) {
                if fills.contains(&number) || has_nan_fill && is_nan(&number) {
                    out.copy_from_slice(&new_fill);
                } else if to.write(number, out).is_none() {
                    // `@valid` rounds a 64-bit integer to a double.
                    out.copy_from_slice(&number.nearest_f64().to_le_bytes());
                }
            }
        })
    }
}

/// `stored` is overwritten.
fn to_tt2000(from: TimeType, stored: &mut [u8], out: &mut [u8]) {
    from.to_unix(stored);
    for (time, out) in stored.as_chunks().0.iter().zip(out.chunks_exact_mut(8)) {
        let time = Some(i64::from_le_bytes(*time)).filter(|&time| time != NAT);
        if TimeType::Tt2000.store(time.map(i128::from), out).is_none() {
            TimeType::Tt2000.store(None, out);
        }
    }
}

/// Values with each row of `short` bytes made `long` by repeating `padding` after it. A row can be
/// huge, so any byte is computed alone.
fn padded(values: &Values, short: u64, long: u64, padding: Vec<u8>) -> Values {
    let (how, cache) = (Id::of(("padded", short, long, &padding)), values.cache.clone());
    let stored_before = move |at: u64| at / long * short + (at % long).min(short);
    let size_of = move |size| size / short * long;
    values.computed(how, 1, size_of, move |values, mut at, mut out| {
        let (start, end) = (stored_before(at), stored_before(at + out.len() as u64));
        with_scratch(&cache, (end - start) as usize, |stored| {
            if !stored.is_empty() {
                values.copy(start, stored)?;
            }
            let mut stored = &*stored;
            while !out.is_empty() {
                let column = at % long;
                let until = if column < short { short } else { long };
                let count = out.len().min((until - column) as usize);
                let head = out.split_off_mut(..count).expect("no more than is left");
                if column < short {
                    head.copy_from_slice(stored.split_off(..count).expect("it was counted"));
                } else {
                    repeat(&padding, column, head);
                }
                at += count as u64;
            }
            Ok(())
        })
    })
}

/// A constant's one record, as often as a merge asks for it.
pub fn repeated(record: &Values, size: u64) -> Values {
    let size_of = move |_| size;
    record.computed(("repeated", size), 1, size_of, |record, at, out| {
        let period = record.size();
        let (once, rest) = out.split_at_mut(out.len().min(period as usize));
        let (tail, head) = once.split_at_mut(once.len().min((period - at % period) as usize));
        record.copy(at % period, tail)?;
        if !head.is_empty() {
            record.copy(0, head)?;
        }
        if !rest.is_empty() {
            repeat(once, 0, rest);
        }
        Ok(())
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cache::{Cache, Memory};
    use crate::cdf::DataType::*;
    use crate::dataset::fill;
    use crate::dataset::schema::Variables;

    fn stored(bytes: &[u8]) -> Values {
        let (bytes, cache) = (bytes.to_vec(), Cache::new(4 << 20, 1).unwrap());
        Values::new(Id::of(&bytes), &cache, move || Ok(Memory::shared(bytes.clone())))
    }

    /// All the bytes, once every part of them has been seen to agree.
    fn bytes_of(values: &Values) -> Vec<u8> {
        let content = values.open().unwrap();
        let whole = content.to_vec(0..content.size()).unwrap();
        for start in 0..whole.len() {
            for end in start + 1..=whole.len() {
                assert_eq!(content.to_vec(start as u64..end as u64).unwrap(), whole[start..end]);
            }
        }
        whole
    }

    fn converted(own: Description, bytes: &[u8], wanted: Description) -> Vec<u8> {
        let records = bytes.len() as u64 / own.record_bytes();
        let schema = Variables::default().next(b"B", records, own.into());
        let supplied = fill::standard(wanted.ty, wanted.elements);
        let target = TargetForm { description: wanted.into(), supplied, rewrites_fill: true };
        bytes_of(&target.convert(&Variable { schema, values: stored(bytes) }))
    }

    fn with_fill(ty: DataType, fill: &[u8]) -> Description {
        let mut description = Description::new(ty);
        description.declare_fill(fill.into());
        description
    }

    #[test]
    fn widened_numbers_keep_their_values_and_only_their_own_fill_is_rewritten() {
        let wide = converted(with_fill(Uint1, &[7]), &[1, 7, 255], Description::new(Int2));
        assert_eq!(wide, bytemuck::cast_slice::<i16, u8>(&[1, i16::MIN, 255]));
        let singles = bytemuck::cast_slice(&[0.5f32, f32::NAN, -1e31]);
        let own = with_fill(Real4, &f32::NAN.to_le_bytes());
        let doubles = converted(own, singles, Description::new(Real8));
        assert_eq!(doubles, bytemuck::cast_slice::<f64, u8>(&[0.5, -1e31, -1e31]));
    }

    #[test]
    fn epochs_become_tt2000() {
        let epochs = bytemuck::cast_slice(&[63_713_520_000_000.0, -1e31, 63_713_520_000_001.0]);
        let own = with_fill(Epoch, &63_713_520_000_001f64.to_le_bytes());
        let times = converted(own, epochs, Description::new(Tt2000));
        let new_year_2019 = 599_572_869_184_000_000;
        assert_eq!(times, bytemuck::cast_slice::<i64, u8>(&[new_year_2019, i64::MIN, i64::MIN]));
    }

    #[test]
    fn strings_and_one_dimension_are_padded() {
        let text = |elements, dims: &[u32]| Description {
            elements,
            dims: dims.into(),
            ..Description::new(Char)
        };
        let labels = converted(text(1, &[2, 1]), b"abcd", text(2, &[2, 2]));
        assert_eq!(labels, b"a\0 \0b\0 \0c\0 \0d\0 \0");
        assert_eq!(converted(text(1, &[1, 2]), b"abcd", text(1, &[2, 2])), b"ab  cd  ");
    }

    #[test]
    fn a_constant_repeats() {
        assert_eq!(bytes_of(&repeated(&stored(b"abc"), 12)), b"abcabcabcabc");
    }
}
