//! Clearing the name of a journal that its CDF does not need, without losing it for a copy that
//! does.

use std::path::{Path, PathBuf};

use super::exclusive::JournalState;
use super::journal::{self, Head, Journal};
use super::site::{Site, random};
use super::takeover::Takeover;
use super::writer::Force;
use crate::base::{Context, Result, ensure};
use crate::cdf::envelope;
use crate::edit::store::WritableFile;
use crate::store::Lock;

/// Removes a journal that a crash left beside this sound CDF, before or after it mattered. Unless
/// the user insists, one of another inode stays: that file may have been moved aside.
pub fn discard_leftover(cdf: Site, force: Force) -> Result<()> {
    let path = journal::path_for(cdf.path);
    if cdf.store.stat(cdf.caller, &path).is_err() {
        return Ok(());
    }
    let open_cdf = cdf.open()?;
    if !open_cdf.file.try_lock(Lock::Shared)? {
        return Ok(());
    }
    let state = JournalState::of(cdf.at(&path))?;
    let is_ours = match &state {
        JournalState::Readable(head) => head.inode == open_cdf.stat.id.inode,
        other => *other == JournalState::Headless,
    };
    if !is_ours && force == Force::No {
        return Ok(());
    }
    clear(cdf, &*open_cdf.file, &state, force)
}

/// Frees the name of a sound CDF's journal from what has it now. The caller has locked `open_cdf`.
pub fn clear(
    cdf: Site,
    open_cdf: &dyn WritableFile,
    journal_state: &JournalState,
    force: Force,
) -> Result<()> {
    if *journal_state == JournalState::Missing {
        return Ok(());
    }
    let path = journal::path_for(cdf.path);
    let takeover = Takeover::begin(cdf, open_cdf, journal_state, force)?;
    if JournalState::of(cdf.at(&path))? != *journal_state {
        return Ok(());
    }
    let is_sound = envelope::dialect_of(&cdf.magic()?).is_some();
    ensure!(is_sound, Stale, "another process has begun to save the CDF; open the file again");
    // The magic bytes that say "sound" may not have reached the disk yet.
    open_cdf.sync()?;
    match journal_state {
        JournalState::Readable(head) if is_sealed(cdf.at(&path))? => {
            match head.inode == open_cdf.stat()?.id.inode {
                true => retire(cdf, &path, head)?,
                false => set_aside(cdf, &path)?,
            }
        }
        JournalState::Private => set_aside(cdf, &path)?,
        _ => cdf.at(&path).remove()?,
    }
    takeover.finish();
    Ok(())
}

/// No file is marked before its journal is whole.
fn is_sealed(journal: Site) -> Result<bool> {
    Ok(Journal::read(&journal.open()?).catch_damage()?.is_ok())
}

/// Removes a journal that its own CDF has done with, or spares it for a copy beside it.
pub fn retire(cdf: Site, journal: &Path, head: &Head) -> Result<()> {
    if has_marked_neighbour(cdf, head) == Ok(false) {
        return cdf.at(journal).remove();
    }
    let spare = spare_path(cdf, head);
    if journal == spare {
        return Ok(());
    }
    cdf.store.rename(cdf.caller, journal, &spare).or_else(|_| set_aside(cdf, journal))
}

/// The name that says that only copies still need a journal, so the last of them may remove it.
pub fn spare_path(cdf: Site, head: &Head) -> PathBuf {
    let name = format!("spare-{:016x}", u64::from_be_bytes(head.mark));
    journal::path_for(&cdf.path.with_file_name(name))
}

fn has_marked_neighbour(cdf: Site, head: &Head) -> Result<bool> {
    for path in cdf.neighbours()? {
        let is_marked = match cdf.at(&path).magic() {
            Ok(magic) => magic == head.mark,
            Err(error) if error.is_missing() || error.is_damage() => false,
            Err(_) => cdf.store.stat(cdf.caller, &path)?.id.inode == head.inode,
        };
        if is_marked {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Under any name in the directory, a journal is found by its mark.
pub fn set_aside(cdf: Site, journal: &Path) -> Result<()> {
    let aside = cdf.path.with_extension(format!("aside-{:08x}", random()? as u32));
    cdf.store.rename(cdf.caller, journal, &journal::path_for(&aside))
}
