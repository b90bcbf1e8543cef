//! What a dataset holds, as plain data that views transform. Nothing here reads a value.

use std::borrow::Cow;
use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;

use super::stems;
use super::views::grid::Bins;
use super::warning::Warning;
use crate::base::{Error, Fingerprint, error};
use crate::cdf::{self, Compression, DataType, Sparse, Value};
use crate::store::Stat;

/// A CDF, a merge of CDFs, or a view of either.
#[derive(Clone, Default)]
pub struct Schema {
    /// Of the CDF, or of a merge's newest file. `None` if no file can be read.
    pub file: Option<Arc<FileMetadata>>,
    pub variables: Variables,
    /// The files of a merge.
    pub sources: Option<Vec<SourceRecords>>,
    /// The name of the master file that was applied.
    pub master: Option<String>,
    /// What a view leaves out, and why. `None` in a CDF's own directory.
    pub left_out: Option<Vec<LeftOut>>,
    /// Why files could not be read.
    pub errors: Vec<String>,
    pub warnings: Vec<Warning>,
    /// Of the sources' relative names, sizes and mtimes, which are alike on every host.
    pub fingerprint: Fingerprint,
    /// Of a merge's newest file, whose owner, mode and time the merge's files show.
    pub newest: Option<Stat>,
    /// Of a grid.
    pub bins: Option<Bins>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileMetadata {
    pub version: cdf::FormatVersion,
    pub encoding: &'static str,
    pub column_major: bool,
    pub compression: Compression,
    pub md5: bool,
    pub attributes: Vec<GlobalAttribute>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GlobalAttribute {
    /// Unique in the file.
    pub name: Arc<str>,
    /// By entry number, with `None` for a gap.
    pub entries: Vec<Option<Value>>,
}

/// What one file gives to a merge, along its longest time axis.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceRecords {
    pub file: String,
    pub records: u64,
    /// Records that the merge takes from another file instead.
    pub dropped: u64,
    /// The records that it gives to each of its axes.
    pub records_by_axis: Vec<u64>,
    /// The first and last time that are kept.
    pub times: Option<(i64, i64)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum LeftOut {
    Variable { name: String, reason: String },
    File { name: String, reason: String },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VariableSchema {
    /// Unique in the dataset.
    pub name: Arc<str>,
    /// The name as part of a file's name, and unique too.
    pub stem: Arc<str>,
    /// A constant has one at most.
    pub records: u64,
    /// The name of the variable that holds the time of each record.
    pub axis: Option<Arc<str>>,
    /// Whether another variable names it as a DEPEND_n.
    pub is_coordinate: bool,
    /// Whether it has a wider integer type than its files, so as to have a value for fill.
    pub is_widened: bool,
    /// Whether it is virtual, and a view has computed its values or found the stored ones real.
    pub has_virtual_values: bool,
    /// Whether its DEPEND_0 is a virtual variable that a view has left out.
    pub has_lost_axis: bool,
    /// What has been applied to its values.
    pub mask: Mask,
    pub description: Arc<Description>,
}

/// What shows as NaN. Each includes the one before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Mask {
    #[default]
    None,
    Fill,
    Invalid,
}

/// All that is said of a variable apart from its name and length, so that files can share it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Description {
    pub ty: DataType,
    /// The characters of a string; 1 for other types.
    pub elements: u32,
    /// The dimensions of a record.
    pub dims: Vec<u32>,
    pub record_varying: bool,
    pub storage: StorageOptions,
    /// In the file's order.
    pub attributes: Vec<VariableAttribute>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct StorageOptions {
    pub compression: Compression,
    pub sparse: Sparse,
    /// One value of the variable's type.
    pub pad: Vec<u8>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct VariableAttribute {
    /// Unique in the variable.
    pub name: Arc<str>,
    pub value: Value,
}

/// Variables in their order, which can be found by name and by stem.
#[derive(Clone, Default)]
pub struct Variables {
    all: Vec<VariableSchema>,
    by_name: HashMap<Arc<str>, usize>,
    by_stem: HashMap<Arc<str>, usize>,
    /// Made when a pointer first matches no name exactly.
    by_lower_case: OnceLock<HashMap<String, usize>>,
}

impl Schema {
    pub fn is_merge(&self) -> bool {
        self.sources.is_some()
    }

    pub fn is_column_major(&self) -> bool {
        self.file.as_ref().is_some_and(|file| file.column_major)
    }

    pub fn leave_out(&mut self, variable: &str, reason: impl Into<String>) {
        let entry = LeftOut::Variable { name: variable.into(), reason: reason.into() };
        self.left_out.get_or_insert_default().push(entry);
    }

    /// Why the variable with this name is not here.
    pub fn why_left_out(&self, variable: &str) -> Option<&str> {
        self.left_out.iter().flatten().find_map(|entry| match entry {
            LeftOut::Variable { name, reason } if name == variable => Some(reason.as_str()),
            _ => None,
        })
    }

    /// The error for a name that no variable here has.
    pub fn absence_of(&self, name: &str) -> Error {
        if let Some(reason) = self.why_left_out(name) {
            return error!(NotFound, "{name} is left out of this view: {reason}");
        }
        let nearest = self.variables.nearest_name(name);
        let guess = nearest.map(|near| format!(" (the nearest is {near})")).unwrap_or_default();
        error!(NotFound, "there is no variable {name:?}{guess}; `cdffs info` lists them")
    }

    /// All but the variables.
    pub fn without_variables(&self) -> Self {
        Self { variables: Variables::default(), ..self.clone() }
    }

    /// About what this keeps in memory.
    pub fn weight(&self) -> u64 {
        let entries =
            self.file.iter().flat_map(|file| &file.attributes).flat_map(|one| &one.entries);
        let of_globals: usize = entries.flatten().map(|entry| 80 + entry.bytes.len()).sum();
        let of_variables: u64 = self.variables.iter().map(|variable| 500 + variable.weight()).sum();
        let files =
            self.sources.as_ref().map_or(0, Vec::len) + self.left_out.as_ref().map_or(0, Vec::len);
        4096 + of_variables + (of_globals + 200 * (files + self.warnings.len())) as u64
    }
}

impl Variables {
    /// A variable that can come next, named after its bytes in the CDF less trailing blanks.
    /// It has no axis yet.
    pub fn next(&self, name: &[u8], records: u64, description: Arc<Description>) -> VariableSchema {
        let index = self.all.len();
        let mut unique = crate::base::text::decode(name);
        while self.by_name.contains_key(&*unique) {
            unique = format!("{unique}@{index}").into();
        }
        let stem = stems::stem(name, index, |stem| self.by_stem.contains_key(stem));
        let name: Arc<str> = unique.into();
        let stem = if *name == *stem { name.clone() } else { stem.into() };
        VariableSchema {
            name,
            stem,
            records,
            axis: None,
            is_coordinate: false,
            is_widened: false,
            has_virtual_values: false,
            has_lost_axis: false,
            mask: Mask::None,
            description,
        }
    }

    /// Adds a variable whose name and stem are not taken.
    pub fn push(&mut self, variable: VariableSchema) {
        self.by_name.insert(variable.name.clone(), self.all.len());
        self.by_stem.insert(variable.stem.clone(), self.all.len());
        self.by_lower_case.take();
        self.all.push(variable);
    }

    /// A variable, to change anything but its name and stem.
    pub fn get_mut(&mut self, index: usize) -> &mut VariableSchema {
        &mut self.all[index]
    }

    pub fn index_of_name(&self, name: &str) -> Option<usize> {
        self.by_name.get(name).copied()
    }

    pub fn index_of_stem(&self, stem: &str) -> Option<usize> {
        self.by_stem.get(stem).copied()
    }

    pub fn named(&self, name: &str) -> Option<&VariableSchema> {
        self.index_of_name(name).map(|index| &self.all[index])
    }

    pub fn index_of_axis(&self, variable: &VariableSchema) -> Option<usize> {
        self.index_of_name(variable.axis.as_ref()?)
    }

    /// The index of the variable that an attribute such as DEPEND_0 names.
    pub fn target(&self, variable: &Description, pointer: &str) -> Option<usize> {
        self.index_of_pointer(&variable.text(pointer)?)
    }

    /// The name that a misspelt one is most like, unless none is much like it.
    fn nearest_name(&self, name: &str) -> Option<&str> {
        let name: String = name.trim().to_lowercase().chars().take(stems::LONGEST).collect();
        let scored = self.all.iter().rev().map(|variable| {
            let likeness =
                strsim::normalized_damerau_levenshtein(&name, &variable.name.to_lowercase());
            (likeness, &*variable.name)
        });
        let (likeness, nearest) = scored.max_by(|a, b| a.0.total_cmp(&b.0))?;
        (likeness > 0.3).then_some(nearest)
    }

    /// A pointer's text matches a name in any letter case, if none matches exactly.
    pub fn index_of_pointer(&self, name: &str) -> Option<usize> {
        if name.is_empty() {
            return None;
        }
        if let Some(exact) = self.index_of_name(name) {
            return Some(exact);
        }
        let indexes = self.by_lower_case.get_or_init(|| {
            // Backwards, so that the first of several such names is kept.
            let variables = self.all.iter().enumerate().rev();
            variables.map(|(index, variable)| (variable.name.to_lowercase(), index)).collect()
        });
        indexes.get(&name.to_lowercase()).copied()
    }
}

impl Deref for Variables {
    type Target = [VariableSchema];

    fn deref(&self) -> &[VariableSchema] {
        &self.all
    }
}

impl VariableSchema {
    /// A constant has no record axis, unless it is empty.
    pub fn has_record_axis(&self) -> bool {
        self.record_varying || self.records == 0
    }

    /// Without the last axis of EPOCH16.
    pub fn shape(&self) -> Vec<u64> {
        let records = self.has_record_axis().then_some(self.records);
        records.into_iter().chain(self.dims.iter().map(|&size| size.into())).collect()
    }

    pub fn value_count(&self) -> u64 {
        self.records * self.values_per_record()
    }

    /// The bytes of all its values.
    pub fn size(&self) -> u64 {
        self.records * self.record_bytes()
    }

    /// Whether this is the time of its own records.
    pub fn is_axis(&self) -> bool {
        self.axis.as_ref() == Some(&self.name)
    }

    /// Whether it is virtual and shows what is stored for it, which means nothing.
    pub fn is_placeholder(&self) -> bool {
        !self.has_virtual_values && self.is_virtual()
    }

    /// The description, to change it for this variable alone.
    pub fn description_mut(&mut self) -> &mut Description {
        Arc::make_mut(&mut self.description)
    }
}

impl Deref for VariableSchema {
    type Target = Description;

    fn deref(&self) -> &Description {
        &self.description
    }
}

impl Description {
    /// One uncompressed value a record, without attributes.
    pub fn new(ty: DataType) -> Self {
        let pad = ty.default_pad(1, cdf::FormatVersion::NEW_FILES);
        let storage = StorageOptions { compression: Compression::None, sparse: Sparse::None, pad };
        let (dims, attributes) = Default::default();
        Self { ty, elements: 1, dims, record_varying: true, storage, attributes }
    }

    pub fn value_bytes(&self) -> u64 {
        self.ty.size() as u64 * u64::from(self.elements)
    }

    pub fn values_per_record(&self) -> u64 {
        self.dims.iter().fold(1, |count, &size| count.saturating_mul(size.into()))
    }

    pub fn record_bytes(&self) -> u64 {
        self.value_bytes().saturating_mul(self.values_per_record())
    }

    pub fn is_time(&self) -> bool {
        self.ty.time().is_some()
    }

    /// Whether it has one value for each record.
    pub fn is_series(&self) -> bool {
        self.record_varying && self.values_per_record() == 1
    }

    pub fn is_integer(&self) -> bool {
        !self.ty.is_float() && !self.ty.is_text() && !self.is_time()
    }

    /// Whether it is neither text nor of a time type.
    pub fn is_number(&self) -> bool {
        self.is_integer() || self.ty.is_float()
    }

    pub fn attribute(&self, name: &str) -> Option<&Value> {
        let found = self.attributes.iter().find(|attribute| *attribute.name == *name);
        found.map(|attribute| &attribute.value)
    }

    /// A text attribute without its trailing blanks. `None` if it is only blanks.
    pub fn text(&self, attribute: &str) -> Option<Cow<'_, str>> {
        let text = match self.attribute(attribute)?.text()? {
            Cow::Borrowed(text) => Cow::Borrowed(text.trim_end_matches(' ')),
            Cow::Owned(text) => Cow::Owned(text.trim_end_matches(' ').into()),
        };
        (!text.is_empty()).then_some(text)
    }

    /// Replaces an attribute in its place, or adds it at the end.
    pub fn set_attribute(&mut self, name: &str, value: Value) {
        match self.attributes.iter_mut().find(|attribute| *attribute.name == *name) {
            Some(attribute) => attribute.value = value,
            None => self.attributes.push(VariableAttribute { name: name.into(), value }),
        }
    }

    pub fn set_text(&mut self, attribute: &str, text: &str) {
        self.set_attribute(
            attribute,
            Value { ty: DataType::Char, bytes: text.as_bytes().into(), strings: 1 },
        );
    }

    pub fn remove_attribute(&mut self, name: &str) {
        self.attributes.retain(|attribute| *attribute.name != *name);
    }

    /// Gives it another type, with that type's default pad value.
    pub fn set_type(&mut self, ty: DataType, elements: u32) {
        (self.ty, self.elements) = (ty, elements);
        self.storage.pad = ty.default_pad(elements as usize, cdf::FormatVersion::NEW_FILES);
    }

    /// About what this takes in memory.
    pub fn weight(&self) -> u64 {
        let values = self.attributes.iter().map(|attribute| 80 + attribute.value.bytes.len());
        (200 + values.sum::<usize>()) as u64
    }
}
