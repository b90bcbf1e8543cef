//! A test of a flag, as `@where` spells it.

use std::cmp::Ordering::{Greater, Less};
use std::fmt;
use std::ops::RangeInclusive;

use crate::base::{Result, ensure, error};
use crate::cdf::Number;
use crate::dataset::numbers::compare;

/// Such as `Q_FLAG=0,4..6`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Condition {
    pub stem: String,
    /// As they were written, and known to make sense.
    values: String,
}

impl Condition {
    pub fn parse(text: &str) -> Result<Self> {
        let Some((stem, values)) = text.rsplit_once('=').filter(|(stem, _)| !stem.is_empty())
        else {
            return Err(error!(NotFound, "write @where=FLAG=0, or with 0..2, ..1 or 0,4"));
        };
        ranges(values)?;
        Ok(Self { stem: stem.into(), values: values.into() })
    }

    /// A flag passes if it lies in one of them.
    pub fn ranges(&self) -> Vec<RangeInclusive<Number>> {
        ranges(&self.values).expect("they have been read before")
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "@where={}={}", self.stem, self.values)
    }
}

pub fn is_within(flag: Number, range: &RangeInclusive<Number>) -> bool {
    compare(flag, *range.start()) != Some(Less) && compare(flag, *range.end()) != Some(Greater)
}

fn ranges(list: &str) -> Result<Vec<RangeInclusive<Number>>> {
    list.split(',').map(range).collect()
}

fn range(text: &str) -> Result<RangeInclusive<Number>> {
    let Some((min, max)) = text.split_once("..") else { return Ok(number(text)?..=number(text)?) };
    ensure!(!max.starts_with('.'), NotFound, "{text:?} is not a range such as 0..2 or 0..0.5");
    let end =
        |text: &str, open| if text.is_empty() { Ok(Number::Real(open)) } else { number(text) };
    let (min, max) = (end(min, f64::NEG_INFINITY)?, end(max, f64::INFINITY)?);
    ensure!(compare(min, max) != Some(Greater), NotFound, "{text:?} ends before it begins");
    Ok(min..=max)
}

fn number(text: &str) -> Result<Number> {
    let number = Number::parse(text).filter(|number| number.nearest_f64().is_finite());
    number.ok_or_else(|| error!(NotFound, "{text:?} is not a number for a flag to have"))
}
