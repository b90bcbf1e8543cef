//! One huge-page mapping, handed out in runs and reused. All memory `unsafe` is here.
#![allow(unsafe_code)]

use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::time::Duration;
use std::{io, slice, thread};

use memmap2::{MmapOptions, MmapRaw};
use parking_lot::{Mutex, MutexGuard};

use crate::base::{Extent, FreeList};

const PAGE: u64 = 4096;
const HUGE_PAGE: u64 = 2 << 20;

/// How far into a page the first byte of a file lies. The kernel's copy is up to three times
/// slower when its destination lies just past its source within a page, and readers' buffers
/// begin at 0 (aligned ones) or 16 (malloc's and numpy's).
const SKEW: u64 = 128;

/// How much fresh memory is kept ready. Faulting a huge page in takes longer than reading a small
/// file does, and in a virtual machine many times longer.
const READY_BYTES: u64 = 16 << 20;
/// Lets the read that has used the ready memory finish, before more is made.
const READY_AFTER: Duration = Duration::from_millis(3);

pub struct Arena {
    map: MmapRaw,
    /// Where the first whole huge page of the mapping begins.
    base: u64,
    size: u64,
    state: Mutex<State>,
}

struct State {
    free: FreeList,
    used: u64,
    /// Memory below this offset has been faulted in.
    touched: u64,
    /// No memory past this offset has been lent out.
    reached: u64,
    readiness: Readiness,
}

/// Whether a thread faults memory in before it is needed.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Readiness {
    Unwanted,
    Idle,
    UnderWay,
}

impl Arena {
    pub fn new(size: u64) -> io::Result<Arc<Self>> {
        let size = size / PAGE * PAGE;
        let mapped = size.saturating_add(HUGE_PAGE) as usize;
        let map = MmapRaw::from(MmapOptions::new().len(mapped).no_reserve_swap().map_anon()?);
        // Without transparent huge pages, the cache works with small ones.
        #[cfg(target_os = "linux")]
        let _ = map.advise(memmap2::Advice::HugePage);
        let base = (map.as_ptr() as u64).wrapping_neg() % HUGE_PAGE;
        let mut free = FreeList::default();
        free.give(Extent { at: 0, size });
        Ok(Arc::new(Self {
            map,
            base,
            size,
            state: Mutex::new(State {
                free,
                used: 0,
                touched: 0,
                reached: 0,
                readiness: Readiness::Unwanted,
            }),
        }))
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn used(&self) -> u64 {
        self.state.lock().used
    }

    /// Room for `len` bytes that lie at `offset` in their file.
    pub fn take(self: &Arc<Self>, offset: u64, len: usize) -> Option<Buffer> {
        let skip = if len as u64 >= 4 * PAGE { (offset + SKEW) % PAGE } else { 0 };
        let size = (skip + len as u64).max(1).next_multiple_of(PAGE);
        let mut state = self.state.lock();
        let run = Extent { at: state.free.take(size, 0)?, size };
        state.used += size;
        // Threads that fault a fresh huge page together each zero one, so the first to get a
        // part of it faults it in under the lock. Pages that are wholly its own can wait.
        let last_page = (run.end() - 1) / HUGE_PAGE * HUGE_PAGE;
        if state.touched <= last_page {
            state.touched = last_page + HUGE_PAGE;
            // SAFETY: the byte lies in `run`, which is inside the mapping and not yet lent out.
            unsafe { self.address(run.end() - 1).write_volatile(0) };
        }
        state.reached = state.reached.max(run.end());
        self.start_if_short(state);
        Some(Buffer(Storage::Arena { arena: self.clone(), run, skip, len }))
    }

    /// From now on, has a thread fault in the memory that will be lent next.
    pub fn keep_ready(self: &Arc<Self>) {
        let mut state = self.state.lock();
        state.readiness = Readiness::Idle;
        self.start_if_short(state);
    }

    fn start_if_short(self: &Arc<Self>, mut state: MutexGuard<State>) {
        let is_short = state.touched < self.size.min(state.reached + READY_BYTES / 2);
        if is_short && state.readiness == Readiness::Idle {
            state.readiness = Readiness::UnderWay;
            drop(state);
            let arena = self.clone();
            let _ = thread::Builder::new().name("ready".into()).spawn(move || arena.make_ready());
        }
    }

    fn make_ready(&self) {
        thread::sleep(READY_AFTER);
        loop {
            let mut state = self.state.lock();
            let start = state.touched;
            if start >= self.size.min(state.reached + READY_BYTES) {
                state.readiness = Readiness::Idle;
                return;
            }
            state.touched += HUGE_PAGE;
            drop(state);
            let (at, len) = (self.base + start, HUGE_PAGE.min(self.size - start));
            // Before Linux 5.14 this fails, and is not tried again.
            if !self.populate(at as usize, len as usize) {
                return;
            }
        }
    }

    #[cfg(target_os = "linux")]
    fn populate(&self, at: usize, len: usize) -> bool {
        self.map.advise_range(memmap2::Advice::PopulateWrite, at, len).is_ok()
    }

    #[cfg(not(target_os = "linux"))]
    fn populate(&self, _at: usize, _len: usize) -> bool {
        false
    }

    fn address(&self, at: u64) -> *mut u8 {
        self.map.as_mut_ptr().wrapping_add((self.base + at) as usize)
    }
}

/// Bytes in the arena, which go back to it when dropped, or else on the heap.
pub struct Buffer(Storage);

enum Storage {
    Arena { arena: Arc<Arena>, run: Extent, skip: u64, len: usize },
    Heap(Vec<u8>),
}

impl Buffer {
    pub fn is_in_budget(&self) -> bool {
        matches!(self.0, Storage::Arena { .. })
    }
}

impl From<Vec<u8>> for Buffer {
    fn from(bytes: Vec<u8>) -> Self {
        Self(Storage::Heap(bytes))
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match &self.0 {
            // SAFETY: `take` gave this buffer alone a run that holds `skip + len` bytes. They are
            // initialised, as all anonymous memory is, and the `Arc` keeps them mapped.
            Storage::Arena { arena, run, skip, len } => unsafe {
                slice::from_raw_parts(arena.address(run.at + skip), *len)
            },
            Storage::Heap(bytes) => bytes,
        }
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        match &mut self.0 {
            // SAFETY: as in `deref`, and `&mut self` rules out a second view.
            Storage::Arena { arena, run, skip, len } => unsafe {
                slice::from_raw_parts_mut(arena.address(run.at + *skip), *len)
            },
            Storage::Heap(bytes) => bytes,
        }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if let Storage::Arena { arena, run, .. } = &self.0 {
            let mut state = arena.state.lock();
            state.free.give(*run);
            state.used -= run.size;
        }
    }
}
