//! Requests that wait, and giving one up when its process is told to end.
//!
//! The kernel interrupts a request that a process waits for. But it fills the page cache by
//! read-ahead in the background, where only a fatal signal ends the wait for a page, and Python's
//! Ctrl-C is not one. So we poll for those. Once read-ahead has failed, the kernel asks again in the
//! foreground.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use fuser::Errno;
use nix::libc;
use parking_lot::Mutex;
use procfs::process::Status;

use super::call::{Call, CallKind};
use crate::base::{error, process};
use crate::mount::tree::Tree;

/// A request that has waited less than this is about to be answered anyway.
const WORTH_INTERRUPTING: Duration = Duration::from_millis(200);
/// A process may go on after its signal, so read-ahead that is only a little slow is left alone.
const MIN_POLLED_WAIT: Duration = Duration::from_secs(2);
const ENDING_SIGNALS: [i32; 5] =
    [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGKILL, libc::SIGTERM];

/// Any of fuser's replies.
pub trait Reply: Send + 'static {
    fn fail(self, errno: Errno);
}

macro_rules! replies {
    ($($reply:ident),*) => {$(
        impl Reply for fuser::$reply {
            fn fail(self, errno: Errno) {
                self.error(errno);
            }
        }
    )*};
}
replies!(
    ReplyAttr,
    ReplyCreate,
    ReplyData,
    ReplyDirectoryPlus,
    ReplyEmpty,
    ReplyEntry,
    ReplyOpen,
    ReplyStatfs
);

/// A reply that goes to whoever takes it first: the work, or an interrupt.
pub type SharedReply<R> = Arc<Mutex<Option<R>>>;

/// The requests that can be given up, by their ids.
#[derive(Default)]
pub struct Waiting(Mutex<HashMap<u64, WaitingCall>>);

struct WaitingCall {
    pid: u32,
    since: Instant,
    give_up: Box<dyn FnOnce(&Tree) + Send>,
}

impl Waiting {
    pub fn add<R: Reply>(&self, call: &Call, reply: R) -> SharedReply<R> {
        let shared = Arc::new(Mutex::new(Some(reply)));
        if !call.may_be_given_up() {
            return shared;
        }
        // Weak, so that a job which is dropped still has fuser answer for it.
        let (reply, kind) = (Arc::downgrade(&shared), call.kind);
        let give_up = Box::new(move |tree: &Tree| {
            let Some(reply) = reply.upgrade().and_then(|reply| reply.lock().take()) else { return };
            // Closing the file must fail too.
            if let CallKind::Read(handle) = kind
                && let Ok(file) = tree.open_files.get(handle)
            {
                file.fail(&error!(Io, "a read was interrupted"));
            }
            reply.fail(Errno::EINTR);
        });
        let waiting = WaitingCall { pid: call.pid, since: Instant::now(), give_up };
        self.0.lock().insert(call.id, waiting);
        shared
    }

    /// The reply, unless the request has been given up.
    pub fn take<R>(&self, call: &Call, reply: &SharedReply<R>) -> Option<R> {
        self.0.lock().remove(&call.id);
        reply.lock().take()
    }

    /// The kernel asks this for any signal. Most programs do not retry a read after EINTR, so only
    /// a signal that means "end" gives one up. EAGAIN has fuser ask again a little later.
    pub fn interrupt(&self, tree: &Tree, id: u64) -> Result<(), Errno> {
        let found = self.0.lock().get(&id).map(|request| (request.pid, request.since));
        let (pid, since) = found.ok_or(Errno::EAGAIN)?;
        // A process that cannot be seen is not left stuck.
        let is_to_end = || process::status(pid).is_none_or(|status| is_told_to_end(&status));
        if since.elapsed() < WORTH_INTERRUPTING || !is_to_end() {
            return Err(Errno::EAGAIN);
        }
        self.give_up(tree, id);
        Ok(())
    }

    /// Gives up the requests that the kernel would have interrupted, were they not read-ahead.
    pub fn poll_signals(&self, tree: &Tree) {
        let requests = self.0.lock();
        let old = requests.iter().filter(|(_, request)| request.since.elapsed() >= MIN_POLLED_WAIT);
        let old: Vec<_> = old.map(|(&id, request)| (id, request.pid)).collect();
        drop(requests);
        for (id, pid) in old {
            if process::status(pid).is_some_and(|status| is_told_to_end(&status)) {
                self.give_up(tree, id);
            }
        }
    }

    fn give_up(&self, tree: &Tree, id: u64) {
        let request = self.0.lock().remove(&id);
        if let Some(request) = request {
            (request.give_up)(tree);
        }
    }
}

fn is_told_to_end(status: &Status) -> bool {
    let pending = (status.sigpnd | status.shdpnd) & !status.sigblk;
    ENDING_SIGNALS.iter().any(|signal| pending & (1 << (signal - 1)) != 0)
}
