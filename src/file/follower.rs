//! Going on across our own saves, which may move any block of a file.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::Snapshot;
use crate::base::{Kind, Result};
use crate::store::Caller;

const MIN_TRIES: u32 = 4;
const MAX_TRIES: u32 = 200;
/// After this long, a file that never holds still is given up.
const TIMEOUT: Duration = Duration::from_secs(10);

/// Does `work` again for as long as saves overtake it. It must find its snapshots anew each time.
pub fn retrying<T>(mut work: impl FnMut() -> Result<T>) -> Result<T> {
    let start = Instant::now();
    let mut tries = 0;
    loop {
        tries += 1;
        let error = match work() {
            Err(error) if error.is_superseded() => error,
            outcome => return outcome,
        };
        let is_given_up = tries >= MAX_TRIES || tries >= MIN_TRIES && start.elapsed() >= TIMEOUT;
        if is_given_up {
            return Err(error.as_kind(Kind::Stale));
        }
    }
}

/// Something that was made from a snapshot, and is made again from each that our saves lead to.
pub struct Follower<T> {
    pub caller: Caller,
    state: Mutex<(Arc<Snapshot>, T)>,
}

impl<T: Clone> Follower<T> {
    pub fn new(caller: &Caller, snapshot: Arc<Snapshot>, value: T) -> Self {
        Self { caller: caller.clone(), state: Mutex::new((snapshot, value)) }
    }

    /// The value as it was last made.
    pub fn last(&self) -> T {
        self.state.lock().1.clone()
    }

    /// Does `work` on the latest value. `remake` is given the old snapshot and the new one. If it
    /// declines, or someone else has changed the file, the old value reads from the cache or fails.
    ///
    /// A save that has not ended is waited for only if it gets in the way.
    pub fn with<R>(
        &self,
        remake: impl Fn(&Snapshot, &Arc<Snapshot>) -> Result<Option<T>>,
        mut work: impl FnMut(&T) -> Result<R>,
    ) -> Result<R> {
        let mut was_overtaken = false;
        let final_outcome = retrying(|| {
            let (snapshot, mut value) = self.state.lock().clone();
            let is_behind = was_overtaken || snapshot.source.generation.has_successor();
            was_overtaken = true;
            if is_behind {
                let latest = match snapshot.latest(&self.caller) {
                    Err(error) if error.kind == Kind::Stale => return Ok(work(&value)),
                    other => other?,
                };
                let Some(new) = remake(&snapshot, &latest)? else { return Ok(work(&value)) };
                value = new;
                *self.state.lock() = (latest, value.clone());
            }
            work(&value).map(Ok)
        });
        final_outcome?
    }
}
