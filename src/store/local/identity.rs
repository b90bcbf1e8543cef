//! Acting on the source with the rights of the user who asked.
//!
//! A root daemon gives its thread the caller's file system identity for one call, so that the
//! source's own kernel decides, ACLs and all. Any other daemon cannot, and so lets other users,
//! its *guests*, read what is public and write nothing.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::LazyLock;

use nix::unistd::{Gid, Uid, getegid, geteuid, getgroups, setfsgid, setfsuid};

use rustix::io::Errno;

use crate::base::{Result, ensure};
use crate::store::caller::{Caller, User};

static DAEMON: LazyLock<User> = LazyLock::new(|| User {
    uid: geteuid().as_raw(),
    gid: getegid().as_raw(),
    groups: getgroups().unwrap_or_default().into_iter().map(Gid::as_raw).collect(),
});

/// Whether this user has all the daemon's rights.
pub fn is_daemon(uid: u32) -> bool {
    uid == 0 || uid == DAEMON.uid
}

/// Makes one call to the file system with the caller's rights. `call` starts no thread, which
/// would inherit them.
pub fn act_as<T>(caller: &Caller, call: impl FnOnce() -> Result<T>) -> Result<T> {
    let Caller::Other(user) = caller else { return call() };
    if is_guest(caller) {
        return call();
    }
    let _restore = RestoreIdentity;
    let has_groups = set_groups(user);
    let has_ids = set_ids(user);
    ensure!(has_groups && has_ids, Denied, "the daemon cannot act as user {}", user.uid);
    call()
}

struct RestoreIdentity;

impl Drop for RestoreIdentity {
    fn drop(&mut self) {
        // If this fails, so did the setting of the caller's groups.
        set_groups(&DAEMON);
        // A thread that kept another user's rights must not serve anybody.
        if !set_ids(&DAEMON) {
            std::process::abort();
        }
    }
}

fn set_groups(user: &User) -> bool {
    let groups: Vec<_> = user.groups.iter().copied().map(rustix::fs::Gid::from_raw).collect();
    rustix::thread::set_thread_groups(&groups).is_ok()
}

fn set_ids(user: &User) -> bool {
    let uid = Uid::from_raw(user.uid);
    let gid = Gid::from_raw(user.gid);
    setfsgid(gid);
    setfsuid(uid);
    // Neither call reports failure, but each returns what was set before it.
    setfsgid(gid) == gid && setfsuid(uid) == uid
}

fn is_guest(caller: &Caller) -> bool {
    DAEMON.uid != 0 && *caller != Caller::Daemon
}

pub fn refuse_guest(caller: &Caller) -> Result<()> {
    ensure!(!is_guest(caller), Denied, "a daemon that is not root lets no other user write");
    Ok(())
}

/// Refuses a guest anything that not everybody may read.
pub fn admit_guest(caller: &Caller, path: &Path) -> Result<()> {
    if !is_guest(caller) {
        return Ok(());
    }
    let rights = if path.is_dir() { 0o555 } else { 0o444 };
    let is_public = grants_all(path, rights) && path.parent().is_none_or(is_searchable_by_all);
    ensure!(is_public, Denied, "a daemon that is not root shows other users only public files");
    Ok(())
}

/// Refuses a guest a name in a directory that not everybody may pass through.
pub fn admit_guest_to_name(caller: &Caller, path: &Path) -> Result<()> {
    let is_allowed = !is_guest(caller) || path.parent().is_none_or(is_searchable_by_all);
    ensure!(is_allowed, Denied, "the directory is not public");
    Ok(())
}

pub fn is_searchable_by_all(directory: &Path) -> bool {
    directory.ancestors().all(|directory| grants_all(directory, 0o111))
}

/// An ACL can shut anyone out, so whatever has one is taken not to be public.
fn grants_all(path: &Path, rights: u32) -> bool {
    let has_bits = path.metadata().is_ok_and(|metadata| metadata.mode() & rights == rights);
    has_bits && !may_have_acl(path, ACL) && !may_have_acl(path, NFS4_ACL)
}

fn may_have_acl(path: &Path, attribute: &str) -> bool {
    let size = rustix::fs::getxattr(path, attribute, &mut [0u8; 0][..]);
    match size {
        Err(Errno::NODATA | Errno::NOTSUP) => false,
        Ok(size) if attribute == NFS4_ACL => size > NFS4_MODE_BYTES,
        _ => true,
    }
}

const NFS4_ACL: &str = "system.nfs4_acl";
/// An NFSv4 server shows even a plain mode as an ACL: a count, and an entry of 16 bytes and a
/// padded name each for `OWNER@`, `GROUP@` and `EVERYONE@`.
const NFS4_MODE_BYTES: usize = 4 + 3 * 16 + 8 + 8 + 12;

/// The extended attribute that holds a file's access control list.
pub const ACL: &str = "system.posix_acl_access";
