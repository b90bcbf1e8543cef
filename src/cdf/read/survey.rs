//! Looks for the damage that shows only when every record of a file is accounted for.

use super::index::whole_index;
use super::reader::RecordReader;
use super::windows::WindowSizes;
use crate::base::bytes::cut_short;
use crate::base::{Extent, ReadAt, Result};
use crate::cdf::{Header, check_disjoint};

impl Header {
    /// Reads every index, and returns what is wrong besides [`Self::damage`]. The header must have
    /// its attributes. The other files of a multi-file CDF are not looked at.
    pub fn survey(&self, bytes: &dyn ReadAt) -> Result<Vec<String>> {
        assert!(self.has_attributes, "an outline does not know all records");
        let found =
            survey(self, &mut RecordReader::new(bytes, self.dialect, WindowSizes::ONE_PASS));
        bytes.confirm().and(found)
    }
}

fn survey(header: &Header, reader: &mut RecordReader) -> Result<Vec<String>> {
    let mut problems = Vec::new();
    let mut extents = descriptor_extents(header);
    let indexed = if header.multi_file { &[] } else { header.variables.as_slice() };
    for variable in indexed {
        match whole_index(reader, header, variable) {
            Ok(index) => {
                extents.extend(index.blocks.iter().map(|block| block.extent));
                extents.extend(index.own_extents());
            }
            Err(error) if error.is_damage() => problems.push(error.message),
            Err(error) => return Err(error),
        }
    }
    if let Err(overlap) = check_disjoint(&mut extents) {
        problems.push(overlap.message);
    }
    let size = reader.file_size();
    if header.damage.is_empty() && extents.last().is_some_and(|last| last.end() > size) {
        problems.push(cut_short(size).message);
    }
    Ok(problems)
}

fn descriptor_extents(header: &Header) -> Vec<Extent> {
    let mut extents: Vec<Extent> = header.cdr.into_iter().chain(header.gdr).collect();
    for attribute in &header.attributes {
        extents.extend(attribute.extent);
        extents.extend(attribute.entries.iter().filter_map(|entry| entry.extent));
    }
    for variable in &header.variables {
        extents.extend(variable.extent.iter().chain(&variable.cpr));
    }
    extents
}
