//! What the ISTP attributes call a variable and its components, for people to read.

use std::borrow::Cow;

use super::schema::{Description, Schema, VariableSchema};
use super::values::{Dataset, Variable};
use crate::base::Result;
use crate::base::text::decode;
use crate::cdf::Number;

/// A record of text that is bigger than this is no list of labels or units.
const MAX_TEXT_BYTES: u64 = 16 << 20;

impl Description {
    /// A line on what the variable is.
    pub fn summary(&self) -> Option<Cow<'_, str>> {
        self.text("CATDESC").or_else(|| self.text("FIELDNAM"))
    }
}

impl Schema {
    /// The first entry of a global attribute, if that is text.
    pub fn global_text(&self, name: &str) -> Option<String> {
        let attributes = &self.file.as_ref()?.attributes;
        let attribute = attributes.iter().find(|attribute| *attribute.name == *name)?;
        let text = attribute.entries.iter().flatten().next()?.text()?;
        Some(text.trim().to_owned()).filter(|text| !text.is_empty())
    }
}

impl Dataset {
    /// UNITS, or else the different ones that UNIT_PTR leads to.
    pub fn units(&self, variable: &VariableSchema) -> Result<Option<String>> {
        if let Some(units) = variable.text("UNITS") {
            return Ok(Some(units.trim().into()));
        }
        let Some(pointed) = self.pointed_to(variable, "UNIT_PTR") else { return Ok(None) };
        let mut units = pointed.despite_refusal().first_texts()?;
        units.retain(|unit| !unit.is_empty());
        units.dedup();
        Ok((!units.is_empty()).then(|| units.join(", ")))
    }

    /// The labels along a dimension of a record, counted from 0. `None` unless each index has one
    /// of its own.
    pub fn labels(
        &self,
        variable: &VariableSchema,
        dimension: usize,
    ) -> Result<Option<Vec<String>>> {
        for prefix in ["LABL_PTR", "LABEL", "DEPEND"] {
            let Some(pointed) = self.along(variable, prefix, dimension) else { continue };
            let labels = pointed.first_texts()?;
            if are_distinct(&labels) && !pointed.changes_by_record() {
                return Ok(Some(labels));
            }
        }
        Ok(None)
    }

    /// The numbers, such as energies, that DEPEND_n gives the indexes along a dimension.
    pub fn scale(&self, variable: &VariableSchema, dimension: usize) -> Option<Variable> {
        let scale = self.along(variable, "DEPEND", dimension)?;
        (!scale.ty.is_text() && !scale.is_time()).then_some(scale)
    }

    /// A constant [`Self::scale`] as text, with its units, and with no more digits than it takes to
    /// tell its values apart.
    pub fn scale_as_labels(
        &self,
        variable: &VariableSchema,
        dimension: usize,
    ) -> Result<Option<Vec<String>>> {
        let scale = self.scale(variable, dimension).filter(|scale| !scale.changes_by_record());
        let Some(scale) = scale else { return Ok(None) };
        let (scalar, units) = (scale.ty.scalar(), self.units(&scale)?.unwrap_or_default());
        let record = scale.values.open()?.to_vec(0..scale.record_bytes())?;
        let with_digits = |digits| {
            let label = |value| format!("{} {units}", briefly(scalar.read(value), digits));
            record.chunks(scalar.size()).map(|value| label(value).trim_end().into()).collect()
        };
        Ok([4, 7, 17]
            .into_iter()
            .map(with_digits)
            .find(|labels: &Vec<String>| are_distinct(labels)))
    }

    /// A DEPEND_n that gives each index along a dimension a lower and an upper edge.
    pub fn edges(&self, variable: &VariableSchema, dimension: usize) -> Option<Variable> {
        let edges = self.pointed_to(variable, &format!("DEPEND_{}", dimension + 1))?;
        let size = *variable.dims.get(dimension)?;
        let fits = edges.dims == [2, size] || edges.dims == [size, 2];
        (fits && !edges.ty.is_text() && !edges.is_time()).then_some(edges)
    }

    /// The variable that a numbered pointer names, if it has a value for each index.
    fn along(&self, variable: &VariableSchema, prefix: &str, dimension: usize) -> Option<Variable> {
        let pointed = self.pointed_to(variable, &format!("{prefix}_{}", dimension + 1))?;
        let size = *variable.dims.get(dimension)?;
        (pointed.values_per_record() == u64::from(size)).then_some(pointed)
    }

    fn pointed_to(&self, variable: &VariableSchema, pointer: &str) -> Option<Variable> {
        let pointed = self.variable(self.schema.variables.target(variable, pointer)?);
        (pointed.records > 0).then_some(pointed)
    }
}

impl Variable {
    fn changes_by_record(&self) -> bool {
        self.records > 1
    }

    /// The strings of the first record, without their padding. Numbers have none.
    pub fn first_texts(&self) -> Result<Vec<String>> {
        if !self.ty.is_text() || self.records == 0 || self.record_bytes() > MAX_TEXT_BYTES {
            return Ok(Vec::new());
        }
        let record = self.values.open()?.to_vec(0..self.record_bytes())?;
        let trimmed = |value| decode(value).trim_matches([' ', '\0']).to_owned();
        Ok(record.chunks(self.value_bytes() as usize).map(trimmed).collect())
    }
}

fn are_distinct(labels: &[String]) -> bool {
    let distinct: foldhash::HashSet<&String> =
        labels.iter().filter(|label| !label.is_empty()).collect();
    !labels.is_empty() && distinct.len() == labels.len()
}

/// A float with so many significant digits at most.
fn briefly(number: Number, digits: usize) -> String {
    let Number::Real(real) = number else { return number.to_string() };
    let rounded: f64 =
        format!("{real:.*e}", digits - 1).parse().expect("a float's own text is a number");
    let is_plain = rounded == 0.0 || (1e-4..1e7).contains(&rounded.abs());
    if is_plain { rounded.to_string() } else { format!("{rounded:e}") }
}
