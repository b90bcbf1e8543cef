//! The requests that name an inode. Those that name an open file or directory go to that.

use std::ffi::OsStr;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use super::events::Events;
use super::handles::{HandleNo, Handles};

use super::kinds::{self, Caching, Layouts, Requester, Visit};
use super::listing::Listing;
use super::node::{Attr, Inode, Node, NodeKind, NodeTable, ROOT, ReadPattern};
use super::open_file::{OpenFile, OpenMode, Shown};
use super::outdated::{Kernel, Wait, invalidate, with_effects};
use super::rewrite::{self, Retries};
use super::status::Status;
use crate::base::{Error, Result, ensure, error};
use crate::cache::{Cache, ContentRef, Memory, Weigh};
use crate::dataset::Dataset;
use crate::edit::Editor;
use crate::edit::parse::{Resize, Rules};
use crate::file::{FileOptions, Files, Snapshot};
use crate::formats::json;
use crate::mount::walks::Walks;
use crate::mount::write::{
    Budget, EVERYTHING, FileWriter, FlushKind, Opener, Scratches, Writes, WrittenSize,
};
use crate::reader::in_mount::STATUS;
use crate::reader::{Reader, asks_for_view};
use crate::store::{Archive, Caller, Rights};

/// Up to this size, a second copy in the page cache costs less than the requests that it saves.
const MAX_STORED: u64 = 128 << 10;

#[derive(Clone, Default)]
pub struct TreeOptions {
    pub allow_resize: bool,
    pub verify: bool,
    /// Other users have access, so links must stay in the source and names out of shared caches.
    pub confined: bool,
    pub masters: Option<Archive>,
}

pub struct Tree {
    pub reader: Arc<Reader>,
    pub(super) editor: Arc<Editor>,
    pub(super) confined: bool,
    pub nodes: NodeTable,
    pub open_files: Handles<OpenFile>,
    pub listings: Handles<Listing>,
    pub(super) writes: Arc<Writes>,
    pub(super) scratches: Arc<Scratches>,
    pub(super) retries: Retries,
    pub(super) layouts: Layouts,
    pub(super) walks: Walks,
    /// Empty until there is a mount.
    pub kernel: OnceLock<Box<dyn Kernel>>,
    pub events: Events,
}

pub struct Opened {
    pub handle: HandleNo,
    pub caching: Caching,
    pub pattern: ReadPattern,
    /// Whether no read can fail, so that a close has nothing to report.
    pub is_infallible: bool,
}

/// Marks warnings that `cdffs status` has been given.
struct Announced;

impl Weigh for Announced {}

impl Tree {
    pub fn new(
        archive: Archive,
        cache: &Arc<Cache>,
        editor: Arc<Editor>,
        options: TreeOptions,
    ) -> Result<Self> {
        cache.get_ready();
        let TreeOptions { allow_resize, verify, confined, masters } = options;
        let files =
            Files::new(cache, FileOptions { verify, confined, recovery: Some(editor.clone()) });
        let resize = if allow_resize { Resize::Allowed } else { Resize::Refused };
        let writes = Writes::new(
            &editor,
            Budget::new(cache.clone()),
            Rules { resize, seen: Default::default() },
        );
        Ok(Self {
            nodes: NodeTable::new(Attr::of_source(&archive.top(&Caller::Daemon)?.stat)),
            walks: Walks::new(&files),
            reader: Arc::new(Reader { files, archive, masters }),
            editor,
            confined,
            open_files: Handles::default(),
            listings: Handles::default(),
            scratches: Scratches::new(&writes),
            writes,
            retries: Retries::default(),
            layouts: Layouts::default(),
            kernel: OnceLock::new(),
            events: Events::default(),
        })
    }

    pub(super) fn visit<'a>(&'a self, who: impl Into<Requester<'a>>, node: &'a Node) -> Visit<'a> {
        Visit { tree: self, who: who.into(), node }
    }

    /// Finds a name, and counts a reference to it.
    pub fn lookup<'a>(
        &self,
        who: impl Into<Requester<'a>>,
        parent: Inode,
        name: &OsStr,
    ) -> Result<Attr> {
        let (parent, changes) = (self.nodes.get(parent)?, self.writes.change_count());
        if parent.ino == ROOT && name == STATUS {
            let attr = Attr { mode: 0o444, ..parent.attr().file(0) };
            return Ok(self.nodes.remember(&parent, name, NodeKind::Status, attr, changes));
        }
        let visit = self.visit(who.into(), &parent);
        let (kind, attr) = match visit.find(Some(name)).and_then(|found| found.child(visit, name)) {
            Err(error) if error.is_missing() => return Err(absence(visit, name, error)),
            other => other?,
        };
        let name_may_be_cached =
            if attr.is_dir { visit.may_cache_names() } else { attr.name_may_be_cached };
        let attr = Attr { name_may_be_cached, ..attr };
        Ok(self.nodes.remember(&parent, name, kind, attr, changes))
    }

    /// Gives up references that [`Self::lookup`] and its like have handed out.
    pub fn forget(&self, ino: Inode, count: u64) {
        self.nodes.forget(ino, count);
    }

    /// An open file of a version that is gone keeps the attributes that it had.
    pub fn attr(&self, caller: &Caller, ino: Inode) -> Result<Attr> {
        let node = self.nodes.get(ino)?;
        // Under a cached name, no lookup has waited for this.
        if let Some(lineage) = node.lineage().filter(|_| node.attr().name_may_be_cached) {
            self.writes.await_releases(lineage, &node.name);
        }
        // In this order, so that a save which has just ended a stage is counted.
        let (written, changes) = (self.written_size(&node), self.writes.change_count());
        if let Some(written) = written {
            return Ok(Attr { size: written.size, mtime: written.modified, ..node.attr() });
        }
        let may_have_changed = node.last_seen.lock().changes != changes;
        let mut attr = node.attr();
        if node.address().is_ok_and(|address| address.is_source()) {
            attr = Attr::of_source(&self.visit(caller, &node).enter()?.source.stat);
        } else if may_have_changed && let Some(lineage) = node.lineage() {
            let visit = self.visit(caller, node.parent());
            match visit.find(Some(&node.name)).and_then(|found| found.child(visit, &node.name)) {
                Ok((NodeKind::File(version), now)) if version == lineage => attr = now,
                Err(error) if error.is_superseded() => return Err(error),
                _ => {}
            }
        }
        let mut last_seen = node.last_seen.lock();
        (last_seen.attr, last_seen.changes) = (Attr { ino, ..attr }, changes);
        Ok(last_seen.attr)
    }

    /// `None` unless a file is a scratch file, or may differ from what its CDF has.
    pub(super) fn written_size(&self, node: &Node) -> Option<WrittenSize> {
        match &node.kind {
            NodeKind::Scratch(scratch) => Some(scratch.size()),
            _ => self.writes.size(node.lineage()?, &node.name),
        }
    }

    /// Answers `access(2)` from the source's own rights.
    pub fn access(&self, caller: &Caller, ino: Inode, rights: Rights) -> Result<()> {
        let node = self.nodes.get(ino)?;
        let is_dir = node.attr().is_dir;
        ensure!(is_dir || !rights.contains(Rights::X_OK), Denied, "no file here is a program");
        let in_directory = if is_dir { &node } else { node.parent() };
        let directory = self.visit(caller, in_directory).enter()?;
        let (source, wants_write) = (&directory.source, rights.contains(Rights::W_OK));
        if wants_write && (directory.has_dataset() || !directory.address.is_source()) {
            return kinds::writable_snapshot(self, caller, in_directory).map(drop);
        }
        if rights.is_empty() || matches!(node.kind, NodeKind::Status) && !wants_write {
            return Ok(());
        }
        let rights = if source.stat.is_directory() { rights } else { Rights::R_OK };
        source.store.check_rights(caller, &source.path, rights)
    }

    pub fn open<'a>(
        &self,
        who: impl Into<Requester<'a>>,
        ino: Inode,
        mode: OpenMode,
    ) -> Result<Opened> {
        let (who @ Requester { caller, .. }, node) = (who.into(), self.nodes.get(ino)?);
        let _opening = node.opening.lock();
        ensure!(!node.is_retired(), Stale, "the file has been written anew");
        let (shown, mut caching, writer) = match &node.kind {
            NodeKind::Directory(_) => return Err(nix::errno::Errno::EISDIR.into()),
            NodeKind::Status => {
                ensure!(!mode.write, Denied, "the status cannot be written");
                let text = json::of(Status::of(self, caller)).to_string();
                (Shown::Fixed(Memory::shared(text)), Caching::Never, None)
            }
            NodeKind::File(_) | NodeKind::Scratch(_) => {
                let visit = self.visit(who, node.parent());
                let explain =
                    if kinds::is_in_store(visit.node) { kinds::never_missing } else { Error::from };
                let directory = visit.find_to_open(&node).map_err(explain)?;
                let (shown, caching) = directory.open(visit, &node, mode).map_err(explain)?;
                let open_writer = || self.open_writer(who, &node, directory.writable(visit)?, mode);
                (shown, caching, mode.write.then(open_writer).transpose()?)
            }
        };
        let mut pattern =
            if mode.write { ReadPattern::Bulk } else { node.last_seen.lock().pattern };
        let held = shown.held();
        let handle =
            self.open_files.add(OpenFile::new(self, node.clone(), caller, mode, shown, writer));
        if let Some(content) = &held
            && self.fill_page_cache(&node, content, caching)
        {
            (caching, pattern) = (Caching::Keep, ReadPattern::Piecemeal);
        }
        Ok(Opened { handle, caching, pattern, is_infallible: held.is_some() })
    }

    /// Hands a small file to the kernel, which then needs no read. Says whether it has it now.
    fn fill_page_cache(&self, node: &Node, content: &ContentRef, caching: Caching) -> bool {
        let Some(kernel) = self.kernel.get() else { return false };
        let size = content.size();
        if node.attr().size != size {
            // A save has overtaken the reply to its lookup.
            kernel.invalidate([(node.ino, None)].into(), Wait::Not);
            return false;
        }
        let store = || content.to_vec(0..size).is_ok_and(|bytes| kernel.store(node.ino, &bytes));
        let is_stored = size <= MAX_STORED && (caching == Caching::Keep || store());
        if is_stored && caching != Caching::Keep {
            self.events.count_read(size);
        }
        is_stored
    }

    fn open_writer(
        &self,
        who: Requester,
        node: &Node,
        snapshot: Arc<Snapshot>,
        mode: OpenMode,
    ) -> Result<Box<dyn FileWriter>> {
        if mode.truncate {
            rewrite::before_open(self, who.thread, node)?;
        }
        let opener = Opener { caller: who.caller.clone(), snapshot, path: node.path() };
        let map = mode.read.then(|| node.page_cache());
        let writer: Box<dyn FileWriter> = match &node.kind {
            NodeKind::Scratch(scratch) => Box::new(self.scratches.open(scratch, opener, map)?),
            _ => Box::new(self.writes.open(opener, map)?),
        };
        if mode.truncate {
            with_effects(self, node, Wait::Briefly, |effects| {
                writer.empty(effects).inspect_err(|_| writer.release(effects))
            })?;
        }
        Ok(writer)
    }

    pub fn release(&self, handle: HandleNo) {
        if let Some(file) = self.open_files.remove(handle) {
            file.release(self);
        }
    }

    /// A truncate by path, which is saved at once.
    pub fn truncate(&self, caller: &Caller, ino: Inode, size: u64) -> Result<()> {
        let handle = self.open(caller, ino, OpenMode::WRITE)?.handle;
        let file = self.open_files.remove(handle).expect("it has just been opened");
        // The kernel writes no page of this inode back until it has the answer.
        file.with_writer(self, Wait::Briefly, |writer, effects| {
            let truncated = writer.truncate(size, effects);
            let saved = truncated.and_then(|()| writer.save(FlushKind::Close, effects));
            writer.release(effects);
            saved
        })
    }

    pub fn open_directory(&self, caller: &Caller, ino: Inode) -> Result<HandleNo> {
        Ok(self.listings.add(Listing::new(self, caller, self.nodes.get(ino)?)?))
    }

    /// Makes and opens a file. It counts as a reference.
    pub fn create(
        &self,
        caller: &Caller,
        parent: Inode,
        name: &OsStr,
        mode: OpenMode,
    ) -> Result<(Attr, Opened)> {
        let directory = self.nodes.get(parent)?;
        let visit = self.visit(caller, &directory);
        let maker = visit.find(None)?.create(visit, name)?;
        let mode = OpenMode { truncate: mode.truncate || maker.is_some(), ..mode };
        let made = self.lookup(caller, parent, name).and_then(|attr| {
            let opened =
                self.open(caller, attr.ino, mode).inspect_err(|_| self.forget(attr.ino, 1))?;
            Ok((attr, opened))
        });
        if let Some(maker) = maker {
            with_effects(self, &directory, Wait::Not, |effects| maker.release(effects));
        }
        made
    }

    /// `mode` has had the umask applied.
    pub fn make_directory(
        &self,
        caller: &Caller,
        parent: Inode,
        name: &OsStr,
        mode: u32,
    ) -> Result<Attr> {
        self.editor.check_may_write()?;
        let directory = self.nodes.get(parent)?;
        let visit = self.visit(caller, &directory);
        visit.find(None)?.make_directory(visit, name, mode as u16)?;
        self.lookup(caller, parent, name)
    }

    /// Removes a scratch file, even if its CDF has become unreadable meanwhile.
    pub fn remove(&self, caller: &Caller, parent: Inode, name: &OsStr) -> Result<()> {
        let directory = self.nodes.get(parent)?;
        let path = directory.path().join(name);
        ensure!(
            self.scratches.get(&path).is_some(),
            Forbidden,
            "only scratch files can be removed; to delete a variable use `cdffs rm` on the CDF, \
             and to replace a file use `cp`"
        );
        let cdf = self.visit(caller, &directory).enter()?.source;
        cdf.store.check_rights(caller, &cdf.path, Rights::W_OK)?;
        self.scratches.remove(&path);
        Ok(())
    }

    /// Renames a scratch file. Over a variable's file, to a new `.npy`, or to the `.json` of a
    /// variable that it declares, that saves it.
    pub fn rename(
        &self,
        caller: &Caller,
        parent: Inode,
        name: &OsStr,
        new_parent: Inode,
        new_name: &OsStr,
    ) -> Result<()> {
        let (old_directory, directory) = (self.nodes.get(parent)?, self.nodes.get(new_parent)?);
        let Some(scratch) = self.scratches.get(&old_directory.path().join(name)) else {
            return Err(error!(
                Forbidden,
                "{} is not a scratch file, so it cannot be renamed; rename a variable with \
                 `cdffs mv` on the CDF, and a CDF or a directory in the source",
                name.display()
            ));
        };
        kinds::writable_snapshot(self, caller, &old_directory)?;
        let snapshot = kinds::writable_snapshot(self, caller, &directory)?;
        let path = directory.path().join(new_name);
        let target = kinds::target_of(self, &*Dataset::of(caller, &snapshot)?, &path)?;
        // The kernel does not write a memory map's pages back for a rename, but does to drop them.
        let maps = scratch.caches().into_iter().map(|cache| (Inode(cache.0), Some(EVERYTHING)));
        invalidate(self, maps.collect(), Wait::Fully);
        if target.is_none() && scratch.check_declares(new_name).is_err() {
            self.scratches.rename(&scratch, &path);
            return Ok(());
        }
        rewrite::freeze_readers(self, snapshot.lineage(), new_name);
        let opener = Opener { caller: caller.clone(), snapshot, path };
        with_effects(self, &directory, Wait::Fully, |effects| {
            self.scratches.save_as(&scratch, opener, effects)
        })
    }

    /// Passes a dataset's warnings on to `cdffs status`, unless they were passed on lately.
    pub(super) fn announce(
        &self,
        caller: &Caller,
        path: &Path,
        dataset: &Dataset,
        warnings: &[impl ToString],
    ) {
        if warnings.is_empty() {
            return;
        }
        let id = dataset.version.with((caller, path, warnings.len()));
        let metadata = &self.reader.files.cache().metadata;
        if metadata.get::<Announced>(id).is_none() {
            for warning in warnings {
                self.events.warn(path, caller, &warning.to_string());
            }
            metadata.insert(id, Announced);
        }
    }

    pub fn open_writers(&self) -> usize {
        self.writes.open_files()
    }

    /// Ends all writing, when the mount has gone.
    pub fn shut_down(&self) {
        self.open_files.all().iter().for_each(|file| file.abandon(self));
        // A save that a rename or a release began has no open file any more.
        self.writes.await_saves();
        for path in self.scratches.paths() {
            tracing::warn!("{}: a scratch file is gone with the mount", path.display());
        }
    }
}

/// The error for a name that is not there. `cdffs status` gets the reason, if there is one.
fn absence(visit: Visit, name: &OsStr, error: Error) -> Error {
    if let Some(stale) = kinds::absence_in_or_above_store(visit, name) {
        return stale;
    }
    let is_in_view = visit.node.address().is_ok_and(|address| !address.is_source());
    if asks_for_view(name) || is_in_view && error != Error::missing() {
        visit.tree.events.warn_of_error(&visit.node.path().join(name), visit.who.caller, &error);
    }
    error
}
