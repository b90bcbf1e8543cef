//! What a server has said, and when: kept in memory and on disk, with a time to live (TTL).
//!
//! A value that has expired is kept: it is all that there is offline, and a version that is still
//! current costs one byte to confirm, where a new one costs a block.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::disk::DiskCache;
use super::key::CacheKey;
use crate::base::{Id, Result};
use crate::cache::{Cache, Weigh};

#[derive(Clone)]
pub struct TtlCache {
    pub memory: Arc<Cache>,
    pub disk: Arc<DiskCache>,
    /// `None` never expires.
    pub ttl: Option<Duration>,
}

/// To change the fields of such a type is to change the format of the disk cache.
pub trait Cacheable: Weigh + Serialize + DeserializeOwned {}

impl<T: Weigh + Serialize + DeserializeOwned> Cacheable for T {}

struct Timestamped<T> {
    /// When the request began. 1970 marks a value that has been invalidated.
    fetched_at: SystemTime,
    value: Arc<T>,
}

impl<T: Weigh> Weigh for Timestamped<T> {
    fn weight(&self) -> u64 {
        size_of::<T>() as u64 + self.value.weight()
    }
}

impl TtlCache {
    /// The value, however old it is.
    pub fn get_stale<T: Cacheable>(&self, key: CacheKey) -> Option<Arc<T>> {
        self.find::<T>(key).map(|cached| cached.value.clone())
    }

    /// The value if it is still fresh, and otherwise what `fetch` makes of the last one. Threads
    /// that come while the server is being asked share its answer.
    pub fn current<T: Cacheable>(
        &self,
        key: CacheKey,
        fetch: impl FnOnce(Option<&T>) -> Result<T>,
    ) -> Result<Arc<T>> {
        let _kept_in_memory = self.find::<T>(key);
        let renew = |old: Option<&Timestamped<T>>| {
            let fetched_at = SystemTime::now();
            let value = Arc::new(fetch(old.map(|old| &*old.value))?);
            Ok(self.write_through(key, Timestamped { fetched_at, value }))
        };
        let cached =
            self.memory.metadata.get_or_renew(Id::of(key), |old| self.is_fresh(old), renew)?;
        Ok(cached.value.clone())
    }

    /// Has the next [`Self::current`] ask the server, if it may.
    pub fn invalidate<T: Cacheable>(&self, key: CacheKey) {
        let Some(value) = self.ttl.and_then(|_| self.get_stale::<T>(key)) else { return };
        let invalid = Timestamped { fetched_at: SystemTime::UNIX_EPOCH, value };
        self.memory.metadata.remove::<Timestamped<T>>(Id::of(key));
        self.memory.metadata.insert(Id::of(key), self.write_through(key, invalid));
    }

    fn is_fresh<T>(&self, cached: &Timestamped<T>) -> bool {
        let Some(ttl) = self.ttl else { return true };
        let is_invalid = cached.fetched_at == SystemTime::UNIX_EPOCH;
        !is_invalid && cached.fetched_at.elapsed().is_ok_and(|age| age < ttl)
    }

    fn find<T: Cacheable>(&self, key: CacheKey) -> Option<Arc<Timestamped<T>>> {
        if let Some(cached) = self.memory.metadata.get(Id::of(key)) {
            return Some(cached);
        }
        let bytes = self.disk.get(key)?.read_all()?;
        let (fetched_at, value) = postcard::from_bytes(&bytes).ok()?;
        let stored = Timestamped { fetched_at, value: Arc::new(value) };
        Some(self.memory.metadata.insert(Id::of(key), stored))
    }

    fn write_through<T: Cacheable>(&self, key: CacheKey, cached: Timestamped<T>) -> Timestamped<T> {
        if let Ok(bytes) = postcard::to_stdvec(&(cached.fetched_at, &*cached.value)) {
            self.disk.put(key, &bytes);
        }
        cached
    }
}
