//! Names and passwords for web servers, from the source's URL or `~/.netrc`, and who may see them.
//!
//! The first request carries a Basic login unasked, as with curl, since some servers answer 403 or
//! a login page and never a challenge.

use std::collections::HashMap;

use http_auth::{PasswordClient, PasswordParams};
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use ureq::http::{HeaderMap, HeaderValue, StatusCode};
use url::{Position, Url};

use super::client::{Client, HttpRequest, without_login};
use super::fault::{AttemptResult, fault};
use super::netrc::{self, Login};
use super::reply::HttpReply;

/// For one request. A nonce can go stale again while other requests use it.
const MAX_CHALLENGES: usize = 3;

pub struct Logins {
    /// The source, without its login.
    home: Url,
    for_home: Option<Login>,
    /// A redirect to one of these gets that host's own login.
    other_hosts: HashMap<String, Login>,
    /// Each host's last, so that only the first request is made twice.
    challenges: Mutex<HashMap<String, PasswordClient>>,
}

impl Logins {
    pub fn new(source: &Url, netrc: &str) -> Self {
        let mut machines = netrc::parse(netrc);
        let default = machines.remove(netrc::DEFAULT);
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let user = decode(source.username());
        let stored = machines.remove(source.host_str().unwrap_or_default()).or(default);
        let for_home = match source.password() {
            Some(password) => Some(Login { user, password: decode(password) }),
            None if user.is_empty() => stored,
            None => {
                let stored = stored.filter(|stored| stored.user == user);
                Some(stored.unwrap_or(Login { user, password: String::new() }))
            }
        };
        let home = without_login(source.clone());
        Self { home, for_home, other_hosts: machines, challenges: Mutex::default() }
    }

    /// Sends a request with the login for its URL, if there is one, as the server wants it.
    pub fn send(
        &self,
        client: &Client,
        request: &HttpRequest,
        url: Url,
    ) -> AttemptResult<HttpReply> {
        let Some(login) = self.for_url(&url) else {
            return client.send(request, url, HeaderMap::new());
        };
        let host = url.host_str().unwrap_or_default();
        let headers = authorization(login, self.challenges.lock().get_mut(host), request, &url)?;
        let was_digest = headers.values().any(|value| value.as_bytes().starts_with(b"Digest"));
        let mut reply = client.send(request, url.clone(), headers)?;
        for answered in 0..MAX_CHALLENGES {
            let is_new = |challenge: &PasswordClient| match challenge {
                PasswordClient::Digest(digest) => answered == 0 || digest.stale(),
                _ => answered == 0 && was_digest,
            };
            let offers = reply.response.headers().get_all("www-authenticate");
            let challenge = PasswordClient::try_from(offers).ok().filter(is_new);
            let (StatusCode::UNAUTHORIZED, Some(mut challenge)) = (reply.status(), challenge)
            else {
                break;
            };
            reply.drain();
            let headers = authorization(login, Some(&mut challenge), request, &url)?;
            reply = client.send(request, url.clone(), headers)?;
            self.challenges.lock().insert(host.into(), challenge);
        }
        Ok(reply)
    }

    pub fn for_url(&self, url: &Url) -> Option<&Login> {
        if is_downgrade(&self.home, url) {
            return None;
        }
        if is_same_server(&self.home, url) {
            return self.for_home.as_ref();
        }
        self.other_hosts.get(url.host_str()?)
    }

    pub fn has_any(&self) -> bool {
        self.for_home.is_some() || !self.other_hosts.is_empty()
    }
}

/// The same host, and either the same port or the usual ones of HTTP and HTTPS.
pub fn is_same_server(a: &Url, b: &Url) -> bool {
    a.host() == b.host() && a.port() == b.port()
}

pub fn is_downgrade(from: &Url, to: &Url) -> bool {
    from.scheme() == "https" && to.scheme() != "https"
}

/// Without a challenge to answer, it is a Basic login.
fn authorization(
    login: &Login,
    challenge: Option<&mut PasswordClient>,
    request: &HttpRequest,
    url: &Url,
) -> AttemptResult<HeaderMap> {
    let answer = match challenge {
        None => Ok(http_auth::basic::encode_credentials(&login.user, &login.password)),
        Some(challenge) => challenge.respond(&PasswordParams {
            username: &login.user,
            password: &login.password,
            uri: &url[Position::BeforePath..],
            method: request.method().as_str(),
            body: Some(&[]),
        }),
    };
    let value = answer.ok().and_then(|answer| HeaderValue::try_from(answer).ok());
    let value =
        value.ok_or_else(|| fault!(Permanent, "the server's challenge cannot be answered"))?;
    Ok(HeaderMap::from_iter([(ureq::http::header::AUTHORIZATION, value)]))
}
