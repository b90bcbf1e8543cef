//! Settings of the C library's allocator.
#![allow(unsafe_code)]

/// glibc gives each thread a heap of its own, and keeps what was freed there. Requests go round all
/// our threads, so each of their heaps would grow to what the biggest request has taken.
pub fn share_among_threads(cores: usize) {
    #[cfg(target_env = "gnu")]
    for (setting, value) in [
        (nix::libc::M_ARENA_MAX, cores.clamp(1, 4) as i32),
        // fuser's buffers of 16 MiB stay untouched only if they are mapped afresh.
        (nix::libc::M_MMAP_THRESHOLD, 4 << 20),
        // A save's working buffers are worth keeping from one block to the next.
        (nix::libc::M_TRIM_THRESHOLD, 8 << 20),
    ] {
        // SAFETY: `mallopt` takes two integers, and changes a setting under the allocator's lock.
        unsafe { nix::libc::mallopt(setting, value) };
    }
    let _ = cores;
}

/// Returns freed pages to the system, also from between blocks that are in use. glibc keeps those,
/// and small blocks that live on split them, so that they are too short for the next big one.
pub fn give_back() {
    #[cfg(target_env = "gnu")]
    // SAFETY: `malloc_trim` takes an integer, and touches only free memory, under the allocator's lock.
    unsafe {
        nix::libc::malloc_trim(0);
    }
}
