//! One reading of a file: which bytes it stands for, and how long a `stat` can vouch for that.
//!
//! Size and mtime say that a file was written, with two exceptions.
//!
//! - Before Linux 6.13, times move once in a clock tick, so a second write in that tick leaves no
//!   trace. A file that is read so soon is *racy*, as git calls it, and the next open reads it anew.
//! - A new ctime alone may be a `chmod`, or a `cp -p` over the file. The next open reads it anew too.
//!
//! In both cases what is open goes on, unless the descriptors or indexes have changed. So a
//! generation keeps a digest of each stretch of the file that those were parsed from.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant, SystemTime};

use foldhash::HashMap;
use parking_lot::Mutex;
use xxhash_rust::xxh3::xxh3_64;

use crate::base::{Context, Error, Extent, Id, ReadAt, Result, error};
use crate::store::{Locality, Stamp, Stat, StoreFile, changed_outside};

/// Twice the longest tick of a kernel's clock.
const TICK: Duration = Duration::from_millis(20);
/// The tick of a file system that stores no fraction of a second, as FAT has it.
const COARSE_TICK: Duration = Duration::from_secs(2);
/// How far a server's clock may be behind ours.
const MAX_SKEW: Duration = Duration::from_secs(1);
const MAX_DIGESTS: usize = 128;

/// How one of our saves has changed a variable's values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Rewrite {
    /// They were written anew, so their readers must not go on into the new ones.
    Whole,
    InPlace,
}

/// The states of a file between which only this process has saved it.
#[derive(Default)]
pub struct Lineage {
    pub id: Id,
    saves_begun: AtomicU64,
    saves_ended: AtomicU64,
    /// The number of the last save that changed each variable in each way.
    last_saves: Mutex<HashMap<(usize, Rewrite), u64>>,
    /// Why the last save failed, if it left the file marked.
    pub failure: Mutex<Option<Error>>,
}

impl Lineage {
    pub fn begin_save(&self) {
        self.saves_begun.fetch_add(1, SeqCst);
    }

    pub fn note(&self, variable: usize, rewrite: Rewrite) {
        self.last_saves.lock().insert((variable, rewrite), self.saves_begun.load(SeqCst));
    }

    pub fn end_save(&self) {
        self.saves_ended.store(self.saves_begun.load(SeqCst), SeqCst);
    }
}

pub struct Generation {
    /// Names all that is cached of it.
    pub id: Id,
    pub lineage: Arc<Lineage>,
    /// How many saves of its lineage came before it.
    pub saves: u64,
    pub stat: Stat,
    is_racy: bool,
    /// When this process first saw this `stat`, which settles it whatever the server's clock says.
    first_seen: Instant,
    digests: Mutex<Vec<(Extent, u64)>>,
    /// The last stamp under which the digests held.
    accepted: Mutex<Option<Stamp>>,
}

fn is_racy(stat: &Stat, locality: Locality, first_seen: Instant) -> bool {
    // A server's tag changes with every write.
    let Some(stamp) = stat.stamp.filter(|stamp| stamp.tag == 0) else { return false };
    let is_coarse = stamp.changed.nanoseconds == 0 && stat.modified.nanoseconds == 0;
    let tick = if is_coarse { COARSE_TICK + TICK } else { TICK };
    let skew = if locality.is_local() { Duration::ZERO } else { MAX_SKEW };
    let age = SystemTime::from(stamp.changed).elapsed().unwrap_or_default();
    age < tick + skew && first_seen.elapsed() < tick
}

/// A number that no other call gives.
fn nonce() -> u64 {
    static LAST: AtomicU64 = AtomicU64::new(0);
    LAST.fetch_add(1, SeqCst)
}

impl Generation {
    /// Begins a lineage. Call it before any byte is read. `salt` goes into its ids.
    pub fn first(stat: Stat, locality: Locality, salt: Id) -> Self {
        let id = salt.with((stat.id, stat.modified, stat.stamp));
        Self::new(Arc::new(Lineage { id, ..Lineage::default() }), stat, locality, Instant::now())
    }

    fn new(lineage: Arc<Lineage>, stat: Stat, locality: Locality, first_seen: Instant) -> Self {
        let saves = lineage.saves_begun.load(SeqCst);
        let is_racy = is_racy(&stat, locality, first_seen);
        Self {
            id: lineage.id.with((saves, stat.stamp, is_racy.then(nonce))),
            lineage,
            saves,
            stat,
            is_racy,
            first_seen,
            digests: Mutex::default(),
            accepted: Mutex::new(stat.stamp),
        }
    }

    /// The file as our save has left it.
    pub fn after_save(&self, stat: Stat, locality: Locality) -> Self {
        Self::new(self.lineage.clone(), stat, locality, Instant::now())
    }

    /// The file as it is now, for which this generation cannot be trusted.
    pub fn next(&self, file: &dyn StoreFile, stat: Stat, locality: Locality) -> Result<Self> {
        if self.is_racy && !locality.is_local() {
            file.drop_cached_pages();
        }
        let is_unwritten = !self.is_superseded() && stat.looks_unwritten_since(&self.stat);
        let lineage = match is_unwritten && self.has_same_layout(file)? {
            true => self.lineage.clone(),
            false => Arc::new(Lineage { id: self.lineage.id.with(nonce()), ..Lineage::default() }),
        };
        let first_seen = if stat == self.stat { self.first_seen } else { Instant::now() };
        Ok(Self::new(lineage, stat, locality, first_seen))
    }

    /// Whether a new open of a file with this `stat` may go by what was read.
    pub fn is_trusted_for(&self, stat: &Stat) -> bool {
        *stat == self.stat && !self.is_racy && !self.is_superseded()
    }

    /// Fails unless what is already open may go on reading this file.
    pub fn confirm(&self, file: &dyn StoreFile) -> Result<()> {
        let stat = file.stat()?;
        if self.is_superseded() || !stat.looks_unwritten_since(&self.stat) {
            return Err(self.why_gone());
        }
        if stat.stamp != *self.accepted.lock() {
            self.confirm_layout(file)?;
            *self.accepted.lock() = stat.stamp;
        }
        Ok(())
    }

    /// As [`Self::confirm`], and it also finds a write that shared a tick with the one before.
    pub fn confirm_for_overwrite(&self, file: &dyn StoreFile) -> Result<()> {
        if self.is_racy {
            file.drop_cached_pages();
            self.confirm_layout(file)?;
        }
        self.confirm(file)
    }

    fn confirm_layout(&self, file: &dyn StoreFile) -> Result<()> {
        if self.has_same_layout(file)? { Ok(()) } else { Err(self.why_gone()) }
    }

    fn has_same_layout(&self, file: &dyn StoreFile) -> Result<bool> {
        let digests = self.digests.lock().clone();
        for (extent, digest) in digests {
            let mut bytes = vec![0; extent.size as usize];
            let is_cut_short = file.read_bytes(extent.at, &mut bytes).catch_damage()?.is_err();
            if is_cut_short || xxh3_64(&bytes) != digest {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Whether one of our saves has begun to overwrite these bytes.
    pub fn is_superseded(&self) -> bool {
        self.lineage.saves_begun.load(SeqCst) > self.saves
    }

    /// Whether such a save has also ended.
    pub fn has_successor(&self) -> bool {
        self.lineage.saves_ended.load(SeqCst) > self.saves
    }

    /// What our saves since this generation have done to a variable.
    pub fn touched_since(&self, variable: usize) -> Option<Rewrite> {
        let last_saves = self.lineage.last_saves.lock();
        let is_later = |&how: &Rewrite| last_saves.get(&(variable, how)) > Some(&self.saves);
        [Rewrite::Whole, Rewrite::InPlace].into_iter().find(is_later)
    }

    pub fn why_gone(&self) -> Error {
        match self.is_superseded() {
            true => error!(Superseded, "the CDF was saved meanwhile; open the file again"),
            false => changed_outside(),
        }
    }

    /// The file's bytes, for parsing: what is read of them goes into the digests.
    pub fn recording(self: &Arc<Self>, bytes: Arc<dyn ReadAt>) -> Arc<dyn ReadAt> {
        Arc::new(Recorder { bytes, generation: self.clone() })
    }
}

struct Recorder {
    bytes: Arc<dyn ReadAt>,
    generation: Arc<Generation>,
}

impl ReadAt for Recorder {
    fn size(&self) -> u64 {
        self.bytes.size()
    }

    fn read_unverified(&self, at: u64, out: &mut [u8]) -> Result<()> {
        self.bytes.read_unverified(at, out)?;
        let extent = Extent { at, size: out.len() as u64 };
        let mut digests = self.generation.digests.lock();
        if digests.len() < MAX_DIGESTS && digests.iter().all(|(known, _)| *known != extent) {
            digests.push((extent, xxh3_64(out)));
        }
        Ok(())
    }

    fn confirm(&self) -> Result<()> {
        self.bytes.confirm()
    }

    fn prefetch(&self, range: Range<u64>) {
        self.bytes.prefetch(range);
    }

    fn limit_read_ahead(&self, range: Range<u64>) {
        self.bytes.limit_read_ahead(range);
    }
}
