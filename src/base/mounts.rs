//! The mount table of this process. Reading it touches no mount, so it works for dead ones too.

use std::collections::HashSet;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use encoding_rs::mem::{decode_latin1, encode_latin1_lossy};
use procfs::process::MountInfo;

#[derive(Clone)]
pub struct Mount {
    pub point: PathBuf,
    pub info: MountInfo,
}

impl Mount {
    /// The directory of its file system that it shows, which is `/` unless it is a bind mount.
    pub fn root(&self) -> PathBuf {
        unescaped(self.info.root.as_ref())
    }

    /// The kernel reuses a mount's number at once, but a device's only after its last use.
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.info.mnt_id == other.info.mnt_id && self.info.majmin == other.info.majmin
    }
}

pub struct MountTable(Vec<Mount>);

impl MountTable {
    /// Empty without /proc.
    pub fn read() -> Self {
        Self::parse(&std::fs::read("/proc/self/mountinfo").unwrap_or_default())
    }

    /// procfs takes only UTF-8, and a path can be any bytes, so they pass through it as Latin-1.
    pub fn parse(mountinfo: &[u8]) -> Self {
        let text = decode_latin1(mountinfo);
        let infos = text.lines().filter_map(|line| MountInfo::from_line(line).ok());
        Self(infos.map(|info| Mount { point: unescaped(&info.mount_point), info }).collect())
    }

    pub fn iter(&self) -> impl Iterator<Item = &Mount> {
        self.0.iter()
    }

    /// The mount that a real path leads into. One that a later mount hides is never the answer.
    pub fn holding(&self, path: &Path) -> Option<&Mount> {
        let on_the_way: Vec<_> = self.iter().filter(|m| path.starts_with(&m.point)).collect();
        let ids: HashSet<_> = on_the_way.iter().map(|mount| mount.info.mnt_id).collect();
        let parent_of = |mount: &Mount| {
            Some(mount.info.pid).filter(|id| *id != mount.info.mnt_id && ids.contains(id))
        };
        let mut reached: Option<&Mount> = None;
        for _ in 0..on_the_way.len() {
            let parent = reached.map(|mount| mount.info.mnt_id);
            let children = on_the_way.iter().rev().filter(|mount| parent_of(mount) == parent);
            let Some(next) = children.min_by_key(|mount| mount.point.as_os_str().len()) else {
                break;
            };
            reached = Some(next);
        }
        reached
    }

    /// The mount whose top is at a real path.
    pub fn at(&self, path: &Path) -> Option<&Mount> {
        self.holding(path).filter(|mount| mount.point == path)
    }
}

/// procfs leaves the kernel's four escapes as they are.
fn unescaped(listed: &Path) -> PathBuf {
    let mut text = listed.to_string_lossy().into_owned();
    for (escape, character) in [(r"\040", " "), (r"\011", "\t"), (r"\012", "\n"), (r"\134", "\\")] {
        text = text.replace(escape, character);
    }
    OsString::from_vec(encode_latin1_lossy(&text).into()).into()
}

#[cfg(test)]
mod tests {
    use std::ffi::OsStr;
    use std::os::unix::ffi::OsStrExt;

    use super::*;

    fn type_at(table: &[u8], path: &[u8]) -> String {
        let table = MountTable::parse(table);
        table.holding(Path::new(OsStr::from_bytes(path))).unwrap().info.fs_type.clone()
    }

    #[test]
    fn a_mount_point_can_be_any_bytes() {
        let table = b"1 1 8:1 / / rw - ext4 a rw\n2 1 0:9 / /a\\040\xff\\134040 rw - nfs b rw\n";
        assert_eq!(type_at(table, b"/a \xff\\040/x"), "nfs");
        assert_eq!(type_at(table, b"/a"), "ext4");
    }

    #[test]
    fn a_mount_is_hidden_by_a_later_one_on_it_or_above_it() {
        let table = b"2 1 0:2 / /a/b rw - below x rw\n\
                      3 1 0:3 / /c rw - under x rw\n\
                      1 0 8:1 / / rw - root x rw\n\
                      4 1 0:4 / /a rw - above x rw\n\
                      5 3 0:5 / /c rw - over x rw\n";
        assert_eq!(type_at(table, b"/a/b"), "above");
        assert_eq!(type_at(table, b"/c/d"), "over");
    }
}
