//! Attaching a FUSE connection to a mount point, as a file system of the type `fuse.cdffs`.
//!
//! fuser would mount the type `fuse`, with our name in a `subtype=` option that Linux refuses
//! before 5.4. So it mounts only where that is left to fusermount3.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::Path;

use fuser::{Config, Filesystem, MountOption, Session, SessionACL};
use nix::errno::Errno;
use nix::libc::S_IFDIR;
use nix::mount::{MntFlags, MsFlags, mount, umount2};
use nix::unistd::{getgid, getuid};

use crate::reader::in_mount::FILE_SYSTEM_TYPE;

pub fn attach<F: Filesystem>(
    handlers: F,
    mountpoint: &Path,
    mut config: Config,
) -> io::Result<Session<F>> {
    let Some(device) = mount_directly(mountpoint, &config)? else {
        config.mount_options.push(MountOption::Subtype("cdffs".into()));
        return Session::new(handlers, mountpoint, &config);
    };
    let session = Session::from_fd(handlers, device.into(), config.acl, config);
    if session.is_err() {
        let _ = umount2(mountpoint, MntFlags::MNT_DETACH);
    }
    session
}

/// `None` if it takes fusermount3.
fn mount_directly(mountpoint: &Path, config: &Config) -> io::Result<Option<File>> {
    let device = File::options().read(true).write(true).open("/dev/fuse")?;
    let mut data = format!(
        "fd={},rootmode={S_IFDIR:o},user_id={},group_id={}",
        device.as_raw_fd(),
        getuid(),
        getgid()
    );
    if config.acl != SessionACL::Owner {
        data += ",allow_other";
    }
    let mut flags = MsFlags::MS_NODEV | MsFlags::MS_NOSUID;
    let mut source = "cdffs";
    for option in &config.mount_options {
        match option {
            MountOption::FSName(name) => source = name,
            MountOption::CUSTOM(word) => data += &format!(",{word}"),
            MountOption::RO => flags |= MsFlags::MS_RDONLY,
            MountOption::NoExec => flags |= MsFlags::MS_NOEXEC,
            MountOption::NoAtime => flags |= MsFlags::MS_NOATIME,
            MountOption::DirSync => flags |= MsFlags::MS_DIRSYNC,
            // Such as `auto_unmount`.
            _ => return Ok(None),
        }
    }
    match mount(Some(source), mountpoint, Some(FILE_SYSTEM_TYPE), flags, Some(data.as_str())) {
        Ok(()) => Ok(Some(device)),
        Err(Errno::EPERM) => Ok(None),
        Err(errno) => Err(errno.into()),
    }
}
