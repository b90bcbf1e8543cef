//! What a view has to say, for which the files of `convert` and `export` have no room.

use std::sync::Arc;

use super::output::complain;
use crate::commands::info::omission;
use crate::dataset::{Dataset, LeftOut};

const MAX_LINES: usize = 20;

/// Prints the warnings and what was left out, of the `chosen` variables or else of all.
pub fn warn(dataset: &Dataset, chosen: Option<&[Arc<str>]>) {
    let is_chosen = |name: &str| chosen.is_none_or(|names| names.iter().any(|own| **own == *name));
    let (schema, misfits) = (&dataset.schema, dataset.schema.variables.misfits());
    let warnings =
        schema.warnings.iter().chain(&misfits).filter_map(|one| one.for_chosen(is_chosen));
    list("warning:", warnings.map(|warning| warning.to_string()).collect());

    let mut axes = schema.variables.iter().filter(|variable| variable.is_axis()).peekable();
    if axes.peek().is_some() && axes.all(|axis| axis.records == 0) {
        complain(
            &"warning: there are no records here; `cdffs info` shows the times that there are",
        );
    }
    let is_relevant = |one: &&LeftOut| match one {
        LeftOut::Variable { name, .. } => is_chosen(name),
        LeftOut::File { .. } => true,
    };
    list("left out", schema.left_out.iter().flatten().filter(is_relevant).map(omission).collect());
}

fn list(prefix: &str, items: Vec<String>) {
    for item in items.iter().take(MAX_LINES) {
        complain(&format!("{prefix} {item}"));
    }
    if items.len() > MAX_LINES {
        complain(&format!("{prefix} {} more, which `cdffs info` lists", items.len() - MAX_LINES));
    }
}
