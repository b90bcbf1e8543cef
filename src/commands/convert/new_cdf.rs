//! A dataset, or some of its variables, as a new CDF.

use std::fs::File;
use std::sync::Arc;

use foldhash::HashMap;

use super::adapt::adapted;
use super::choice;
use super::names::{UniqueNames, is_fit_for_cdf};
use crate::base::{Result, error};
use crate::cdf::write::{Creation, ReadRecords};
use crate::cdf::{self, Attribute, Compression, DataType, Entry, Header, Owner, Value, is_pointer};
use crate::dataset::{Dataset, FileMetadata, Variable};

const PARENTS: &str = "Parents";
const FILE_ID: &str = "Logical_file_id";

pub struct NewCdf {
    header: Header,
    compression: Compression,
    /// In the order of the header's.
    variables: Vec<Variable>,
    /// What could not be kept as it was.
    pub warnings: Vec<String>,
}

fn text(text: &str) -> Value {
    Value { ty: DataType::Char, bytes: text.as_bytes().into(), strings: 1 }
}

impl NewCdf {
    /// `wanted` are the arguments of `--vars`, `stem` is its name without `.cdf`, and `parents` are
    /// the names of the source files.
    pub fn of(
        dataset: &Dataset,
        wanted: &[String],
        stem: &str,
        parents: &[String],
    ) -> Result<Self> {
        let schema = &dataset.schema;
        let metadata =
            schema.file.as_ref().ok_or_else(|| error!(Damaged, "no file can be read"))?;
        let indexes = if wanted.is_empty() {
            check_complete(dataset)?;
            (0..schema.variables.len()).collect()
        } else {
            schema.variables.with_their_support(choice::named(schema, wanted)?)
        };
        let adapt = |own| if dataset.cdf.is_none() { adapted(dataset, own) } else { own };
        let variables = indexes.into_iter().map(|index| adapt(dataset.variable(index))).collect();
        let (header, warnings) = (Header::blank(), Vec::new());
        let mut new = Self { header, compression: metadata.compression, variables, warnings };
        new.header.md5 = metadata.md5;
        let mut attribute_names = UniqueNames::default();
        new.add_global_attributes(metadata, stem, parents, &mut attribute_names);
        new.add_variables();
        new.add_variable_attributes(&mut attribute_names);
        Ok(new)
    }

    /// A new checksum must not bless bytes that the old one would have shown to be wrong, so this
    /// is for sources that were not verified.
    pub fn leave_out_checksum(&mut self) {
        self.header.md5 = false;
    }

    /// The names of its variables in the dataset.
    pub fn chosen(&self) -> Vec<Arc<str>> {
        self.variables.iter().map(|variable| variable.name.clone()).collect()
    }

    /// The bytes of all values, which is what [`Self::write`] tells `progress` of.
    pub fn size(&self) -> u64 {
        self.variables.iter().map(|variable| variable.size()).sum()
    }

    /// Writes into an empty file. `scratch` makes others, for what is not yet in its place.
    pub fn write(
        self,
        out: &File,
        scratch: impl Fn() -> Result<File>,
        progress: &dyn Fn(u64),
    ) -> Result<()> {
        let Self { header, compression, variables, .. } = self;
        let threads = variables.first().map_or(1, |variable| variable.values.cache.threads());
        let open = |index: usize| -> Result<ReadRecords> {
            let (values, size) = (variables[index].values.open()?, variables[index].record_bytes());
            Ok(Box::new(move |records| values.to_vec(records.start * size..records.end * size)))
        };
        Creation { header, compression, threads, open: &open, progress }.write(out, scratch)
    }

    fn rename(&mut self, names: &mut UniqueNames, old: &str) -> Vec<u8> {
        let new = names.take_for_cdf(old);
        if new != old {
            self.warnings.push(format!("the name {old:?} is written as {new}, for NASA's library"));
        }
        new.into()
    }

    fn add_global_attributes(
        &mut self,
        metadata: &FileMetadata,
        stem: &str,
        parents: &[String],
        names: &mut UniqueNames,
    ) {
        let old = metadata
            .attributes
            .iter()
            .map(|attribute| (&*attribute.name, attribute.entries.clone()));
        let mut attributes: Vec<_> = old.filter(|(name, _)| *name != PARENTS).collect();
        match attributes.iter_mut().find(|(name, _)| *name == FILE_ID) {
            Some((_, entries)) => *entries = vec![Some(text(stem))],
            None => attributes.push((FILE_ID, vec![Some(text(stem))])),
        }
        attributes.push((
            PARENTS,
            parents.iter().map(|name| Some(text(&format!("CDF>{name}")))).collect(),
        ));
        for (name, values) in attributes {
            let entry = |(number, value): (u32, Option<Value>)| {
                let owner = Owner { is_z: false, number };
                Some(Entry { extent: None, owner, value: with_elements(value?)? })
            };
            let entries = (0..).zip(values).filter_map(entry).collect();
            let name = self.rename(names, name);
            self.header.attributes.push(Attribute { extent: None, name, is_global: true, entries });
        }
    }

    fn add_variables(&mut self) {
        let mut names = UniqueNames::default();
        // A name that can stay must not be given to another variable.
        for variable in self.variables.iter().filter(|variable| is_fit_for_cdf(&variable.name)) {
            names.take(&variable.name);
        }
        for (number, variable) in (0..).zip(self.variables.clone()) {
            let name = match is_fit_for_cdf(&variable.name) {
                true => variable.name.as_bytes().into(),
                false => self.rename(&mut names, &variable.name),
            };
            self.header.variables.push(cdf::Variable {
                owner: Owner { is_z: true, number },
                record_varying: variable.record_varying,
                stored_records: variable.records,
                compression: variable.storage.compression,
                pad: variable.storage.pad[..].into(),
                ..cdf::Variable::new(&name, variable.ty, variable.elements, &variable.dims)
            });
        }
    }

    fn add_variable_attributes(&mut self, names: &mut UniqueNames) {
        let variables = self.variables.clone();
        let old_and_new = variables.iter().zip(&self.header.variables);
        let renamed: HashMap<&str, Value> = old_and_new
            .filter(|(old, new)| old.name.as_bytes() != &new.name[..])
            .map(|(old, new)| (&*old.name, text(&new.label())))
            .collect();
        let mut indexes: HashMap<&str, usize> = HashMap::default();
        for (number, variable) in (0..).zip(&variables) {
            for attribute in &variable.attributes {
                let target = attribute.value.text().filter(|_| is_pointer(&attribute.name));
                let new_target = target.and_then(|name| renamed.get(name.trim_end_matches(' ')));
                let value = new_target.unwrap_or(&attribute.value).clone();
                let Some(value) = with_elements(value) else { continue };
                let index = *indexes.entry(&attribute.name).or_insert_with(|| {
                    let (name, entries) = (self.rename(names, &attribute.name), Vec::new());
                    self.header.attributes.push(Attribute {
                        extent: None,
                        name,
                        is_global: false,
                        entries,
                    });
                    self.header.attributes.len() - 1
                });
                let owner = Owner { is_z: true, number };
                self.header.attributes[index].entries.push(Entry { extent: None, owner, value });
            }
        }
    }
}

/// Damage may have cost a CDF some variables or attributes, which a copy would lack unnoticed.
fn check_complete(dataset: &Dataset) -> Result<()> {
    if dataset.schema.is_merge() {
        return Ok(());
    }
    let problems = dataset.problems()?;
    let Some(first) = problems.first() else { return Ok(()) };
    Err(error!(Damaged, "{first}; `cdffs info` lists all damage, and --vars takes sound variables"))
}

/// NASA's library refuses an entry without elements. An empty text becomes a blank.
fn with_elements(value: Value) -> Option<Value> {
    if !value.bytes.is_empty() {
        return Some(value);
    }
    value.ty.is_text().then(|| Value { bytes: b" "[..].into(), ..value })
}
