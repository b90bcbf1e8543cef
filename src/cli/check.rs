//! `cdffs check`: decodes every file on all cores, and says what is wrong.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use serde_json::json;

#[cfg(feature = "mount")]
use super::mounting::mount_point::refuse_mounted;
use super::output::{complain, print};
use super::progress::{progress_bar, while_fetching};
use super::remote_flags::RemoteFlags;
use crate::base::text::one_line;
use crate::base::threads::Parallel;
#[cfg(feature = "mount")]
use crate::base::{Context, mounts::MountTable};
use crate::base::{Error, Result};
use crate::cache::Cache;
use crate::dataset::leap_second_warning;
#[cfg(feature = "mount")]
use crate::edit::{EditOptions, Editor, Force, Recovery};
use crate::file::{FileOptions, Files};
use crate::formats::json::pretty;
use crate::store::{Bounds, Caller, Locator, Store, display_name, is_url};

/// Files that come from other hosts are checked side by side, however few cores there are.
const THREADS_FOR_URLS: usize = 8;

#[derive(clap::Args)]
pub struct Check {
    /// CDFs, or directories to search for them, as paths or URLs
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Recover a save that another host began; its process must have ended
    #[cfg(feature = "mount")]
    #[arg(long)]
    force: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    remote: RemoteFlags,
}

impl Check {
    /// Says whether an interrupted save of a local file was recovered.
    #[cfg(feature = "mount")]
    fn recover(&self, path: &Path) -> Result<bool> {
        let force = if self.force { Force::Journal } else { Force::No };
        let editor = Editor::local(EditOptions { force, ..EditOptions::default() });
        Ok(editor.repair(&Caller::Daemon, path)? == Recovery::Recovered)
    }

    #[cfg(not(feature = "mount"))]
    fn recover(&self, _path: &Path) -> Result<bool> {
        Ok(false)
    }
}

struct FileToCheck {
    /// As the user would write it.
    name: PathBuf,
    store: Arc<dyn Store>,
    real_path: Result<PathBuf>,
}

struct Verdict {
    recovered: bool,
    problems: Vec<String>,
}

impl Verdict {
    fn word(&self) -> &'static str {
        match self {
            Self { problems, .. } if !problems.is_empty() => "damaged",
            Self { recovered: true, .. } => "recovered",
            _ => "ok",
        }
    }
}

fn examine(arguments: &Check, sources: &Files, file: &FileToCheck) -> Verdict {
    let mut recovered = false;
    let problems = file.real_path.as_ref().map_err(Error::clone).and_then(|path| {
        let (caller, store) = (&Caller::Daemon, &file.store);
        recovered = !store.is_remote() && arguments.recover(path)?;
        let snapshot = sources.open(caller, store, path)?;
        let outline = snapshot.outline(caller)?;
        let numbers = 0..outline.variables.len();
        if let Some(warning) = leap_second_warning(caller, &snapshot, &outline, numbers)? {
            tracing::warn!("{}: {warning}", store.address(path));
        }
        snapshot.examine(caller)
    });
    Verdict { recovered, problems: problems.unwrap_or_else(|error| vec![error.message]) }
}

/// Each CDF at or below a path or a URL.
fn files_of(locator: &Locator, given: &Path) -> Result<Vec<FileToCheck>> {
    #[cfg(feature = "mount")]
    if !is_url(given) {
        refuse_mounted(&MountTable::read(), given).about(given.display())?;
    }
    let (archive, top_name) = (locator.archive(given, Bounds::default())?, display_name(given));
    let file = |name, real_path| FileToCheck { name, store: archive.store.clone(), real_path };
    let top = archive.top(&Caller::Daemon)?;
    if !top.stat.is_directory() {
        return Ok(vec![file(top_name, Ok(top.path))]);
    }
    let found = archive.scan(&Caller::Daemon, &top).into_iter();
    Ok(found.map(|(below, real)| file(top_name.join(below), real)).collect())
}

pub fn check(arguments: &Check) -> Result<ExitCode> {
    let (cache, paths) = (Cache::for_one_job()?, &arguments.paths);
    let locator = arguments.remote.locator(&cache);
    let (mut files, mut is_missing) = (Vec::new(), false);
    for path in paths {
        match while_fetching(|| files_of(&locator, path)) {
            Ok(found) => files.extend(found),
            Err(error) => {
                complain(&error);
                is_missing = true;
            }
        }
    }
    let sources = Files::new(&cache, FileOptions::default());
    let bar = progress_bar(files.len() as u64, "{pos} of {len} files");
    let min_threads = if paths.iter().any(|path| is_url(path)) { THREADS_FOR_URLS } else { 1 };
    let threads = cache.threads().max(min_threads);
    // Far ahead, so that one big file leaves no thread idle.
    let (parallel, mut verdicts) = (Parallel { threads, ahead: 4096 }, Vec::new());
    let check = |file: &FileToCheck| {
        let verdict = examine(arguments, &sources, file);
        bar.inc(1);
        verdict
    };
    parallel.each(&files, check, |_, verdict| {
        verdicts.push(verdict);
        Ok(())
    })?;
    bar.finish_and_clear();

    let damaged = verdicts.iter().filter(|verdict| !verdict.problems.is_empty()).count();
    let results = files.iter().map(|file| file.name.to_string_lossy()).zip(&verdicts);
    let mut text = String::new();
    if arguments.json {
        let files = results.map(|(path, verdict)| {
            json!({"path": path, "status": verdict.word(), "problems": verdict.problems})
        });
        let files: Vec<_> = files.collect();
        text = pretty(&json!({"checked": verdicts.len(), "damaged": damaged, "files": files}));
    } else {
        for (path, verdict) in results {
            let recovered = verdict.recovered.then_some("recovered from an interrupted save");
            for line in recovered.into_iter().chain(verdict.problems.iter().map(String::as_str)) {
                writeln!(text, "{}", one_line(&format!("{path}: {line}"))).expect("a string grows");
            }
        }
        writeln!(text, "{} checked, {damaged} damaged", verdicts.len()).expect("a string grows");
    }
    print(text.as_bytes())?;
    Ok(ExitCode::from(if is_missing { 2 } else { u8::from(damaged > 0) }))
}
