//! A time variable, or an axis in Unix seconds, as datetime64: nanoseconds since 1970.

use std::ops::Range;
use std::sync::Arc;

use super::fill;
use super::replace::value_around;
use super::schema::Description;
use super::values::{Values, Variable};
use crate::base::Result;
use crate::cache::{Cache, ContentRef, Recipe, with_scratch};
use crate::cdf::{DataType, Number, Scalar};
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
        let base =
            self.attribute("TIME_BASE").filter(|_| self.is_integer() || self.ty.is_float())?;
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
        let (ty, cache) = (self.ty, self.values.cache.clone());
        let fill = if self.is_time() { Vec::new() } else { self.fill_values() };
        let unit = self.unix_unit().unwrap_or(SECOND);
        self.values.computed(("times", ty, unit, fill.clone()), move |values| Times {
            unit,
            cache: cache.clone(),
            values,
            ty,
            fill: fill.clone(),
        })
    }
}

/// Reads some of the values of [`Variable::times`].
pub fn read_times(times: &ContentRef, records: Range<u64>) -> Result<Vec<i64>> {
    let mut values = vec![0; (records.end - records.start) as usize];
    times.copy(8 * records.start, bytemuck::cast_slice_mut(&mut values))?;
    Ok(values.into_iter().map(i64::from_le).collect())
}

struct Times {
    cache: Arc<Cache>,
    values: ContentRef,
    ty: DataType,
    /// For a Unix time, the nanoseconds in its unit, and the values that are no time.
    unit: i64,
    fill: Vec<Vec<u8>>,
}

impl Times {
    fn convert_seconds(&self, scalar: Scalar, stored: &[u8], out: &mut [u8]) {
        for (out, stored) in out.as_chunks_mut().0.iter_mut().zip(stored.chunks(scalar.size())) {
            let is_fill = self.fill.iter().any(|fill| fill == stored);
            let time = match scalar.read(stored) {
                _ if is_fill => NAT,
                Number::Int(count) => (count * i128::from(self.unit)).try_into().unwrap_or(NAT),
                Number::Real(count) => real_to_unix(count, self.unit as u32),
            };
            *out = time.to_le_bytes();
        }
    }
}

impl Recipe for Times {
    fn size(&self) -> u64 {
        self.values.size() / self.ty.size() as u64 * 8
    }

    fn atom(&self, at: u64) -> Range<u64> {
        value_around(at, 8)
    }

    fn fill(&self, at: u64, out: &mut [u8]) -> Result<()> {
        if let Some(time @ (TimeType::Tt2000 | TimeType::Epoch)) = self.ty.time() {
            self.values.copy(at, out)?;
            time.to_unix(out);
            return Ok(());
        }
        let size = self.ty.size();
        with_scratch(&self.cache, out.len() / 8 * size, |stored| {
            self.values.copy(at / 8 * size as u64, stored)?;
            match self.ty.time() {
                Some(time) => {
                    time.to_unix(stored);
                    out.copy_from_slice(&stored[..out.len()]);
                }
                None => self.convert_seconds(self.ty.scalar(), stored, out),
            }
            Ok(())
        })
    }
}
