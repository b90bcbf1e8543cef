//! The command line.

mod args;
mod check;
mod convert;
mod export;
mod generate;
mod info;
mod interruption;
mod logging;
#[cfg(feature = "mount")]
mod mounting;
mod omissions;
mod output;
mod progress;
mod remote_flags;
mod source;

use std::process::ExitCode;

use args::Command;
#[cfg(feature = "mount")]
use mounting::{mount, status, variables};
use output::complain;

use crate::base::Result;
use crate::time::leap;

pub fn main() -> ExitCode {
    let command = args::parse();
    logging::start();
    match leap::load_from_environment().and_then(|()| run(command)) {
        Ok(code) => code,
        Err(error) => {
            complain(&error);
            ExitCode::FAILURE
        }
    }
}

fn run(command: Command) -> Result<ExitCode> {
    match command {
        Command::Check(arguments) => check::check(&arguments),
        Command::Info(arguments) => info::info(&arguments),
        Command::Convert(arguments) => convert::convert(&arguments),
        Command::Export(arguments) => export::export(&arguments),
        Command::Generate { what } => generate::generate(what),
        #[cfg(feature = "mount")]
        Command::Mount(arguments) => mount::mount(arguments),
        #[cfg(feature = "mount")]
        Command::Unmount { mountpoint } => status::unmount(&mountpoint),
        #[cfg(feature = "mount")]
        Command::Status { path, json } => status::show(&path, json),
        #[cfg(feature = "mount")]
        Command::Rm { cdf, variables, force } => {
            use variables::IfPointedTo::{Delete, Refuse};
            variables::remove(&cdf, &variables, if force { Delete } else { Refuse })
        }
        #[cfg(feature = "mount")]
        Command::Mv { cdf, old, new } => variables::rename(&cdf, &old, &new),
    }
}
