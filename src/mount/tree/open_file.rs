//! An open file: its reads, and its writes on their way to its writer. It remembers its first
//! failure, because numpy ignores a failed read or write and notices only a failed close.

use std::ops::Range;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, OnceLock};

use nix::errno::Errno;
use parking_lot::{Mutex, RwLock};
use rangemap::RangeSet;

use super::kinds::writable_snapshot;
use super::node::{Node, NodeKind, ReadPattern};
use super::outdated::{Wait, with_effects};
use super::{Tree, rewrite};
use crate::base::bytes::overlap;
use crate::base::{Error, Result, ensure};
use crate::cache::{Chunk, ContentRef, LookAhead, Memory};
use crate::dataset::Dataset;
use crate::file::{Follower, Rewrite, Snapshot};
use crate::formats::{Meaning, flat};
use crate::mount::write::{Effects, FileWriter, FlushKind, Read, Route, Scratch, Write};
use crate::store::Caller;

/// A read that is no bigger costs more as a request than as bytes.
const SMALL_READ: u64 = 32 << 10;
/// `np.fromfile` makes up to three small reads around its big ones.
const MANY_SMALL_READS: u32 = 16;

#[derive(Clone, Copy, Default)]
pub struct OpenMode {
    pub read: bool,
    pub write: bool,
    pub truncate: bool,
}

impl OpenMode {
    pub const READ: Self = Self { read: true, write: false, truncate: false };
    pub const WRITE: Self = Self { read: false, write: true, truncate: false };
}

/// Where an open file's bytes come from.
pub enum Shown {
    Fixed(ContentRef),
    /// All of it is in memory, so no read can fail.
    Held(ContentRef),
    /// A file of a CDF, which shows what is written and saved.
    Following(Follower<ContentRef>),
    /// Both: each save hands it its new bytes.
    HeldFollowing(Follower<ContentRef>),
    Scratch(Arc<Scratch>),
}

impl Shown {
    pub fn held(&self) -> Option<ContentRef> {
        match self {
            Self::Held(content) => Some(content.clone()),
            Self::HeldFollowing(follower) => Some(follower.last()),
            _ => None,
        }
    }
}

pub struct OpenFile {
    pub(super) node: Arc<Node>,
    caller: Caller,
    pub(super) mode: OpenMode,
    shown: Shown,
    /// Whether it was opened to write or on unsaved bytes, so that a rewrite is no news to it.
    pub(super) has_seen_draft: bool,
    /// See [`rewrite`].
    is_frozen: AtomicBool,
    ahead: LookAhead,
    small_reads: AtomicU32,
    /// For a file that is open for writing, until it is released.
    writer: RwLock<Option<Box<dyn FileWriter>>>,
    /// The first read or write that failed. Every later close fails with it.
    failure: OnceLock<Error>,
    /// What the page cache has asked for in vain.
    failed_fills: Mutex<RangeSet<u64>>,
}

/// Reading. Fewer bytes come back only at the end of the file.
impl OpenFile {
    pub(super) fn new(
        tree: &Tree,
        node: Arc<Node>,
        caller: &Caller,
        mode: OpenMode,
        shown: Shown,
        writer: Option<Box<dyn FileWriter>>,
    ) -> Self {
        Self {
            has_seen_draft: mode.write || tree.written_size(&node).is_some(),
            node,
            caller: caller.clone(),
            mode,
            shown,
            is_frozen: AtomicBool::new(false),
            ahead: LookAhead::default(),
            small_reads: AtomicU32::new(0),
            writer: RwLock::new(writer),
            failure: OnceLock::new(),
            failed_fills: Mutex::default(),
        }
    }

    pub(super) fn freeze(&self) {
        self.is_frozen.store(true, SeqCst);
    }

    pub(super) fn is_frozen(&self) -> bool {
        self.is_frozen.load(SeqCst)
    }

    /// Makes every later close fail.
    pub fn fail(&self, cause: &Error) {
        self.failure.get_or_init(|| cause.clone());
    }

    /// A read that goes straight to a program.
    pub fn read(&self, tree: &Tree, at: u64, size: u64) -> Result<Vec<Chunk>> {
        if size <= SMALL_READ && self.small_reads.fetch_add(1, Relaxed) == MANY_SMALL_READS {
            self.node.last_seen.lock().pattern = ReadPattern::Piecemeal;
        }
        let read = Read { range: at..at.saturating_add(size), fills: None };
        self.serve(tree, &read).inspect_err(|error| self.fail(error))
    }

    /// A read that fills the kernel's page cache.
    pub fn fill(&self, tree: &Tree, at: u64, size: u64) -> Result<Vec<Chunk>> {
        self.node.last_seen.lock().pattern = ReadPattern::Piecemeal;
        let read = Read { range: at..at.saturating_add(size), fills: Some(self.node.page_cache()) };
        self.serve(tree, &read).inspect_err(|error| {
            if !self.may_be_read_ahead(read.range) {
                self.fail(error);
            }
        })
    }

    /// Notes a fill that has failed. The kernel tells no program that read-ahead has failed; if the
    /// program needs one of those pages, the kernel asks again for that page alone.
    fn may_be_read_ahead(&self, range: Range<u64>) -> bool {
        let mut failed = self.failed_fills.lock();
        if range.end - range.start <= procfs::page_size() || failed.overlaps(&range) {
            return false;
        }
        failed.insert(range);
        true
    }

    fn serve(&self, tree: &Tree, read: &Read) -> Result<Vec<Chunk>> {
        let chunks = match &self.shown {
            Shown::Fixed(content) | Shown::Held(content) => self.chunks_of(tree, content, read)?,
            Shown::Following(follower) => self.follow(tree, follower, read)?,
            // The kernel reports no failure at its close, so it goes on with what it has.
            Shown::HeldFollowing(follower) => match self.follow(tree, follower, read) {
                Err(_) if !self.would_fill_for_others(read) => {
                    self.chunks_of(tree, &follower.last(), read)?
                }
                other => other?,
            },
            Shown::Scratch(scratch) => scratch.read(read)?,
        };
        if !matches!(self.node.kind, NodeKind::Status) {
            tree.events.count_read(chunks.iter().map(|chunk| chunk.len() as u64).sum());
        }
        Ok(chunks)
    }

    fn chunks_of(&self, tree: &Tree, content: &ContentRef, read: &Read) -> Result<Vec<Chunk>> {
        let (range, mut chunks) = (overlap(&read.range, &(0..content.size())), Vec::new());
        if !range.is_empty() {
            self.ahead.note(tree.reader.files.cache(), content, &range);
            content.read(range, &mut chunks)?;
        }
        Ok(chunks)
    }

    fn follow(
        &self,
        tree: &Tree,
        follower: &Follower<ContentRef>,
        read: &Read,
    ) -> Result<Vec<Chunk>> {
        let read_stored = |content: &ContentRef| self.chunks_of(tree, content, read);
        if !self.is_frozen()
            && let Some(lineage) = self.node.lineage()
            && let Some(chunks) = tree.writes.read(lineage, &self.node.name, read, read_stored)?
            && !self.is_frozen()
        {
            // The page cache may be getting bytes that will never be saved.
            self.node.last_seen.lock().cached = None;
            return Ok(chunks);
        }
        ensure!(
            !self.would_fill_for_others(read),
            Stale,
            "the file has been written anew; open it again"
        );
        follower.with(|old, new| self.after_save(tree, old, new), read_stored)
    }

    /// Whether old bytes would go into a page cache that shows the new ones.
    fn would_fill_for_others(&self, read: &Read) -> bool {
        self.is_frozen() && read.fills.is_some() && !self.node.is_retired()
    }

    /// After a save, while the new bytes and their size can still be had.
    pub(super) fn hold_again(&self, tree: &Tree) {
        let Shown::HeldFollowing(follower) = &self.shown else { return };
        let remake = |old: &Snapshot, new: &Arc<Snapshot>| self.after_save(tree, old, new);
        if let Ok(size) = follower.with(remake, |content| Ok(content.size()))
            && !self.is_frozen()
        {
            self.node.last_seen.lock().attr.size = size;
        }
    }

    /// The file as our saves have left it, unless it is to stay as it was.
    fn after_save(
        &self,
        tree: &Tree,
        old: &Snapshot,
        new: &Arc<Snapshot>,
    ) -> Result<Option<ContentRef>> {
        if self.is_frozen() {
            return Ok(None);
        }
        let dataset = Dataset::of(&self.caller, new)?;
        let Some(file) = flat::find(&dataset, &self.node.name.to_string_lossy())? else {
            return Ok(Some(Memory::shared([])));
        };
        let variable = file.meaning().and_then(Meaning::values_of);
        let rewrite = variable.and_then(|number| old.touched_since(number));
        if rewrite == Some(Rewrite::Whole) && !self.has_seen_draft {
            return Ok(None);
        }
        let content = file.open()?;
        tree.writes.rules().seen.note_read(new.path(), &self.node.name, &content);
        if !matches!(self.shown, Shown::HeldFollowing(_)) {
            return Ok(Some(content));
        }
        // One that has outgrown its room goes on as any other, except that its close cannot fail.
        Ok(Some(Memory::copy_of(&content, new.cache())?.unwrap_or(content)))
    }
}

/// Writing.
impl OpenFile {
    /// A writer that has had a read fail does not write what it means, and is stopped here.
    pub(super) fn with_writer(
        &self,
        tree: &Tree,
        wait: Wait,
        work: impl FnOnce(&dyn FileWriter, &mut Effects) -> Result<()>,
    ) -> Result<()> {
        with_effects(tree, &self.node, wait, |effects| {
            let writer = self.writer.read();
            let writer = writer.as_deref().ok_or(Errno::EBADF)?;
            if let Some(failure) = self.failure.get() {
                writer.fail(failure.clone(), effects);
                return Err(failure.clone());
            }
            work(writer, effects)
        })
    }

    pub fn write(&self, tree: &Tree, write: &Write) -> Result<()> {
        if write.appends && !self.mode.read {
            self.reopen_for_append(tree);
        }
        let cache = self.node.page_cache();
        if write.route == Route::Mapped {
            // The pages may be any map's, so they share nothing with this file's fate.
            return with_effects(tree, &self.node, Wait::Not, |effects| {
                self.writer.read().as_deref().ok_or(Errno::EBADF)?.write(cache, write, effects)
            });
        }
        // The kernel may hold the pages that it is sending.
        let wait = if write.route == Route::Direct { Wait::Fully } else { Wait::Not };
        let written =
            self.with_writer(tree, wait, |writer, effects| writer.write(cache, write, effects));
        written.inspect_err(|error| self.fail(error))
    }

    /// Moves an appender on to a CDF that someone else has changed. Where it cannot go on, it keeps
    /// its writer, whose write then fails with ESTALE.
    fn reopen_for_append(&self, tree: &Tree) {
        let find = || writable_snapshot(tree, &self.caller, self.node.parent());
        with_effects(tree, &self.node, Wait::Not, |effects| {
            let mut writer = self.writer.write();
            let next = writer.as_ref().and_then(|old| old.reopen_for_append(&find, effects));
            if let Some(old) = next.and_then(|next| writer.replace(Box::new(next))) {
                old.release(effects);
            }
        });
    }

    /// `ftruncate` is staged like a write.
    pub fn truncate(&self, tree: &Tree, size: u64) -> Result<()> {
        if let (0, Some(lineage)) = (size, self.node.lineage()) {
            rewrite::freeze_readers(tree, lineage, &self.node.name);
        }
        // The kernel writes no page of this inode back until it has the answer.
        self.with_writer(tree, Wait::Briefly, |writer, effects| writer.truncate(size, effects))
    }

    /// Every `close` and `fsync`: saves what is staged, or says why not.
    pub fn flush(&self, tree: &Tree, kind: FlushKind) -> Result<()> {
        let saved = match (self.mode.write, kind) {
            (true, _) => {
                self.with_writer(tree, Wait::Fully, |writer, effects| writer.save(kind, effects))
            }
            (false, FlushKind::Sync) => self.sync_for_reader(tree),
            (false, FlushKind::Close) => Ok(()),
        };
        // A shell's `>` closes the file once while it is still empty, which is not worth a word.
        if let Err(error) = &saved
            && tree.written_size(&self.node).is_none_or(|written| written.size > 0)
        {
            tree.events.error(&self.node.path(), &self.caller, error);
        }
        self.failure.get().cloned().map_or(saved, Err)
    }

    fn sync_for_reader(&self, tree: &Tree) -> Result<()> {
        with_effects(tree, &self.node, Wait::Fully, |effects| {
            match (&self.shown, self.node.lineage()) {
                (Shown::Scratch(scratch), _) => scratch.sync(effects),
                (_, Some(lineage)) => tree.writes.sync(lineage, &self.node.name, effects),
                _ => Ok(()),
            }
        })
    }

    pub(super) fn release(&self, tree: &Tree) {
        let Some(writer) = self.writer.write().take() else { return };
        with_effects(tree, &self.node, Wait::Fully, |effects| {
            if let Some(failure) = self.failure.get() {
                writer.fail(failure.clone(), effects);
            }
            writer.release(effects);
        });
    }

    pub(super) fn abandon(&self, tree: &Tree) {
        let Some(writer) = self.writer.write().take() else { return };
        with_effects(tree, &self.node, Wait::Not, |effects| writer.abandon(effects));
    }
}
