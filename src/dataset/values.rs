//! A schema together with where each variable's values come from. A dataset never changes, and
//! holds no open file.

use std::ops::Deref;
use std::sync::Arc;

use super::schema::{Schema, VariableSchema};
use super::warning::Warning;
use crate::base::{Error, Id, Result, error};
use crate::cache::Weigh;
use crate::cache::{Cache, ContentRef};
use crate::cdf::Header;
use crate::file::Snapshot;

/// The way to one variable's values: little endian, row major, record after record.
#[derive(Clone)]
pub struct Values {
    /// Equal ids mean equal bytes.
    pub id: Id,
    pub cache: Arc<Cache>,
    /// For the seconds of `@unix`, the datetime64 values that they were rounded from.
    pub exact_times: Option<Arc<Values>>,
    /// Why these values, and all that are made from them, cannot be right.
    refusal: Option<Arc<Error>>,
    open: Arc<dyn Fn() -> Result<ContentRef> + Send + Sync>,
}

impl Values {
    pub fn new(
        id: Id,
        cache: &Arc<Cache>,
        open: impl Fn() -> Result<ContentRef> + Send + Sync + 'static,
    ) -> Self {
        Self { id, cache: cache.clone(), exact_times: None, refusal: None, open: Arc::new(open) }
    }

    /// Fails if the values are refused, or an index already shows damage.
    pub fn open(&self) -> Result<ContentRef> {
        self.check_refusal()?;
        (self.open)()
    }

    /// For what is made from these values, and has taken over their refusal.
    pub(super) fn open_despite_refusal(&self) -> Result<ContentRef> {
        (self.open)()
    }

    /// Refuses these values too if the others, which they are made from, are refused.
    pub(super) fn share_refusal(&mut self, other: &Self) {
        self.refusal = self.refusal.take().or_else(|| other.refusal.clone());
    }

    pub fn check_refusal(&self) -> Result<()> {
        self.refusal.as_deref().cloned().map_or(Ok(()), Err)
    }

    pub fn refuse(&mut self, reason: &Error) {
        self.refusal = Some(Arc::new(reason.clone()));
    }

    /// Values that are made from these. `id` tells them from all others.
    pub(super) fn remade(
        &self,
        id: Id,
        remake: impl Fn(ContentRef) -> Result<ContentRef> + Send + Sync + 'static,
    ) -> Self {
        let open = self.open.clone();
        let values = Self::new(id, &self.cache, move || remake(open()?));
        Self { refusal: self.refusal.clone(), ..values }
    }
}

/// One variable by itself. It is cheap to clone.
#[derive(Clone)]
pub struct Variable {
    pub schema: VariableSchema,
    pub values: Values,
}

impl Variable {
    /// The values that `@lenient` would show, for sizes and descriptions, which always work.
    pub fn despite_refusal(mut self) -> Self {
        self.values.refusal = None;
        let exact_times = self.values.exact_times.as_mut().map(Arc::make_mut);
        exact_times.into_iter().for_each(|times| times.refusal = None);
        self
    }
}

impl Deref for Variable {
    type Target = VariableSchema;

    fn deref(&self) -> &VariableSchema {
        &self.schema
    }
}

/// The CDF behind its own directory, whose variables are in the same order as the dataset's.
#[derive(Clone)]
pub struct Cdf {
    pub snapshot: Arc<Snapshot>,
    pub header: Arc<Header>,
}

/// Reads every index of a dataset's files, and says what is damaged.
pub type FindDamage = Arc<dyn Fn() -> Result<Vec<String>> + Send + Sync>;

/// Made for one caller, whose rights its values are read with.
#[derive(Clone)]
pub struct Dataset {
    /// Equal ids mean equal bytes in every file made from the dataset.
    pub id: Id,
    /// Changes when its files are seen to, and unlike the id, not for reading them anew.
    pub version: Id,
    pub schema: Schema,
    /// `None` for a merge or a view.
    pub cdf: Option<Cdf>,
    pub find_damage: Option<FindDamage>,
    /// For `@valid`, the same view under `@nan`, so that a plot can say what the limits hide. For
    /// a grid, that is its `@count`.
    pub without_limits: Option<Arc<Dataset>>,
    /// For `@valid` and any other grid than `@count`, that grid.
    pub counts: Option<Arc<Dataset>>,
    /// In the order of the schema's variables.
    values: Vec<Values>,
}

impl Dataset {
    /// `values` are those of the schema's variables, in their order.
    pub fn new(id: Id, schema: Schema, values: Vec<Values>) -> Self {
        assert_eq!(schema.variables.len(), values.len(), "each variable has its values");
        let (cdf, find_damage, without_limits, counts) = Default::default();
        Self { id, version: id, schema, cdf, find_damage, without_limits, counts, values }
    }

    /// Adds a variable whose name and stem are not taken.
    pub fn push(&mut self, variable: Variable) {
        self.schema.variables.push(variable.schema);
        self.values.push(variable.values);
    }

    pub fn variable(&self, index: usize) -> Variable {
        let schema = self.schema.variables[index].clone();
        Variable { schema, values: self.values[index].clone() }
    }

    pub fn variables(&self) -> impl Iterator<Item = Variable> {
        (0..self.values.len()).map(|index| self.variable(index))
    }

    pub fn named(&self, name: &str) -> Option<Variable> {
        self.schema.variables.index_of_name(name).map(|index| self.variable(index))
    }

    pub fn axis_of(&self, variable: &VariableSchema) -> Option<Variable> {
        self.named(variable.axis.as_ref()?)
    }

    /// A view of this dataset, with each variable changed, or else left out for a reason.
    /// It has this one's id until it is given its own.
    pub fn derive(&self, mut change: impl FnMut(Variable) -> Result<Variable, String>) -> Self {
        let mut view = Self::new(self.id, self.schema.without_variables(), Vec::new());
        view.find_damage = self.find_damage.clone();
        view.schema.left_out.get_or_insert_default();
        for variable in self.variables() {
            let name = variable.name.clone();
            match change(variable) {
                Ok(changed) => view.push(changed),
                Err(reason) => view.schema.leave_out(&name, reason),
            }
        }
        view
    }

    pub(super) fn refuse_all(&mut self, reason: &Error) {
        self.values.iter_mut().for_each(|values| values.refuse(reason));
    }

    /// The CDF that a write would change.
    pub fn cdf(&self) -> Result<&Cdf> {
        self.cdf.as_ref().ok_or_else(|| error!(ReadOnly, "the CDF cannot be read"))
    }

    /// What `@error.txt` says. This reads every index.
    pub fn problems(&self) -> Result<Vec<String>> {
        Ok([self.schema.errors.clone(), self.damage()?].concat())
    }

    /// All warnings, with the reasons for refusals. For a merge, this reads every index.
    pub fn warnings(&self) -> Result<Vec<String>> {
        let damage = if self.schema.is_merge() { self.damage()? } else { Vec::new() };
        Ok(self.schema.warnings.iter().map(Warning::to_string).chain(damage).collect())
    }

    fn damage(&self) -> Result<Vec<String>> {
        self.find_damage.as_ref().map_or(Ok(Vec::new()), |find| find())
    }
}

impl Weigh for Dataset {
    fn weight(&self) -> u64 {
        self.schema.weight()
    }
}
