//! What each fuzz target does with an input. None may panic, hang or allocate without bound, and
//! what is saved must read back. `tests/replay.rs` runs the same functions on past findings.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use cdffs::base::Result;
use cdffs::cache::Cache;
use cdffs::catalogue::name::FileName;
use cdffs::cdf::Compression;
use cdffs::dataset::{TimeRange, stems};
use cdffs::edit::save::journal::{Journal, path_for};
use cdffs::edit::{EditOptions, Editor};
use cdffs::mount::tree::{Attr, Inode, OpenMode, ROOT, Tree, TreeOptions};
use cdffs::mount::write::{FlushKind, Route, Write};
use cdffs::store::{Archive, Bounds, Caller};

const PLAIN: &[u8] = include_bytes!("../../fixtures/cdf/plain.cdf");
const GZIP: &[u8] = include_bytes!("../../fixtures/cdf/gzip-variable.cdf");

/// What the input is called.
pub const NAME: &str = "a_20190301_v1.cdf";

/// Between them, they hold every view.
pub const VIEWS: [&str; 5] = [
    "a_20190301_v1.cdf/@nan/@csv",
    "a_20190301_v1.cdf/@valid/@unix",
    "a_20190301_v1.cdf/@data.zarr",
    "a_20190301_v1.cdf/@1990..2030",
    "@merged/a",
];

/// Each file that was tried, and whether it could be read.
pub type Reads = Vec<(PathBuf, Result<()>)>;

/// How much of a file is read: a sparse variable may honestly be terabytes long.
const ENOUGH: u64 = 64 << 10;

static TREE: LazyLock<Tree> = LazyLock::new(|| {
    let source = std::env::temp_dir();
    let archive = Archive::local(&source, Bounds::default()).unwrap();
    let (cache, editor) = (Cache::new(8 << 20, 1).unwrap(), Editor::local(EditOptions::default()));
    Tree::new(archive, &cache, editor, TreeOptions::default()).unwrap()
});

/// A directory with one CDF in it, and the references that have been taken to its nodes.
struct Case {
    directory: tempfile::TempDir,
    cdf: PathBuf,
    inodes: Vec<Inode>,
}

impl Case {
    fn new(bytes: &[u8]) -> Self {
        static SERIAL: AtomicU64 = AtomicU64::new(0);
        let prefix = format!("fuzz{}", SERIAL.fetch_add(1, Relaxed));
        let directory = tempfile::Builder::new().prefix(&prefix).tempdir().unwrap();
        let cdf = directory.path().join(NAME);
        std::fs::write(&cdf, bytes).unwrap();
        Self { directory, cdf, inodes: Vec::new() }
    }

    /// Looks up a path below the directory.
    fn find(&mut self, path: impl AsRef<Path>) -> Result<Attr> {
        let path = Path::new(self.directory.path().file_name().unwrap()).join(path);
        path.iter().try_fold(TREE.attr(&Caller::Daemon, ROOT)?, |parent, name| {
            TREE.lookup(&Caller::Daemon, parent.ino, name)
                .inspect(|found| self.inodes.push(found.ino))
        })
    }

    fn inside(&mut self, name: impl AsRef<Path>) -> Result<Attr> {
        self.find(Path::new(self.cdf.file_name().unwrap()).join(name))
    }

    fn list(&mut self, directory: &Attr) -> Result<Vec<(OsString, Attr)>> {
        let (handle, mut entries) =
            (TREE.open_directory(&Caller::Daemon, directory.ino)?, Vec::new());
        let listed = TREE.listings.remove(handle).unwrap().read(&TREE, 2, |name, attr, _| {
            entries.len() < 40 && (entries.push((name.to_owned(), *attr)), true).1
        });

        self.inodes.extend(entries.iter().map(|(_, attr)| attr.ino));
        listed.map(|()| entries)
    }

    /// Reads both ends of every file at or below a node, and notes how each fares.
    fn walk(&mut self, path: &Path, node: &Attr, reads: &mut Reads) {
        if !node.is_dir {
            reads.push((path.into(), read_ends(node)));
            return;
        }
        match self.list(node) {
            Ok(children) => {
                children.iter().for_each(|(name, child)| self.walk(&path.join(name), child, reads));
            }
            Err(error) => reads.push((path.into(), Err(error))),
        }
    }

    /// Walks a path below the directory.
    fn walk_path(&mut self, path: &Path) -> Reads {
        let mut reads = Reads::new();
        match self.find(path) {
            Ok(node) => self.walk(path, &node, &mut reads),
            Err(error) => reads.push((path.into(), Err(error))),
        }
        reads
    }

    /// Writes a file of the CDF. A refusal must leave the CDF as it was, and a save sound.
    fn save(&mut self, name: &OsStr, mode: OpenMode, at: u64, bytes: &[u8]) -> bool {
        let before = std::fs::read(&self.cdf).unwrap();
        let opened =
            self.inside("").and_then(|cdf| TREE.create(&Caller::Daemon, cdf.ino, name, mode));
        let saved = opened.and_then(|(attr, opened)| {
            self.inodes.push(attr.ino);
            let file = TREE.open_files.get(opened.handle)?;
            let saved = file
                .write(&TREE, &Write { at, appends: false, route: Route::Direct, bytes })
                .and_then(|()| file.flush(&TREE, FlushKind::Close));
            TREE.release(opened.handle);
            saved
        });
        match saved {
            Ok(()) => assert!(self.inside("@error.txt").is_err(), "a save left damage"),
            Err(_) => {
                assert!(std::fs::read(&self.cdf).unwrap() == before, "a refusal changed the CDF")
            }
        }
        saved.is_ok()
    }
}

impl Drop for Case {
    fn drop(&mut self) {
        self.inodes.iter().for_each(|&ino| TREE.forget(ino, 1));
    }
}

fn read(file: &Attr, at: u64) -> Result<Vec<u8>> {
    let handle = TREE.open(&Caller::Daemon, file.ino, OpenMode::READ)?.handle;
    let chunks = TREE.open_files.get(handle)?.read(&TREE, at, ENOUGH);
    TREE.release(handle);
    Ok(chunks?.iter().flat_map(|chunk| chunk.to_vec()).collect())
}

const ANEW: OpenMode = OpenMode { truncate: true, ..OpenMode::WRITE };

fn read_ends(file: &Attr) -> Result<()> {
    let head = read(file, 0)?;
    assert!(head.len() as u64 >= file.size.min(ENOUGH), "a file is shorter than its size");
    if file.size > ENOUGH {
        read(file, file.size - ENOUGH)?;
    }
    Ok(())
}

/// Lets the input choose, since a fuzzer's run must be repeatable.
fn choice_of(input: &[u8]) -> usize {
    input.iter().map(|&byte| usize::from(byte)).sum()
}

/// Any bytes as a CDF, through to the values of its files and of one view.
pub fn cdf(input: &[u8]) {
    read_cdf(input, &[VIEWS[choice_of(input) % VIEWS.len()]]);
}

/// Reads the CDF's own directory, and then these views.
pub fn read_cdf(input: &[u8], views: &[&str]) -> Reads {
    let mut case = Case::new(input);
    let mut reads = case.walk_path(NAME.as_ref());
    let own = case.inside("").unwrap();
    // A range or a merge reads whole time axes, which takes as long as they are.
    let is_small = case.list(&own).unwrap_or_default().iter().all(|(_, file)| file.size < 1 << 20);
    if is_small {
        for view in views {
            reads.extend(case.walk_path(view.as_ref()));
        }
    }
    reads
}

/// The first byte chooses the codec, and the next two the inflated size.
pub fn codec(input: &[u8]) {
    let Some((&[choice, low, high], bytes)) = input.split_first_chunk() else { return };
    let codecs = [
        Compression::Rle,
        Compression::Huffman,
        Compression::AdaptiveHuffman,
        Compression::Gzip(6),
    ];
    let codec = codecs[usize::from(choice) % 4];
    let (mut whole, mut streamed) = (vec![0; u16::from_le_bytes([low, high]).into()], Vec::new());
    let size = whole.len() as u64;
    if codec.inflate(bytes, &mut whole).is_ok()
        & codec.inflate_stream(bytes, &mut streamed, size).is_ok()
    {
        assert!(whole == streamed);
    }
    let mut back = vec![0; bytes.len()];
    codec.inflate(&codec.deflate(bytes).unwrap(), &mut back).unwrap();
    assert!(back == bytes);
}

/// A journal, with its checksum put right, beside a CDF that bears its mark.
pub fn journal(input: &[u8]) {
    let _ = Journal::read(&input);
    let journal = [input, &xxhash_rust::xxh3::xxh3_64(input).to_le_bytes()].concat();
    let Some(mark) = input.get(16..24) else { return };
    let mut case = Case::new(&[mark, &PLAIN[8..]].concat());
    std::fs::write(path_for(&case.cdf), journal).unwrap();
    let _ = case.inside("B.bin").and_then(|file| read(&file, 0));
}

/// A `.npy` file, over a variable or as a new one.
pub fn npy(input: &[u8]) {
    for name in ["B.npy", "Epoch.npy", "new.npy"] {
        let mut case = Case::new(GZIP);
        if case.save(name.as_ref(), ANEW, 0, input) {
            read(&case.inside(name).unwrap(), 0).unwrap();
        }
    }
}

/// JSON over each kind of JSON file. What we then show must save as no change.
pub fn json(input: &[u8]) {
    for name in ["B.json", "Epoch.json", "@file.json"] {
        let mut case = Case::new(PLAIN);
        if case.save(name.as_ref(), ANEW, 0, input) {
            let (file, saved) = (case.inside(name).unwrap(), std::fs::read(&case.cdf).unwrap());
            if file.size <= ENOUGH {
                assert!(case.save(name.as_ref(), ANEW, 0, &read(&file, 0).unwrap()));
                assert!(std::fs::read(&case.cdf).unwrap() == saved);
            }
        }
    }
}

/// Any bytes as a variable's name, a stem, a file's name, a range and a path of views.
pub fn names(input: &[u8]) {
    let name = cdffs::base::text::trim_end(input, b' ');
    let stem = stems::stem(name, 7, |_| false);
    assert!(!stem.contains(['/', '\0']) && stem.len() <= 240);
    assert!(stem.ends_with("@7") || stems::name_of(stem.as_bytes()).unwrap() == name);
    let _ = (stems::name_of(input), FileName::parse(OsStr::from_bytes(input)));
    let _ = TimeRange::parse(&String::from_utf8_lossy(input));
    // The kernel never asks for these.
    let parts =
        input.split(|&byte| byte == b'/').filter(|part| !matches!(*part, b"" | b"." | b".."));
    let path: PathBuf = parts.take(6).map(OsStr::from_bytes).collect();
    let mut case = Case::new(PLAIN);
    for top in [NAME, "@merged/a"] {
        case.walk_path(&Path::new(top).join(&path));
    }
}

/// Any CDF that takes a write must then show that write, and all else as before.
pub fn save(input: &[u8]) {
    save_twice(input);
}

/// Which of a CDF's two saves were accepted.
#[derive(Debug, PartialEq, Eq)]
pub struct Saved {
    pub values: bool,
    pub compression: bool,
}

/// Writes to one variable, and then sets its compression. `None` if none has values to write.
pub fn save_twice(input: &[u8]) -> Option<Saved> {
    let mut case = Case::new(input);
    let own = case.inside("").unwrap();
    let mut files = case.list(&own).unwrap_or_default();
    files.retain(|(name, file)| {
        name.as_bytes().ends_with(b".bin") && (1..ENOUGH / 2).contains(&file.size)
    });
    let mut values: Vec<_> =
        files.iter().filter_map(|(name, file)| Some((name, read(file, 0).ok()?))).collect();
    let choice = choice_of(input);
    let chosen = choice.checked_rem(values.len())?;
    let (name, mut new) = values[chosen].clone();
    // Bytes that the variable has already, so that a VAX file can hold them too.
    let at = if choice.is_multiple_of(3) { 0 } else { new.len() };
    let written = new.clone();
    new.truncate(at);
    new.extend(&written);
    let took_values = case.save(name, OpenMode::WRITE, at as u64, &written);
    if took_values {
        values[chosen].1 = new;
    }
    let compression = ["none", "rle", "gzip:1"][choice / 3 % 3];
    let metadata = format!(r#"{{"compression": "{compression}"}}"#);
    let json = Path::new(name).with_extension("json");
    let took_compression = case.save(json.as_os_str(), ANEW, 0, metadata.as_bytes());
    // A copy shares no cached piece with the file that was saved.
    let mut copy = Case::new(&std::fs::read(&case.cdf).unwrap());
    for (name, wanted) in values {
        assert!(read(&copy.inside(name).unwrap(), 0).unwrap() == wanted, "{name:?} differs");
    }
    Some(Saved { values: took_values, compression: took_compression })
}
