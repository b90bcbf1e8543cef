//! `cdffs export`.

use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Args, ValueHint};

use super::interruption::Interruption;
use super::omissions::warn;
use super::output::complain;
use super::progress::{progress_bar, while_fetching};
use super::source::{ChecksumFlags, Source, SourceFlags};
use crate::base::{Context, Result, ensure};
use crate::commands::export::{self, ExportEvent};
use crate::commands::new_file::{IfTaken, NewFile, NewStore};
use crate::formats::Format;

#[derive(Args)]
pub struct Export {
    /// A directory, a CDF or a URL, and then any path of its tree; or a path in a mount
    #[arg(value_name = "SOURCE[/PATH]")]
    source: PathBuf,
    /// Where the files go; made if it is missing. One file may get a name with its own suffix
    #[arg(value_name = "DIR", value_hint = ValueHint::DirPath)]
    directory: PathBuf,
    /// Replace a Zarr store that is at DIR
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    checksums: ChecksumFlags,
    #[command(flatten)]
    flags: SourceFlags,
}

pub fn export(arguments: &Export) -> Result<ExitCode> {
    let (interruption, checksums) = (Interruption::catch()?, arguments.checksums.checksums());
    let source = while_fetching(|| Source::open(&arguments.source, &arguments.flags, checksums))?;
    let (top, from) = (&source.target, Path::new(&source.name));
    let view = top.directory.address.view();
    if view.is_some() {
        let dataset = while_fetching(|| top.directory.dataset()).about(&source.name)?;
        let stem = top.file.as_ref().and_then(|name| Path::new(name).file_stem()?.to_str());
        let variable = stem.and_then(|stem| dataset.schema.variables.index_of_stem(stem));
        let chosen = variable.map(|index| [dataset.schema.variables[index].name.clone()]);
        warn(&dataset, chosen.as_ref().map(|names| &names[..]));
        ensure!(
            dataset.schema.file.is_some() || top.file.is_some(),
            Damaged,
            "no file can be read"
        );
    }
    let bar = progress_bar(0, "{bytes} of {total_bytes} so far");
    let code = Cell::new(ExitCode::SUCCESS);
    let tell = |event: ExportEvent| match event {
        ExportEvent::ToCopy(bytes) => bar.inc_length(bytes),
        ExportEvent::Copied(bytes) => bar.inc(bytes),
        ExportEvent::Problem { from, cause } => {
            bar.suspend(|| complain(&format!("{}: {cause}", from.display())));
            code.set(ExitCode::FAILURE);
        }
    };

    let replace = |path: &Path, mode| NewFile::create(path, mode, IfTaken::Replace);
    let is_in_store = view
        .is_some_and(|view| matches!(view.format, Some(Format::Zarr(_))) && view.array.is_none());
    if !is_in_store || top.file.is_some() {
        let create =
            |path: &Path, mode| interruption.begin(|| replace(path, mode), NewFile::temporary_path);
        export::export(top, from, &arguments.directory, &create, &tell)?;
        return Ok(code.get());
    }
    let if_taken = if arguments.force { IfTaken::Replace } else { IfTaken::Refuse };
    let create = || NewStore::create(&arguments.directory, if_taken);
    let store = interruption.begin(create, NewStore::temporary_path)?;
    export::export(top, from, &store.staging_path(), &replace, &tell)?;
    ensure!(
        code.get() == ExitCode::SUCCESS,
        Damaged,
        "{} was not written",
        arguments.directory.display()
    );
    store.finish().map(|()| ExitCode::SUCCESS)
}
