//! Finishing or undoing a save that was interrupted.

use std::path::PathBuf;
use std::sync::Arc;

use super::commit::Patcher;
use super::exclusive::JournalState;
use super::journal::{self, Head, Journal};
use super::leftover::{retire, set_aside, spare_path};
use super::site::{Site, StableFile};
use super::takeover::{Takeover, check_ended};
use super::writer::Force;
use crate::base::{Context, Error, ReadAt, Result, ensure};
use crate::cdf::envelope::{self, Magic};
use crate::edit::store::WritableFile;

pub enum Outcome {
    Recovered,
    /// No journal applies to these magic bytes, or the file no longer has them.
    NothingToDo,
    /// Someone may still be at work on it.
    NotEnded(Error),
}

struct FoundJournal {
    path: PathBuf,
    file: StableFile,
    head: Head,
}

/// Recovers a file that has been seen to begin with `magic`. `open_locked` is called only if there
/// is work to do. It gives the file for writing, and the `Force` that holds now that it has tried
/// for the exclusive lock.
pub fn recover(
    cdf: Site,
    magic: &Magic,
    force: Force,
    open_locked: impl FnOnce() -> Result<(Arc<dyn WritableFile>, Force)>,
) -> Result<Outcome> {
    let Some(found) = find_journal(cdf, magic)? else { return Ok(Outcome::NothingToDo) };
    let journal_state = JournalState::Readable(found.head.clone());
    if let Err(reason) = check_ended(&journal_state, cdf, force) {
        return Ok(Outcome::NotEnded(reason));
    }
    let (file, force) = open_locked()?;
    let takeover = match Takeover::begin(cdf, &*file, &journal_state, force) {
        Err(reason) if reason.is_busy() => return Ok(Outcome::NotEnded(reason)),
        other => other?,
    };
    let marked = StableFile::of(file)?;
    if cdf.magic()? != *magic || envelope::magic_of(&marked)? != *magic {
        return Ok(Outcome::NothingToDo);
    }
    // Its writer may have been adding to it when it was found.
    let journal_file = StableFile::of(found.file.file.clone())?;
    let journal = Journal::read(&journal_file).about(subject(&found.path))?;
    if !journal.marks(magic) {
        return Ok(Outcome::NothingToDo);
    }
    check_author(&found, &marked)?;
    apply(&journal, &found, &marked)?;
    // One that stays behind is a leftover, which the next save clears.
    let _ = give_up(cdf, &found, &marked);
    takeover.finish();
    Ok(Outcome::Recovered)
}

fn subject(journal: &std::path::Path) -> String {
    format!("its journal {}", journal.file_name().unwrap_or_default().display())
}

fn open_journal(site: Site) -> Result<FoundJournal> {
    let file = site.open()?;
    Ok(FoundJournal { path: site.path.into(), head: Head::read(&file)?, file })
}

/// The journal that holds the file's mark, in case it is renamed or a copy, or else the one by
/// the file's name.
fn find_journal(cdf: Site, magic: &Magic) -> Result<Option<FoundJournal>> {
    let own = journal::path_for(cdf.path);
    if magic.starts_with(&envelope::MARK) {
        let holding_mark =
            |path: &PathBuf| open_journal(cdf.at(path)).ok().filter(|j| j.head.mark == *magic);
        let by_search = || {
            let is_journal = |path: &PathBuf| path.to_string_lossy().ends_with(journal::SUFFIX);
            cdf.neighbours().ok()?.filter(is_journal).find_map(|path| holding_mark(&path))
        };
        if let Some(found) = holding_mark(&own).or_else(by_search) {
            return Ok(Some(found));
        }
    }
    match open_journal(cdf.at(&own)) {
        Err(error) if error.is_missing() => Ok(None),
        other => other.map(Some).about(subject(&own)),
    }
}

/// Whoever can make a file beside the CDF must not get to write it with our rights.
fn check_author(journal: &FoundJournal, cdf: &StableFile) -> Result<()> {
    let author = journal.file.stat.ownership.uid;
    let rights = cdf.stat.ownership;
    let is_trusted = [0, rights.uid].contains(&author) || rights.mode & 0o022 != 0;
    let subject = subject(&journal.path);
    ensure!(is_trusted, Damaged, "{subject} belongs to user {author}, who may not write the file");
    Ok(())
}

fn apply(journal: &Journal, found: &FoundJournal, cdf: &StableFile) -> Result<()> {
    let is_whole = cdf.size() >= journal.old_size.min(journal.new_size);
    ensure!(is_whole, Damaged, "the file has been cut short since");
    // What the crash left in the page cache must not get lost behind what is decided on it.
    cdf.file.sync()?;
    let patcher = Patcher { journal, journal_file: &*found.file.file, cdf: &*cdf.file };
    // A copy can have been taken while the save went on, so its size shows nothing.
    let is_copy = found.head.writer.is_some() && found.head.inode != cdf.stat.id.inode;
    if cdf.size() < journal.new_size && !is_copy {
        return patcher.undo();
    }
    patcher.grow()?;
    patcher.finish()
}

/// Gives up the journal. A copy only clears its own name, since the original may be anywhere, and
/// its save may even be running.
fn give_up(cdf: Site, found: &FoundJournal, recovered: &StableFile) -> Result<()> {
    let FoundJournal { path, head, .. } = found;
    if open_journal(cdf.at(path))?.head != *head {
        return Ok(());
    }
    let is_original = head.inode == recovered.stat.id.inode;
    if is_original || *path == spare_path(cdf, head) {
        return retire(cdf, path, head);
    }
    if *path == journal::path_for(cdf.path) {
        return set_aside(cdf, path);
    }
    Ok(())
}
