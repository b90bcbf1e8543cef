//! A web server with directory indexes.
//!
//! An index has no standard form, and servers send logins and outages with status 200. A page that
//! is wrongly taken for a listing silently shortens a merge, so every doubt is an error.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use percent_encoding::{AsciiSet, percent_encode};
use url::{Position, Url};

use super::client::{Client, HttpRequest, follow_redirects, without_login};
use super::fault::{AttemptResult, FaultKind, fault};
use super::html::{IndexPage, segments};
use super::key::CacheKey;
use super::listing::RemoteListing;
use super::login::{Logins, is_downgrade, is_same_server};
use super::reply::HttpReply;
use super::retry::Retrier;
use super::site::{ESCAPED_IN_PATH, RemoteSite, is_answer};
use super::version::Validators;
use crate::base::Result;

/// These may stand in a URL's path, and the names of views are made of them.
const ESCAPED_IN_ADDRESS: &AsciiSet =
    &ESCAPED_IN_PATH.remove(b'@').remove(b':').remove(b'+').remove(b',').remove(b'=');

pub struct WebSite {
    /// Its query, which may be a token, goes with every request.
    source: Url,
    logins: Logins,
}

impl WebSite {
    pub fn new(source: &Url, netrc: &str) -> Self {
        Self { source: without_login(source.clone()), logins: Logins::new(source, netrc) }
    }

    fn url(&self, path: &Path) -> Url {
        let mut url = self.source.clone();
        url.set_path(&percent_encode(path.as_os_str().as_bytes(), ESCAPED_IN_PATH).to_string());
        url
    }

    /// A server that redirects often repeats the query, which must not carry our token elsewhere.
    fn without_token(&self, mut url: Url) -> Url {
        let is_home = is_same_server(&self.source, &url) && !is_downgrade(&self.source, &url);
        if is_home || self.source.query().is_none() {
            return url;
        }
        let is_ours = |parameter: &str| {
            let mut pairs = url::form_urlencoded::parse(parameter.as_bytes());
            pairs.any(|pair| self.source.query_pairs().any(|ours| ours == pair))
        };
        let parameters = url.query().unwrap_or_default().split('&');
        let query = Vec::from_iter(parameters.filter(|it| !is_ours(it))).join("&");
        url.set_query(Some(&*query).filter(|query| !query.is_empty()));
        url
    }

    /// `unconfirmed` is what the last attempt found on a page without an end.
    fn read_index(
        &self,
        client: &Client,
        directory: &Path,
        address: &str,
        unconfirmed: &mut Option<RemoteListing>,
    ) -> AttemptResult<Option<RemoteListing>> {
        let mut reply = self.request_file(client, directory, &HttpRequest::Get)?;
        let page = IndexPage::parse(&reply.page()?, &reply.url, address)?;
        if !page.has_end && !reply.is_delimited() {
            return Err(fault!(Transient, "the listing was cut short"));
        }
        if is_document(&page, &reply, &self.url(directory)) {
            return Ok(None);
        }
        page.check_is_index()?;
        if !reply.url.path().ends_with('/') {
            let target = &reply.url[..Position::AfterPath];
            return Err(fault!(Permanent, "it redirects to {target}, which is no directory"));
        }
        let last_name = |url: &Url| segments(url).and_then(|mut names| names.pop());
        let is_elsewhere = last_name(&reply.url) != last_name(&self.url(directory));
        if is_elsewhere && !page.listing.has_cdf_or_directory() {
            let target = &reply.url[..Position::AfterPath];
            return Err(fault!(Permanent, "it redirects to {target}, which lists nothing"));
        }
        // A proxy can give half a page a sound end. But HTML may also leave out its end tags.
        if page.has_start && !page.has_end && unconfirmed.as_ref() != Some(&page.listing) {
            *unconfirmed = Some(page.listing);
            return Err(fault!(Transient, "the listing was cut short"));
        }
        Ok(Some(page.listing))
    }
}

/// The ISTP's guidelines let an archive keep a web page where a directory's index would be. To take
/// a page for one is to leave the directory out of merges, so something must speak for it, and
/// nothing against it.
fn is_document(page: &IndexPage, reply: &HttpReply, asked: &Url) -> bool {
    let name = segments(asked).and_then(|mut names| names.pop()).unwrap_or_default();
    let may_be_dated = name.windows(2).any(|pair| pair.iter().all(u8::is_ascii_digit));
    let is_in_place =
        is_same_server(asked, &reply.url) && reply.url.path().starts_with(asked.path());
    let is_static_file = !Validators::of(reply).is_empty();
    let links_to_own_files = page.listing != RemoteListing::default();
    let is_named_so = name.to_ascii_lowercase().starts_with(b"doc");
    let is_likely = is_static_file || links_to_own_files || is_named_so;
    page.may_be_document() && is_in_place && !may_be_dated && is_likely
}

impl RemoteSite for WebSite {
    fn id(&self) -> CacheKey {
        CacheKey::of(&self.source[..Position::BeforePath])
            .with(self.source.query().unwrap_or_default())
    }

    fn server_name(&self) -> String {
        self.source[Position::BeforeHost..Position::AfterPort].into()
    }

    /// NASA asks for five or fewer on its services.
    fn default_connections(&self) -> usize {
        4
    }

    fn address(&self, path: &Path) -> String {
        let path = percent_encode(path.as_os_str().as_bytes(), ESCAPED_IN_ADDRESS);
        format!("{}{path}", &self.source[..Position::BeforePath])
    }

    fn has_credentials(&self) -> bool {
        self.logins.has_any() || self.source.query().is_some()
    }

    fn request_file(
        &self,
        client: &Client,
        path: &Path,
        request: &HttpRequest,
    ) -> AttemptResult<HttpReply> {
        let send = |url| self.logins.send(client, request, self.without_token(url));
        let mut reply = follow_redirects(send(self.url(path))?, send)?;
        if is_answer(&reply) {
            return Ok(reply);
        }
        reply.drain();
        let has_login = self.logins.for_url(&reply.url).is_some() || reply.url.query().is_some();
        let mut fault = reply.fault();
        if fault.kind == FaultKind::Denied && !has_login {
            fault.error.message += " to an anonymous request";
        }
        Err(fault)
    }

    fn list(&self, retrier: &Retrier, directory: &Path) -> Result<Option<RemoteListing>> {
        let with_slash = directory.join("");
        let address = self.address(&with_slash);
        let mut unconfirmed = None;
        retrier.run(&address, |client| {
            self.read_index(client, &with_slash, &address, &mut unconfirmed)
        })
    }
}
