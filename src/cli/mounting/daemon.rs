//! Going to the background: `mount` starts itself anew, and waits to hear that the mount answers.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode, Stdio};

use nix::unistd;

use crate::base::{Context, Result};
use crate::cli::{Invocation, args, logging};

const READY: &[u8] = b"ready";

/// The daemon shares our standard error until it is ready, so it reports its own failures.
pub fn start(invocation: &Invocation) -> Result<ExitCode> {
    let mut arguments = args::normalised(invocation);
    arguments.insert(1, "--detached".into());
    let mut command;
    if let [interpreter, script @ ..] = &invocation.launcher[..] {
        command = Command::new(interpreter);
        command.args(script);
    } else {
        command = Command::new(std::env::current_exe()?);
        command.arg0("cdffs");
    }
    command.args(arguments).stdin(Stdio::null()).stdout(Stdio::piped());
    let mut daemon = command.spawn().about("cannot start the daemon")?;
    let mut word = [0; READY.len()];
    if daemon.stdout.take().expect("it is piped").read_exact(&mut word).is_ok() {
        return Ok(ExitCode::SUCCESS);
    }
    let status = daemon.wait()?;
    if status.code().is_none() {
        crate::cli::output::complain(&format!("the daemon ended before it was ready: {status}"));
    }
    Ok(ExitCode::FAILURE)
}

/// Lets go of the descriptors that the caller passed down, which would otherwise keep its pipes
/// and locks open. Call it before anything is opened.
pub fn close_inherited_descriptors() {
    let entries = std::fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    let open: Vec<i32> =
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    open.into_iter()
        .filter(|descriptor| *descriptor > 2)
        .for_each(|descriptor| _ = unistd::close(descriptor));
}

/// Leaves the terminal's session, and tells whoever started us that the mount answers.
pub fn report_ready() -> Result<()> {
    // Not earlier: autofs lets only its own process group touch a mount point that it is mounting.
    let _ = unistd::setsid();
    let null = File::options().write(true).open("/dev/null")?;
    logging::use_syslog();
    unistd::dup2_stderr(&null)?;
    // Whoever started us may have gone, which is no reason to stop.
    let _ = std::io::stdout().write_all(READY).and_then(|()| std::io::stdout().flush());
    Ok(unistd::dup2_stdout(&null)?)
}
