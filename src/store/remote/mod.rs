//! Archives on other hosts: a web server's indexes or an S3 bucket, through a cache on disk.
//!
//! A `Site` knows how to list a directory and how to ask for a file. All else is common to both
//! kinds: `store` decides when to ask, `download` and `file` tie every byte to one version,
//! `server` retries, and `client` speaks HTTP. No lock is held during a request, except a `Memo`'s
//! claim on the value that the request is for, which is taken before the connection.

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
mod records;
mod reply;
mod s3;
mod s3_xml;
mod server;
mod settings;
mod site;
mod store;
#[cfg(test)]
mod tests;
mod throttle;
mod traffic;
mod version;
mod web;

pub use network::{Network, Target};
pub use settings::RemoteSettings;
pub use traffic::{Traffic, traffic};
