//! Archives on other hosts: a web server's indexes or an S3 bucket, through a cache on disk.
//!
//! A `RemoteSite` knows how to list a directory and how to request a file: `web` with `html` and
//! `login`, or `s3` with `s3_xml` and `credentials`. All else is common to both. From the top:
//!
//! - `network` turns a URL into a `store`, which keeps listings and versions in a `ttl_cache`.
//! - `file` serves one version's blocks, from the `disk` cache or else through `download`, which
//!   checks that each reply belongs to that version.
//! - `retry` repeats what fails, `throttle` spares the server, and `client` speaks HTTP.
//!
//! Everything blocks, and runs on its caller's thread. Everything but the counters in `traffic`
//! belongs to a `Network` or its stores, so a forked child can leak them and start afresh.
//!
//! A request takes first a `Memo`'s claim on the value that it is for, then a connection, and then
//! the lock on the AWS keys. No other lock is held while it waits for a server.

mod client;
mod credentials;
mod disk;
mod download;
mod entry;
mod fault;
mod file;
mod html;
mod key;
mod limits;
mod listing;
mod login;
mod netrc;
mod network;
mod reply;
mod retry;
mod s3;
mod s3_xml;
mod settings;
mod site;
mod store;
#[cfg(test)]
mod tests;
mod throttle;
pub mod traffic;
mod ttl_cache;
mod version;
mod web;

pub use network::{Network, RemoteUrl};
pub use settings::RemoteSettings;
