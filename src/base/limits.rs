//! The limits that docs/running.md states. Each lies far above what missions produce, and is
//! checked before it sizes an allocation or steers a loop.

pub const VARIABLES: usize = 100_000;
pub const ATTRIBUTES: usize = 100_000;
/// Entries of all attributes together, counting the gaps between global ones.
pub const ATTRIBUTE_ENTRIES: usize = 2_000_000;
/// All descriptor records of a file together, and so also a JSON file that is written back.
pub const HEADER_BYTES: u64 = 256 << 20;
/// The format's own limit.
pub const DIMENSIONS: usize = 10;
/// The format's own limit.
pub const RECORDS: u64 = i32::MAX as u64;
/// A tiny sparse file can claim any number, and a range would search them all.
pub const SPARSE_AXIS_RECORDS: u64 = 1 << 26;
pub const RECORD_BYTES: u64 = 2 << 30;
pub const STRING_BYTES: u64 = 1 << 20;
pub const VARIABLE_BYTES: u64 = 8 << 40;
pub const INDEX_DEPTH: usize = 32;
pub const INDEX_ENTRIES: usize = 1 << 24;
pub const INFLATED_BLOCK_BYTES: u64 = 4 << 30;
pub const INFLATED_FILE_BYTES: u64 = 16 << 30;
pub const SCRATCH_FILES: usize = 1024;
pub const CSV_COLUMNS: u64 = 1 << 20;
pub const CSV_LINE_BYTES: u64 = 32 << 20;
pub const PLOT_COMPONENTS: u64 = 1 << 20;
pub const GRID_COMPONENTS: u64 = 1 << 20;
/// `@linear` holds 80 records around each time.
pub const LINEAR_COMPONENTS: u64 = 1 << 16;
