//! The values of one variable of a CDF, which go on across our saves that leave them alone.

use std::ops::Range;
use std::sync::Arc;

use super::decode::Decoder;
use super::{Follower, Snapshot};
use crate::base::bytes::steps;
use crate::base::{Context, Id, Result};
use crate::cache::{Chunk, Content, ContentRef, LookAhead};
use crate::cdf::{Header, Storage};
use crate::store::Caller;

/// All that reading a variable takes, without its file's header.
#[derive(Clone)]
pub struct StoredVariable {
    pub snapshot: Arc<Snapshot>,
    pub number: usize,
    pub storage: Storage,
}

impl Snapshot {
    /// `header` is this snapshot's, or its outline.
    pub fn variable(self: &Arc<Self>, header: &Header, number: usize) -> StoredVariable {
        StoredVariable { snapshot: self.clone(), number, storage: header.storage(number) }
    }
}

impl StoredVariable {
    /// Equal ids mean equal values.
    pub fn id(&self) -> Id {
        self.snapshot.contents_id().with(self.number)
    }

    pub fn records(&self) -> u64 {
        self.storage.records()
    }

    /// The values, little endian and row major, which keep the file open. Fails if the index
    /// already shows damage.
    pub fn open(&self, caller: &Caller) -> Result<ContentRef> {
        let opened = self.followed(caller, None).with(|variable, _| {
            let decoder = variable.decoder(caller)?;
            decoder.bytes()?;
            Ok(variable.followed(caller, Some(variable.content(decoder))))
        });
        Ok(Arc::new(opened?))
    }

    /// As [`Self::open`], but it touches the file only while it is read, so there can be any
    /// number of them. Its errors name the file.
    pub fn lazy(&self, caller: &Caller) -> ContentRef {
        Arc::new(self.followed(caller, None))
    }

    /// The damage that its index shows, if any.
    pub fn index_damage(&self, caller: &Caller) -> Result<Option<String>> {
        let decoder = self.followed(caller, None).with(|variable, _| variable.decoder(caller));
        Ok(decoder.catch_damage()?.err().map(|damage| damage.message))
    }

    /// Reads every record that is stored, to see that it can be.
    pub(super) fn decode_all(&self, caller: &Caller) -> Result<()> {
        let decoder = self.decoder(caller)?;
        let stored = decoder.stored_ranges();
        let values = self.content(decoder);
        let ahead = LookAhead::default();
        for step in stored.into_iter().flat_map(|range| steps(range, 1 << 20)) {
            ahead.note(self.snapshot.cache(), &values, &step);
            values.read(step, &mut Vec::new())?;
        }
        Ok(())
    }

    fn decoder(&self, caller: &Caller) -> Result<Decoder> {
        let decoder =
            Decoder::new(caller, self.snapshot.clone(), self.number, self.storage.clone())?;
        self.snapshot.verify_if_asked(caller)?;
        Ok(decoder)
    }

    fn content(&self, decoder: Decoder) -> ContentRef {
        self.snapshot.cache().content(self.id(), decoder)
    }

    fn followed(&self, caller: &Caller, open: Option<ContentRef>) -> FollowedValues {
        FollowedValues {
            number: self.number,
            size: self.storage.size(),
            stays_open: open.is_some(),
            follower: Follower::new(caller, self.snapshot.clone(), (self.clone(), open)),
        }
    }
}

struct FollowedValues {
    number: usize,
    size: u64,
    stays_open: bool,
    /// The variable, and its values if they stay open.
    follower: Follower<(StoredVariable, Option<ContentRef>)>,
}

impl FollowedValues {
    fn with<T>(
        &self,
        mut work: impl FnMut(&StoredVariable, Option<&ContentRef>) -> Result<T>,
    ) -> Result<T> {
        let caller = &self.follower.caller;
        let remake = |old: &Snapshot, new: &Arc<Snapshot>| {
            let outline = new.outline(caller)?;
            if old.touched_since(self.number).is_some() || self.number >= outline.variables.len() {
                return Ok(None);
            }
            let variable = new.variable(&outline, self.number);
            if variable.storage.size() != self.size {
                return Ok(None);
            }
            let decoder = self.stays_open.then(|| variable.decoder(caller)).transpose()?;
            let open = decoder.map(|decoder| variable.content(decoder));
            Ok(Some((variable, open)))
        };
        self.follower.with(remake, |(variable, open)| work(variable, open.as_ref()))
    }

    fn with_content<T>(&self, mut work: impl FnMut(&ContentRef) -> Result<T>) -> Result<T> {
        self.with(|variable, open| {
            if let Some(content) = open {
                return work(content);
            }
            let decoder = variable.decoder(&self.follower.caller);
            let outcome = decoder.and_then(|decoder| work(&variable.content(decoder)));
            outcome.about(variable.snapshot.path().file_name().unwrap_or_default().display())
        })
    }
}

impl Content for FollowedValues {
    fn size(&self) -> u64 {
        self.size
    }

    fn read(&self, range: Range<u64>, out: &mut Vec<Chunk>) -> Result<()> {
        let count = out.len();
        self.with_content(|values| {
            out.truncate(count);
            values.read(range.clone(), out)
        })
    }

    fn copy(&self, at: u64, out: &mut [u8]) -> Result<()> {
        self.with_content(|values| values.copy(at, out))
    }

    fn edge_from(&self, at: u64) -> u64 {
        // An error comes again when the values are read.
        self.with_content(|values| Ok(values.edge_from(at))).unwrap_or(at)
    }

    fn warm(&self, range: Range<u64>) {
        let _ = self.with_content(|values| {
            values.warm(range.clone());
            Ok(())
        });
    }
}
