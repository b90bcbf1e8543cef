//! Bounds the memory of the plots that are being drawn, which lies outside the cache.
//!
//! A drawing waits for its share while it holds the claim on its own picture, and no other lock.

use parking_lot::{Condvar, Mutex};

use crate::base::heap;

/// For the whole process: ten ordinary plots, or one of the widest.
const MAX_BYTES: u64 = 128 << 20;
/// The canvas, a spectrogram's grid, and a batch of records.
const FIXED_BYTES: u64 = 12 << 20;
/// A spectrogram's bin, its mean, and its value in a record and in the tables.
const BYTES_PER_COMPONENT: u64 = 112;

static RESERVED: Mutex<u64> = Mutex::new(0);
static RELEASED: Condvar = Condvar::new();

/// The memory of one drawing, until this is dropped.
pub struct Reservation(u64);

impl Reservation {
    pub fn wait_for(components: u64) -> Self {
        let bytes = MAX_BYTES.min(FIXED_BYTES + BYTES_PER_COMPONENT * components);
        let mut reserved = RESERVED.lock();
        RELEASED.wait_while(&mut reserved, |reserved| *reserved + bytes > MAX_BYTES);
        *reserved += bytes;
        Self(bytes)
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        heap::give_back();
        *RESERVED.lock() -= self.0;
        RELEASED.notify_all();
    }
}
