//! What /proc says of a process.

use procfs::FromBufRead;
use procfs::process::{Stat, Status};

/// `None` for a process that is gone, or cannot be seen from here.
pub fn status(pid: u32) -> Option<Status> {
    Status::from_buf_read(read(pid, "status")?.as_bytes()).ok()
}

/// As [`status`].
pub fn stat(pid: u32) -> Option<Stat> {
    procfs::FromRead::from_read(read(pid, "stat")?.as_bytes()).ok()
}

/// Whether a thread is waiting in `mkdir`. FUSE does not say what a lookup is for.
pub fn is_in_mkdir(thread: u32) -> bool {
    #[cfg(target_arch = "x86_64")]
    let calls = [nix::libc::SYS_mkdirat, nix::libc::SYS_mkdir];
    #[cfg(not(target_arch = "x86_64"))]
    let calls = [nix::libc::SYS_mkdirat];
    let line = read(thread, "syscall").unwrap_or_default();
    let number = line.split(' ').next().and_then(|number| number.parse().ok());
    number.is_some_and(|number| calls.contains(&number))
}

/// procfs takes only UTF-8, and the kernel cuts a program's name off in the middle of a character.
fn read(pid: u32, file: &str) -> Option<String> {
    let bytes = std::fs::read(format!("/proc/{pid}/{file}")).ok()?;
    Some(String::from_utf8_lossy(&bytes).into())
}
