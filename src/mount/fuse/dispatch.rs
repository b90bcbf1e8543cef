//! Runs a request so that nothing can stall or kill the mount: not a source that hangs, and not
//! a panic.
//!
//! A request runs on the thread that read it, unless that is the last free one; then it gets a
//! thread of its own. One that only reads can be given up while it waits, when its process is
//! told to end.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use fuser::Errno;

use super::FuseOptions;
use super::call::Call;
use super::interrupt::{Reply, Waiting};
use super::spin::Spinner;
use super::translate::errno;
use crate::base::{Error, Result};
use crate::file::retrying;
use crate::mount::tree::Tree;

pub struct Server {
    pub tree: Arc<Tree>,
    pub options: FuseOptions,
    pub spinner: Spinner,
    /// Whether files are served without the page cache.
    pub direct_io: AtomicBool,
    pub waiting: Waiting,
    /// Of those that read the kernel's requests.
    pub free_threads: AtomicUsize,
}

/// The right to run a request on the thread that read it.
pub struct Permit<'a>(&'a AtomicUsize);

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        self.0.fetch_add(1, SeqCst);
    }
}

impl Server {
    pub fn permit(&self) -> Option<Permit<'_>> {
        let others_are_free = self.free_threads.fetch_sub(1, SeqCst) > 1;
        let permit = Permit(&self.free_threads);
        others_are_free.then_some(permit)
    }

    pub fn run(self: &Arc<Self>, job: impl FnOnce(&Self) + Send + 'static) {
        match self.permit() {
            Some(permit) => {
                job(self);
                drop(permit);
                self.spinner.after_reply();
            }
            None => {
                let server = self.clone();
                // Without a thread the job is dropped, and fuser answers EIO for it.
                let _ =
                    std::thread::Builder::new().name("overflow".into()).spawn(move || job(&server));
            }
        }
    }

    /// Does `work`, and hands its result to `answer`: without a reply if the request was given up,
    /// so that it can undo what the kernel will never hear of.
    pub fn serve<R: Reply, T>(
        self: &Arc<Self>,
        call: Call,
        reply: R,
        work: impl FnMut(&Tree, &Call) -> Result<T> + Send + 'static,
        answer: impl FnOnce(&Self, Option<R>, T) + Send + 'static,
    ) {
        let reply = self.waiting.add(&call, reply);
        self.run(move |server| {
            let result = server.work(&call, work);
            match (server.waiting.take(&call, &reply), result) {
                (reply, Ok(value)) => answer(server, reply, value),
                (Some(reply), Err(errno)) => reply.fail(errno),
                (None, Err(_)) => {}
            }
        });
    }

    /// Does the work, and again if one of our saves overtakes it. Here an error is logged, and
    /// becomes an errno.
    pub fn work<T>(
        &self,
        call: &Call,
        mut work: impl FnMut(&Tree, &Call) -> Result<T>,
    ) -> Result<T, Errno> {
        let mut once = || work(&self.tree, call);
        let attempt =
            AssertUnwindSafe(|| if call.may_be_repeated() { retrying(once) } else { once() });
        let result = catch_unwind(attempt).unwrap_or_else(|_| Err(Error::bug()));
        result.map_err(|error| {
            call.log(&self.tree, &error);
            errno(&error)
        })
    }
}
