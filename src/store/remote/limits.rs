//! What a server may cost us. docs/remote.md states these.

use std::time::Duration;

/// The most that `--connections` takes.
pub const CONNECTIONS: usize = 64;
pub const REDIRECTS: usize = 10;
/// One page of an index or of a bucket's keys.
pub const PAGE_BYTES: u64 = 64 << 20;
pub const PAGE_TIME: Duration = Duration::from_secs(45);
pub const PAGES: usize = 2000;
pub const NAMES: usize = 1_000_000;
/// The kernel's limit.
pub const NAME_BYTES: usize = 255;
/// Directories below the source.
pub const DEPTH: usize = 32;
/// A file that has to be downloaded whole.
pub const DOWNLOAD_BYTES: u64 = 16 << 30;
/// The replies that one block may come in.
pub const PARTS: usize = 1024;
pub const CONNECT_TIME: Duration = Duration::from_secs(10);
/// How long a server may take to begin its reply, and then to send each [`LEAST_BYTES`].
pub const SILENCE: Duration = Duration::from_secs(15);
pub const LEAST_BYTES: u64 = 16 << 10;
