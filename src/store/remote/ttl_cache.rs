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
use crate::base::{Memo, Result};

const MEMORY_BUDGET: u64 = 64 << 20;
const BYTES_PER_VALUE: u64 = 256;

/// To change the fields of such a type is to change the format of the disk cache.
pub trait Cacheable: Serialize + DeserializeOwned {
    /// About what it takes in memory.
    fn weight(&self) -> u64;
}

pub struct TtlCache<T> {
    memory: Memo<CacheKey, Arc<Timestamped<T>>>,
    disk: Arc<DiskCache>,
    /// `None` never expires.
    pub ttl: Option<Duration>,
}

struct Timestamped<T> {
    /// When the request began. 1970 marks a value that has been invalidated.
    fetched_at: SystemTime,
    value: Arc<T>,
}

impl<T: Cacheable> TtlCache<T> {
    pub fn new(disk: Arc<DiskCache>, ttl: Option<Duration>) -> Self {
        Self { memory: Memo::new(MEMORY_BUDGET), disk, ttl }
    }

    /// The value, however old it is.
    pub fn get_stale(&self, key: CacheKey) -> Option<Arc<T>> {
        self.find(key).map(|cached| cached.value.clone())
    }

    /// The value if it is still fresh, and otherwise what `fetch` makes of the last one.
    pub fn current(
        &self,
        key: CacheKey,
        fetch: impl FnOnce(Option<&T>) -> Result<T>,
    ) -> Result<Arc<T>> {
        let old = match self.find(key) {
            Some(cached) if self.is_fresh(&cached) => return Ok(cached.value.clone()),
            old => old,
        };
        if old.is_some() {
            self.memory.remove(&key);
        }
        // Threads that come while the server is being asked share its answer.
        let new = self.memory.get_or_make(key, || {
            let fetched_at = SystemTime::now();
            let value = Arc::new(fetch(old.as_ref().map(|old| &*old.value))?);
            Ok(self.write_through(key, Timestamped { fetched_at, value }))
        });
        new.map(|new| new.value.clone())
    }

    /// Has the next [`Self::current`] ask the server, if it may.
    pub fn invalidate(&self, key: CacheKey) {
        let Some(cached) = self.ttl.and_then(|_| self.find(key)) else { return };
        self.memory.remove(&key);
        let invalid =
            Timestamped { fetched_at: SystemTime::UNIX_EPOCH, value: cached.value.clone() };
        let _ = self.memory.get_or_make(key, || Ok(self.write_through(key, invalid)));
    }

    fn is_fresh(&self, cached: &Timestamped<T>) -> bool {
        let Some(ttl) = self.ttl else { return true };
        let is_invalid = cached.fetched_at == SystemTime::UNIX_EPOCH;
        !is_invalid && cached.fetched_at.elapsed().is_ok_and(|age| age < ttl)
    }

    fn find(&self, key: CacheKey) -> Option<Arc<Timestamped<T>>> {
        if let Some(cached) = self.memory.get(&key) {
            return Some(cached);
        }
        let bytes = self.disk.get(key)?.read_all()?;
        let (fetched_at, value) = postcard::from_bytes(&bytes).ok()?;
        let stored = Timestamped { fetched_at, value: Arc::new(value) };
        self.memory.get_or_make(key, || Ok(with_weight(stored))).ok()
    }

    fn write_through(&self, key: CacheKey, cached: Timestamped<T>) -> (Arc<Timestamped<T>>, u64) {
        if let Ok(bytes) = postcard::to_stdvec(&(cached.fetched_at, &*cached.value)) {
            self.disk.put(key, &bytes);
        }
        with_weight(cached)
    }
}

fn with_weight<T: Cacheable>(cached: Timestamped<T>) -> (Arc<Timestamped<T>>, u64) {
    let weight = BYTES_PER_VALUE + cached.value.weight();
    (Arc::new(cached), weight)
}
