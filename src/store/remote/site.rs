//! What differs between a web server and a bucket.
//!
//! A file is a GET on both, so a site only addresses and authorizes it. A listing may take many
//! requests, so there the site drives the retries itself.

use std::path::Path;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC};

use super::client::{Client, HttpRequest};
use super::fault::AttemptResult;
use super::key::CacheKey;
use super::listing::RemoteListing;
use super::reply::HttpReply;
use super::retry::Retrier;
use crate::base::Result;

pub const ESCAPED_IN_PATH: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub trait RemoteSite: Send + Sync {
    /// Equal for sites where equal paths mean the same file.
    fn id(&self) -> CacheKey;

    /// Equal for sites that one server answers for.
    fn server_name(&self) -> String;

    fn default_connections(&self) -> usize;

    /// A path's URL, without credentials.
    fn address(&self, path: &Path) -> String;

    fn has_credentials(&self) -> bool;

    /// The reply is one that [`is_answer`].
    fn request_file(
        &self,
        client: &Client,
        path: &Path,
        request: &HttpRequest,
    ) -> AttemptResult<HttpReply>;

    /// `None` if the directory seems to be a page of documents, and has no index.
    fn list(&self, retrier: &Retrier, directory: &Path) -> Result<Option<RemoteListing>>;
}

/// Whether a reply has the bytes, or says that the range is not the file's.
pub fn is_answer(reply: &HttpReply) -> bool {
    matches!(reply.status().as_u16(), 200 | 206 | 416)
}
