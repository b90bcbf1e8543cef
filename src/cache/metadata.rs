//! All that has been parsed or worked out, within one budget: headers, indexes, listings,
//! catalogues, merges and views.
//!
//! A key is the [`Id`] of what a value was made from, so most values never go out of date, and are
//! only forgotten. Each weighs what it keeps in memory, less the cached values that it holds.

use std::any::{Any, TypeId};
use std::sync::{Arc, Weak};

use foldhash::HashMap;
use parking_lot::Mutex;

use crate::base::{Id, Memo, Result};

/// What one read needs at a time, which must not evict itself however big it is.
const SPARED: usize = 4;
/// No value counts as more than this part of the budget. A merge of very many files would otherwise
/// be pushed out by each small value, and made anew for each read.
const BIGGEST_PART: u64 = 3;
/// The table's own cost for a value.
const ENTRY_BYTES: u64 = 160;

type Erased = dyn Any + Send + Sync;
type Key = (TypeId, Id);

pub trait Weigh: Any + Send + Sync {
    /// About what this keeps in memory, in bytes.
    fn weight(&self) -> u64 {
        size_of_val(self) as u64
    }
}

pub struct MetadataCache {
    values: Memo<Key, Erased>,
    max_weight: u64,
    interned: Mutex<HashMap<Key, Weak<Erased>>>,
}

fn key_of<T: Any>(id: Id) -> Key {
    (TypeId::of::<T>(), id)
}

fn typed<T: Any + Send + Sync>(value: Arc<Erased>) -> Arc<T> {
    value.downcast().expect("a key holds its value's type")
}

impl MetadataCache {
    pub fn new(budget: u64) -> Self {
        let (values, max_weight) = (Memo::new(budget, SPARED), budget / BIGGEST_PART);
        Self { values, max_weight, interned: Mutex::default() }
    }

    pub fn get<T: Weigh>(&self, id: Id) -> Option<Arc<T>> {
        self.values.get(&key_of::<T>(id)).map(typed)
    }

    /// The value is made once, however many threads ask for it.
    pub fn get_or_make<T: Weigh>(
        &self,
        id: Id,
        make: impl FnOnce() -> Result<T>,
    ) -> Result<Arc<T>> {
        let weighed = || {
            let value = make()?;
            let weight = ENTRY_BYTES + value.weight().min(self.max_weight);
            Ok((Arc::new(value) as Arc<Erased>, weight))
        };
        self.values.get_or_make(key_of::<T>(id), weighed).map(typed)
    }

    /// As [`Self::get_or_make`], for values that go out of date. `make` is given the old one.
    pub fn get_or_renew<T: Weigh>(
        &self,
        id: Id,
        is_current: impl FnOnce(&T) -> bool,
        make: impl FnOnce(Option<&T>) -> Result<T>,
    ) -> Result<Arc<T>> {
        let old = match self.get(id) {
            Some(cached) if is_current(&cached) => return Ok(cached),
            old => old,
        };
        if old.is_some() {
            self.remove::<T>(id);
        }
        // What another thread is making by now was begun after this call, and so is new enough.
        self.get_or_make(id, || make(old.as_deref()))
    }

    /// Adds a value unless there is one, and returns the one that is there now.
    pub fn insert<T: Weigh>(&self, id: Id, value: T) -> Arc<T> {
        self.get_or_make(id, || Ok(value)).expect("the value has been made")
    }

    pub fn remove<T: Weigh>(&self, id: Id) -> Option<Arc<T>> {
        self.values.remove(&key_of::<T>(id)).map(typed)
    }

    pub fn clear(&self) {
        while self.values.evict() {}
    }

    /// The value with this id that someone holds already, or else a new one, which is not kept.
    /// Threads that ask at once may each make one, and all get the first.
    pub fn intern<T: Any + Send + Sync>(
        &self,
        id: Id,
        make: impl FnOnce() -> Result<T>,
    ) -> Result<Arc<T>> {
        let key = key_of::<T>(id);
        if let Some(held) = self.interned.lock().get(&key).and_then(Weak::upgrade) {
            return Ok(typed(held));
        }
        let new: Arc<Erased> = Arc::new(make()?);
        let mut interned = self.interned.lock();
        if let Some(held) = interned.get(&key).and_then(Weak::upgrade) {
            return Ok(typed(held));
        }
        if interned.len() == interned.capacity() {
            interned.retain(|_, value| value.strong_count() > 0);
            // Room for as many again pays for the next sweep.
            let count = interned.len();
            interned.reserve(count);
        }
        interned.insert(key, Arc::downgrade(&new));
        Ok(typed(new))
    }
}
