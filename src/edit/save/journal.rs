//! The journal's name and its file formats, which docs/storage.md describes. Every later release
//! must go on reading them all.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use xxhash_rust::xxh3::{Xxh3Default, xxh3_64};

use super::writer::JournalWriter;
use crate::base::bytes::steps;
use crate::base::text::trim_end;
use crate::base::{Extent, ReadAt, Result, ensure, error};
use crate::cdf::envelope::{self, Magic};
use crate::cdf::write::draft::{FileDraft, Patch, WRITE_BYTES};
use crate::edit::store::{LockScope, ProcessId};

pub(super) const SUFFIX: &str = ".cdffs-journal";
const SIGNATURE: &[u8; 8] = b"CDFFSJNL";
/// The signature, the version, the mark and the CDF's inode, which begin every version.
const START: u64 = 32;
/// What version 2 adds: eight numbers, the host's name, and a checksum of the head.
const WRITER: u64 = 64 + HOST_NAME + 8;
const HOST_NAME: u64 = 64;
/// The old and new magic bytes, the old and new size, the count of patches and the checksum.
const TAIL: u64 = 48;
const PATCH: u64 = 24;

/// `.NAME.cdffs-journal`. A name that would be too long is cut, and gets its hash added.
pub fn path_for(cdf: &Path) -> PathBuf {
    let whole = cdf.file_name().unwrap_or_default().as_bytes();
    let fits = 1 + whole.len() + SUFFIX.len() <= 255;
    let mut name = OsString::from(".");
    name.push(OsStr::from_bytes(if fits { whole } else { &whole[..200] }));
    if !fits {
        name.push(format!("-{:016x}", xxh3_64(whole)));
    }
    name.push(SUFFIX);
    cdf.with_file_name(name)
}

/// What a journal begins with.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Head {
    /// What replaces the CDF's magic bytes while it is overwritten.
    pub mark: Magic,
    pub inode: u64,
    /// `None` in version 1.
    pub writer: Option<JournalWriter>,
}

pub struct Journal {
    pub(super) mark: Magic,
    pub(super) old_magic: Magic,
    pub(super) new_magic: Magic,
    pub(super) old_size: u64,
    pub(super) new_size: u64,
    /// In the order of the CDF.
    pub(super) patches: Vec<Patch>,
}

fn words<const N: usize>(bytes: &dyn ReadAt, at: u64) -> Result<[[u8; 8]; N]> {
    let mut words = [[0; 8]; N];
    bytes.read_at(at, words.as_flattened_mut())?;
    Ok(words)
}

impl Head {
    pub fn read(bytes: &dyn ReadAt) -> Result<Self> {
        let head = bytes.read_vec(Extent { at: 0, size: bytes.size().min(START + WRITER) })?;
        let [signature, version, mark, inode] = words(&head, 0)?;
        let version = u64::from_le_bytes(version);
        ensure!(signature == *SIGNATURE && version > 0, Damaged, "it is not a journal");
        let writer = match version {
            1 => None,
            2 => Some(read_writer(&head)?),
            _ => return Err(error!(Invalid, "it has format version {version}; upgrade cdffs")),
        };
        Ok(Self { mark, inode: u64::from_le_bytes(inode), writer })
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let version: u64 = if self.writer.is_some() { 2 } else { 1 };
        let start = [*SIGNATURE, version.to_le_bytes(), self.mark, self.inode.to_le_bytes()];
        let mut bytes = start.concat();
        if let Some(writer) = &self.writer {
            append_writer(writer, &mut bytes);
        }
        bytes
    }

    fn size(&self) -> u64 {
        if self.writer.is_some() { START + WRITER } else { START }
    }
}

fn read_writer(head: &Vec<u8>) -> Result<JournalWriter> {
    let sum_at = START + WRITER - 8;
    let [sum] = words(head, sum_at)?.map(u64::from_le_bytes);
    ensure!(xxh3_64(&head[..sum_at as usize]) == sum, Damaged, "its checksum does not match");
    let [shares_lock, began, machine, boot, pid_namespace, time_namespace, pid, started] =
        words(head, START)?.map(u64::from_le_bytes);
    let host_name = trim_end(&head[(sum_at - HOST_NAME) as usize..sum_at as usize], 0);
    let process = ProcessId {
        host_name: String::from_utf8_lossy(host_name).into(),
        machine,
        boot,
        pid_namespace,
        time_namespace,
        pid: pid as u32,
        started,
    };
    let lock_scope = if shares_lock == 1 { LockScope::AllHosts } else { LockScope::OneHost };
    Ok(JournalWriter { process, lock_scope, began })
}

fn append_writer(writer: &JournalWriter, head: &mut Vec<u8>) {
    let JournalWriter { ref process, lock_scope, began } = *writer;
    let ProcessId { ref host_name, machine, boot, pid_namespace, time_namespace, pid, started } =
        *process;
    let shares_lock = u64::from(lock_scope == LockScope::AllHosts);
    let numbers =
        [shares_lock, began, machine, boot, pid_namespace, time_namespace, pid.into(), started];
    head.extend(numbers.map(u64::to_le_bytes).as_flattened());
    head.extend(host_name.as_bytes());
    head.resize((START + WRITER - 8) as usize, 0);
    head.extend(xxh3_64(head).to_le_bytes());
}

impl Journal {
    /// Reads a journal, and checks all of it.
    pub fn read(bytes: &dyn ReadAt) -> Result<Self> {
        let head = Head::read(bytes)?;
        ensure!(bytes.size() >= head.size() + TAIL, Damaged, "it is cut short");
        let [old_magic, new_magic, numbers @ ..] = words::<6>(bytes, bytes.size() - TAIL)?;
        let [old_size, new_size, count, sum] = numbers.map(u64::from_le_bytes);
        let mut hash = Xxh3Default::new();
        for step in steps(0..bytes.size() - 8, WRITE_BYTES) {
            hash.update(&bytes.read_vec(Extent { at: step.start, size: step.end - step.start })?);
        }
        ensure!(hash.digest() == sum, Damaged, "its checksum does not match");

        let nonsense = || error!(Damaged, "it describes no possible save");
        let table = (bytes.size() - TAIL).checked_sub(count.saturating_mul(PATCH));
        let table = table.filter(|table| *table >= head.size()).ok_or_else(nonsense)?;
        let mut patches = Vec::new();
        let mut end = 8;
        for number in 0..count {
            let [at, from, size] = words(bytes, table + number * PATCH)?.map(u64::from_le_bytes);
            if at < end || at.saturating_add(size) > new_size || from.saturating_add(size) > table {
                return Err(nonsense());
            }
            end = at.saturating_add(size);
            patches.push(Patch { at, from: Extent { at: from, size } });
        }
        let has_magics = [old_magic, new_magic].iter().all(|m| envelope::dialect_of(m).is_some());
        let has_sizes = old_size >= 8 && (8..=old_size.max(end)).contains(&new_size);
        if !has_magics || !has_sizes || !head.mark.starts_with(&envelope::MARK) {
            return Err(nonsense());
        }
        Ok(Self { mark: head.mark, old_magic, new_magic, old_size, new_size, patches })
    }

    /// Writes the table and the tail behind the head and the data, which the draft has stored.
    pub(super) fn finish_draft(&self, mut draft: FileDraft) -> Result<()> {
        for Patch { at, from } in &self.patches {
            draft.store([*at, from.at, from.size].map(u64::to_le_bytes).as_flattened())?;
        }
        let numbers = [self.old_size, self.new_size, self.patches.len() as u64];
        draft.store([self.old_magic, self.new_magic].as_flattened())?;
        draft.store(numbers.map(u64::to_le_bytes).as_flattened())?;
        draft.store(&draft.digest().to_le_bytes())?;
        draft.finish()
    }

    /// Whether a file bears this journal's mark, or a write of it that was torn.
    pub(super) fn marks(&self, magic: &Magic) -> bool {
        (0..8).all(|i| [self.mark[i], self.old_magic[i], self.new_magic[i]].contains(&magic[i]))
    }
}
