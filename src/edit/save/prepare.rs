//! The first half of a save: winning the journal, and writing every new byte into it.

use std::thread;

use super::commit::Prepared;
use super::exclusive::{ExclusiveFile, JournalState};
use super::journal::{self, Journal};
use super::leftover;
use super::site::Site;
use super::writer::Force;
use crate::base::{Context, ReadAt, Result, error};
use crate::cdf::envelope::{self, AfterMagic, Envelope, Magic};
use crate::cdf::record::Dialect;
use crate::cdf::write::draft::FileDraft;
use crate::cdf::write::{Change, descriptors, layout};
use crate::cdf::{Compression, Header, checksum};
use crate::edit::store::WritableFile;

const JOURNAL_TRIES: u32 = 3;

/// A CDF as it is before the save.
pub struct Old<'a> {
    pub site: Site<'a>,
    /// Open for writing.
    pub file: &'a dyn WritableFile,
    /// The same file, for reads that fail once someone else has changed it.
    pub raw: &'a dyn ReadAt,
    /// `raw`, inflated if it is compressed as a whole.
    pub image: &'a dyn ReadAt,
    pub envelope: &'a Envelope,
    pub header: &'a Header,
}

/// Lays the new file out and journals it. `None` if no byte would change.
pub fn prepare<'a>(old: &Old<'a>, change: &Change, threads: usize) -> Result<Option<Prepared<'a>>> {
    if !change.is_edited {
        return Ok(None);
    }
    let end = old.envelope.records_end(old.header.eof);
    thread::scope(|scope| {
        // A new checksum must not bless bytes that the old one would have shown to be wrong.
        let verified = old.header.md5.then(|| scope.spawn(|| checksum::verify(old.raw, end)));
        let prepared = journal_changes(old, change, threads);
        verified.map_or(Ok(()), joined).and(prepared)
    })
}

fn joined<T>(thread: thread::ScopedJoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

fn journal_changes<'a>(
    old: &Old<'a>,
    change: &Change,
    threads: usize,
) -> Result<Option<Prepared<'a>>> {
    let journal_file = win_journal(old)?;
    // Another host may have saved between our lock and our journal.
    old.raw.confirm()?;
    let mut draft = FileDraft::durable(journal_file.file.clone());
    draft.store(&journal_file.head.to_bytes())?;
    let Some(mut new) = draft_changes(old, change, threads, &mut draft)? else { return Ok(None) };
    if change.header.md5 {
        new.size += draft_checksum(old, &new, &mut draft)?;
    }
    let journal = Journal {
        mark: journal_file.head.mark,
        old_magic: envelope::magic_of(old.raw)?,
        new_magic: new.magic,
        old_size: old.raw.size(),
        new_size: new.size,
        patches: draft.patches().collect(),
    };
    let make_durable = || {
        journal.finish_draft(draft)?;
        journal_file.file.sync()?;
        old.site.sync_directory()
    };
    make_durable().about("the journal")?;
    journal_file.confirm()?;
    Ok(Some(Prepared { cdf: old.file, journal, journal_file }))
}

/// Creates the journal, after clearing one that a crash has left.
fn win_journal<'a>(old: &Old<'a>) -> Result<ExclusiveFile<'a>> {
    let path = journal::path_for(old.site.path);
    for _ in 0..JOURNAL_TRIES {
        let created = ExclusiveFile::create(old.site, old.file, path.clone());
        if let Some(journal) = created.about("the journal")? {
            return Ok(journal);
        }
        let journal_state = JournalState::of(old.site.at(&path)).about("the journal")?;
        leftover::clear(old.site, old.file, &journal_state, Force::No)?;
    }
    Err(error!(Busy, "other processes keep saving the CDF"))
}

/// What the patches of a draft do not say of the new file.
struct New {
    magic: Magic,
    size: u64,
}

/// `None` if no byte would change.
fn draft_changes(
    old: &Old,
    change: &Change,
    threads: usize,
    draft: &mut FileDraft,
) -> Result<Option<New>> {
    let mut magic = old.envelope.magic;
    if old.envelope.packed.is_none() && change.compression == Compression::None {
        let size = layout::draft(old.image, change, threads, draft)?;
        return Ok(draft.patches().next().map(|_| New { magic, size }));
    }
    let mut inner = FileDraft::temporary()?;
    let inner_size = layout::draft(old.image, change, threads, &mut inner)?;
    if inner.patches().next().is_none() && change.compression == old.envelope.compression() {
        return Ok(None);
    }
    let image = inner.over(old.image, magic, inner_size)?;
    let size = wrap(&image, change.compression, old.envelope.dialect, draft)?;
    if change.compression != Compression::None {
        magic[4..].copy_from_slice(&envelope::COMPRESSED);
    }
    Ok(Some(New { magic, size }))
}

/// Appends the new file's MD5, and returns its size. The journal is synced meanwhile.
fn draft_checksum(old: &Old, new: &New, draft: &mut FileDraft) -> Result<u64> {
    let bytes = draft.over(old.raw, new.magic, new.size)?;
    let sum = thread::scope(|scope| {
        let sum = scope.spawn(|| checksum::digest(&bytes, new.size));
        let synced = bytes.draft_file().sync();
        synced.and(joined(sum))
    })?;
    draft.put(new.size, &sum)?;
    Ok(checksum::SIZE)
}

/// Drafts a whole file from its image, compressed or not, and returns its size.
fn wrap(
    image: &dyn ReadAt,
    codec: Compression,
    dialect: Dialect,
    draft: &mut FileDraft,
) -> Result<u64> {
    let records = AfterMagic(image);
    let data = draft.store_with(|out| codec.deflate_stream(&records, out))?;
    if codec == Compression::None {
        draft.patch(8, data);
        return Ok(image.size());
    }
    let ccr = descriptors::ccr_head(dialect, data.size, records.size());
    let (cpr, cpr_at) = (descriptors::cpr(dialect, codec), 8 + ccr.len() as u64 + data.size);
    draft.put(8, &ccr)?;
    draft.patch(8 + ccr.len() as u64, data);
    draft.put(cpr_at, &cpr)?;
    layout::check_size(dialect, cpr_at + cpr.len() as u64)
}
