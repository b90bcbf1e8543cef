//! A file that is written anew or renamed over, while others have it open for reading.
//!
//! They must not get half of the old values and half of the new, so they are *frozen*: they stay
//! with the old values for as long as those can be had, and then get ESTALE. The kernel would show
//! them the new ones through its page cache, of which an inode has only one. So their inode is
//! *retired*, and the name leads to a new one from then on.

use std::ffi::OsStr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashSet;
use parking_lot::Mutex;

use super::node::Node;
use super::{OpenFile, Tree};
use crate::base::{Id, Result, error};
use crate::mount::write::show_same_values;

/// The kernel releases a file a moment after its `close`, and such a reader is none any more.
const RELEASE_TIMEOUT: Duration = Duration::from_millis(20);

/// The threads whose `open` has been sent back to look its name up again, which the kernel does once.
#[derive(Default)]
pub struct Retries(Mutex<HashSet<u32>>);

fn readers(tree: &Tree, lineage: Id, is_wanted: impl Fn(&OpenFile) -> bool) -> Vec<Arc<OpenFile>> {
    let mut files = tree.open_files.all();
    files
        .retain(|file| !file.mode.write && file.node.lineage() == Some(lineage) && is_wanted(file));
    files
}

/// An inode that a writer has open cannot be retired.
pub fn freeze(tree: &Tree, reader: &OpenFile) {
    reader.freeze();
    let files = tree.open_files.all();
    if !files.iter().any(|file| file.mode.write && file.node.ino == reader.node.ino) {
        reader.node.retire();
    }
}

fn freeze_all(tree: &Tree, readers: &[Arc<OpenFile>]) {
    readers.iter().for_each(|reader| freeze(tree, reader));
}

fn lasting_readers(tree: &Tree, lineage: Id, name: &OsStr) -> Vec<Arc<OpenFile>> {
    let start = Instant::now();
    loop {
        let found = readers(tree, lineage, |file| *file.node.name == *name && !file.is_frozen());
        if found.is_empty() || start.elapsed() >= RELEASE_TIMEOUT {
            return found;
        }
        std::thread::sleep(RELEASE_TIMEOUT / 100);
    }
}

/// Call it before a file is emptied or renamed over.
pub fn freeze_readers(tree: &Tree, lineage: Id, name: &OsStr) {
    freeze_all(tree, &lasting_readers(tree, lineage, name));
}

/// Call it before an open with O_TRUNC. ESTALE has the kernel find the new inode, and open that.
pub fn before_open(tree: &Tree, thread: Option<u32>, node: &Node) -> Result<()> {
    let Some(lineage) = node.lineage() else { return Ok(()) };
    let first_try = thread.filter(|thread| !tree.retries.0.lock().remove(thread));
    let (own, others): (Vec<_>, Vec<_>) = lasting_readers(tree, lineage, &node.name)
        .into_iter()
        .partition(|reader| reader.node.ino == node.ino);
    freeze_all(tree, &others);
    let Some(thread) = first_try else {
        own.iter().for_each(|reader| reader.freeze());
        return Ok(());
    };
    freeze_all(tree, &own);
    if !node.is_retired() {
        return Ok(());
    }
    tree.retries.0.lock().insert(thread);
    Err(error!(Stale, "the file has readers, who keep its inode"))
}

/// Call it when a file that was written anew has been saved, for those who read its values by
/// another name, or opened it meanwhile.
pub fn after_save(tree: &Tree, lineage: Id, name: &OsStr) {
    let is_left_behind = |file: &OpenFile| {
        let is_same_file = *file.node.name == *name;
        if is_same_file { !file.has_seen_draft } else { show_same_values(name, &file.node.name) }
    };
    freeze_all(tree, &readers(tree, lineage, is_left_behind));
}
