//! The directory of `--backup`.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::base::{Context, Result, ensure};
use crate::edit::save::Backup;
use crate::edit::store::WritableStore;
use crate::store::{Caller, LocalStore, real_path};

/// Makes the directory if it is missing. `source` and `mountpoint` are real paths.
pub fn prepare(given: &Path, source: &Path, mountpoint: Option<&Path>) -> Result<Arc<Backup>> {
    let subject = format!("--backup {}", given.display());
    let directory = make_directory(given, source, mountpoint).about(&subject)?;
    if let Some(uid) = squashed_uid(&directory) {
        tracing::warn!(
            "{subject}: root's files there belong to user {uid}, as under root_squash, so the \
             copies will not keep their owners, and it takes root to restore a private CDF"
        );
    }
    Ok(Arc::new(Backup::new(source.into(), directory)))
}

fn make_directory(given: &Path, source: &Path, mountpoint: Option<&Path>) -> Result<PathBuf> {
    let directory = real_path(given)?;
    ensure!(!directory.starts_with(source), Invalid, "it is inside the source; choose another");
    let is_in_mount = mountpoint.is_some_and(|mountpoint| directory.starts_with(mountpoint));
    ensure!(!is_in_mount, Invalid, "it is inside the mount; choose another");
    let missing: Vec<_> = directory.ancestors().take_while(|path| !path.exists()).collect();
    std::fs::create_dir_all(&directory)?;
    for parent in missing.iter().filter_map(|made| made.parent()) {
        LocalStore.sync_directory(&Caller::Daemon, parent)?;
    }
    Ok(directory)
}

/// Whom the directory takes us for, if we are root and it does not believe so.
fn squashed_uid(directory: &Path) -> Option<u32> {
    if !nix::unistd::geteuid().is_root() {
        return None;
    }
    let probe = tempfile::tempfile_in(directory).ok()?;
    let uid = probe.metadata().ok()?.uid();
    (uid != 0).then_some(uid)
}
