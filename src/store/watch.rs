//! Whether what a walk of some directories saw still holds, without walking them again.

use std::path::Path;
use std::time::{Duration, Instant};

use super::stat::Stat;

/// Covers the names in its directories, and the bytes and rights of the files that they lead to
/// directly. It need not see a change that is made through a link in another directory.
pub trait Watch: Send + Sync {
    /// Covers one more directory from now on, so call it before listing that.
    fn add(&mut self, _directory: &Path, _stat: &Stat) {}

    /// Whether nothing can have changed. Once it is `false`, it stays so.
    fn is_current(&self) -> bool;

    /// `false` if it has come to cover only names, so that each file needs a `stat`.
    fn covers_files(&self) -> bool {
        true
    }
}

/// A watch that sees nothing, and takes a walk to hold for some time.
pub fn trust_for(time: Duration) -> Box<dyn Watch> {
    Box::new(Timed { renewed: Instant::now(), time })
}

struct Timed {
    renewed: Instant,
    time: Duration,
}

impl Watch for Timed {
    fn is_current(&self) -> bool {
        self.renewed.elapsed() < self.time
    }
}
