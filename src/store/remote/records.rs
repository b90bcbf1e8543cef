//! What a server has said, and when: kept in memory and on disk, and trusted for a while.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::disk::DiskCache;
use super::key::CacheKey;
use crate::base::{Memo, Result};

const MEMORY_BYTES: u64 = 64 << 20;
const BYTES_PER_RECORD: u64 = 256;

pub trait Record: Sized {
    fn encode(&self) -> Vec<u8>;
    fn decode(bytes: &[u8]) -> Option<Self>;
    /// About what it takes in memory.
    fn weight(&self) -> u64;
}

pub struct Records<T> {
    memory: Memo<CacheKey, Arc<Dated<T>>>,
    disk: Arc<DiskCache>,
    /// `None` trusts for ever.
    pub trusted_for: Option<Duration>,
}

struct Dated<T> {
    /// When the request began. 1970 marks a record that has been found wrong.
    asked_at: SystemTime,
    value: Arc<T>,
}

impl<T: Record> Records<T> {
    pub fn new(disk: Arc<DiskCache>, trusted_for: Option<Duration>) -> Self {
        Self { memory: Memo::new(MEMORY_BYTES), disk, trusted_for }
    }

    /// The record, however old it is.
    pub fn last_known(&self, key: CacheKey) -> Option<Arc<T>> {
        self.find(key).map(|known| known.value.clone())
    }

    /// The record if it is still trusted, and otherwise what `ask` makes of the last one.
    pub fn current(
        &self,
        key: CacheKey,
        ask: impl FnOnce(Option<&T>) -> Result<T>,
    ) -> Result<Arc<T>> {
        let old = match self.find(key) {
            Some(known) if self.is_trusted(&known) => return Ok(known.value.clone()),
            old => old,
        };
        if old.is_some() {
            self.memory.remove(&key);
        }
        // Threads that come while the server is being asked share its answer.
        let new = self.memory.get_or_make(key, || {
            let asked_at = SystemTime::now();
            let value = Arc::new(ask(old.as_ref().map(|old| &*old.value))?);
            Ok(self.keep(key, Dated { asked_at, value }))
        });
        new.map(|new| new.value.clone())
    }

    /// Has the next [`Self::current`] ask the server, if it may.
    pub fn distrust(&self, key: CacheKey) {
        let Some(known) = self.trusted_for.and_then(|_| self.find(key)) else { return };
        self.memory.remove(&key);
        let wrong = Dated { asked_at: SystemTime::UNIX_EPOCH, value: known.value.clone() };
        let _ = self.memory.get_or_make(key, || Ok(self.keep(key, wrong)));
    }

    fn is_trusted(&self, known: &Dated<T>) -> bool {
        let Some(trusted_for) = self.trusted_for else { return true };
        let is_wrong = known.asked_at == SystemTime::UNIX_EPOCH;
        !is_wrong && known.asked_at.elapsed().is_ok_and(|age| age < trusted_for)
    }

    fn find(&self, key: CacheKey) -> Option<Arc<Dated<T>>> {
        if let Some(known) = self.memory.get(&key) {
            return Some(known);
        }
        let bytes = self.disk.get(key)?.read_all()?;
        let (nanoseconds, encoded) = bytes.split_first_chunk()?;
        let asked_at =
            SystemTime::UNIX_EPOCH + Duration::from_nanos(u64::from_le_bytes(*nanoseconds));
        let stored = Dated { asked_at, value: Arc::new(T::decode(encoded)?) };
        self.memory.get_or_make(key, || Ok(weighed(stored))).ok()
    }

    fn keep(&self, key: CacheKey, record: Dated<T>) -> (Arc<Dated<T>>, u64) {
        let since_1970 = record.asked_at.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        let nanoseconds = (since_1970.as_nanos() as u64).to_le_bytes();
        self.disk.put(key, &[&nanoseconds[..], &record.value.encode()].concat());
        weighed(record)
    }
}

fn weighed<T: Record>(record: Dated<T>) -> (Arc<Dated<T>>, u64) {
    let weight = BYTES_PER_RECORD + record.value.weight();
    (Arc::new(record), weight)
}
