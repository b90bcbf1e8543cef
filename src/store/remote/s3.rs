//! An S3 bucket, whose directories are the prefixes of its keys.
//!
//! S3 refuses bad keys even where it needs none, and most archives are public. So a request that is
//! refused is made again with keys that are loaded afresh, and then with none.

use std::collections::HashSet;
use std::path::Path;

use parking_lot::Mutex;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqsign_aws_v4::Credential;
use ureq::http::{HeaderMap, HeaderValue};
use url::Url;

use super::client::{Client, HttpRequest, follow_redirects, without_login};
use super::credentials::Credentials;
use super::fault::{AttemptResult, FaultKind};
use super::key::CacheKey;
use super::limits;
use super::listing::RemoteListing;
use super::reply::HttpReply;
use super::retry::Retrier;
use super::s3_xml::{KeyPage, S3Error};
use super::settings::variable;
use super::site::{ESCAPED_IN_PATH, RemoteSite, is_answer};
use crate::base::{Result, ensure, error};
use crate::store::stat::FileKind;

pub struct S3Site {
    name: String,
    /// `None` for Amazon's own.
    endpoint: Option<Url>,
    /// It changes if the server names another.
    region: Mutex<String>,
    credentials: Credentials,
}

impl S3Site {
    pub fn from_environment(name: &str) -> Result<Self> {
        let credentials = Credentials::from_environment();
        let profile = credentials.profile();
        let setting = |variables: [&str; 2], name| {
            let in_profile = || profile.as_ref()?.get(name).map(String::from);
            variables.into_iter().find_map(variable).or_else(in_profile)
        };
        let endpoint = setting(["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"], "endpoint_url");
        let endpoint = endpoint.map(|text| Url::parse(&text).map(without_login)).transpose();
        let endpoint = endpoint.map_err(|cause| error!(Invalid, "AWS_ENDPOINT_URL: {cause}"))?;
        let region = setting(["AWS_REGION", "AWS_DEFAULT_REGION"], "region");
        let region = region.unwrap_or_else(|| "us-east-1".into());
        bucket_url(&region, name, endpoint.as_ref())?;
        Ok(Self { name: name.into(), endpoint, region: region.into(), credentials })
    }

    /// `target` is a URL relative to the bucket's.
    fn send(
        &self,
        client: &Client,
        request: &HttpRequest,
        target: &str,
    ) -> AttemptResult<HttpReply> {
        let send_with = |keys: Option<&Credential>| self.send_with(client, request, target, keys);
        let keys = self.credentials.current(client);
        let mut outcome = send_with(keys.as_ref().as_ref().ok());
        if !is_denied(&outcome) {
            return outcome;
        }
        let new_keys = self.credentials.replace(client, &keys);
        if secrets(&new_keys) != secrets(&keys) {
            outcome = send_with(new_keys.as_ref().as_ref().ok());
        }
        let mut denial = match outcome {
            Err(fault) if fault.kind == FaultKind::Denied => fault,
            _ => return outcome,
        };
        if let Err(why) = &*new_keys {
            denial.error.message += &format!(" to an anonymous request; {why}");
            return Err(denial);
        }
        match send_with(None) {
            Err(fault) if fault.is_final() && !fault.error.is_missing() => Err(denial),
            outcome => outcome.inspect(|_| self.credentials.set_aside()),
        }
    }

    fn send_with(
        &self,
        client: &Client,
        request: &HttpRequest,
        target: &str,
        keys: Option<&Credential>,
    ) -> AttemptResult<HttpReply> {
        let mut may_move = true;
        loop {
            let region = self.region.lock().clone();
            let url = bucket_url(&region, &self.name, self.endpoint.as_ref())?.join(target);
            let url = url.map_err(|cause| error!(Invalid, "the URL is not sound: {cause}"))?;
            let mut headers = HeaderMap::new();
            if client.requester_pays {
                headers.insert("x-amz-request-payer", HeaderValue::from_static("requester"));
            }
            if let Some(keys) = keys {
                headers = self.credentials.sign(keys, &region, request, &url, headers)?;
            }
            let mut reply = client.send(request, url, headers)?;
            // A redirect to another region is not followed, since it needs a new signature.
            if reply.header("x-amz-bucket-region").is_none() {
                reply = follow_redirects(reply, |url| client.send(request, url, HeaderMap::new()))?;
            }
            if is_answer(&reply) {
                return Ok(reply);
            }
            let error = S3Error::parse(&reply.drain());
            let named = reply.header("x-amz-bucket-region");
            let named = named.or_else(|| error.as_ref()?.region.as_deref());
            let Some(named) = named.filter(|named| may_move && *named != region) else {
                return Err(error.map_or_else(|| reply.fault(), |error| error.fault(&reply)));
            };
            bucket_url(named, &self.name, self.endpoint.as_ref())?;
            *self.region.lock() = named.into();
            may_move = false;
        }
    }
}

fn is_denied(outcome: &AttemptResult<HttpReply>) -> bool {
    outcome.as_ref().is_err_and(|fault| fault.kind == FaultKind::Denied)
}

fn secrets(keys: &Result<Credential>) -> Option<(&str, &str, Option<&str>)> {
    let keys = keys.as_ref().ok()?;
    Some((&keys.access_key_id, &keys.secret_access_key, keys.session_token.as_deref()))
}

/// The name and the region become part of a host's name, so they must not lead to another domain.
pub fn bucket_url(region: &str, name: &str, endpoint: Option<&Url>) -> Result<Url> {
    let is_made_of = |text: &str, others: &str| {
        !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || others.contains(c))
    };
    ensure!(is_made_of(region, "-_"), Invalid, "{region:?} is not the name of a region");
    let is_name = is_made_of(name, "-_.") && !name.starts_with('.');
    ensure!(is_name, Invalid, "that is not the name of a bucket");
    let is_http = endpoint.is_none_or(|url| matches!(url.scheme(), "http" | "https"));
    ensure!(is_http, Invalid, "AWS_ENDPOINT_URL must begin with http:// or https://");
    // Amazon's certificate does not cover a name with dots.
    let fits_a_host = !name.contains(|c: char| c.is_ascii_uppercase() || "._".contains(c));
    let domain = if region.starts_with("cn-") { "amazonaws.com.cn" } else { "amazonaws.com" };
    let url = match endpoint {
        Some(endpoint) => endpoint.join(&format!("{name}/")),
        None if fits_a_host => Url::parse(&format!("https://{name}.s3.{region}.{domain}/")),
        None => Url::parse(&format!("https://s3.{region}.{domain}/{name}/")),
    };
    url.map_err(|cause| error!(Invalid, "region {region}: {cause}"))
}

fn key_of(path: &Path) -> Result<&str> {
    let text = path.to_str().ok_or_else(|| error!(NotFound, "a key must be UTF-8"))?;
    Ok(text.trim_start_matches('/'))
}

fn list_query(prefix: &str, token: Option<&str>) -> String {
    let encode = |text| utf8_percent_encode(text, NON_ALPHANUMERIC);
    let from = token.map(|token| format!("&continuation-token={}", encode(token)));
    let (from, prefix) = (from.unwrap_or_default(), encode(prefix));
    format!("?list-type=2&encoding-type=url&delimiter=%2F&prefix={prefix}{from}")
}

impl RemoteSite for S3Site {
    fn id(&self) -> CacheKey {
        CacheKey::of("s3").with(self.endpoint.as_ref().map_or("", Url::as_str)).with(&self.name)
    }

    fn server_name(&self) -> String {
        self.endpoint.as_ref().map_or_else(|| self.name.clone(), Url::to_string)
    }

    fn default_connections(&self) -> usize {
        8
    }

    fn address(&self, path: &Path) -> String {
        format!("s3://{}{}", self.name, path.display())
    }

    fn has_credentials(&self) -> bool {
        self.credentials.are_configured()
    }

    fn request_file(
        &self,
        client: &Client,
        path: &Path,
        request: &HttpRequest,
    ) -> AttemptResult<HttpReply> {
        let target = utf8_percent_encode(key_of(path)?, ESCAPED_IN_PATH);
        self.send(client, request, &target.to_string())
    }

    fn list(&self, retrier: &Retrier, directory: &Path) -> Result<Option<RemoteListing>> {
        let with_slash = directory.join("");
        let (address, prefix) = (self.address(&with_slash), key_of(&with_slash)?);
        let (mut listing, mut exists) = (RemoteListing::default(), prefix.is_empty());
        let (mut query, mut tokens) = (list_query(prefix, None), HashSet::new());
        for _ in 0..limits::MAX_PAGES {
            let page = retrier.run(&address, |client| {
                KeyPage::read(&mut self.send(client, &HttpRequest::Get, &query)?)
            })?;
            for key in page.keys() {
                let Some(name) = key.strip_prefix(prefix.as_bytes()) else {
                    return Err(error!(Io, "the listing has a key from another directory"));
                };
                exists = true;
                match name.strip_suffix(b"/") {
                    // Consoles mark a directory with an empty object of its own name.
                    None if name.is_empty() => {}
                    None => listing.add(&address, name, FileKind::File)?,
                    Some(name) => listing.add(&address, name, FileKind::Directory)?,
                }
            }
            let Some(token) = page.next_token() else {
                ensure!(exists, NotFound, "the bucket has no key that begins with {prefix}");
                return Ok(Some(listing));
            };
            ensure!(
                tokens.insert(CacheKey::of(token)),
                Io,
                "the listing's pages go round in a circle"
            );
            query = list_query(prefix, Some(token));
        }
        Err(error!(Io, "the listing is over the limit of {} pages", limits::MAX_PAGES))
    }
}
