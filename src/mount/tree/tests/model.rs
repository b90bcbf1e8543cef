//! Random edits, reads and remounts, compared with plain vectors.

use fastrand::Rng;
use serde_json::{Value as Json, json};

use super::*;

/// One variable, as the bytes and attributes that it should have.
struct Model {
    name: &'static str,
    record: usize,
    bytes: Vec<u8>,
    note: Json,
}

impl Model {
    fn of(tree: &Tree, name: &'static str, record: usize) -> Self {
        Self { name, record, bytes: tree.read_all(&format!("{name}.bin")), note: Json::Null }
    }

    fn noise(rng: &mut Rng, size: usize) -> Vec<u8> {
        let max = [1, 4, 255][rng.usize(..3)];
        (0..size).map(|_| rng.u8(..=max)).collect()
    }

    fn change(&mut self, tree: &Tree, rng: &mut Rng) {
        let (bin, size) = (format!("{}.bin", self.name), self.bytes.len());
        match rng.u8(..8) {
            0..=1 => tree.edit(&bin, OpenMode { read: true, ..OpenMode::WRITE }, |handle| {
                for _ in 0..rng.u8(1..4) {
                    let at = rng.usize(..size);
                    let length = rng.usize(
                        1..=(size - at).min([9, 200_000][usize::from(at.is_multiple_of(5))]),
                    );
                    let new = Self::noise(rng, length);
                    tree.file(handle).write(tree, &written(at, &new))?;
                    self.bytes[at..at + length].copy_from_slice(&new);
                    assert!(
                        tree.read_part(handle, 0, size + 1) == self.bytes,
                        "the stage is not shown"
                    );
                }
                Ok(())
            }),
            2..=3 => {
                let max = if rng.u8(..4) == 0 { 40_000 } else { 9 };
                let records = rng.usize(1..max);
                let new = Self::noise(rng, records * self.record);
                self.bytes.extend(&new);
                tree.append(&bin, &new)
            }
            4 => {
                let records = size / self.record;
                let kept = if rng.bool() { rng.usize(1..=records) } else { records.max(2) - 1 };
                self.bytes.truncate(kept * self.record);
                tree.truncate(&Caller::Daemon, tree.ino_of(&bin), self.bytes.len() as u64)
            }
            5 => {
                assert!(tree.append(&bin, &[7; 3]).is_err(), "part of a record was taken");
                assert!(
                    tree.put(&bin, ANEW, 0, &vec![7; size + self.record]).is_err(),
                    "a new length was taken"
                );
                Ok(())
            }
            6 => {
                self.note =
                    if rng.u8(..4) == 0 { Json::Null } else { "x".repeat(rng.usize(..900)).into() };
                let name = format!("{}.json", self.name);
                let mut metadata: Json = serde_json::from_slice(&tree.read_all(&name)).unwrap();
                metadata["attributes"]["NOTE"] = self.note.clone();
                metadata["attributes"].as_object_mut().unwrap().retain(|_, value| !value.is_null());
                metadata["compression"] =
                    ["none", "gzip:1", "rle", "huffman"][rng.usize(..4)].into();
                tree.put(&name, ANEW, 0, metadata.to_string().as_bytes())
            }
            _ => {
                let (compression, checksum) =
                    (["none", "none", "gzip:1"][rng.usize(..3)], ["none", "md5"][rng.usize(..2)]);
                let metadata = json!({"compression": compression, "checksum": checksum});
                tree.put("@file.json", ANEW, 0, metadata.to_string().as_bytes())
            }
        }
        .unwrap();
    }

    fn check(&self, tree: &Tree, reader: HandleNo, rng: &mut Rng) {
        assert!(
            tree.read_all(&format!("{}.bin", self.name)) == self.bytes,
            "{} differs",
            self.name
        );
        let at = rng.usize(..self.bytes.len());
        let wanted = &self.bytes[at..self.bytes.len().min(at + 5000)];
        assert!(
            tree.read_part(reader, at, 5000) == wanted,
            "an open reader of {} differs",
            self.name
        );
        let metadata: Json =
            serde_json::from_slice(&tree.read_all(&format!("{}.json", self.name))).unwrap();
        assert_eq!(metadata["attributes"]["NOTE"], self.note);
    }
}

#[test]
fn random_edits_read_back_as_plain_vectors_would() {
    let names = ["plain.cdf", "gzip-variable.cdf", "gzip-file.cdf", "sparse-previous.cdf"];
    for (seed, name) in (0..8).zip(names.into_iter().cycle()) {
        let (mut rng, directory) = (Rng::with_seed(seed), scratch_directory());
        let path = directory.path().join(name);
        fs::write(&path, fixture(name)).unwrap();
        let tree = tree_of(&path);
        let mut models = vec![Model::of(&tree, "B", 12)];
        models.extend(
            tree.lookup(&Caller::Daemon, ROOT, "Epoch.bin".as_ref())
                .is_ok()
                .then(|| Model::of(&tree, "Epoch", 8)),
        );
        for _remount in 0..6 {
            let tree = tree_of(&path);
            let open = |model: &Model| {
                tree.open(
                    &Caller::Daemon,
                    tree.ino_of(&format!("{}.bin", model.name)),
                    OpenMode::READ,
                )
                .unwrap()
                .handle
            };
            let mut readers: Vec<HandleNo> = models.iter().map(open).collect();
            for _ in 0..12 {
                let chosen = rng.usize(..models.len());
                models[chosen].change(&tree, &mut rng);
                // One who was open when the file was emptied stays with the old values.
                if tree.file(readers[chosen]).is_frozen() {
                    readers[chosen] = open(&models[chosen]);
                }
                models
                    .iter()
                    .zip(&readers)
                    .for_each(|(model, &reader)| model.check(&tree, reader, &mut rng));
            }
            let snapshot =
                tree.reader.files.open(&Caller::Daemon, &tree.reader.archive.store, &path).unwrap();
            assert_eq!(snapshot.examine(&Caller::Daemon).unwrap(), [""; 0], "seed {seed}");
        }
    }
}
