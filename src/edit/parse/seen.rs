//! Which values a JSON file has shown lately for the keys that cannot be edited.
//!
//! A record count, a time axis and the list of variables change without anyone editing them. When a
//! file comes back with an old one, only this tells a writer who is behind from one who means it.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::Path;

use lru::LruCache;
use parking_lot::Mutex;
use serde_json::Value as Json;
use serde_json::value::RawValue;

use super::document::meaning_of;
use super::is_json;
use crate::base::Id;
use crate::cache::ContentRef;

/// The top-level keys that saves of other files can change.
const MOVING_KEYS: [&str; 3] = ["shape", "time", "variables"];

/// About 4 MiB.
const REMEMBERED: usize = 1 << 16;

pub struct SeenKeys(Mutex<LruCache<Id, ()>>);

impl Default for SeenKeys {
    fn default() -> Self {
        Self(Mutex::new(LruCache::unbounded()))
    }
}

impl SeenKeys {
    /// Call it when a file of a CDF's own directory is about to be read.
    pub fn note_read(&self, cdf: &Path, name: &OsStr, content: &ContentRef) {
        if !is_json(name) {
            return;
        }
        let text = content.to_vec(0..content.size()).unwrap_or_default();
        let members: BTreeMap<&str, &RawValue> = serde_json::from_slice(&text).unwrap_or_default();
        for key in MOVING_KEYS {
            if let Some(Ok(value)) = members.get(key).map(|raw| serde_json::from_str(raw.get())) {
                self.note(cdf, name, key, &value);
            }
        }
    }

    pub(super) fn note(&self, cdf: &Path, name: &OsStr, key: &str, value: &Json) {
        let id = Id::of((cdf, name, key, meaning_of(value)));
        let mut seen = self.0.lock();
        seen.put(id, ());
        if seen.len() > REMEMBERED {
            seen.pop_lru();
        }
    }

    pub(super) fn has(&self, cdf: &Path, name: &OsStr, key: &str, value: &Json) -> bool {
        self.0.lock().contains(&Id::of((cdf, name, key, meaning_of(value))))
    }
}
