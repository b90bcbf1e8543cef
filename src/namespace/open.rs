//! Opening a file.

use std::sync::atomic::AtomicU32;
use std::sync::{Arc, OnceLock};

use parking_lot::{Mutex, RwLock};

use super::directory::DataDirectory;
use super::handle::{Handle, OpenMode, Shown};
use super::handles::HandleNo;
use super::node::{Inode, Node, ReadPattern, Role};
use super::tree::{Requester, Tree};
use super::zarr::{never_missing, store_node};
use crate::base::{Id, Result, ensure, error};
use crate::content::{LookAhead, Memory};
use crate::dataset::stems;
use crate::file::{Version, retrying};
use crate::formats::{flat, json};

/// The buffer of a C `FILE`.
const STDIO_BLOCK: u64 = 8192;

/// What the kernel's page cache may do with a file that has just been opened.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Caching {
    /// What it holds of the file is still right. Never for a file that has writers, whose memory
    /// maps may hold only pages that we have served since they opened it.
    Keep,
    Drop,
    /// The file's size is not known ahead.
    Never,
}

pub struct Opened {
    pub handle: HandleNo,
    pub caching: Caching,
    pub pattern: ReadPattern,
    /// Whether no read can fail, so that a close has nothing to report.
    pub is_infallible: bool,
}

impl Tree {
    pub fn open<'a>(
        &self,
        who: impl Into<Requester<'a>>,
        ino: Inode,
        mode: OpenMode,
    ) -> Result<Opened> {
        let (who, node) = (who.into(), self.nodes.get(ino)?);
        let opened = retrying(|| self.open_once(who, node.clone(), mode));
        let is_in_store = node.parent.as_deref().and_then(store_node).is_some();
        if is_in_store { opened.map_err(never_missing) } else { opened }
    }

    fn open_once(&self, who: Requester, node: Arc<Node>, mode: OpenMode) -> Result<Opened> {
        let caller = who.caller;
        let (shown, caching) = match &node.role {
            Role::Status => {
                ensure!(!mode.write, Denied, "the status cannot be written");
                let text = json::of(self.status(caller)).to_string();
                (Shown::new(Memory::shared(text), None), Caching::Never)
            }
            Role::Scratch(_) => {
                let directory = self.data_directory(caller, node.parent(), None)?;
                let version = directory.version().ok().cloned();
                (Shown::new(Memory::shared([]), version), Caching::Drop)
            }
            Role::File(inode_version) => {
                let directory = self.directory_of_file(who, &node, *inode_version)?;
                let opened = self.open_file(who, &node, &directory, *inode_version, mode)?;
                self.admit_to_store(who, &node, &directory.folder)?;
                opened
            }
            _ => return Err(nix::errno::Errno::EISDIR.into()),
        };
        let writer = match &shown.version {
            _ if !mode.write => None,
            Some(version) => Some(self.open_writer(caller, &node, version, mode)?),
            None => return Err(error!(ReadOnly, "a CDF that cannot be read is read-only")),
        };
        let pattern = if mode.write { ReadPattern::Bulk } else { node.last_seen.lock().pattern };
        let is_infallible = shown.is_held;
        let handle = Handle {
            node,
            caller: caller.clone(),
            mode,
            shown: Mutex::new(shown),
            ahead: LookAhead::default(),
            small_reads: AtomicU32::new(0),
            writer: RwLock::new(writer),
            failure: OnceLock::new(),
            failed_fills: Mutex::default(),
        };
        Ok(Opened { handle: self.handles.add(handle), caching, pattern, is_infallible })
    }

    fn open_file(
        &self,
        who: Requester,
        node: &Node,
        directory: &DataDirectory,
        inode_version: Id,
        mode: OpenMode,
    ) -> Result<(Shown, Caching)> {
        // The kernel answers this by looking the path up again.
        ensure!(directory.inode_version() == inode_version, Stale, "the file has a new version");
        let version =
            if mode.write { Some(directory.version()?) } else { directory.version().ok() };
        let has_writers = mode.write || self.writes.has_writers(inode_version, &node.name);
        let file = directory.folder.file(&node.name.to_string_lossy())?;
        let content = match &file {
            Some(file) => file.open()?,
            None if self.writes.has_writers(inode_version, &node.name) => Memory::shared([]),
            None => return Err(error!(NotFound, "the file is gone")),
        };
        let mut shown = Shown::new(content, version.cloned());
        self.note_reading(node, &shown);

        let is_settled = !has_writers && file.is_some_and(|file| file.is_settled());
        if is_settled {
            self.note_walk(who, node, version);
            // A file that follows our saves may come to have values that cannot be read.
            if self.options.policy.read_only || !directory.can_be_saved() {
                shown = self.hold(shown)?;
            }
            self.fetch_tail(&shown);
        }
        let now = is_settled.then_some(directory.dataset().id.short());
        let before = std::mem::replace(&mut node.last_seen.lock().cached, now);
        Ok((shown, if is_settled && before == now { Caching::Keep } else { Caching::Drop }))
    }

    fn note_walk(&self, who: Requester, node: &Node, version: Option<&Arc<Version>>) {
        let stem = node.name.to_str().and_then(flat::stem_in_outline);
        let name = stem.and_then(|stem| stems::name_of(stem.as_bytes()).ok());
        if let (Some(version), Some(name)) = (version, name) {
            self.walks.note(who.caller, who.thread.unwrap_or(0), version, &name);
        }
    }

    /// Decodes a small file at once. Damage is left for the read that meets it.
    fn hold(&self, shown: Shown) -> Result<Shown> {
        match self.holder.hold(&shown.content) {
            Ok(Some(content)) => Ok(Shown { content, is_held: true, ..shown }),
            Err(error) if !error.is_damage() => Err(error),
            _ => Ok(shown),
        }
    }

    /// `np.fromfile` finds a file's size with `fseek`, which reads any partial last block while
    /// Python's other threads are locked out. They should not wait for the network.
    fn fetch_tail(&self, shown: &Shown) {
        let size = shown.content.size();
        if self.archive.local_root().is_none() && !size.is_multiple_of(STDIO_BLOCK) {
            let _ = shown.content.read(size - size % STDIO_BLOCK..size, &mut Vec::new());
        }
    }
}
