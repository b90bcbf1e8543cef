//! Lookups, listings, renames and rewrites, over the store in memory.

use super::*;
use crate::base::Kind;
use crate::store::memory::{Call, MemoryStore};

const DAEMON: &Caller = &Caller::Daemon;
/// Of `B` in plain.cdf: 100 records of three floats.
const B_BYTES: usize = 1200;

fn archive_with(options: EditOptions, paths: &[&str]) -> (Arc<MemoryStore>, Tree) {
    let store = MemoryStore::new();
    paths.iter().for_each(|path| store.put(format!("/in/{path}"), fixture("plain.cdf")));
    let archive = Archive::new(store.as_store(), "/in".into(), Bounds::default());
    let (cache, editor) = (Cache::new(2 << 20, 1).unwrap(), Editor::new(store.clone(), options));
    (store, Tree::new(archive, &cache, editor, TreeOptions::default()).unwrap())
}

fn archive_of(paths: &[&str]) -> (Arc<MemoryStore>, Tree) {
    archive_with(EditOptions::default(), paths)
}

fn find(tree: &Tree, path: &str) -> Result<Attr> {
    let root = tree.attr(DAEMON, ROOT)?;
    Path::new(path).iter().try_fold(root, |parent, name| tree.lookup(DAEMON, parent.ino, name))
}

fn ino(tree: &Tree, path: &str) -> Inode {
    find(tree, path).unwrap().ino
}

fn list(tree: &Tree, path: &str) -> Vec<String> {
    let listing = tree.open_directory(DAEMON, ino(tree, path)).unwrap();
    let mut names = Vec::new();
    let take = |name: &std::ffi::OsStr, _: &Attr, _| {
        names.push(name.to_str().unwrap().to_owned());
        true
    };
    tree.listings.get(listing).unwrap().read(tree, 2, take).unwrap();
    names.sort();
    names
}

fn open(tree: &Tree, path: &str) -> HandleNo {
    tree.open(DAEMON, ino(tree, path), OpenMode::READ).unwrap().handle
}

fn write_scratch(tree: &Tree, name: &str, bytes: &[u8]) {
    let (_, opened) = tree.create(DAEMON, ino(tree, "a.cdf"), name.as_ref(), ANEW).unwrap();
    tree.file(opened.handle).write(tree, &written(0, bytes)).unwrap();
    tree.release(opened.handle);
}

fn rename(tree: &Tree, from: &str, to: &str) -> Result<()> {
    let cdf = ino(tree, "a.cdf");
    tree.rename(DAEMON, cdf, from.as_ref(), cdf, to.as_ref())
}

/// The bytes that a reader gets, or `None` for ESTALE.
fn read_or_stale(tree: &Tree, reader: HandleNo) -> Option<Vec<u8>> {
    match tree.file(reader).read(tree, 0, 1 << 20) {
        Ok(chunks) => Some(chunks.iter().flat_map(|chunk| chunk.to_vec()).collect()),
        Err(error) if matches!(error.kind, Kind::Stale | Kind::Superseded) => None,
        Err(error) => panic!("{error}"),
    }
}

#[test]
fn a_listing_has_directories_and_cdfs_and_opens_none() {
    let (store, tree) = archive_of(&["a.cdf", "@b.cdf", "notes.txt", "2020/c.CDF"]);
    store.symlink("nowhere", "/in/broken.cdf");
    assert_eq!(list(&tree, ""), ["%40b.cdf", "2020", "a.cdf"]);
    assert_eq!(store.count(Call::Open), 0);
}

#[test]
fn every_listed_name_can_be_looked_up() {
    let (_, tree) = archive_of(&["x_20200101_v01.cdf"]);
    for path in ["x_20200101_v01.cdf", "@merged", "@merged/x/@csv", "@merged/x/@data.zarr/B"] {
        let names = list(&tree, path);
        assert!(!names.is_empty(), "{path}");
        for name in names {
            assert!(find(&tree, &format!("{path}/{name}")).is_ok(), "{path}/{name}");
        }
    }
}

#[test]
fn the_way_to_a_range_of_a_merge_opens_no_cdf() {
    let (store, tree) = archive_of(&["x_20200101_v01.cdf", "x_20200102_v01.cdf"]);
    assert!(find(&tree, "@merged/x/@nan/@2020-01-02").unwrap().is_dir);
    assert_eq!(store.count(Call::Open), 0);
}

#[test]
fn a_missing_name_says_why() {
    let (_, tree) = archive_of(&["a.cdf"]);
    let reasons = [
        ("@nan", "only the view @merged"),
        ("a.cdf/@merged", "belongs in a directory"),
        ("a.cdf/@nonsense", "the views are"),
        ("a.cdf/@csv/@nan", "no views inside @csv"),
        ("@merged/y", "no file below has this name"),
    ];
    for (path, reason) in reasons {
        let error = find(&tree, path).unwrap_err();
        assert!(error.is_missing() && error.message.contains(reason), "{path}: {error}");
    }
}

#[test]
fn a_file_keeps_its_inode_across_our_saves_and_not_across_a_replacement() {
    let (store, tree) = archive_of(&["a.cdf"]);
    let first = ino(&tree, "a.cdf/B.bin");
    write_scratch(&tree, "new", &[7; B_BYTES]);
    rename(&tree, "new", "B.bin").unwrap();
    assert_eq!(ino(&tree, "a.cdf/B.bin"), first);
    store.put("/in/a.cdf", fixture("gzip-variable.cdf"));
    assert_ne!(ino(&tree, "a.cdf/B.bin"), first);
}

#[test]
fn a_rename_saves_a_scratch_file_or_else_leaves_it() {
    let (store, tree) = archive_of(&["a.cdf"]);
    write_scratch(&tree, "short", &[7; 5]);
    assert_eq!(rename(&tree, "short", "B.bin").unwrap_err().kind, Kind::Invalid);
    assert_eq!(rename(&tree, "B.bin", "C.bin").unwrap_err().kind, Kind::Forbidden);
    assert_eq!(store.bytes("/in/a.cdf"), fixture("plain.cdf"));
    rename(&tree, "short", "kept").unwrap();
    write_scratch(&tree, "whole", &[7; B_BYTES]);
    rename(&tree, "whole", "B.bin").unwrap();
    let names = list(&tree, "a.cdf");
    let is_listed = ["short", "kept", "whole"].map(|name| names.contains(&name.into()));
    assert_eq!(is_listed, [false, true, false]);
    assert_eq!(read_or_stale(&tree, open(&tree, "a.cdf/B.bin")).unwrap(), [7; B_BYTES]);
}

#[test]
fn readers_across_a_rename_never_get_the_new_values_by_any_name() {
    let (_, tree) = archive_of(&["a.cdf"]);
    let readers = ["B.bin", "B.npy", "Epoch.bin"].map(|name| open(&tree, &format!("a.cdf/{name}")));
    let before = readers.map(|reader| read_or_stale(&tree, reader));
    let old_inode = ino(&tree, "a.cdf/B.bin");
    write_scratch(&tree, "new", &[7; B_BYTES]);
    rename(&tree, "new", "B.bin").unwrap();
    let after = readers.map(|reader| read_or_stale(&tree, reader));
    assert!(after[..2].iter().zip(&before).all(|(now, then)| now.is_none() || now == then));
    assert_eq!(after[2], before[2]);
    assert_ne!(ino(&tree, "a.cdf/B.bin"), old_inode, "the page cache would mix them");
}

#[test]
fn mkdir_never_replaces_a_cdf() {
    let (store, tree) = archive_of(&["a.cdf"]);
    let made = tree.make_directory(DAEMON, ROOT, "a.cdf".as_ref(), 0o755);
    assert_eq!(made.unwrap_err().kind, Kind::Exists);
    assert_eq!(
        (store.names("/in"), store.bytes("/in/a.cdf")),
        (vec!["a.cdf".into()], fixture("plain.cdf"))
    );
}

#[test]
fn a_read_only_tree_refuses_every_change_without_the_kernel_s_help() {
    let (store, tree) =
        archive_with(EditOptions { read_only: true, ..EditOptions::default() }, &["a.cdf"]);
    let (cdf, file) = (ino(&tree, "a.cdf"), ino(&tree, "a.cdf/B.bin"));
    let outcomes = [
        tree.open(DAEMON, file, OpenMode::WRITE).map(drop),
        tree.truncate(DAEMON, file, 0),
        tree.create(DAEMON, cdf, "C.npy".as_ref(), ANEW).map(drop),
        tree.create(DAEMON, cdf, "scratch".as_ref(), ANEW).map(drop),
        tree.make_directory(DAEMON, ROOT, "b.cdf".as_ref(), 0o755).map(drop),
    ];
    assert_eq!(outcomes.map(|outcome| outcome.unwrap_err().kind), [Kind::ReadOnly; 5]);
    assert_eq!(store.count(Call::OpenForWriting) + store.count(Call::Create), 0);
}

#[test]
fn a_save_holds_up_no_reader_of_another_variable_while_it_writes_its_journal() {
    let (store, tree) = archive_of(&["a.cdf"]);
    write_scratch(&tree, "new", &[7; B_BYTES]);
    let pause = store.pause(|event| event.call == Call::Create);
    std::thread::scope(|scope| {
        let saving = scope.spawn(|| rename(&tree, "new", "B.bin"));
        pause.wait_until_reached();
        assert_eq!(read_or_stale(&tree, open(&tree, "a.cdf/Epoch.bin")).unwrap().len(), 800);
        drop(pause);
        saving.join().unwrap().unwrap();
    });
}
