//! What the commands print.

use std::io::Write;

use crate::base::text::one_line;
use crate::base::{Context, Result};

pub fn complain(problem: &dyn std::fmt::Display) {
    let _ = writeln!(std::io::stderr(), "cdffs: {}", one_line(&problem.to_string()));
}

/// Writes to standard output. A reader that has gone, as `head` does, is no error.
pub fn print(text: &[u8]) -> Result<()> {
    match std::io::stdout().write_all(text) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
            Err(error).about("standard output")
        }
        _ => Ok(()),
    }
}
