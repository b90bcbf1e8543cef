//! The way to a host: directly or through the proxy that curl would use, and whom TLS trusts.

use std::net::IpAddr;
use std::sync::Arc;

use ipnet::IpNet;
use ureq::http::{Method, Request, Response};
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::{Agent, Body, Proxy};
use url::Url;

use super::fault::Attempt;
use super::limits;
use super::settings::variable;
use crate::base::{Result, error};

pub type Headers = Vec<(&'static str, String)>;

/// Each agent keeps its own connections alive.
pub struct Routes {
    direct: Agent,
    for_http: Agent,
    for_https: Agent,
    /// The hosts that are reached without a proxy.
    no_proxy: String,
}

impl Routes {
    pub fn from_environment(connections: usize) -> Result<Self> {
        let tls = trusted_authorities()?;
        let agent = |proxy: Option<Proxy>| {
            Agent::config_builder()
                .proxy(proxy)
                .tls_config(tls.clone())
                .user_agent(concat!("cdffs/", env!("CARGO_PKG_VERSION")))
                .accept_encoding("identity")
                .http_status_as_error(false)
                .max_redirects(0)
                .max_idle_connections(2 * connections)
                .max_idle_connections_per_host(connections)
                .timeout_resolve(Some(limits::CONNECT_TIME))
                .timeout_connect(Some(limits::CONNECT_TIME))
                .timeout_send_request(Some(limits::SILENCE))
                .timeout_recv_response(Some(limits::SILENCE))
                .timeout_per_read(Some(limits::SILENCE))
                .build()
                .new_agent()
        };
        // Like curl, this ignores HTTP_PROXY, which a client of a CGI program can set.
        let for_http = proxy_in(&["http_proxy", "all_proxy", "ALL_PROXY"])?;
        let for_https = proxy_in(&["https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"])?;
        Ok(Self {
            direct: agent(None),
            for_http: agent(for_http),
            for_https: agent(for_https),
            no_proxy: variable("no_proxy").or_else(|| variable("NO_PROXY")).unwrap_or_default(),
        })
    }

    /// Makes one request, and follows no redirect.
    pub fn send(&self, method: &Method, url: &Url, headers: &Headers) -> Attempt<Response<Body>> {
        let mut request = Request::builder().method(method).uri(url.as_str());
        for (name, value) in headers {
            request = request.header(*name, value);
        }
        let agent = match url.scheme() {
            _ if is_listed(url.host_str().unwrap_or_default(), &self.no_proxy) => &self.direct,
            "https" => &self.for_https,
            _ => &self.for_http,
        };
        Ok(agent.run(request.body(()).map_err(ureq::Error::from)?)?)
    }
}

/// The system's, or those of `SSL_CERT_FILE` and `SSL_CERT_DIR`.
fn trusted_authorities() -> Result<TlsConfig> {
    let found = rustls_native_certs::load_native_certs();
    if let (Some(file), []) = (variable("SSL_CERT_FILE"), &found.certs[..]) {
        return Err(error!(Invalid, "SSL_CERT_FILE: no certificate can be read from {file}"));
    }
    let roots: Vec<_> =
        found.certs.iter().map(|der| Certificate::from_der(der).to_owned()).collect();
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
pub fn is_listed(host: &str, list: &str) -> bool {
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
