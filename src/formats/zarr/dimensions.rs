//! Names for the dimensions of each array.
//!
//! Every dimension begins in a group of its own, and pointers join groups, the weightiest pointers
//! first. A group has one length and one name, which may occur only once in an array. xarray takes
//! the array of that name for the coordinate of every variable in the group, so two groups that
//! each have their own coordinate stay apart, or are joined under a name that no array has.

use foldhash::{HashMap, HashSet};

use super::chunks::array_name;
use super::pointers::{self, PointerRole, Reference};
use crate::dataset::Variables;

/// What an array's `.zattrs` says of its dimensions.
pub struct Dimensions {
    pub names: Vec<String>,
    /// The tables and labels that are its coordinates, apart from those that name a dimension.
    pub coordinates: Vec<String>,
}

/// One dimension of one variable. 0 is the record axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Dimension {
    variable: usize,
    dimension: usize,
}

/// Why a group is named after a slot. The first is the best reason.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Reason {
    /// It is the uncertainty or the representation of variables with different coordinates.
    Shared,
    /// It is a time axis, or a constant DEPEND_n.
    Scale,
    Labels,
    /// It is a DEPEND_n that varies by record.
    Table,
    /// Nothing better is in the group.
    Own,
}

#[derive(Clone, Copy)]
struct GroupName {
    reason: Reason,
    slot: Dimension,
}

struct JoinedGroup {
    name: GroupName,
    slots: Vec<Dimension>,
}

struct Groups<'a> {
    variables: &'a Variables,
    groups: Vec<JoinedGroup>,
    /// For each variable and dimension, its group's index in `groups`.
    group_indexes: Vec<Vec<usize>>,
}

/// The dimensions of each variable, in their order.
pub fn of(variables: &Variables) -> Vec<Dimensions> {
    let pointers = pointers::all(variables);
    let mut groups = Groups::new(variables);
    groups.join_time_axes();
    groups.join_representations(&pointers);
    groups.join_coordinates(&pointers);
    groups.join_uncertainties(&pointers);
    groups.join_the_rest(&pointers);

    let mut all: Vec<_> = (0..variables.len()).map(|index| groups.dimensions_of(index)).collect();
    for pointer in pointers.iter().filter(|pointer| groups.is_coordinate(pointer)) {
        let (own, name) = (&mut all[pointer.from], array_name(&variables[pointer.to]).to_string());
        let is_known = own.names.contains(&name) || own.coordinates.contains(&name);
        // The list is separated by blanks.
        if !is_known && !name.contains(char::is_whitespace) {
            own.coordinates.push(name);
        }
    }
    all
}

impl Reference {
    fn slots(&self) -> impl Iterator<Item = (Dimension, Dimension)> {
        self.dimensions.iter().map(|&(own, theirs)| {
            let target = Dimension { variable: self.to, dimension: theirs };
            (Dimension { variable: self.from, dimension: own }, target)
        })
    }
}

impl<'a> Groups<'a> {
    fn new(variables: &'a Variables) -> Self {
        let (mut groups, mut group_indexes) = (Vec::new(), Vec::new());
        for (variable, schema) in variables.iter().enumerate() {
            let first = groups.len();
            for dimension in 0..=schema.dims.len() {
                let slot = Dimension { variable, dimension };
                groups.push(JoinedGroup {
                    name: GroupName { reason: Reason::Own, slot },
                    slots: vec![slot],
                });
            }
            group_indexes.push((first..groups.len()).collect());
        }
        Self { variables, groups, group_indexes }
    }

    fn group_index(&self, slot: Dimension) -> usize {
        self.group_indexes[slot.variable][slot.dimension]
    }

    fn name(&self, slot: Dimension) -> GroupName {
        self.groups[self.group_index(slot)].name
    }

    /// Names a slot's group after it, unless the group has as good a name.
    fn offer_name(&mut self, slot: Dimension, reason: Reason) {
        if reason < self.name(slot).reason {
            let index = self.group_index(slot);
            self.groups[index].name = GroupName { reason, slot };
        }
    }

    /// Joins two groups under the better name, or else the first's, unless some array has both.
    /// Says whether they are one group now.
    fn join(&mut self, first: Dimension, second: Dimension) -> bool {
        let (mut kept, mut emptied) = (self.group_index(first), self.group_index(second));
        if kept == emptied {
            return true;
        }
        if self.groups[kept].slots.len() < self.groups[emptied].slots.len() {
            std::mem::swap(&mut kept, &mut emptied);
        }
        let has_both = |slot: &Dimension| self.group_indexes[slot.variable].contains(&kept);
        if self.groups[emptied].slots.iter().any(has_both) {
            return false;
        }
        let name = std::cmp::min_by_key(self.name(first), self.name(second), |name| name.reason);
        for slot in std::mem::take(&mut self.groups[emptied].slots) {
            self.group_indexes[slot.variable][slot.dimension] = kept;
            self.groups[kept].slots.push(slot);
        }
        self.groups[kept].name = name;
        true
    }

    fn join_time_axes(&mut self) {
        for (variable, schema) in self.variables.iter().enumerate() {
            if let Some(axis) = self.variables.index_of_axis(schema) {
                let axis = Dimension { variable: axis, dimension: 0 };
                self.offer_name(axis, Reason::Scale);
                self.join(axis, Dimension { variable, dimension: 0 });
            }
        }
    }

    /// Joins the dimensions that name one variable as the same REPRESENTATION_n.
    fn join_representations(&mut self, pointers: &[Reference]) {
        let mut coordinates = HashMap::default();
        for role in [PointerRole::Labels, PointerRole::Scale] {
            let exact = pointers.iter().filter(|one| one.role == role && one.is_exact);
            coordinates.extend(exact.map(|one| ((one.from, one.number), one.to)));
        }
        let mut firsts = HashMap::default();
        for pointer in pointers.iter().filter(|one| one.role == PointerRole::Representation) {
            let sizes = &self.variables[pointer.from].dims;
            let Some(dimension) =
                pointer.number.filter(|number| (1..=sizes.len()).contains(number))
            else {
                continue;
            };
            let own = Dimension { variable: pointer.from, dimension };
            let coordinate = coordinates.get(&(pointer.from, pointer.number));
            let key = (pointer.to, dimension, sizes[dimension - 1]);
            let (first, shared) = firsts.entry(key).or_insert((own, None));
            let clashes = coordinate.is_some_and(|own| *shared.get_or_insert(own) != own);
            if self.join(*first, own) && clashes {
                let (group, slot) =
                    (self.group_index(own), Dimension { variable: pointer.to, dimension });
                self.groups[group].name = GroupName { reason: Reason::Shared, slot };
            }
        }
    }

    /// Gives each dimension its DEPEND_n or else its labels, which also name it.
    fn join_coordinates(&mut self, pointers: &[Reference]) {
        let variables = self.variables;
        let is_constant = |index: usize| !variables[index].has_record_axis();
        let exact = |role| pointers.iter().filter(move |one| one.role == role && one.is_exact);
        let targets = exact(PointerRole::Scale).chain(exact(PointerRole::Labels));
        let targets = targets.filter(|one| one.to != one.from && is_constant(one.to));
        // One of these keeps its own name for its dimension, whatever it points to.
        let coordinates: HashSet<usize> = targets.map(|one| one.to).collect();
        let mut settled = HashSet::default();
        for pointer in exact(PointerRole::Scale).chain(exact(PointerRole::Labels)) {
            let (own, target) = pointer.slots().next().expect("an exact pointer has a dimension");
            let reason = match (pointer.role, is_constant(pointer.to)) {
                (PointerRole::Scale, true) => Reason::Scale,
                (PointerRole::Scale, false) => Reason::Table,
                (_, true) => Reason::Labels,
                (_, false) => continue,
            };
            let key = (own.variable, own.dimension);
            if coordinates.contains(&pointer.from) || settled.contains(&key) {
                continue;
            }
            if self.join(own, target) {
                self.offer_name(target, reason);
                settled.insert(key);
            }
        }
    }

    /// Uncertainties are for arithmetic, so only another time axis keeps one apart.
    fn join_uncertainties(&mut self, pointers: &[Reference]) {
        let mut taken = HashSet::default();
        for pointer in pointers.iter().filter(|pointer| pointer.role == PointerRole::Uncertainty) {
            let is_first = taken.insert(pointer.to);
            for (own, target) in pointer.slots() {
                let is_joined = self.group_index(own) == self.group_index(target);
                // An uncertainty's own labels give way to those of its variable.
                let gives_way = is_first && self.name(target).reason != Reason::Scale;
                let clashes = !is_joined && !gives_way && self.would_mislabel(own, target);
                if clashes && own.dimension == 0 {
                    continue;
                }
                if self.join(own, target) && clashes {
                    self.offer_name(target, Reason::Shared);
                }
            }
        }
    }

    fn join_the_rest(&mut self, pointers: &[Reference]) {
        for pointer in pointers {
            for (own, target) in pointer.slots() {
                let theirs = self.name(target);
                let names_only_itself = theirs.reason == Reason::Labels && theirs.slot == target;
                let are_its_labels = pointer.role == PointerRole::Labels && names_only_itself;
                let is_unlabelled = self.name(own).reason != Reason::Labels;
                if are_its_labels && is_unlabelled || !self.would_mislabel(own, target) {
                    self.join(own, target);
                }
            }
        }
    }

    /// Whether one group has an index of its own, and the other any coordinate of its own.
    fn would_mislabel(&self, first: Dimension, second: Dimension) -> bool {
        let (first, second) = (self.name(first).reason, self.name(second).reason);
        first.min(second) <= Reason::Labels && first.max(second) <= Reason::Table
    }

    /// Whether the target is a table or labels, and the variable has all its dimensions.
    fn is_coordinate(&self, pointer: &Reference) -> bool {
        let target = &self.variables[pointer.to];
        let first = if target.has_record_axis() { 0 } else { 1 };
        let own = &self.group_indexes[pointer.from];
        let is_within =
            self.group_indexes[pointer.to][first..].iter().all(|index| own.contains(index));
        let has_role = matches!(pointer.role, PointerRole::Scale | PointerRole::Labels);
        has_role && target.dims.len() == 1 && pointer.to != pointer.from && is_within
    }

    fn dimensions_of(&self, variable: usize) -> Dimensions {
        let schema = &self.variables[variable];
        let first = if schema.has_record_axis() { 0 } else { 1 };
        let last = if schema.is_axis() { 0 } else { schema.dims.len() };
        let slots = (first..=last).map(|dimension| Dimension { variable, dimension });
        let names = slots.map(|slot| self.spell(self.name(slot))).collect();
        Dimensions { names, coordinates: Vec::new() }
    }

    fn spell(&self, GroupName { reason, slot }: GroupName) -> String {
        let variable = &self.variables[slot.variable];
        let name = match (reason, slot.dimension) {
            (Reason::Scale | Reason::Labels, _) => return array_name(variable).into(),
            (_, 0) => format!("{}_record", variable.stem),
            (_, dimension) => format!("{}_dim{dimension}", variable.stem),
        };
        // xarray would take an array of that name for the dimension's coordinate.
        if self.variables.index_of_stem(&name).is_some() { name + "@" } else { name }
    }
}
