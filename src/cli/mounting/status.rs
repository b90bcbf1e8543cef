//! `cdffs status` and `cdffs unmount`, which both read a mount's status file.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use indicatif::HumanBytes;

use serde_json::Value as Json;

use super::mount_point;
use crate::base::mounts::MountTable;
use crate::base::text::one_line;
use crate::base::{Context, Result, ensure, error};
use crate::cli::output::{complain, print};
use crate::formats::json::pretty;
use crate::mount::tree::{Event, Status};
use crate::reader::in_mount::{FILE_SYSTEM_TYPE, ours_holding, read_status};
use crate::store::real_path;

const PAUSE: Duration = Duration::from_millis(5);

fn our_mount(given: &Path) -> Result<PathBuf> {
    let path = real_path(given)?;
    let is_ours = mount_point::mounted_type(&path).as_deref() == Some(FILE_SYSTEM_TYPE);
    ensure!(is_ours, Invalid, "{} is not a cdffs mount point", given.display());
    Ok(path)
}

/// The mount that a path is in. The path need not exist, as that of a refused file does not.
fn mount_around(given: &Path) -> Result<PathBuf> {
    let table = MountTable::read();
    match ours_holding(&table, &real_path(given)?) {
        Some(mount) => Ok(mount.point.clone()),
        None => {
            Err(error!(Invalid, "{} is not a cdffs mount point, nor inside one", given.display()))
        }
    }
}

/// `1 save`, `2 saves`.
fn counted(count: u64, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}

fn line(event: &Event) -> String {
    one_line(&format!("{}  {}: {}", event.time, event.path, event.cause))
}

pub fn show(path: &Path, as_json: bool) -> Result<ExitCode> {
    let mount = mount_around(path)?;
    let text = if as_json {
        pretty(&read_status::<Json>(&mount)?)
    } else {
        in_words(&read_status(&mount)?).expect("a string grows")
    };
    print(text.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}

fn in_words(status: &Status) -> Result<String, std::fmt::Error> {
    let Status { cache, counters, network, pid, open_writers, scratch_files, .. } = status;
    let mut text = String::new();

    let source = one_line(&status.source);
    let mountpoint = one_line(status.mountpoint.as_deref().unwrap_or_default());
    let access = if status.read_only { "read-only" } else { "writable" };
    writeln!(text, "{source} at {mountpoint}, {access}, process {pid}")?;

    write!(text, "cache    {} of {}; ", HumanBytes(cache.used), HumanBytes(cache.size))?;
    let hits = counted(cache.hits, "hit", "hits");
    let misses = counted(cache.misses, "miss", "misses");
    writeln!(text, "{hits}, {misses}, {}", counted(cache.evictions, "eviction", "evictions"))?;
    let reads = counted(counters.reads, "read", "reads");
    write!(text, "read     {} in {reads}; ", HumanBytes(counters.bytes_read))?;
    write!(text, "{} opened, ", counted(counters.cdfs_opened, "CDF", "CDFs"))?;
    writeln!(text, "{} inflated", counted(counters.blocks_inflated, "block", "blocks"))?;
    let saves = counted(counters.saves, "save", "saves");
    write!(text, "written  {saves}, {} discarded; ", counters.discarded_writes)?;
    write!(text, "{} open, ", counted(*open_writers as u64, "file", "files"))?;
    writeln!(text, "{}", counted(*scratch_files as u64, "scratch file", "scratch files"))?;
    if network.requests > 0 {
        let requests = counted(network.requests, "request", "requests");
        write!(text, "network  {} in {requests}; ", HumanBytes(network.bytes))?;
        writeln!(text, "{}", counted(network.retries, "retry", "retries"))?;
    }

    let lists = [
        ("warnings", &status.warnings),
        ("failed requests", &network.failures),
        ("recent errors", &status.errors),
        ("discarded writes", &status.discarded),
    ];
    for (title, events) in lists.into_iter().filter(|(_, events)| !events.is_empty()) {
        writeln!(text, "\n{title}:")?;
        events.iter().try_for_each(|event| writeln!(text, "  {}", line(event)))?;
    }
    Ok(text)
}

pub fn unmount(given: &Path) -> Result<ExitCode> {
    let mount = our_mount(given)?;
    if mount_point::is_dead(&mount) {
        mount_point::unmount(&mount, true).about(given.display())?;
        complain(
            &"the daemon had ended; the next mount or `cdffs check` recovers any interrupted save",
        );
        return Ok(ExitCode::SUCCESS);
    }
    // Root may unmount another user's mount, but not look into it.
    let status = match settled(&mount) {
        Err(error) if error.is_denied() => Status::default(),
        other => other?,
    };
    // The kernel may hold on to a file for a moment after its process has ended.
    let start = Instant::now();
    while let Err(error) = mount_point::unmount(&mount, false) {
        if !error.is_busy() || start.elapsed() > Duration::from_millis(500) {
            return Err(error.about(given.display()));
        }
        std::thread::sleep(10 * PAUSE);
    }
    wait_for_exit(status.pid);
    if let count @ 1.. = status.scratch_files {
        let files = counted(count as u64, "scratch file is", "scratch files are");
        complain(&format!("{files} gone, never having been renamed into a CDF"));
    }
    let count @ 1.. = status.counters.discarded_writes else {
        return Ok(ExitCode::SUCCESS);
    };
    complain(&format!("unmounted, but {} discarded:", counted(count, "write was", "writes were")));
    status.discarded.iter().for_each(|event| complain(&line(event)));
    Ok(ExitCode::FAILURE)
}

/// The status once no save is under way, and closed files have been released.
fn settled(mount: &Path) -> Result<Status> {
    let mut quiet_since = Instant::now();
    loop {
        let status: Status = read_status(mount)?;
        if status.saving {
            quiet_since = Instant::now();
        } else if status.open_writers == 0 || quiet_since.elapsed() > Duration::from_secs(1) {
            return Ok(status);
        }
        std::thread::sleep(PAUSE);
    }
}

/// Everything is saved by now, so a daemon that lives on for another mount namespace is left be.
fn wait_for_exit(pid: u32) {
    let is_running = || {
        std::fs::read(format!("/proc/{pid}/cmdline"))
            .is_ok_and(|line| line.windows(5).any(|word| word == b"cdffs"))
    };
    let start = Instant::now();
    while is_running() && start.elapsed() < Duration::from_secs(2) {
        std::thread::sleep(PAUSE);
    }
}
