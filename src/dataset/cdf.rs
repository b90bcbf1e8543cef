//! One CDF as a dataset. A reader goes on across our saves that leave its variable alone.

use std::sync::Arc;

use super::axes::Lengths;
use super::leap_seconds::leap_second_warning;
use super::schema::{Description, Schema};
use super::stems;
use super::values::{Cdf, Dataset, Values, Variable};
use super::warning::Warning;
use crate::base::{Error, Id, Result};
use crate::cdf::Header;
use crate::file::{Snapshot, StoredVariable};
use crate::store::Caller;

impl Dataset {
    /// What a CDF's own directory shows, with the caller's rights.
    pub fn of(caller: &Caller, snapshot: &Arc<Snapshot>) -> Result<Arc<Self>> {
        snapshot
            .cache()
            .metadata
            .get_or_make(snapshot.id().with(caller), || Self::read(caller, snapshot))
    }

    /// As [`Snapshot::forget`], with what [`Self::of`] has made.
    pub fn forget(caller: &Caller, snapshot: &Snapshot) {
        snapshot.cache().metadata.remove::<Self>(snapshot.id().with(caller));
        snapshot.forget();
    }

    fn read(caller: &Caller, snapshot: &Arc<Snapshot>) -> Result<Self> {
        let header = snapshot.header(caller)?;
        let mut schema = Schema::of_header(&header, snapshot.envelope.compression());
        schema.variables.assign_axes(Lengths::MustAgree);
        let numbers = 0..header.variables.len();
        let warning = leap_second_warning(caller, snapshot, &header, numbers.clone())?;
        schema.warnings.extend(warning.map(Warning::from));
        schema.fingerprint = snapshot.fingerprint();
        let stored = numbers.map(|number| snapshot.variable(&header, number));
        let values = stored.map(|stored| Values::of_stored(caller, stored)).collect();

        let mut dataset = Self::new(snapshot.id(), schema, values);
        dataset.version = snapshot.version();
        dataset.cdf = Some(Cdf { snapshot: snapshot.clone(), header });
        let (caller, snapshot) = (caller.clone(), snapshot.clone());
        dataset.find_damage = Some(Arc::new(move || snapshot.problems(&caller)));
        Ok(dataset)
    }

    /// Only the variable with this stem, without attributes or a time axis, which is enough for
    /// its values and costs next to nothing. `None` if it takes [`Self::of`] to find the variable.
    pub fn of_one_variable(
        caller: &Caller,
        snapshot: &Arc<Snapshot>,
        outline: &Header,
        stem: &str,
    ) -> Option<Self> {
        // The first variable of each name has the stem that stands for the name.
        let name = stems::name_of(stem.as_bytes()).ok().filter(|name| !name.is_empty())?;
        let number = outline.number_of(&name)?;
        let stored = &outline.variables[number];

        let mut dataset = Self::new(snapshot.id(), Schema::default(), Vec::new());
        let warning = leap_second_warning(caller, snapshot, outline, [number]).ok()?;
        dataset.schema.warnings.extend(warning.map(Warning::from));
        let description = Description::without_attributes(stored).into();
        dataset.push(Variable {
            schema: dataset.schema.variables.next(&name, stored.records(), description),
            values: Values::of_stored(caller, snapshot.variable(outline, number)),
        });
        Some(dataset)
    }

    /// A file that is no CDF, or too damaged to show anything of.
    pub fn unreadable(error: &Error) -> Self {
        let schema = Schema { errors: vec![error.message.clone()], ..Schema::default() };
        Self::new(Id::of(&error.message), schema, Vec::new())
    }
}

impl Values {
    pub fn of_stored(caller: &Caller, stored: StoredVariable) -> Self {
        let (caller, cache) = (caller.clone(), stored.snapshot.cache().clone());
        Self::new(stored.id(), &cache, move || stored.open(&caller))
    }
}
