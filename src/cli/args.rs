//! The definitions from which the parser, `--help`, the man page and completions all come.

use std::ffi::OsString;
#[cfg(feature = "mount")]
use std::path::PathBuf;

use clap::{Parser, Subcommand, ValueEnum};

use super::Invocation;
use super::check::Check;
use super::convert::Convert;
use super::export::Export;
use super::info::Info;
#[cfg(feature = "mount")]
use super::mounting::{EditedCdf, Mount, mount_helper};

/// Mount NASA Common Data Format files as directories of flat arrays
///
/// Each CDF appears as a directory. Each variable is a raw little-endian, row-major .bin file, a
/// .npy file and a .json file that describes them; times are also .datetime64 files. Edits to
/// these files are saved into the CDF.
#[derive(Parser)]
#[command(
    name = "cdffs",
    version,
    after_help = views_and("\
Examples:
  cdffs info archive/
  cdffs mount archive/ /mnt/cdf
  python3 -c 'import numpy; print(numpy.load(\"/mnt/cdf/a.cdf/B.npy\"))'
  cdffs unmount /mnt/cdf")
)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Show a directory tree of CDFs, or one CDF, at a mount point
    #[cfg(feature = "mount")]
    #[command(after_help = "\
Examples:
  cdffs mount archive/ /mnt/cdf
  cdffs mount s3://BUCKET/PREFIX /mnt/cdf
  cdffs mount --read-only --cache-size 4G -o allow_other /data/mms /mnt/mms")]
    Mount(Mount),

    /// Unmount once every save is on disk; exit 1 if writes were discarded
    #[cfg(feature = "mount")]
    #[command(after_help = "Example:\n  cdffs unmount /mnt/cdf")]
    Unmount {
        #[arg(value_hint = clap::ValueHint::DirPath)]
        mountpoint: PathBuf,
    },

    /// Show cache use, counters, recent errors and discarded writes
    #[cfg(feature = "mount")]
    #[command(after_help = "Example:\n  cdffs status /mnt/cdf --json | jq .discarded")]
    Status {
        /// Any path in the mount
        #[arg(value_hint = clap::ValueHint::AnyPath)]
        path: PathBuf,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },

    /// Decode everything, verify checksums and recover interrupted saves
    #[command(after_help = "\
Exit status: 0 if all is sound, 1 if a file is damaged or cannot be read, 2 if a PATH is missing.

Example:
  cdffs check archive/")]
    Check(Check),

    /// Show what is in a CDF, a view or an archive, and the paths to try next
    #[command(after_help = views_and("\
Examples:
  cdffs info archive/
  cdffs info archive/a.cdf
  cdffs info --json archive/@merged/mms1_fgm_srvy_l2/@2019-03 | jq .warnings"))]
    Info(Info),

    /// Write a CDF or a view as one CDF or one CSV table
    #[command(after_help = "\
Examples:
  cdffs convert archive/@merged/mms1_fgm_srvy_l2/@2019-03-01T10..2019-03-01T12 event.cdf
  cdffs convert archive/a.cdf/@valid table.csv --vars B,density")]
    Convert(Convert),

    /// Write what a mount would show as real files, without FUSE
    #[command(after_help = "\
Examples:
  cdffs export archive/a.cdf flat/
  cdffs export archive/@merged/mms1_fgm_srvy_l2/@2019-03..2019-04/B.npy march/")]
    Export(Export),

    /// Delete variables from a CDF
    #[cfg(feature = "mount")]
    #[command(after_help = "Example:\n  cdffs rm archive/a.cdf B_raw flags")]
    Rm {
        #[command(flatten)]
        cdf: EditedCdf,
        #[arg(required = true, value_name = "VARIABLE")]
        variables: Vec<OsString>,
        /// Delete even what other variables point to, such as their time axis
        #[arg(long)]
        force: bool,
    },

    /// Rename a variable, and the attributes that point to it
    #[cfg(feature = "mount")]
    #[command(after_help = "Example:\n  cdffs mv archive/a.cdf B_raw B")]
    Mv {
        #[command(flatten)]
        cdf: EditedCdf,
        old: OsString,
        new: OsString,
    },

    /// Print the man page or shell completions
    #[command(after_help = "Example:\n  cdffs generate man | man -l -")]
    Generate { what: Generated },
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Generated {
    Man,
    Bash,
    Zsh,
    Fish,
}

/// The table of views, and then some examples.
fn views_and(examples: &str) -> String {
    let merged = ("DIR/@merged/NAME", "all the files of one dataset below DIR, joined in time");
    let rows = std::iter::once(merged).chain(crate::reader::VIEWS);
    let rows: String = rows.map(|(name, meaning)| format!("  {name:18}{meaning}\n")).collect();
    format!(
        "Views, which follow a CDF or a merge in a path, and which ls does not list:\n{rows}\n{examples}"
    )
}

/// The arguments after the program's name, with mount(8)'s turned into those of `mount`.
pub fn normalised(invocation: &Invocation) -> Vec<OsString> {
    let mut all = invocation.arguments.iter().cloned();
    let _program = all.next().unwrap_or_default();
    let given: Vec<OsString> = all.collect();
    #[cfg(feature = "mount")]
    if let Some(called_by) =
        mount_helper::CalledBy::of(&_program, &given, <Arguments as clap::CommandFactory>::command)
    {
        return mount_helper::mount_arguments(given, called_by);
    }
    given
}

pub fn parse(invocation: &Invocation) -> Command {
    Arguments::parse_from(std::iter::once("cdffs".into()).chain(normalised(invocation))).command
}
