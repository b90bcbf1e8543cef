//! Counters, and the recent errors, warnings and discarded writes that `cdffs status` shows.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::SystemTime;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::base::Error;
use crate::store::Caller;

const KEPT: usize = 100;

#[derive(Default)]
pub struct Events {
    pub(super) reads: AtomicU64,
    pub(super) bytes_read: AtomicU64,
    pub(super) saves: AtomicU64,
    pub(super) errors: Recent,
    pub(super) warnings: Recent,
    pub(super) discarded: Recent,
}

#[derive(Default)]
pub(super) struct Recent {
    events: Mutex<VecDeque<Event>>,
    pub count: AtomicU64,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Event {
    pub time: String,
    pub path: String,
    pub cause: String,
    /// Whose it is. `None` for root and the daemon's user.
    #[serde(skip)]
    uid: Option<u32>,
}

impl Event {
    pub(super) fn new(time: SystemTime, path: String, cause: String) -> Self {
        let time = jiff::Timestamp::try_from(time).unwrap_or_default();
        Self { time: format!("{time:.0}"), path, cause, uid: None }
    }
}

impl Recent {
    /// Says whether it is news, and not a repeat of one of the last few.
    fn add(&self, path: &Path, who: &Caller, cause: &str) -> bool {
        let event = Event::new(SystemTime::now(), path.display().to_string(), cause.into());
        let new = Event { uid: who.uid(), ..event };
        let is_same =
            |old: &Event| old.uid == new.uid && old.path == new.path && old.cause == cause;

        self.count.fetch_add(1, Relaxed);
        let mut entries = self.events.lock();
        let repeated = entries.iter().position(is_same);
        match repeated {
            Some(number) => drop(entries.remove(number)),
            None if entries.len() == KEPT => drop(entries.pop_front()),
            None => {}
        }
        entries.push_back(new);
        repeated.is_none()
    }

    /// Paths and causes can be secrets, so other users see only their own.
    pub fn shown_to(&self, who: &Caller) -> Vec<Event> {
        let entries = self.events.lock();
        let visible = entries.iter().filter(|entry| who.uid().is_none() || who.uid() == entry.uid);
        visible.cloned().collect()
    }
}

impl Events {
    pub(super) fn count_read(&self, bytes: u64) {
        self.reads.fetch_add(1, Relaxed);
        self.bytes_read.fetch_add(bytes, Relaxed);
    }

    pub fn error(&self, path: &Path, who: &Caller, error: &Error) {
        if self.errors.add(path, who, &error.message) {
            tracing::error!("{}: {error}", path.display());
        }
    }

    /// An error that is the caller's own mistake, such as a view name that makes no sense.
    pub(super) fn warn_of_error(&self, path: &Path, caller: &Caller, error: &Error) {
        if self.errors.add(path, caller, &error.message) {
            tracing::info!("{}: {error}", path.display());
        }
    }

    pub(super) fn warn(&self, path: &Path, caller: &Caller, warning: &str) {
        if self.warnings.add(path, caller, warning) {
            tracing::warn!("{}: {warning}", path.display());
        }
    }

    pub(super) fn discard(&self, path: &Path, who: &Caller, cause: &Error) {
        self.discarded.add(path, who, &cause.message);
        tracing::error!("{}: a write was discarded: {cause}", path.display());
    }
}
