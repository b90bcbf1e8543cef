//! Reads a [`Header`] from the descriptor records. No value and no index is touched.

use super::attributes::{self, Wanted};
use super::list::check_count;
use super::reader::RecordReader;
use super::variables::{self, VariableLists, read_sizes};
use super::windows::WindowSizes;
use crate::base::{Extent, ReadAt, Result, ensure, error, limits};
use crate::cdf::header::List;
use crate::cdf::record::{Cdr, Dialect, FieldReader, FileOffset, Gdr, Type};
use crate::cdf::{Encoding, FormatVersion, Header, Sparse};

impl Header {
    /// Reads the variables of a CDF that is not compressed as a whole, and leaves the attributes
    /// out unless values or damage depend on them.
    pub fn read_outline(bytes: &dyn ReadAt, dialect: Dialect) -> Result<Self> {
        let header = outline(&mut RecordReader::new(bytes, dialect, WindowSizes::ONE_PASS));
        let header = bytes.confirm().and(header)?;
        let needs_fill = header.variables.iter().any(|variable| variable.sparse != Sparse::None);
        if needs_fill || header.variables.is_empty() || !header.damage.is_empty() {
            return header.with_attributes(bytes);
        }
        Ok(header)
    }

    /// The whole header of the file that this is an outline of.
    pub fn with_attributes(mut self, bytes: &dyn ReadAt) -> Result<Self> {
        if !self.has_attributes {
            self.bytes = self.read_attributes(bytes, |_| true)?;
            self.has_attributes = true;
        }
        match self.damage.first() {
            Some(cause) if self.variables.is_empty() => Err(error!(Damaged, "{cause}")),
            _ => Ok(self),
        }
    }

    /// As [`Self::with_attributes`], but attributes of other names than these and FILLVAL may
    /// lack their entries.
    pub fn with_some_attributes(mut self, bytes: &dyn ReadAt, is_wanted: Wanted) -> Result<Self> {
        if self.has_attributes {
            return Ok(self);
        }
        self.read_attributes(bytes, is_wanted)?;
        if !self.attributes_lost {
            return Ok(self);
        }
        // The outline had no damage, and reading all attributes finds this again.
        Self { damage: Vec::new(), ..self }.with_attributes(bytes)
    }

    /// Goes on from where the outline has stopped. Returns the size of all descriptors read so far.
    fn read_attributes(&mut self, bytes: &dyn ReadAt, is_wanted: Wanted) -> Result<u64> {
        let mut reader = RecordReader::new(bytes, self.dialect, WindowSizes::MANY_PASSES);
        reader.total = self.bytes;
        let read = attributes::read(&mut reader, self, is_wanted);
        bytes.confirm().and(read).map(|()| reader.total)
    }
}

fn outline(reader: &mut RecordReader) -> Result<Header> {
    let dialect = reader.dialect;
    let (mut header, gdr_at) = reader.record(FileOffset::FIRST, Type::Cdr, |extent, from| {
        let cdr: Cdr = from.read();
        Ok((from_cdr(extent, &cdr, dialect)?, cdr.gdr))
    })?;
    let lists =
        reader.record(gdr_at, Type::Gdr, |extent, from| read_gdr(&mut header, extent, from))?;
    let (size, eof) = (reader.file_size(), header.eof);
    if eof > size {
        header.damage.push(format!("cut short at byte {size} of {eof}"));
    }
    let variables = i64::from(lists.r.count) + i64::from(lists.z.count);
    check_count(variables, limits::VARIABLES, "variables")?;
    check_count(header.attribute_list.count.into(), limits::ATTRIBUTES, "attributes")?;
    variables::read(reader, &mut header, &lists)?;
    header.bytes = reader.total;
    Ok(header)
}

fn from_cdr(extent: Extent, cdr: &Cdr, dialect: Dialect) -> Result<Header> {
    let version = FormatVersion(cdr.version, cdr.release, cdr.increment);
    let major = if dialect == Dialect::V3 { 3 } else { 2 };
    let is_known = cdr.version == major && cdr.release >= 0;
    ensure!(is_known, Damaged, "unknown CDF version {version}");
    let encoding = Encoding::from_code(cdr.encoding)
        .ok_or_else(|| error!(Damaged, "unknown encoding {}", cdr.encoding))?;
    let multi_file = cdr.flags & Cdr::SINGLE_FILE == 0;
    // In version 2, NASA's library neither checks a sum nor keeps it up to date.
    let may_have_sum = dialect == Dialect::V3 && !multi_file;
    Ok(Header {
        dialect,
        version,
        encoding,
        column_major: cdr.flags & Cdr::ROW_MAJOR == 0,
        multi_file,
        md5: may_have_sum && cdr.flags & Cdr::MD5 == Cdr::MD5,
        flags: cdr.flags,
        cdr: Some(extent),
        has_attributes: false,
        ..Header::blank()
    })
}

fn read_gdr(header: &mut Header, extent: Extent, from: &mut FieldReader) -> Result<VariableLists> {
    let gdr: Gdr = from.read();
    header.gdr = Some(extent);
    header.r_records = gdr.r_max_rec.count().unwrap_or(0);
    header.leap_date = if header.dialect == Dialect::V3 { gdr.leap_date } else { 0 };
    header.eof = if header.version >= FormatVersion::DEFINED_ENDS { gdr.eof.0 } else { 0 };
    header.attribute_list = List { head: gdr.adr_head, count: gdr.attributes };
    let z_variables =
        if header.version >= FormatVersion::Z_VARIABLES { gdr.z_variables } else { 0 };
    Ok(VariableLists {
        r: List { head: gdr.r_vdr_head, count: gdr.r_variables },
        z: List { head: gdr.z_vdr_head, count: z_variables },
        r_sizes: read_sizes(from, gdr.r_rank)?,
    })
}
