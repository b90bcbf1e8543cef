//! Watching the calls that reach a store: counts, and hooks that fail or hold them. A hook runs
//! with no lock held, so it may use the store.

use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use crate::base::Result;

/// How long a test waits for another thread before it fails.
const TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Call {
    Stat,
    ReadLink,
    List,
    Open,
    CheckRights,
    OpenForWriting,
    Create,
    CreateDirectory,
    Rename,
    Remove,
    SyncDirectory,
    /// `stat` of an open file.
    FileStat,
    Read,
    Lock,
    Write,
    SetSize,
    Sync,
}

impl Call {
    pub fn changes_the_disk(self) -> bool {
        use Call::*;
        matches!(
            self,
            Create | CreateDirectory | Rename | Remove | SyncDirectory | Write | SetSize | Sync
        )
    }
}

/// A call that is about to be made.
#[derive(Debug)]
pub struct Event<'a> {
    pub call: Call,
    /// For an open file, the path that it was opened by.
    pub path: &'a Path,
    /// The bytes that are read or written. Empty for other calls.
    pub range: Range<u64>,
}

type Hook = Arc<dyn Fn(&Event) -> Result<()> + Send + Sync>;

#[derive(Default)]
pub struct Calls {
    counts: Mutex<HashMap<Call, usize>>,
    hooks: Mutex<Vec<Hook>>,
}

impl Calls {
    pub fn before(&self, event: &Event) -> Result<()> {
        *self.counts.lock().entry(event.call).or_default() += 1;
        let hooks = self.hooks.lock().clone();
        hooks.iter().try_for_each(|hook| hook(event))
    }

    pub fn count(&self, call: Call) -> usize {
        self.counts.lock().get(&call).copied().unwrap_or(0)
    }

    pub fn total(&self) -> usize {
        self.counts.lock().values().sum()
    }

    pub fn reset_counts(&self) {
        self.counts.lock().clear();
    }

    pub fn add_hook(&self, hook: Hook) {
        self.hooks.lock().push(hook);
    }

    pub fn clear_hooks(&self) {
        self.hooks.lock().clear();
    }

    pub fn pause(&self, is_wanted: impl Fn(&Event) -> bool + Send + Sync + 'static) -> Pause {
        let gate = Arc::new(Gate::default());
        let pause = Pause(gate.clone());
        self.add_hook(Arc::new(move |event| {
            if is_wanted(event) {
                gate.hold_first();
            }
            Ok(())
        }));
        pause
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum GateState {
    #[default]
    Waiting,
    Holding,
    Open,
}

#[derive(Default)]
struct Gate {
    state: Mutex<GateState>,
    changed: Condvar,
}

impl Gate {
    fn hold_first(&self) {
        let mut state = self.state.lock();
        if *state != GateState::Waiting {
            return;
        }
        *state = GateState::Holding;
        self.changed.notify_all();
        self.changed.wait_while_for(&mut state, |state| *state == GateState::Holding, TIMEOUT);
    }
}

/// Holds one call until this is dropped.
pub struct Pause(Arc<Gate>);

impl Pause {
    /// Returns once a call is being held.
    pub fn wait_until_reached(&self) {
        let mut state = self.0.state.lock();
        self.0.changed.wait_while_for(&mut state, |state| *state == GateState::Waiting, TIMEOUT);
        assert!(*state == GateState::Holding, "the call that was to be paused never came");
    }
}

impl Drop for Pause {
    fn drop(&mut self) {
        *self.0.state.lock() = GateState::Open;
        self.0.changed.notify_all();
    }
}
