//! The requests for one file, and the checks on their replies.
//!
//! A round trip costs as much as a block, so the first request asks for one, and its headers give
//! the version. Later replies are compared with that. No request is conditional: servers may ignore
//! the condition, and one node would refuse the ETag of another.

use std::cell::Cell;
use std::fs::File;
use std::io::Write;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use ureq::http::StatusCode;
use xxhash_rust::xxh3::{Xxh3, xxh3_128};

use super::client::{Client, HttpRequest};
use super::fault::{AttemptResult, Fault, fault};
use super::key::CacheKey;
use super::limits;
use super::reply::HttpReply;
use super::retry::Retrier;
use super::site::RemoteSite;
use super::version::{
    ContentRange, FetchMode, ObjectVersion, Validators, content_range, modified_of,
    time_until_date_is_safe,
};
use crate::base::bytes::temporary_file;
use crate::base::{Error, Result, error};
use crate::store::cdf_name::is_cdf_name;
use crate::store::interface::{BLOCK, block_range};

pub struct Download<'a> {
    pub site: &'a dyn RemoteSite,
    pub retrier: &'a Retrier,
    pub path: &'a Path,
    /// A body that ends with its connection counts once it has come twice. This is the last.
    pub unconfirmed: Cell<Option<CacheKey>>,
}

/// The bytes that came with a reply.
pub enum Payload {
    Block(Vec<u8>),
    /// All of a file that is bigger than a block, in an unlinked file.
    Copy(Arc<File>),
}

/// What the request for a file's first block shows.
enum FirstReply {
    Versioned(ObjectVersion, Payload),
    /// The date ties ranges to this version only after this time.
    TooRecent(Duration),
    /// Nothing ties ranges to a version.
    NoValidators,
}

pub fn changed() -> Error {
    error!(Stale, "the file has changed on the server; open it again")
}

impl Download<'_> {
    /// The file's version as it is now, and at least its first block.
    pub fn start(&self) -> Result<(ObjectVersion, Payload)> {
        let mut start = self.run(|client| self.try_start(client))?;
        if let FirstReply::TooRecent(wait) = start {
            std::thread::sleep(wait);
            start = self.run(|client| self.try_start(client))?;
        }
        match start {
            FirstReply::Versioned(version, Payload::Block(start))
                if version.mode == FetchMode::Ranges =>
            {
                let payload = self.block(&version, 0, start)?;
                Ok((version, payload))
            }
            FirstReply::Versioned(version, payload) => Ok((version, payload)),
            FirstReply::TooRecent(_) | FirstReply::NoValidators => self.whole(),
        }
    }

    pub fn whole(&self) -> Result<(ObjectVersion, Payload)> {
        self.run(|client| self.accept_whole(&mut self.send(client, &HttpRequest::Get)?))
    }

    fn accept_whole(&self, reply: &mut HttpReply) -> AttemptResult<(ObjectVersion, Payload)> {
        let (version, payload) = read_whole(reply)?;
        if let Some(range) = reply.header("content-range").filter(|_| version.size > 0)
            && content_range(reply, &(0..u64::MAX))?.file_size != version.size
        {
            return Err(fault!(
                Permanent,
                "the server sent only the Content-Range {range:?} of the file"
            ));
        }
        let is_cdf = self.path.file_name().is_some_and(is_cdf_name);
        if is_cdf && matches!(&payload, Payload::Block(block) if is_message(reply, block)) {
            return Err(fault!(Permanent, "the server sent a message instead of the file"));
        }
        if !reply.is_delimited()
            && self.unconfirmed.replace(Some(version.id())) != Some(version.id())
        {
            return Err(fault!(Transient, "the reply may have been cut short"));
        }
        Ok((version, payload))
    }

    /// Asks whether the server still has this version, at the cost of no more than a byte.
    pub fn is_current(&self, version: &ObjectVersion) -> Result<bool> {
        if version.validators.is_empty() {
            return Ok(false);
        }
        self.run(|client| {
            if version.mode != FetchMode::Ranges {
                return match self.send(client, &HttpRequest::Head) {
                    Ok(reply) => Ok(version.matches(&reply, reply.length())),
                    // Not every server allows HEAD. The request that follows tells what is wrong.
                    Err(fault) if fault.is_final() => Ok(false),
                    Err(fault) => Err(fault),
                };
            }
            let mut reply = self.send(client, &HttpRequest::GetRange(0..1))?;
            let size = match reply.status() {
                StatusCode::PARTIAL_CONTENT => Some(content_range(&reply, &(0..1))?.file_size),
                StatusCode::OK => reply.length(),
                _ => return Ok(false),
            };
            reply.drain();
            Ok(version.matches(&reply, size))
        })
    }

    /// One block of a version that is fetched in ranges, or all of the file if the server sends
    /// that. `bytes` is as much of the block as has come already.
    pub fn block(
        &self,
        version: &ObjectVersion,
        number: u64,
        mut bytes: Vec<u8>,
    ) -> Result<Payload> {
        let block = block_range(number, version.size);
        let mut parts = 0;
        while block.start + (bytes.len() as u64) < block.end {
            let rest = block.start + bytes.len() as u64..block.end;
            parts += 1;
            let part = self.run(|client| match parts <= limits::MAX_PARTS {
                true => self.try_part(client, version, &rest),
                false => {
                    Err(fault!(Permanent, "the server sends the file in parts that are too small"))
                }
            });
            match part? {
                Payload::Block(part) if bytes.is_empty() => bytes = part,
                Payload::Block(part) => bytes.extend(part),
                copy => return Ok(copy),
            }
        }
        Ok(Payload::Block(bytes))
    }

    /// The start of `range`, or a copy of the file.
    fn try_part(
        &self,
        client: &Client,
        version: &ObjectVersion,
        range: &Range<u64>,
    ) -> AttemptResult<Payload> {
        let mut reply = self.send(client, &HttpRequest::GetRange(range.clone()))?;
        let part = match reply.status() {
            StatusCode::PARTIAL_CONTENT => Some(content_range(&reply, range)?),
            StatusCode::OK => None,
            _ => return Err(changed().into()),
        };
        if !version.matches(&reply, part.as_ref().map(|part| part.file_size).or(reply.length())) {
            return Err(if reply.is_web_page() { web_page() } else { changed().into() });
        }
        if let Some(part) = part {
            return reply.read_exact(part.length).map(Payload::Block);
        }
        match read_whole(&mut reply)? {
            (whole, _) if whole.size != version.size => {
                Err(fault!(Transient, "the reply was cut short"))
            }
            (_, Payload::Block(mut all)) => Ok(Payload::Block(all.split_off(range.start as usize))),
            (_, copy) => Ok(copy),
        }
    }

    fn run<T>(&self, attempt: impl FnMut(&Client) -> AttemptResult<T>) -> Result<T> {
        self.retrier.run(&self.site.address(self.path), attempt)
    }

    fn send(&self, client: &Client, request: &HttpRequest) -> AttemptResult<HttpReply> {
        let reply = self.site.request_file(client, self.path, request)?;
        // Apache can be set up to call a .gz file's own compression an encoding.
        let is_gz = self.path.extension().is_some_and(|end| end.eq_ignore_ascii_case("gz"));
        match reply.encoding() {
            Some("gzip" | "x-gzip") if is_gz => Ok(reply),
            Some(encoding) => {
                Err(fault!(Permanent, "the file came as {encoding}, which was not asked for"))
            }
            None => Ok(reply),
        }
    }

    fn try_start(&self, client: &Client) -> AttemptResult<FirstReply> {
        let mut reply = self.send(client, &HttpRequest::GetRange(0..BLOCK))?;
        match reply.status() {
            StatusCode::PARTIAL_CONTENT => {}
            // The file is empty, if the server is right. Asking for all of it tells.
            StatusCode::RANGE_NOT_SATISFIABLE => return Ok(FirstReply::NoValidators),
            _ => {
                let (version, payload) = self.accept_whole(&mut reply)?;
                return Ok(FirstReply::Versioned(version, payload));
            }
        }
        let ContentRange { length, file_size: size } = content_range(&reply, &(0..BLOCK))?;
        let validators = Validators::of(&reply);
        if length < size && validators.is_empty() {
            return Ok(FirstReply::NoValidators);
        }
        if let Some(wait) = time_until_date_is_safe(&reply, size).filter(|_| length < size) {
            return Ok(FirstReply::TooRecent(wait));
        }
        let block = reply.read_exact(length)?;
        refuse_web_page(&reply, &block)?;
        let version = match length == size {
            true => whole_version(&reply, size, xxh3_128(&block)),
            false => ObjectVersion {
                size,
                modified: modified_of(&reply),
                validators,
                mode: FetchMode::Ranges,
            },
        };
        Ok(FirstReply::Versioned(version, Payload::Block(block)))
    }
}

fn read_whole(reply: &mut HttpReply) -> AttemptResult<(ObjectVersion, Payload)> {
    if reply.status() != StatusCode::OK {
        return Err(reply.fault());
    }
    let too_big = || {
        let max = limits::MAX_DOWNLOAD_BYTES >> 30;
        fault!(
            Permanent,
            "the server sends the file only whole, and it is over the limit of {max} GiB"
        )
    };
    if reply.length().is_some_and(|length| length > limits::MAX_DOWNLOAD_BYTES) {
        return Err(too_big());
    }
    let may_be_page = may_be_web_page(reply);
    let (mut payload, mut hasher, mut size) = (Payload::Block(Vec::new()), Xxh3::new(), 0);
    reply.stream(|piece| {
        if size == 0 && may_be_page && is_markup(piece) {
            return Err(web_page());
        }
        size += piece.len() as u64;
        if size > limits::MAX_DOWNLOAD_BYTES {
            return Err(too_big());
        }
        hasher.update(piece);
        payload
            .append(piece)
            .map_err(|cause| fault!(Permanent, "cannot keep the download: {cause}"))
    })?;
    if let Payload::Block(block) = &payload {
        refuse_web_page(reply, block)?;
    }
    Ok((whole_version(reply, size, hasher.digest128()), payload))
}

impl Payload {
    fn append(&mut self, piece: &[u8]) -> Result<()> {
        match self {
            Self::Copy(file) => file.write_all(piece)?,
            Self::Block(block) if (block.len() + piece.len()) as u64 <= BLOCK => {
                block.extend(piece)
            }
            Self::Block(block) => {
                let mut file = temporary_file()?;
                file.write_all(block)?;
                file.write_all(piece)?;
                *self = Self::Copy(Arc::new(file));
            }
        }
        Ok(())
    }
}

/// Validators are kept only if they can later show that these very bytes are still the file's.
fn whole_version(reply: &HttpReply, size: u64, hash: u128) -> ObjectVersion {
    let are_reliable = reply.is_delimited() && time_until_date_is_safe(reply, size).is_none();
    let validators = if are_reliable { Validators::of(reply) } else { Validators::default() };
    ObjectVersion {
        size,
        modified: modified_of(reply),
        validators,
        mode: FetchMode::Whole { hash },
    }
}

/// A login page must not be kept as the file, nor be taken for a damaged CDF.
fn refuse_web_page(reply: &HttpReply, start: &[u8]) -> AttemptResult<()> {
    if may_be_web_page(reply) && is_markup(start) { Err(web_page()) } else { Ok(()) }
}

fn may_be_web_page(reply: &HttpReply) -> bool {
    reply.is_web_page() || Validators::of(reply).is_empty()
}

/// Text, or nothing, that comes as a web page or without validators.
fn is_message(reply: &HttpReply, body: &[u8]) -> bool {
    let is_text = body.iter().all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace());
    may_be_web_page(reply) && is_text && !(body.is_empty() && reply.is_delimited())
}

fn is_markup(start: &[u8]) -> bool {
    let text = start.strip_prefix("\u{feff}".as_bytes()).unwrap_or(start).trim_ascii_start();
    text.starts_with(b"<") && text.iter().take(16).all(u8::is_ascii)
}

fn web_page() -> Fault {
    fault!(Permanent, "the server sent a web page, perhaps for a login, instead of the file")
}
