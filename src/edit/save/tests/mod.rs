//! Saves and recoveries over the store in memory.

mod backup;
mod copies;
mod crash;
mod hosts;
mod process;
