//! What becomes of each virtual variable of one file.

use std::sync::Arc;

use foldhash::HashSet;

use super::formula::Formula;
use super::function::{Function, Majority};
use crate::dataset::master::{Amended, Origin};
use crate::dataset::schema::{VariableSchema, Variables};

/// How deep virtual variables may be built on each other. Each level may double the work of a read.
const MAX_DEPTH: usize = 8;

#[derive(Clone)]
enum Outcome {
    /// It is not virtual, or its file has real values for it.
    Stored,
    Computed(VariableSchema, Arc<Formula>),
    /// With the cause.
    LeftOut(String),
}

impl Amended {
    /// Gives each virtual variable a formula, keeps what it has stored, or leaves it out.
    pub(in crate::dataset) fn with_virtuals_settled(self, majority: Majority) -> Self {
        if !self.variables.iter().any(|variable| variable.is_virtual()) {
            return self;
        }
        let outcomes = Settler::new(&self, majority).settle();
        let mut settled = Self::default();
        for (index, outcome) in outcomes.iter().enumerate() {
            let (mut variable, origin) = match outcome.clone() {
                Outcome::Stored => (self.variables[index].clone(), self.origins[index].clone()),
                Outcome::Computed(variable, formula) => (variable, Origin::Computed(formula)),
                Outcome::LeftOut(cause) => {
                    let variable = &self.variables[index];
                    settled.left_out.push((variable.name.clone(), reason(variable, &cause)));
                    continue;
                }
            };
            variable.has_virtual_values = variable.is_virtual();
            // A stored variable is not put in doubt by a time that only its master has.
            let is_lost = |time: usize| {
                matches!(outcomes[time], Outcome::LeftOut(_))
                    && (variable.is_virtual() || !matches!(self.origins[time], Origin::Master(_)))
            };
            variable.has_lost_axis =
                self.variables.target(&variable, "DEPEND_0").is_some_and(is_lost);
            settled.variables.push(variable);
            settled.origins.push(origin);
        }
        settled
    }
}

fn reason(variable: &VariableSchema, cause: &str) -> String {
    match variable.function_name() {
        Some(function) => format!("it is virtual, by {}, and {cause}", function.trim()),
        None => format!("it is virtual, and {cause}"),
    }
}

struct Settler<'a> {
    variables: &'a Variables,
    origins: &'a [Origin],
    majority: Majority,
    /// The variables that are the DEPEND_0 of an ordinary one of their own length.
    fitting_times: HashSet<usize>,
    /// `None` until it is settled.
    outcomes: Vec<Option<Outcome>>,
}

impl<'a> Settler<'a> {
    fn new(amended: &'a Amended, majority: Majority) -> Self {
        let variables = &amended.variables;
        let ordinary = variables.iter().filter(|variable| !variable.is_virtual());
        let fitting_times = ordinary.filter_map(|variable| {
            let time = variables.target(variable, "DEPEND_0")?;
            (variables[time].records == variable.records).then_some(time)
        });
        let outcome = |own: &VariableSchema| (!own.is_virtual()).then_some(Outcome::Stored);
        Self {
            variables,
            origins: &amended.origins,
            majority,
            fitting_times: fitting_times.collect(),
            outcomes: variables.iter().map(outcome).collect(),
        }
    }

    /// Each round settles those whose components the rounds before it have settled.
    fn settle(mut self) -> Vec<Outcome> {
        let indexes = 0..self.variables.len();
        for _ in 0..MAX_DEPTH {
            let unsettled = indexes.clone().filter(|&index| self.outcomes[index].is_none());
            let ready: Vec<_> = unsettled.map(|index| (index, self.outcome_of(index))).collect();
            ready.into_iter().for_each(|(index, outcome)| self.outcomes[index] = outcome);
        }
        let cause = format!("its components lead in a circle, or over {MAX_DEPTH} deep");
        let outcome = |index: usize| match &self.outcomes[index] {
            Some(outcome) => outcome.clone(),
            None => self.without_formula(index, cause.clone()),
        };
        indexes.map(outcome).collect()
    }

    /// `None` if it has to wait for a component.
    fn outcome_of(&self, index: usize) -> Option<Outcome> {
        let own = &self.variables[index];
        let function = match Function::of(own) {
            Ok(function) => function,
            Err(cause) => return Some(self.without_formula(index, cause)),
        };
        let mut inputs = Vec::new();
        for pointer in function.components() {
            match self.component(own, pointer)? {
                Ok(input) => inputs.push(input),
                Err(cause) => return Some(self.without_formula(index, cause)),
            }
        }
        if self.has_several_records(index) && own.records == inputs[0].records {
            return Some(Outcome::Stored);
        }
        let (formula, mut description) = match Formula::new(function, own, &inputs, self.majority) {
            Ok(found) => found,
            Err(cause) => return Some(self.without_formula(index, cause)),
        };
        let pointers = ["DEPEND_0", "DEPEND_TIME"];
        if pointers.iter().all(|pointer| own.text(pointer).is_none()) {
            for pointer in pointers {
                inputs[0].text(pointer).inspect(|time| description.set_text(pointer, time));
            }
        }
        let (records, description) = (inputs[0].records, description.into());
        let computed = VariableSchema { records, description, ..own.clone() };
        Some(Outcome::Computed(computed, formula.into()))
    }

    /// `None` if it is not settled yet.
    fn component(
        &self,
        variable: &VariableSchema,
        pointer: &str,
    ) -> Option<Result<&VariableSchema, String>> {
        let Some(name) = variable.text(pointer) else {
            return Some(Err(format!("it has no {pointer}")));
        };
        let Some(index) = self.variables.target(variable, pointer) else {
            return Some(Err(format!("its {pointer}, {name}, is missing")));
        };
        Some(match self.outcomes[index].as_ref()? {
            Outcome::Stored => Ok(&self.variables[index]),
            Outcome::Computed(computed, _) => Ok(computed),
            Outcome::LeftOut(_) => Err(format!("its {pointer}, {name}, is left out")),
        })
    }

    fn has_several_records(&self, index: usize) -> bool {
        self.variables[index].records > 1 && !matches!(self.origins[index], Origin::Master(_))
    }

    /// What cannot be computed stays if it is as long as what it belongs with, and so is real.
    fn without_formula(&self, index: usize, cause: String) -> Outcome {
        let own = &self.variables[index];
        let mut related = ["COMPONENT_0", "DEPEND_0", "DEPEND_TIME"]
            .iter()
            .filter_map(|pointer| self.variables.target(own, pointer))
            .map(|other| &self.variables[other]);
        let fits = self.fitting_times.contains(&index)
            || related.any(|other| !other.is_virtual() && other.records == own.records);
        if fits && self.has_several_records(index) {
            Outcome::Stored
        } else {
            Outcome::LeftOut(cause)
        }
    }
}
