//! Taking over the journal of a writer who has ended.
//!
//! Two processes can find that out at once, and may not see each other's locks. So each first
//! creates a *claim* on the journal, which names it as a journal names its writer. Past the claim
//! of a process that has ended in turn, the next one gets the next number. Claims go only after
//! the journal has, so whoever wins one must look at the journal again.

use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use xxhash_rust::xxh3::xxh3_64;

use super::exclusive::{ExclusiveFile, JournalState};
use super::journal::Head;
use super::site::Site;
use super::writer::Force;
use crate::base::{Result, error};
use crate::edit::store::{LockScope, WritableFile};

const MAX_CLAIMS: usize = 1000;

/// The sole right to apply, move or remove a journal.
pub struct Takeover<'a> {
    cdf: Site<'a>,
    /// `None` where there was no room or no right to make one, and the lock is enough.
    _claim: Option<ExclusiveFile<'a>>,
    ended_claims: Vec<PathBuf>,
}

/// Fails unless the journal's writer has ended. Version 1 names no writer, and relies on the lock.
pub fn check_ended(journal_state: &JournalState, cdf: Site, force: Force) -> Result<()> {
    match journal_state {
        JournalState::Readable(Head { mark, writer: Some(writer), .. }) => {
            writer.check_ended(mark, cdf, force)
        }
        JournalState::Private if force == Force::No && !is_lock_enough(journal_state, cdf) => Err(
            error!(Busy, "another user may be saving it; if not, run `cdffs check --force` on it"),
        ),
        _ => Ok(()),
    }
}

fn is_lock_enough(journal_state: &JournalState, cdf: Site) -> bool {
    match journal_state {
        JournalState::Readable(head) => {
            head.writer.as_ref().is_none_or(|w| w.shares_locks_with_us(cdf))
        }
        _ => cdf.store.lock_scope(cdf.path) == LockScope::AllHosts,
    }
}

impl<'a> Takeover<'a> {
    /// The caller has locked `open_cdf`, unless `force` takes the lock over too.
    pub fn begin(
        cdf: Site<'a>,
        open_cdf: &dyn WritableFile,
        journal: &JournalState,
        force: Force,
    ) -> Result<Self> {
        check_ended(journal, cdf, force)?;
        let mut ended_claims = Vec::new();
        for _ in 0..MAX_CLAIMS {
            let path = claim_path(cdf, journal, ended_claims.len());
            match ExclusiveFile::create(cdf, open_cdf, path.clone()) {
                Ok(Some(claim)) => {
                    claim.confirm()?;
                    return Ok(Self { cdf, _claim: Some(claim), ended_claims });
                }
                Ok(None) => {}
                Err(_) if force != Force::JournalAndLock && is_lock_enough(journal, cdf) => {
                    return Ok(Self { cdf, _claim: None, ended_claims });
                }
                Err(error) => return Err(error),
            }
            let rival = JournalState::of(cdf.at(&path))?;
            check_ended(&rival, cdf, force)?;
            // A rival who has ended in good order has taken its claim back.
            if rival != JournalState::Missing && JournalState::of(cdf.at(&path))? == rival {
                ended_claims.push(path);
            }
        }
        Err(error!(Busy, "{MAX_CLAIMS} others have tried; remove the .cdffs-claim-* beside it"))
    }

    /// Ends a takeover whose journal is no longer needed, or is gone.
    pub fn finish(self) {
        for path in &self.ended_claims {
            let _ = self.cdf.at(path).remove();
        }
    }
}

/// A copy of a marked file has claims of its own.
fn claim_path(cdf: Site, journal: &JournalState, number: usize) -> PathBuf {
    let mut key = cdf.path.file_name().unwrap_or_default().as_bytes().to_vec();
    if let JournalState::Readable(head) = journal {
        key.extend(head.mark);
    }
    cdf.path.with_file_name(format!(".cdffs-claim-{:016x}-{number}", xxh3_64(&key)))
}
