//! A view's variables as a CDF of their own must have them, by the ISTP guidelines.

use crate::cdf::{DataType, Number, Scalar, Value, is_pointer};
use crate::dataset::{Dataset, Description, LIMITS, Variable, VariableSchema, fill};
use crate::dataset::{Method, is_part_of_definition};

/// Makes a variable's fill and attributes agree with what the view has done to it and to others.
pub fn adapted(dataset: &Dataset, variable: Variable) -> Variable {
    let mut variable = with_fillval_for_nan(variable);
    adapt_pointers(dataset, &mut variable.schema);
    let is_computed = variable.has_virtual_values;
    let description = variable.schema.description_mut();
    if is_computed {
        description.attributes.retain(|attribute| !is_part_of_definition(&attribute.name));
    }
    // A count has no fill, but the guidelines want it to declare one.
    let has_counts = dataset.schema.bins.is_some_and(|bins| bins.grid.method == Method::Count);
    if has_counts && description.record_varying && description.is_integer() {
        description.declare_fill(fill::standard(description.ty, 1));
    }
    for name in LIMITS {
        if let Some(value) = in_own_type(description, name) {
            description.set_attribute(name, value);
        }
    }
    if let Some(format) = fitting_format(description) {
        description.remove_attribute("FORM_PTR");
        description.set_text("FORMAT", &format);
    }
    variable
}

fn with_fillval_for_nan(mut variable: Variable) -> Variable {
    if !variable.has_masked_fill() {
        return variable;
    }
    let (ty, standard) = (variable.ty, fill::standard(variable.ty, 1));
    let is_nan = |value: &Vec<u8>| ty.scalar().read(value).nearest_f64().is_nan();
    let declared = variable.declared_fill().filter(|declared| !is_nan(declared));
    if variable.is_time() {
        return variable.with_replaced(vec![standard.clone()], declared.unwrap_or(standard));
    }
    if declared.is_none() {
        variable.schema.description_mut().declare_fill(standard.clone());
    }
    variable.with_replaced(vec![fill::nan(ty)], declared.unwrap_or(standard))
}

fn adapt_pointers(dataset: &Dataset, variable: &mut VariableSchema) {
    let can_be_named = |axis: &Variable| axis.is_time() || axis.unix_unit().is_some();
    let axis = dataset.axis_of(variable).filter(can_be_named);
    let unnamed_axis =
        axis.filter(|_| !variable.is_axis() && variable.attribute("DEPEND_0").is_none());
    // `@unix` leaves a time's uncertainties in their old unit, which would be taken for seconds.
    let variables = &dataset.schema.variables;
    for pointer in ["DELTA_PLUS_VAR", "DELTA_MINUS_VAR"] {
        let delta = variables.target(variable, pointer).map(|index| &variables[index]);
        let has_other_unit =
            delta.is_some_and(|delta| delta.text("UNITS") != variable.text("UNITS"));
        if has_other_unit && variable.unix_unit().is_some() {
            variable.description_mut().remove_attribute(pointer);
        }
    }
    let description = variable.description_mut();
    if let Some(axis) = unnamed_axis {
        description.set_text("DEPEND_0", &axis.name);
    }
    description.attributes.retain(|attribute| {
        let target = attribute.value.text().filter(|_| is_pointer(&attribute.name));
        target.is_none_or(|name| dataset.schema.why_left_out(name.trim_end_matches(' ')).is_none())
    });
}

/// A FORMAT for integers that have become floats, or for strings that have grown.
fn fitting_format(variable: &Description) -> Option<String> {
    let format = variable.text("FORMAT")?.trim().trim_matches(['(', ')']).to_uppercase();
    let width = format.split(|c: char| !c.is_ascii_digit()).find(|digits| !digits.is_empty());
    let width: u32 = width.and_then(|digits| digits.parse().ok()).unwrap_or(20);
    let is_for_integers =
        format.starts_with(['I', 'Z', 'O', 'B']) || format.ends_with(['D', 'I', 'U', 'X']);
    if variable.ty.is_float() && is_for_integers {
        return Some(format!("F{}.1", width.saturating_add(2)));
    }
    let is_too_narrow =
        variable.ty.is_text() && format.starts_with('A') && width < variable.elements;
    is_too_narrow.then(|| format!("A{}", variable.elements))
}

/// An attribute in the variable's type, if it has another and that can hold it.
fn in_own_type(variable: &Description, name: &str) -> Option<Value> {
    let (old, ty) = (variable.attribute(name)?, variable.ty);
    let is_number = |ty: DataType| !ty.is_text() && ty.time().is_none();
    if old.ty == ty || !is_number(old.ty) || !is_number(ty) {
        return None;
    }
    let mut bytes = vec![0; old.bytes.len() / old.ty.size() * ty.size()];
    for (old_bytes, new_bytes) in old.bytes.chunks(old.ty.size()).zip(bytes.chunks_mut(ty.size())) {
        let mut number = old.ty.scalar().read(old_bytes);
        if ty.scalar() == Scalar::Real(8) {
            // As `@valid` rounds the values of a 64-bit integer.
            number = Number::Real(number.nearest_f64());
        }
        ty.scalar().write(number, new_bytes)?;
    }
    Some(Value { ty, bytes: bytes.into(), strings: 0 })
}
