//! What a CDF's header says, as a [`Schema`].

use std::sync::Arc;

use foldhash::HashSet;

use super::schema::{
    Description, FileMetadata, GlobalAttribute, Schema, StorageOptions, VariableAttribute,
    Variables,
};
use crate::base::text::decode;
use crate::cdf::{self, Compression, Header, Value};

/// An attribute of a header, under the name that it shows by.
pub struct ShownAttribute<'a> {
    /// Its name, made unique.
    pub key: Arc<str>,
    /// Its index in the header.
    pub index: usize,
    /// A variable's one entry, or a global attribute's entries by number.
    pub entries: Vec<Option<&'a Value>>,
}

impl Schema {
    /// A file's metadata and variables, in the header's order and without their time axes.
    /// `compression` is that of the whole file.
    pub fn of_header(header: &Header, compression: Compression) -> Self {
        let variables = Variables::of_header(header);
        let file = Some(Arc::new(FileMetadata::of_header(header, compression)));
        Self { file, variables, ..Self::default() }
    }
}

impl Variables {
    /// In the header's order, and without their time axes.
    pub fn of_header(header: &Header) -> Self {
        // All variables share them.
        let names = header.attributes.iter().map(|attribute| decode(attribute.bare_name()).into());
        let names: Vec<Arc<str>> = names.collect();
        let are_unique = names.iter().collect::<HashSet<_>>().len() == names.len();
        let mut variables = Self::default();
        for stored in &header.variables {
            let mut taken = HashSet::default();
            let entries = stored.entries.iter().zip(header.attributes_of(stored));
            let attributes = entries.map(|(&(index, _), (_, value))| {
                let name = names[index as usize].clone();
                let name = if are_unique { name } else { unique(name, index as usize, &mut taken) };
                VariableAttribute { name, value: value.clone() }
            });
            let attributes = attributes.collect();
            let description = Description { attributes, ..Description::without_attributes(stored) };
            variables.push(variables.next(
                stored.bare_name(),
                stored.records(),
                description.into(),
            ));
        }
        variables
    }
}

impl FileMetadata {
    pub fn of_header(header: &Header, compression: Compression) -> Self {
        let attributes = global_attributes(header).into_iter().map(|shown| GlobalAttribute {
            name: shown.key,
            entries: shown.entries.into_iter().map(Option::<&Value>::cloned).collect(),
        });
        Self {
            version: header.version,
            encoding: header.encoding.name,
            column_major: header.column_major,
            compression,
            md5: header.md5,
            attributes: attributes.collect(),
        }
    }
}

impl Description {
    pub fn without_attributes(stored: &cdf::Variable) -> Self {
        let storage = StorageOptions {
            compression: stored.compression,
            sparse: stored.sparse,
            pad: stored.pad.to_vec(),
        };
        Self {
            ty: stored.ty,
            elements: stored.elements,
            dims: stored.dims.to_vec(),
            record_varying: stored.record_varying,
            storage,
            attributes: Vec::new(),
        }
    }
}

fn unique(mut name: Arc<str>, index: usize, taken: &mut HashSet<Arc<str>>) -> Arc<str> {
    while !taken.insert(name.clone()) {
        name = format!("{name}@{index}").into();
    }
    name
}

/// `described` is what [`Variables::of_header`] has made of `stored`.
pub fn variable_attributes<'a>(
    stored: &cdf::Variable,
    described: &'a Description,
) -> Vec<ShownAttribute<'a>> {
    let shown = |(&(index, _), attribute): (&(u32, u32), &'a VariableAttribute)| {
        let VariableAttribute { name, value } = attribute;
        ShownAttribute { key: name.clone(), index: index as usize, entries: vec![Some(value)] }
    };
    stored.entries.iter().zip(&described.attributes).map(shown).collect()
}

pub fn global_attributes(header: &Header) -> Vec<ShownAttribute<'_>> {
    let mut taken = HashSet::default();
    let globals = header.attributes.iter().enumerate().filter(|(_, attribute)| attribute.is_global);
    let shown = globals.map(|(index, attribute)| {
        let mut entries = Vec::new();
        for entry in attribute.entries.iter().filter(|entry| !entry.owner.is_z) {
            let number = entry.owner.number as usize;
            entries.resize(entries.len().max(number + 1), None);
            entries[number].get_or_insert(&entry.value);
        }
        let key = unique(decode(attribute.bare_name()).into(), index, &mut taken);
        ShownAttribute { key, index, entries }
    });
    shown.collect()
}
