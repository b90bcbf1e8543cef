//! The variables that a variable needs beside it: its time axis, labels, units and coordinates.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::schema::{Schema, VariableSchema, Variables};
use super::values::Dataset;
use super::virtuals::is_part_of_definition;
use crate::cdf::is_pointer;

impl Variables {
    pub fn pointed_to(&self, variable: &VariableSchema) -> Vec<usize> {
        // A variable that has its values no longer needs what they are computed from.
        let is_needed = |name: &str| !variable.has_virtual_values || !is_part_of_definition(name);
        let pointers =
            variable.attributes.iter().filter(|one| is_pointer(&one.name) && is_needed(&one.name));
        let targets = pointers.filter_map(|pointer| self.target(variable, &pointer.name));
        targets.chain(self.index_of_axis(variable)).collect()
    }

    /// These variables, their time axes and all that they point to, in the dataset's order.
    pub fn with_their_support(&self, mut wanted: Vec<usize>) -> Vec<usize> {
        let mut chosen = BTreeSet::new();
        while let Some(index) = wanted.pop() {
            if chosen.insert(index) {
                wanted.extend(self.pointed_to(&self[index]));
            }
        }
        chosen.into_iter().collect()
    }
}

impl Dataset {
    /// One variable and its support, for those who must not keep a wide dataset in memory.
    pub fn around(&self, name: &str) -> Self {
        let Schema { file, variables, bins, .. } = &self.schema;
        let schema = Schema { file: file.clone(), bins: *bins, ..Schema::default() };
        let mut part = Self::new(self.id.with(("around", name)), schema, Vec::new());
        for index in variables.with_their_support(Vec::from_iter(variables.index_of_name(name))) {
            part.push(self.variable(index));
        }
        let around = |view: &Arc<Self>| Arc::new(view.around(name));
        part.without_limits = self.without_limits.as_ref().map(around);
        part.counts = self.counts.as_ref().map(around);
        part
    }
}
