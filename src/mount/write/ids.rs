//! Who can have written a byte.

use std::collections::BTreeSet;

/// One of the kernel's copies of a file. There are several if several paths lead to its CDF.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PageCache(pub u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum WriterId {
    /// One open file.
    Open(u64),
    /// All memory maps of one page cache. The kernel sends their pages through any of their open
    /// files, so those cannot be told apart.
    Maps(PageCache),
}

pub type Writers = BTreeSet<WriterId>;
