//! One line for each event: on standard error, or from the background, to syslog.

use std::fmt::Debug;
use std::io::{self, Write};
use std::os::unix::net::UnixDatagram;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use tracing::field::Field;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::prelude::*;

use crate::base::text::one_line;

/// syslog's facility for daemons.
const LOG_DAEMON: u8 = 3 << 3;

static TO_SYSLOG: AtomicBool = AtomicBool::new(false);

pub fn start() {
    // fuser warns of every call that a file system leaves out, as this one does on purpose.
    let wanted = Targets::new()
        .with_target("cdffs", Level::WARN)
        // Only a daemon logs what is merely of interest.
        .with_targets([("cdffs::mount", Level::INFO), ("cdffs::cli::mounting::mount", Level::INFO)])
        .with_default(Level::ERROR);
    tracing_subscriber::registry().with(Lines).with(wanted).init();
    std::panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
}

#[cfg(feature = "mount")]
pub fn use_syslog() {
    TO_SYSLOG.store(true, Relaxed);
}

struct Lines;

impl<S: Subscriber> Layer<S> for Lines {
    fn on_event(&self, event: &Event, _: Context<S>) {
        let mut line = String::new();
        event.record(&mut |field: &Field, value: &dyn Debug| {
            if field.name() == "message" {
                line = one_line(&format!("{value:?}"));
            }
        });
        // There is nowhere to report that logging failed.
        let _ = if TO_SYSLOG.load(Relaxed) {
            send_to_syslog(*event.metadata().level(), &line)
        } else {
            io::stderr().write_all(format!("cdffs: {line}\n").as_bytes())
        };
    }
}

/// Never waits, so that a stuck syslog cannot stall the mount.
fn send_to_syslog(level: Level, line: &str) -> io::Result<()> {
    let severity = match level {
        Level::ERROR => 3,
        Level::WARN => 4,
        _ => 6,
    };
    let message = format!("<{}>cdffs[{}]: {line}", LOG_DAEMON | severity, std::process::id());
    let socket = UnixDatagram::unbound()?;
    socket.set_nonblocking(true)?;
    socket.send_to(message.as_bytes(), "/dev/log").map(drop)
}
