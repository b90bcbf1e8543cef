//! Which variables go into a converted file. Each is given by its index in the dataset.

use std::collections::{BTreeMap, BTreeSet};

use crate::base::{Result, ensure, error};
use crate::dataset::{Schema, Variables};

/// The variables that `--vars` names, each once and in that order. One argument is a list with
/// commas, unless it is itself a name.
pub fn named(schema: &Schema, arguments: &[String]) -> Result<Vec<usize>> {
    let variables = &schema.variables;
    let find = |name: &str| variables.index_of_name(name).or_else(|| variables.index_of_stem(name));
    let mut indexes = Vec::new();
    for argument in arguments {
        let is_one_name = find(argument).is_some();
        for name in argument.split(|character| character == ',' && !is_one_name) {
            let index = find(name).or_else(|| find(name.trim()));
            indexes.push(index.ok_or_else(|| schema.absence_of(name))?);
        }
    }
    let mut seen = BTreeSet::new();
    indexes.retain(|&index| seen.insert(index));
    Ok(indexes)
}

/// What a table holds unless it is told: the variables over time whose VAR_TYPE is `data`, or that
/// have none and do not support another.
pub fn data_variables(variables: &Variables) -> Vec<usize> {
    let supporting: BTreeSet<usize> =
        variables.iter().flat_map(|variable| variables.pointed_to(variable)).collect();
    let is_data = |index: usize| match variables[index].text("VAR_TYPE") {
        Some(kind) => kind.trim().eq_ignore_ascii_case("data"),
        None => !supporting.contains(&index),
    };
    let is_over_time =
        |&index: &usize| variables[index].axis.is_some() && !variables[index].is_axis();
    let over_time = (0..variables.len()).filter(is_over_time).collect();
    let real = narrowed(over_time, |index| !variables[index].is_placeholder());
    narrowed(narrowed(real, is_data), |index| variables[index].records > 0)
}

/// Those that pass the test, or all if none does.
fn narrowed(indexes: Vec<usize>, test: impl Fn(usize) -> bool) -> Vec<usize> {
    let passing: Vec<usize> = indexes.iter().copied().filter(|&index| test(index)).collect();
    if passing.is_empty() { indexes } else { passing }
}

/// The one time axis of these variables.
pub fn shared_axis(variables: &Variables, indexes: &[usize]) -> Result<usize> {
    let mut by_axis: BTreeMap<usize, Vec<&str>> = BTreeMap::new();
    for variable in indexes.iter().map(|&index| &variables[index]) {
        let name = &variable.name;
        let axis = variables.index_of_axis(variable).ok_or_else(|| {
            error!(
                Invalid,
                "{name} has no time axis, so it has no place in a table; export it from @csv"
            )
        })?;
        by_axis.entry(axis).or_default().push(name);
    }
    let lists = by_axis
        .iter()
        .map(|(&axis, names)| format!("along {}: {}", variables[axis].name, names.join(",")));
    ensure!(
        by_axis.len() <= 1,
        Invalid,
        "a table has one time axis, so choose with --vars among the variables {}",
        lists.collect::<Vec<_>>().join("; or ")
    );
    let axis = by_axis.into_keys().next();
    axis.ok_or_else(|| {
        error!(Invalid, "no variable has a time axis; export them from @csv instead")
    })
}
