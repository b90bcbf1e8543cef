//! `cdffs mount`: the daemon's life, from mounting to its last save.

use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::thread;
use std::time::{Duration, Instant};

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::stat::{Mode, umask};
use sd_notify::NotifyState;

use super::args::Mount;
use super::mount_options::apply_words;
use super::{backup, daemon, mount_point};
use crate::base::threads::cores;
use crate::base::{Context, Result, ensure, heap};
use crate::cache::Cache;
use crate::cli::progress::while_fetching;
use crate::edit::{EditOptions, Editor};
use crate::mount::fuse::Session;
use crate::mount::tree::{Tree, TreeOptions};
use crate::reader::in_mount::STATUS;
use crate::store::{Archive, Bounds, Caller, Locator, has_credentials, real_path};

/// How long after a signal the files that are open for writing get to be closed.
const GRACE: Duration = Duration::from_secs(5);
const POLL_INTERVAL: Duration = Duration::from_secs(1);

enum End {
    Unmounted(std::io::Result<()>),
    Signalled,
}

pub fn mount(mut arguments: Mount) -> Result<ExitCode> {
    if arguments.detached {
        daemon::close_inherited_descriptors();
    }
    let fuse_options = apply_words(&mut arguments)?;
    let threads = arguments.threads.unwrap_or_else(cores);
    let cache = Cache::new(arguments.cache_size, threads)?;
    let locator = arguments.remote.locator(&cache);
    let confined = fuse_options.acl == fuser::SessionACL::All;
    let bounds = Bounds { mount_point: Some(real_path(&arguments.mountpoint)?), confined };
    let archive = open_source(&locator, &arguments.source, bounds.clone())?;
    let masters = arguments.masters.as_ref().map(|given| open_masters(&locator, given, bounds));
    let masters = masters.transpose().about("--masters")?;
    if arguments.fake {
        return Ok(ExitCode::SUCCESS);
    }
    let mountpoint = mount_point::prepare(&arguments.mountpoint, archive.local_root())?;
    let mut edit_options = EditOptions { read_only: arguments.read_only, ..EditOptions::default() };
    if let Some(directory) = &arguments.backup {
        ensure!(archive.local_root().is_some(), Invalid, "--backup: a URL is never written to");
        edit_options.backup = Some(backup::prepare(directory, &archive.root, Some(&mountpoint))?);
    }
    prepare_process(threads);

    // Blocked before any thread starts, so that only the one that waits for them gets them.
    let signals: SigSet = [Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP].into_iter().collect();
    signals.thread_block()?;
    let Mount { allow_resize, verify, .. } = arguments;
    let options = TreeOptions { allow_resize, verify, confined, masters };
    let tree = Arc::new(Tree::new(archive, &cache, Editor::local(edit_options), options)?);
    let session = Session::mount(tree.clone(), &mountpoint, fuse_options, threads);
    let session = session.map_err(|cause| mount_point::explain(cause, &arguments.mountpoint))?;
    let ours = mount_point::mounted_at(&mountpoint);
    // Without /proc, the mount can only be found by its path.
    let detach = || match &ours {
        Some(ours) => mount_point::detach(ours),
        None => mount_point::unmount(&mountpoint, true).about(mountpoint.display()),
    };
    let poll_signals = session.signal_poller();
    let (ends, end) = channel();
    let signalled = ends.clone();
    thread::Builder::new().spawn(move || ends.send(End::Unmounted(session.run())))?;
    thread::Builder::new().spawn(move || signals.wait().map(|_| signalled.send(End::Signalled)))?;

    // Closing can wait for a server that hangs, so it has a thread of its own.
    let files = tree.reader.files.clone();
    thread::Builder::new().name("close".into()).spawn(move || {
        loop {
            thread::sleep(POLL_INTERVAL);
            files.close_idle(POLL_INTERVAL);
        }
    })?;
    if let Err(cause) = std::fs::metadata(mountpoint.join(STATUS)) {
        let _ = detach();
        return Err(cause).about("the mount does not answer");
    }
    let news = format!("{} is mounted at {}", tree.reader.archive.address(), mountpoint.display());
    if arguments.detached {
        if arguments.verbose {
            tracing::info!("{news}");
        }
        daemon::report_ready()?;
    }
    tracing::info!("{news}");
    let _ = sd_notify::notify(&[NotifyState::Ready]);

    let first = loop {
        match end.recv_timeout(POLL_INTERVAL) {
            Err(RecvTimeoutError::Timeout) => poll_signals(),
            first => break first,
        }
    };
    let _ = sd_notify::notify(&[NotifyState::Stopping]);
    let outcome = match first {
        Ok(End::Unmounted(outcome)) => outcome.about("the mount failed"),
        _ => detach().map(|()| wait_for_writers(&tree, &end)),
    };
    tree.shut_down();
    outcome.map(|()| ExitCode::SUCCESS)
}

/// Fails now, and not at the first read, if the source cannot be read.
fn open_source(locator: &Locator, given: &Path, bounds: Bounds) -> Result<Archive> {
    let archive = while_fetching(|| locator.archive(given, bounds))?;
    if let Some(directory) = archive.local_root().filter(|root| root.is_dir()) {
        std::fs::read_dir(directory).about(given.display())?;
    }
    if archive.bounds.confined && has_credentials(given) {
        let address = archive.address();
        tracing::warn!("with allow_other, your credentials for {address} serve every user");
    }
    Ok(archive)
}

fn open_masters(locator: &Locator, given: &Path, bounds: Bounds) -> Result<Archive> {
    let masters = open_source(locator, given, bounds)?;
    let address = masters.address();
    ensure!(
        masters.top(&Caller::Daemon)?.stat.is_directory(),
        Invalid,
        "{address}: not a directory"
    );
    let hidden_by = masters.local_root().zip(masters.bounds.mount_point.as_ref());
    let is_hidden = hidden_by.is_some_and(|(root, mount_point)| root.starts_with(mount_point));
    ensure!(!is_hidden, Invalid, "{address}: the mount would hide it");
    Ok(masters)
}

fn prepare_process(threads: usize) {
    heap::share_among_threads(threads);
    crate::store::local::use_inotify();
    // Each CDF that is being read takes a descriptor.
    if let Ok((_, hard)) = getrlimit(Resource::RLIMIT_NOFILE) {
        let _ = setrlimit(Resource::RLIMIT_NOFILE, hard, hard);
    }
    // The callers' own masks apply to what they make.
    umask(Mode::empty());
    let _ = std::env::set_current_dir("/");
}

fn wait_for_writers(tree: &Tree, end: &Receiver<End>) {
    let start = Instant::now();
    while end.recv_timeout(Duration::from_millis(50)).is_err()
        && tree.open_writers() > 0
        && start.elapsed() < GRACE
    {}
}
