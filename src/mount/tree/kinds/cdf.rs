//! A CDF's own directory, the only kind whose files can be written. Beside the CDF's files it shows
//! those that are being written, and scratch files.

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::sync::Arc;

use super::source::subdirectory;
use super::{Caching, Child, DirectoryKind, SMALL_FILE, Visit, caching_of};
use crate::base::{Id, Result, ensure, error};
use crate::cache::{ContentRef, Memory};
use crate::dataset::{Dataset, stems};
use crate::edit::parse::WriteTarget;
use crate::edit::why_read_only;
use crate::file::{Follower, Snapshot};
use crate::formats::{Meaning, flat};
use crate::mount::tree::Tree;
use crate::mount::tree::node::{Attr, Node, NodeKind};
use crate::mount::tree::open_file::{OpenMode, Shown};
use crate::mount::write::{Opener, Writer};
use crate::reader::{Contents, Directory, asks_for_view};
use crate::store::Caller;

pub struct CdfDirectory {
    directory: Directory,
    contents: Contents,
}

/// The CDF of a directory that the caller may write in.
pub fn writable_snapshot(tree: &Tree, caller: &Caller, node: &Node) -> Result<Arc<Snapshot>> {
    let visit = Visit { tree, who: caller.into(), node };
    visit.find(None)?.writable(visit)
}

impl CdfDirectory {
    pub fn find(visit: Visit, directory: Directory, only: Option<&OsStr>) -> Result<Self> {
        let mut contents = directory.contents(only)?;
        let lineage = contents.snapshot.as_ref().map(|snapshot| snapshot.lineage());
        if let (Some(name), Some(lineage)) = (only, lineage)
            && visit.tree.writes.await_releases(lineage, name)
        {
            contents = visit.enter()?.contents(only)?;
        }
        let (dataset, path) = (contents.folder.dataset(), &directory.source.path);
        let path = path.strip_prefix(&visit.tree.reader.archive.root).unwrap_or(path);
        visit.tree.announce(visit.who.caller, path, dataset, &dataset.schema.warnings);
        Ok(Self { directory, contents })
    }

    fn dataset(&self) -> &Dataset {
        self.contents.folder.dataset()
    }

    /// What the inode numbers of its files change with.
    fn version(&self) -> Id {
        self.contents.snapshot.as_ref().map_or(self.dataset().id, |snapshot| snapshot.lineage())
    }

    /// Its CDF, unless that is of a kind that nobody can save.
    fn savable(&self) -> Result<Option<&Arc<Snapshot>>> {
        let Some(snapshot) = &self.contents.snapshot else { return Ok(None) };
        let outline = snapshot.outline(&self.directory.caller)?;
        Ok(why_read_only(snapshot, &outline).is_none().then_some(snapshot))
    }

    fn file_child(&self, size: u64) -> Result<Child> {
        let attr = Attr::of_source(&self.contents.stat).file(size);
        let attr = if self.savable()?.is_some() { attr } else { attr.read_only() };
        Ok((NodeKind::File(self.version()), attr))
    }

    fn note_walk(&self, visit: Visit, name: &OsStr) {
        // A wrong guess would cost a server's bandwidth.
        if visit.tree.reader.archive.store.is_remote() {
            return;
        }
        let stem = name.to_str().and_then(flat::stem_in_outline);
        let name = stem.and_then(|stem| stems::name_of(stem.as_bytes()).ok());
        if let (Some(snapshot), Some(name)) = (&self.contents.snapshot, name) {
            visit.tree.walks.note(visit.who.caller, visit.who.thread.unwrap_or(0), snapshot, &name);
        }
    }

    /// A file that can be saved follows our saves. One without writers is held too, if it is small.
    fn shown(
        &self,
        visit: Visit,
        name: &OsStr,
        content: ContentRef,
        is_settled: bool,
    ) -> Result<Shown> {
        let is_writable = !visit.tree.editor.options.read_only;
        let Some(snapshot) = self.savable()?.filter(|_| is_writable) else {
            return if is_settled { visit.fixed(content) } else { Ok(Shown::Fixed(content)) };
        };
        visit.tree.writes.rules().seen.note_read(snapshot.path(), name, &content);
        let follower = |content| Follower::new(visit.who.caller, snapshot.clone(), content);
        let held = if is_settled { visit.held(&content)? } else { None };
        Ok(match held {
            Some(held) => Shown::HeldFollowing(follower(held)),
            None => Shown::Following(follower(content)),
        })
    }
}

impl DirectoryKind for CdfDirectory {
    fn names(&self, visit: Visit) -> Result<Vec<OsString>> {
        let mut names =
            Vec::from_iter(self.contents.folder.names()?.into_iter().map(OsString::from));
        let scratch_files = visit.tree.scratches.names_in(&visit.node.path());
        for name in visit.tree.writes.names(self.version()).into_iter().chain(scratch_files) {
            if !names.contains(&name) {
                names.push(name);
            }
        }
        Ok(names)
    }

    fn child(&self, visit: Visit, name: &OsStr) -> Result<Child> {
        let (tree, folder) = (visit.tree, &self.contents.folder);
        if let Some(written) = tree.writes.size(self.version(), name) {
            let (kind, attr) = self.file_child(written.size)?;
            return Ok((kind, Attr { mtime: written.modified, ..attr }));
        }
        if let Some(file) = name.to_str().map(|name| folder.file(name)).transpose()?.flatten() {
            let (kind, attr) = self.file_child(file.size()?)?;
            // A lookup is a large share of reading a small variable, and `open` checks again.
            let has_values = file.meaning().and_then(Meaning::values_of).is_some();
            let name_may_be_cached = has_values && attr.size <= SMALL_FILE && !tree.confined;
            return Ok((kind, Attr { name_may_be_cached, ..attr }));
        }
        if let Some(scratch) = tree.scratches.get(&visit.node.path().join(name)) {
            let written = scratch.size();
            let attr = Attr::of_source(&self.contents.stat).file(written.size);
            let mut attr = Attr { mtime: written.modified, ..attr };
            if let Caller::Other(user) = &scratch.maker {
                (attr.uid, attr.gid) = (user.uid, user.gid);
            }
            return Ok((NodeKind::Scratch(scratch), attr));
        }
        if asks_for_view(name) {
            return subdirectory(visit, &self.directory, name);
        }
        Err(folder.absence(&name.to_string_lossy()))
    }

    fn open(&self, visit: Visit, node: &Node, mode: OpenMode) -> Result<(Shown, Caching)> {
        if let NodeKind::Scratch(scratch) = &node.kind {
            return Ok((Shown::Scratch(scratch.clone()), Caching::Drop));
        }
        // The kernel answers this by looking the path up again.
        ensure!(node.version() == Some(self.version()), Stale, "the file has a new version");
        let has_writers = visit.tree.writes.has_writers(self.version(), &node.name);
        let file = self.contents.folder.file(&node.name.to_string_lossy())?;
        let content = match &file {
            Some(file) => file.open()?,
            None if has_writers => Memory::shared([]),
            None => return Err(error!(NotFound, "the file is gone")),
        };
        let is_settled = !has_writers && !mode.write && file.is_some_and(|file| file.is_settled());
        if is_settled {
            self.note_walk(visit, &node.name);
        }
        let shown = self.shown(visit, &node.name, content, is_settled)?;
        Ok((shown, caching_of(node, is_settled.then_some(self.dataset().id))))
    }

    fn writable(&self, visit: Visit) -> Result<Arc<Snapshot>> {
        let Some(snapshot) = &self.contents.snapshot else {
            return Err(error!(ReadOnly, "a CDF that cannot be read is read-only"));
        };
        visit.tree.editor.check_writable(visit.who.caller, snapshot)?;
        Ok(snapshot.clone())
    }

    /// Makes a new variable's `.npy`, or a scratch file.
    fn create(&self, visit: Visit, name: &OsStr) -> Result<Option<Writer>> {
        let (tree, caller) = (visit.tree, visit.who.caller.clone());
        let (snapshot, path) = (self.writable(visit)?, visit.node.path().join(name));
        match target_of(tree, self.dataset(), &path)? {
            Some(WriteTarget::Existing(_)) => Ok(None),
            Some(_) => tree.writes.open(Opener { caller, snapshot, path }, None).map(Some),
            None => tree.scratches.create(&caller, &path).map(|()| None),
        }
    }

    fn make_directory(&self, _: Visit, _: &OsStr, _: u16) -> Result<()> {
        Err(error!(Forbidden, "a CDF holds no directories; make this one beside it"))
    }
}

/// As [`WriteTarget::of`]. A name that is refused for want of a declaration says what is wrong
/// with the scratch file that was meant as one.
pub fn target_of(tree: &Tree, dataset: &Dataset, path: &Path) -> Result<Option<WriteTarget>> {
    WriteTarget::of(dataset, path.file_name().expect("a file has a name")).map_err(|error| {
        let declaration = path.with_extension("json");
        let name = declaration.file_name().expect("a file has a name");
        match tree.scratches.get(&declaration).map(|scratch| scratch.check_declares(name)) {
            Some(Err(cause)) => error!(Invalid, "{} declares no variable: {cause}", name.display()),
            _ => error,
        }
    })
}
