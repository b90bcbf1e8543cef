//! The leap second table: TAI minus UTC for any day.

use std::io::ErrorKind::{IsADirectory, NotADirectory, NotFound};
use std::sync::OnceLock;

use super::iso;
use super::units::{DAY, SECOND};
use crate::base::{Context, Result, ensure, error};

/// The variable by which NASA's library, too, finds a newer table.
const VARIABLE: &str = "CDF_LEAPSECONDSTABLE";

/// The IERS figures in the layout of CDFLeapSeconds.txt: the date, TAI - UTC in seconds, and
/// before 1972 a modified Julian day and the drift in seconds a day since then.
const BUILT_IN: &str = include_str!("leap-seconds.txt");

/// What TT2000 lacks of nanoseconds since 1970, before leap seconds: its origin, less TT - TAI.
pub(super) const ORIGIN: i64 = 946_728_000 * SECOND - 32_184_000_000;

struct Row {
    /// Days since 1970.
    day: i64,
    seconds: f64,
    since: f64,
    drift: f64,
}

/// The time between two leap seconds, in which a conversion is one addition.
#[derive(Clone, Copy)]
pub(super) struct Era {
    /// The first day, as YYYYMMDD.
    date: i32,
    /// The first instant, in nanoseconds since 1970.
    pub first: i64,
    /// The last instant before the next leap second.
    pub last: i64,
    /// Nanoseconds since 1970, less TT2000.
    pub shift: i64,
}

pub struct LeapSecond {
    /// The day after it, as YYYYMMDD.
    pub date: i32,
    /// The TT2000 value that the start of that day has for anyone who does not know of it.
    pub tt2000: i64,
}

pub struct LeapTable {
    rows: Vec<Row>,
    pub(super) eras: Vec<Era>,
    /// The date of the last row, as the number YYYYMMDD that CDFs record.
    pub last_date: i32,
}

static TABLE: OnceLock<LeapTable> = OnceLock::new();

pub fn table() -> &'static LeapTable {
    TABLE.get_or_init(|| LeapTable::parse(BUILT_IN).expect("the built-in table is sound"))
}

/// Takes the table that the environment names, if any. Call it before any conversion.
pub fn load_from_environment() -> Result<()> {
    let Some(path) = std::env::var_os(VARIABLE).filter(|path| !path.is_empty()) else {
        return Ok(());
    };
    let subject = format!("{VARIABLE}={}", path.display());
    let bytes = match std::fs::read(&path) {
        // NASA's library, too, then uses its own.
        Err(error) if matches!(error.kind(), NotFound | NotADirectory | IsADirectory) => {
            tracing::warn!("{subject} names no file, so the built-in leap second table is used");
            return Ok(());
        }
        other => other.about(&subject)?,
    };
    let parsed = LeapTable::parse(&String::from_utf8_lossy(&bytes)).about(&subject)?;
    TABLE.get_or_init(|| parsed);
    Ok(())
}

impl LeapTable {
    pub fn parse(text: &str) -> Result<Self> {
        let mut table = Self { rows: Vec::new(), eras: Vec::new(), last_date: 0 };
        for (number, line) in (1..).zip(text.trim_start_matches('\u{feff}').lines()) {
            if !line.trim().is_empty() && !line.trim().starts_with(';') {
                table.push(line).ok_or_else(|| {
                    error!(Invalid, "line {number} is not a later date and three numbers")
                })?;
            }
        }
        ensure!(!table.eras.is_empty(), Invalid, "no leap second is listed");
        Ok(table)
    }

    /// `None` if the line is no row that can come next.
    fn push(&mut self, line: &str) -> Option<()> {
        let fields: Option<Vec<f64>> = line.split_whitespace().map(|f| f.parse().ok()).collect();
        let [year, month, date, seconds, since, drift] = fields?.try_into().ok()?;
        let day = iso::days(year as i64, month as i64, date as i64)?;
        let is_later = self.rows.last().is_none_or(|row| row.day < day);
        let has_figures = seconds.abs() < 1e4 && since.abs() < 1e6 && drift.abs() < 0.01;
        if !is_later || !has_figures || !(1900.0..2200.0).contains(&year) {
            return None;
        }
        self.rows.push(Row { day, seconds, since, drift });
        self.last_date = (year * 1e4 + month * 1e2 + date) as i32;
        if year >= 1972.0 {
            let first = day * DAY;
            let shift = ORIGIN - seconds as i64 * SECOND;
            if let Some(before) = self.eras.last_mut() {
                // A negative leap second would end the day early.
                before.last = first - 1 - (shift - before.shift).max(0);
            }
            self.eras.push(Era { date: self.last_date, first, last: i64::MAX, shift });
        }
        Some(())
    }

    /// The first leap second that is missing from a table whose last date is this. `None` also
    /// if the date is before 1972, as the 0 and -1 are that a CDF has when it does not say.
    pub fn first_after(&self, date: i32) -> Option<LeapSecond> {
        let known = self.eras.partition_point(|era| era.date <= date);
        let last_known = self.eras[..known].last()?;
        let next = self.eras.get(known)?;
        Some(LeapSecond { date: next.date, tt2000: next.first - last_known.shift })
    }

    /// TAI - UTC in nanoseconds on the day of `time`. Before 1972, NASA's library takes the
    /// drift at noon for the whole day, in doubles, and so must we to get its values.
    pub(super) fn offset_on(&self, time: i128) -> i64 {
        let day = time.div_euclid(DAY.into()) as i64;
        let Some(row) = self.rows[..self.rows.partition_point(|row| row.day <= day)].last() else {
            return 0;
        };
        let modified_julian_noon = day as f64 + 40_587.5;
        ((row.seconds + (modified_julian_noon - row.since) * row.drift) * 1e9) as i64
    }
}
