//! A grid, as the name of a view spells it.

use std::fmt;

use crate::base::{Result, error};
use crate::time::{DAY, SECOND};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Method {
    Mean,
    Min,
    Max,
    Count,
    Linear,
}

const METHODS: [(&str, Method); 5] = [
    ("mean", Method::Mean),
    ("min", Method::Min),
    ("max", Method::Max),
    ("count", Method::Count),
    ("linear", Method::Linear),
];

/// From the shortest. A step is shown in the last one that divides it.
const UNITS: [(&str, i64); 6] = [
    ("ms", SECOND / 1000),
    ("s", SECOND),
    ("m", 60 * SECOND),
    ("min", 60 * SECOND),
    ("h", 3600 * SECOND),
    ("d", DAY),
];

impl Method {
    pub fn named(word: &str) -> Option<Self> {
        METHODS.iter().find(|(name, _)| *name == word).map(|&(_, method)| method)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Grid {
    pub method: Method,
    /// In nanoseconds: a whole number of milliseconds, and more than none.
    pub step: i64,
}

impl Grid {
    /// Reads a step such as `90min`.
    pub fn parse(method: Method, text: &str) -> Result<Self> {
        let (digits, unit) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
        let unit = UNITS.iter().find(|(name, _)| *name == unit);
        let Some(&(_, unit)) = unit.filter(|_| digits.bytes().any(|digit| digit != b'0')) else {
            let form = "a whole number above 0 of ms, s, min, h or d, as in @mean=90min";
            return Err(error!(NotFound, "the step {text:?} is not {form}"));
        };
        let step = digits.parse().ok().and_then(|count: i64| count.checked_mul(unit));
        let step = step.ok_or_else(|| error!(NotFound, "the step {text} is over 292 years"))?;
        Ok(Self { method, step })
    }
}

impl fmt::Display for Grid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let method = METHODS.iter().find(|(_, method)| *method == self.method);
        let unit = UNITS.iter().rfind(|(_, unit)| self.step % unit == 0);
        let ((method, _), (name, unit)) = method.zip(unit).expect("both are listed");
        write!(f, "@{method}={}{name}", self.step / unit)
    }
}
