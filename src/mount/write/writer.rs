//! An open file of a CDF that can be written, and the table of the CDFs that have such files.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::{Instant, SystemTime};

use parking_lot::{Condvar, Mutex, RwLock};

use super::cdf::{Common, Replacement, WrittenCdf};
use super::draft::{Read, Write};
use super::effects::{Effects, share_a_stem};
use super::ids::{PageCache, WriterId};
use super::state::{Closing, Opener, RELEASE_DELAY};

use super::session::WriteEvent;
use super::sparse::Budget;

use crate::base::bytes::overlap;
use crate::base::{Error, Id, Result, ensure};
use crate::cache::{Chunk, ContentRef};
use crate::edit::Editor;
use crate::edit::parse::Rules;
use crate::file::Snapshot;

/// Why a writer saves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FlushKind {
    /// It answers for the writer's own bytes.
    Close,
    /// It answers for all of the file's, unless the writer has some of its own.
    Sync,
}

type FindSnapshot<'a> = &'a dyn Fn() -> Result<Arc<Snapshot>>;

/// What can be done with a file that is open for writing. Nothing may follow its release.
pub trait FileWriter: Send + Sync {
    fn write(&self, cache: PageCache, write: &Write, effects: &mut Effects) -> Result<()>;

    fn truncate(&self, size: u64, effects: &mut Effects) -> Result<()>;

    /// O_TRUNC, which counts as a write even if the file is empty already.
    fn empty(&self, effects: &mut Effects) -> Result<()> {
        self.truncate(0, effects)
    }

    fn save(&self, flush_kind: FlushKind, effects: &mut Effects) -> Result<()>;

    /// One of its reads has failed, so what it writes is not what it means.
    fn fail(&self, cause: Error, effects: &mut Effects);

    /// Saves the late pages of a memory map, and discards what was refused.
    fn release(&self, effects: &mut Effects);

    /// The mount has gone. A file that was closed is saved, as its lost release would have done;
    /// one that is still open was never promised anything.
    fn abandon(&self, effects: &mut Effects);

    /// One who only appends has seen nothing of a version that someone else has replaced, and can
    /// go on at the end of the one that `find` gives, if its records are of the same form.
    fn reopen_for_append(&self, _find: FindSnapshot, _effects: &mut Effects) -> Option<Writer> {
        None
    }
}

/// What a file that is being written looks like from outside.
#[derive(Clone, Copy)]
pub struct WrittenSize {
    pub size: u64,
    pub modified: SystemTime,
}

/// The files that are open for writing, by their CDF's lineage and their name.
pub struct Writes {
    pub(super) common: Arc<Common>,
    cdfs: Mutex<HashMap<Id, OpenCdf>>,
    last_writer: AtomicU64,
    releases: Mutex<u64>,
    released: Condvar,
}

type SharedCdf = Arc<RwLock<WrittenCdf>>;

struct OpenCdf {
    cdf: SharedCdf,
    /// One for each writer. They stand outside the lock, so that a save holds up no other file.
    names: Vec<OsString>,
}

impl Writes {
    pub fn new(editor: &Arc<Editor>, budget: Arc<Budget>, rules: Rules) -> Arc<Self> {
        let (editor, (change_count, saving)) = (editor.clone(), Default::default());
        let common = Arc::new(Common { editor, budget, rules, change_count, saving });
        let (cdfs, last_writer, releases, released) = Default::default();
        Arc::new(Self { common, cdfs, last_writer, releases, released })
    }

    pub fn rules(&self) -> &Rules {
        &self.common.rules
    }

    /// Changes with every save, so that whoever remembers a size can tell when to look again.
    pub fn change_count(&self) -> u64 {
        self.common.change_count.load(SeqCst)
    }

    pub fn note_change(&self) {
        self.common.change_count.fetch_add(1, SeqCst);
    }

    /// `map` is the cache through which the file can be mapped, if it is open for reading too.
    pub fn open(self: &Arc<Self>, opener: Opener, map: Option<PageCache>) -> Result<Writer> {
        let cdf = self.add(&opener);
        let id = WriterId::Open(self.last_writer.fetch_add(1, SeqCst));

        cdf.write().join(id, &opener, map).inspect_err(|_| self.remove(&opener))?;
        Ok(Writer { id, opener, cdf, writes: self.clone() })
    }

    fn add(&self, opener: &Opener) -> SharedCdf {
        let new = || {
            let cdf = WrittenCdf { common: self.common.clone(), files: HashMap::new() };
            OpenCdf { cdf: Arc::new(RwLock::new(cdf)), names: Vec::new() }
        };
        let mut cdfs = self.cdfs.lock();
        let open = cdfs.entry(opener.lineage()).or_insert_with(new);
        open.names.push(opener.name().into());
        open.cdf.clone()
    }

    fn remove(&self, opener: &Opener) {
        let (lineage, mut cdfs) = (opener.lineage(), self.cdfs.lock());
        let names = &mut cdfs.get_mut(&lineage).expect("it has this writer").names;
        let index = names.iter().position(|name| name == opener.name());
        names.swap_remove(index.expect("each writer has added its name"));
        if names.is_empty() {
            cdfs.remove(&lineage);
        }
    }

    /// A CDF, if one of the wanted files has writers.
    fn find(&self, lineage: Id, is_wanted: impl Fn(&OsStr) -> bool) -> Option<SharedCdf> {
        let cdfs = self.cdfs.lock();
        let open = cdfs.get(&lineage)?;
        open.names.iter().any(|name| is_wanted(name)).then(|| open.cdf.clone())
    }

    fn all(&self) -> Vec<SharedCdf> {
        self.cdfs.lock().values().map(|open| open.cdf.clone()).collect()
    }

    pub fn has_writers(&self, lineage: Id, name: &OsStr) -> bool {
        self.find(lineage, |other| other == name).is_some()
    }

    /// The files that have writers, among them new ones that the CDF does not have yet.
    pub fn names(&self, lineage: Id) -> Vec<OsString> {
        self.cdfs.lock().get(&lineage).map(|open| open.names.clone()).unwrap_or_default()
    }

    /// `None` if the file is as the CDF has it.
    pub fn size(&self, lineage: Id, name: &OsStr) -> Option<WrittenSize> {
        let cdf = self.find(lineage, |other| other == name)?;
        let cdf = cdf.read();
        let file = cdf.files.get(name)?;
        let is_new = !file.stored.as_ref().ok()?.exists;
        (is_new || file.differs())
            .then(|| WrittenSize { size: file.draft.size(), modified: file.written_at })
    }

    /// Reads a file, unless it has no writers. `read_stored` reads one that they have not changed.
    pub fn read(
        &self,
        lineage: Id,
        name: &OsStr,
        read: &Read,
        read_stored: impl Fn(&ContentRef) -> Result<Vec<Chunk>>,
    ) -> Result<Option<Vec<Chunk>>> {
        let Some(cdf) = self.find(lineage, |other| other == name) else { return Ok(None) };
        let mut stored: Option<(ContentRef, Result<Vec<Chunk>>)> = None;
        loop {
            let cdf = cdf.read();
            let Some(file) = cdf.files.get(name).filter(|file| file.stored.is_ok()) else {
                return Ok(None);
            };
            if file.differs() {
                return file.draft.read(read).map(Some);
            }
            // A page cache must get just what the draft takes it to have.
            let base = file.draft.base().clone();
            if let Some((_, chunks)) = stored.filter(|(old, _)| Arc::ptr_eq(old, &base)) {
                return chunks.inspect(|_| file.draft.note_read(read)).map(Some);
            }
            // Decoding can take long, so it is done without the lock.
            drop(cdf);
            let chunks = read_stored(&base);
            stored = Some((base, chunks));
        }
    }

    /// An `fsync` by someone who only reads.
    pub fn sync(&self, lineage: Id, name: &OsStr, effects: &mut Effects) -> Result<()> {
        self.find(lineage, |other| other == name)
            .map_or(Ok(()), |cdf| cdf.write().sync(name, effects))
    }

    /// Waits a moment for the release of any writer of this name's variable who has closed and
    /// left bytes. Says whether it has writers at all, who may have saved it meanwhile.
    pub fn await_releases(&self, lineage: Id, name: &OsStr) -> bool {
        let Some(cdf) = self.find(lineage, |other| share_a_stem(name, other)) else { return false };
        self.await_release(|| release_due(&cdf.read(), |other| share_a_stem(name, other)));
        true
    }

    /// As [`Self::await_releases`], for all CDFs but those whose save is taking long.
    pub fn await_all_releases(&self) {
        for cdf in self.all() {
            self.await_release(|| release_due(&*cdf.try_read_for(RELEASE_DELAY)?, |_| true));
        }
    }

    fn await_release(&self, release_due: impl Fn() -> Option<Instant>) {
        let latest = Instant::now() + RELEASE_DELAY;
        loop {
            let seen = *self.releases.lock();
            let Some(due) = release_due() else { return };
            let deadline = latest.min(due);
            let mut releases = self.releases.lock();
            if Instant::now() >= deadline {
                return;
            }
            if *releases == seen {
                self.released.wait_until(&mut releases, deadline);
            }
        }
    }

    /// How many files have writers.
    pub fn open_files(&self) -> usize {
        let cdfs = self.cdfs.lock();
        cdfs.values().map(|open| HashSet::<_>::from_iter(&open.names).len()).sum()
    }

    pub fn is_saving(&self) -> bool {
        Arc::strong_count(&self.common.saving) > 1
    }

    pub fn await_saves(&self) {
        self.all().iter().for_each(|cdf| drop(cdf.read()));
    }
}

fn release_due(cdf: &WrittenCdf, is_wanted: impl Fn(&OsStr) -> bool) -> Option<Instant> {
    let files = cdf.files.iter().filter(|(name, _)| is_wanted(name));
    files.filter_map(|(_, file)| file.release_due()).max()
}

pub struct Writer {
    id: WriterId,
    opener: Opener,
    cdf: SharedCdf,
    writes: Arc<Writes>,
}

impl Writer {
    pub fn name(&self) -> &OsStr {
        self.opener.name()
    }

    /// Whether it, or a map that it answers for, has bytes that are not saved.
    pub fn has_bytes(&self) -> bool {
        let cdf = self.cdf.read();
        let members = &cdf.files[self.name()].members;
        members.answered_by(self.id).into_iter().any(|one| members.get(one).session.has_bytes())
    }

    fn record_form(&self) -> Option<Id> {
        self.cdf.read().files[self.name()].stored.as_ref().ok()?.record_form
    }

    pub(super) fn read(&self, read: &Read) -> Result<Option<Vec<Chunk>>> {
        self.writes.read(self.opener.lineage(), self.name(), read, |content| {
            Ok(vec![content.to_vec(overlap(&read.range, &(0..content.size())))?.into()])
        })
    }

    pub fn size(&self) -> u64 {
        self.cdf.read().files[self.name()].draft.size()
    }

    pub(super) fn replace(&self, with: Replacement, effects: &mut Effects) -> Result<()> {
        self.cdf.write().replace(self.id, &self.opener, with, effects)
    }

    pub(super) fn note_close(&self) {
        self.cdf.write().file(self.name()).member(self.id).closing =
            Closing::Closed(Instant::now());
    }

    fn check_may_stage(&self, cdf: &mut WrittenCdf, author: WriterId) -> Result<()> {
        let session = &cdf.file(self.name()).member(author).session;
        session.check()?;
        if session.has_bytes() {
            return Ok(());
        }
        self.opener.snapshot.latest(&self.opener.caller)?;
        cdf.check_claim(self.name())
    }

    fn leave(&self, cdf: &mut WrittenCdf, effects: &mut Effects) {
        cdf.leave(self.id, self.name(), effects);
        self.writes.remove(&self.opener);
        *self.writes.releases.lock() += 1;
        self.writes.released.notify_all();
    }
}

impl FileWriter for Writer {
    fn write(&self, cache: PageCache, write: &Write, effects: &mut Effects) -> Result<()> {
        let mut cdf = self.cdf.write();
        let author = cdf.file(self.name()).author_of(self.id, cache, write.route);
        let allowed = self.check_may_stage(&mut cdf, author);
        let file = cdf.file(self.name());
        let written = allowed.and_then(|()| file.write(author, cache, write, effects));
        written.inspect_err(|cause| {
            file.draft.note_rejected(cache, write);
            file.apply(author, WriteEvent::Failed(cause.clone()), effects);
        })
    }

    fn truncate(&self, size: u64, effects: &mut Effects) -> Result<()> {
        let mut cdf = self.cdf.write();
        let draft = &cdf.file(self.name()).draft;
        let grows = size > draft.size();
        ensure!(!grows, Invalid, "growing by truncate would invent values; append whole records");
        if size == draft.size() && draft.stage().is_empty() {
            return Ok(());
        }
        self.check_may_stage(&mut cdf, self.id)?;
        cdf.file(self.name()).truncate(self.id, size, effects)
    }

    fn empty(&self, effects: &mut Effects) -> Result<()> {
        let mut cdf = self.cdf.write();
        self.check_may_stage(&mut cdf, self.id)?;
        cdf.file(self.name()).truncate(self.id, 0, effects)
    }

    fn save(&self, flush_kind: FlushKind, effects: &mut Effects) -> Result<()> {
        let mut cdf = self.cdf.write();
        let members = &cdf.file(self.name()).members;
        let mut outcome = members.get(self.id).session.check();
        let mut own = members.answered_by(self.id);
        own.retain(|&writer| members.get(writer).session.has_bytes());
        if own.is_empty() && outcome.is_ok() {
            outcome = match flush_kind {
                FlushKind::Sync => cdf.sync(self.name(), effects),
                FlushKind::Close => cdf.save_or_refuse(self.id, &self.opener, effects),
            };
        }
        for writer in own {
            outcome = outcome.and(cdf.save_or_refuse(writer, &self.opener, effects));
        }
        let member = cdf.file(self.name()).member(self.id);
        if flush_kind == FlushKind::Close {
            member.closing = Closing::Closed(Instant::now());
        }
        member.mapping.loss.clone().map_or(outcome, Err)
    }

    fn fail(&self, cause: Error, effects: &mut Effects) {
        self.cdf.write().file(self.name()).apply(self.id, WriteEvent::Failed(cause), effects);
    }

    fn release(&self, effects: &mut Effects) {
        let mut cdf = self.cdf.write();
        for writer in cdf.file(self.name()).members.answered_by(self.id) {
            if cdf.file(self.name()).member(writer).session.awaits_save() {
                // A refusal reaches nobody now but the log, by way of the discard.
                let _ = cdf.save_or_refuse(writer, &self.opener, effects);
            }
        }
        self.leave(&mut cdf, effects);
    }

    fn abandon(&self, effects: &mut Effects) {
        let mut cdf = self.cdf.write();
        let member = cdf.file(self.name()).member(self.id);
        if member.closing == Closing::Open {
            return self.leave(&mut cdf, effects);
        }
        drop(cdf);
        self.release(effects);
    }

    fn reopen_for_append(&self, find: FindSnapshot, effects: &mut Effects) -> Option<Writer> {
        let Opener { caller, snapshot, .. } = &self.opener;
        if self.has_bytes() || snapshot.latest(caller).is_ok() {
            return None;
        }
        let snapshot = find().ok().filter(|found| found.lineage() != snapshot.lineage())?;
        let next = self.writes.open(Opener { snapshot, ..self.opener.clone() }, None).ok()?;
        if self.record_form().is_some_and(|form| next.record_form() == Some(form)) {
            return Some(next);
        }
        next.release(effects);
        None
    }
}
