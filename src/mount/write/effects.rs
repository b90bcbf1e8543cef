//! What a call has done that others must hear of. The caller passes it on once no lock is held.

use std::ffi::{OsStr, OsString};
use std::ops::Range;
use std::path::Path;

use super::ids::PageCache;
use super::state::Opener;
use crate::base::{Error, Id};
use crate::edit::parse::is_json;
use crate::file::Rewrite;

pub struct Effects<'a> {
    pub outdated: Vec<ChangedBytes>,
    pub saved: Vec<Saved>,
    /// Hears of a discard at once, so that whoever sees the bytes gone also finds the reason.
    pub on_discard: &'a dyn Fn(&Opener, &Error),
}

impl<'a> Effects<'a> {
    pub fn new(on_discard: &'a dyn Fn(&Opener, &Error)) -> Self {
        Self { outdated: Vec::new(), saved: Vec::new(), on_discard }
    }
}

/// Bytes of a file that no longer read as they did. Its size may have changed too.
pub struct ChangedBytes {
    pub lineage: Id,
    pub name: OsString,
    pub bytes: Range<u64>,
    /// The caches that it is mapped through, which may know it by another name.
    pub caches: Vec<PageCache>,
}

/// A file that was saved. That outdates all that [`save_affects`], and the times of the others.
pub struct Saved {
    pub rewrite: Rewrite,
    pub opener: Opener,
}

/// Whether two names are those of one variable's values, such as `B.bin` and `B.npy`.
pub fn show_same_values(a: &OsStr, b: &OsStr) -> bool {
    share_a_stem(a, b) && !is_json(a) && !is_json(b)
}

pub fn share_a_stem(a: &OsStr, b: &OsStr) -> bool {
    Path::new(a).file_stem() == Path::new(b).file_stem()
}

/// Whether saving one file of a CDF can change how another reads. Any JSON file can tell of it.
pub fn save_affects(saved: &OsStr, other: &OsStr) -> bool {
    saved != other && (share_a_stem(saved, other) || is_json(other))
}
