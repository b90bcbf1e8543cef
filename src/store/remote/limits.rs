//! What a server may cost us. docs/remote.md states these.
//!
//! Any reply may be endless, so all that a server can make us store, follow or await has a bound.

use std::time::Duration;

/// The most that `--connections` takes.
pub const MAX_CONNECTIONS: usize = 64;
pub const MAX_REDIRECTS: usize = 10;
/// One page of an index or of a bucket's keys.
pub const MAX_PAGE_BYTES: u64 = 64 << 20;
pub const PAGE_TIMEOUT: Duration = Duration::from_secs(45);
pub const MAX_PAGES: usize = 2000;
pub const MAX_NAMES: usize = 1_000_000;
/// The kernel's limit.
pub const MAX_NAME_BYTES: usize = 255;
/// Directories below the source.
pub const MAX_DEPTH: usize = 32;
/// A file that has to be downloaded whole.
pub const MAX_DOWNLOAD_BYTES: u64 = 16 << 30;
/// The replies that one block may come in.
pub const MAX_PARTS: usize = 1024;
pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a server may take to begin its reply, and then to send each [`MIN_READ_BYTES`].
pub const READ_TIMEOUT: Duration = Duration::from_secs(15);
pub const MIN_READ_BYTES: u64 = 16 << 10;
