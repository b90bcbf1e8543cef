//! A range of times, as the name of a view spells it.

use std::ops::RangeInclusive;

use crate::base::{Result, ensure, error};
use crate::time::{DAY, NAT, SECOND, iso};
use jiff::civil::Date;

/// From the first time up to, but without, the second, in nanoseconds since 1970.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TimeRange {
    pub from: i64,
    pub to: i64,
    /// Whether `to` lies past all that datetime64 can hold, and so takes its last value too.
    to_the_end: bool,
}

impl TimeRange {
    pub const ALL: Self = Self { from: NAT + 1, to: i64::MAX, to_the_end: true };

    /// Reads `2019-03-01..2019-03-02T12:00`, or one period such as `2019-03`.
    pub fn parse(text: &str) -> Result<Self> {
        let (from, to) = match text.split_once("..") {
            Some((from, to)) => {
                let from = with_month_and_day(from)?;
                (bound(&from, i128::MIN)?, end_bound(&from, to)?)
            }
            None => period(&with_month_and_day(text)?)?,
        };
        ensure!(from <= to, NotFound, "the range ends before it begins");
        let clamp = |time: i128| time.clamp((NAT + 1).into(), i64::MAX.into()) as i64;
        let to_the_end = to > i64::MAX.into() && from <= i64::MAX.into();
        Ok(Self { from: clamp(from), to: clamp(to), to_the_end })
    }

    /// Its first time, unless it is open at that end.
    pub fn start(self) -> Option<i64> {
        (self.from > NAT + 1).then_some(self.from)
    }

    /// Its last time, unless it is open at that end.
    pub fn last(self) -> Option<i64> {
        (!self.to_the_end).then_some(self.to - 1)
    }

    pub fn is_closed(self) -> bool {
        self.start().and(self.last()).is_some()
    }

    /// With so many more nanoseconds at each end.
    pub fn widened(self, margin: i64) -> Self {
        let from = self.from.saturating_sub(margin).max(NAT + 1);
        Self { from, to: self.to.saturating_add(margin), ..self }
    }

    /// No range contains NaT.
    pub fn contains(self, time: i64) -> bool {
        time >= self.from && (time < self.to || self.to_the_end)
    }

    /// The times that it contains.
    pub fn times(self) -> RangeInclusive<i64> {
        self.from..=if self.to_the_end { self.to } else { self.to - 1 }
    }

    /// The times that both contain, which may be none.
    pub fn intersection(self, other: Self) -> Self {
        let from = self.from.max(other.from);
        let to = self.to.min(other.to).max(from);
        Self { from, to, to_the_end: self.to_the_end && other.to_the_end }
    }
}

/// Spells a day of the year, as in `2020-122T10` or `2020122`, as `2020-05-01T10`. Any other text
/// stays as it is.
fn with_month_and_day(text: &str) -> Result<String> {
    let (date, clock) = text.split_at(text.find(['T', ' ', 'Z']).unwrap_or(text.len()));
    let Some((year, day)) = date.split_at_checked(4) else { return Ok(text.into()) };
    let day = day.strip_prefix('-').unwrap_or(day);
    if day.len() != 3 || !year.bytes().chain(day.bytes()).all(|byte| byte.is_ascii_digit()) {
        return Ok(text.into());
    }
    let [year, day] = [year, day].map(|digits| digits.parse::<i16>().expect("they are digits"));
    let date = Date::new(year, 1, 1).and_then(|first| first.with().day_of_year(day).build());
    let date = date.map_err(|_| error!(NotFound, "the year {year} has no day {day}"))?;
    Ok(format!("{date}{clock}"))
}

/// The second time of a range, which may be a time of day on the date of the first.
fn end_bound(from: &str, text: &str) -> Result<i128> {
    let clock = text.strip_prefix('T').unwrap_or(text);
    let hour = clock.split([':', 'Z']).next().unwrap_or_default();
    if clock == text && hour.len() != 2 {
        return bound(&with_month_and_day(text)?, i128::MAX);
    }
    // After a bare date, 12 could as well mean a day.
    let is_clear = clock != text || text.contains(':') || from.contains(['T', ' ']);
    let date = from.split(['T', ' ', 'Z']).next().unwrap_or_default();
    let has_day = date.bytes().filter(u8::is_ascii_digit).count() == 8;
    let example = "2019-03-01T10..12";
    ensure!(is_clear && has_day, NotFound, "{text:?} needs a date, or a start as in {example}");
    match clock {
        "24" | "24:00" => Ok(bound(date, 0)? + i128::from(DAY)),
        _ => bound(&format!("{date}T{clock}"), 0),
    }
}

/// One end of a range, which is `open` if it is left out.
fn bound(text: &str, open: i128) -> Result<i128> {
    if text.is_empty() {
        return Ok(open);
    }
    let Some(parsed) = iso::parse(text) else {
        return Err(error!(
            NotFound,
            "{text:?} is not a time such as 2019-03-01T12:00 or 20190301"
        ));
    };
    if !parsed.in_leap_second {
        return Ok(parsed.time);
    }
    // A leap second's records show as the last nanosecond of the day.
    Ok((parsed.time.div_euclid(SECOND.into()) + 1) * i128::from(SECOND) - 1)
}

/// The start of a year, month, day, hour or minute, and that of the next one.
fn period(text: &str) -> Result<(i128, i128)> {
    let start = bound(text, 0)?;
    let (date, clock) = text.split_once(['T', ' ']).unwrap_or((text, ""));
    let digits = |part: &str| part.chars().filter(char::is_ascii_digit).collect::<String>();
    let (date, clock) = (digits(date), digits(clock));
    let number = |digits: &str| digits.parse::<i64>().expect("they are at most four digits");
    let first_of = |year, month| {
        iso::days(year, month, 1).map_or(i128::MAX, |days| i128::from(days) * i128::from(DAY))
    };
    let end = match (date.len(), clock.len()) {
        (4, 0) => first_of(number(&date) + 1, 1),
        (6, 0) => {
            let (year, month) = (number(&date[..4]), number(&date[4..]));
            first_of(year + month / 12, month % 12 + 1)
        }
        (8, 0) => start + i128::from(DAY),
        (8, 2) => start + i128::from(3600 * SECOND),
        (8, 4) => start + i128::from(60 * SECOND),
        _ => {
            let periods = "a year, month, day, hour or minute";
            return Err(error!(NotFound, "{text:?} is not {periods}; write a range as FROM..TO"));
        }
    };
    Ok((start, end))
}
