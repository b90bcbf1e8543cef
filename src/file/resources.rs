//! What all CDFs share: the policy, and the bounded caches of what has been read from them.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use super::descriptor::KeptOpen;
use super::inflate::Inflater;
use super::save::{Backup, Proof};
use crate::base::{Id, Memo};
use crate::cdf::{Header, Index, LongIndexes};
use crate::content::Cache;
use crate::store::Prefetcher;

/// What parsed headers may weigh together.
const HEADER_BUDGET: u64 = 16 << 20;
/// Likewise the variables' indexes.
const INDEX_BUDGET: u64 = 6 << 20;
/// Likewise those that a look for damage has read, and that the save after it needs too.
pub(super) const SURVEY_BUDGET: u64 = 2 << 20;

#[derive(Clone, Default)]
pub struct Policy {
    /// Check a file's MD5 before its first value is served.
    pub verify: bool,
    /// Never write to a source, not even to recover it.
    pub read_only: bool,
    /// Follow no symbolic link out of the archive.
    pub confined: bool,
    /// What recovery takes, where nothing shows whether a save has ended.
    pub proof: Proof,
    pub backup: Option<Arc<Backup>>,
}

pub struct Resources {
    pub cache: Arc<Cache>,
    pub policy: Policy,
    /// How many versions of CDFs have been read.
    pub opened: AtomicU64,
    pub(super) headers: Memo<Id, Arc<Header>>,
    pub(super) indexes: Memo<Id, Arc<Index>>,
    pub(super) surveyed: Memo<Id, Arc<LongIndexes>>,
    pub(super) descriptors: KeptOpen,
    pub(super) inflater: Inflater,
    pub(super) prefetcher: Arc<Prefetcher>,
}

impl Resources {
    pub(super) fn new(cache: Arc<Cache>, policy: Policy) -> Self {
        Self {
            inflater: Inflater::new(cache.clone()),
            prefetcher: Arc::new(Prefetcher::new(cache.clone())),
            cache,
            policy,
            opened: AtomicU64::new(0),
            headers: Memo::new(HEADER_BUDGET),
            indexes: Memo::new(INDEX_BUDGET),
            surveyed: Memo::new(SURVEY_BUDGET),
            descriptors: KeptOpen::default(),
        }
    }
}
