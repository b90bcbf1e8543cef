//! `cdffs convert`.

use std::io::{ErrorKind, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use clap::{Args, ValueHint};
use indicatif::{ProgressBar, ProgressDrawTarget};

use super::interruption::Interruption;
use super::omissions::warn;
use super::output::complain;
use super::progress::{progress_bar, while_fetching};
use super::source::{ChecksumFlags, Checksums, Source, SourceFlags};
use crate::base::{Context, Result, ensure, error};
use crate::commands::convert::{CsvTable, NewCdf};
use crate::commands::export::mode_of;
use crate::commands::new_file::{IfTaken, NewFile};
use crate::dataset::Dataset;
use crate::store::directory_of;

#[derive(Args)]
pub struct Convert {
    /// A CDF or a merge, and then any views; it may be a URL or a path in a mount
    #[arg(value_name = "SOURCE/PATH")]
    source: PathBuf,
    /// A name that ends in .cdf or .csv, or - for CSV on standard output
    #[arg(value_hint = ValueHint::FilePath)]
    out: PathBuf,
    /// Only these variables; a CDF also gets those that they point to
    #[arg(long, value_name = "A,B")]
    vars: Vec<String>,
    /// Replace OUT if it exists
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    checksums: ChecksumFlags,
    #[command(flatten)]
    flags: SourceFlags,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Output {
    Cdf,
    Csv,
    Printed,
}

impl Output {
    fn of(out: &Path) -> Result<Self> {
        let suffix = out.extension().unwrap_or_default().to_ascii_lowercase();
        match suffix.to_str() {
            _ if out == Path::new("-") => Ok(Self::Printed),
            Some("cdf") => Ok(Self::Cdf),
            Some("csv") => Ok(Self::Csv),
            _ => Err(error!(Invalid, "{}: OUT must end in .cdf or .csv, or be -", out.display())),
        }
    }
}

impl Convert {
    /// A copy of a whole CDF keeps its checksum, and reads all of the file anyway.
    fn checksums(&self, output: Output) -> Checksums {
        let is_view = self.source.iter().any(|name| name.as_encoded_bytes().starts_with(b"@"));
        let is_whole_copy = output == Output::Cdf && self.vars.is_empty() && !is_view;
        match self.checksums.checksums() {
            Checksums::VerifyLocal if is_whole_copy => Checksums::Verify,
            asked => asked,
        }
    }

    fn create(&self, source: &Source, interruption: &Interruption) -> Result<NewFile> {
        let if_taken = if self.force { IfTaken::Replace } else { IfTaken::Refuse };
        let directory = &source.target.directory;
        let mode = mode_of(directory, &directory.source.stat);
        let create = || NewFile::create(&self.out, mode, if_taken);
        interruption.begin(create, NewFile::temporary_path)
    }
}

pub fn convert(arguments: &Convert) -> Result<ExitCode> {
    let output = Output::of(&arguments.out)?;
    let (interruption, checksums) = (Interruption::catch()?, arguments.checksums(output));
    let source = while_fetching(|| Source::open(&arguments.source, &arguments.flags, checksums))?;
    let name = &source.name;
    let is_data = source.target.directory.has_dataset();
    ensure!(is_data, Invalid, "{name} is a directory; `cdffs info` lists the merges below it");
    let dataset = while_fetching(|| source.target.dataset()).about(name)?;
    ensure!(dataset.schema.file.is_some(), Damaged, "{name}: {}", dataset.schema.errors.join("; "));
    let what = format!("{name} to {}", arguments.out.display());
    let warn = |chosen: &[Arc<str>]| warn(&dataset, (!arguments.vars.is_empty()).then_some(chosen));
    if output == Output::Cdf {
        let stem = arguments.out.file_stem().unwrap_or_default().to_string_lossy();
        let files = file_names(&source, &dataset);
        let mut cdf = NewCdf::of(&dataset, &arguments.vars, &stem, &files).about(name)?;
        warn(&cdf.chosen());
        if !source.is_verified {
            cdf.leave_out_checksum();
        }
        let out = arguments.create(&source, &interruption)?;
        write_cdf(cdf, &out).about(what)?;
        return out.finish().map(|()| ExitCode::SUCCESS);
    }
    let table = CsvTable::of(&dataset, &arguments.vars).inspect_err(|_| warn(&[])).about(name)?;
    warn(&table.chosen);
    let bar = progress_bar(table.rows, "{human_pos} of {human_len} rows");
    if output == Output::Printed {
        return print_table(&table, &bar).about(name).map(|()| ExitCode::SUCCESS);
    }
    let out = arguments.create(&source, &interruption)?;
    let write = |text: &[u8], rows| {
        bar.inc(rows);
        Ok(out.file().write_all(text)?)
    };
    table.write(write).about(what)?;
    out.finish().map(|()| ExitCode::SUCCESS)
}

/// The names of the CDFs that give a dataset records.
fn file_names(source: &Source, dataset: &Dataset) -> Vec<String> {
    let name_of = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into();
    let Some(sources) = &dataset.schema.sources else {
        return vec![name_of(&source.target.directory.source.path)];
    };
    let has_records = sources.iter().any(|source| source.records > 0);
    let giving = sources.iter().filter(|source| source.records > 0 || !has_records);
    giving.map(|source| name_of(source.file.as_ref())).collect()
}

/// A reader that has gone, as `head` does, ends the work and is no error.
fn print_table(table: &CsvTable, bar: &ProgressBar) -> Result<()> {
    let mut out = std::io::stdout();
    if out.is_terminal() {
        bar.set_draw_target(ProgressDrawTarget::hidden());
    }
    let mut reader_has_gone = false;
    let written = table.write(|text, rows| {
        bar.inc(rows);
        let written = out.write_all(text);
        reader_has_gone =
            written.as_ref().is_err_and(|error| error.kind() == ErrorKind::BrokenPipe);
        written.about("standard output")
    });
    if reader_has_gone { Ok(()) } else { written }
}

fn write_cdf(cdf: NewCdf, out: &NewFile) -> Result<()> {
    for warning in &cdf.warnings {
        complain(&format!("warning: {warning}"));
    }
    let bar = progress_bar(cdf.size(), "{bytes} of {total_bytes}");
    let scratch = || Ok(tempfile::tempfile_in(directory_of(out.temporary_path()))?);
    cdf.write(out.file(), scratch, &|bytes| bar.inc(bytes))
}
