//! The files of one site: which version each has, and where that version's blocks are.
//!
//! A block's key holds its version, so nothing is ever removed from the disk cache for being stale.
//! That cache may be off or full, so what would be costly to fetch twice is also kept beside it:
//! the first block, which comes with the version, and files that the server sends only whole.

use std::collections::VecDeque;
use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::download::{Download, Payload, changed};
use super::entry::CacheEntry;
use super::key::CacheKey;
use super::retry::Retrier;
use super::site::RemoteSite;
use super::ttl_cache::TtlCache;
use super::version::{FetchMode, ObjectVersion};

use crate::base::bytes::{cut_short, steps};
use crate::base::{FileRead, Id, Memo, ReadAt, Result};
use crate::cache::Weigh;
use crate::store::interface::{BLOCK, StoreFile, read_by_block};
use crate::store::stat::Stat;

/// Whole downloads that are kept for files that nobody has open.
const COPIES_BUDGET: u64 = 1 << 30;
const MAX_COPIES: u64 = 64;
/// For each open file.
const MAX_OPEN_ENTRIES: usize = 2;

pub struct SiteFiles {
    pub site: Arc<dyn RemoteSite>,
    pub retrier: Retrier,
    pub cache: TtlCache,
    /// Counts the times that the site was found to differ from what it had said.
    pub generation: AtomicU64,
    copies: Memo<CacheKey, File>,
}

/// One that the disk cache did not take, waiting for its first read.
struct FirstBlock(Vec<u8>);

impl Weigh for FirstBlock {
    fn weight(&self) -> u64 {
        self.0.len() as u64
    }
}

impl SiteFiles {
    pub fn new(site: Arc<dyn RemoteSite>, retrier: Retrier, cache: TtlCache) -> Self {
        let copies = Memo::new(COPIES_BUDGET, 1);
        Self { site, retrier, cache, generation: AtomicU64::new(0), copies }
    }

    /// The key of a file's version, which those of its blocks derive from.
    pub fn key(&self, path: &Path) -> CacheKey {
        self.site.id().with("file").with(path.as_os_str().as_encoded_bytes())
    }

    pub fn version(&self, path: &Path) -> Result<Arc<ObjectVersion>> {
        self.cache.current(self.key(path), |old| self.fetch_version(path, old))
    }

    /// Asks the server for a file's version. A new one comes with its first block.
    fn fetch_version(&self, path: &Path, old: Option<&ObjectVersion>) -> Result<ObjectVersion> {
        let download = self.download(path);
        if let Some(old) = old
            && download.is_current(old)?
        {
            return Ok(old.clone());
        }
        let (mut version, payload) = download.start()?;
        // A new date on the same bytes is no change.
        if let Some(old) = old.filter(|old| old.id() == version.id()) {
            version.modified = old.modified;
        }
        let key = self.key(path).with_key(version.id());
        match payload {
            Payload::Block(block) if self.cache.disk.put(key.with_number(0), &block) => {}
            Payload::Block(block) => {
                self.cache.memory.metadata.insert(Id::of(key), FirstBlock(block));
            }
            Payload::Copy(copy) => {
                self.copies.get_or_make(key, || self.cache_copy(key, version.size, copy))?;
            }
        }
        Ok(version)
    }

    fn download<'a>(&'a self, path: &'a Path) -> Download<'a> {
        Download { site: &*self.site, retrier: &self.retrier, path, unconfirmed: None.into() }
    }

    /// Also puts it into the disk cache, unless it would push its own start out.
    fn cache_copy(&self, key: CacheKey, size: u64, copy: Arc<File>) -> Result<(Arc<File>, u64)> {
        if size <= self.cache.disk.budget() / 5 * 4 {
            let mut buffer = vec![0; BLOCK as usize];
            for range in steps(0..size, BLOCK) {
                let block = &mut buffer[..(range.end - range.start) as usize];
                copy.read_bytes(range.start, block)?;
                self.cache.disk.put(key.with_number(range.start / BLOCK), block);
            }
        }
        Ok((copy, size.max(COPIES_BUDGET / MAX_COPIES)))
    }
}

/// One version of a file. It serves that version's bytes, or fails.
pub struct RemoteFile {
    files: Arc<SiteFiles>,
    path: PathBuf,
    version: Arc<ObjectVersion>,
    stat: Stat,
    key: CacheKey,
    /// The entries that were read last, with their blocks' numbers.
    entries: Mutex<VecDeque<(u64, Arc<CacheEntry>)>>,
    copy: OnceLock<Arc<File>>,
}

impl RemoteFile {
    pub fn new(
        files: Arc<SiteFiles>,
        path: &Path,
        version: Arc<ObjectVersion>,
        stat: Stat,
    ) -> Self {
        let key = files.key(path).with_key(version.id());
        let copy = files.copies.get(&key).map_or_else(OnceLock::new, OnceLock::from);
        Self { files, path: path.into(), version, stat, key, entries: Mutex::default(), copy }
    }

    fn entry(&self, number: u64) -> Option<Arc<CacheEntry>> {
        let mut entries = self.entries.lock();
        if let Some((_, entry)) = entries.iter().find(|(open, _)| *open == number) {
            return Some(entry.clone());
        }
        let entry = Arc::new(self.files.cache.disk.get(self.key.with_number(number))?);
        entries.truncate(MAX_OPEN_ENTRIES - 1);
        entries.push_front((number, entry.clone()));
        Some(entry)
    }

    /// Reads bytes that lie within one block.
    fn read_in_block(&self, at: u64, out: &mut [u8]) -> Result<()> {
        let (number, offset) = (at / BLOCK, (at % BLOCK) as usize);
        if let Some(entry) = self.entry(number) {
            if entry.read(offset, out).is_some() {
                return Ok(());
            }
            self.entries.lock().retain(|(open, _)| *open != number);
        }
        if let Some(copy) = self.copy.get() {
            return copy.read_bytes(at, out);
        }
        if number == 0
            && let Some(start) =
                self.files.cache.memory.metadata.remove::<FirstBlock>(Id::of(self.key))
        {
            return start.0.read_unverified(offset as u64, out);
        }
        match self.fetch(number) {
            Ok(Payload::Block(block)) => {
                self.files.cache.disk.put(self.key.with_number(number), &block);
                block.read_unverified(offset as u64, out)
            }
            Ok(Payload::Copy(copy)) => self.copy.get_or_init(|| copy).read_bytes(at, out),
            Err(error) => {
                // Whatever the cause, the next open should ask what the file is now.
                self.files.cache.invalidate::<ObjectVersion>(self.files.key(&self.path));
                self.files.generation.fetch_add(1, SeqCst);
                Err(if error.is_missing() { changed() } else { error })
            }
        }
    }

    fn fetch(&self, number: u64) -> Result<Payload> {
        let (files, version) = (&self.files, &*self.version);
        let download = files.download(&self.path);
        let receive = || match version.mode {
            FetchMode::Ranges => download.block(version, number, Vec::new()),
            FetchMode::Whole { .. } => {
                let (now, payload) = download.whole()?;
                if now.id() == version.id() { Ok(payload) } else { Err(changed()) }
            }
        };
        let keep = |payload| match payload {
            Payload::Copy(copy) => files.cache_copy(self.key, version.size, copy),
            Payload::Block(_) => Err(changed()),
        };
        // The readers of all its blocks share one download.
        if version.mode != FetchMode::Ranges && version.size > BLOCK {
            return files.copies.get_or_make(self.key, || keep(receive()?)).map(Payload::Copy);
        }
        match receive()? {
            block @ Payload::Block(_) => Ok(block),
            copy => files.copies.get_or_make(self.key, || keep(copy)).map(Payload::Copy),
        }
    }
}

impl FileRead for RemoteFile {
    fn read_bytes(&self, at: u64, out: &mut [u8]) -> Result<()> {
        if at.saturating_add(out.len() as u64) > self.version.size {
            return Err(cut_short(self.version.size));
        }
        read_by_block(at, out, |at, out| self.read_in_block(at, out))
    }
}

impl StoreFile for RemoteFile {
    fn stat(&self) -> Result<Stat> {
        Ok(self.stat)
    }

    fn has_copy_of(&self, range: Range<u64>) -> bool {
        let mut numbers = range.start / BLOCK..range.end.div_ceil(BLOCK);
        self.copy.get().is_some() || numbers.all(|number| self.entry(number).is_some())
    }
}
