//! From a URL to a store. The stores of one `Network` share its connections and disk cache.
//!
//! The throttles are kept here because a source and its masters often lie on one server.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use url::Url;

use super::client::Client;
use super::disk::DiskCache;
use super::file::SiteFiles;
use super::html::segments;
use super::listing::is_file_name;
use super::netrc::read_netrc;
use super::retry::{RETRY_TIMEOUT, Retrier};
use super::s3::S3Site;
use super::settings::{RemoteSettings, variable};
use super::site::RemoteSite;
use super::store::RemoteStore;
use super::throttle::Throttle;
use super::ttl_cache::TtlCache;
use super::web::WebSite;
use crate::base::{Result, ensure, error};
use crate::cache::Cache;
use crate::store::interface::Store;
use crate::store::real_path;
use crate::store::stat::FileKind;

/// A URL, taken apart.
pub struct RemoteUrl {
    site: Arc<dyn RemoteSite>,
    pub names: Vec<OsString>,
    pub ends_with_slash: bool,
}

impl RemoteUrl {
    /// No error repeats the URL, which may hold a password.
    pub fn parse(given: &OsStr) -> Result<Self> {
        let text = given.to_str().ok_or_else(|| error!(Invalid, "a URL must be UTF-8"))?;
        let (scheme, rest) = text.split_once("://").unwrap_or_default();
        let (site, names, path): (Arc<dyn RemoteSite>, Vec<Vec<u8>>, String) =
            match &*scheme.to_ascii_lowercase() {
                "http" | "https" => {
                    let url = Url::parse(text)
                        .map_err(|cause| error!(Invalid, "the URL is not sound: {cause}"))?;
                    let site = WebSite::new(&url, &read_netrc());
                    (Arc::new(site), segments(&url).unwrap_or_default(), url.path().into())
                }
                // As in Amazon's own tools, a key is taken as it is written.
                "s3" => {
                    let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
                    let names = key.split('/').filter(|name| !name.is_empty()).map(Vec::from);
                    (Arc::new(S3Site::from_environment(bucket)?), names.collect(), key.into())
                }
                _ => return Err(error!(Invalid, "{scheme}:// is not http://, https:// or s3://")),
            };
        if let Some(name) = names.iter().find(|name| !is_file_name(name)) {
            let name = OsStr::from_bytes(name);
            return Err(error!(Invalid, "the URL holds {name:?}, which no file can be named"));
        }
        let ends_with_slash = names.is_empty() || path.ends_with('/');
        Ok(Self {
            site,
            names: names.into_iter().map(OsString::from_vec).collect(),
            ends_with_slash,
        })
    }

    /// The path, within the store, of the first `count` names.
    pub fn path(&self, count: usize) -> PathBuf {
        let mut path = PathBuf::from("/");
        path.extend(&self.names[..count]);
        path
    }

    pub fn address(&self, count: usize) -> String {
        self.site.address(&self.path(count))
    }

    pub fn has_credentials(&self) -> bool {
        self.site.has_credentials()
    }
}

pub struct Network {
    /// `None` when offline.
    client: Option<Client>,
    connections: Option<usize>,
    /// By the server's name.
    throttles: Mutex<HashMap<String, Arc<Throttle>>>,
    cache: TtlCache,
}

impl Network {
    pub fn new(
        settings: &RemoteSettings,
        memory: &Arc<Cache>,
        mount_point: Option<&Path>,
    ) -> Result<Self> {
        let directory = match &settings.cache_directory {
            Some(directory) => std::path::absolute(directory)?,
            None => default_cache_directory(),
        };
        let holds_it = |point| real_path(&directory).is_ok_and(|real| real.starts_with(point));
        ensure!(
            !mount_point.is_some_and(holds_it) || settings.disk_cache_size == 0,
            Invalid,
            "the mount would hide its own cache, {}; give another --cache-dir",
            directory.display()
        );
        let client =
            (!settings.offline).then(|| Client::new(settings.requester_pays)).transpose()?;
        let disk = Arc::new(DiskCache::new(&directory, settings.disk_cache_size)?);
        let ttl = (!settings.offline).then_some(settings.refresh);
        let cache = TtlCache { memory: memory.clone(), disk, ttl };
        Ok(Self { client, connections: settings.connections, throttles: Mutex::default(), cache })
    }

    /// A store whose root is `path`. It fails unless the server has something of this kind there.
    pub fn connect(&self, url: &RemoteUrl, path: &Path, kind: FileKind) -> Result<Arc<dyn Store>> {
        let retrier =
            Retrier::new(self.client.clone(), self.throttle_of(&*url.site), RETRY_TIMEOUT);
        let files = SiteFiles::new(url.site.clone(), retrier, self.cache.clone());
        Ok(Arc::new(RemoteStore::connect(Arc::new(files), path.into(), kind)?))
    }

    fn throttle_of(&self, site: &dyn RemoteSite) -> Arc<Throttle> {
        let connections = self.connections.unwrap_or(site.default_connections());
        let new = || Arc::new(Throttle::new(connections));
        self.throttles.lock().entry(site.server_name()).or_insert_with(new).clone()
    }
}

fn default_cache_directory() -> PathBuf {
    let named = variable("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let in_home = || std::env::home_dir().unwrap_or_else(|| "/".into()).join(".cache");
    named.unwrap_or_else(in_home).join("cdffs")
}
