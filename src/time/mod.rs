//! CDF's three time types, to and from nanoseconds since 1970 (UTC, without leap seconds).
//!
//! Conversions are exact and round down. Values are little-endian bytes at any alignment.

mod epoch;
pub mod iso;
pub mod leap;
mod stored;
#[cfg(test)]
mod tests;
mod text;
mod tt2000;
mod units;

pub use epoch::real_to_unix;
pub use stored::TimeType;
pub use units::{DAY, NAT, SECOND};
