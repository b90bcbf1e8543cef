//! Finds the record at the end of a link, and checks its type and size.

use super::windows::{WindowSizes, Windows};
use crate::base::bytes::cut_short;
use crate::base::{Extent, ReadAt, Result, ensure, error, limits};
use crate::cdf::Compression;
use crate::cdf::record::{Cpr, Dialect, Field, FieldReader, FileOffset, Head, Type};

/// No file is this long, and the sum of two smaller sizes cannot overflow.
const IMPOSSIBLE_SIZE: u64 = 1 << 62;

/// What it gives cannot be trusted before [`ReadAt::confirm`] has passed.
pub struct RecordReader<'a> {
    windows: Windows<'a>,
    pub dialect: Dialect,
    /// The size of the records read so far. Ones that overlap can add up to more than the file.
    pub total: u64,
}

/// A record of any type, of which only the start has been read.
pub struct Start<F> {
    pub extent: Extent,
    ty: i32,
    /// What follows the head, taken for `F` whatever the type.
    pub fields: F,
}

impl<F> Start<F> {
    pub fn is(&self, ty: Type) -> bool {
        self.ty == ty as i32
    }
}

impl<'a> RecordReader<'a> {
    pub fn new(bytes: &'a dyn ReadAt, dialect: Dialect, pattern: WindowSizes) -> Self {
        Self { windows: Windows::new(bytes, pattern), dialect, total: 0 }
    }

    pub fn file_size(&self) -> u64 {
        self.windows.file_size
    }

    /// For blocks, and for hints about what will be read.
    pub fn file(&self) -> &dyn ReadAt {
        self.windows.file
    }

    /// Any bytes of the file.
    #[inline(always)]
    pub fn bytes(&mut self, extent: Extent) -> Result<&[u8]> {
        self.windows.get(extent)
    }

    /// Reads the start of a record that may be too big to read whole, or run past the file's end.
    pub fn start<F: for<'b> Field<'b>>(&mut self, at: FileOffset) -> Result<Start<F>> {
        let (dialect, file_size) = (self.dialect, self.file_size());
        let follows_magic = at >= FileOffset::FIRST;
        ensure!(follows_magic, Damaged, "a link points to byte {}, where no record can be", at.0);
        let available = file_size.saturating_sub(at.0);
        if available < dialect.head() {
            return Err(cut_short(file_size));
        }
        let size = available.min(dialect.head() + F::size(dialect));
        let mut from = FieldReader::new(self.bytes(at.extent(size))?, dialect);
        let head: Head = from.read();
        let is_possible = (dialect.head()..IMPOSSIBLE_SIZE).contains(&head.size);
        ensure!(is_possible, Damaged, "the record at {at} has an impossible size");
        Ok(Start { extent: at.extent(head.size), ty: head.ty, fields: from.read() })
    }

    /// Reads a whole record, and hands its extent and the fields after its head to `parse`.
    pub fn record<T>(
        &mut self,
        at: FileOffset,
        ty: Type,
        parse: impl FnOnce(Extent, &mut FieldReader) -> Result<T>,
    ) -> Result<T> {
        let dialect = self.dialect;
        let extent = self.extent_of(at, ty)?;
        let fields = &self.bytes(extent)?[dialect.head() as usize..];
        let mut from = FieldReader::new(fields, dialect);
        let parsed = parse(extent, &mut from);
        let fits = !from.has_overrun();
        ensure!(fits, Damaged, "the {ty} at {at} is too short for what it describes");
        parsed
    }

    #[inline]
    fn extent_of(&mut self, at: FileOffset, ty: Type) -> Result<Extent> {
        let (dialect, file_size) = (self.dialect, self.file_size());
        let head: Head = FieldReader::new(self.bytes(at.extent(dialect.head()))?, dialect).read();
        let is_there = at >= FileOffset::FIRST && head.ty == ty as i32;
        ensure!(is_there, Damaged, "there is no {ty} at {at}");
        let is_possible = (dialect.head()..IMPOSSIBLE_SIZE).contains(&head.size);
        ensure!(is_possible, Damaged, "the {ty} at {at} has an impossible size");
        if head.size > file_size - at.0 {
            return Err(cut_short(file_size));
        }
        self.total += head.size;
        ensure!(self.total <= file_size, Damaged, "the {ty} at {at} overlaps other records");
        let max = limits::HEADER_BYTES;
        ensure!(self.total <= max, Damaged, "the descriptors pass the limit of {max} bytes");
        Ok(at.extent(head.size))
    }

    /// A CPR's extent, and the compression that it names.
    pub fn cpr(&mut self, at: FileOffset) -> Result<(Extent, Compression)> {
        self.record(at, Type::Cpr, |extent, from| {
            let Cpr { codec, parameters, .. } = from.read();
            let parameter = if parameters > 0 { from.read() } else { 0 };
            let compression = Compression::from_code(codec, parameter)
                .ok_or_else(|| error!(Damaged, "unknown compression {codec}"))?;
            Ok((extent, compression))
        })
    }
}
