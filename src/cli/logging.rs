//! One line for each event: on standard error, or from the background, to syslog.

use std::io::Write;
use std::os::unix::net::UnixDatagram;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use log::{Level, LevelFilter, Log, Metadata, Record};

use crate::base::text::one_line;

static TO_SYSLOG: AtomicBool = AtomicBool::new(false);

struct Logger;

/// Only a daemon logs what is merely of interest.
pub fn start(is_daemon: bool) {
    if log::set_logger(&Logger).is_ok() {
        log::set_max_level(if is_daemon { LevelFilter::Info } else { LevelFilter::Warn });
    }
    std::panic::set_hook(Box::new(|panic| log::error!("{panic}")));
}

pub fn use_syslog() {
    TO_SYSLOG.store(true, Relaxed);
}

impl Log for Logger {
    /// fuser warns of every call that a file system leaves out, as this one does on purpose.
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.target().starts_with("cdffs") || metadata.level() == Level::Error
    }

    fn log(&self, record: &Record) {
        if !self.enabled(record.metadata()) {
            return;
        }
        let line = one_line(&record.args().to_string());
        let severity = match record.level() {
            Level::Error => 3,
            Level::Warn => 4,
            _ => 6,
        };
        // There is nowhere to report that logging failed.
        let _ = if TO_SYSLOG.load(Relaxed) {
            let message = format!("<{}>cdffs[{}]: {line}", 3 * 8 + severity, std::process::id());
            let socket = UnixDatagram::unbound()
                .and_then(|socket| socket.set_nonblocking(true).map(|()| socket));
            socket.and_then(|socket| socket.send_to(message.as_bytes(), "/dev/log")).map(drop)
        } else {
            std::io::stderr().write_all(format!("cdffs: {line}\n").as_bytes())
        };
    }

    fn flush(&self) {}
}
