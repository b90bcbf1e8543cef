//! The command line.

mod args;
mod backup;
mod check;
mod convert;
mod daemon;
mod export;
mod files;
mod generate;
mod info;
mod interruption;
mod logging;
mod mount;
mod mount_options;
mod mount_point;
mod omissions;
mod output;
mod progress;
mod remote_flags;
mod source;
mod status;
mod variables;

use std::process::ExitCode;

use args::Command;
use output::complain;
use variables::IfPointedTo;

use crate::base::Result;
use crate::file::save::Proof;
use crate::time::leap;

pub fn main() -> ExitCode {
    let command = args::parse();
    logging::start(&command);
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
        Command::Mount(arguments) => mount::mount(arguments),
        Command::Unmount { mountpoint } => status::unmount(&mountpoint),
        Command::Status { path, json } => status::show(&path, json),
        Command::Check { paths, force, json, remote } => {
            let proof = if force { Proof::UserSaysSo } else { Proof::Required };
            check::check(&remote.locator(), &paths, proof, json)
        }
        Command::Info(arguments) => info::info(&arguments),
        Command::Convert(arguments) => convert::convert(&arguments),
        Command::Export(arguments) => export::export(&arguments),
        Command::Rm { cdf, variables, force } => {
            let if_pointed_to = if force { IfPointedTo::Delete } else { IfPointedTo::Refuse };
            variables::remove(&cdf, &variables, if_pointed_to)
        }
        Command::Mv { cdf, old, new } => variables::rename(&cdf, &old, &new),
        Command::Generate { what } => generate::generate(what),
    }
}
