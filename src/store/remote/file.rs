//! The files of one site: which version each has, and where that version's blocks are.

use std::collections::VecDeque;
use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::disk::DiskCache;
use super::download::{Download, Received, changed};
use super::entry::Entry;
use super::key::CacheKey;
use super::records::Records;
use super::server::Server;
use super::site::Site;
use super::version::{Fetched, Version};
use crate::base::bytes::{cut_short, steps};
use crate::base::{Memo, RandomAccess, ReadAt, Result};
use crate::store::interface::{BLOCK, StoreFile, read_by_block};
use crate::store::stat::Stat;

/// First blocks that the disk cache did not take, waiting for their first read.
const STARTS_BYTES: u64 = 64 << 20;
/// Whole downloads that are kept for files that nobody has open.
const COPIES_BYTES: u64 = 1 << 30;
const MOST_COPIES: u64 = 64;
/// For each open file.
const MOST_OPEN_ENTRIES: usize = 2;

pub struct SiteFiles {
    pub site: Arc<dyn Site>,
    pub server: Server,
    pub versions: Records<Version>,
    /// Counts the times that the site was found to differ from what it had said.
    pub generation: AtomicU64,
    disk: Arc<DiskCache>,
    starts: Memo<CacheKey, Arc<Vec<u8>>>,
    copies: Memo<CacheKey, Arc<File>>,
}

impl SiteFiles {
    pub fn new(
        site: Arc<dyn Site>,
        server: Server,
        versions: Records<Version>,
        disk: Arc<DiskCache>,
    ) -> Self {
        let (starts, copies) = (Memo::new(STARTS_BYTES), Memo::new(COPIES_BYTES));
        Self { site, server, versions, generation: AtomicU64::new(0), disk, starts, copies }
    }

    /// Where the record of a file's version is kept.
    pub fn key(&self, path: &Path) -> CacheKey {
        self.site.id().with("file").with(path.as_os_str().as_encoded_bytes())
    }

    /// Asks the server for a file's version. A new one comes with its first block.
    pub fn ask_version(&self, path: &Path, old: Option<&Version>) -> Result<Version> {
        let download = self.download(path);
        if let Some(old) = old
            && download.is_current(old)?
        {
            return Ok(old.clone());
        }
        let (mut version, received) = download.start()?;
        // A new date on the same bytes is no change.
        if let Some(old) = old.filter(|old| old.id() == version.id()) {
            version.modified = old.modified;
        }
        let id = self.key(path).with_key(version.id());
        match received {
            Received::Block(block) if self.disk.put(id.with_number(0), &block) => {}
            Received::Block(block) => {
                let weight = (block.len() as u64).max(4096);
                self.starts.get_or_make(id, || Ok((Arc::new(block), weight)))?;
            }
            Received::Copy(copy) => {
                self.copies.get_or_make(id, || self.keep_copy(id, version.size, copy))?;
            }
        }
        Ok(version)
    }

    fn download<'a>(&'a self, path: &'a Path) -> Download<'a> {
        Download { site: &*self.site, server: &self.server, path }
    }

    /// Also puts it into the disk cache, unless it would push its own start out.
    fn keep_copy(&self, id: CacheKey, size: u64, copy: Arc<File>) -> Result<(Arc<File>, u64)> {
        if size <= self.disk.budget() / 5 * 4 {
            let mut buffer = vec![0; BLOCK as usize];
            for range in steps(0..size, BLOCK) {
                let block = &mut buffer[..(range.end - range.start) as usize];
                copy.read_bytes(range.start, block)?;
                self.disk.put(id.with_number(range.start / BLOCK), block);
            }
        }
        Ok((copy, size.max(COPIES_BYTES / MOST_COPIES)))
    }
}

/// One version of a file. It serves that version's bytes, or fails.
pub struct RemoteFile {
    files: Arc<SiteFiles>,
    path: PathBuf,
    version: Arc<Version>,
    stat: Stat,
    id: CacheKey,
    /// The entries that were read last, with their blocks' numbers.
    entries: Mutex<VecDeque<(u64, Arc<Entry>)>>,
    copy: OnceLock<Arc<File>>,
}

impl RemoteFile {
    pub fn new(files: Arc<SiteFiles>, path: &Path, version: Arc<Version>, stat: Stat) -> Self {
        let id = files.key(path).with_key(version.id());
        let copy = files.copies.get(&id).map_or_else(OnceLock::new, OnceLock::from);
        Self { files, path: path.into(), version, stat, id, entries: Mutex::default(), copy }
    }

    fn entry(&self, number: u64) -> Option<Arc<Entry>> {
        let mut entries = self.entries.lock();
        if let Some((_, entry)) = entries.iter().find(|(held, _)| *held == number) {
            return Some(entry.clone());
        }
        let entry = Arc::new(self.files.disk.get(self.id.with_number(number))?);
        entries.truncate(MOST_OPEN_ENTRIES - 1);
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
            self.entries.lock().retain(|(held, _)| *held != number);
        }
        if let Some(copy) = self.copy.get() {
            return copy.read_bytes(at, out);
        }
        if number == 0
            && let Some(start) = self.files.starts.remove(&self.id)
        {
            return start.peek_at(offset as u64, out);
        }
        match self.fetch(number) {
            Ok(Received::Block(block)) => {
                self.files.disk.put(self.id.with_number(number), &block);
                block.peek_at(offset as u64, out)
            }
            Ok(Received::Copy(copy)) => self.copy.get_or_init(|| copy).read_bytes(at, out),
            Err(error) => {
                // Whatever the cause, the next open should ask what the file is now.
                self.files.versions.distrust(self.files.key(&self.path));
                self.files.generation.fetch_add(1, SeqCst);
                Err(if error.is_missing() { changed() } else { error })
            }
        }
    }

    fn fetch(&self, number: u64) -> Result<Received> {
        let (files, version) = (&self.files, &*self.version);
        let download = files.download(&self.path);
        let receive = || match version.fetched {
            Fetched::InParts => download.block(version, number, Vec::new()),
            Fetched::Whole { .. } => {
                let (now, received) = download.whole()?;
                if now.id() == version.id() { Ok(received) } else { Err(changed()) }
            }
        };
        let keep = |received| match received {
            Received::Copy(copy) => files.keep_copy(self.id, version.size, copy),
            Received::Block(_) => Err(changed()),
        };
        // The readers of all its blocks share one download.
        if version.fetched != Fetched::InParts && version.size > BLOCK {
            return files.copies.get_or_make(self.id, || keep(receive()?)).map(Received::Copy);
        }
        match receive()? {
            block @ Received::Block(_) => Ok(block),
            copy => files.copies.get_or_make(self.id, || keep(copy)).map(Received::Copy),
        }
    }
}

impl RandomAccess for RemoteFile {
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

    fn is_near(&self, range: Range<u64>) -> bool {
        let mut numbers = range.start / BLOCK..range.end.div_ceil(BLOCK);
        self.copy.get().is_some() || numbers.all(|number| self.entry(number).is_some())
    }
}
