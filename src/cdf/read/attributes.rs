//! Reads the ADRs and their entries, and tells each variable which are its own.

use smallvec::SmallVec;

use super::list::{check_count, tolerate, walk};
use super::reader::RecordReader;
use super::variables::data_type;
use crate::base::text::decode;
use crate::base::{Context, Result, ensure, limits};
use crate::cdf::header::{FILL_NAMES, List};
use crate::cdf::record::{Adr, Aedr, Dialect, FileOffset, Type};
use crate::cdf::{Attribute, Entry, FormatVersion, Header, Owner, Value, Variable};

/// Picks by their names the attributes whose entries are read. Those of FILLVAL always are.
pub type Wanted = fn(&[u8]) -> bool;

/// Gives a header its attributes, in place of any that it has.
pub fn read(reader: &mut RecordReader, header: &mut Header, wanted: Wanted) -> Result<()> {
    let (list, version) = (header.attribute_list, header.version);
    let known_damage = header.damage.len();
    header.attributes = Vec::with_capacity(list.likely_length());
    let mut parser = Parser { reader, header, entry_count: 0 };
    let walked = walk(list, version, |at| parser.read_attribute(at, wanted));
    tolerate(walked.about("attributes"), &mut header.damage)?;
    header.attributes_lost = header.damage.len() > known_damage;
    link(&header.attributes, &mut header.variables);
    Ok(())
}

struct Parser<'a, 'b> {
    reader: &'a mut RecordReader<'b>,
    header: &'a mut Header,
    /// Of all attributes so far.
    entry_count: usize,
}

impl Parser<'_, '_> {
    /// Returns the next link.
    fn read_attribute(&mut self, at: FileOffset, wanted: Wanted) -> Result<FileOffset> {
        let (mut attribute, next, [gr_entries, z_entries]) = self.read_adr(at)?;
        let name = attribute.bare_name();
        if !wanted(name) && !FILL_NAMES.iter().any(|fill| fill.as_bytes() == name) {
            self.header.attributes.push(attribute);
            return Ok(next);
        }
        attribute.entries.reserve_exact(gr_entries.likely_length() + z_entries.likely_length());
        for (list, ty) in [(gr_entries, Type::GrAedr), (z_entries, Type::ZAedr)] {
            let version = self.header.version;
            let walked = walk(list, version, |at| self.add_entry(&mut attribute, at, ty));
            let name = attribute.bare_name();
            let walked =
                walked.map_err(|error| error.about(format!("entries of {}", decode(name))));
            tolerate(walked, &mut self.header.damage)?;
        }
        // A broken list must not keep the room that its count asked for.
        attribute.entries.shrink_to_fit();
        self.header.attributes.push(attribute);
        Ok(next)
    }

    /// The attribute without its entries, the next link, and its two lists of entries.
    fn read_adr(&mut self, at: FileOffset) -> Result<(Attribute, FileOffset, [List; 2])> {
        let has_z = self.header.version >= FormatVersion::Z_VARIABLES;
        self.reader.record(at, Type::Adr, |extent, from| {
            let adr: Adr = from.read();
            let is_global = matches!(adr.scope, Adr::GLOBAL_SCOPE | Adr::ASSUMED_GLOBAL_SCOPE);
            let is_of_variables =
                matches!(adr.scope, Adr::VARIABLE_SCOPE | Adr::ASSUMED_VARIABLE_SCOPE);
            let is_known = is_global || is_of_variables;
            ensure!(is_known, Damaged, "the ADR at {at} has scope {}", adr.scope);
            let name = adr.name.text().to_vec();
            let attribute =
                Attribute { extent: Some(extent), name, is_global, entries: Vec::new() };
            let gr_entries = List { head: adr.gr_head, count: adr.gr_entries };
            let z_entries = List { head: adr.z_head, count: if has_z { adr.z_entries } else { 0 } };
            Ok((attribute, adr.next, [gr_entries, z_entries]))
        })
    }

    /// Returns the next link.
    fn add_entry(
        &mut self,
        attribute: &mut Attribute,
        at: FileOffset,
        ty: Type,
    ) -> Result<FileOffset> {
        let (entry, next) = self.read_aedr(at, ty)?;
        self.entry_count += 1;
        if attribute.is_global {
            // A gap between global entries shows as a null, so it counts too.
            let before = attribute.entries.last().map_or(0, |last| last.owner.number);
            self.entry_count += entry.owner.number.saturating_sub(before) as usize;
        }
        check_count(self.entry_count as i64, limits::ATTRIBUTE_ENTRIES, "attribute entries")?;
        attribute.entries.push(entry);
        Ok(next)
    }

    fn read_aedr(&mut self, at: FileOffset, record_type: Type) -> Result<(Entry, FileOffset)> {
        let Header { encoding, dialect, .. } = *self.header;
        self.reader.record(at, record_type, |extent, from| {
            let aedr: Aedr = from.read();
            let is_possible = aedr.number >= 0 && aedr.elements >= 0;
            ensure!(is_possible, Damaged, "the AEDR at {at} has a negative count");
            let ty = data_type(aedr.data_type)?;
            let mut bytes = SmallVec::from_slice(from.bytes(aedr.elements as usize * ty.size()));
            encoding.form(ty).decode_values(&mut bytes);
            let strings = if ty.is_text() && dialect == Dialect::V3 { aedr.strings } else { 0 };
            let owner = Owner { is_z: record_type == Type::ZAedr, number: aedr.number as u32 };
            let entry = Entry { extent: Some(extent), owner, value: Value { ty, bytes, strings } };
            Ok((entry, aedr.next))
        })
    }
}

/// Of several entries of one attribute for one variable, the first counts.
fn link(attributes: &[Attribute], variables: &mut [Variable]) {
    let of_variables = || (0..).zip(attributes).filter(|(_, attribute)| !attribute.is_global);
    let entry_count: usize = of_variables().map(|(_, attribute)| attribute.entries.len()).sum();
    let usual_count = entry_count.div_ceil(variables.len().max(1));
    for variable in &mut *variables {
        variable.entries = SmallVec::with_capacity(usual_count);
    }
    let r_count = variables.partition_point(|variable| !variable.owner.is_z);
    for (attribute_number, attribute) in of_variables() {
        for (entry_number, entry) in (0..).zip(&attribute.entries) {
            let Some(found) = find(variables, r_count, entry.owner) else { continue };
            let entries = &mut variables[found].entries;
            if entries.last().is_none_or(|&(last, _)| last != attribute_number) {
                entries.push((attribute_number, entry_number));
            }
        }
    }
}

/// In a sound file, a variable lies where its number says.
fn find(variables: &[Variable], r_count: usize, owner: Owner) -> Option<usize> {
    let expected = owner.number as usize + if owner.is_z { r_count } else { 0 };
    if variables.get(expected).is_some_and(|variable| variable.owner == owner) {
        return Some(expected);
    }
    variables.binary_search_by_key(&owner, |variable| variable.owner).ok()
}
