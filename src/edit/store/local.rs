//! Writing to the file systems of this host.

use std::any::Any;
use std::fs::{self, DirBuilder, File, OpenOptions, Permissions};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::Path;
use std::sync::Arc;

use rustix::fs::{AtFlags, CWD, RenameFlags, StatxFlags, XattrFlags};
use rustix::fs::{fgetxattr, fremovexattr, fsetxattr, renameat_with, statx};
use rustix::io::Errno;

use super::host::ThisHost;
use super::{Access, Host, LockScope, WritableFile, WritableStore, locks};
use crate::base::Result;
use crate::store::local::{ACL, LocalFile, act_as, refuse_guest};
use crate::store::{Caller, LocalStore, Timestamp, User};

impl WritableStore for LocalStore {
    fn lock_scope(&self, path: &Path) -> LockScope {
        locks::scope_at(path)
    }

    fn host(&self) -> &dyn Host {
        &ThisHost
    }

    fn open_for(
        &self,
        caller: &Caller,
        path: &Path,
        access: Access,
    ) -> Result<Arc<dyn WritableFile>> {
        if access == Access::Read {
            return Ok(LocalFile::open_to_read(caller, path)?);
        }
        refuse_guest(caller)?;
        act_as(caller, || forget_cached_names(path))?;
        Ok(LocalFile::open(caller, path, OpenOptions::new().read(true).write(true))?)
    }

    fn create(&self, caller: &Caller, path: &Path, mode: u16) -> Result<Arc<dyn WritableFile>> {
        refuse_guest(caller)?;
        let mut options = OpenOptions::new();
        options.read(true).write(true).create_new(true).mode(mode.into());
        Ok(LocalFile::open(caller, path, &mut options)?)
    }

    fn create_directory(&self, caller: &Caller, path: &Path, mode: u16) -> Result<()> {
        refuse_guest(caller)?;
        act_as(caller, || Ok(DirBuilder::new().mode(mode.into()).create(path)?))
    }

    fn rename(&self, caller: &Caller, from: &Path, to: &Path) -> Result<()> {
        refuse_guest(caller)?;
        act_as(caller, || match renameat_with(CWD, from, CWD, to, RenameFlags::NOREPLACE) {
            // NFS has no such flag, but a link replaces nothing either.
            Err(Errno::INVAL | Errno::NOSYS) => {
                fs::hard_link(from, to)?;
                Ok(fs::remove_file(from)?)
            }
            other => Ok(other?),
        })
    }

    fn remove(&self, caller: &Caller, path: &Path) -> Result<()> {
        refuse_guest(caller)?;
        act_as(caller, || Ok(fs::remove_file(path)?))
    }

    fn sync_directory(&self, caller: &Caller, directory: &Path) -> Result<()> {
        act_as(caller, || match rustix::fs::fsync(File::open(directory)?) {
            // CIFS and some FUSE file systems have no such call, and write names through.
            Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => Ok(()),
            other => Ok(other?),
        })
    }
}

/// An NFS client trusts a cached name until it notices that the name's directory has changed. This
/// asks the server about each directory on the way, from the top.
fn forget_cached_names(path: &Path) -> Result<()> {
    let directories: Vec<_> = path.ancestors().skip(1).collect();
    for directory in directories.into_iter().rev() {
        statx(CWD, directory, AtFlags::STATX_FORCE_SYNC, StatxFlags::MTIME)?;
    }
    Ok(())
}

impl WritableFile for LocalFile {
    fn share_like(&self, caller: &Caller, model: &dyn WritableFile) {
        if let Some(model) = (model as &dyn Any).downcast_ref::<Self>() {
            let _ = copy_rights(caller, &model.file, &self.file);
        }
    }

    fn reflink(&self, model: &dyn WritableFile) -> bool {
        let model = (model as &dyn Any).downcast_ref::<Self>();
        model.is_some_and(|model| rustix::fs::ioctl_ficlone(&self.file, &model.file).is_ok())
    }

    fn set_modified(&self, time: Timestamp) {
        let _ = self.file.set_modified(time.into());
    }

    fn give_to(&self, uid: u32) {
        let _ = fchown(&self.file, Some(uid), None);
    }
}

/// The mode comes last, so that a failure leaves the file private.
fn copy_rights(caller: &Caller, model: &File, file: &File) -> Result<()> {
    let rights = model.metadata()?;
    let mut mode = rights.mode() & 0o666;
    let give_to_group = || Ok(fchown(file, None, Some(rights.gid()))?);
    let has_group = act_as(caller, give_to_group).is_ok()
        || act_as(&root_in_group(caller, rights.gid()), give_to_group).is_ok();
    if !has_group {
        // Anybody may be in the one group and not in the other.
        let common = (mode >> 3) & mode & 0o006;
        mode = (mode & 0o600) | (common << 3) | common;
    }
    act_as(caller, || {
        let mut acl = vec![0; 4096];
        match fgetxattr(model, ACL, &mut acl[..]) {
            Ok(_) if !has_group => return Ok(()),
            Ok(size) => fsetxattr(file, ACL, &acl[..size], XattrFlags::empty())?,
            Err(Errno::NODATA | Errno::NOTSUP) => {
                // It may have inherited one from its directory.
                let _ = fremovexattr(file, ACL);
            }
            Err(errno) => return Err(errno.into()),
        }
        Ok(file.set_permissions(Permissions::from_mode(mode))?)
    })
}

/// Root as a member of one group, and any other caller as it is. An NFS server with `root_squash`
/// takes root for nobody, who may give a file only to a group of its own.
fn root_in_group(caller: &Caller, gid: u32) -> Caller {
    if *caller != Caller::Daemon || !nix::unistd::geteuid().is_root() {
        return caller.clone();
    }
    Caller::Other(Arc::new(User { uid: 0, gid, groups: Vec::new() }))
}
