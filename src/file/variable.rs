//! The values of one variable of a CDF, for readers that go on across our own saves.

use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;

use super::cdf_file::Version;
use super::current::Successor;
use super::damage::damage_in;
use super::decode::Decoder;
use crate::base::bytes::steps;
use crate::base::{Context, Id, Result};
use crate::cdf::Sparse;
use crate::cdf::{Header, Storage};
use crate::content::{Chunk, Content, LookAhead, Shared};
use crate::store::Caller;

/// All that reading a variable takes, without its file's header.
#[derive(Clone)]
pub struct StoredVariable {
    version: Arc<Version>,
    number: usize,
    storage: Storage,
}

impl Version {
    /// `header` is this version's, or its outline.
    pub fn variable(self: &Arc<Self>, header: &Header, number: usize) -> StoredVariable {
        StoredVariable { version: self.clone(), number, storage: header.storage(number) }
    }

    /// As [`Self::variable`], and cheaper if another file stores the variable as `model` says.
    pub fn variable_like(
        self: &Arc<Self>,
        header: &Header,
        number: usize,
        model: &Storage,
    ) -> StoredVariable {
        StoredVariable {
            version: self.clone(),
            number,
            storage: header.storage_like(number, model),
        }
    }

    /// Decodes every block and verifies the checksum. Returns all that is wrong.
    pub fn examine(self: &Arc<Self>, caller: &Caller) -> Result<Vec<String>> {
        let header = self.header(caller)?;
        for number in 0..header.variables.len() {
            let decoded = self.variable(&header, number).decode_all(caller);
            damage_in(decoded).about("while reading")?;
        }
        damage_in(self.verify(caller)).about("while reading")?;
        self.problems(caller)
    }
}

impl StoredVariable {
    /// Equal ids mean equal values.
    pub fn id(&self) -> Id {
        self.version.values_id(self.number)
    }

    pub fn records(&self) -> u64 {
        self.storage.records()
    }

    pub fn sparse(&self) -> Sparse {
        self.storage.sparse()
    }

    pub fn size(&self) -> u64 {
        self.storage.size()
    }

    pub fn version(&self) -> &Arc<Version> {
        &self.version
    }

    /// The values, little endian and row major, which keep the file open. Fails if the index
    /// already shows damage.
    pub fn open(&self, caller: &Caller) -> Result<Shared> {
        let variable = self.follow(caller)?;
        let decoder = variable.decoder(caller)?;
        decoder.bytes()?;
        let binding = Binding { values: Some(variable.content(decoder)), variable };
        Ok(Values::shared(caller, binding))
    }

    /// The damage that its index shows, if any.
    pub fn index_damage(&self, caller: &Caller) -> Result<Option<String>> {
        damage_in(self.follow(caller)?.decoder(caller))
    }

    /// As [`Self::open`], but it touches the file only while it is read, so there can be any
    /// number of them. Its errors name the file.
    pub fn lazy(&self, caller: &Caller) -> Shared {
        Values::shared(caller, Binding { variable: self.clone(), values: None })
    }

    fn decoder(&self, caller: &Caller) -> Result<Decoder> {
        let decoder =
            Decoder::new(caller, self.version.clone(), self.number, self.storage.clone())?;
        if self.version.resources().policy.verify {
            self.version.verify(caller)?;
        }
        Ok(decoder)
    }

    fn content(&self, decoder: Decoder) -> Shared {
        self.version.resources().cache.content(self.id(), decoder)
    }

    /// The same values in the version that our saves have led to. If they changed these values, it
    /// stays what it is, and reads from the cache or fails.
    fn follow(&self, caller: &Caller) -> Result<Self> {
        let Successor::Saved(current) = self.version.successor(caller)? else {
            return Ok(self.clone());
        };
        if current.values_id(self.number) != self.id() {
            return Ok(self.clone());
        }
        Ok(current.variable(&*current.outline(caller)?, self.number))
    }

    /// Reads every record that is stored, to see that it can be.
    fn decode_all(&self, caller: &Caller) -> Result<()> {
        let decoder = self.decoder(caller)?;
        let stored = decoder.stored_ranges();
        let values = self.content(decoder);
        let ahead = LookAhead::default();
        for step in stored.into_iter().flat_map(|range| steps(range, 1 << 20)) {
            ahead.note(&self.version.resources().cache, &values, &step);
            values.read(step, &mut Vec::new())?;
        }
        Ok(())
    }
}

struct Values {
    caller: Caller,
    size: u64,
    binding: Mutex<Binding>,
}

#[derive(Clone)]
struct Binding {
    variable: StoredVariable,
    /// `None` if the file is not to be kept open.
    values: Option<Shared>,
}

impl Values {
    fn shared(caller: &Caller, binding: Binding) -> Shared {
        let size = binding.variable.size();
        Arc::new(Self { caller: caller.clone(), size, binding: Mutex::new(binding) })
    }

    fn with<T>(&self, work: impl FnOnce(&Shared) -> Result<T>) -> Result<T> {
        let Binding { variable, values } = self.binding_now()?;
        if let Some(values) = values {
            return work(&values);
        }
        let outcome = variable.decoder(&self.caller).and_then(|d| work(&variable.content(d)));
        outcome.about(variable.version.path().file_name().unwrap_or_default().display())
    }

    fn binding_now(&self) -> Result<Binding> {
        let old = self.binding.lock().clone();
        let variable = old.variable.follow(&self.caller)?;
        if Arc::ptr_eq(&variable.version, &old.variable.version) {
            return Ok(old);
        }
        let values = match old.values {
            Some(_) => Some(variable.content(variable.decoder(&self.caller)?)),
            None => None,
        };
        let new = Binding { variable, values };
        *self.binding.lock() = new.clone();
        Ok(new)
    }
}

impl Content for Values {
    fn size(&self) -> u64 {
        self.size
    }

    fn read(&self, range: Range<u64>, out: &mut Vec<Chunk>) -> Result<()> {
        self.with(|values| values.read(range, out))
    }

    fn copy(&self, at: u64, out: &mut [u8]) -> Result<()> {
        self.with(|values| values.copy(at, out))
    }

    fn warm(&self, range: Range<u64>) {
        let _ = self.with(|values| {
            values.warm(range);
            Ok(())
        });
    }
}
