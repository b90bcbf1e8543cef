//! What reading and saving cost in calls and bytes, and that an outline agrees with its header.

use std::ops::Range;
use std::path::Path;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use rangemap::RangeSet;

use super::windows::{WindowSizes, Windows};
use crate::base::{Extent, ReadAt, Result};
use crate::cdf::envelope::{self, Envelope};
use crate::cdf::record::Dialect;
use crate::cdf::write::draft::FileDraft;
use crate::cdf::write::{Change, NewValues, layout};
use crate::cdf::{Compression, DataType, Header, Value, Variable};

#[derive(Default)]
struct Counting<'a> {
    bytes: &'a [u8],
    calls: AtomicU64,
    copied: AtomicU64,
    confirmations: AtomicU64,
}

impl ReadAt for Counting<'_> {
    fn size(&self) -> u64 {
        self.bytes.size()
    }

    fn read_unverified(&self, at: u64, out: &mut [u8]) -> Result<()> {
        self.calls.fetch_add(1, Relaxed);
        self.copied.fetch_add(out.len() as u64, Relaxed);
        self.bytes.read_unverified(at, out)
    }

    fn confirm(&self) -> Result<()> {
        self.confirmations.fetch_add(1, Relaxed);
        Ok(())
    }
}

#[derive(Debug)]
struct Cost {
    calls: u64,
    copied: u64,
    confirmations: u64,
}

fn cost<T>(bytes: &[u8], work: impl FnOnce(&dyn ReadAt) -> Result<T>) -> Cost {
    let file = Counting { bytes, ..Counting::default() };
    work(&file).unwrap();
    Cost {
        calls: file.calls.into_inner(),
        copied: file.copied.into_inner(),
        confirmations: file.confirmations.into_inner(),
    }
}

fn cost_of_attributes(bytes: &[u8]) -> Cost {
    let outline = Header::read_outline(&bytes, Dialect::V3).unwrap();
    cost(bytes, |file| outline.clone().with_attributes(file))
}

fn read(bytes: &dyn ReadAt) -> Result<Header> {
    Header::read_outline(bytes, Dialect::V3).and_then(|outline| outline.with_attributes(bytes))
}

fn saved(old: &dyn ReadAt, change: &Change) -> Vec<u8> {
    let mut draft = FileDraft::temporary().unwrap();
    let size = layout::draft(old, change, 1, &mut draft).unwrap();
    let magic = [envelope::V3, envelope::PLAIN].as_flattened().try_into().unwrap();
    draft.over(old, magic, size).unwrap().read_vec(Extent { at: 0, size }).unwrap()
}

/// Adds a variable of bytes, with nine attributes.
fn add(change: &mut Change, record_bytes: u32) -> usize {
    let name = format!("v{}", change.header.variables.len()).into_bytes();
    let variable = Variable::new(&name, DataType::Uint1, 1, &[record_bytes]);
    let number = change.add_variable(variable).unwrap();
    let owner = change.header.variables[number].owner;
    for attribute in 0..9 {
        let attribute = change.attribute(&format!("A{attribute}"), false).unwrap();
        let value = Value { ty: DataType::Char, bytes: b"some text"[..].into(), strings: 1 };
        change.set_entry(attribute, owner, Some(value)).unwrap();
    }
    number
}

fn fill(change: &mut Change, number: usize, records: u64, compression: Compression) {
    let record_bytes = change.header.variables[number].record_bytes();
    let mut noise = fastrand::Rng::with_seed(1);
    let record: Vec<u8> = (0..record_bytes).map(|_| noise.u8(..16)).collect();
    let source = move |records: Range<u64>| Ok(record.repeat(records.count()));
    let values = NewValues { records, changed: RangeSet::new(), source: Box::new(source) };
    change.set_values(number, compression, values).unwrap();
}

fn empty_file() -> Vec<u8> {
    saved(&Vec::new(), &Change::of(&Header::blank(), Compression::None))
}

/// A file in which each variable's descriptors and index are followed by its values.
fn interleaved(variables: usize, value_bytes: u32) -> Vec<u8> {
    let mut bytes = empty_file();
    for _ in 0..variables {
        let mut change = Change::of(&read(&bytes).unwrap(), Compression::None);
        let number = add(&mut change, value_bytes);
        fill(&mut change, number, 1, Compression::None);
        bytes = saved(&bytes, &change);
    }
    bytes
}

#[test]
fn the_outline_of_a_small_file_takes_one_read() {
    let bytes = interleaved(20, 4000);
    assert_eq!(cost(&bytes, |file| Header::read_outline(file, Dialect::V3)).calls, 1);
}

#[test]
fn a_wide_header_and_all_its_indexes_take_a_few_reads_each() {
    let bytes = interleaved(150, 40);
    assert!(bytes.len() > 128 << 10);
    let header = read(&bytes).unwrap();
    let costs = [
        cost_of_attributes(&bytes),
        cost(&bytes, |file| Header::read_outline(file, Dialect::V3)),
        cost(&bytes, |file| header.survey(file)),
    ];
    for cost in costs {
        assert!(cost.calls <= 5 && cost.confirmations == 1, "{cost:?}");
    }

    let mut change = Change::of(&header, Compression::None);
    let number = add(&mut change, 40);
    fill(&mut change, number, 1, Compression::None);
    let save = cost(&bytes, |file| layout::draft(file, &change, 1, &mut FileDraft::temporary()?));
    assert!(save.calls <= 12 && save.confirmations == 1, "{save:?}");
}

#[test]
fn the_values_between_descriptors_are_not_copied() {
    let bytes = interleaved(20, 200_000);
    let of_outline = cost(&bytes, |file| Header::read_outline(file, Dialect::V3));
    for cost in [of_outline, cost_of_attributes(&bytes)] {
        assert!(cost.calls <= 2 * 20 && cost.copied < 80 << 10, "{cost:?}");
    }
}

#[test]
fn a_small_variables_index_takes_two_reads_at_most() {
    let bytes = interleaved(3, 200_000);
    let storage = read(&bytes).unwrap().storage(1);
    let cost = cost(&bytes, |file| storage.index(file, crate::cdf::IndexDepth::Full));
    assert!(cost.calls <= 2 && cost.copied <= 2 << 10, "{cost:?}");
}

#[test]
fn windows_give_the_files_bytes_and_copy_a_bounded_amount_for_each_request() {
    let mut rng = fastrand::Rng::with_seed(7);
    let bytes: Vec<u8> = (0..3 << 20).map(|_| rng.u8(..)).collect();
    for pattern in [WindowSizes::FEW, WindowSizes::ONE_PASS, WindowSizes::MANY_PASSES] {
        for longest_step in [100, 3000, 20_000, 300_000, 3 << 20] {
            let cost = cost(&bytes, |file| {
                let mut windows = Windows::new(file, pattern);
                let mut at = 0;
                for _ in 0..2000 {
                    at = (at + rng.usize(..longest_step)) % (bytes.len() - 400);
                    let size = rng.usize(..400);
                    let got = windows.get(Extent { at: at as u64, size: size as u64 })?;
                    assert!(got == &bytes[at..at + size]);
                }
                Ok(())
            });
            assert!(cost.copied < 2000 * 4096, "steps of {longest_step}: {cost:?}");
        }
    }
}

#[test]
fn records_that_lie_just_past_each_window_do_not_keep_it_big() {
    let bytes = vec![0; 8 << 20];
    let cost = cost(&bytes, |file| {
        let mut windows = Windows::new(file, WindowSizes::ONE_PASS);
        let growing = [0, 16 << 10];
        for at in growing.into_iter().chain((80 << 10..8 << 20).step_by(256 << 10)) {
            windows.get(Extent { at, size: 100 })?;
        }
        Ok(())
    });
    assert!(cost.copied < 200 << 10, "{cost:?}");
}

/// The fixtures that are not compressed as a whole.
fn fixtures() -> impl Iterator<Item = (String, Vec<u8>, Dialect)> {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/cdf");
    std::fs::read_dir(directory).unwrap().filter_map(|entry| {
        let path = entry.unwrap().path();
        let bytes = std::fs::read(&path).unwrap();
        let envelope = Envelope::read(&bytes).ok().filter(|envelope| envelope.packed.is_none())?;
        Some((path.display().to_string(), bytes, envelope.dialect))
    })
}

/// Each variable's attributes by name.
fn attributes(header: &Header) -> Vec<Vec<(&[u8], &Value)>> {
    let of_variable = |variable| {
        let attributes = header.attributes_of(variable);
        attributes.map(|(attribute, value)| (attribute.bare_name(), value)).collect()
    };
    header.variables.iter().map(of_variable).collect()
}

#[test]
fn an_outline_stores_each_variable_as_the_whole_header_does_and_grows_into_it() {
    let mut outlines = 0;
    for (name, bytes, dialect) in fixtures() {
        let whole = Header::read_outline(&bytes, dialect)
            .and_then(|outline| outline.with_attributes(&bytes))
            .unwrap();
        let outline = Header::read_outline(&bytes, dialect).unwrap();
        outlines += usize::from(!outline.has_attributes);
        for number in 0..whole.variables.len() {
            assert!(outline.storage(number) == whole.storage(number), "{name}");
        }
        let some = outline.clone().with_some_attributes(&bytes, |name| name == b"UNITS").unwrap();
        for (variable, of_some) in whole.variables.iter().zip(&some.variables) {
            assert_eq!(some.attribute(of_some, "UNITS"), whole.attribute(variable, "UNITS"));
            assert_eq!(some.missing_value(of_some), whole.missing_value(variable), "{name}");
        }
        for grown in [outline, some].map(|part| part.with_attributes(&bytes).unwrap()) {
            assert_eq!(attributes(&grown), attributes(&whole), "{name}");
            assert_eq!(grown.bytes, whole.bytes, "{name}");
        }
    }
    assert!(outlines > 30);
}
