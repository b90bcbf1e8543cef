//! The user's choices for sources that are URLs.
//!
//! Proxies, logins and keys are not among them. They come from the environment, where curl and
//! Amazon's tools have taught users to put them.

use std::path::PathBuf;
use std::time::Duration;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RemoteSettings {
    /// `None` for `$XDG_CACHE_HOME/cdffs`.
    pub cache_directory: Option<PathBuf>,
    pub disk_cache_size: u64,
    /// How long a listing or a file is trusted.
    pub refresh: Duration,
    pub offline: bool,
    /// For each server. `None` leaves it to the kind of server.
    pub connections: Option<usize>,
    pub requester_pays: bool,
}

impl RemoteSettings {
    pub const MAX_CONNECTIONS: usize = super::limits::MAX_CONNECTIONS;
}

impl Default for RemoteSettings {
    fn default() -> Self {
        Self {
            cache_directory: None,
            disk_cache_size: 10 << 30,
            refresh: Duration::from_secs(600),
            offline: false,
            connections: None,
            requester_pays: false,
        }
    }
}

/// An environment variable, unless it is blank.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}
