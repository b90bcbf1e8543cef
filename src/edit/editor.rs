//! Saving a CDF: the right to, the lock, and telling its readers.
//!
//! The lock belongs to an open file and not to the process, so it also keeps two of our own saves
//! apart. The second then finds that its snapshot is out of date.

use std::path::Path;
use std::sync::Arc;

use super::recovery::{self, Recovery};
use super::save::{self, Backup, Failure, Force, Old, Site};
use super::store::{Access, WritableFile, WritableStore};
use crate::base::{Context, Error, Result, ensure, error};
use crate::cdf::Header;
use crate::cdf::write::Change;
use crate::file::locking::lock;
use crate::file::{Recover, Rewrite, Snapshot};
use crate::store::{Caller, LocalStore, Lock, Rights};

const STICKY: u16 = 0o1000;

#[derive(Clone, Default)]
pub struct EditOptions {
    /// Never write to a source, not even to recover it.
    pub read_only: bool,
    pub force: Force,
    pub backup: Option<Arc<Backup>>,
}

pub struct Editor {
    pub store: Arc<dyn WritableStore>,
    pub options: EditOptions,
}

/// Why a CDF cannot be saved, whoever asks. `header` may be its outline.
pub fn why_read_only(snapshot: &Snapshot, header: &Header) -> Option<&'static str> {
    let is_named_gz = snapshot.path().extension().is_some_and(|end| end.eq_ignore_ascii_case("gz"));
    if snapshot.is_gz || is_named_gz {
        Some("a .cdf.gz is read-only; gunzip it to edit it")
    } else if header.multi_file {
        Some("a multi-file CDF is read-only")
    } else if header.is_shortened {
        Some(
            "NASA's library has left this old CDF half converted, so it is read-only; \
             make a sound copy with cdfconvert",
        )
    } else {
        None
    }
}

impl Editor {
    pub fn new(store: Arc<dyn WritableStore>, options: EditOptions) -> Arc<Self> {
        Arc::new(Self { store, options })
    }

    /// For this host's files.
    pub fn local(options: EditOptions) -> Arc<Self> {
        Self::new(Arc::new(LocalStore), options)
    }

    pub fn site<'a>(&'a self, caller: &'a Caller, path: &'a Path) -> Site<'a> {
        Site { store: &*self.store, caller, path }
    }

    pub fn check_may_write(&self) -> Result<()> {
        ensure!(!self.options.read_only, ReadOnly, "this mount is read-only");
        Ok(())
    }

    /// Whether the caller could save a CDF: it must be sound, and it and its directory, which takes
    /// the journal, must be writable.
    pub fn check_writable(&self, caller: &Caller, snapshot: &Arc<Snapshot>) -> Result<()> {
        self.check_may_write()?;
        if let Some(reason) = why_read_only(snapshot, &*snapshot.outline(caller)?) {
            return Err(error!(ReadOnly, "{reason}"));
        }
        let (store, site) = (&self.store, self.site(caller, snapshot.path()));
        store.check_rights(caller, site.path, Rights::W_OK).about("the CDF is not writable")?;
        store
            .check_rights(caller, site.directory(), Rights::R_OK | Rights::W_OK | Rights::X_OK)
            .about("the CDF's directory, where the journal goes, is not writable")?;
        // What we have made of a sound file is sound.
        let problems = match snapshot.is_our_save() {
            true => snapshot.known_problems(),
            false => snapshot.problems(caller)?,
        };
        match problems.first() {
            Some(problem) => Err(error!(ReadOnly, "a damaged CDF is read-only: {problem}")),
            None => Ok(()),
        }
    }

    /// Saves a change, durably. It was made from `snapshot`, which has just been opened.
    pub fn save(
        self: &Arc<Self>,
        caller: &Caller,
        snapshot: &Arc<Snapshot>,
        change: &Change,
        rewrite: Rewrite,
    ) -> Result<()> {
        self.check_writable(caller, snapshot)?;
        let site = self.site(caller, snapshot.path());
        let file = self.store.open_for(caller, site.path, Access::ReadWrite)?;
        lock(&*file, Lock::Exclusive)?;
        let raw = snapshot.read_through(file.clone());
        raw.confirm()?;

        let old = Old {
            site,
            file: &*file,
            raw: &*raw,
            image: &*snapshot.image_of(raw.clone())?,
            envelope: &snapshot.envelope,
            header: &*snapshot.outline(caller)?,
        };
        let Some(prepared) = save::prepare(&old, change, snapshot.cache().threads())? else {
            return Ok(());
        };
        give_to_owner(site, &*prepared.journal_file.file, snapshot.stat().ownership.uid);
        if let Some(backup) = &self.options.backup {
            backup.keep(&old)?;
        }

        let overwrite = snapshot.begin_overwrite(&*file)?;

        let (outcome, touched) = match prepared.commit() {
            Ok(()) => (Ok(()), change.touched),
            Err(Failure::Undone(error)) => (Err(error), None),
            Err(Failure::Interrupted(cause)) => {
                recovery::keep_trying(self, site.path);
                let error = interruption(&cause);
                overwrite.fail(error.clone());
                return Err(error);
            }
        };
        if let Ok(stat) = file.stat() {
            overwrite.finish(stat, touched, rewrite);
        }
        outcome
    }

    /// Finishes or undoes an interrupted save of a file, or clears what is left of one.
    pub fn repair(&self, caller: &Caller, path: &Path) -> Result<Recovery> {
        let recovery = recovery::recover(self, caller, path)?;
        if recovery == Recovery::Sound
            && let Err(cause) = recovery::discard_leftover(self, caller, path)
        {
            tracing::warn!("{}: a journal stays beside it: {cause}", path.display());
        }
        Ok(recovery)
    }
}

impl Recover for Editor {
    fn recover(&self, caller: &Caller, path: &Path) -> Result<bool> {
        Ok(recovery::recover(self, caller, path)? != Recovery::NotACdf)
    }

    fn tidy(&self, caller: &Caller, path: &Path) {
        // Whatever stays is left to the next save.
        let _ = recovery::discard_leftover(self, caller, path);
    }
}

fn interruption(cause: &Error) -> Error {
    let condition = if cause.is_full() { "there is room" } else { "it can be written" };
    let advice =
        format!("the save was interrupted, and the CDF comes back by itself once {condition}");
    Error::new(cause.kind, format!("{cause}; {advice}"))
}

/// The CDF's owner must be able to recover it. In a sticky directory, though, whoever saves could
/// not remove a journal that is someone else's.
fn give_to_owner(cdf: Site, journal: &dyn WritableFile, owner: u32) {
    let directory = cdf.store.stat(cdf.caller, cdf.directory());
    if directory.is_ok_and(|stat| stat.ownership.mode & STICKY == 0) {
        journal.give_to(owner);
    }
}
