//! Every kind of file, for every fixture, over a store in memory.

use std::path::Path;
use std::sync::Arc;

use super::zarr::ZarrStore;
use super::{File, Folder, Meaning, flat};
use crate::cache::Cache;
use crate::dataset::{Dataset, Mask};
use crate::file::{FileOptions, Files, Snapshot};
use crate::store::Caller;
use crate::store::memory::{Call, MemoryStore};

const CALLER: &Caller = &Caller::Daemon;
const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/cdf");

struct Fixtures {
    store: Arc<MemoryStore>,
    files: Arc<Files>,
}

impl Fixtures {
    fn new() -> Self {
        let store = MemoryStore::new();
        for entry in std::fs::read_dir(FIXTURES).unwrap().map(Result::unwrap) {
            let name = entry.file_name().into_string().unwrap();
            store.put(format!("/d/{name}"), std::fs::read(entry.path()).unwrap());
        }
        Self { store, files: Files::new(&Cache::new(32 << 20, 1).unwrap(), FileOptions::default()) }
    }

    fn open(&self, name: &str) -> Arc<Snapshot> {
        self.files.open(CALLER, &self.store.as_store(), &Path::new("/d").join(name)).unwrap()
    }

    fn all(&self) -> impl Iterator<Item = Arc<Snapshot>> {
        let names = self.store.names("/d").into_iter().filter(|name| name.ends_with(".cdf"));
        names.map(|name| self.open(&name))
    }
}

fn bytes(file: &File) -> Vec<u8> {
    let content = file.open().unwrap();
    content.to_vec(0..content.size()).unwrap()
}

fn folders(dataset: Dataset) -> Vec<Folder> {
    let dataset = Arc::new(dataset);
    let store = Arc::new(ZarrStore::new(dataset.clone()));
    let indexes = 0..dataset.schema.variables.len();
    let mut all: Vec<_> = indexes.map(|index| Folder::ZarrArray(store.clone(), index)).collect();
    all.extend([Folder::Zarr(store), Folder::Csv(dataset.clone()), Folder::Flat(dataset)]);
    all
}

#[test]
fn every_listed_name_is_found_and_has_the_size_that_it_states() {
    for version in Fixtures::new().all() {
        let own = Dataset::of(CALLER, &version).unwrap();
        let view = own.fitted_to_axes().masked(Mask::Invalid).with_unix_times();
        for folder in [Dataset::clone(&own), view].into_iter().flat_map(folders) {
            let names = folder.names().unwrap();
            for name in names.iter().filter(|name| folder.folder(name).is_none()) {
                let file = folder.file(name).unwrap().unwrap();
                let path = version.path().join(name);
                assert_eq!(bytes(&file).len() as u64, file.size().unwrap(), "{path:?}");
            }
        }
    }
}

#[test]
fn the_size_of_a_file_of_values_takes_no_read() {
    let fixtures = Fixtures::new();
    let own = Dataset::of(CALLER, &fixtures.open("gzip-variable.cdf")).unwrap();
    let folders = folders(own.masked(Mask::Invalid));
    fixtures.store.reset_counts();
    let names = ["B.bin", "B.npy", "B.json", "Epoch.datetime64", "B.csv", "0.0", "0", ".zarray"];
    for name in names {
        let file = folders.iter().find_map(|folder| folder.file(name).unwrap());
        assert!(file.unwrap().size().unwrap() > 0, "{name}");
    }
    assert_eq!(fixtures.store.count(Call::Read), 0);
}

#[test]
fn values_are_the_same_from_the_outline_as_from_the_whole_header() {
    for version in Fixtures::new().all() {
        let outline = version.outline(CALLER).unwrap();
        let whole = Dataset::of(CALLER, &version).unwrap();
        for name in flat::names(&whole).unwrap() {
            let Some(stem) = flat::stem_in_outline(&name) else { continue };
            let Some(one) = Dataset::of_one_variable(CALLER, &version, &outline, stem) else {
                assert!(stem.contains('@'), "{name} needs the whole header");
                continue;
            };
            let [quick, slow] =
                [&one, &whole].map(|from| flat::find(from, &name).unwrap().unwrap());
            assert!(bytes(&quick) == bytes(&slow), "{:?}", version.path().join(&name));
        }
    }
}

#[test]
fn each_file_of_a_cdf_says_what_writing_it_means() {
    let own = Dataset::of(CALLER, &Fixtures::new().open("plain.cdf")).unwrap();
    let meaning = |name| flat::find(&own, name).unwrap().and_then(|file| file.meaning());
    assert_eq!(meaning("Epoch.datetime64"), Some(Meaning::Datetime(0)));
    assert_eq!(meaning("B.bin"), Some(Meaning::Bin(1)));
    assert_eq!(meaning("B.npy"), Some(Meaning::Npy(1)));
    assert_eq!(meaning("B.json"), Some(Meaning::Json(1)));
    assert_eq!(meaning("@file.json"), Some(Meaning::FileJson));
    assert_eq!(meaning("B.datetime64"), None);
}
