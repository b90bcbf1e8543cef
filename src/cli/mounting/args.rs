//! The arguments of the commands that mount or edit.

use std::path::PathBuf;

use clap::{Args, ValueHint};

use crate::cli::remote_flags::{RemoteFlags, parse_count};

#[derive(Args)]
pub struct EditedCdf {
    /// The CDF itself, not its directory in a mount
    #[arg(value_name = "FILE.cdf")]
    pub file: PathBuf,
    /// Copy the CDF into DIR before it is changed
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub backup: Option<PathBuf>,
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
    #[arg(long, value_name = "N", value_parser = parse_count::<1024>)]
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
