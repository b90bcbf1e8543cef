//! `cdffs export`.

use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Args, ValueHint};
use indicatif::ProgressFinish;

use super::interruption::Interruption;
use super::omissions::warn;
use super::output::complain;
use super::progress::{progress_bar, while_fetching};
use super::source::{ChecksumFlags, Source, SourceFlags};
use crate::base::{Result, ensure};
use crate::formats::Format;
use crate::serve::export::{self, Entry, Event};
use crate::serve::new_file::{IfTaken, NewFile, NewStore};

#[derive(Args)]
pub struct Export {
    /// A directory, a CDF or a URL, and then any path of its tree; or a path in a mount
    #[arg(value_name = "SOURCE[/PATH]")]
    source: PathBuf,
    /// Where the files go; made if it is missing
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
    if let Some(view) = while_fetching(|| source.tree.view_at(source.attr.ino))? {
        let stem = Path::new(&source.last_name).file_stem().unwrap_or_default().to_string_lossy();
        let variable = view.schema.variables.place_of_stem(&stem).filter(|_| !source.attr.is_dir);
        let chosen = variable.map(|index| [view.schema.variables[index].name.clone()]);
        warn(&view, chosen.as_ref().map(|names| &names[..]));
        ensure!(view.schema.file.is_some() || !source.attr.is_dir, Damaged, "no file can be read");
    }
    let bar =
        progress_bar(0, "{bytes} of {total_bytes} so far").with_finish(ProgressFinish::AndClear);
    let code = Cell::new(ExitCode::SUCCESS);
    let tell = |event: Event| match event {
        Event::Found(bytes) => bar.inc_length(bytes),
        Event::Copied(bytes) => bar.inc(bytes),
        Event::Problem { from, cause } => {
            bar.suspend(|| complain(&format!("{}: {cause}", from.display())));
            code.set(ExitCode::FAILURE);
        }
    };
    let top = Entry {
        attr: source.attr,
        name: source.last_name.clone(),
        path: source.name.clone().into(),
    };
    let replace = |path: &Path, mode| NewFile::create(path, mode, IfTaken::Replace);
    let format = Format::named(&source.last_name.to_string_lossy());
    if !matches!(format, Some(Format::Zarr(_))) {
        let create =
            |path: &Path, mode| interruption.begin(|| replace(path, mode), NewFile::temporary_path);
        export::export(&source.tree, &top, &arguments.directory, &create, &tell)?;
        return Ok(code.get());
    }
    let if_taken = if arguments.force { IfTaken::Replace } else { IfTaken::Refuse };
    let create = || NewStore::create(&arguments.directory, if_taken);
    let store = interruption.begin(create, NewStore::temporary_path)?;
    export::export(&source.tree, &top, &store.staging_path(), &replace, &tell)?;
    ensure!(
        code.get() == ExitCode::SUCCESS,
        Damaged,
        "{} was not written",
        arguments.directory.display()
    );
    store.finish().map(|()| ExitCode::SUCCESS)
}
