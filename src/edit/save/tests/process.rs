//! One process that uses a CDF in memory, and the saves that the tests make.

use std::ops::{Deref, Range};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use crate::base::Result;
use crate::cache::Cache;
use crate::cdf::write::{Change, NewValues};
use crate::cdf::{Compression, envelope};
use crate::edit::save::Force;
use crate::edit::{EditOptions, Editor, Recovery};
use crate::file::{FileOptions, Files, Rewrite, Snapshot};
use crate::store::Caller;
use crate::store::memory::{Call, Event, MemoryStore};

pub const CDF: &str = "/d/a.cdf";
pub const JOURNAL: &str = "/d/.a.cdf.cdffs-journal";
const ROOT: &Caller = &Caller::Daemon;
/// The index of `B` in the fixtures, and the size of its records.
const B: usize = 1;
const RECORD: u64 = 12;

#[derive(Clone, Copy, Debug)]
pub enum Save {
    /// Gives `B` so many records, all of this byte.
    Fill { records: u64, byte: u8 },
    /// Compresses the file as a whole, and gives it a checksum.
    Repack,
}

/// Overwrites `B`, at the length that it has in the fixtures.
pub fn fill(byte: u8) -> Save {
    Save::Fill { records: 100, byte }
}

pub fn fixture(path: &str) -> Vec<u8> {
    std::fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures").join(path)).unwrap()
}

pub fn disk_with(name: &str) -> Arc<MemoryStore> {
    let store = MemoryStore::new();
    store.put(CDF, fixture(&format!("cdf/{name}")));
    store
}

pub fn is_marked(bytes: &[u8]) -> bool {
    bytes.starts_with(&envelope::MARK)
}

/// Picks the first write to the CDF after its mark.
pub fn is_overwrite(event: &Event) -> bool {
    event.call == Call::Write && event.path == Path::new(CDF) && event.range.start > 0
}

pub struct Process {
    store: Arc<MemoryStore>,
    files: Arc<Files>,
    editor: Arc<Editor>,
}

impl Deref for Process {
    type Target = Arc<MemoryStore>;

    fn deref(&self) -> &Arc<MemoryStore> {
        &self.store
    }
}

impl Process {
    pub fn on(store: Arc<MemoryStore>) -> Self {
        Self::with(store, EditOptions::default())
    }

    pub fn forcing(store: Arc<MemoryStore>) -> Self {
        Self::with(store, EditOptions { force: Force::Journal, ..EditOptions::default() })
    }

    pub fn with(store: Arc<MemoryStore>, options: EditOptions) -> Self {
        let editor = Editor::new(store.clone(), options);
        let options = FileOptions { recovery: Some(editor.clone()), ..FileOptions::default() };
        Self { store, files: Files::new(&Cache::new(2 << 20, 1).unwrap(), options), editor }
    }

    pub fn open(&self, path: &str) -> Result<Arc<Snapshot>> {
        self.files.open(ROOT, &self.as_store(), Path::new(path))
    }

    /// What `cdffs check` does first.
    pub fn check(&self, path: &str) -> Result<Recovery> {
        self.editor.repair(ROOT, Path::new(path))
    }

    /// The byte that all of `B` consists of.
    pub fn read(&self, path: &str) -> Result<u8> {
        let snapshot = self.open(path)?;
        let values = snapshot.variable(&*snapshot.outline(ROOT)?, B).open(ROOT)?;
        let bytes = values.to_vec(0..values.size())?;
        assert!(bytes.iter().all(|byte| *byte == bytes[0]), "a mix");
        Ok(bytes[0])
    }

    pub fn save(&self, save: Save) -> Result<()> {
        self.save_from(&*self.open(CDF)?, save)
    }

    pub fn save_from(&self, snapshot: &Snapshot, save: Save) -> Result<()> {
        let snapshot = snapshot.latest(ROOT)?;
        let header = snapshot.header(ROOT)?;
        let mut change = Change::of(&header, snapshot.envelope.compression());
        match save {
            Save::Fill { records, byte } => {
                let source = Box::new(move |part: Range<u64>| {
                    Ok(vec![byte; ((part.end - part.start) * RECORD) as usize])
                });
                let changed = std::iter::once(0..records).collect();
                let values = NewValues { records, changed, source };
                change.set_values(B, header.variables[B].compression, values)?;
            }
            Save::Repack => {
                change.set_file_compression(Compression::Rle)?;
                change.set_checksum(true)?;
            }
        }
        self.editor.save(ROOT, &snapshot, &change, Rewrite::InPlace)
    }

    /// Runs `action` before the call with this number, among those that are wanted.
    pub fn before_call(
        &self,
        number: usize,
        is_wanted: impl Fn(&Event) -> bool + Send + Sync + 'static,
        action: impl Fn(&MemoryStore) -> Result<()> + Send + Sync + 'static,
    ) {
        let seen = AtomicUsize::new(0);
        let store = Arc::downgrade(&self.store);
        self.on_call(move |event| match is_wanted(event) && seen.fetch_add(1, SeqCst) == number {
            true => store.upgrade().map_or(Ok(()), |store| action(&store)),
            false => Ok(()),
        });
    }

    pub fn die_before(
        &self,
        number: usize,
        is_wanted: impl Fn(&Event) -> bool + Send + Sync + 'static,
    ) {
        self.before_call(number, is_wanted, |store| {
            store.kill();
            Ok(())
        });
    }

    /// Leaves the CDF marked, long ago, with `B` on its way to this byte.
    pub fn die_while_filling(&self, byte: u8) {
        self.die_before(0, is_overwrite);
        self.save(fill(byte)).unwrap_err();
        assert!(is_marked(&self.bytes(CDF)));
        self.let_an_hour_pass();
    }
}
