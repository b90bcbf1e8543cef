//! Finding a CDF's current version, and reading it if it is new.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::SystemTime;

use super::cdf_file::{CdfFile, Findings, Known, Version};
use super::descriptor::SharedLock;
use super::parts::Parts;
use super::recovery::{Recovery, recover};
use super::retry::retrying;
use super::revision::time_until_settled;
use super::save::{self, Proof, Site};
use super::source::{Location, Source};
use crate::base::{Error, ReadAt, Result, ensure};
use crate::cdf::Header;
use crate::cdf::envelope::{self, Envelope};
use crate::store::{Caller, Distance, FileId, FileKind, Stat, StoreFile, changed_outside};

/// One caller's question for the CDF at a location.
pub(super) struct Request<'a> {
    pub caller: &'a Caller,
    pub location: Location<'a>,
    /// Gives the one `CdfFile` of a file.
    pub file_of: &'a dyn Fn(FileId) -> Result<Arc<CdfFile>>,
}

/// Where a reader of a version goes on.
pub enum Successor {
    /// No save of ours has touched the file.
    Same,
    Saved(Arc<Version>),
    /// Someone else has changed the file since our save, so there is nothing to go on to.
    ChangedOutside,
}

/// What reading a file's first bytes has shown.
enum Reading {
    Done(Result<Arc<Version>>),
    /// It may be in the middle of a save. The error stands if it is not.
    NoCdf(Error),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Attempt {
    First,
    Again,
}

impl Request<'_> {
    /// Answers from a look at the file's name where that is enough, and else opens it. Other users
    /// always open it, since only that checks their rights.
    pub fn by_stat(&self, stat: &Stat) -> Result<Arc<Version>> {
        if *self.caller != Caller::Daemon {
            return self.by_opening();
        }
        match (self.file_of)(stat.id)?.known_if_untouched(self.location.path, stat) {
            Known::Version(version) if version.parts.is_empty() => Ok(version),
            Known::Damage(error) => Err(error),
            _ => self.by_opening(),
        }
    }

    pub fn by_opening(&self) -> Result<Arc<Version>> {
        let mut attempt = Attempt::First;
        retrying(|| {
            let file = self.location.store.open(self.caller, self.location.path)?;
            let reading = self.version_in(&file, attempt);
            attempt = Attempt::Again;
            self.conclude(reading?)
        })
    }

    fn conclude(&self, reading: Reading) -> Result<Arc<Version>> {
        let error = match reading {
            Reading::Done(outcome) => return outcome,
            Reading::NoCdf(error) => error,
        };
        let Location { store, path } = self.location;
        let stat = store.open(self.caller, path)?.stat()?;
        let resources = &(self.file_of)(stat.id)?.resources;
        match recover(resources, self.caller, self.location)? {
            Recovery::NotACdf => Err(error),
            Recovery::Recovered | Recovery::Sound => {
                Err(Error::superseded("the file keeps being saved"))
            }
        }
    }

    fn version_in(&self, file: &Arc<dyn StoreFile>, attempt: Attempt) -> Result<Reading> {
        let mut stat = file.stat()?;
        ensure!(stat.kind == FileKind::File, NotFound, "not a regular file");
        let cdf = (self.file_of)(stat.id)?;
        if let Some(known) = self.known(&cdf, &stat)? {
            return Ok(Reading::Done(known));
        }
        let lock = self.lock_if_needed(&cdf, &**file, &stat, attempt)?;
        let _overwriting = cdf.overwriting.lock();
        if lock.is_some() || cdf.has_been_read() {
            // A save may have ended, or another thread have read the file, while we waited.
            stat = file.stat()?;
            if let Some(known) = self.known(&cdf, &stat)? {
                return Ok(Reading::Done(known));
            }
        }
        thread::sleep(time_until_settled(&stat, SystemTime::now()));
        let source = Source::new(&cdf.resources, self.location, cdf.revision_for(&stat));
        match self.read(&cdf, source, file, lock.as_ref()) {
            // Nobody has seen this revision yet, so the next one will do as well.
            Err(error) if !stat_matches(file, &stat) => Err(Error::superseded(error.message)),
            Err(error) => Ok(Reading::Done(Err(error))),
            reading => reading,
        }
    }

    /// The lock waits out a save. A save also gives itself away by its mark and its times, so where
    /// a lock costs round trips, it is taken only once a save has got in the way.
    fn lock_if_needed<'f>(
        &self,
        cdf: &CdfFile,
        file: &'f dyn StoreFile,
        stat: &Stat,
        attempt: Attempt,
    ) -> Result<Option<SharedLock<'f>>> {
        // Our own save may hold the lock, and be reading the current revision by another path.
        if cdf.is_current(stat) {
            return Ok(None);
        }
        // `check --force` must not wait for a dead host.
        if cdf.resources.policy.proof != Proof::Required {
            return Ok(None);
        }
        let is_near = self.location.store.distance(self.location.path, stat) == Distance::Near;
        (is_near || attempt == Attempt::Again).then(|| SharedLock::take(file)).transpose()
    }

    /// What is known, unless a multi-file CDF's other files have changed since.
    fn known(&self, cdf: &CdfFile, stat: &Stat) -> Result<Option<Result<Arc<Version>>>> {
        let version = match cdf.known(self.location.path, stat) {
            Known::Version(version) => version,
            Known::Damage(error) => return Ok(Some(Err(error))),
            Known::Nothing => return Ok(None),
        };
        if version.parts.is_empty() {
            return Ok(Some(Ok(version)));
        }
        let parts = Parts::find(self.caller, &version.source, &*version.outline(self.caller)?)?;
        let is_same = parts.qualify(version.source.revision.lineage) == version.lineage();
        Ok(is_same.then_some(Ok(version)))
    }

    fn read(
        &self,
        cdf: &Arc<CdfFile>,
        source: Source,
        file: &Arc<dyn StoreFile>,
        lock: Option<&SharedLock>,
    ) -> Result<Reading> {
        let descriptor = source.adopt(file.clone());
        let magic = envelope::magic_of(&*descriptor)?;
        let is_gz = magic.starts_with(&envelope::GZIP);
        if !is_gz && envelope::dialect_of(&magic).is_none() {
            // Not remembered, since its journal may turn up.
            return Ok(Reading::NoCdf(
                Envelope::read(&*descriptor).expect_err("it has no magic bytes"),
            ));
        }
        if lock.is_some() {
            self.discard_leftover_journal(&source, &**file);
        }
        cdf.resources.opened.fetch_add(1, Relaxed);
        let version = read_version(self.caller, cdf, source, descriptor, is_gz);
        cdf.remember(&version);
        Ok(Reading::Done(Ok(version?)))
    }

    /// Far away, looking for one would cost every reader a request, and the next save sees to it.
    fn discard_leftover_journal(&self, source: &Source, file: &dyn StoreFile) {
        if !source.resources.policy.read_only && source.distance == Distance::Near {
            let site = Site { store: &*source.store, caller: self.caller, path: &source.path };
            let _ = save::discard_leftover(site, file, Proof::Required);
        }
    }
}

fn stat_matches(file: &Arc<dyn StoreFile>, earlier: &Stat) -> bool {
    file.stat().is_ok_and(|now| now.has_bytes_of(earlier))
}

fn read_version(
    caller: &Caller,
    cdf: &Arc<CdfFile>,
    source: Source,
    descriptor: Arc<dyn ReadAt>,
    is_gz: bool,
) -> Result<Arc<Version>> {
    let raw = if is_gz { source.gunzipped(caller)? } else { descriptor };
    let envelope = Envelope::read(&*raw)?;
    let image = source.resources.inflater.image(source.revision.id, raw, &envelope)?;
    let outline = Arc::new(Header::read_outline(&*image, envelope.dialect)?);
    let parts = Parts::find(caller, &source, &outline)?;
    let findings = Findings::default();
    let version = Version { file: cdf.clone(), source, is_gz, envelope, parts, findings };
    version.keep_outline(outline);
    Ok(Arc::new(version))
}

impl Version {
    /// What our own saves have made of this version. It asks the store only if there were any.
    pub fn successor(&self, caller: &Caller) -> Result<Successor> {
        if !self.is_superseded() {
            return Ok(Successor::Same);
        }
        Ok(match self.look_again(caller)? {
            Ok(version) => Successor::Saved(version),
            Err(_) => Successor::ChangedOutside,
        })
    }

    /// The file as it is now, if only our own saves have changed it since this version.
    pub fn current(&self, caller: &Caller) -> Result<Arc<Self>> {
        self.look_again(caller)?
    }

    /// The inner error says why the lineage has ended; the outer one is a failure to look.
    fn look_again(&self, caller: &Caller) -> Result<Result<Arc<Self>>> {
        let own_id = self.stat().id;
        let file_of = |id| {
            ensure!(id == own_id, NotFound, "another file has its name");
            Ok(self.file.clone())
        };
        let request = Request { caller, location: self.source.location(), file_of: &file_of };
        let stat = self.store().stat(caller, self.path());
        match stat.and_then(|stat| request.by_stat(&stat)) {
            Ok(now) if now.lineage() == self.lineage() => Ok(Ok(now)),
            Err(error) if error.is_damage() => Ok(Err(self.why_unreadable())),
            Err(error) if !error.is_missing() => Err(error),
            _ => Ok(Err(changed_outside())),
        }
    }

    /// numpy sees only the error of its second close, which must still name the full disk.
    fn why_unreadable(&self) -> Error {
        match &*self.file.interruption.lock() {
            Some(ours) if ours.lineage == self.lineage() => ours.cause.clone(),
            _ => changed_outside(),
        }
    }
}
