//! Tables that a file stores along the record axis, such as one energy in each record.
//!
//! They do not vary with time, even if they are as long as the times by chance. So views turn them
//! into constants, which no range cuts and no merge joins end to end.

use super::schema::{VariableSchema, Variables};
use crate::base::limits;
use crate::cdf::is_pointer;

/// How a variable that varies by record becomes a constant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TableForm {
    /// Its records are its first dimension.
    AlongRecords,
    /// Its only record is all of it.
    OneRecord,
}

/// The `n` of `DEPEND_n`, from 1.
pub fn depend_number(attribute: &str) -> Option<usize> {
    attribute.strip_prefix("DEPEND_")?.parse().ok().filter(|&number| number > 0)
}

impl Variables {
    /// The variables that others name as a DEPEND_n, each with the size of that dimension.
    pub(super) fn coordinates(&self) -> impl Iterator<Item = (usize, Option<u32>)> {
        self.iter().flat_map(move |variable| {
            variable.attributes.iter().filter_map(move |attribute| {
                let number = depend_number(&attribute.name)?;
                let target = self.target(variable, &attribute.name)?;
                let is_itself = self[target].name == variable.name;
                (!is_itself).then(|| (target, variable.dims.get(number - 1).copied()))
            })
        })
    }

    /// For each variable, whether it is such a table.
    pub(super) fn tables(&self) -> Vec<Option<TableForm>> {
        let mut holds_times: Vec<bool> = self
            .iter()
            .map(|variable| variable.is_time() || variable.unix_unit().is_some())
            .collect();
        for seconds in self.iter().filter_map(|variable| self.target(variable, "DEPEND_TIME")) {
            holds_times[seconds] = true;
        }
        let names_a_time = |variable: &VariableSchema| {
            let mut named =
                ["DEPEND_0", "DEPEND_TIME"].iter().filter_map(|p| self.target(variable, p));
            named.any(|target| holds_times[target])
        };
        let names_nothing = |variable: &VariableSchema| {
            variable.text("DEPEND_0").is_none() && !names_a_time(variable)
        };

        let mut tables = vec![None; self.len()];
        for (index, variable) in self.iter().enumerate().filter(|(_, own)| !names_a_time(own)) {
            let steps = self.target(variable, "DEPEND_0");
            let Some(steps) = steps.filter(|&steps| !names_a_time(&self[steps])) else { continue };
            tables[index] = Some(TableForm::AlongRecords);
            if names_nothing(&self[steps]) {
                tables[steps] = Some(TableForm::AlongRecords);
            }
        }
        for (index, size) in self.coordinates() {
            let variable = &self[index];
            let is_as_long = size.is_some_and(|size| {
                u64::from(size) == variable.records && !variable.dims.contains(&size)
            });
            if is_as_long && names_nothing(variable) {
                tables[index] = Some(TableForm::AlongRecords);
            } else if variable.records == 1 {
                tables[index] = Some(TableForm::OneRecord);
            }
        }
        for (index, variable) in self.iter().enumerate() {
            let is_clock = holds_times[index] && variable.is_series();
            let fits =
                variable.size() <= limits::RECORD_BYTES && variable.dims.len() < limits::DIMENSIONS;
            if is_clock || !fits || !variable.record_varying || variable.records == 0 {
                tables[index] = None;
            }
        }
        tables
    }
}

impl TableForm {
    /// Makes the variable a constant with the same bytes.
    pub(super) fn apply(self, variable: &mut VariableSchema) {
        let (name, records) = (variable.name.clone(), variable.records);
        variable.records = 1;
        let description = variable.description_mut();
        description.record_varying = false;
        if self == Self::OneRecord || description.text("DEPEND_0").is_some_and(|own| own == *name) {
            description.remove_attribute("DEPEND_0");
        }
        if self == Self::OneRecord {
            return;
        }
        description.dims.insert(0, records as u32);
        for attribute in &mut description.attributes {
            if let Some(shifted) = for_next_dimension(&attribute.name) {
                attribute.name = shifted.into();
            }
        }
    }
}

/// `LABL_PTR_2` for `LABL_PTR_1`.
fn for_next_dimension(attribute: &str) -> Option<String> {
    let (prefix, number) = attribute.rsplit_once('_')?;
    let next = number.parse::<u32>().ok()?.checked_add(1)?;
    (is_pointer(attribute) && prefix != "COMPONENT").then(|| format!("{prefix}_{next}"))
}
