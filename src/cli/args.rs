//! The definitions from which the parser, `--help`, the man page and completions all come.

mod mount_helper;

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Args, CommandFactory, Parser, Subcommand, ValueEnum, ValueHint};
use mount_helper::CalledBy;

use super::convert::Convert;
use super::export::Export;
use super::info::Info;
use super::remote_flags::RemoteFlags;

/// Mount NASA Common Data Format files as directories of flat arrays
///
/// Each CDF appears as a directory. Each variable is a raw little-endian, row-major .bin file, a
/// .npy file and a .json file that describes them; times are also .datetime64 files. Edits to
/// these files are saved into the CDF.
#[derive(Parser)]
#[command(
    name = "cdffs",
    version,
    after_help = "\
Examples:
  cdffs info archive/
  cdffs mount archive/ /mnt/cdf
  python3 -c 'import numpy; print(numpy.load(\"/mnt/cdf/a.cdf/B.npy\"))'
  cdffs unmount /mnt/cdf"
)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Show a directory tree of CDFs, or one CDF, at a mount point
    #[command(after_help = "\
Examples:
  cdffs mount archive/ /mnt/cdf
  cdffs mount s3://BUCKET/PREFIX /mnt/cdf
  cdffs mount --read-only --cache-size 4G -o allow_other /data/mms /mnt/mms")]
    Mount(Mount),

    /// Unmount once every save is on disk; exit 1 if writes were discarded
    #[command(after_help = "Example:\n  cdffs unmount /mnt/cdf")]
    Unmount {
        #[arg(value_hint = ValueHint::DirPath)]
        mountpoint: PathBuf,
    },

    /// Show cache use, counters, recent errors and discarded writes
    #[command(after_help = "Example:\n  cdffs status /mnt/cdf --json | jq .discarded")]
    Status {
        /// Any path in the mount
        #[arg(value_hint = ValueHint::AnyPath)]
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
    Check {
        /// CDFs, or directories to search for them, as paths or URLs
        #[arg(required = true, value_name = "PATH")]
        paths: Vec<PathBuf>,
        /// Recover a save that another host began; its process must have ended
        #[arg(long)]
        force: bool,
        /// Print JSON
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        remote: RemoteFlags,
    },

    /// Show what is in a CDF, a view or an archive, and the paths to try next
    #[command(after_help = "\
Examples:
  cdffs info archive/
  cdffs info archive/a.cdf
  cdffs info --json archive/@merged/mms1_fgm_srvy_l2/@2019-03 | jq .warnings")]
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

#[derive(Args)]
pub struct EditedCdf {
    /// The CDF itself, not its directory in a mount
    #[arg(value_name = "FILE.cdf")]
    pub file: PathBuf,
    /// Copy the CDF into DIR before it is changed
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub backup: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Generated {
    Man,
    Bash,
    Zsh,
    Fish,
}

#[derive(Args)]
pub struct Mount {
    /// A directory tree or one CDF: a path, or a URL with http://, https:// or s3://
    pub source: PathBuf,
    /// Made if it is missing
    #[arg(value_hint = ValueHint::DirPath)]
    pub mountpoint: PathBuf,
    /// Stay in the foreground, and log to standard error
    #[arg(short, long)]
    pub foreground: bool,
    /// Never write to a source
    #[arg(long)]
    pub read_only: bool,
    /// Let a .bin or .datetime64 be written anew at another length
    #[arg(long)]
    pub allow_resize: bool,
    /// Check a file's MD5 before its first value is served
    #[arg(long)]
    pub verify: bool,
    /// Memory for decoded values and staged writes
    #[arg(long, value_name = "SIZE", default_value = "512M", value_parser = parse_size)]
    pub cache_size: u64,
    /// Threads that decode and compress [default: one for each core]
    #[arg(long, value_name = "N", value_parser = parse_threads)]
    pub threads: Option<usize>,
    /// Read through the kernel's page cache, for tools that read in tiny pieces
    #[arg(long)]
    pub kernel_cache: bool,
    /// Copy each CDF below DIR before this mount first saves it
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub backup: Option<PathBuf>,
    /// A directory or URL of master CDFs, whose metadata the views apply
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub masters: Option<PathBuf>,
    /// Mount options, joined by commas
    ///
    /// ro, allow_resize, verify, cache_size=SIZE, threads=N, kernel_cache, backup=DIR,
    /// masters=DIR, cache_dir=DIR, disk_cache_size=SIZE, refresh=TIME, offline, connections=N,
    /// requester_pays, allow_other, allow_root, uid=N, gid=N, umask=OCTAL and the usual fstab ones
    #[arg(short, value_name = "OPTIONS", verbatim_doc_comment)]
    pub options: Vec<String>,
    /// This is the daemon that a `mount` has started, and is to tell it when the mount answers.
    #[arg(long, hide = true)]
    pub detached: bool,
    /// mount(8)'s -s, which autofs passes: unknown options are no error.
    #[arg(long, hide = true)]
    pub sloppy: bool,
    /// mount(8)'s -f: check the arguments, and mount nothing.
    #[arg(long, hide = true)]
    pub fake: bool,
    /// mount(8)'s -v: say what was mounted.
    #[arg(long, hide = true)]
    pub verbose: bool,
    #[command(flatten)]
    pub remote: RemoteFlags,
}

/// Bytes, with an optional K, M, G or T for a power of 1024.
pub fn parse_size(text: &str) -> Result<u64, String> {
    // parse-size wants a digit first, and knows no blank but the space.
    let text = text.trim().trim_start_matches('+').replace(char::is_whitespace, " ");
    let text = format!("0{}", text.trim_end_matches(['b', 'B']).trim_end_matches(['i', 'I']));
    let bytes = parse_size::Config::new().with_binary().parse_size(text);
    match bytes.map_err(|_| "expected a size such as 512M or 4G")? {
        bytes if (1 << 20..=16 << 40).contains(&bytes) => Ok(bytes),
        _ => Err("the cache takes from 1M to 16T".into()),
    }
}

pub fn parse_threads(text: &str) -> Result<usize, String> {
    text.parse()
        .ok()
        .filter(|count| (1..=1024).contains(count))
        .ok_or_else(|| "expected 1 to 1024".into())
}

/// The arguments after the program's name, with mount(8)'s turned into those of `mount`.
pub fn normalised() -> Vec<OsString> {
    let mut all = std::env::args_os();
    let program = all.next().unwrap_or_default();
    let given: Vec<OsString> = all.collect();
    match CalledBy::of(&program, &given, Arguments::command) {
        Some(called_by) => mount_helper::mount_arguments(given, called_by),
        None => given,
    }
}

pub fn parse() -> Command {
    Arguments::parse_from(std::iter::once("cdffs".into()).chain(normalised())).command
}

#[cfg(test)]
mod tests {
    use super::parse_size;

    #[test]
    fn every_spelling_of_a_size_counts_in_powers_of_1024() {
        let spellings = "512M,512m,512MB,512MiB,512mib,512Mi,512 M, 512M,512\tM,+512M,512.M,0.5G,\
                         .5G,5e-1G,524288K,536870912,536870912B,5.36870912e8";
        for text in spellings.split(',') {
            assert_eq!(parse_size(text), Ok(512 << 20), "{text}");
        }
    }

    #[test]
    fn a_size_that_is_none_or_out_of_range_is_refused() {
        for text in ["", "M", "lots", "-1G", "1023K", "17T", "1e99", "nan", "inf", "1,5G", "µ"] {
            assert!(parse_size(text).is_err(), "{text}");
        }
    }
}
