//! What all datasets of a process share, and running a call politely.
//!
//! A forked child has none of its parent's threads, and any lock may have been held by one of them.
//! So it touches nothing that the parent made, not even to free it, and starts afresh.
//!
//! The one lock here is taken only with the GIL, which a thread that forks holds too.

use std::cell::Cell;
use std::collections::HashMap;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::rc::Rc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use pyo3::prelude::*;

use crate::base::interrupt::{self, interrupted};
use crate::base::{Error, Result};
use crate::cache::Cache;
use crate::file::{FileOptions, Files};
use crate::store::{Locator, RemoteSettings};
use crate::time::leap;

/// How often a call looks for Ctrl-C. That takes the GIL.
const SIGNAL_INTERVAL: Duration = Duration::from_millis(100);
/// How long a fork waits for other threads' calls to end.
const FORK_TIMEOUT: Duration = Duration::from_millis(200);

static CURRENT: Mutex<Option<OwnedByProcess<Arc<Shared>>>> = Mutex::new(None);

pub struct Shared {
    cache: Arc<Cache>,
    trusting: Arc<Files>,
    verifying: Arc<Files>,
    /// One for each set of settings, so that datasets share a server's connections and its pauses.
    locators: Mutex<HashMap<RemoteSettings, Arc<Locator>>>,
    calls: AtomicUsize,
}

/// A value that is left alone in a forked child.
pub struct OwnedByProcess<T> {
    pid: u32,
    value: Option<T>,
}

impl<T> OwnedByProcess<T> {
    pub fn new(value: T) -> Self {
        Self { pid: std::process::id(), value: Some(value) }
    }

    pub fn is_ours(&self) -> bool {
        self.pid == std::process::id()
    }
}

impl<T> Deref for OwnedByProcess<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.value.as_ref().expect("it is taken only when this is dropped")
    }
}

impl<T> Drop for OwnedByProcess<T> {
    fn drop(&mut self) {
        if !self.is_ours() {
            let _leaked = ManuallyDrop::new(self.value.take());
        }
    }
}

/// Whether a call can wait for a server or for other threads, which no signal would end.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pace {
    Quick,
    MayHang,
}

impl Shared {
    pub fn current(_gil: Python<'_>) -> Result<Arc<Self>> {
        let mut current = CURRENT.lock().expect("nothing panics under it");
        if let Some(ours) = current.as_ref().filter(|shared| shared.is_ours()) {
            return Ok(Arc::clone(ours));
        }
        leap::load_from_environment()?;
        // Made now, since a fork could catch another thread making it.
        leap::table();
        let cache = Cache::for_one_job()?;
        let files = |verify| Files::new(&cache, FileOptions { verify, ..FileOptions::default() });
        let (trusting, verifying) = (files(false), files(true));
        let (locators, calls) = Default::default();
        let shared = Arc::new(Self { cache, trusting, verifying, locators, calls });
        *current = Some(OwnedByProcess::new(shared.clone()));
        Ok(shared)
    }

    pub fn cache(&self) -> &Arc<Cache> {
        &self.cache
    }

    pub fn files(&self, verify: bool) -> Arc<Files> {
        if verify { self.verifying.clone() } else { self.trusting.clone() }
    }

    pub fn locator(&self, settings: &RemoteSettings) -> Arc<Locator> {
        let new = || Arc::new(Locator::new(settings.clone(), &self.cache));
        let mut locators = self.locators.lock().expect("nothing panics under it");
        locators.entry(settings.clone()).or_insert_with(new).clone()
    }

    /// Does work without the GIL, until it ends or a signal's handler raises.
    pub fn call<T: Send + 'static>(
        self: &Arc<Self>,
        py: Python<'_>,
        pace: Pace,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> PyResult<T> {
        match pace {
            Pace::Quick => self.call_here(py, work),
            Pace::MayHang => self.call_on_thread(py, work),
        }
    }

    /// As [`Self::call`], for work that looks for an interrupt often enough.
    pub fn call_here<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce() -> Result<T> + Send,
    ) -> PyResult<T> {
        py.detach(|| {
            let (raised, checked_at) = (Rc::new(Cell::new(None)), Cell::new(Instant::now()));
            let noted = raised.clone();
            let check = move || {
                if checked_at.get().elapsed() < SIGNAL_INTERVAL {
                    return Ok(());
                }
                checked_at.set(Instant::now());
                Python::attach(|py| py.check_signals()).map_err(|exception| {
                    noted.set(Some(exception));
                    interrupted()
                })
            };
            let outcome = interrupt::with_check(check, || self.run(work));
            raised.take().map_or_else(|| Ok(outcome?), Err)
        })
    }

    /// After an interrupt, the thread ends by itself as soon as it can.
    fn call_on_thread<T: Send + 'static>(
        self: &Arc<Self>,
        py: Python<'_>,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> PyResult<T> {
        let (shared, (sender, receiver)) = (self.clone(), channel());
        let is_abandoned = Arc::new(AtomicBool::new(false));
        let seen_by_thread = is_abandoned.clone();
        std::thread::Builder::new().name("cdffs".into()).spawn(move || {
            let check =
                move || if seen_by_thread.load(SeqCst) { Err(interrupted()) } else { Ok(()) };
            let _ = sender.send(interrupt::with_check(check, || shared.run(work)));
        })?;
        py.detach(move || {
            loop {
                match receiver.recv_timeout(SIGNAL_INTERVAL) {
                    Ok(outcome) => return Ok(outcome?),
                    Err(RecvTimeoutError::Disconnected) => return Err(Error::bug().into()),
                    Err(RecvTimeoutError::Timeout) => {}
                }
                let signals = Python::attach(|py| py.check_signals());
                signals.inspect_err(|_| is_abandoned.store(true, SeqCst))?;
            }
        })
    }

    fn run<T>(&self, work: impl FnOnce() -> T) -> T {
        self.calls.fetch_add(1, SeqCst);
        let outcome = work();
        self.trusting.close_idle(Duration::ZERO);
        self.verifying.close_idle(Duration::ZERO);
        self.calls.fetch_sub(1, SeqCst);
        outcome
    }
}

/// For just before a fork. The crate behind our locks keeps one table for the whole process, which
/// is safest to inherit when no thread is in it. Holding the GIL keeps new calls out.
#[pyfunction]
pub fn await_calls(_gil: Python<'_>) {
    let current = CURRENT.lock().expect("nothing panics under it");
    let Some(shared) = current.as_ref().filter(|shared| shared.is_ours()) else { return };
    let start = Instant::now();
    while shared.calls.load(SeqCst) > 0 && start.elapsed() < FORK_TIMEOUT {
        std::thread::sleep(FORK_TIMEOUT / 1000);
    }
}
