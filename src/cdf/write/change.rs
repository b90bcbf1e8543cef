//! What a save is to change, checked against what the file's version can hold.

use std::ops::Range;

use rangemap::RangeSet;

use crate::base::text::{decode, trim_end};
use crate::base::{Error, Kind, Result, ensure, limits};
use crate::cdf::record::Cdr;
use crate::cdf::{
    Attribute, Compression, DataType, Entry, FormatVersion, Header, Owner, Value, Variable,
};
use crate::time::leap;

/// Gives any records of the variable as they are to be: little endian and row major.
pub type RecordSource<'a> = Box<dyn Fn(Range<u64>) -> Result<Vec<u8>> + Sync + 'a>;

pub struct NewValues<'a> {
    pub records: u64,
    /// The records that may differ from the stored ones. Those past the old end need not be here.
    pub changed: RangeSet<u64>,
    pub source: RecordSource<'a>,
}

pub(crate) struct ValuesChange<'a> {
    pub number: usize,
    /// The variable as it is stored.
    pub old: Variable,
    pub values: NewValues<'a>,
}

pub struct Change<'a> {
    /// The header as it is to be. A record without an extent is written anew.
    pub(crate) header: Header,
    pub(crate) compression: Compression,
    pub(crate) rewrite: Option<ValuesChange<'a>>,
    /// Without an edit there is no save, which could tidy the file and so change its bytes.
    pub(crate) is_edited: bool,
    /// The variable whose values may read differently afterwards.
    pub touched: Option<usize>,
}

fn as_invalid(error: Error) -> Error {
    error.as_kind(Kind::Invalid)
}

impl<'a> Change<'a> {
    /// No change yet, to a file with this header and whole-file compression.
    pub fn of(header: &Header, compression: Compression) -> Self {
        assert!(header.has_attributes, "saving an outline would drop the attributes");
        Self { header: header.clone(), compression, rewrite: None, is_edited: false, touched: None }
    }

    fn needs(&self, version: FormatVersion, what: impl std::fmt::Display) -> Result<()> {
        let FormatVersion(major, minor, _) = version;
        let has = self.header.version;
        ensure!(
            has >= version,
            Invalid,
            "{what} needs CDF {major}.{minor}, and this file is {has}"
        );
        Ok(())
    }

    fn check_type(&self, ty: DataType) -> Result<()> {
        match ty {
            DataType::Int8 | DataType::Tt2000 => self.needs(FormatVersion::INT8, ty.name()),
            DataType::Epoch16 => self.needs(FormatVersion::EPOCH16, ty.name()),
            _ => Ok(()),
        }
    }

    fn check_name(&self, name: &[u8]) -> Result<()> {
        let (text, max) = (decode(name), self.header.dialect.name_bytes());
        ensure!((1..=max).contains(&name.len()), Invalid, "a name takes 1 to {max} bytes here");
        // NASA's library refuses the whole file for one such name.
        let printable = name.iter().all(|byte| (b' '..=b'~').contains(byte));
        ensure!(printable, Invalid, "a new name must be printable ASCII, which {text:?} is not");
        ensure!(trim_end(name, b' ') == name, Invalid, "the name {text:?} has a trailing blank");
        Ok(())
    }

    pub fn check_variable_name(&self, name: &[u8]) -> Result<()> {
        self.check_name(name)?;
        let is_taken = self.header.number_of(name).is_some();
        ensure!(!is_taken, Exists, "there is a variable {} already", decode(name));
        Ok(())
    }

    /// Whenever NASA's library writes something of type TT2000, it records the last leap second
    /// that it knows. It leaves a later date alone, and so it does 0.
    fn note_written_type(&mut self, ty: DataType) {
        let date = &mut self.header.leap_date;
        if ty == DataType::Tt2000 && *date != 0 {
            *date = leap::table().last_date.max(*date);
        }
    }

    /// Gives a variable new values, or only new compression. One variable a save.
    pub fn set_values(
        &mut self,
        number: usize,
        compression: Compression,
        values: NewValues<'a>,
    ) -> Result<()> {
        let old = self.header.variables[number].clone();
        old.check_size(values.records).map_err(as_invalid)?;
        let fits = old.record_varying || values.records <= 1;
        ensure!(fits, Invalid, "{} does not vary by record, so it holds only one", old.label());
        if compression != old.compression {
            self.needs(FormatVersion::COMPRESSION, "compression")?;
            let variable = &mut self.header.variables[number];
            variable.compression = compression;
            variable.cpr = None;
            variable.blocking_factor = 0;
        }
        if !values.changed.is_empty() || values.records > old.stored_records {
            self.note_written_type(old.ty);
        }
        self.header.variables[number].stored_records = values.records;
        if !old.owner.is_z && values.records != old.stored_records {
            self.count_r_records();
        }
        self.is_edited = true;
        self.touched = Some(number);
        self.rewrite = Some(ValuesChange { number, old, values });
        Ok(())
    }

    fn count_r_records(&mut self) {
        let r_variables = self.header.variables.iter().filter(|variable| !variable.owner.is_z);
        self.header.r_records = r_variables.map(|v| v.stored_records).max().unwrap_or(0);
    }

    /// Adds a zVariable, and returns its index among the variables.
    pub fn add_variable(&mut self, mut variable: Variable) -> Result<usize> {
        self.needs(FormatVersion::Z_VARIABLES, "a new variable")?;
        self.check_type(variable.ty)?;
        self.check_variable_name(&variable.name)?;
        variable.check_size(0).map_err(as_invalid)?;
        let (variables, max) = (&self.header.variables, limits::VARIABLES);
        ensure!(variables.len() < max, Invalid, "a file holds at most {max} variables");
        let number = variables.iter().filter(|other| other.owner.is_z).count() as u32;
        variable.owner = Owner { is_z: true, number };
        variable.pad = self.header.default_pad(&variable).into();
        // Entries that belonged to no variable must not become this one's.
        for attribute in self.header.attributes.iter_mut().filter(|a| !a.is_global) {
            attribute.entries.retain(|entry| entry.owner != variable.owner);
        }
        self.note_written_type(variable.ty);
        self.header.variables.push(variable);
        self.is_edited = true;
        Ok(self.header.variables.len() - 1)
    }

    /// Removes a variable and its entries. Those after it move up.
    pub fn remove_variable(&mut self, number: usize) {
        self.is_edited = true;
        let gone = self.header.variables.remove(number).owner;
        let renumber = |owner: &mut Owner| {
            if owner.is_z == gone.is_z && owner.number > gone.number {
                owner.number -= 1;
            }
        };
        self.header.variables.iter_mut().for_each(|variable| renumber(&mut variable.owner));
        for attribute in self.header.attributes.iter_mut().filter(|a| !a.is_global) {
            attribute.entries.retain(|entry| entry.owner != gone);
            attribute.entries.iter_mut().for_each(|entry| renumber(&mut entry.owner));
        }
        if !gone.is_z {
            self.count_r_records();
        }
    }

    /// The index of the attribute with this name, which is added if there is none.
    pub fn attribute(&mut self, name: &str, is_global: bool) -> Result<usize> {
        let attributes = &self.header.attributes;
        let known = attributes.iter().position(|known| decode(known.bare_name()) == name);
        if let Some(number) = known {
            if attributes[number].is_global == is_global {
                return Ok(number);
            }
            // One that no variable uses shows in no JSON file, so nobody could delete it.
            let is_unused = is_global && attributes[number].entries.is_empty();
            let other = if is_global { "variables" } else { "the whole file" };
            ensure!(is_unused, Invalid, "{name} is already an attribute of {other}");
        }
        self.check_name(name.as_bytes())?;
        let (number, max) = (known.unwrap_or(attributes.len()), limits::ATTRIBUTES);
        ensure!(number < max, Invalid, "a file holds at most {max} attributes");
        let new = Attribute { extent: None, name: name.into(), is_global, entries: Vec::new() };
        match self.header.attributes.get_mut(number) {
            Some(unused) => *unused = new,
            None => self.header.attributes.push(new),
        }
        self.is_edited = true;
        Ok(number)
    }

    /// Attributes after this one move up.
    pub fn remove_attribute(&mut self, attribute: usize) {
        self.header.attributes.remove(attribute);
        self.is_edited = true;
    }

    /// Sets or removes an entry.
    pub fn set_entry(
        &mut self,
        attribute: usize,
        owner: Owner,
        value: Option<Value>,
    ) -> Result<()> {
        if let Some(value) = &value {
            self.check_type(value.ty)?;
            if value.strings > 1 {
                self.needs(FormatVersion::STRING_LISTS, "a list of strings")?;
            }
            self.header.encoding.form(value.ty).encode(value.bytes.to_vec())?;
            self.note_written_type(value.ty);
        }
        self.is_edited = true;
        let entries = &mut self.header.attributes[attribute].entries;
        let old = entries.iter().position(|entry| entry.owner == owner);
        let at = old.unwrap_or_else(|| entries.partition_point(|entry| entry.owner < owner));
        entries.retain(|entry| entry.owner != owner);
        if let Some(value) = value {
            entries.insert(at, Entry { extent: None, owner, value });
        }
        Ok(())
    }

    pub fn set_file_compression(&mut self, compression: Compression) -> Result<()> {
        if compression != self.compression {
            self.needs(FormatVersion::COMPRESSION, "compression")?;
            self.compression = compression;
            self.is_edited = true;
        }
        Ok(())
    }

    pub fn set_checksum(&mut self, md5: bool) -> Result<()> {
        if md5 != self.header.md5 {
            self.needs(FormatVersion::CHECKSUM, "a checksum")?;
            self.header.flags &= !Cdr::CHECKSUM;
            if md5 {
                self.header.flags |= Cdr::MD5;
            }
            self.header.md5 = md5;
            self.is_edited = true;
        }
        Ok(())
    }
}
