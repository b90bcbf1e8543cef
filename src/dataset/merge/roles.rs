//! Whether a variable of a merge is a constant or lies on a time axis, and on which.

use std::collections::VecDeque;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::columns::{Column, ColumnTable, FileVariable};
use super::summary::meaning_of;
use super::unify;
use crate::base::{Context, Result};
use crate::cdf::is_pointer;
use crate::dataset::schema::{Description, Mask};
use crate::dataset::views::range::NO_AXIS;
use crate::store::Caller;

#[derive(Clone)]
pub enum Role {
    /// The same in all files.
    Constant,
    /// It varies along this axis in some file.
    Series(Arc<str>),
    /// A constant that differs between these two files, and has yet to be given an axis.
    Differing(FileVariable, FileVariable),
    LeftOut(String),
}

/// A column, with its attributes from the file at `cell`.
pub struct DraftVariable<'a> {
    pub column: &'a Column,
    pub cell: FileVariable,
    pub description: Arc<Description>,
    pub role: Role,
    /// The files whose part of it is fill, for damage.
    pub spoilt_files: Vec<usize>,
}

/// A column's role, and the file that describes it.
pub fn role_of(
    caller: &Caller,
    table: &ColumnTable,
    column: &Column,
    mask: Mask,
) -> Result<(FileVariable, Role)> {
    let all = table.appearances(column);
    if all.iter().any(|one| one.variable.record_varying) {
        let role = match unify::common_axis(&all) {
            Ok(Some(axis)) => Role::Series(axis),
            Ok(None) => Role::LeftOut(NO_AXIS.into()),
            Err(reason) => Role::LeftOut(reason),
        };
        return Ok((table.newest(column), role));
    }
    let mut constants: Vec<_> = table.constants(column).collect();
    if mask == Mask::Invalid && all.iter().any(|one| one.variable.is_limited()) {
        // Equal values can be valid in one file and not in another.
        constants.dedup_by_key(|(cell, meaning)| (table.group_of[cell.file], *meaning));
        for (cell, meaning) in &mut constants {
            let member = &table.files[cell.file];
            let masked = member.summary.variable(caller, cell.index).masked(mask);
            *meaning = meaning_of(&masked).about(member.name())?;
        }
    }
    let Some(&(newest, meaning)) = constants.first() else {
        return Ok((table.newest(column), Role::Constant));
    };
    let other = constants.iter().find(|(_, other)| *other != meaning);
    Ok((newest, other.map_or(Role::Constant, |&(older, _)| Role::Differing(older, newest))))
}

/// For each draft, the indexes of those that point to it.
pub struct Referrers(Vec<Vec<usize>>);

impl Referrers {
    pub fn of(drafts: &[DraftVariable]) -> Self {
        let mut named_by = vec![Vec::new(); drafts.len()];
        if !drafts.iter().any(|draft| matches!(draft.role, Role::Differing(..))) {
            return Self(named_by);
        }
        let names = drafts.iter().map(|draft| draft.column.name.to_lowercase());
        let indexes: HashMap<String, usize> = names.zip(0..).collect();
        for (index, DraftVariable { description, .. }) in drafts.iter().enumerate() {
            for name in description.attributes.iter().map(|attribute| &attribute.name) {
                let target = description.text(name).filter(|_| is_pointer(name));
                if let Some(&target) = target.and_then(|name| indexes.get(&name.to_lowercase())) {
                    named_by[target].push(index);
                }
            }
        }
        Self(named_by)
    }

    /// The axes of the variables that point to a constant, directly or through other constants.
    pub fn axes_of(&self, drafts: &[DraftVariable], constant: usize) -> Vec<Arc<str>> {
        let (mut axes, mut seen) = (Vec::new(), HashSet::from_iter([constant]));
        let mut pending = VecDeque::from([constant]);
        while let Some(index) = pending.pop_front() {
            for &pointing in self.0[index].iter().filter(|&&pointing| seen.insert(pointing)) {
                match &drafts[pointing].role {
                    Role::Series(axis) => axes.push(axis.clone()),
                    _ => pending.push_back(pointing),
                }
            }
        }
        axes
    }
}
