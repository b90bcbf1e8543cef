//! numpy's values as a variable's: numbers only if none changes, times rounded down, text as UTF-8.

use std::ops::Range;

use super::dtype::{Dtype, utf8};
use crate::base::bytes::overlap;
use crate::base::text::{decode, trim_end};
use crate::base::{Result, ensure, error};
use crate::cache::ContentRef;
use crate::cdf::{self, DataType};
use crate::dataset::Variable;
use crate::time::{NAT, TimeType, iso};

fn kind_of(ty: DataType) -> &'static str {
    match ty.time() {
        Some(_) => "datetime64 values",
        None if ty.is_text() => "text",
        None => "numbers",
    }
}

/// `None` for NaT.
fn as_time(nanoseconds: i64) -> Option<i128> {
    (nanoseconds != NAT).then_some(nanoseconds.into())
}

pub struct Converter {
    from: Dtype,
    to: DataType,
    value_bytes: usize,
    record_bytes: u64,
    /// The stored values, for those that must stay as they are when they read the same.
    old: Option<ContentRef>,
}

impl Converter {
    pub fn new(from: Dtype, to: &cdf::Variable, old: Option<&Variable>) -> Result<Self> {
        let (given, wanted) = (kind_of(from.cdf_type()), kind_of(to.ty));
        ensure!(
            given == wanted,
            Invalid,
            "it holds {given}, and a {} variable takes {wanted}",
            to.ty.name()
        );
        let is_compared = to.ty.is_text() || to.ty.time().is_some();
        let old = old.filter(|_| is_compared).map(|old| old.values.open()).transpose()?;
        Ok(Self {
            from,
            to: to.ty,
            value_bytes: to.value_bytes() as usize,
            record_bytes: to.record_bytes(),
            old,
        })
    }

    /// Converts whole records in row-major order.
    pub fn convert(&self, records: Range<u64>, mut given: Vec<u8>) -> Result<Vec<u8>> {
        self.from.to_little_endian(&mut given);
        if self.from.is(self.to.scalar()) {
            return Ok(given);
        }
        let bytes = records.start * self.record_bytes..records.end * self.record_bytes;
        let old = match &self.old {
            Some(old) if bytes.start < old.size() => {
                old.to_vec(overlap(&bytes, &(0..old.size())))?
            }
            _ => Vec::new(),
        };
        let mut out = vec![0; (bytes.end - bytes.start) as usize];
        match self.to.time() {
            Some(time) => self.times(time, &given, &old, &mut out),
            None if self.to.is_text() => self.strings(&given, &old, &mut out),
            None => self.numbers(&given, &mut out),
        }?;
        Ok(out)
    }

    fn numbers(&self, given: &[u8], out: &mut [u8]) -> Result<()> {
        for (value, out) in given.chunks(self.from.size).zip(out.chunks_mut(self.value_bytes)) {
            let number = self.from.number(value);
            self.to.scalar().write(number, out).ok_or_else(|| {
                error!(
                    Invalid,
                    "{} cannot hold {number} exactly; convert with astype first",
                    self.to.name()
                )
            })?;
        }
        Ok(())
    }

    fn strings(&self, given: &[u8], old: &[u8], out: &mut [u8]) -> Result<()> {
        let (width, mut old) = (self.value_bytes, old.chunks(self.value_bytes));
        for (value, out) in given.chunks(self.from.size).zip(out.chunks_mut(width)) {
            let text = self.from.is_unicode().then(|| utf8(value)).transpose()?;
            let bytes = match (&text, old.next()) {
                (Some(text), Some(old)) if decode(old).trim_end_matches('\0') == text => old,
                (Some(text), _) => text.as_bytes(),
                (None, _) => trim_end(value, 0),
            };
            ensure!(
                bytes.len() <= width,
                Invalid,
                "{:?} is longer than the variable's {width} bytes",
                decode(bytes)
            );
            out[..bytes.len()].copy_from_slice(bytes);
        }
        Ok(())
    }

    fn times(&self, time: TimeType, given: &[u8], old: &[u8], out: &mut [u8]) -> Result<()> {
        let refusal = |what: String| error!(Invalid, "{} cannot hold {what}", self.to.name());
        let is_nanoseconds = self.from.is_nanoseconds();
        if is_nanoseconds {
            time.store_all(given, out).map_err(|time| refusal(iso::format(time)))?;
        }
        let mut old_times = old.to_vec();
        time.to_unix(&mut old_times);
        let mut old = old.chunks(time.size()).zip(old_times.as_chunks().0);
        for (ticks, out) in given.as_chunks().0.iter().zip(out.chunks_mut(time.size())) {
            let ticks = i64::from_le_bytes(*ticks);
            let too_far = || refusal(format!("the datetime64 value {ticks}"));
            let given = match ticks {
                NAT => None,
                _ if is_nanoseconds => Some(ticks.into()),
                _ => Some(self.from.nanoseconds(ticks).ok_or_else(too_far)?),
            };
            let unchanged =
                old.next().filter(|(_, read)| given == as_time(i64::from_le_bytes(**read)));
            if let Some((stored, _)) = unchanged {
                out.copy_from_slice(stored);
            } else if !is_nanoseconds {
                time.store(given, out).ok_or_else(too_far)?;
            }
        }
        Ok(())
    }
}
