//! One CDF under all its names. It alone decides which generation is current.

use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use parking_lot::{Mutex, MutexGuard};

use super::files::Resources;
use super::generation::{Generation, Rewrite};
use super::source::SourceFile;
use super::{Snapshot, StorePath};
use crate::base::{Error, Result};
use crate::cache::Weigh;
use crate::cdf::envelope::{self, Envelope};
use crate::store::{Caller, Stat, StoreFile};

#[derive(Default)]
pub struct CdfFile {
    /// Held while the file is overwritten, and while a new snapshot is read.
    pub(super) overwriting: Mutex<()>,
    current: Mutex<Option<Current>>,
}

struct Current {
    generation: Arc<Generation>,
    /// One for each path that the file was opened by.
    snapshots: Vec<Weak<Snapshot>>,
    /// Why nothing of it can be read.
    damage: Option<Error>,
}

/// What reading the start of a file has shown.
pub enum FirstRead {
    Snapshot(Arc<Snapshot>),
    /// It may be in the middle of a save. The error stands if it is not.
    NoCdf(Error),
    /// It was written meanwhile. Nobody has seen this generation, so the next will do as well.
    Changed,
}

/// Keeps the knowledge that a file is damaged. A sound one is kept by its outline.
struct DamagedFile(#[expect(dead_code, reason = "it is only held")] Arc<CdfFile>);

impl Weigh for DamagedFile {
    fn weight(&self) -> u64 {
        1024
    }
}

impl CdfFile {
    /// The snapshot of a file with this `stat`, if it needs no reading.
    pub fn cached(
        &self,
        caller: &Caller,
        path: &Path,
        stat: &Stat,
    ) -> Result<Option<Arc<Snapshot>>> {
        let found = match &*self.current.lock() {
            Some(current) if current.generation.is_trusted_for(stat) => {
                if let Some(damage) = &current.damage {
                    return Err(damage.clone());
                }
                let mut snapshots = current.snapshots.iter().filter_map(Weak::upgrade);
                snapshots.find(|snapshot| snapshot.path().as_os_str() == path.as_os_str())
            }
            _ => None,
        };
        match found {
            Some(snapshot) if snapshot.has_same_parts(caller)? => Ok(Some(snapshot)),
            _ => Ok(None),
        }
    }

    /// The snapshot of a file that has just been opened.
    pub fn snapshot(
        self: &Arc<Self>,
        resources: &Arc<Resources>,
        caller: &Caller,
        at: StorePath,
        file: Arc<dyn StoreFile>,
        mut stat: Stat,
    ) -> Result<FirstRead> {
        if let Some(snapshot) = self.cached(caller, at.path, &stat)? {
            return Ok(FirstRead::Snapshot(snapshot));
        }
        let _overwriting = self.overwriting.lock();
        let last = self.current.lock().as_ref().map(|current| current.generation.clone());
        if last.is_some() {
            // A save may have ended, or another thread have read the file, while we waited.
            stat = file.stat()?;
            if let Some(snapshot) = self.cached(caller, at.path, &stat)? {
                return Ok(FirstRead::Snapshot(snapshot));
            }
        }

        let locality = at.store.locality(at.path, &stat);
        let generation = match last {
            Some(last) if last.is_trusted_for(&stat) => last,
            Some(last) => self.move_to(last.next(&*file, stat, locality)?),
            None => self.move_to(Generation::first(stat, locality, resources.salt)),
        };
        let (store, path) = (at.store.clone(), at.path.into());
        let source = SourceFile { resources: resources.clone(), store, path, locality, generation };
        let has_changed = || !file.stat().is_ok_and(|now| now.looks_unwritten_since(&stat));
        match self.read(caller, source, file.clone()) {
            Err(_) if has_changed() => Ok(FirstRead::Changed),
            outcome => outcome,
        }
    }

    fn move_to(&self, generation: Generation) -> Arc<Generation> {
        let generation = Arc::new(generation);
        let current =
            Current { generation: generation.clone(), snapshots: Vec::new(), damage: None };
        *self.current.lock() = Some(current);
        generation
    }

    fn read(
        self: &Arc<Self>,
        caller: &Caller,
        source: SourceFile,
        file: Arc<dyn StoreFile>,
    ) -> Result<FirstRead> {
        let bytes = source.adopt(file);
        let magic = envelope::magic_of(&*bytes)?;
        if !envelope::is_cdf_or_gzip(&magic) {
            // Not remembered, since its journal may turn up.
            let error = Envelope::read(&*bytes).expect_err("it has no magic bytes");
            return Ok(FirstRead::NoCdf(error));
        }
        let (resources, id) = (source.resources.clone(), source.generation.id);
        if let Some(recovery) = &resources.options.recovery
            && source.locality.is_local()
            && source.generation.saves == 0
        {
            recovery.tidy(caller, &source.path);
        }

        resources.snapshots_read.fetch_add(1, Relaxed);
        let read = Snapshot::read(caller, self.clone(), source, magic);
        let mut current = self.current.lock();
        let current = current.as_mut().expect("its generation has just been made current");
        match &read {
            Ok(snapshot) => {
                current.snapshots.retain(|other| other.strong_count() > 0);
                current.snapshots.insert(0, Arc::downgrade(snapshot));
            }
            Err(error) if error.is_damage() => {
                current.damage = Some(error.clone());
                resources.cache.metadata.insert(id, DamagedFile(self.clone()));
            }
            Err(_) => {}
        }
        read.map(FirstRead::Snapshot)
    }
}

/// One of our saves, while it overwrites a file. Whoever needs the file waits until it is dropped.
pub struct Overwrite<'a> {
    pub(super) file: &'a CdfFile,
    pub(super) source: &'a SourceFile,
    pub(super) _overwriting: MutexGuard<'a, ()>,
}

impl Overwrite<'_> {
    /// The file is whole again, and has this `stat`. `touched` is the variable that reads otherwise.
    pub fn finish(self, stat: Stat, touched: Option<usize>, rewrite: Rewrite) {
        let SourceFile { generation, locality, .. } = self.source;
        touched.inspect(|&variable| generation.lineage.note(variable, rewrite));
        self.file.move_to(generation.after_save(stat, *locality));
    }

    /// The file stays marked, and its readers and writers are to be told why.
    pub fn fail(self, cause: Error) {
        *self.source.generation.lineage.failure.lock() = Some(cause);
    }
}

impl Drop for Overwrite<'_> {
    fn drop(&mut self) {
        self.source.generation.lineage.end_save();
    }
}
