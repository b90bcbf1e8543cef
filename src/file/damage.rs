//! What is wrong with a snapshot: by its header, its indexes, its checksum and its decoded values.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::Snapshot;
use crate::base::{Context, Result};
use crate::cdf::{IndexDepth, checksum};
use crate::store::Caller;

/// How many failures of decoding are kept for `@error.txt`.
const MAX_NOTED: usize = 100;

/// What has been learnt of a snapshot's damage.
#[derive(Default)]
pub(super) struct Findings {
    checksum: OnceLock<Result<()>>,
    survey: OnceLock<Vec<String>>,
    /// What showed only when values were decoded.
    decoding: Mutex<Vec<String>>,
}

impl Findings {
    pub fn note(&self, message: &str) {
        let mut noted = self.decoding.lock();
        if noted.len() < MAX_NOTED && !noted.iter().any(|known| known == message) {
            noted.push(message.into());
        }
    }
}

impl Snapshot {
    /// Checks the MD5, if there is one, once.
    fn verify(self: &Arc<Self>, caller: &Caller) -> Result<()> {
        if let Some(verdict) = self.findings.checksum.get() {
            return verdict.clone();
        }
        let header = self.outline(caller)?;
        let end = self.envelope.records_end(header.eof);
        let verdict = if header.md5 { checksum::verify(&*self.raw(caller)?, end) } else { Ok(()) };
        let verdict = verdict.catch_damage()?;
        self.findings.checksum.get_or_init(|| verdict).clone()
    }

    pub(super) fn verify_if_asked(self: &Arc<Self>, caller: &Caller) -> Result<()> {
        if self.source.resources.options.verify { self.verify(caller) } else { Ok(()) }
    }

    /// The damage that has been met so far.
    pub fn known_problems(&self) -> Vec<String> {
        let mut problems = self.findings.survey.get().cloned().unwrap_or_default();
        if let Some(Err(error)) = self.findings.checksum.get() {
            problems.push(error.message.clone());
        }
        problems.extend(self.findings.decoding.lock().iter().cloned());
        problems
    }

    /// That, and all that reading every index shows.
    pub fn problems(self: &Arc<Self>, caller: &Caller) -> Result<Vec<String>> {
        if self.findings.survey.get().is_none() {
            let survey = self.survey(caller)?;
            self.findings.survey.get_or_init(|| survey);
        }
        let _ = self.verify_if_asked(caller).catch_damage()?;
        Ok(self.known_problems())
    }

    /// That, and all that decoding every block and verifying the checksum show.
    pub fn examine(self: &Arc<Self>, caller: &Caller) -> Result<Vec<String>> {
        let header = self.header(caller)?;
        for number in 0..header.variables.len() {
            let decoded = self.variable(&header, number).decode_all(caller);
            let _ = decoded.catch_damage().about("while reading")?;
        }
        let _ = self.verify(caller).catch_damage().about("while reading")?;
        self.problems(caller)
    }

    fn survey(self: &Arc<Self>, caller: &Caller) -> Result<Vec<String>> {
        let header = self.header(caller)?;
        let mut problems = header.damage.clone();
        for number in (0..header.variables.len()).filter(|_| header.multi_file) {
            let storage = header.storage(number);
            let bytes = self.bytes_of(caller, number, &storage);
            let index = bytes.and_then(|bytes| storage.index(&*bytes, IndexDepth::Full));
            problems.extend(index.catch_damage()?.err().map(|damage| damage.message));
        }
        problems.extend(header.survey(&*self.image(caller)?)?);
        Ok(problems)
    }
}
