//! From the SOURCE/PATH of `info`, `convert` and `export` to a place in a tree of their own.
//!
//! A path in a mount is followed in that mount's source, with its masters. That gives what the
//! mount shows, and the causes of failures, which FUSE cannot pass on.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::{Args, ValueHint};

use super::remote_flags::RemoteFlags;
use super::{mount_point, status};
use crate::base::mounts::MountTable;
use crate::base::{Context, Result, ensure, error};
use crate::namespace::{Attr, Contents, Options, ROOT, Status, Tree, shown_name};
use crate::serve::new_file::directory_of;
use crate::store::{Bounds, Caller, Location, Locator, display_name, is_url, split_local};

const CACHE_BYTES: u64 = 256 << 20;

#[derive(Args)]
pub struct SourceFlags {
    /// Master CDFs for the views [default for a path in a mount: the mount's]
    #[arg(long, value_name = "DIR|URL", value_hint = ValueHint::DirPath)]
    masters: Option<PathBuf>,
    #[command(flatten)]
    remote: RemoteFlags,
}

#[derive(Args)]
pub struct ChecksumFlags {
    /// Check the MD5 of files behind a URL too, which downloads all of them
    #[arg(long)]
    verify: bool,
    /// Do not check the MD5 of local files
    #[arg(long, conflicts_with = "verify")]
    no_verify: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Checksums {
    Trust,
    VerifyLocal,
    Verify,
}

impl ChecksumFlags {
    pub fn checksums(&self) -> Checksums {
        match self {
            Self { verify: true, .. } => Checksums::Verify,
            Self { no_verify: true, .. } => Checksums::Trust,
            _ => Checksums::VerifyLocal,
        }
    }
}

pub struct Source {
    pub tree: Tree,
    /// Of what the path ends at.
    pub attr: Attr,
    pub is_verified: bool,
    /// Empty at the top of the tree.
    pub last_name: OsString,
    /// As the user gave it, less any credentials.
    pub name: String,
}

impl Source {
    pub fn open(given: &Path, flags: &SourceFlags, checksums: Checksums) -> Result<Self> {
        let (name, locator) = (display_name(given), flags.remote.locator());
        let mut options = Options { cache_size: CACHE_BYTES, ..Options::default() };
        let (Location { archive, mut names }, masters) = match InMount::of(given)? {
            Some(InMount { status, names }) => {
                options.policy.read_only = status.read_only;
                let archive = locator.archive(status.source.as_ref(), Bounds::default());
                let archive = archive.about(format!("the source of {}", name.display()))?;
                (Location { archive, names }, status.masters.map(PathBuf::from))
            }
            None => (locate(&locator, given)?, None),
        };
        let is_verified = match checksums {
            Checksums::VerifyLocal => archive.local_root().is_some(),
            other => other == Checksums::Verify,
        };
        options.policy.verify = is_verified;
        if let Some(masters) = flags.masters.as_ref().or(masters.as_ref()) {
            options.masters = Some(locator.archive(masters, Bounds::default()).about("--masters")?);
        }
        let tree = Tree::new(archive, options).about(name.display())?;
        let attr = look_up(&tree, &names).about(name.display())?;
        let last_name = names.pop().unwrap_or_default();
        Ok(Self { tree, attr, is_verified, last_name, name: name.to_string_lossy().into() })
    }

    pub fn contents(&self) -> Result<Contents> {
        self.tree.contents(&Caller::Daemon, self.attr.ino)
    }
}

/// The view of a local CDF is reached from the CDF's directory, where its master may lie.
fn locate(locator: &Locator, given: &Path) -> Result<Location> {
    if is_url(given) {
        return locator.locate(given, Bounds::default());
    }
    let (source, mut names) = split_local(given);
    let is_ours = |name: &OsString| name.as_encoded_bytes().starts_with(b"@");
    let mut top = source;
    if source.is_file() && names.first().is_some_and(is_ours) {
        names.insert(0, shown_name(source.file_name().unwrap_or_default()));
        top = directory_of(source);
    }
    Ok(Location { archive: locator.archive(top, Bounds::default())?, names })
}

fn look_up(tree: &Tree, names: &[OsString]) -> Result<Attr> {
    let mut found = tree.attr(&Caller::Daemon, ROOT)?;
    for name in names {
        ensure!(found.is_dir, NotFound, "not a directory");
        found = tree.lookup(&Caller::Daemon, found.ino, name)?;
    }
    Ok(found)
}

struct InMount {
    status: Status,
    /// From the top of the mount's tree.
    names: Vec<OsString>,
}

impl InMount {
    fn of(given: &Path) -> Result<Option<Self>> {
        if is_url(given) {
            return Ok(None);
        }
        let (path, table) = (mount_point::resolve(given)?, MountTable::read());
        let Some(mount) = mount_point::ours_holding(&table, &path) else {
            return Ok(None);
        };
        // A bind mount may show only a part of the tree, and the status is at its top.
        let mut same = table.iter().filter(|other| other.info.majmin == mount.info.majmin);
        let whole = same.find(|other| other.info.root == "/").ok_or_else(|| {
            error!(
                Invalid,
                "{}: only a part of its mount is here; name the source",
                given.display()
            )
        })?;
        let root = mount.root();
        let below = path.strip_prefix(&mount.point).expect("the mount holds the path");
        let names = root.iter().skip(1).chain(below).map(OsString::from).collect();
        Ok(Some(Self { status: status::read(&whole.point)?, names }))
    }
}
