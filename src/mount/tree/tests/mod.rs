//! The tree without a mount, on copies of the fixtures.

mod model;
mod names;

use std::fs;
use std::path::Path;

use super::*;
use crate::base::Result;
use crate::cache::Cache;
use crate::edit::{EditOptions, Editor};
use crate::mount::write::{FlushKind, Route, Write};
use crate::store::Caller;
use crate::store::{Archive, Bounds};
use std::sync::Arc;

/// In memory where there is such a file system, since these tests sync thousands of times.
fn scratch_directory() -> tempfile::TempDir {
    tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap()
}

fn fixture(name: &str) -> Vec<u8> {
    fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/cdf").join(name)).unwrap()
}

fn tree_of(source: &Path) -> Tree {
    let archive = Archive::local(source, Bounds::default()).unwrap();
    let editor = Editor::local(EditOptions::default());
    Tree::new(archive, &Cache::new(2 << 20, 2).unwrap(), editor, TreeOptions::default()).unwrap()
}

const ANEW: OpenMode = OpenMode { truncate: true, ..OpenMode::WRITE };

fn written(at: usize, bytes: &[u8]) -> Write<'_> {
    Write { at: at as u64, appends: false, route: Route::Direct, bytes }
}

impl Tree {
    fn file(&self, handle: HandleNo) -> Arc<OpenFile> {
        self.open_files.get(handle).unwrap()
    }

    fn ino_of(&self, name: &str) -> Inode {
        self.lookup(&Caller::Daemon, ROOT, name.as_ref()).unwrap().ino
    }

    fn read_all(&self, name: &str) -> Vec<u8> {
        let handle = self.open(&Caller::Daemon, self.ino_of(name), OpenMode::READ).unwrap().handle;
        let bytes = self.read_part(handle, 0, 1 << 30);
        self.release(handle);
        bytes
    }

    fn read_part(&self, handle: HandleNo, at: usize, size: usize) -> Vec<u8> {
        self.file(handle)
            .read(self, at as u64, size as u64)
            .unwrap()
            .iter()
            .flat_map(|chunk| chunk.to_vec())
            .collect()
    }

    /// Opens a file, works on it, and closes it.
    fn edit(
        &self,
        name: &str,
        mode: OpenMode,
        work: impl FnOnce(HandleNo) -> Result<()>,
    ) -> Result<()> {
        let handle = self.open(&Caller::Daemon, self.ino_of(name), mode)?.handle;
        let result = work(handle).and_then(|()| self.file(handle).flush(self, FlushKind::Close));
        self.release(handle);
        result
    }

    fn put(&self, name: &str, mode: OpenMode, at: usize, bytes: &[u8]) -> Result<()> {
        self.edit(name, mode, |handle| self.file(handle).write(self, &written(at, bytes)))
    }

    fn append(&self, name: &str, bytes: &[u8]) -> Result<()> {
        self.edit(name, OpenMode::WRITE, |handle| {
            self.file(handle).write(self, &Write { appends: true, ..written(0, bytes) })
        })
    }
}
