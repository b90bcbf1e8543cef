//! Looks for the damage that shows only when every record of a file is accounted for.

use super::index::whole_index;
use super::reader::Reader;
use super::windows::Pattern;
use crate::base::bytes::cut_short;
use crate::base::{Extent, ReadAt, Result};
use crate::cdf::{Header, check_disjoint};

impl Header {
    /// Reads every index, and returns what is wrong besides [`Self::damage`]. The header must have
    /// its attributes. The other files of a multi-file CDF are not looked at.
    pub fn survey(&self, bytes: &dyn ReadAt) -> Result<Vec<String>> {
        assert!(self.has_attributes, "an outline does not know all records");
        let found = survey(self, &mut Reader::new(bytes, self.dialect, Pattern::ONE_PASS));
        bytes.confirm().and(found)
    }
}

fn survey(header: &Header, reader: &mut Reader) -> Result<Vec<String>> {
    let mut problems = Vec::new();
    let mut places = descriptor_places(header);
    let indexed = if header.multi_file { &[] } else { header.variables.as_slice() };
    for variable in indexed {
        match whole_index(reader, header, variable) {
            Ok(index) => {
                places.extend(index.blocks.iter().map(|block| block.place));
                places.extend(index.own_places());
            }
            Err(error) if error.is_damage() => problems.push(error.message),
            Err(error) => return Err(error),
        }
    }
    if let Err(overlap) = check_disjoint(&mut places) {
        problems.push(overlap.message);
    }
    let size = reader.file_size();
    if header.damage.is_empty() && places.last().is_some_and(|last| last.end() > size) {
        problems.push(cut_short(size).message);
    }
    Ok(problems)
}

fn descriptor_places(header: &Header) -> Vec<Extent> {
    let mut places: Vec<Extent> = header.cdr.into_iter().chain(header.gdr).collect();
    for attribute in &header.attributes {
        places.extend(attribute.place);
        places.extend(attribute.entries.iter().filter_map(|entry| entry.place));
    }
    for variable in &header.variables {
        places.extend(variable.place.iter().chain(&variable.cpr));
    }
    places
}
