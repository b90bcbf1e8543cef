//! The tree as a FUSE file system. The handlers only translate, so that all behaviour can be tested
//! without a mount, and `dispatch` keeps a request that hangs or panics from harming the others.

mod attach;
mod call;
mod dispatch;
mod handlers;
mod interrupt;
mod listing;
mod notify;
mod spin;
mod translate;

use std::path::Path;
use std::sync::Arc;

use fuser::{Config, MountOption, SessionACL};

use crate::mount::tree::Tree;
use dispatch::Server;

/// Threads that read the kernel's requests, beyond two for each core.
const SPARE_THREADS: usize = 8;

#[derive(Clone, Default)]
pub struct FuseOptions {
    /// Serve reads through the kernel's page cache.
    pub kernel_cache: bool,
    pub acl: SessionACL,
    /// Passed on to the kernel.
    pub flags: Vec<MountOption>,
    /// The owner, group and mask to show instead of the source's. They grant nothing.
    pub uid: Option<u32>,
    pub gid: Option<u32>,
    pub umask: u16,
}

pub struct Session {
    session: fuser::Session<handlers::Handlers>,
    server: Arc<Server>,
}

impl Session {
    /// Mounts the tree. Requests wait in the kernel until [`Self::run`].
    pub fn mount(
        tree: Arc<Tree>,
        mountpoint: &Path,
        options: FuseOptions,
        cores: usize,
    ) -> std::io::Result<Self> {
        let threads = (2 * cores).min(32) + SPARE_THREADS;
        let mut config = Config::default();
        config.acl = options.acl;
        config.n_threads = Some(threads);
        config.mount_options = options.flags.clone();
        if !options.flags.iter().any(|flag| matches!(flag, MountOption::FSName(_))) {
            config.mount_options.push(MountOption::FSName(tree.reader.archive.address()));
        }
        let (spinner, direct_io, waiting) = Default::default();
        let free_threads = threads.into();
        let server = Arc::new(Server { tree, options, spinner, direct_io, waiting, free_threads });
        let session = attach::attach(handlers::Handlers(server.clone()), mountpoint, config)?;
        server.tree.kernel.get_or_init(|| Box::new(session.notifier()));
        server.spinner.start(&session)?;
        Ok(Self { session, server })
    }

    /// What to call every second or so, for Ctrl-C to end a reader of the page cache.
    pub fn signal_poller(&self) -> impl Fn() + use<> {
        let server = self.server.clone();
        move || server.waiting.poll_signals(&server.tree)
    }

    /// Serves until the file system is unmounted.
    pub fn run(self) -> std::io::Result<()> {
        self.session.run()
    }
}
