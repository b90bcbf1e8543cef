//! Settings of the C library's allocator.
#![allow(unsafe_code)]

/// glibc gives each thread a heap of its own, and keeps what was freed there. Requests go round all
/// our threads, so each of their heaps would grow to what the biggest request has taken.
pub fn share_among_threads(cores: usize) {
    let heaps = cores.clamp(1, 4) as i32;
    #[cfg(target_env = "gnu")]
    // SAFETY: `mallopt` takes two integers, and changes the setting under the allocator's lock.
    unsafe {
        nix::libc::mallopt(nix::libc::M_ARENA_MAX, heaps);
    }
    let _ = heaps;
}
