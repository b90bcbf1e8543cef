//! The table of what is open.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use parking_lot::Mutex;

use crate::base::Result;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct HandleNo(pub u64);

/// Open files or directories, by the number that the kernel knows them by.
pub struct Handles<T> {
    open: Mutex<HashMap<HandleNo, Arc<T>>>,
    last: AtomicU64,
}

impl<T> Default for Handles<T> {
    fn default() -> Self {
        Self { open: Mutex::default(), last: AtomicU64::new(0) }
    }
}

impl<T> Handles<T> {
    pub fn add(&self, handle: T) -> HandleNo {
        let number = HandleNo(self.last.fetch_add(1, SeqCst) + 1);
        self.open.lock().insert(number, Arc::new(handle));
        number
    }

    pub fn get(&self, number: HandleNo) -> Result<Arc<T>> {
        self.open.lock().get(&number).cloned().ok_or_else(|| nix::errno::Errno::EBADF.into())
    }

    pub fn remove(&self, number: HandleNo) -> Option<Arc<T>> {
        self.open.lock().remove(&number)
    }

    pub fn all(&self) -> Vec<Arc<T>> {
        self.open.lock().values().cloned().collect()
    }
}
