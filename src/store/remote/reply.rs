//! A server's reply: its headers, and a body that is read within limits.
//!
//! A server that trickles bytes never trips a socket's time-out, so every body must keep a pace.

use std::io::Read;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant, SystemTime};

use ureq::Body;
use ureq::http::{Response, StatusCode};
use url::Url;

use super::fault::{AttemptResult, Fault, FaultKind, fault};
use super::{limits, traffic};
use crate::base::{Error, Kind, error};

pub struct HttpReply {
    /// Where it came from, after any redirects.
    pub url: Url,
    pub response: Response<Body>,
}

impl HttpReply {
    pub fn status(&self) -> StatusCode {
        self.response.status()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.response.headers().get(name)?.to_str().ok().map(str::trim)
    }

    pub fn date(&self, name: &str) -> Option<SystemTime> {
        httpdate::parse_http_date(self.header(name)?).ok()
    }

    /// The server's time, or else ours.
    pub fn sent_at(&self) -> SystemTime {
        self.date("date").unwrap_or_else(SystemTime::now)
    }

    pub fn length(&self) -> Option<u64> {
        self.header("content-length")?.parse().ok()
    }

    /// Whether a body that is cut short would show it. Otherwise it ends when the connection does.
    pub fn is_delimited(&self) -> bool {
        self.length().is_some() || self.header("transfer-encoding").is_some()
    }

    pub fn is_web_page(&self) -> bool {
        self.header("content-type").is_some_and(|kind| kind.to_ascii_lowercase().contains("html"))
    }

    /// The encoding of the body, unless it is the `identity` that was asked for.
    pub fn encoding(&self) -> Option<&str> {
        let encoding = self.header("content-encoding")?;
        (!encoding.is_empty() && !encoding.eq_ignore_ascii_case("identity")).then_some(encoding)
    }

    /// Hands the body to `take` piece by piece.
    pub fn stream(
        &mut self,
        mut take: impl FnMut(&[u8]) -> AttemptResult<()>,
    ) -> AttemptResult<()> {
        let mut body = self.response.body_mut().as_reader();
        let mut piece = vec![0; 64 << 10];
        let (mut since, mut arrived) = (Instant::now(), 0);
        loop {
            let count = body.read(&mut piece)?;
            if count == 0 {
                return Ok(());
            }
            traffic::BYTES.fetch_add(count as u64, Relaxed);
            take(&piece[..count])?;
            arrived += count as u64;
            if arrived >= limits::MIN_READ_BYTES {
                (since, arrived) = (Instant::now(), 0);
            } else if since.elapsed() > limits::READ_TIMEOUT {
                return Err(fault!(TimedOut, "the server sends too slowly"));
            }
        }
    }

    /// A body that must have this length.
    pub fn read_exact(&mut self, length: u64) -> AttemptResult<Vec<u8>> {
        let wrong = || fault!(Permanent, "the reply's length is not that of its Content-Range");
        if self.length().is_some_and(|declared| declared != length) {
            return Err(wrong());
        }
        let mut bytes = Vec::with_capacity(length as usize);
        self.stream(|piece| {
            bytes.extend_from_slice(piece);
            if bytes.len() as u64 > length { Err(wrong()) } else { Ok(()) }
        })?;
        if (bytes.len() as u64) < length {
            return Err(fault!(Transient, "the reply was cut short"));
        }
        Ok(bytes)
    }

    /// The body of a listing.
    pub fn page(&mut self) -> AttemptResult<Vec<u8>> {
        if self.status() != StatusCode::OK {
            return Err(self.fault());
        }
        if let Some(encoding) = self.encoding() {
            return Err(fault!(
                Permanent,
                "the listing came as {encoding}, which was not asked for"
            ));
        }
        let too_big = || {
            fault!(
                Permanent,
                "the listing is over the limit of {} MiB",
                limits::MAX_PAGE_BYTES >> 20
            )
        };
        if self.length().is_some_and(|length| length > limits::MAX_PAGE_BYTES) {
            return Err(too_big());
        }
        let (start, mut bytes) = (Instant::now(), Vec::new());
        let outcome = self.stream(|piece| {
            bytes.extend_from_slice(piece);
            if start.elapsed() > limits::PAGE_TIMEOUT {
                let seconds = limits::PAGE_TIMEOUT.as_secs();
                return Err(fault!(Permanent, "the listing has not ended after {seconds} s"));
            }
            if bytes.len() as u64 > limits::MAX_PAGE_BYTES { Err(too_big()) } else { Ok(()) }
        });
        let is_late = start.elapsed() > limits::READ_TIMEOUT;
        match outcome {
            // This late, it is no connection that was closed while idle, and earns no free attempt.
            Err(fault) if fault.kind == FaultKind::Transient && is_late => {
                Err(Fault { kind: FaultKind::TimedOut, ..fault })
            }
            other => other.map(|()| bytes),
        }
    }

    /// Reads a body that hardly matters, if it is short, so that the connection can be used again.
    pub fn drain(&mut self) -> Vec<u8> {
        let mut bytes = Vec::new();
        let _ = self.stream(|piece| {
            bytes.extend_from_slice(piece);
            let is_short = (bytes.len() as u64) < limits::MIN_READ_BYTES;
            if is_short { Ok(()) } else { Err(fault!(Permanent, "it is long")) }
        });
        bytes
    }

    /// What a status that was not hoped for means.
    pub fn fault(&self) -> Fault {
        let status = self.status();
        self.fault_as(status.as_u16(), status.canonical_reason().unwrap_or("no known status"))
    }

    /// As [`Self::fault`], where the body has given a `reason` that stands for another status.
    pub fn fault_as(&self, meant: u16, reason: &str) -> Fault {
        let cause = format!("the server answered {} ({reason})", self.status().as_u16());
        match (meant, self.retry_after()) {
            (404 | 410, _) => error!(NotFound, "{cause}").into(),
            (402.., retry_after @ Some(wait)) => {
                let seconds = wait.as_secs();
                fault!(Overloaded(retry_after), "{cause}, and asks for a wait of {seconds} s")
            }
            (429 | 503, None) => fault!(Overloaded(None), "{cause}"),
            // Not `Kind::Denied`, which a merge takes for a lasting fact and goes on without the
            // file. A server also says this when a token has expired, or when it has had enough.
            (401 | 403, _) => {
                let error = Error::new(Kind::Os(nix::libc::EACCES), cause);
                Fault { kind: FaultKind::Denied, error }
            }
            (408 | 500..=599, _) => fault!(Transient, "{cause}"),
            _ => fault!(Permanent, "{cause}"),
        }
    }

    fn retry_after(&self) -> Option<Duration> {
        if let Ok(seconds) = self.header("retry-after")?.parse() {
            return Some(Duration::from_secs(seconds));
        }
        self.date("retry-after")?.duration_since(self.sent_at()).ok()
    }
}
