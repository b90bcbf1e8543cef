//! Mount points: what is mounted where, making one ready, and unmounting.

use std::path::{Path, PathBuf};
use std::process::Command;

use nix::errno::Errno;
use nix::mount::{MntFlags, umount2};

use crate::base::mounts::{Mount, MountTable};
use crate::base::{Context, Error, Result, ensure, error};
use crate::reader::in_mount::{FILE_SYSTEM_TYPE, ours_holding};
use crate::store::real_path;

/// In a mount, a CDF is a directory that holds none, so a command would quietly do nothing.
pub fn refuse_mounted(table: &MountTable, path: &Path) -> Result<()> {
    let is_ours = ours_holding(table, &real_path(path)?).is_some();
    ensure!(!is_ours, Invalid, "it is in a cdffs mount; name the CDF in the source instead");
    Ok(())
}

/// What is mounted at a real path now.
pub fn mounted_at(path: &Path) -> Option<Mount> {
    MountTable::read().at(path).cloned()
}

pub fn mounted_type(path: &Path) -> Option<String> {
    mounted_at(path).map(|mount| mount.info.fs_type)
}

/// Detaches this mount, wherever it has been moved to, and never another that is in its place.
pub fn detach(ours: &Mount) -> Result<()> {
    let table = MountTable::read();
    let Some(now) = table.iter().find(|mount| mount.is_same_as(ours)) else { return Ok(()) };
    if table.at(&now.point).is_some_and(|top| top.is_same_as(ours)) {
        return unmount(&now.point, true).about(now.point.display());
    }
    tracing::warn!("{}: another mount hides this one, which stays behind", now.point.display());
    Ok(())
}

/// Whether a mount's daemon has gone. Unlike `stat`, this is never answered from a cache.
pub fn is_dead(path: &Path) -> bool {
    matches!(nix::sys::statvfs::statvfs(path), Err(Errno::ENOTCONN | Errno::ECONNABORTED))
}

/// Makes the mount point if it is missing, and clears a dead mount of ours from it.
pub fn prepare(given: &Path, source: Option<&Path>) -> Result<PathBuf> {
    let path = real_path(given)?;
    let shown = given.display();
    if let Some(source) = source {
        ensure!(
            !path.starts_with(source),
            Invalid,
            "{shown} is inside the source; choose a mount point outside {}",
            source.display()
        );
        ensure!(
            !source.starts_with(&path),
            Invalid,
            "{shown} would hide the source; choose a mount point that does not hold it"
        );
    }
    while mounted_type(&path).as_deref() == Some(FILE_SYSTEM_TYPE) && is_dead(&path) {
        unmount(&path, true).about("a dead mount is in the way")?;
    }
    ensure!(
        !is_dead(&path),
        Busy,
        "{shown} is a stale mount; clear it with `fusermount3 -uz {shown}`"
    );
    match mounted_type(&path).as_deref() {
        Some(FILE_SYSTEM_TYPE) => {
            return Err(error!(
                Busy,
                "{shown} is already mounted; first run `cdffs unmount {shown}`"
            ));
        }
        Some(other) if other.starts_with("fuse") => {
            return Err(error!(
                Busy,
                "{shown} is busy: {other} is mounted there; unmount it, or choose another"
            ));
        }
        _ => {}
    }
    ensure!(
        path.is_dir() || !path.exists(),
        Invalid,
        "{shown} is not a directory; choose one that is"
    );
    std::fs::create_dir_all(&path).about(format_args!("cannot make the mount point {shown}"))?;
    Ok(path)
}

/// Adds the fix to an error from mounting.
pub fn explain(cause: std::io::Error, mountpoint: &Path) -> Error {
    let words = cause.to_string();
    let words = words.trim();
    let device = std::fs::OpenOptions::new().read(true).write(true).open("/dev/fuse");
    let fix = match device.map_err(|error| error.kind()) {
        Err(std::io::ErrorKind::PermissionDenied) => {
            "/dev/fuse is not open to this user; as root, run `chmod 666 /dev/fuse`, \
             or use `cdffs export`"
        }
        Err(_) => {
            "/dev/fuse is missing; run `modprobe fuse`, or give a container \
             `--device /dev/fuse --cap-add SYS_ADMIN`, or use `cdffs export`, which needs no FUSE"
        }
        Ok(_) if words.contains("mount helper") => {
            "fusermount3 is missing; install the package fuse3"
        }
        Ok(_) if words.contains("AutoUnmount") => {
            "auto_unmount needs fusermount3 3.15 or later, or else allow_root or allow_other; \
             without it, the next `cdffs mount` clears a dead mount"
        }
        Ok(_) if words.contains("username") => {
            "fusermount3 needs this user to have a line in /etc/passwd"
        }
        Ok(_) if words.contains("user_allow_other") => {
            "add the line user_allow_other to /etc/fuse.conf"
        }
        Ok(_) => "this user must own the mount point, and a container needs `--cap-add SYS_ADMIN`",
    };
    error!(Invalid, "cannot mount at {}: {fix} ({words})", mountpoint.display())
}

/// A lazy unmount detaches a mount that is still in use.
pub fn unmount(path: &Path, lazy: bool) -> Result<()> {
    let busy = || {
        error!(
            Busy,
            "it is busy; close its files and leave its directories (`fuser -vm` lists who is there)"
        )
    };
    match umount2(path, if lazy { MntFlags::MNT_DETACH } else { MntFlags::empty() }) {
        Err(Errno::EPERM) => {}
        Err(Errno::EBUSY) => return Err(busy()),
        other => return Ok(other?),
    }
    let run = |program| {
        Command::new(program)
            .arg(if lazy { "-uz" } else { "-u" })
            .arg("--")
            .arg(path)
            .env("LC_ALL", "C")
            .output()
    };
    let output = run("fusermount3").or_else(|_| run("fusermount"));
    let output = output
        .map_err(|_| error!(NotFound, "fusermount3 is missing; install the package fuse3"))?;
    match String::from_utf8_lossy(&output.stderr).trim() {
        _ if output.status.success() => Ok(()),
        words if words.contains("busy") => Err(busy()),
        words => Err(error!(Denied, "{words}")),
    }
}
