//! Runs the fuzz targets on the inputs that once broke them, and on the fixtures.

#[path = "fuzz/harness.rs"]
mod harness;

use std::path::Path;

type Target = fn(&[u8]);

const TARGETS: [(&str, Target); 7] = [
    ("cdf", harness::cdf),
    ("codec", harness::codec),
    ("journal", harness::journal),
    ("json", harness::json),
    ("names", harness::names),
    ("npy", harness::npy),
    ("save", harness::save),
];

fn files_in(directory: &str) -> Vec<(String, Vec<u8>)> {
    let entries = std::fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(directory)).unwrap();
    let files = entries.map(|entry| entry.unwrap().path()).filter(|path| path.is_file());
    let files: Vec<_> = files
        .map(|path| (path.file_name().unwrap().display().to_string(), std::fs::read(path).unwrap()))
        .collect();
    assert!(!files.is_empty());
    files
}

/// A finding is named `TARGET-what-it-shows`.
#[test]
fn past_findings_stay_fixed() {
    for (name, input) in files_in("tests/fuzz/findings") {
        println!("{name}");
        TARGETS.iter().find(|(target, _)| name.split('-').next() == Some(target)).unwrap().1(
            &input,
        );
    }
}

#[test]
fn every_fixture_reads_in_every_view_and_saves_without_losing_a_value() {
    for (name, input) in files_in("fixtures/cdf") {
        println!("{name}");
        harness::cdf(&input);
        harness::save(&input);
    }
}
