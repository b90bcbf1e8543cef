//! One CDF as it is now, and the versions of it that readers hold.
//!
//! [`CdfFile`] alone decides which revision is current. Its locks are taken in this order: `turn`,
//! the lock on the source file, `overwriting`, `current`. The last is never held across a call to
//! the store.

use std::path::Path;
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;

use super::parts::Parts;
use super::resources::Resources;
use super::revision::Revision;
use super::source::Source;
use crate::base::{Error, Fingerprint, Id, Result};
use crate::cdf::envelope::Envelope;
use crate::store::{Distance, Stat, Store};

/// There is one for all the names of a file.
pub struct CdfFile {
    pub(super) resources: Arc<Resources>,
    /// Held while a change is made from the current version, and saved.
    pub(super) turn: Mutex<()>,
    /// Held while the file is overwritten, and while a new version is read.
    pub(super) overwriting: Mutex<()>,
    current: Mutex<Option<Current>>,
    pub(super) interruption: Mutex<Option<Interruption>>,
}

/// A save of our own that failed, and left the file marked.
pub(super) struct Interruption {
    pub lineage: Id,
    pub cause: Error,
}

struct Current {
    revision: Arc<Revision>,
    /// One for each path that the revision was found by.
    versions: Vec<Weak<Version>>,
    /// Why the revision is no CDF.
    damage: Option<Error>,
    /// The file as it was when it was last opened, and so its rights were last checked.
    opened_as: Option<Stat>,
}

/// What is known of a file without reading it.
pub(super) enum Known {
    Version(Arc<Version>),
    Damage(Error),
    Nothing,
}

/// One revision of a CDF, as found by one path. It is small, and holds no descriptor. Every read
/// checks afterwards that the file is still this revision, so versions never mix.
pub struct Version {
    pub(super) file: Arc<CdfFile>,
    pub(super) source: Source,
    /// Whether the file is gzip around a CDF, whatever its name.
    pub(super) is_gz: bool,
    pub envelope: Envelope,
    pub(super) parts: Parts,
    pub(super) findings: Findings,
}

/// What has been learnt of a version's damage.
#[derive(Default)]
pub(super) struct Findings {
    pub checksum: OnceLock<Result<()>>,
    pub survey: OnceLock<Vec<String>>,
    /// What showed only when values were decoded.
    pub decoding: Mutex<Vec<String>>,
}

impl Current {
    fn of(revision: Revision) -> Self {
        Self { revision: Arc::new(revision), versions: Vec::new(), damage: None, opened_as: None }
    }

    fn known_at(&self, path: &Path) -> Known {
        if let Some(damage) = &self.damage {
            return Known::Damage(damage.clone());
        }
        let mut versions = self.versions.iter().filter_map(Weak::upgrade);
        let version = versions.find(|version| version.path().as_os_str() == path.as_os_str());
        version.map_or(Known::Nothing, Known::Version)
    }

    fn matches(&self, stat: &Stat) -> bool {
        !self.revision.is_superseded() && self.revision.matches(stat)
    }
}

impl CdfFile {
    pub(super) fn new(resources: Arc<Resources>) -> Self {
        Self {
            resources,
            turn: Mutex::default(),
            overwriting: Mutex::default(),
            current: Mutex::default(),
            interruption: Mutex::default(),
        }
    }

    /// For a file that has only been looked at: nothing, unless even its rights are unchanged.
    pub(super) fn known_if_untouched(&self, path: &Path, stat: &Stat) -> Known {
        match &*self.current.lock() {
            Some(current) if current.opened_as == Some(*stat) && current.matches(stat) => {
                current.known_at(path)
            }
            _ => Known::Nothing,
        }
    }

    /// For a file that has just been opened.
    pub(super) fn known(&self, path: &Path, stat: &Stat) -> Known {
        match &mut *self.current.lock() {
            Some(current) if current.matches(stat) => {
                current.opened_as = Some(*stat);
                current.known_at(path)
            }
            _ => Known::Nothing,
        }
    }

    /// The revision that a look made under `overwriting` shows. If that is not the current one,
    /// someone else has changed the file, and a new lineage begins.
    pub(super) fn revision_for(&self, stat: &Stat) -> Arc<Revision> {
        let mut current = self.current.lock();
        current.take_if(|current| !current.matches(stat));
        let current = current.get_or_insert_with(|| Current::of(Revision::found(*stat)));
        current.opened_as = Some(*stat);
        current.revision.clone()
    }

    /// Keeps what was read of the current revision. The caller still holds `overwriting`.
    pub(super) fn remember(&self, read: &Result<Arc<Version>>) {
        let Some(current) = &mut *self.current.lock() else { return };
        match read {
            Ok(version) => {
                current.versions.retain(|known| known.strong_count() > 0);
                current.versions.insert(0, Arc::downgrade(version));
            }
            Err(error) if error.is_damage() => current.damage = Some(error.clone()),
            Err(_) => {}
        }
    }

    /// Moves on to what our own save has made. The caller still holds `overwriting`.
    pub(super) fn continue_with(&self, next: Revision) {
        *self.current.lock() = Some(Current::of(next));
    }

    pub(super) fn is_current(&self, stat: &Stat) -> bool {
        self.current.lock().as_ref().is_some_and(|current| current.matches(stat))
    }

    pub(super) fn has_been_read(&self) -> bool {
        self.current.lock().is_some()
    }

    pub(super) fn has_our_save(&self) -> bool {
        self.current.lock().as_ref().is_some_and(|current| current.revision.is_our_save())
    }
}

impl Version {
    /// Changes with every save.
    pub fn id(&self) -> Id {
        self.parts.qualify(self.source.revision.id).with(self.path().as_os_str())
    }

    /// The same across our own saves, and for all paths to the file.
    pub fn lineage(&self) -> Id {
        self.parts.qualify(self.source.revision.lineage)
    }

    /// The same for as long as the variable's values are.
    pub fn values_id(&self, variable: usize) -> Id {
        self.parts.qualify(self.source.revision.values_id(variable))
    }

    /// Changes with the file, and is alike on every host, so it holds no inode and no ctime.
    pub fn fingerprint(&self) -> Fingerprint {
        let stats = std::iter::once(self.stat()).chain(self.parts.stats());
        stats.fold(Fingerprint::default(), |sum, stat| {
            let (time, tag) = (stat.modified, stat.stamp.map_or(0, |stamp| stamp.tag));
            let numbers = [stat.size(), time.seconds as u64, time.nanoseconds.into(), tag];
            numbers.into_iter().fold(sum, Fingerprint::with_number)
        })
    }

    /// Whether one of our own saves has begun to replace this version.
    pub fn is_superseded(&self) -> bool {
        self.source.revision.is_superseded()
    }

    pub fn store(&self) -> &Arc<dyn Store> {
        &self.source.store
    }

    pub fn path(&self) -> &Path {
        &self.source.path
    }

    pub fn stat(&self) -> Stat {
        self.source.revision.stat()
    }

    pub fn distance(&self) -> Distance {
        self.source.distance
    }

    pub fn resources(&self) -> &Resources {
        &self.source.resources
    }
}
