//! Passing on what writing has done: to the kernel's caches, and to `cdffs status`.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use super::node::{Inode, Node};
use super::rewrite;
use super::tree::Tree;
use crate::base::{Error, error};
use crate::file::Rewrite;
use crate::mount::write::{EVERYTHING, Effects, Opener, Saved, save_affects, show_same_values};

/// The inodes whose attributes the kernel must forget, with the bytes that it must forget too.
pub type Outdated = BTreeMap<Inode, Option<Range<u64>>>;

/// How long a request may wait for the kernel to drop pages. That waits for pages that are locked
/// or being written back, which some requests themselves hold up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    Fully,
    Briefly,
    Not,
}

/// What a mount lets the tree do to the kernel's caches.
pub trait Kernel: Send + Sync {
    /// Changed pages of memory maps are written back first, so call it with no lock held.
    fn invalidate(&self, outdated: Outdated, wait: Wait);

    /// Puts all of a file's bytes into the page cache, and says whether that has worked.
    fn store(&self, ino: Inode, bytes: &[u8]) -> bool;
}

pub fn invalidate(tree: &Tree, outdated: Outdated, wait: Wait) {
    if let Some(kernel) = tree.kernel.get() {
        kernel.invalidate(outdated, wait);
    }
}

fn add(outdated: &mut Outdated, ino: Inode, bytes: Option<Range<u64>>) {
    let known = outdated.entry(ino).or_default();
    *known = match (known.take(), bytes) {
        (Some(a), Some(b)) => Some(a.start.min(b.start)..a.end.max(b.end)),
        (a, b) => a.or(b),
    };
}

/// Runs `work` on a file, and passes its effects on before it returns, even if it fails.
pub fn with_effects<T>(
    tree: &Tree,
    node: &Node,
    wait: Wait,
    work: impl FnOnce(&mut Effects) -> T,
) -> T {
    let log =
        |opener: &Opener, cause: &Error| tree.events.discard(&opener.path, &opener.caller, cause);
    let mut effects = Effects::new(&log);
    let outcome = work(&mut effects);
    effects.saved.iter().for_each(|saved| note_save(tree, saved));
    if !effects.outdated.is_empty() {
        tree.writes.note_change();
        invalidate(tree, outdated_by(tree, &effects, node), wait);
    }
    outcome
}

fn note_save(tree: &Tree, Saved { rewrite, opener }: &Saved) {
    if *rewrite == Rewrite::Whole {
        rewrite::after_save(tree, opener.lineage(), opener.name());
    }
    for file in tree.open_files.all() {
        let is_affected =
            *file.node.name == *opener.name() || save_affects(opener.name(), &file.node.name);
        if is_affected && file.node.lineage() == Some(opener.lineage()) {
            file.hold_again(tree);
        }
    }
    tree.events.saves.fetch_add(1, Relaxed);
    let declaration = opener.path.with_extension("json");
    if tree.scratches.remove(&declaration).is_some() {
        let cause = error!(Invalid, "it was written before its variable existed; write it again");
        tree.events.discard(&declaration, &opener.caller, &cause);
    }
}

/// Files that are not open need at most a new size: their next `open` decides what else is kept.
fn outdated_by(tree: &Tree, effects: &Effects, own: &Node) -> Outdated {
    let (handles, mut outdated) = (tree.open_files.all(), Outdated::new());
    for node in handles.iter().map(|handle| &*handle.node).chain([own]) {
        let Some(lineage) = node.lineage() else { continue };
        for saved in effects.saved.iter().filter(|saved| saved.opener.lineage() == lineage) {
            let is_affected = save_affects(saved.opener.name(), &node.name);
            add(&mut outdated, node.ino, is_affected.then_some(EVERYTHING));
        }
        let files = effects.outdated.iter();
        for file in files.filter(|file| file.lineage == lineage && *file.name == *node.name) {
            add(&mut outdated, node.ino, Some(file.bytes.clone()));
        }
    }
    for file in &effects.outdated {
        for node in tree.nodes.of_cdf(file.lineage) {
            if show_same_values(&file.name, &node.name) && node.attr().name_may_be_cached {
                add(&mut outdated, node.ino, None);
            }
        }
        for cache in &file.caches {
            add(&mut outdated, Inode(cache.0), Some(file.bytes.clone()));
        }
    }
    outdated
}
