//! Content that this process itself reads from start to end.

use std::ops::Range;
use std::sync::Arc;

use super::ahead::LookAhead;
use super::content::ContentRef;
use super::pieces::Cache;
use crate::base::Result;

/// While one part is used, the cache's threads decode the next ones.
pub struct Sequential {
    cache: Arc<Cache>,
    content: ContentRef,
    ahead: LookAhead,
}

impl Sequential {
    pub fn new(cache: &Arc<Cache>, content: ContentRef) -> Self {
        Self { cache: cache.clone(), content, ahead: LookAhead::default() }
    }

    pub fn records(&self, records: Range<u64>, record_bytes: u64) -> Result<Vec<u8>> {
        let bytes = records.start * record_bytes..records.end * record_bytes;
        self.ahead.note(&self.cache, &self.content, &bytes);
        self.content.to_vec(bytes)
    }
}
