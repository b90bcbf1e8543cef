//! What many files of a dataset have in common, worked out and kept once.
//!
//! Most files of a mission differ only in their lengths and in attributes that decide nothing. A
//! layout's id leaves both out, so that a merge's memory grows with its kinds of file.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use foldhash::HashMap;

use super::declarations;
use crate::base::Id;
use crate::base::Result;
use crate::cache::MetadataCache;
use crate::cdf::{Header, Storage};
use crate::dataset::axes::Lengths;
use crate::dataset::master::{Amended, Master, Origin};
use crate::dataset::schema::{VariableSchema, Variables};
use crate::dataset::virtuals;
use crate::file::Snapshot;

/// Whether an attribute decides how files merge. All others are the newest file's.
pub fn is_deciding(attribute: &[u8]) -> bool {
    let Ok(name) = std::str::from_utf8(attribute) else { return false };
    let judging = ["FILLVAL", "VALIDMIN", "VALIDMAX", "TIME_BASE", "TIME_SCALE"];
    judging.contains(&name)
        || name.starts_with("DEPEND_")
        || declarations::is_declaring(name)
        || virtuals::defines_values(name)
}

/// A file's variables with its master applied, their axes, and only the deciding attributes.
///
/// The counts of records are those of one such file. In the others, the same ones are 0, are 1,
/// equal a dimension's size, and equal each other.
pub struct FileLayout {
    pub id: Id,
    pub variables: Variables,
    pub origins: Vec<Origin>,
    /// See [`Amended::left_out`].
    pub left_out: Vec<(Arc<str>, String)>,
    /// How one such file stores each of its own variables.
    pub storages: Vec<Storage>,
    /// The indexes of the axes that have records.
    pub axes: Vec<usize>,
    /// The indexes of the constants that have a record.
    pub constants: Vec<usize>,
    pub variables_lost: bool,
    pub attributes_lost: bool,
}

impl FileLayout {
    /// The layout of a file, which is one object for all the files that have it.
    pub fn shared(
        cache: &MetadataCache,
        header: &Header,
        master: Option<&Master>,
    ) -> Result<Arc<Self>> {
        let with_id = |id| cache.intern(id, || Self::of(id, header, master, cache));
        let layout =
            with_id(Id::of((Deciding(header), master.map(|master| master.id(Snapshot::id)))))?;
        if layout.fits(header) {
            return Ok(layout);
        }
        let lengths: Vec<u64> =
            header.variables.iter().map(|variable| variable.records()).collect();
        with_id(layout.id.with(lengths))
    }

    /// About what this keeps in memory, apart from its descriptions.
    pub fn weight(&self) -> u64 {
        500 * (self.variables.len() + self.left_out.len()) as u64
    }

    /// The indexes of the stored variables that the one at an index is read from. It has as many
    /// records as the first.
    pub fn inputs(&self, index: usize) -> Vec<usize> {
        let Origin::Computed(formula) = &self.origins[index] else { return vec![index] };
        let direct = formula.inputs.iter().filter_map(|name| self.variables.index_of_name(name));
        direct.flat_map(|input| self.inputs(input)).collect()
    }

    /// Where the first of [`Self::inputs`] lies.
    pub fn stored_origin(&self, index: usize) -> &Origin {
        match &self.origins[index] {
            Origin::Computed(_) => &self.origins[self.inputs(index)[0]],
            stored => stored,
        }
    }

    /// Whether a file with its id has tables of the same lengths, which are dimensions here.
    fn fits(&self, header: &Header) -> bool {
        self.constants.iter().all(|&index| match *self.stored_origin(index) {
            Origin::File(number) | Origin::Refilled(number, _) => {
                header.variables[number].records() == self.storages[number].records()
            }
            _ => true,
        })
    }

    /// Layouts share their descriptions, since files with limits of their own have one each.
    fn of(id: Id, header: &Header, master: Option<&Master>, cache: &MetadataCache) -> Result<Self> {
        let own = Variables::of_header(header);
        let Amended { variables: amended, origins, left_out } =
            Amended::of(own, header.column_major, master);
        let lone_time = lone_constant_time(&amended);
        let mut variables = Variables::default();
        for (index, variable) in amended.iter().enumerate() {
            let mut variable = variable.clone();
            let description = variable.description_mut();
            description.attributes.retain(|attribute| is_deciding(attribute.name.as_bytes()));
            description.record_varying |= lone_time == Some(index);
            variable.description =
                cache.intern(Id::of(&*description), || Ok(description.clone()))?;
            variables.push(variable);
        }
        variables.assign_axes(Lengths::MayDiffer);
        let with_records = |wanted: fn(&VariableSchema) -> bool| {
            let is_wanted =
                |&index: &usize| variables[index].records > 0 && wanted(&variables[index]);
            (0..variables.len()).filter(is_wanted).collect()
        };
        Ok(Self {
            id,
            axes: with_records(VariableSchema::is_axis),
            constants: with_records(|variable| !variable.record_varying),
            variables_lost: header.variables_lost,
            variables,
            origins,
            left_out,
            storages: (0..header.variables.len()).map(|number| header.storage(number)).collect(),
            attributes_lost: header.attributes_lost,
        })
    }
}

/// Some writers store a file of one record as constants, its DEPEND_0 included.
fn lone_constant_time(variables: &Variables) -> Option<usize> {
    let is_scalar_time = |variable: &VariableSchema| {
        variable.is_time() && variable.dims.is_empty() && variable.records > 0
    };
    if variables.iter().any(|variable| variable.record_varying && is_scalar_time(variable)) {
        return None;
    }
    let mut named = variables.iter().filter_map(|variable| variables.target(variable, "DEPEND_0"));
    named.find(|&time| is_scalar_time(&variables[time]) && !variables[time].is_placeholder())
}

/// All of a header that its layout depends on.
struct Deciding<'a>(&'a Header);

impl Hash for Deciding<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let Self(header) = self;
        let sizes =
            header.variables.iter().flat_map(|variable| &variable.dims).copied().map(u64::from);
        let mut classes: HashMap<u64, u64> = sizes.chain([0, 1]).map(|size| (size, size)).collect();
        (header.variables.len(), header.variables_lost, header.attributes_lost).hash(state);
        (header.column_major, header.encoding.code, header.dialect).hash(state);
        (header.multi_file, header.damage.is_empty()).hash(state);
        for variable in &header.variables {
            let unused = u64::MAX - classes.len() as u64;
            let class = *classes.entry(variable.records()).or_insert(unused);
            (&variable.name, variable.owner, variable.ty, variable.elements).hash(state);
            (&variable.dims, variable.record_varying, class).hash(state);
            (variable.compression, variable.sparse, header.missing_value(variable)).hash(state);
        }
        for attribute in header.attributes.iter().filter(|attribute| !attribute.is_global) {
            if is_deciding(attribute.bare_name()) {
                (attribute.bare_name(), attribute.entries.len()).hash(state);
                for entry in &attribute.entries {
                    (entry.owner, entry.value.ty, &entry.value.bytes).hash(state);
                }
            }
        }
    }
}
