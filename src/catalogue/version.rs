//! The version in a file's name, and the missions that order versions in their own way.

/// Numbers, with the letters that end their words. Later versions compare greater.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FileVersion {
    /// Whether its mission ranks its form above all others, whatever their numbers.
    pub(super) is_preferred: bool,
    pub(super) numbers: Vec<u64>,
    letters: String,
}

/// Whether a mission ranks versions with this count of numbers after all others.
fn is_preferred(dataset: &str, numbers: usize) -> bool {
    match numbers {
        // `vMMM.mmmm` follows every `vNNN`: `Version.__lt__` in IMAP's imap-data-access 1.3.0.
        2 => dataset.starts_with("imap_"),
        // Berkeley links the name without a version to the latest: `themis.state` in pyspedas 2.2.2.
        0 => dataset.starts_with("th") && dataset.get(3..) == Some("_l1_state"),
        _ => false,
    }
}

impl FileVersion {
    /// The version that these words of a dataset's file spell.
    pub(super) fn of(dataset: &str, words: &[&str]) -> Self {
        let numbers: Vec<u64> = words.iter().flat_map(|word| numbers_in(word)).collect();
        let is_preferred = is_preferred(dataset, numbers.len());
        let letters = words.iter().filter_map(|word| word.rsplit(char::is_numeric).next());
        Self { is_preferred, numbers, letters: letters.collect() }
    }
}

pub(super) fn numbers_in(word: &str) -> impl Iterator<Item = u64> {
    let runs = word.split(|c: char| !c.is_ascii_digit()).filter(|digits| !digits.is_empty());
    runs.map(|digits| digits.parse().unwrap_or(u64::MAX))
}
