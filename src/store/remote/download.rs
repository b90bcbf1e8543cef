//! The requests for one file, and the checks on their replies.

use std::fs::File;
use std::io::Write;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use ureq::http::StatusCode;
use xxhash_rust::xxh3::{Xxh3, xxh3_128};

use super::client::{Client, Request};
use super::fault::{Attempt, Fault, refusal};
use super::key::CacheKey;
use super::limits;
use super::reply::Reply;
use super::server::Server;
use super::site::Site;
use super::version::{
    ContentRange, Fetched, Validators, Version, content_range, modified_of, time_to_settle,
};
use crate::base::bytes::temporary_file;
use crate::base::{Error, Result, error};
use crate::store::cdf_name::is_cdf_name;
use crate::store::interface::{BLOCK, block_range};

pub struct Download<'a> {
    pub site: &'a dyn Site,
    pub server: &'a Server,
    pub path: &'a Path,
}

/// The bytes that came with a reply.
pub enum Received {
    Block(Vec<u8>),
    /// All of a file that is bigger than a block, in an unlinked file.
    Copy(Arc<File>),
}

/// What the request for a file's first block shows.
enum Start {
    Known(Version, Received),
    /// Parts could not be tied to this version until after this time.
    Unsettled(Duration),
    /// They never could.
    Unnamed,
}

pub fn changed() -> Error {
    error!(Stale, "the file has changed on the server; open it again")
}

impl Download<'_> {
    /// The file's version as it is now, and at least its first block.
    pub fn start(&self) -> Result<(Version, Received)> {
        let mut doubted = None;
        let mut start = self.ask(|client| self.try_start(client, &mut doubted))?;
        if let Start::Unsettled(wait) = start {
            std::thread::sleep(wait);
            start = self.ask(|client| self.try_start(client, &mut doubted))?;
        }
        match start {
            Start::Known(version, Received::Block(start))
                if version.fetched == Fetched::InParts =>
            {
                let received = self.block(&version, 0, start)?;
                Ok((version, received))
            }
            Start::Known(version, received) => Ok((version, received)),
            Start::Unsettled(_) | Start::Unnamed => self.whole(),
        }
    }

    pub fn whole(&self) -> Result<(Version, Received)> {
        let mut doubted = None;
        self.ask(|client| self.accept_whole(&mut self.send(client, &Request::Get)?, &mut doubted))
    }

    /// A body that ends with its connection counts once it has come twice. `doubted` is the last.
    fn accept_whole(
        &self,
        reply: &mut Reply,
        doubted: &mut Option<CacheKey>,
    ) -> Attempt<(Version, Received)> {
        let (version, received) = read_whole(reply)?;
        if let Some(range) = reply.header("content-range").filter(|_| version.size > 0)
            && content_range(reply, &(0..u64::MAX))?.file_size != version.size
        {
            return Err(refusal!("the server sent only the Content-Range {range:?} of the file"));
        }
        let is_cdf = self.path.file_name().is_some_and(is_cdf_name);
        if is_cdf && matches!(&received, Received::Block(block) if is_message(reply, block)) {
            return Err(refusal!("the server sent a message instead of the file"));
        }
        if !reply.marks_its_end() && doubted.replace(version.id()) != Some(version.id()) {
            return Err(Fault::Passing("the reply may have been cut short".into()));
        }
        Ok((version, received))
    }

    /// Asks whether the server still has this version, at the cost of no more than a byte.
    pub fn is_current(&self, version: &Version) -> Result<bool> {
        if version.validators.is_empty() {
            return Ok(false);
        }
        self.ask(|client| {
            if version.fetched != Fetched::InParts {
                return match self.send(client, &Request::Head) {
                    Ok(reply) => Ok(version.matches(&reply, reply.length())),
                    // Not every server allows HEAD. The request that follows tells what is wrong.
                    Err(Fault::Lasting(_) | Fault::Denied(_)) => Ok(false),
                    Err(fault) => Err(fault),
                };
            }
            let mut reply = self.send(client, &Request::GetRange(0..1))?;
            let size = match reply.status() {
                StatusCode::PARTIAL_CONTENT => Some(content_range(&reply, &(0..1))?.file_size),
                StatusCode::OK => reply.length(),
                _ => return Ok(false),
            };
            reply.short_body();
            Ok(version.matches(&reply, size))
        })
    }

    /// One block of a version that is fetched in parts, or all of the file if the server sends
    /// that. `bytes` is as much of the block as has come already.
    pub fn block(&self, version: &Version, number: u64, mut bytes: Vec<u8>) -> Result<Received> {
        let (mut rest, mut parts) = (block_range(number, version.size), 0);
        rest.start += bytes.len() as u64;
        while !rest.is_empty() {
            parts += 1;
            let whole = self.ask(|client| {
                if parts > limits::PARTS {
                    return Err(refusal!("the server sends the file in parts that are too small"));
                }
                self.try_part(client, version, &mut rest, &mut bytes)
            })?;
            if let Some(whole) = whole {
                return Ok(whole);
            }
        }
        Ok(Received::Block(bytes))
    }

    /// Moves the start of `rest` into `bytes`, or returns the whole file.
    fn try_part(
        &self,
        client: &Client,
        version: &Version,
        rest: &mut Range<u64>,
        bytes: &mut Vec<u8>,
    ) -> Attempt<Option<Received>> {
        let mut reply = self.send(client, &Request::GetRange(rest.clone()))?;
        let part = match reply.status() {
            StatusCode::PARTIAL_CONTENT => Some(content_range(&reply, rest)?),
            StatusCode::OK => None,
            _ => return Err(changed().into()),
        };
        if !version.matches(&reply, part.as_ref().map(|part| part.file_size).or(reply.length())) {
            return Err(if reply.is_web_page() { web_page() } else { changed().into() });
        }
        if let Some(part) = part {
            let part = reply.exactly(part.length)?;
            rest.start += part.len() as u64;
            if bytes.is_empty() {
                *bytes = part
            } else {
                bytes.extend(part)
            }
            return Ok(None);
        }
        let (whole, received) = read_whole(&mut reply)?;
        if whole.size != version.size {
            return Err(Fault::Passing("the reply was cut short".into()));
        }
        Ok(Some(received))
    }

    fn ask<T>(&self, attempt: impl FnMut(&Client) -> Attempt<T>) -> Result<T> {
        self.server.ask(&self.site.address(self.path), attempt)
    }

    fn send(&self, client: &Client, request: &Request) -> Attempt<Reply> {
        let reply = self.site.request_file(client, self.path, request)?;
        // Apache can be set up to call a .gz file's own compression an encoding.
        let is_gz = self.path.extension().is_some_and(|end| end.eq_ignore_ascii_case("gz"));
        match reply.encoding() {
            Some("gzip" | "x-gzip") if is_gz => Ok(reply),
            Some(encoding) => Err(refusal!("the file came as {encoding}, which was not asked for")),
            None => Ok(reply),
        }
    }

    fn try_start(&self, client: &Client, doubted: &mut Option<CacheKey>) -> Attempt<Start> {
        let mut reply = self.send(client, &Request::GetRange(0..BLOCK))?;
        match reply.status() {
            StatusCode::PARTIAL_CONTENT => {}
            // The file is empty, if the server is right. Asking for all of it tells.
            StatusCode::RANGE_NOT_SATISFIABLE => return Ok(Start::Unnamed),
            _ => {
                let (version, received) = self.accept_whole(&mut reply, doubted)?;
                return Ok(Start::Known(version, received));
            }
        }
        let ContentRange { length, file_size: size } = content_range(&reply, &(0..BLOCK))?;
        let validators = Validators::of(&reply);
        if length < size && validators.is_empty() {
            return Ok(Start::Unnamed);
        }
        if let Some(wait) = time_to_settle(&reply, size).filter(|_| length < size) {
            return Ok(Start::Unsettled(wait));
        }
        let block = reply.exactly(length)?;
        refuse_web_page(&reply, &block)?;
        let version = match length == size {
            true => whole_version(&reply, size, xxh3_128(&block)),
            false => Version {
                size,
                modified: modified_of(&reply),
                validators,
                fetched: Fetched::InParts,
            },
        };
        Ok(Start::Known(version, Received::Block(block)))
    }
}

fn read_whole(reply: &mut Reply) -> Attempt<(Version, Received)> {
    if reply.status() != StatusCode::OK {
        return Err(reply.fault());
    }
    let too_big = || {
        let most = limits::DOWNLOAD_BYTES >> 30;
        refusal!("the server sends the file only whole, and it is over the limit of {most} GiB")
    };
    if reply.length().is_some_and(|length| length > limits::DOWNLOAD_BYTES) {
        return Err(too_big());
    }
    let may_be_page = may_be_web_page(reply);
    let (mut received, mut hasher, mut size) = (Received::Block(Vec::new()), Xxh3::new(), 0);
    reply.stream(|piece| {
        if size == 0 && may_be_page && is_markup(piece) {
            return Err(web_page());
        }
        size += piece.len() as u64;
        if size > limits::DOWNLOAD_BYTES {
            return Err(too_big());
        }
        hasher.update(piece);
        received.append(piece).map_err(|cause| refusal!("cannot keep the download: {cause}"))
    })?;
    if let Received::Block(block) = &received {
        refuse_web_page(reply, block)?;
    }
    Ok((whole_version(reply, size, hasher.digest128()), received))
}

impl Received {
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
fn whole_version(reply: &Reply, size: u64, hash: u128) -> Version {
    let can_vouch = reply.marks_its_end() && time_to_settle(reply, size).is_none();
    let validators = if can_vouch { Validators::of(reply) } else { Validators::default() };
    Version { size, modified: modified_of(reply), validators, fetched: Fetched::Whole { hash } }
}

/// A login page must not be kept as the file, nor be taken for a damaged CDF.
fn refuse_web_page(reply: &Reply, start: &[u8]) -> Attempt<()> {
    if may_be_web_page(reply) && is_markup(start) { Err(web_page()) } else { Ok(()) }
}

fn may_be_web_page(reply: &Reply) -> bool {
    reply.is_web_page() || Validators::of(reply).is_empty()
}

/// Text, or nothing, from a server that does not vouch for it as a file.
fn is_message(reply: &Reply, body: &[u8]) -> bool {
    let is_text = body.iter().all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace());
    may_be_web_page(reply) && is_text && !(body.is_empty() && reply.marks_its_end())
}

fn is_markup(start: &[u8]) -> bool {
    let text = start.strip_prefix("\u{feff}".as_bytes()).unwrap_or(start).trim_ascii_start();
    text.starts_with(b"<") && text.iter().take(16).all(u8::is_ascii)
}

fn web_page() -> Fault {
    refusal!("the server sent a web page, perhaps for a login, instead of the file")
}
