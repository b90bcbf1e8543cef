//! Files that only one process can create, and whose head names it: journals, and the claims of
//! those who take a journal over.

use std::path::PathBuf;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use super::journal::Head;
use super::site::{Site, random};
use super::writer::{IN_PROGRESS, JournalWriter};
use crate::base::{Result, ensure};
use crate::cdf::envelope;
use crate::edit::store::{LockScope, WritableFile};
use crate::store::FileKind;

/// How long the creator of such a file gets to write its head.
const HEAD_TIMEOUT: Duration = Duration::from_secs(1);

/// One of our own. It is removed when this is dropped, unless it is kept.
pub struct ExclusiveFile<'a> {
    cdf: Site<'a>,
    path: PathBuf,
    pub file: Arc<dyn WritableFile>,
    pub(super) head: Head,
    pub(super) on_drop: OnDrop,
}

pub(super) enum OnDrop {
    /// Its head may be missing, so it cannot be recognised.
    Remove,
    RemoveIfOurs,
    /// Recovery needs it, should we stop now.
    Keep,
}

impl<'a> ExclusiveFile<'a> {
    /// `None` if the name is taken. `open_cdf` is the file at `cdf`.
    pub fn create(
        cdf: Site<'a>,
        open_cdf: &dyn WritableFile,
        path: PathBuf,
    ) -> Result<Option<Self>> {
        let mut mark = random()?.to_le_bytes();
        mark[..3].copy_from_slice(&envelope::MARK);
        let writer = JournalWriter::this_process(cdf);
        let lock_scope = writer.lock_scope;
        let head = Head { mark, inode: open_cdf.stat()?.id.inode, writer: Some(writer) };
        let file = match cdf.store.create(cdf.caller, &path, 0o600) {
            Err(error) if error.is_taken() => return Ok(None),
            other => other?,
        };
        IN_PROGRESS.lock().insert(mark);
        let mut new = Self { cdf, path, file, head, on_drop: OnDrop::Remove };
        // It holds the CDF's values, and those who can open the CDF must be able to recover it.
        new.file.share_like(cdf.caller, open_cdf);
        new.file.write_bytes(0, &new.head.to_bytes())?;
        if lock_scope == LockScope::OneHost {
            // Until then, other hosts may see an empty file.
            new.file.sync()?;
        }
        new.on_drop = OnDrop::RemoveIfOurs;
        Ok(Some(new))
    }

    /// Fails if someone has taken us for dead, as they may have before the head was written.
    pub fn confirm(&self) -> Result<()> {
        ensure!(self.is_ours()?, Busy, "another process has taken this save for a crashed one");
        Ok(())
    }

    fn is_ours(&self) -> Result<bool> {
        match self.cdf.at(&self.path).open().and_then(|file| Head::read(&file)) {
            Err(error) if error.is_missing() || error.is_damage() => Ok(false),
            found => Ok(found?.mark == self.head.mark),
        }
    }
}

impl Drop for ExclusiveFile<'_> {
    fn drop(&mut self) {
        let is_to_go = match self.on_drop {
            OnDrop::Remove => true,
            OnDrop::RemoveIfOurs => self.is_ours() == Ok(true),
            OnDrop::Keep => false,
        };
        if is_to_go {
            // One that stays behind is a leftover like that of a crash.
            let _ = self.cdf.at(&self.path).remove();
        }
        IN_PROGRESS.lock().remove(&self.head.mark);
    }
}

/// What is under the name of such a file.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum JournalState {
    Missing,
    /// Its creator stopped before the head was written, or it is something else.
    Headless,
    /// One of a user who could not share it.
    Private,
    Readable(Head),
}

impl JournalState {
    /// Waits for the head of a file that has only just been created.
    pub fn of(site: Site) -> Result<Self> {
        let start = Instant::now();
        loop {
            let stat = match site.store.stat(site.caller, site.path) {
                Err(error) if error.is_missing() => return Ok(Self::Missing),
                other => other?,
            };
            if stat.kind != FileKind::File {
                return Ok(Self::Headless);
            }
            let journal_state = match site.open().and_then(|file| Head::read(&file)) {
                Ok(head) => return Ok(Self::Readable(head)),
                Err(error) if error.is_missing() => return Ok(Self::Missing),
                Err(error) if error.is_denied() && stat.size() > 0 => return Ok(Self::Private),
                Err(error) if error.is_damage() || error.is_denied() => Self::Headless,
                Err(error) => return Err(error),
            };
            let age = SystemTime::from(stat.modified).elapsed().unwrap_or_default();
            if age.max(start.elapsed()) >= HEAD_TIMEOUT {
                return Ok(journal_state);
            }
            thread::sleep(HEAD_TIMEOUT / 100);
        }
    }
}
