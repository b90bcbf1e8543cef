//! The file from which `cdffs status` and `cdffs unmount` learn the state of a mount.

use std::sync::atomic::Ordering::Relaxed;

use serde::{Deserialize, Serialize};

use super::events::Event;
use super::tree::Tree;
use crate::store::Caller;
use crate::store::traffic::{BYTES, REQUESTS, RETRIES};

/// A key may be missing, since the mount can be of another release than the command that asks.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Status {
    pub version: String,
    pub source: String,
    pub masters: Option<String>,
    pub mountpoint: Option<String>,
    pub pid: u32,
    pub read_only: bool,
    pub cache: CacheUse,
    pub counters: Counters,
    pub network: NetworkUse,
    pub open_writers: usize,
    pub saving: bool,
    pub scratch_files: usize,
    pub errors: Vec<Event>,
    pub warnings: Vec<Event>,
    pub discarded: Vec<Event>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct CacheUse {
    pub size: u64,
    pub used: u64,
    pub hits: u64,
    pub misses: u64,
    pub evictions: u64,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Counters {
    pub cdfs_opened: u64,
    pub blocks_inflated: u64,
    pub reads: u64,
    pub bytes_read: u64,
    pub saves: u64,
    pub errors: u64,
    pub discarded_writes: u64,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct NetworkUse {
    pub requests: u64,
    pub bytes: u64,
    pub retries: u64,
    /// A remote source is the same for every user, so these are no secret.
    pub failures: Vec<Event>,
}

impl NetworkUse {
    fn of(tree: &Tree) -> Self {
        let [requests, bytes, retries] = [&REQUESTS, &BYTES, &RETRIES].map(|it| it.load(Relaxed));
        let archives = std::iter::once(&tree.reader.archive).chain(&tree.reader.masters);
        let failures = archives.flat_map(|archive| archive.store.failed_requests());
        let failures = failures.map(|failed| Event::new(failed.time, failed.address, failed.cause));
        Self { requests, bytes, retries, failures: failures.collect() }
    }
}

impl Status {
    pub(super) fn of(tree: &Tree, caller: &Caller) -> Self {
        // The caller's last close may not have been released yet.
        tree.writes.await_all_releases();
        let (events, cache) = (&tree.events, tree.reader.files.cache());
        let archive = &tree.reader.archive;
        Self {
            version: env!("CARGO_PKG_VERSION").into(),
            source: archive.address(),
            masters: tree.reader.masters.as_ref().map(|masters| masters.address()),
            mountpoint: archive
                .bounds
                .mount_point
                .as_ref()
                .map(|path| path.to_string_lossy().into()),
            network: NetworkUse::of(tree),
            pid: std::process::id(),
            read_only: tree.editor.options.read_only,
            // Before the counters, so that they have the discards of every writer who is gone.
            open_writers: tree.open_writers(),
            saving: tree.writes.is_saving(),
            cache: CacheUse {
                size: cache.size(),
                used: cache.used(),
                hits: cache.counters.hits.load(Relaxed),
                misses: cache.counters.misses.load(Relaxed),
                evictions: cache.counters.evictions.load(Relaxed),
            },
            counters: Counters {
                cdfs_opened: tree.reader.files.snapshots_read(),
                blocks_inflated: cache.counters.blocks_inflated.load(Relaxed),
                reads: events.reads.load(Relaxed),
                bytes_read: events.bytes_read.load(Relaxed),
                saves: events.saves.load(Relaxed),
                errors: events.errors.count.load(Relaxed),
                discarded_writes: events.discarded.count.load(Relaxed),
            },
            scratch_files: tree.scratches.paths().len(),
            errors: events.errors.shown_to(caller),
            warnings: events.warnings.shown_to(caller),
            discarded: events.discarded.shown_to(caller),
        }
    }
}
