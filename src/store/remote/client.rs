//! Sends requests, directly or through the proxy that curl would use.
//!
//! Redirects are followed here and not by ureq, since each step needs its own credentials: another
//! host's entry in `~/.netrc`, a digest of the new path, or a query without our token.

use std::net::IpAddr;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use ipnet::IpNet;
use ureq::config::Config;
use ureq::http::{self, HeaderMap, Method, Uri};
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::unversioned::resolver::{DefaultResolver, ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::{DefaultConnector, NextTimeout};
use ureq::{Agent, Proxy};
use url::Url;

use super::fault::{AttemptResult, fault};
use super::reply::HttpReply;
use super::settings::variable;
use super::{limits, traffic};
use crate::base::{Result, error};

pub enum HttpRequest {
    Head,
    Get,
    GetRange(Range<u64>),
}

impl HttpRequest {
    pub fn method(&self) -> Method {
        if matches!(self, Self::Head) { Method::HEAD } else { Method::GET }
    }
}

/// Each agent keeps its own connections alive, and shares them with its clones.
#[derive(Clone, Debug)]
pub struct Client {
    direct: Agent,
    for_http: Agent,
    for_https: Agent,
    /// The hosts that are reached without a proxy.
    no_proxy: String,
    /// Whether the user accepts the charges of buckets that bill their readers.
    pub requester_pays: bool,
}

impl Client {
    pub fn new(requester_pays: bool) -> Result<Self> {
        let tls = trusted_authorities()?;
        let agent = |proxy: Option<Proxy>| {
            let config = Agent::config_builder()
                .proxy(proxy)
                .tls_config(tls.clone())
                .user_agent(concat!("cdffs/", env!("CARGO_PKG_VERSION")))
                .accept_encoding("identity")
                .http_status_as_error(false)
                .max_redirects(0)
                .max_idle_connections(2 * limits::MAX_CONNECTIONS)
                .max_idle_connections_per_host(limits::MAX_CONNECTIONS)
                .timeout_resolve(Some(limits::CONNECT_TIMEOUT))
                .timeout_connect(Some(limits::CONNECT_TIMEOUT))
                .timeout_send_request(Some(limits::READ_TIMEOUT))
                .timeout_recv_response(Some(limits::READ_TIMEOUT))
                .timeout_per_read(Some(limits::READ_TIMEOUT))
                .build();
            Agent::with_parts(config, DefaultConnector::new(), HostResolver)
        };
        // Like curl, this ignores HTTP_PROXY, which a client of a CGI program can set.
        let for_http = proxy_in(&["http_proxy", "all_proxy", "ALL_PROXY"])?;
        let for_https = proxy_in(&["https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"])?;
        Ok(Self {
            direct: agent(None),
            for_http: agent(for_http),
            for_https: agent(for_https),
            no_proxy: variable("no_proxy").or_else(|| variable("NO_PROXY")).unwrap_or_default(),
            requester_pays,
        })
    }

    pub fn agent_for(&self, uri: &Uri) -> &Agent {
        match uri.scheme_str() {
            _ if bypasses_proxy(uri.host().unwrap_or_default(), &self.no_proxy) => &self.direct,
            Some("https") => &self.for_https,
            _ => &self.for_http,
        }
    }

    /// Makes one request, and follows no redirect.
    pub fn send(
        &self,
        request: &HttpRequest,
        url: Url,
        headers: HeaderMap,
    ) -> AttemptResult<HttpReply> {
        let mut builder = http::Request::builder().method(request.method()).uri(url.as_str());
        if let HttpRequest::GetRange(range) = request {
            builder = builder.header("range", format!("bytes={}-{}", range.start, range.end - 1));
        }
        let mut built = builder.body(()).map_err(ureq::Error::from)?;
        built.headers_mut().extend(headers);
        traffic::REQUESTS.fetch_add(1, Relaxed);
        Ok(HttpReply { url, response: self.agent_for(built.uri()).run(built)? })
    }
}

/// The reply at the end of any redirects, whatever its status. `send` makes each request.
pub fn follow_redirects(
    mut reply: HttpReply,
    send: impl Fn(Url) -> AttemptResult<HttpReply>,
) -> AttemptResult<HttpReply> {
    let (start, mut followed) = (Instant::now(), 0);
    while matches!(reply.status().as_u16(), 301..=303 | 307 | 308)
        && let Some(location) = reply.header("location")
    {
        let next = reply.url.join(location).ok();
        let Some(next) = next.filter(|next| matches!(next.scheme(), "http" | "https")) else {
            return Err(fault!(Permanent, "it redirects to something that is no HTTP URL"));
        };
        if followed == limits::MAX_REDIRECTS {
            return Err(fault!(Permanent, "it redirects more than {followed} times"));
        }
        reply.drain();
        if start.elapsed() >= limits::READ_TIMEOUT {
            return Err(fault!(TimedOut, "timed out following the server's redirects"));
        }
        reply = send(without_login(next))?;
        followed += 1;
    }
    Ok(reply)
}

pub fn without_login(mut url: Url) -> Url {
    // These fail only for a URL that has no host, and so no login.
    let _ = url.set_username("");
    let _ = url.set_password(None);
    url.set_fragment(None);
    url
}

/// The standard library gives a failed look-up no kind, so only here can it be told from a reset.
#[derive(Debug)]
struct HostResolver;

impl Resolver for HostResolver {
    fn resolve(
        &self,
        uri: &Uri,
        config: &Config,
        timeout: NextTimeout,
    ) -> Result<ResolvedSocketAddrs, ureq::Error> {
        DefaultResolver::default().resolve(uri, config, timeout).map_err(|error| match error {
            ureq::Error::Io(_) => ureq::Error::HostNotFound,
            other => other,
        })
    }
}

/// The system's, or those of `SSL_CERT_FILE` and `SSL_CERT_DIR`.
#[cfg(not(target_os = "macos"))]
fn root_certificates() -> Vec<Certificate<'static>> {
    let found = rustls_native_certs::load_native_certs();
    found.certs.iter().map(|der| Certificate::from_der(der).to_owned()).collect()
}

/// Those that the system's curl has, or those of `SSL_CERT_FILE`.
#[cfg(target_os = "macos")]
fn root_certificates() -> Vec<Certificate<'static>> {
    let path = variable("SSL_CERT_FILE").unwrap_or("/etc/ssl/cert.pem".into());
    let pem = std::fs::read(path).unwrap_or_default();
    let certificate_of = |item| match item {
        Ok(ureq::tls::PemItem::Certificate(certificate)) => Some(certificate),
        _ => None,
    };
    ureq::tls::parse_pem(&pem).filter_map(certificate_of).collect()
}

fn trusted_authorities() -> Result<TlsConfig> {
    let roots = root_certificates();
    if let (Some(file), []) = (variable("SSL_CERT_FILE"), &roots[..]) {
        return Err(error!(Invalid, "SSL_CERT_FILE: no certificate can be read from {file}"));
    }
    #[expect(deprecated, reason = "the post-quantum provider is a far bigger C library to build")]
    let provider = rustls::crypto::ring::default_provider();
    Ok(TlsConfig::builder()
        .root_certs(RootCerts::new_with_certs(&roots))
        .unversioned_rustls_crypto_provider(Arc::new(provider))
        .build())
}

/// The proxy in the first of these variables that is set.
fn proxy_in(names: &[&str]) -> Result<Option<Proxy>> {
    let Some((name, value)) = names.iter().find_map(|name| Some((name, variable(name)?))) else {
        return Ok(None);
    };
    Proxy::new(&value).map(Some).map_err(|_| error!(Invalid, "{name} is not the URL of a proxy"))
}

/// Whether a list in the form of `no_proxy` has this host, a domain above it, or its network.
/// ureq's own lists know no networks, and take a bare domain for one host.
pub fn bypasses_proxy(host: &str, list: &str) -> bool {
    let host = host.trim_matches(['[', ']', '.']);
    list.split([',', ' ']).filter(|entry| !entry.is_empty()).any(|entry| {
        let entry = entry.trim_matches(['[', ']', '.']).to_ascii_lowercase();
        match (host.parse::<IpAddr>(), entry.parse::<IpNet>()) {
            _ if entry == "*" => true,
            (Ok(address), Ok(network)) => network.contains(&address),
            (Ok(address), Err(_)) => entry.parse() == Ok(address),
            (Err(_), _) => host == entry || host.ends_with(&format!(".{entry}")),
        }
    })
}
