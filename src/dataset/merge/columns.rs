//! The variables of a merge by name, and where each lies in its files.
//!
//! Files that share a layout are one [`Group`], so little is done for each variable in each file.

use std::sync::Arc;

use foldhash::HashMap;

use super::layout::FileLayout;
use super::member::Member;
use super::unify::Appearance;
use crate::base::Id;
use crate::dataset::schema::VariableSchema;

/// The files that share a layout.
pub struct Group<'a> {
    pub layout: &'a FileLayout,
    /// Their indexes in the plan, in rising order.
    pub files: Vec<usize>,
}

/// One variable through the files.
pub struct Column {
    pub name: Arc<str>,
    /// For each group, the variable's index in its layout.
    pub indexes: Vec<Option<usize>>,
}

pub struct ColumnTable<'a> {
    pub files: &'a [Member],
    /// For each file, the index of its group.
    pub group_of: Arc<[usize]>,
    /// In the order of their first files, as are the columns.
    pub groups: Vec<Group<'a>>,
    pub columns: Vec<Column>,
    /// The files that are known to be damaged.
    pub partial_files: Vec<usize>,
}

/// A variable in one file.
#[derive(Clone, Copy)]
pub struct FileVariable {
    pub file: usize,
    pub index: usize,
}

impl<'a> ColumnTable<'a> {
    pub fn of(files: &'a [Member]) -> Self {
        let (mut groups, mut group_of) = (Vec::new(), Vec::new());
        let mut by_layout: HashMap<Id, usize> = HashMap::default();
        for (file, Member { summary, .. }) in files.iter().enumerate() {
            let group = *by_layout.entry(summary.layout.id).or_insert_with(|| {
                groups.push(Group { layout: &summary.layout, files: Vec::new() });
                groups.len() - 1
            });
            groups[group].files.push(file);
            group_of.push(group);
        }
        let mut columns = Vec::new();
        let mut by_name: HashMap<&str, usize> = HashMap::default();
        for (number, group) in groups.iter().enumerate() {
            for (index, variable) in group.layout.variables.iter().enumerate() {
                let column = *by_name.entry(&variable.name).or_insert_with(|| {
                    columns.push(Column {
                        name: variable.name.clone(),
                        indexes: vec![None; groups.len()],
                    });
                    columns.len() - 1
                });
                columns[column].indexes[number] = Some(index);
            }
        }
        let is_partial = |&file: &usize| !files[file].summary.problems.is_empty();
        let partial_files = (0..files.len()).filter(is_partial).collect();
        Self { files, group_of: group_of.into(), groups, columns, partial_files }
    }

    /// The groups that have a variable, with its index in each.
    fn having(&self, column: &Column) -> impl Iterator<Item = (&Group<'a>, usize)> + Clone {
        self.groups
            .iter()
            .zip(&column.indexes)
            .filter_map(|(group, index)| Some((group, (*index)?)))
    }

    /// The forms in which files have records of a variable, or else in which they have it empty.
    pub fn appearances(&self, column: &Column) -> Vec<Appearance<'a>> {
        let first_cells =
            self.having(column).map(|(group, index)| FileVariable { file: group.files[0], index });
        let all = first_cells.map(|cell| self.appearance(cell));
        let has_records = all.clone().any(|one| one.variable.records > 0);
        all.filter(|one| one.variable.records > 0 || !has_records).collect()
    }

    /// The variable in the newest file that has records of it and all its attributes, or in the
    /// nearest to that.
    pub fn newest(&self, column: &Column) -> FileVariable {
        let cells = self.having(column).map(|(group, index)| {
            let cell = FileVariable { file: group.files[group.files.len() - 1], index };
            (group.layout.variables[index].records > 0, !group.layout.attributes_lost, cell)
        });
        let best =
            cells.max_by_key(|&(has_records, is_whole, cell)| (has_records, is_whole, cell.file));
        best.expect("some file has each variable").2
    }

    /// A constant in each file that has it whole, newest first, with a hash of what it says.
    pub fn constants(&self, column: &Column) -> impl Iterator<Item = (FileVariable, Id)> {
        (0..self.files.len()).rev().filter_map(|file| {
            let index = column.indexes[self.group_of[file]]?;
            Some((FileVariable { file, index }, self.files[file].summary.constant(index)?))
        })
    }

    pub fn appearance(&self, cell: FileVariable) -> Appearance<'a> {
        let (file, group) = (self.files[cell.file].name(), self.group_of[cell.file]);
        Appearance { variable: self.variable(cell), file, group }
    }

    pub fn variable(&self, cell: FileVariable) -> &'a VariableSchema {
        &self.files[cell.file].summary.layout.variables[cell.index]
    }
}
