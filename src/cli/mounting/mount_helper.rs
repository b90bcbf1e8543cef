//! mount(8)'s ways of calling us, turned into the arguments of `cdffs mount`.
//!
//! It runs `mount.fuse.cdffs SOURCE DIR [-sfnv] [-o OPTIONS] [-t TYPE]` or, through mount.fuse3,
//! `cdffs SOURCE DIR -o OPTIONS`.

use std::ffi::{OsStr, OsString};
use std::path::Path;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CalledBy {
    Mount,
    MountFuse,
}

impl CalledBy {
    /// `None` for an ordinary command line.
    pub fn of(program: &OsStr, given: &[OsString], ours: fn() -> clap::Command) -> Option<Self> {
        let name = Path::new(program).file_name().unwrap_or_default();
        if name.as_encoded_bytes().starts_with(b"mount.") {
            return Some(Self::Mount);
        }
        let [first, _, third, ..] = given else { return None };
        let is_command = || ours().find_subcommand(first).is_some() || first == "help";
        (third == "-o" && !is_command()).then_some(Self::MountFuse)
    }
}

pub fn mount_arguments(given: Vec<OsString>, called_by: CalledBy) -> Vec<OsString> {
    let mut arguments = vec![OsString::from("mount")];
    let mut given = given.into_iter();
    while let Some(argument) = given.next() {
        let letters = argument.to_str().and_then(|text| text.strip_prefix('-')).unwrap_or_default();
        let rest = letters.trim_start_matches(['s', 'f', 'n', 'v']);
        let flags = &letters[..letters.len() - rest.len()];
        for flag in flags.chars().filter_map(|letter| our_flag(letter, called_by)) {
            if !arguments.iter().any(|earlier| earlier == flag) {
                arguments.push(flag.into());
            }
        }
        match rest {
            "" if flags.is_empty() => arguments.push(argument),
            "" => {}
            "t" => drop(given.next()),
            _ => arguments.push(format!("-{rest}").into()),
        }
    }
    arguments
}

/// `-n` asks to leave /etc/mtab alone, which we never write.
fn our_flag(letter: char, called_by: CalledBy) -> Option<&'static str> {
    match (letter, called_by) {
        ('s', _) => Some("--sloppy"),
        ('v', _) => Some("--verbose"),
        ('f', CalledBy::Mount) => Some("--fake"),
        ('f', CalledBy::MountFuse) => Some("--foreground"),
        _ => None,
    }
}
