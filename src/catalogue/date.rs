//! The dates that missions put in file names. All text here is in lower case.

use std::ops::RangeInclusive;

use crate::time::{DAY, SECOND, iso};

/// The year, quarter, month, day, hour, minute or second that a name spells.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Period {
    /// Nanoseconds since 1970.
    pub start: i64,
    /// The start of the next such period.
    pub end: i64,
}

impl Period {
    pub fn meets(self, times: &RangeInclusive<i64>) -> bool {
        self.start <= *times.end() && *times.start() < self.end
    }
}

/// A period, and the text after it.
type ParsedPeriod<'a> = Option<(Period, &'a str)>;

pub fn count_digits(text: &str) -> usize {
    text.bytes().take_while(u8::is_ascii_digit).count()
}

/// The number of `width` digits that the text begins with, and the text after it.
fn number(text: &str, width: usize) -> Option<(i64, &str)> {
    if count_digits(text) < width {
        return None;
    }
    let (digits, rest) = text.split_at(width);
    Some((digits.parse().ok()?, rest))
}

fn year(text: &str) -> Option<(i64, &str)> {
    number(text, 4).filter(|(year, _)| (1900..2200).contains(year))
}

fn day(start: i64) -> Period {
    Period { start, end: start + DAY }
}

fn months(year: i64, first: i64, count: i64) -> Option<Period> {
    let next = first - 1 + count;
    let start = iso::days(year, first, 1)?;
    let end = iso::days(year + next / 12, next % 12 + 1, 1)?;
    Some(Period { start: start * DAY, end: end * DAY })
}

/// `20190301` or `2019-03-01`, with any time of day.
pub fn calendar_date(text: &str) -> ParsedPeriod<'_> {
    let (year, rest) = year(text)?;
    let separator = if rest.starts_with('-') { "-" } else { "" };
    let (month, rest) = number(rest.strip_prefix(separator)?, 2)?;
    let (day_of_month, rest) = number(rest.strip_prefix(separator)?, 2)?;
    let date = day(iso::days(year, month, day_of_month)? * DAY);
    if let Some(with_clock) = time_of_day(date, rest) {
        return Some(with_clock);
    }
    (count_digits(rest) == 0).then_some((date, rest))
}

fn day_of_year(text: &str) -> ParsedPeriod<'_> {
    let (year, rest) = year(text)?;
    let (count, rest) = number(rest, 3)?;
    let whole_year = months(year, 1, 12)?;
    let start = whole_year.start + (count - 1) * DAY;
    (whole_year.start..whole_year.end).contains(&start).then_some((day(start), rest))
}

/// `2019060` with a time of day.
pub fn day_of_year_and_time(text: &str) -> ParsedPeriod<'_> {
    let (date, rest) = day_of_year(text)?;
    // Only the count of digits tells `2019060120000` from a date of the calendar.
    if !count_digits(rest).is_multiple_of(2) {
        return None;
    }
    time_of_day(date, rest)
}

/// `2019q1`.
pub fn quarter(text: &str) -> ParsedPeriod<'_> {
    let (year, rest) = year(text)?;
    let rest = rest.strip_prefix(['_', '-']).unwrap_or(rest);
    let (quarter, rest) = number(rest.strip_prefix('q')?, 1)?;
    if !(1..=4).contains(&quarter) || count_digits(rest) > 0 {
        return None;
    }
    Some((months(year, 3 * quarter - 2, 3)?, rest))
}

/// `2019`, `201903` or `2019060`. They are too easily mistaken to count anywhere but last, or
/// before the version. A day of the year may have an hour or an orbit's number in between.
pub fn short_date(text: &str) -> ParsedPeriod<'_> {
    let (year, after_year) = year(text)?;
    let (period, rest) = match count_digits(after_year) {
        0 => (months(year, 1, 12)?, after_year),
        2 => {
            let (month, rest) = number(after_year, 2)?;
            (months(year, month, 1)?, rest)
        }
        3 => day_of_year(text)?,
        _ => return None,
    };
    let after_counter = match rest.strip_prefix('_') {
        Some(counter) if period == day(period.start) && count_digits(counter) > 0 => {
            &counter[count_digits(counter)..]
        }
        _ => rest,
    };
    let is_last = rest.is_empty() || after_counter.starts_with("_v");
    let has_clock = ["_1200".len(), "_120000".len()].contains(&(rest.len() - after_counter.len()));
    (is_last || has_clock).then_some((period, rest))
}

/// The period that a directory stands for, by its name and the period of the one above it: `2019`,
/// `2019/03/05`, `2019/064`, `201903`, `2019-03` or `20190305`. Any other is as the one above it.
pub fn of_directory(above: Option<Period>, name: &str) -> Option<Period> {
    let whole =
        |parsed: ParsedPeriod| parsed.filter(|(_, rest)| rest.is_empty()).map(|(own, _)| own);
    let parse = |text: &str| whole(calendar_date(text)).or_else(|| whole(short_date(text)));
    let digits = name.replace(['-', '_'], "");
    let Some(above) = above else { return parse(&digits) };
    let start = iso::format(above.start).replace('-', "");
    let continued = match (above.end - above.start) / DAY {
        365.. => parse(&format!("{}{digits}", &start[..4])),
        28.. => parse(&format!("{}{digits}", &start[..6])),
        _ => None,
    };
    let is_inside = |own: &Period| above.start <= own.start && own.end <= above.end;
    let own = parse(&digits).filter(is_inside).or(continued.filter(is_inside));
    Some(own.unwrap_or(above))
}

/// What follows a date, if it is surely a time of day. Digits after a `_` may as well be an orbit
/// or a version.
fn time_of_day(date: Period, text: &str) -> ParsedPeriod<'_> {
    let is_separated = text.starts_with(['_', '-']);
    let has_hyphen = text.starts_with('-');
    let text = text.strip_prefix(['t', '_', '-']).unwrap_or(text);
    let (digits, mut rest) = text.split_at(count_digits(text));
    let mut clock = String::from(digits);
    while digits.len() == 2
        && clock.len() < 6
        && let Some(next) = rest.strip_prefix(['-', ':']).filter(|next| count_digits(next) == 2)
    {
        clock += &next[..2];
        rest = &next[2..];
    }
    let has_fields = clock.len() > digits.len();
    let is_whole_clock = clock.len() == 6 && (has_hyphen || has_fields);
    let is_sure = !is_separated || is_whole_clock || has_fields && rest.starts_with("_v");
    if !is_sure {
        return None;
    }
    let (offset, unit) = read_clock(&clock)?;
    let start = date.start + offset;
    Some((Period { start, end: start + unit }, rest))
}

/// `HH`, `HHMM` or `HHMMSS` with any fraction: the time since midnight, and its last field's unit.
fn read_clock(digits: &str) -> Option<(i64, i64)> {
    // An end can be the 24th hour, and a leap second is the 60th.
    const FIELDS: [(i64, i64); 3] = [(24, 3600 * SECOND), (59, 60 * SECOND), (60, SECOND)];
    let (mut offset, mut rest) = (0, digits);
    for (max, unit) in FIELDS {
        let (value, after) = number(rest, 2).filter(|(value, _)| *value <= max)?;
        (offset, rest) = (offset + value * unit, after);
        if rest.is_empty() {
            return (offset <= DAY).then_some((offset, unit));
        }
    }
    let width = rest.len().min(9);
    let (fraction, _) = number(rest, width)?;
    let offset = offset + fraction * 10i64.pow(9 - width as u32);
    (offset <= DAY).then_some((offset, SECOND))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn directories_narrow_the_period_of_those_above_them() {
        for (path, wanted) in [
            ("mag/2019", Some(("2019-01-01", 365))),
            ("2019/03/05", Some(("2019-03-05", 1))),
            ("2019/064", Some(("2019-03-05", 1))),
            ("2019/201903/l2", Some(("2019-03-01", 31))),
            ("2019-03/2019-03-05/17", Some(("2019-03-05", 1))),
            ("2019/13", Some(("2019-01-01", 365))),
            ("v2019/03", None),
        ] {
            let period = path.split('/').fold(None, of_directory);
            let found = period.map(|own| (iso::format(own.start), (own.end - own.start) / DAY));
            assert_eq!(found.as_ref().map(|(start, days)| (&start[..10], *days)), wanted, "{path}");
        }
    }
}
