//! Tells the kernel what writing has outdated in files that it knows, and hands it small ones.
//!
//! Each request sends its own notices before it is answered, so none can be left for another.

use std::ops::Range;
use std::sync::mpsc::channel;
use std::time::Duration;

use fuser::{INodeNo, Notifier};

use crate::mount::tree::{Inode, Kernel, Outdated, Wait};

/// How long a request waits if the pages may be waiting for its own answer.
const TIMEOUT: Duration = Duration::from_millis(500);

/// It fails only if the kernel has forgotten the inode, and so its pages.
fn drop_pages(kernel: &Notifier, pages: Vec<(Inode, Range<u64>)>) {
    for (ino, bytes) in pages {
        // A length of 0 reaches to the end.
        let length = i64::try_from(bytes.end).map_or(0, |end| end - bytes.start as i64);
        let _ = kernel.inval_inode(INodeNo(ino.0), bytes.start as i64, length);
    }
}

impl Kernel for Notifier {
    fn store(&self, ino: Inode, bytes: &[u8]) -> bool {
        Notifier::store(self, INodeNo(ino.0), 0, bytes).is_ok()
    }

    fn invalidate(&self, outdated: Outdated, wait: Wait) {
        let mut pages = Vec::new();
        for (ino, bytes) in outdated {
            // A negative offset drops only the attributes, which never waits.
            let _ = self.inval_inode(INodeNo(ino.0), -1, 0);
            pages.extend(bytes.map(|bytes| (ino, bytes)));
        }
        if wait == Wait::Fully || pages.is_empty() {
            return drop_pages(self, pages);
        }
        let (kernel, (done, waiting)) = (self.clone(), channel::<()>());
        let spawned = std::thread::Builder::new().name("notify".into()).spawn(move || {
            drop_pages(&kernel, pages);
            drop(done);
        });
        match spawned {
            Ok(_) if wait == Wait::Briefly => drop(waiting.recv_timeout(TIMEOUT)),
            Ok(_) => {}
            Err(cause) => tracing::error!("open files may show old values: no thread: {cause}"),
        }
    }
}
