//! The flags of every command that takes a URL, and their words for `-o`.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueHint};

use crate::cache::Cache;
use crate::store::{Locator, RemoteSettings};
use std::sync::Arc;

const MAX_CONNECTIONS: usize = RemoteSettings::MAX_CONNECTIONS;

#[derive(Args, Clone)]
#[command(next_help_heading = "For a source that is a URL")]
pub struct RemoteFlags {
    /// Where fetched bytes are kept [default: $XDG_CACHE_HOME/cdffs]
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    cache_dir: Option<PathBuf>,
    /// The most that they may take there; 0 keeps nothing
    #[arg(long, value_name = "SIZE", default_value = "10G", value_parser = parse_budget)]
    disk_cache_size: u64,
    /// How long a listing or a file is trusted before the server is asked again
    #[arg(long, value_name = "TIME", default_value = "10m", value_parser = parse_time)]
    refresh: Duration,
    /// Ask nothing; what is not in the cache is an error
    #[arg(long)]
    offline: bool,
    /// The most requests in flight to one server [default: 4, or 8 for S3]
    #[arg(long, value_name = "N", value_parser = parse_count::<MAX_CONNECTIONS>)]
    connections: Option<usize>,
    /// Accept the charges of an S3 bucket that bills its readers
    #[arg(long)]
    requester_pays: bool,
}

impl RemoteFlags {
    pub fn locator(&self, cache: &Arc<Cache>) -> Locator {
        let settings = RemoteSettings {
            cache_directory: self.cache_dir.clone(),
            disk_cache_size: self.disk_cache_size,
            refresh: self.refresh,
            offline: self.offline,
            connections: self.connections,
            requester_pays: self.requester_pays,
        };
        Locator::new(settings, cache)
    }

    /// Takes a word of `-o`, and says whether it is known.
    #[cfg(feature = "mount")]
    pub fn apply(&mut self, key: &str, value: Option<&str>) -> Result<bool, String> {
        match (key, value) {
            ("cache_dir", Some(directory)) => self.cache_dir = Some(directory.into()),
            ("disk_cache_size", Some(size)) => self.disk_cache_size = parse_budget(size)?,
            ("refresh", Some(time)) => self.refresh = parse_time(time)?,
            ("offline", None) => self.offline = true,
            ("connections", Some(count)) => {
                self.connections = Some(parse_count::<MAX_CONNECTIONS>(count)?)
            }
            ("requester_pays", None) => self.requester_pays = true,
            _ => return Ok(false),
        }
        Ok(true)
    }
}

fn parse_budget(text: &str) -> Result<u64, String> {
    let bytes = parse_size::Config::new().with_binary().parse_size(text.trim());
    bytes.map_err(|_| "expected a size such as 500M or 10G, or 0".into())
}

/// A bare number counts seconds.
fn parse_time(text: &str) -> Result<Duration, String> {
    let time = text.parse().map(Duration::from_secs).or_else(|_| humantime::parse_duration(text));
    time.map_err(|_| "expected a time such as 30s, 10m, 2h or 7d".into())
}

pub fn parse_count<const MAX: usize>(text: &str) -> Result<usize, String> {
    let count = text.parse().ok().filter(|count| (1..=MAX).contains(count));
    count.ok_or_else(|| format!("expected 1 to {MAX}"))
}
