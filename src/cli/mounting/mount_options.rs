//! The words of `-o`, as fstab and mount(8) give them.

use fuser::{MountOption, SessionACL};

use super::args::{Mount, parse_size};
use crate::base::{Result, ensure, error};

use crate::cli::remote_flags::parse_count;
use crate::mount::fuse;
use crate::store::is_url;

/// Meant for mount(8) or systemd, or already how a mount behaves. `default_permissions` would let
/// the kernel refuse what an ACL allows, and rights are checked in any case.
const IGNORED: &[&str] = &[
    "",
    "defaults",
    "auto",
    "noauto",
    "user",
    "users",
    "nouser",
    "owner",
    "group",
    "nofail",
    "_netdev",
    "comment",
    "default_permissions",
    "nonempty",
    "dev",
    "nodev",
    "suid",
    "nosuid",
    "exec",
    "async",
    "atime",
    "relatime",
    "norelatime",
    "strictatime",
    "nostrictatime",
    "diratime",
    "nodiratime",
    "lazytime",
    "nolazytime",
    "silent",
    "loud",
    "iversion",
    "noiversion",
    "nomand",
    "subtype",
    "direct_io",
];

/// Lays the words over the flags, and returns those that are for FUSE.
pub fn apply_words(arguments: &mut Mount) -> Result<fuse::FuseOptions> {
    let mut fuse = fuse::FuseOptions { kernel_cache: arguments.kernel_cache, ..Default::default() };
    // mount(8) adds `rw` by itself, which must not undo the flag.
    let stays_read_only = arguments.read_only || is_url(&arguments.source);
    for word in arguments.options.join(",").split(',') {
        let is_known = apply(word, arguments, &mut fuse)
            .map_err(|cause| error!(Invalid, "-o {word}: {cause}"))?;
        ensure!(
            is_known || arguments.sloppy,
            Invalid,
            "-o {word}: unknown option; see `cdffs mount --help`"
        );
    }
    arguments.read_only |= stays_read_only;
    fuse.flags.extend(arguments.read_only.then_some(MountOption::RO));
    Ok(fuse)
}

/// Says whether the word is known.
fn apply(word: &str, flags: &mut Mount, fuse: &mut fuse::FuseOptions) -> Result<bool, String> {
    let (key, value) = word.split_once('=').map_or((word, None), |(key, value)| (key, Some(value)));
    let number = |value: &str| value.parse::<u32>().map_err(|_| "expected a number".to_string());
    match (&*key.replace('-', "_"), value) {
        ("ro" | "read_only", None) => flags.read_only = true,
        ("rw", None) => flags.read_only = false,
        ("allow_resize", None) => flags.allow_resize = true,
        ("verify", None) => flags.verify = true,
        ("cache_size", Some(size)) => flags.cache_size = parse_size(size)?,
        ("threads", Some(count)) => flags.threads = Some(parse_count::<1024>(count)?),
        ("kernel_cache", None) => fuse.kernel_cache = true,
        ("backup" | "masters", None | Some("")) => return Err(format!("expected {key}=DIR")),
        ("backup", Some(directory)) => flags.backup = Some(directory.into()),
        ("masters", Some(directory)) => flags.masters = Some(directory.into()),
        ("allow_other", None) => fuse.acl = SessionACL::All,
        ("allow_root", None) => fuse.acl = SessionACL::RootAndOwner,
        ("uid", Some(uid)) => fuse.uid = Some(number(uid)?),
        ("gid", Some(gid)) => fuse.gid = Some(number(gid)?),
        ("umask", Some(mask)) => {
            fuse.umask = u16::from_str_radix(mask, 8).map_err(|_| "expected an octal number")?
        }
        ("fsname", Some(name)) => fuse.flags.push(MountOption::FSName(name.into())),
        ("auto_unmount", None) => fuse.flags.push(MountOption::AutoUnmount),
        ("noexec", None) => fuse.flags.push(MountOption::NoExec),
        ("noatime", None) => fuse.flags.push(MountOption::NoAtime),
        ("dirsync", None) => fuse.flags.push(MountOption::DirSync),
        ("sync", None) => {
            return Err("a file is saved when it is complete, not at each write".into());
        }
        ("max_read" | "context" | "fscontext" | "defcontext" | "rootcontext", Some(_)) => {
            fuse.flags.push(MountOption::CUSTOM(word.into()));
        }
        (key, _) if IGNORED.contains(&key) || key.starts_with("x_") || key.starts_with("X_") => {}
        (key, value) => return flags.remote.apply(key, value),
    }
    Ok(true)
}
