//! What a merge says of itself: its warnings, what it leaves out, and what is damaged.
//!
//! A merge can have thousands of files with the same flaw, so warnings are grouped by topic and
//! capped, and one topic cannot crowd out another.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::base::Error;
use crate::dataset::refusal::{Strictness, Unreadable};
use crate::dataset::schema::LeftOut;
use crate::dataset::values::Dataset;
use crate::dataset::warning::Warning;

/// How many warnings about files are spelt out for each topic. `left_out` and `sources` are whole.
const MAX_WARNINGS: usize = 100;
/// How many files one warning names.
const MAX_NAMED: usize = 20;

/// In the order that warnings are shown in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Topic {
    Damage,
    Dataset,
    Versions,
    Reissues,
    Names,
    Overlaps,
    LeapSeconds,
    Records,
    /// Each is about a variable, so there are no more than the files have.
    Variables,
}

#[derive(Clone, Debug, Default)]
pub struct Notes {
    warnings: BTreeMap<Topic, Vec<Warning>>,
    left_out: Vec<LeftOut>,
    errors: Vec<String>,
    /// What the merge needs, and nothing stands in for.
    unreadable: Vec<Unreadable>,
}

impl Notes {
    pub fn warn(&mut self, topic: Topic, warning: impl Into<Warning>) {
        self.warnings.entry(topic).or_default().push(warning.into());
    }

    /// Adds a variable to the last warning of a topic if that has the same text.
    pub fn warn_of(&mut self, topic: Topic, variable: &Arc<str>, text: String) {
        let warnings = self.warnings.entry(topic).or_default();
        match warnings.last_mut().filter(|last| last.text == text) {
            Some(last) => last.variables.push(variable.clone()),
            None => warnings.push(Warning::about(variable, text)),
        }
    }

    pub fn leave_out_file(&mut self, name: &str, reason: String) {
        self.left_out.push(LeftOut::File { name: name.into(), reason });
    }

    pub fn leave_out_variable(&mut self, name: &str, reason: String) {
        self.left_out.push(LeftOut::Variable { name: name.into(), reason });
    }

    /// For a file that the merge does not need.
    pub fn leave_out_unreadable(&mut self, name: &str, cause: &str) {
        self.errors.push(format!("{name}: {cause}"));
        self.leave_out_file(name, cause.into());
    }

    /// For a file that it needs.
    pub fn lack(&mut self, name: &str, cause: &Error) {
        self.leave_out_unreadable(name, &cause.message);
        self.unreadable.push(Unreadable { name: name.into(), cause: cause.clone() });
    }

    /// For a file that gives its sound variables.
    pub fn damage(&mut self, name: &str, problems: &[String]) {
        self.errors.extend(problems.iter().map(|problem| format!("{name}: {problem}")));
        if let Some(first) = problems.first() {
            self.warn(Topic::Damage, format!("{name} is damaged: {first}"));
        }
    }

    pub fn write_to(self, dataset: &mut Dataset, strictness: Strictness) {
        let schema = &mut dataset.schema;
        for (topic, mut warnings) in self.warnings {
            if topic != Topic::Variables && warnings.len() > MAX_WARNINGS {
                let more = warnings.drain(MAX_WARNINGS..).count();
                warnings.push(format!("there are {more} more warnings like the last").into());
            }
            schema.warnings.extend(warnings);
        }
        schema.left_out = Some(self.left_out);
        schema.errors = self.errors;
        dataset.lack(&self.unreadable, strictness);
    }
}

/// `a.cdf, b.cdf and 7 more files`
pub fn list_files<'a>(mut names: impl ExactSizeIterator<Item = &'a str>) -> String {
    let named = names.by_ref().take(MAX_NAMED).collect::<Vec<_>>().join(", ");
    match names.len() {
        0 => named,
        more => format!("{named} and {more} more files"),
    }
}
