//! A time variable, or an axis in Unix seconds, as datetime64: nanoseconds since 1970.

use std::ops::Range;

use super::fill;
use super::schema::Description;
use super::values::{Values, Variable};
use crate::base::{Id, Result};
use crate::cache::ContentRef;
use crate::cdf::Number;
use crate::time::{NAT, SECOND, TimeType, real_to_unix};

/// The units of times that are numbers, in nanoseconds, with their spellings.
const UNITS: [(i64, &[&str]); 4] = [
    (SECOND, &["s", "sec", "secs", "second", "seconds"]),
    (1_000_000, &["ms", "msec", "millisecond", "milliseconds"]),
    (1_000, &["us", "µs", "μs", "usec", "microsecond", "microseconds"]),
    (1, &["ns", "nsec", "nanosecond", "nanoseconds"]),
];

impl Description {
    /// The nanoseconds in its unit, if its attributes say that this number is a Unix time.
    pub fn unix_unit(&self) -> Option<i64> {
        let base = self.attribute("TIME_BASE").filter(|_| self.is_number())?;
        let is_1970 = match base.text() {
            Some(text) => ["1970", "1970 (POSIX)"].contains(&text.trim()),
            None => {
                base.bytes.len() == base.ty.size()
                    && base.ty.scalar().read(&base.bytes).nearest_f64() == 1970.0
            }
        };
        let is_utc = self
            .text("TIME_SCALE")
            .is_none_or(|scale| scale.trim().to_lowercase().starts_with("ut"));
        let units = self.text("UNITS")?.trim().to_lowercase();
        let (unit, _) = UNITS.iter().find(|(_, spellings)| spellings.contains(&&*units))?;
        (is_1970 && is_utc).then_some(*unit)
    }
}

impl Variable {
    /// The times, with NaT wherever the variable has fill.
    pub fn times(&self) -> Values {
        match self.is_time() {
            true => self.with_fill_as(fill::standard(self.ty, 1)).stored_times(),
            false => self.stored_times(),
        }
    }

    /// The times as `.datetime64` has them: a time that equals FILLVAL is NaT only if that is the
    /// standard one. For a time type this needs no attribute.
    pub fn stored_times(&self) -> Values {
        if let Some(times) = &self.values.exact_times {
            return Values::clone(times);
        }
        let how = ("times", self.ty);
        match self.ty.time() {
            Some(time @ TimeType::Epoch16) => {
                self.values.converted(how, (16, 8), move |_, stored, out| {
                    time.to_unix(stored);
                    out.copy_from_slice(&stored[..out.len()]);
                })
            }
            Some(time) => self.values.edited(how, 8, move |_, values| time.to_unix(values)),
            None => self.unix_times(),
        }
    }

    /// Of a number that counts from 1970.
    fn unix_times(&self) -> Values {
        let (scalar, fills) = (self.ty.scalar(), self.fill_values());
        let unit = self.unix_unit().unwrap_or(SECOND);
        let how = Id::of(("times", self.ty, unit, &fills));
        self.values.converted(how, (scalar.size(), 8), move |_, stored, out| {
            for (out, stored) in out.as_chunks_mut().0.iter_mut().zip(stored.chunks(scalar.size()))
            {
                let time = match scalar.read(stored) {
                    _ if fills.iter().any(|fill| fill == stored) => NAT,
                    Number::Int(count) => (count * i128::from(unit)).try_into().unwrap_or(NAT),
                    Number::Real(count) => real_to_unix(count, unit as u32),
                };
                *out = time.to_le_bytes();
            }
        })
    }
}

/// Reads some of the values of [`Variable::times`].
pub fn read_times(times: &ContentRef, records: Range<u64>) -> Result<Vec<i64>> {
    let mut values = vec![0; (records.end - records.start) as usize];
    times.copy(8 * records.start, bytemuck::cast_slice_mut(&mut values))?;
    Ok(values.into_iter().map(i64::from_le).collect())
}
