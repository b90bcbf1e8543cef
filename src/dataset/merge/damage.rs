//! Which variables a damaged file spoils. By default they are refused, and below `@lenient` the
//! file's part of them is fill.

use super::columns::{Column, ColumnTable};
use super::member::Member;
use super::plan::MergePlan;
use crate::base::{Context, Error, Result};
use crate::dataset::refusal;
use crate::dataset::schema::Mask;
use crate::store::Caller;

/// Why a variable cannot be right, by what the files' summaries show. `axis` is its time axis.
pub fn refusal(
    plan: &MergePlan,
    table: &ColumnTable,
    column: &Column,
    axis: Option<&str>,
    mask: Mask,
) -> Option<Error> {
    let refuse = |member: &Member, problem: &str| refusal::for_damage(member.name(), problem);
    for member in &plan.damaged {
        if let Some(problem) = axis.and_then(|axis| member.summary.damage_to(axis)) {
            return Some(refuse(member, problem));
        }
    }
    for member in table.partial_files.iter().map(|&file| &table.files[file]) {
        if let Some(problem) = member.summary.damage_to(&column.name) {
            return Some(refuse(member, problem));
        }
        if let Some(attribute) = lost_attribute(member, table, column, mask) {
            let problem = format!("{}: its {attribute} is lost", column.name);
            return Some(refuse(member, &problem));
        }
    }
    None
}

/// An attribute that judges the variable's values in other files, and that this one may have lost.
fn lost_attribute(
    member: &Member,
    table: &ColumnTable,
    column: &Column,
    mask: Mask,
) -> Option<&'static str> {
    let layout = &member.summary.layout;
    let own = layout.variables.named(&column.name).filter(|_| layout.attributes_lost)?;
    let all = table.appearances(column);
    let is_lost = |name: &&str| {
        own.attribute(name).is_none()
            && all.iter().any(|one| one.variable.attribute(name).is_some())
    };
    let judging: &[_] =
        if mask == Mask::Invalid { &["FILLVAL", "VALIDMIN", "VALIDMAX"] } else { &["FILLVAL"] };
    judging.iter().copied().find(is_lost)
}

/// The files in which a variable is damaged, in rising order. `suspects` are those with any damage.
pub fn spoilt_files(
    caller: &Caller,
    table: &ColumnTable,
    column: &Column,
    suspects: &[usize],
) -> Result<Vec<usize>> {
    let mut spoilt = Vec::new();
    for &file in suspects {
        let member = &table.files[file];
        let Some(index) = column.indexes[table.group_of[file]] else { continue };
        let index_damage = || member.summary.index_damage(caller, index).about(member.name());
        if member.summary.damage_to(&column.name).is_some() || index_damage()?.is_some() {
            spoilt.push(file);
        }
    }
    Ok(spoilt)
}
