//! What a mount lets the tree tell the kernel's caches.

use std::collections::BTreeMap;
use std::ops::Range;

use super::node::Inode;
use std::sync::OnceLock;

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

pub trait KernelCache: Send + Sync {
    /// Changed pages of memory maps are written back first. It is called with no lock held.
    fn invalidate(&self, outdated: Outdated, wait: Wait);
}

/// Does nothing until there is a mount.
#[derive(Default)]
pub struct Kernel(OnceLock<Box<dyn KernelCache>>);

impl Kernel {
    pub fn connect(&self, cache: impl KernelCache + 'static) {
        self.0.get_or_init(|| Box::new(cache));
    }

    pub fn invalidate(&self, outdated: Outdated, wait: Wait) {
        if let Some(cache) = self.0.get() {
            cache.invalidate(outdated, wait);
        }
    }
}
