//! Names that are unique in a converted file.

use foldhash::{HashMap, HashSet};

/// The longest name in a CDF, less room for what makes it unique.
const MAX_BYTES: usize = 240;

#[derive(Default)]
pub struct UniqueNames {
    taken: HashSet<String>,
    /// For each name that was asked for again, the last number that it was given.
    repeats: HashMap<String, u32>,
}

impl UniqueNames {
    /// The name itself, or else with `_2`, `_3` and so on.
    pub fn take(&mut self, wanted: &str) -> String {
        let mut name = wanted.to_owned();
        while !self.taken.insert(name.clone()) {
            let number = self.repeats.entry(wanted.into()).or_insert(1);
            *number += 1;
            name = format!("{wanted}_{number}");
        }
        name
    }

    /// As [`Self::take`], with `_` for each character that NASA's library refuses in a name.
    pub fn take_for_cdf(&mut self, wanted: &str) -> String {
        if is_fit_for_cdf(wanted) && !self.taken.contains(wanted) {
            return self.take(wanted);
        }
        let printable = |character| if is_printable(character) { character } else { '_' };
        let name: String = wanted.chars().map(printable).take(MAX_BYTES).collect();
        self.take(if name.trim_end().is_empty() { "_" } else { name.trim_end() })
    }
}

fn is_printable(character: char) -> bool {
    (' '..='~').contains(&character)
}

pub fn is_fit_for_cdf(name: &str) -> bool {
    (1..=256).contains(&name.len()) && name.chars().all(is_printable)
}
