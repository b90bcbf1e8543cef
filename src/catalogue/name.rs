//! What a CDF's name is made of: its dataset, date, counters, kind and version.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use super::date::{self, Period, count_digits};
use super::version::{FileVersion, numbers_in};
use crate::base::text::decode;

/// The date of a master file.
const NO_DATE: &str = "00000000";
/// The dataset of files whose names have no word but a date and a version.
const UNNAMED: &str = "_";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileName {
    /// What comes before the date, or else the words after it, in lower case.
    pub dataset: String,
    /// `None` for a master file, whose date is all zeros.
    pub dates: Option<Dates>,
    /// Numbers that tell files of one date apart, such as an orbit's.
    pub counters: Vec<u64>,
    /// The letters of the counters, such as `repoint`.
    pub counted: String,
    /// The other words after the date, joined by `_`.
    pub kind: String,
    pub version: FileVersion,
    /// Whether it is surely a version, as one with a `v` is. Plain numbers may be something else.
    pub is_version_marked: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Dates {
    /// Nanoseconds since 1970.
    pub start: i64,
    /// Where the period of the end date is over, if the name has one.
    pub end: Option<i64>,
    /// Where the period of the first date is over: a name without a time of day stands for the day.
    pub period_end: i64,
}

impl FileName {
    /// `None` if it is no CDF's name, or has no date.
    pub fn parse(file_name: &OsStr) -> Option<Self> {
        let lower = decode(file_name.as_bytes()).to_lowercase();
        let text = lower.strip_suffix(".gz").unwrap_or(&lower).strip_suffix(".cdf")?;
        let (before, dates, after) = split_at_date(without_download_count(text))?;
        let mut name = Self {
            dataset: before.trim_end_matches(['_', '-', '.', ' ']).into(),
            dates,
            counters: Vec::new(),
            counted: String::new(),
            kind: String::new(),
            version: FileVersion::default(),
            is_version_marked: false,
        };
        name.read_words(after);
        Some(name)
    }

    fn read_words(&mut self, after_date: &str) {
        let words = after_date.split(|c: char| !c.is_alphanumeric());
        let words: Vec<&str> = words.filter(|word| !word.is_empty()).collect();
        let version_at = words.iter().position(|word| begins_version(word));
        let mut version = Vec::new();
        let mut may_be_clock = true;
        for (index, word) in words.into_iter().enumerate() {
            let is_plain_number = count_digits(word) == word.len();
            // `_120000`, `_120000_130000` or `_120000_20190302_120000`.
            may_be_clock &= is_plain_number && matches!((index, word.len()), (0..=2, 6) | (1, 8));
            let is_version = match version_at {
                Some(first) => index >= first && numbers_in(word).next().is_some(),
                None => is_plain_number && !may_be_clock,
            };
            if is_version {
                version.push(word);
            } else if is_plain_number || is_named_counter(word) {
                self.counters.extend(numbers_in(word));
                self.counted += word.trim_end_matches(|c: char| c.is_ascii_digit());
            } else {
                self.kind += if self.kind.is_empty() { "" } else { "_" };
                self.kind += word;
            }
        }
        if self.dataset.is_empty() {
            let words = std::mem::take(&mut self.kind);
            self.dataset = if words.is_empty() { UNNAMED.into() } else { words };
        }
        self.version = FileVersion::of(&self.dataset, &version);
        self.is_version_marked = version_at.is_some() || self.version.is_preferred;
    }
}

fn begins_version(word: &str) -> bool {
    word.strip_prefix('v').is_some_and(|rest| count_digits(rest) > 0)
}

/// `repoint00047`. With fewer digits it is a word such as `l2`, unless it says that it counts.
fn is_named_counter(word: &str) -> bool {
    let digits = word.trim_start_matches(|c: char| c.is_ascii_alphabetic());
    let letters = &word[..word.len() - digits.len()];
    let fewest = if letters == "orbit" { 1 } else { 3 };
    count_digits(digits) == digits.len() && digits.len() >= fewest
}

/// Without the `(1)` that a browser gives a second download.
fn without_download_count(mut text: &str) -> &str {
    while let Some((before, count)) = text.strip_suffix(')').and_then(|open| open.rsplit_once('('))
        && count_digits(count) == count.len()
    {
        text = before.trim_end();
    }
    text
}

/// The text before the date, the dates, and the text after them. The surer forms go first.
fn split_at_date(text: &str) -> Option<(&str, Option<Dates>, &str)> {
    let bytes = text.as_bytes();
    let begins_number =
        |&at: &usize| bytes[at].is_ascii_digit() && (at == 0 || !bytes[at - 1].is_ascii_digit());
    let starts = (0..bytes.len()).filter(begins_number);
    for at in starts.clone() {
        let (before, rest) = text.split_at(at);
        if rest.starts_with(NO_DATE) {
            return Some((before, None, rest.trim_start_matches('0')));
        }
        if let Some((first, after)) = full_date(rest) {
            let (dates, after) = with_end_date(first, after);
            return Some((before, Some(dates), after));
        }
    }
    starts.into_iter().find_map(|at| {
        let (before, rest) = text.split_at(at);
        let (first, after) = date::quarter(rest).or_else(|| date::short_date(rest))?;
        let (dates, after) = with_end_date(first, after);
        Some((before, Some(dates), after))
    })
}

fn full_date(text: &str) -> Option<(Period, &str)> {
    // A date of the calendar has an even count of digits, unless it has a fraction of a second.
    let by_day_of_year = matches!(count_digits(text), 7 | 9 | 11 | 13);
    if by_day_of_year { date::day_of_year_and_time(text) } else { date::calendar_date(text) }
}

fn with_end_date(first: Period, after: &str) -> (Dates, &str) {
    let second = after.strip_prefix(['_', '-']).and_then(full_date);
    // A number between the dates stays a counter, which tells the files of one day apart.
    let past_clock = || {
        let clock = after.strip_prefix(['_', '-'])?;
        let digits = Some(count_digits(clock)).filter(|digits| matches!(digits, 4 | 6))?;
        clock[digits..].strip_prefix(['_', '-']).and_then(full_date)
    };
    let end = second.or_else(past_clock).map(|(last, _)| last.end);
    let dates = Dates { start: first.start, end, period_end: first.end };
    (dates, second.map_or(after, |(_, rest)| rest))
}

#[cfg(test)]
mod tests;
