//! `@unix`: times as doubles that count seconds since 1970, with NaN for NaT.

use std::sync::Arc;

use super::limits::LIMITS;
use crate::cdf::{DataType, Value};
use crate::dataset::fill;
use crate::dataset::schema::{Description, Mask};
use crate::dataset::values::{Dataset, Variable};
use crate::time::{NAT, SECOND};

impl Dataset {
    pub fn with_unix_times(&self) -> Self {
        self.derive(|variable| {
            let holds_times = variable.is_time() || variable.is_axis();
            Ok(if holds_times { in_seconds(variable) } else { variable })
        })
    }
}

fn in_seconds(variable: Variable) -> Variable {
    let times = variable.times();
    let unit = variable.unix_unit().unwrap_or(SECOND);
    let is_double = variable.ty.is_float() && variable.ty.size() == 8 && unit == SECOND;
    // An axis that is in seconds already keeps its exact values.
    let mut variable = match is_double {
        true => variable.with_nan(),
        false => {
            let values = times.edited("seconds", 8, |_, times| to_seconds(times));
            Variable { values, ..variable }
        }
    };
    variable.values.exact_times = Some(Arc::new(times));
    variable.schema.mask = variable.mask.max(Mask::Fill);
    describe_as_seconds(variable.schema.description_mut(), unit);
    variable
}

/// `unit` is that of a time which is a number.
fn describe_as_seconds(description: &mut Description, unit: i64) {
    let is_time = description.is_time();
    for attribute in &mut description.attributes {
        if is_time {
            convert(&mut attribute.value);
        } else if unit != SECOND && LIMITS.contains(&&*attribute.name) {
            rescale(&mut attribute.value, unit);
        }
    }
    let texts =
        [("UNITS", "s"), ("TIME_BASE", "1970"), ("TIME_SCALE", "UTC"), ("SI_CONVERSION", "1.0>s")];
    texts.into_iter().for_each(|(name, text)| description.set_text(name, text));
    description.remove_attribute("SI_conversion");
    if description.attribute("FORMAT").is_some() {
        description.set_text("FORMAT", "F18.6");
    }
    description.set_type(DataType::Double, 1);
    if description.attribute("FILLVAL").is_some() {
        description.declare_fill(fill::nan(DataType::Double));
    }
}

/// Turns an attribute that holds times, such as VALIDMIN, into seconds.
fn convert(value: &mut Value) {
    let Some(time) = value.ty.time() else { return };
    let count = value.bytes.len() / time.size();
    time.to_unix(&mut value.bytes);
    value.bytes.truncate(8 * count);
    to_seconds(&mut value.bytes);
    value.ty = DataType::Double;
}

/// Turns an attribute that counts in some unit into seconds.
fn rescale(value: &mut Value, unit: i64) {
    if value.ty.is_text() {
        return;
    }
    let counts = value.bytes.chunks(value.ty.size()).map(|count| value.ty.scalar().read(count));
    let seconds = counts.map(|count| count.nearest_f64() / (SECOND / unit) as f64);
    value.bytes = seconds.flat_map(f64::to_le_bytes).collect();
    value.ty = DataType::Double;
}

/// Converts datetime64 values in place.
fn to_seconds(times: &mut [u8]) {
    for bytes in times.as_chunks_mut().0 {
        let time = i64::from_le_bytes(*bytes);
        // A double holds each part exactly, but not the count of nanoseconds.
        let seconds = (time / SECOND) as f64 + (time % SECOND) as f64 / SECOND as f64;
        *bytes = if time == NAT { f64::NAN } else { seconds }.to_le_bytes();
    }
}
