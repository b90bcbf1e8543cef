//! Decodes ahead of a sequential reader on all cores. Random readers get no look-ahead.

use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;

use super::content::ContentRef;
use super::pieces::Cache;

/// How much a worker takes on at a time.
const TASK: u64 = 256 << 10;
/// The kernel's own read-ahead can deliver a sequential reader's requests this far out of order.
const DISORDER: u64 = 256 << 10;

/// One open file's reading pattern, and the work that is queued for it.
#[derive(Default)]
pub struct LookAhead(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    /// Where the last read ended.
    end: u64,
    /// How much has been read in sequence.
    streak: u64,
    /// What no worker has taken on yet.
    queued: Range<u64>,
    /// Workers that have been started and have not run out of work.
    workers: usize,
}

impl LookAhead {
    /// Notes a read that is about to be served, and starts on what will follow it.
    pub fn note(&self, cache: &Cache, content: &ContentRef, read: &Range<u64>) {
        let len = read.end - read.start;
        let mut state = self.0.lock();
        let slack = if state.streak >= DISORDER { DISORDER } else { 0 };
        if read.start.abs_diff(state.end) > slack {
            state.streak = 0;
            state.queued = 0..0;
        }
        // A big read from the start is the head of a bigger one. Elsewhere it takes a second
        // read to tell, and small ones must add up first: stdio reads twice for any request.
        let proven = if read.start == 0 && len >= TASK { 4 * len } else { state.streak };
        // What is decoded ahead should still be in the processor's cache when it is read.
        let most = (cache.size() / 16).min(cache.threads() as u64 * (2 << 20));
        let window = if proven < TASK / 2 { 0 } else { (4 * proven).min(most) };
        state.streak += len;
        state.end = read.end;

        // The reader's own thread starts at once on the head of this read.
        let start = state.queued.start.max(read.start + TASK.min(len));
        let end = (read.end + window).min(content.size());
        let end = if end == content.size() || window == 0 { end } else { end / TASK * TASK };
        state.queued = start..end.max(state.queued.end);
        let tasks = state.queued.end.saturating_sub(start).div_ceil(TASK) as usize;
        // Waking workers costs more than a warm read does, so idle ones wait for half a window.
        let is_worth_it =
            state.workers > 0 || end == content.size() || end.saturating_sub(start) >= window / 2;
        let wanted =
            if is_worth_it { tasks.min(cache.threads()).saturating_sub(state.workers) } else { 0 };
        state.workers += wanted;
        drop(state);
        for _ in 0..wanted {
            start_worker(cache, self.0.clone(), content);
        }
    }
}

impl Drop for LookAhead {
    fn drop(&mut self) {
        self.0.lock().queued = 0..0;
    }
}

fn start_worker(cache: &Cache, state: Arc<Mutex<State>>, content: &ContentRef) {
    let content = Arc::downgrade(content);
    cache.in_background(move || {
        loop {
            let mut state = state.lock();
            let content = content.upgrade().filter(|c| state.queued.start < c.size());
            let Some(content) = content.filter(|_| !state.queued.is_empty()) else {
                state.workers -= 1;
                return;
            };
            let start = state.queued.start;
            let end = (start / TASK * TASK + TASK).min(state.queued.end).min(content.size());
            state.queued.start = end;
            drop(state);
            content.warm(start..end);
            // The reader, and the thread that serves it, should not wait out a time slice.
            std::thread::yield_now();
        }
    });
}
