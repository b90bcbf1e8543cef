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
use std::ffi::OsString;

/// How the command was started.
pub struct Invocation {
    /// The command line that starts it again, if that is more than this program.
    pub launcher: Vec<OsString>,
    /// With its own name first.
    pub arguments: Vec<OsString>,
}

pub fn main() -> ExitCode {
    run_and_report(&Invocation { launcher: Vec::new(), arguments: std::env::args_os().collect() })
}

/// Runs the command inside another program, and returns its exit status.
pub fn run_as(invocation: Invocation) -> u8 {
    let code = run_and_report(&invocation);
    (0..u8::MAX).find(|&number| ExitCode::from(number) == code).unwrap_or(u8::MAX)
}

fn run_and_report(invocation: &Invocation) -> ExitCode {
    let command = args::parse(invocation);
    logging::start();
    match leap::load_from_environment().and_then(|()| run(command, invocation)) {
        Ok(code) => code,
        Err(error) => {
            complain(&error);
            ExitCode::FAILURE
        }
    }
}

fn run(command: Command, _invocation: &Invocation) -> Result<ExitCode> {
    match command {
        Command::Check(arguments) => check::check(&arguments),
        Command::Info(arguments) => info::info(&arguments),
        Command::Convert(arguments) => convert::convert(&arguments),
        Command::Export(arguments) => export::export(&arguments),
        Command::Generate { what } => generate::generate(what),
        #[cfg(feature = "mount")]
        Command::Mount(arguments)
            if !arguments.foreground && !arguments.detached && !arguments.fake =>
        {
            mounting::daemon::start(_invocation)
        }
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
