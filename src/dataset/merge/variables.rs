//! The variables of a merge: each column in its common form on its time axis, or left out.
//!
//! An error of the type `String` is the reason to leave a variable out.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::columns::{Column, ColumnTable, FileVariable};
use super::joined::JoinedColumn;
use super::notes::{Notes, Topic, list_files};
use super::plan::{MergePlan, Timeline};
use super::roles::{DraftVariable, Referrers, Role, role_of};
use super::unify::{Appearance, CommonForm};
use super::{damage, declarations};
use crate::base::{Error, Result};
use crate::dataset::refusal::Strictness;
use crate::dataset::retype::TargetForm;
use crate::dataset::schema::{Description, Mask, VariableSchema};
use crate::dataset::views::limits::Side;
use crate::store::Caller;

/// A variable of the merge.
pub struct Unified {
    pub schema: VariableSchema,
    pub column: JoinedColumn,
    pub refusal: Option<Error>,
}

/// How a file fails to match a variable's axis.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Misfit {
    Lacking,
    Uneven,
}

pub struct Unifier<'a> {
    pub caller: &'a Caller,
    pub plan: &'a MergePlan,
    pub table: &'a ColumnTable<'a>,
    pub mask: Mask,
    pub strictness: Strictness,
    pub notes: &'a mut Notes,
    /// The names of the variables so far, by the groups of files in which they do not fit.
    pub misfits: BTreeMap<(Misfit, Vec<usize>), Vec<Arc<str>>>,
}

impl Unifier<'_> {
    /// `suspects` are the files whose damage becomes fill. `describe` gives a variable in one file
    /// with all its attributes.
    pub fn unify_all(
        mut self,
        suspects: &[usize],
        mut describe: impl FnMut(FileVariable) -> Result<Arc<Description>>,
    ) -> Result<Vec<Unified>> {
        let mut drafts = Vec::new();
        for column in &self.table.columns {
            let (cell, role) = role_of(self.caller, self.table, column, self.mask)?;
            let role = self.unless_contradicted(column, role)?;
            let spoilt_files = damage::spoilt_files(self.caller, self.table, column, suspects)?;
            drafts.push(DraftVariable {
                column,
                cell,
                description: describe(cell)?,
                role,
                spoilt_files,
            });
        }
        let pointers = Referrers::of(&drafts);

        // Axes go first, since what lies on one that is left out goes with it.
        let mut axes = HashMap::default();
        for draft in &drafts {
            if matches!(&draft.role, Role::Series(axis) if *axis == draft.column.name) {
                axes.insert(draft.column.name.clone(), self.series(draft, &draft.column.name));
            }
        }
        let sound = axes.iter().filter(|(_, outcome)| outcome.is_ok());
        let sound: HashSet<_> = sound.map(|(name, _)| name.clone()).collect();

        let mut merged = Vec::new();
        for (index, draft) in drafts.iter().enumerate() {
            let outcome = axes.remove(&draft.column.name).unwrap_or_else(|| match &draft.role {
                Role::LeftOut(reason) => Err(reason.clone()),
                Role::Constant => self.constant(draft),
                Role::Series(axis) if sound.contains(axis) => self.series(draft, axis),
                Role::Series(axis) => Err(format!("its time axis {axis} is no axis in the merge")),
                Role::Differing(one, other) => {
                    let named = pointers.axes_of(&drafts, index);
                    let axis = self.longest(named.iter().filter(|axis| sound.contains(*axis)));
                    self.differing(draft, axis.or_else(|| self.longest(&sound)), [*one, *other])
                }
            });
            match outcome {
                Ok(variable) => merged.push(variable),
                Err(reason) => self.notes.leave_out_variable(&draft.column.name, reason),
            }
        }
        self.warn_of_misfits();
        self.leave_out_virtuals();
        Ok(merged)
    }

    /// Those that no file has values for, each with the newest file's reason.
    fn leave_out_virtuals(&mut self) {
        let mut named: HashSet<_> = self.table.columns.iter().map(|column| &column.name).collect();
        let all = self.table.groups.iter().rev().flat_map(|group| &group.layout.left_out);
        for (name, reason) in all.filter(|(name, _)| named.insert(name)) {
            self.notes.leave_out_variable(name, reason.clone());
        }
    }

    /// Where files contradict each other about a variable, or about what it is computed from.
    fn contradiction(&self, column: &Column) -> Result<Option<String>> {
        if let Some(reason) = declarations::first_contradiction(self.caller, self.table, column)? {
            return Ok(Some(reason));
        }
        let FileVariable { file, index } = self.table.newest(column);
        let layout = &self.table.files[file].summary.layout;
        let input = &layout.variables[layout.inputs(index)[0]].name;
        if *input == column.name {
            return Ok(None);
        }
        let other = self.table.columns.iter().find(|other| other.name == *input);
        let other = other.expect("each variable of a file has a column");
        let reason = declarations::first_contradiction(self.caller, self.table, other)?;
        Ok(reason.map(|reason| format!("it is computed from {input}, and {reason}")))
    }

    fn unless_contradicted(&mut self, column: &Column, role: Role) -> Result<Role> {
        if matches!(role, Role::LeftOut(_)) {
            return Ok(role);
        }
        let Some(reason) = self.contradiction(column)? else {
            return Ok(role);
        };
        if self.strictness == Strictness::Strict {
            let way_out =
                "take a range whose files agree, or add @lenient to join them as they are";
            return Ok(Role::LeftOut(format!("{reason}; {way_out}")));
        }
        self.warn(column, format!("{reason}, and values are not converted"));
        Ok(role)
    }

    fn warn(&mut self, column: &Column, text: String) {
        self.notes.warn_of(Topic::Variables, &column.name, text);
    }

    fn timeline(&self, axis: &str) -> Arc<Timeline> {
        self.plan.timelines.get(axis).cloned().unwrap_or_default()
    }

    fn longest<'n>(&self, axes: impl IntoIterator<Item = &'n Arc<str>>) -> Option<Arc<str>> {
        let shortness = |axis: &&'n Arc<str>| (u64::MAX - self.timeline(axis).records(), *axis);
        axes.into_iter().min_by_key(shortness).cloned()
    }

    fn constant(&mut self, draft: &DraftVariable) -> Result<Unified, String> {
        let mut timeline = Timeline::default();
        if self.table.variable(draft.cell).records > 0 {
            timeline.push(draft.cell.file, 0..1);
        }
        let has_gaps = draft.spoilt_files.contains(&draft.cell.file);
        let form = CommonForm::of(&[self.table.appearance(draft.cell)], self.mask, has_gaps)?;
        self.finish(draft, &form, None, timeline.into())
    }

    fn differing(
        &mut self,
        draft: &DraftVariable,
        axis: Option<Arc<str>>,
        cells: [FileVariable; 2],
    ) -> Result<Unified, String> {
        let [one, other] = cells.map(|cell| self.table.files[cell.file].name());
        let Some(axis) = axis else {
            return Err(format!("it differs between {one} and {other}, and there is no time axis"));
        };
        let merged = self.series(draft, &axis)?;
        let text =
            format!("the constant differs between {one} and {other}, so it varies along {axis}");
        self.warn(draft.column, text);
        Ok(merged)
    }

    fn series(&mut self, draft: &DraftVariable, axis: &Arc<str>) -> Result<Unified, String> {
        let (misfits, is_short) = self.misfits_of(draft.column, axis);
        let all = self.table.appearances(draft.column);
        let form = CommonForm::of(&all, self.mask, is_short || !draft.spoilt_files.is_empty())?;
        let merged = self.finish(draft, &form, Some(axis), self.timeline(axis))?;
        for misfit in misfits {
            self.misfits.entry(misfit).or_default().push(draft.column.name.clone());
        }
        if all.iter().any(|one| one.variable.dims != form.dims) {
            let dims = &form.dims;
            self.warn(
                draft.column,
                format!(
                    "records differ in size between files, and are padded to {dims:?} with fill"
                ),
            );
        }
        Ok(merged)
    }

    fn finish(
        &mut self,
        draft: &DraftVariable,
        form: &CommonForm,
        axis: Option<&Arc<str>>,
        timeline: Arc<Timeline>,
    ) -> Result<Unified, String> {
        let all = self.table.appearances(draft.column);
        let mut schema = VariableSchema {
            records: timeline.records(),
            axis: axis.cloned(),
            is_coordinate: all.iter().any(|one| one.variable.is_coordinate),
            mask: self.mask,
            description: draft.description.clone(),
            ..self.table.variable(draft.cell).clone()
        };
        form.apply(&mut schema)?;
        if all.len() > 1 {
            describe_all_files(schema.description_mut(), &all);
        }
        let mut texts: Vec<_> = all
            .iter()
            .flat_map(|one| one.variable.mask_warnings(self.mask))
            .map(|warning| warning.text)
            .collect();
        texts.sort_unstable();
        texts.dedup();
        texts.into_iter().for_each(|text| self.warn(draft.column, text));

        let refusal = self.note_damage(draft, axis);
        let target = TargetForm {
            description: schema.description.clone(),
            supplied: schema.supplied_value(),
            rewrites_fill: form.rewrites_fill(),
        };
        let column = JoinedColumn {
            timeline,
            group_of: self.table.group_of.clone(),
            indexes: draft.column.indexes.clone(),
            spoilt_files: draft.spoilt_files.clone(),
            mask: self.mask,
            target,
        };
        Ok(Unified { schema, column, refusal })
    }

    /// Returns the reason to refuse a variable.
    fn note_damage(&mut self, draft: &DraftVariable, axis: Option<&Arc<str>>) -> Option<Error> {
        if !draft.spoilt_files.is_empty() {
            let files =
                list_files(draft.spoilt_files.iter().map(|&file| self.table.files[file].name()));
            self.warn(draft.column, format!("damaged in {files}, whose records are fill"));
        }
        if self.strictness == Strictness::Lenient {
            return None;
        }
        let axis = axis.map(|axis| &**axis);
        let refusal = damage::refusal(self.plan, self.table, draft.column, axis, self.mask)?;
        self.warn(draft.column, format!("no values are served: {refusal}"));
        Some(refusal)
    }

    /// The groups of files in which a variable is not as long as its axis, and whether it is ever
    /// shorter.
    fn misfits_of(&self, column: &Column, axis: &str) -> (BTreeMap<Misfit, Vec<usize>>, bool) {
        let (mut misfits, mut is_short) = (BTreeMap::<_, Vec<_>>::new(), false);
        for (number, (group, &own)) in self.table.groups.iter().zip(&column.indexes).enumerate() {
            let variables = &group.layout.variables;
            let has_records = |&index: &usize| variables[index].records > 0;
            let times = variables.index_of_name(axis).filter(|&axis| variables[axis].is_axis());
            let (own, times) = (own.filter(has_records), times.filter(has_records));
            let misfit = match (own, times) {
                (None, None) => continue,
                (None, Some(_)) => Misfit::Lacking,
                (Some(own), _) if !variables[own].record_varying => continue,
                (Some(own), Some(times)) if variables[own].records == variables[times].records => {
                    continue;
                }
                (Some(_), _) => Misfit::Uneven,
            };
            let mut files = group.files.iter().map(|&file| &self.table.files[file].summary.stored);
            is_short |= times.is_some_and(|times| {
                files.any(|stored| {
                    own.map_or(0, |own| stored[own].records()) < stored[times].records()
                })
            });
            misfits.entry(misfit).or_default().push(number);
        }
        (misfits, is_short)
    }

    fn warn_of_misfits(&mut self) {
        for ((misfit, groups), names) in &self.misfits {
            let mut files: Vec<usize> =
                groups.iter().flat_map(|&group| &self.table.groups[group].files).copied().collect();
            files.sort_unstable();
            let files = list_files(files.iter().map(|&file| self.table.files[file].name()));
            let text = match misfit {
                Misfit::Lacking => format!("there are no records in {files}, so they are fill"),
                Misfit::Uneven => format!(
                    "the records in {files} are not as many as the times, so missing ones are \
                     fill and extra ones are cut"
                ),
            };
            names.iter().for_each(|name| self.notes.warn_of(Topic::Records, name, text.clone()));
        }
    }
}

/// Makes the attributes of the newest file true of all.
fn describe_all_files(merged: &mut Description, all: &[Appearance]) {
    if !merged.is_time() {
        declarations::declare_all(merged, all);
    }
    let variables: Vec<_> = all.iter().map(|one| one.variable).collect();
    for side in Side::BOTH {
        match side.loosest(&variables) {
            Some(limit) => merged.set_attribute(side.attribute(), limit),
            None => merged.remove_attribute(side.attribute()),
        }
    }
}
