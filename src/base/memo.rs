//! A weighted LRU in which each value is made once, however many threads wait for it.
//!
//! Evicting a value that someone else holds would free nothing, so it stays, and goes on counting.
//! The lock is held neither while a value is made nor while one is dropped.

use std::hash::Hash;
use std::sync::Arc;

use foldhash::HashSet;
use lru::LruCache;
use parking_lot::{Condvar, Mutex};

use super::Result;

pub struct Memo<K, V: ?Sized> {
    state: Mutex<MemoState<K, V>>,
    made: Condvar,
    capacity: u64,
    /// How many of the values that were used last stay, whatever they weigh.
    spared: usize,
}

struct MemoState<K, V: ?Sized> {
    values: LruCache<K, (Arc<V>, u64)>,
    making: HashSet<K>,
    weight: u64,
}

impl<K: Hash + Eq + Copy, V: ?Sized> Memo<K, V> {
    pub fn new(capacity: u64, spared: usize) -> Self {
        let state =
            MemoState { values: LruCache::unbounded(), making: HashSet::default(), weight: 0 };
        Self { state: Mutex::new(state), made: Condvar::new(), capacity, spared }
    }

    /// The value, waiting for it if another thread is making it.
    pub fn get(&self, key: &K) -> Option<Arc<V>> {
        let mut state = self.state.lock();
        self.made.wait_while(&mut state, |state| state.making.contains(key));
        state.values.get(key).map(|(value, _)| value.clone())
    }

    /// Whether the value is here or on its way.
    pub fn contains(&self, key: &K) -> bool {
        let mut state = self.state.lock();
        state.values.promote(key) || state.making.contains(key)
    }

    /// `make` returns the value and its weight. A failure is not kept: each waiter tries anew.
    pub fn get_or_make(
        &self,
        key: K,
        make: impl FnOnce() -> Result<(Arc<V>, u64)>,
    ) -> Result<Arc<V>> {
        let mut state = self.state.lock();
        self.made.wait_while(&mut state, |state| state.making.contains(&key));
        if let Some((value, _)) = state.values.get(&key) {
            return Ok(value.clone());
        }
        state.making.insert(key);
        drop(state);

        let claim = Claim(self, key);
        let (value, weight) = make()?;
        let mut state = self.state.lock();
        state.weight += weight;
        state.values.put(key, (value.clone(), weight));
        let mut is_full = state.weight > self.capacity;
        drop((state, claim));
        while is_full && self.evict_sparing(self.spared) {
            is_full = self.state.lock().weight > self.capacity;
        }
        Ok(value)
    }

    pub fn remove(&self, key: &K) -> Option<Arc<V>> {
        let mut state = self.state.lock();
        let (value, weight) = state.values.pop(key)?;
        state.weight -= weight;
        Some(value)
    }

    /// Drops the oldest value that nobody else holds. `false` if there is none.
    pub fn evict(&self) -> bool {
        self.evict_sparing(0)
    }

    fn evict_sparing(&self, spared: usize) -> bool {
        let state = self.state.lock();
        let count = state.values.len().saturating_sub(spared);
        let mut oldest_first = state.values.iter().rev().take(count);
        let unused = oldest_first.find(|(_, (value, _))| Arc::strong_count(value) == 1);
        let Some((&key, _)) = unused else { return false };
        drop(state);
        self.remove(&key);
        true
    }
}

/// Wakes the waiters however `make` ends, a panic included.
struct Claim<'a, K: Hash + Eq, V: ?Sized>(&'a Memo<K, V>, K);

impl<K: Hash + Eq, V: ?Sized> Drop for Claim<'_, K, V> {
    fn drop(&mut self) {
        self.0.state.lock().making.remove(&self.1);
        self.0.made.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_that_is_held_keeps_its_weight_and_pushes_others_out() {
        let memo = Memo::new(10, 1);
        let put = |key: u8, weight| memo.get_or_make(key, || Ok((Arc::new(()), weight))).unwrap();
        let held = put(0, 6);
        (1..=3).for_each(|key| drop(put(key, 2)));
        assert_eq!([0, 1, 2, 3].map(|key| memo.contains(&key)), [true, false, true, true]);
        drop(held);
        put(4, 100);
        assert_eq!([0, 3, 4].map(|key| memo.contains(&key)), [false, false, true]);
    }
}
