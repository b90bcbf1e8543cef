//! A master file laid over a CDF: the attributes and constants that the archive has corrected.

use std::sync::Arc;

use super::axes::Lengths;
use super::axes::check_length;
use super::schema::{Description, FileMetadata, Schema, VariableSchema, Variables};
use super::values::{Dataset, Values, Variable};
use super::virtuals::{Formula, Majority};
use crate::base::{Id, Result, error};
use crate::cache::Weigh;
use crate::file::{Snapshot, StoredVariable};
use crate::store::Caller;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Precedence {
    /// It lies beside the data.
    FillsGaps,
    /// The user has named its directory.
    Wins,
}

pub struct Master {
    snapshot: Arc<Snapshot>,
    pub name: String,
    pub precedence: Precedence,
    pub schema: Schema,
    pub stored: Vec<StoredVariable>,
}

/// Where a variable's values lie, by its index in the file or the master.
#[derive(Clone, Debug, PartialEq)]
pub enum Origin {
    File(usize),
    /// The master has given it another FILLVAL than this description of the file's has.
    Refilled(usize, Arc<Description>),
    Master(usize),
    /// From other variables of the file, as its master amends them.
    Computed(Arc<Formula>),
}

/// A file's variables as views have them, and then those that only its master has.
#[derive(Default)]
pub struct Amended {
    pub variables: Variables,
    pub origins: Vec<Origin>,
    /// The virtual variables that have no values, each with the reason.
    pub left_out: Vec<(Arc<str>, String)>,
}

impl Amended {
    pub fn of(file: Variables, column_major: bool, master: Option<&Master>) -> Self {
        let amended = match master {
            Some(master) => amend(&file, &master.schema.variables, master.precedence),
            None => {
                let origins = (0..file.len()).map(Origin::File).collect();
                Self { variables: file, origins, left_out: Vec::new() }
            }
        };
        let column_major =
            column_major || master.is_some_and(|master| master.schema.is_column_major());
        let mut amended = amended.with_virtuals_settled(Majority::of(column_major));
        for (index, table) in amended.variables.tables().into_iter().enumerate() {
            table.inspect(|table| table.apply(amended.variables.get_mut(index)));
        }
        amended
    }
}

impl Origin {
    /// The values as the amended variable has them: the file's own fill stays fill.
    pub fn values(&self, amended: &VariableSchema, stored: Values) -> Values {
        let (Self::Refilled(_, own), Some(fill)) = (self, amended.declared_fill()) else {
            return stored;
        };
        let schema = VariableSchema { description: own.clone(), ..amended.clone() };
        Variable { schema, values: stored }.with_fill_as(fill).values
    }
}

fn is_filled_constant(variable: &VariableSchema) -> bool {
    !variable.record_varying && variable.records > 0 && !variable.is_virtual()
}

fn amend(file: &Variables, master: &Variables, precedence: Precedence) -> Amended {
    let mut amended = Amended::default();
    for (index, own) in file.iter().enumerate() {
        let (variable, origin) = match master.index_of_name(&own.name) {
            Some(model) => amend_variable((index, own), (model, &master[model]), precedence),
            None => (own.clone(), Origin::File(index)),
        };
        amended.variables.push(variable);
        amended.origins.push(origin);
    }
    for (index, model) in master.iter().enumerate() {
        if (is_filled_constant(model) || model.is_virtual()) && file.named(&model.name).is_none() {
            let (name, description) = (model.name.as_bytes(), model.description.clone());
            amended.variables.push(amended.variables.next(name, model.records, description));
            amended.origins.push(Origin::Master(index));
        }
    }
    amended
}

/// Each variable comes with its index.
fn amend_variable(
    (own_index, own): (usize, &VariableSchema),
    (model_index, model): (usize, &VariableSchema),
    precedence: Precedence,
) -> (VariableSchema, Origin) {
    let mut variable = own.clone();
    for attribute in &model.attributes {
        if precedence == Precedence::Wins || own.attribute(&attribute.name).is_none() {
            variable.description_mut().set_attribute(&attribute.name, attribute.value.clone());
        }
    }
    let are_labels = own.ty.is_text() && model.ty.is_text() && !own.record_varying;
    let replaces_labels = precedence == Precedence::Wins && are_labels && own.dims == model.dims;
    if is_filled_constant(model) && (own.records == 0 || replaces_labels) {
        let attributes = variable.attributes.clone();
        variable.description = Arc::new(Description { attributes, ..(*model.description).clone() });
        variable.records = 1;
        // The values are the master's, and so is their fill.
        if let Some(fill) = model.attribute("FILLVAL") {
            variable.description_mut().set_attribute("FILLVAL", fill.clone());
        }
        return (variable, Origin::Master(model_index));
    }
    let Some(own_fill) = own.attribute("FILLVAL").filter(|_| own.declared_fill().is_some()) else {
        return (variable, Origin::File(own_index));
    };
    if variable.declared_fill().is_none() {
        // The master's does not fit the file's type.
        variable.description_mut().set_attribute("FILLVAL", own_fill.clone());
    }
    if variable.fill_values() == own.fill_values() {
        return (variable, Origin::File(own_index));
    }
    (variable, Origin::Refilled(own_index, own.description.clone()))
}

impl Weigh for Master {
    fn weight(&self) -> u64 {
        self.schema.weight()
    }
}

impl Master {
    pub fn id(&self, id_of: fn(&Snapshot) -> Id) -> Id {
        id_of(&self.snapshot).with((&self.name, self.precedence))
    }

    pub fn read(
        caller: &Caller,
        snapshot: &Arc<Snapshot>,
        name: String,
        precedence: Precedence,
    ) -> Result<Self> {
        let header = snapshot.header(caller)?;
        if let Some(damage) = header.damage.first() {
            return Err(error!(Damaged, "{damage}"));
        }
        let mut schema = Schema::of_header(&header, snapshot.envelope.compression());
        schema.fingerprint =
            snapshot.fingerprint().with_bytes(&name).with_number(precedence as u64);
        let stored = (0..header.variables.len()).map(|number| snapshot.variable(&header, number));
        Ok(Self { snapshot: snapshot.clone(), name, precedence, schema, stored: stored.collect() })
    }

    /// Amends all of a schema but its variables, which have been amended already.
    pub fn sign(&self, schema: &mut Schema) {
        schema.master = Some(self.name.clone());
        schema.fingerprint = schema.fingerprint.with_number(self.schema.fingerprint.0);
        if let (Some(own), Some(model)) = (&mut schema.file, &self.schema.file) {
            self.amend_globals(Arc::make_mut(own), model);
        }
    }

    fn amend_globals(&self, own: &mut FileMetadata, model: &FileMetadata) {
        for attribute in model.attributes.iter().filter(|model| !model.entries.is_empty()) {
            match own.attributes.iter_mut().find(|own| own.name == attribute.name) {
                Some(own) if self.precedence == Precedence::Wins || own.entries.is_empty() => {
                    *own = attribute.clone();
                }
                Some(_) => {}
                None => own.attributes.push(attribute.clone()),
            }
        }
    }
}

impl Dataset {
    /// One CDF as the base of a view, with any master applied.
    pub fn as_view(&self, caller: &Caller, master: Option<&Master>) -> Self {
        let own = self.schema.variables.clone();
        let mut amended = Amended::of(own, self.schema.is_column_major(), master);
        amended.variables.assign_axes(Lengths::MustAgree);
        let indexes = 0..amended.variables.len();
        let values =
            indexes.map(|index| self.amended_values(caller, master, &amended, index)).collect();
        let mut schema = Schema { variables: amended.variables, ..self.schema.without_variables() };
        schema.left_out.get_or_insert_default();
        amended.left_out.into_iter().for_each(|(name, reason)| schema.leave_out(&name, reason));
        master.inspect(|master| master.sign(&mut schema));
        let mut view = Self::new(self.id, schema, values);
        view.find_damage = self.find_damage.clone();
        view
    }

    fn amended_values(
        &self,
        caller: &Caller,
        master: Option<&Master>,
        amended: &Amended,
        index: usize,
    ) -> Values {
        let (variable, origin) = (&amended.variables[index], &amended.origins[index]);
        let stored = match origin {
            Origin::File(index) | Origin::Refilled(index, _) => self.variable(*index).values,
            Origin::Master(index) => {
                let master = master.expect("it gave the variable");
                Values::of_stored(caller, master.stored[*index].clone())
            }
            Origin::Computed(formula) => formula.values(|name| {
                let index = amended.variables.index_of_name(name).expect("an input has values");
                let values = self.amended_values(caller, master, amended, index);
                Variable { schema: amended.variables[index].clone(), values }
            }),
        };
        match check_length(&variable.name, variable.storage.sparse, variable.records) {
            Err(error) if variable.is_axis() => {
                Values::new(stored.id.with("too long"), &stored.cache, move || Err(error.clone()))
            }
            _ => origin.values(variable, stored),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cdf::DataType;

    fn numbers(units: &str, fill: Option<i16>) -> Description {
        let mut description = Description::new(DataType::Int2);
        description.set_text("UNITS", units);
        fill.inspect(|fill| description.declare_fill(fill.to_le_bytes().into()));
        description
    }

    fn constant(ty: DataType, size: u32) -> Description {
        Description { record_varying: false, dims: vec![size], ..Description::new(ty) }
    }

    fn variables(all: impl IntoIterator<Item = (&'static str, u64, Description)>) -> Variables {
        let mut variables = Variables::default();
        for (name, records, description) in all {
            variables.push(variables.next(name.as_bytes(), records, description.into()));
        }
        variables
    }

    #[test]
    fn a_master_adds_attributes_and_replaces_them_only_if_it_wins() {
        let file = variables([("B", 5, numbers("gamma", None))]);
        let master = variables([("B", 0, numbers("nT", Some(-9)))]);
        for (precedence, units) in [(Precedence::FillsGaps, "gamma"), (Precedence::Wins, "nT")] {
            let amended = amend(&file, &master, precedence);
            assert_eq!(*amended.variables[0].description, numbers(units, Some(-9)));
            assert_eq!((amended.variables[0].records, &amended.origins[0]), (5, &Origin::File(0)));
        }
    }

    #[test]
    fn a_files_own_fill_is_rewritten_to_that_of_a_master_that_wins() {
        let file = variables([("B", 5, numbers("nT", Some(-1)))]);
        let master = variables([("B", 0, numbers("nT", Some(-9)))]);
        let origins = |precedence| amend(&file, &master, precedence).origins;
        assert_eq!(origins(Precedence::FillsGaps), [Origin::File(0)]);
        assert_eq!(origins(Precedence::Wins), [Origin::Refilled(0, file[0].description.clone())]);
    }

    #[test]
    fn constants_come_from_the_master_if_absent_or_empty_or_labels_that_fit() {
        use Origin::{File, Master};
        let (text, table) =
            (|size| constant(DataType::Char, size), || constant(DataType::Real4, 3));
        let shared =
            |size| [("labels", 1, text(3)), ("other", 1, text(size)), ("table", 1, table())];
        let file = variables(shared(2).into_iter().chain([("empty", 0, table())]));
        let more =
            [("empty", 1, table()), ("data", 0, numbers("nT", None)), ("absent", 1, table())];
        let master = variables(shared(3).into_iter().chain(more));
        let origins = |precedence| amend(&file, &master, precedence).origins;
        assert_eq!(
            origins(Precedence::FillsGaps),
            [File(0), File(1), File(2), Master(3), Master(5)]
        );
        assert_eq!(origins(Precedence::Wins), [Master(0), File(1), File(2), Master(3), Master(5)]);
    }
}
