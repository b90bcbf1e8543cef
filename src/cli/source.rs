//! The SOURCE/PATH of `info`, `convert` and `export`, and their flags for it.

use std::path::{Path, PathBuf};

use clap::{Args, ValueHint};

use super::remote_flags::RemoteFlags;
use crate::base::{Context, Result};
use crate::cache::Cache;
use crate::file::{FileOptions, Files};
use crate::reader::{Request, Target};
use crate::store::display_name;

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
    pub target: Target,
    pub is_verified: bool,
    /// As the user gave it, less any credentials.
    pub name: String,
}

impl Source {
    pub fn open(given: &Path, flags: &SourceFlags, checksums: Checksums) -> Result<Self> {
        let cache = Cache::for_one_job()?;
        let request = Request::new(&flags.remote.locator(&cache), given, flags.masters.as_deref())?;
        let verify = match checksums {
            Checksums::VerifyLocal => request.location.archive.local_root().is_some(),
            other => other == Checksums::Verify,
        };
        let options = FileOptions {
            verify,
            #[cfg(feature = "mount")]
            recovery: Some(crate::edit::Editor::local(crate::edit::EditOptions {
                read_only: request.is_read_only,
                ..Default::default()
            })),
            ..FileOptions::default()
        };
        let name = display_name(given).to_string_lossy().into_owned();
        let target = request.follow(Files::new(&cache, options)).about(&name)?;
        Ok(Self { target, is_verified: verify, name })
    }
}
