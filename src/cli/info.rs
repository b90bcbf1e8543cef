//! `cdffs info`.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;

use super::output::print;
use super::progress::while_fetching;
use super::source::{Checksums, Source, SourceFlags};
use crate::base::{Context, Result};

use crate::commands::info::{ArchiveInfo, DatasetInfo};

#[derive(Args)]
pub struct Info {
    /// A directory, a CDF or a URL, and then any views; or a path in a mount
    #[arg(value_name = "SOURCE[/PATH]")]
    source: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    flags: SourceFlags,
}

pub fn info(arguments: &Info) -> Result<ExitCode> {
    let text = while_fetching(|| {
        let source = Source::open(&arguments.source, &arguments.flags, Checksums::Trust)?;
        describe(&source, arguments).about(&source.name)
    })?;
    print(text.as_bytes()).map(|()| ExitCode::SUCCESS)
}

fn describe(source: &Source, arguments: &Info) -> Result<String> {
    let directory = source.target.plain_directory()?;
    if !directory.has_dataset() {
        let info = ArchiveInfo::of(&*directory.catalogue()?, &source.name);
        return Ok(if arguments.json { info.json() } else { info.text() });
    }
    let dataset = directory.dataset()?;
    let info = DatasetInfo::of(&dataset, &source.name)?;
    Ok(if arguments.json { info.json() } else { info.text() })
}
