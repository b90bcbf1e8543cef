//! One CDF with each variable made as long as its time axis, as a range needs it.

use std::sync::Arc;

use crate::base::limits;
use crate::cache::{Concat, Pattern};
use crate::dataset::axes::Lengths;
use crate::dataset::fill;
use crate::dataset::retype::TargetForm;
use crate::dataset::schema::VariableSchema;
use crate::dataset::values::{Dataset, Variable};
use crate::dataset::warning::Warning;

impl Dataset {
    /// Supplies the records that a variable lacks and cuts those past its axis, with a warning.
    pub fn fitted_to_axes(&self) -> Self {
        let mut variables = self.schema.variables.clone();
        variables.assign_axes(Lengths::MayDiffer);
        let mut warnings = Vec::new();
        let mut view = self.derive(|mut variable| {
            let assigned = variables.named(&variable.name).expect("the names are the same");
            variable.schema.axis = assigned.axis.clone();
            let axis = variables.index_of_axis(assigned).map(|axis| &variables[axis]);
            let Some(axis) = axis.filter(|axis| axis.records != variable.records) else {
                return Ok(variable);
            };
            let (name, own, times) = (variable.name.clone(), variable.records, axis.records);
            let fitted = with_records(variable, times)?;
            let outcome = if own < times { "the rest are fill" } else { "the rest are cut" };
            let axis = &axis.name;
            let text = format!("it has {own} records for {times} times in {axis}; {outcome}");
            warnings.push(Warning::about(&name, text));
            Ok(fitted)
        });
        view.schema.warnings.append(&mut warnings);
        view
    }
}

fn with_records(mut variable: Variable, records: u64) -> Result<Variable, String> {
    if variable.records < records && variable.is_integer() && variable.declared_fill().is_none() {
        variable = with_spare_value(variable);
    }
    let size = records.saturating_mul(variable.record_bytes());
    if size > limits::VARIABLE_BYTES {
        let max = limits::VARIABLE_BYTES >> 40;
        return Err(format!("as long as its time axis, it would pass the limit of {max} TiB"));
    }
    let fill = variable.supplied_value();
    variable.schema.records = records;
    let id = variable.values.id.with(("fitted", size, &fill));
    variable.values = variable.values.remade(id, move |values| {
        let (mut fitted, kept) = (Concat::default(), values.size().min(size));
        fitted.push(values, 0..kept);
        fitted.push_whole(Arc::new(Pattern { value: fill.clone(), size: size - kept }));
        Ok(Arc::new(fitted))
    });
    Ok(variable)
}

/// An integer in a type that has a value for fill, which it declares.
fn with_spare_value(own: Variable) -> Variable {
    let ty = fill::type_with_spare_value(own.ty, &[&own]);
    let mut schema = VariableSchema { is_widened: ty != own.ty, ..own.schema.clone() };
    schema.description_mut().set_type(ty, 1);
    schema.description_mut().declare_fill(fill::standard(ty, 1));
    let (description, supplied) = (schema.description.clone(), schema.supplied_value());
    Variable {
        values: TargetForm { description, supplied, rewrites_fill: true }.convert(&own),
        schema,
    }
}
