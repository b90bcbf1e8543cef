//! Paths that lead into a cdffs mount, whose status file says what it shows.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::base::mounts::{Mount, MountTable};
use crate::base::{Context, Result, error};
use crate::store::{is_url, real_path};

/// Our name in the mount table.
pub const FILE_SYSTEM_TYPE: &str = "fuse.cdffs";
/// At the top of a mount, and not listed.
pub const STATUS: &str = "@status";

/// The part of the status that says what is mounted.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Mounted {
    pub source: PathBuf,
    pub masters: Option<PathBuf>,
    pub read_only: bool,
}

/// The cdffs mount that a real path is in.
pub fn ours_holding<'a>(table: &'a MountTable, path: &Path) -> Option<&'a Mount> {
    table.holding(path).filter(|mount| mount.info.fs_type == FILE_SYSTEM_TYPE)
}

pub fn read_status<T: DeserializeOwned>(mount: &Path) -> Result<T> {
    let shown = mount.display();
    let text = match std::fs::read(mount.join(STATUS)) {
        Err(cause) if cause.kind() == ErrorKind::NotConnected => {
            return Err(error!(
                Stale,
                "{shown} is stale, since its daemon has ended; mount it again"
            ));
        }
        other => other.about(&shown)?,
    };
    serde_json::from_slice(&text)
        .map_err(|cause| error!(Invalid, "{shown}: unreadable status: {cause}"))
}

/// The mount that a path is in, and the path's names from the top of its tree.
pub fn find(given: &Path) -> Result<Option<(Mounted, Vec<OsString>)>> {
    if is_url(given) {
        return Ok(None);
    }
    let (path, table) = (real_path(given)?, MountTable::read());
    let Some(mount) = ours_holding(&table, &path) else { return Ok(None) };
    // A bind mount may show only a part of the tree, and the status is at its top.
    let mut same = table.iter().filter(|other| other.info.majmin == mount.info.majmin);
    let Some(whole) = same.find(|other| other.info.root == "/") else {
        let shown = given.display();
        return Err(error!(Invalid, "{shown}: only a part of its mount is here; name the source"));
    };
    let below = path.strip_prefix(&mount.point).expect("the mount holds the path");
    let names = mount.root().iter().skip(1).chain(below).map(OsString::from).collect();
    Ok(Some((read_status(&whole.point)?, names)))
}
