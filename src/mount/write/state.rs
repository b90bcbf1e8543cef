//! All that is known of one writer. Its bytes lie in the draft's stage.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::ids::PageCache;
use super::session::WriteSession;
use crate::base::{Error, Id};
use crate::file::Snapshot;
use crate::store::Caller;

/// How long a release may take to arrive.
pub const RELEASE_DELAY: Duration = Duration::from_millis(100);

/// Who has opened a file of which CDF.
#[derive(Clone)]
pub struct Opener {
    pub caller: Caller,
    pub snapshot: Arc<Snapshot>,
    /// The file's path in the mount.
    pub path: PathBuf,
}

impl Opener {
    pub fn name(&self) -> &OsStr {
        self.path.file_name().expect("a file has a name")
    }

    pub fn lineage(&self) -> Id {
        self.snapshot.lineage()
    }
}

pub struct WriterState {
    pub opener: Opener,
    pub session: WriteSession,
    pub closing: Closing,
    /// It lasts across saves: a shell's `>` is saved at each child's close, and is still one file.
    pub has_emptied: bool,
    /// Whether it may write on at offsets that only the copy of what it has saved still has.
    pub needs_copy: bool,
    pub mapping: Mapping,
}

/// An open file's part in memory maps.
#[derive(Default)]
pub struct Mapping {
    /// The caches through which it can map the file. It answers for all stores through them.
    pub caches: Vec<PageCache>,
    pub has_sent_pages: bool,
    /// Why stores that may be its own were lost. Its other bytes are saved, but every close fails.
    pub loss: Option<Error>,
}

/// Whether a writer's release may be on its way.
///
/// The kernel does not say whether a close is the last. It sends the release after `close` or
/// `munmap` has returned, and another thread may serve the program's next call first. That call
/// waits a moment, so as not to see bytes that are as good as gone. Nothing that is saved depends
/// on the wait.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Closing {
    /// It has not been closed since it last called `write`.
    #[default]
    Open,
    Closed(Instant),
    /// Pages of its map have come since the close, as they do when a map ends.
    PagesCame(Instant),
    /// Pages came and no release followed, so its map lives on.
    StillMapped,
}

impl Closing {
    pub fn after_pages(self, now: Instant) -> Self {
        match self {
            Self::Open | Self::StillMapped => self,
            Self::PagesCame(last) if now >= last + RELEASE_DELAY => Self::StillMapped,
            Self::Closed(_) | Self::PagesCame(_) => Self::PagesCame(now),
        }
    }

    /// Until when its release is worth waiting for.
    pub fn release_due(self) -> Option<Instant> {
        match self {
            Self::Closed(time) | Self::PagesCame(time) => Some(time + RELEASE_DELAY),
            Self::Open | Self::StillMapped => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_map_that_lives_on_is_waited_for_only_once() {
        let start = Instant::now();
        let after = |delays: u32| start + delays * RELEASE_DELAY;
        let first = Closing::Closed(start).after_pages(after(50));
        assert_eq!(first.release_due(), Some(after(51)));
        assert_eq!(first.after_pages(after(51)).after_pages(after(52)).release_due(), None);
        assert_eq!(Closing::Open.after_pages(start).release_due(), None);
    }
}
