//! One version of a file on another host, and how a reply is known to belong to it.
//!
//! A file that came in one reply is known by its hash. One that comes in ranges has only its
//! validators, the ETag and the date, and each of those can mislead in ways that are noted below.

use std::ops::Range;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::fault::{AttemptResult, fault};
use super::key::CacheKey;
use super::reply::HttpReply;
use crate::cache::Weigh;

/// A file whose date was this many seconds old cannot change and keep that date.
const MIN_DATE_AGE: u64 = 2;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ObjectVersion {
    pub size: u64,
    /// Seconds since 1970.
    pub modified: Option<u64>,
    pub validators: Validators,
    pub mode: FetchMode,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FetchMode {
    /// By range, which the validators tie to this version.
    Ranges,
    /// In one reply: it is small, or the server has no ranges or no validators.
    Whole { hash: u128 },
}

/// What the server calls a version.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Validators {
    etag: Option<String>,
    last_modified: Option<String>,
    /// Whether the date alone names the version. Each node of a server may have its own tag.
    is_date_strong: bool,
}

impl ObjectVersion {
    /// Equal for equal bytes of one file.
    pub fn id(&self) -> CacheKey {
        match self.mode {
            FetchMode::Whole { hash } => {
                CacheKey::of("whole").with_number(self.size).with(hash.to_le_bytes())
            }
            FetchMode::Ranges => {
                let validators = &self.validators;
                let date = validators
                    .last_modified
                    .as_deref()
                    .filter(|_| validators.strong_tag().is_none());
                let key = CacheKey::of("parts").with_number(self.size);
                key.with(validators.opaque_tag().unwrap_or_default()).with(date.unwrap_or_default())
            }
        }
    }

    /// Whether a reply, about a file of `size` bytes, is about this version.
    pub fn matches(&self, reply: &HttpReply, size: Option<u64>) -> bool {
        let (ours, theirs) = (&self.validators, Validators::of(reply));
        let has_same_date =
            ours.last_modified.is_some() && ours.last_modified == theirs.last_modified;
        let has_same_validator = match (ours.opaque_tag(), theirs.opaque_tag()) {
            // A whole file that is fetched again is known by its hash, and never stale for a tag.
            _ if has_same_date && ours.is_date_strong && self.mode == FetchMode::Ranges => true,
            (Some(a), Some(b)) => a == b && (ours.strong_tag().is_some() || has_same_date),
            _ => has_same_date,
        };
        has_same_validator && size.is_none_or(|size| size == self.size)
    }
}

impl Validators {
    pub fn of(reply: &HttpReply) -> Self {
        let header = |name| reply.header(name).filter(|value| !value.is_empty()).map(String::from);
        let sent_at = reply.date("date").and_then(seconds_of);
        let age = sent_at.zip(modified_of(reply)).map(|(now, then)| now.saturating_sub(then));
        let is_date_strong = age.is_some_and(|age| age >= MIN_DATE_AGE);
        Self { etag: header("etag"), last_modified: header("last-modified"), is_date_strong }
    }

    /// Whether they could not show that bytes are the same.
    pub fn is_empty(&self) -> bool {
        self.strong_tag().is_none() && self.last_modified.is_none()
    }

    /// A weak tag may stay the same when the bytes change (RFC 9110, 8.8.1).
    fn strong_tag(&self) -> Option<&str> {
        self.etag.as_deref().filter(|tag| !tag.starts_with("W/"))
    }

    /// Apache calls a tag weak for a second, and then the same tag strong.
    fn opaque_tag(&self) -> Option<&str> {
        self.etag.as_deref().map(|tag| tag.strip_prefix("W/").unwrap_or(tag))
    }
}

/// A date names a version only once its second is over, since the file could change again within
/// it (RFC 9110, 8.8.2.2). This is how long that takes, if the reply has nothing better.
pub fn time_until_date_is_safe(reply: &HttpReply, size: u64) -> Option<Duration> {
    let modified = modified_of(reply)?;
    let tag_of_nginx = format!("\"{modified:x}-{size:x}\"");
    if Validators::of(reply).strong_tag().is_some_and(|tag| tag != tag_of_nginx) {
        return None;
    }
    let ahead = modified.checked_sub(seconds_of(reply.sent_at())?)?;
    (ahead <= 1).then(|| Duration::from_secs(ahead + 1))
}

pub fn modified_of(reply: &HttpReply) -> Option<u64> {
    seconds_of(reply.date("last-modified")?)
}

fn seconds_of(time: SystemTime) -> Option<u64> {
    time.duration_since(SystemTime::UNIX_EPOCH).ok().map(|since| since.as_secs())
}

/// What a reply says that it holds.
pub struct ContentRange {
    pub length: u64,
    pub file_size: u64,
}

/// Fails unless the reply holds the start of `asked`. It may hold less than all (RFC 9110, 15.3.7).
pub fn content_range(reply: &HttpReply, asked: &Range<u64>) -> AttemptResult<ContentRange> {
    let header = reply.header("content-range").unwrap_or_default();
    let numbers = || -> Option<[u64; 3]> {
        let (range, size) = header.strip_prefix("bytes ")?.split_once('/')?;
        let (first, last) = range.split_once('-')?;
        Some([first.parse().ok()?, last.parse().ok()?, size.parse().ok()?])
    };
    if let Some([first, last, file_size]) = numbers()
        && first == asked.start
        && file_size <= i64::MAX as u64
        && (first..asked.end.min(file_size)).contains(&last)
    {
        return Ok(ContentRange { length: last + 1 - first, file_size });
    }
    let (first, last) = (asked.start, asked.end - 1);
    Err(fault!(
        Permanent,
        "asked for bytes {first}-{last}, the server sent the Content-Range {header:?}"
    ))
}

impl Weigh for ObjectVersion {
    fn weight(&self) -> u64 {
        let texts = [&self.validators.etag, &self.validators.last_modified];
        texts.into_iter().flatten().map(|text| text.len() as u64).sum()
    }
}
