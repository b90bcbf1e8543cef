//! Names for the dimensions of each array.
//!
//! Every dimension begins in a group of its own, and pointers join groups, the weightiest pointers
//! first. A group has one length and one name, which may occur only once in an array. xarray takes
//! the array of that name for the coordinate of every variable in the group, so two groups that
//! each have their own coordinate stay apart, or are joined under a name that no array has.

use foldhash::{HashMap, HashSet};

use super::chunks::array_name;
use super::pointers::{self, Pointer, Role};
use crate::dataset::Variables;

/// What an array's `.zattrs` says of its dimensions.
pub struct Dimensions {
    pub names: Vec<String>,
    /// The tables and labels that are its coordinates, apart from those that name a dimension.
    pub coordinates: Vec<String>,
}

/// One dimension of one variable. 0 is the record axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Slot {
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
struct Name {
    reason: Reason,
    slot: Slot,
}

struct Group {
    name: Name,
    slots: Vec<Slot>,
}

struct Groups<'a> {
    variables: &'a Variables,
    groups: Vec<Group>,
    /// For each variable and dimension, its group's place in `groups`.
    places: Vec<Vec<usize>>,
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

    let mut all: Vec<_> = (0..variables.len()).map(|place| groups.dimensions_of(place)).collect();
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

impl Pointer {
    fn slots(&self) -> impl Iterator<Item = (Slot, Slot)> {
        self.dimensions.iter().map(|&(own, theirs)| {
            let target = Slot { variable: self.to, dimension: theirs };
            (Slot { variable: self.from, dimension: own }, target)
        })
    }
}

impl<'a> Groups<'a> {
    fn new(variables: &'a Variables) -> Self {
        let (mut groups, mut places) = (Vec::new(), Vec::new());
        for (variable, schema) in variables.iter().enumerate() {
            let first = groups.len();
            for dimension in 0..=schema.dims.len() {
                let slot = Slot { variable, dimension };
                groups.push(Group { name: Name { reason: Reason::Own, slot }, slots: vec![slot] });
            }
            places.push((first..groups.len()).collect());
        }
        Self { variables, groups, places }
    }

    fn place(&self, slot: Slot) -> usize {
        self.places[slot.variable][slot.dimension]
    }

    fn name(&self, slot: Slot) -> Name {
        self.groups[self.place(slot)].name
    }

    /// Names a slot's group after it, unless the group has as good a name.
    fn offer_name(&mut self, slot: Slot, reason: Reason) {
        if reason < self.name(slot).reason {
            let place = self.place(slot);
            self.groups[place].name = Name { reason, slot };
        }
    }

    /// Joins two groups under the better name, or else the first's, unless some array has both.
    /// Says whether they are one group now.
    fn join(&mut self, first: Slot, second: Slot) -> bool {
        let (mut kept, mut emptied) = (self.place(first), self.place(second));
        if kept == emptied {
            return true;
        }
        if self.groups[kept].slots.len() < self.groups[emptied].slots.len() {
            std::mem::swap(&mut kept, &mut emptied);
        }
        let has_both = |slot: &Slot| self.places[slot.variable].contains(&kept);
        if self.groups[emptied].slots.iter().any(has_both) {
            return false;
        }
        let name = std::cmp::min_by_key(self.name(first), self.name(second), |name| name.reason);
        for slot in std::mem::take(&mut self.groups[emptied].slots) {
            self.places[slot.variable][slot.dimension] = kept;
            self.groups[kept].slots.push(slot);
        }
        self.groups[kept].name = name;
        true
    }

    fn join_time_axes(&mut self) {
        for (variable, schema) in self.variables.iter().enumerate() {
            if let Some(axis) = self.variables.place_of_axis(schema) {
                let axis = Slot { variable: axis, dimension: 0 };
                self.offer_name(axis, Reason::Scale);
                self.join(axis, Slot { variable, dimension: 0 });
            }
        }
    }

    /// Joins the dimensions that name one variable as the same REPRESENTATION_n.
    fn join_representations(&mut self, pointers: &[Pointer]) {
        let mut coordinates = HashMap::default();
        for role in [Role::Labels, Role::Scale] {
            let exact = pointers.iter().filter(|one| one.role == role && one.is_exact);
            coordinates.extend(exact.map(|one| ((one.from, one.number), one.to)));
        }
        let mut firsts = HashMap::default();
        for pointer in pointers.iter().filter(|one| one.role == Role::Representation) {
            let sizes = &self.variables[pointer.from].dims;
            let Some(dimension) =
                pointer.number.filter(|number| (1..=sizes.len()).contains(number))
            else {
                continue;
            };
            let own = Slot { variable: pointer.from, dimension };
            let coordinate = coordinates.get(&(pointer.from, pointer.number));
            let key = (pointer.to, dimension, sizes[dimension - 1]);
            let (first, shared) = firsts.entry(key).or_insert((own, None));
            let clashes = coordinate.is_some_and(|own| *shared.get_or_insert(own) != own);
            if self.join(*first, own) && clashes {
                let (group, slot) = (self.place(own), Slot { variable: pointer.to, dimension });
                self.groups[group].name = Name { reason: Reason::Shared, slot };
            }
        }
    }

    /// Gives each dimension its DEPEND_n or else its labels, which also name it.
    fn join_coordinates(&mut self, pointers: &[Pointer]) {
        let variables = self.variables;
        let is_constant = |place: usize| !variables[place].has_record_axis();
        let exact = |role| pointers.iter().filter(move |one| one.role == role && one.is_exact);
        let targets = exact(Role::Scale).chain(exact(Role::Labels));
        let targets = targets.filter(|one| one.to != one.from && is_constant(one.to));
        // One of these keeps its own name for its dimension, whatever it points to.
        let coordinates: HashSet<usize> = targets.map(|one| one.to).collect();
        let mut settled = HashSet::default();
        for pointer in exact(Role::Scale).chain(exact(Role::Labels)) {
            let (own, target) = pointer.slots().next().expect("an exact pointer has a dimension");
            let reason = match (pointer.role, is_constant(pointer.to)) {
                (Role::Scale, true) => Reason::Scale,
                (Role::Scale, false) => Reason::Table,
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
    fn join_uncertainties(&mut self, pointers: &[Pointer]) {
        let mut taken = HashSet::default();
        for pointer in pointers.iter().filter(|pointer| pointer.role == Role::Uncertainty) {
            let is_first = taken.insert(pointer.to);
            for (own, target) in pointer.slots() {
                let is_joined = self.place(own) == self.place(target);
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

    fn join_the_rest(&mut self, pointers: &[Pointer]) {
        for pointer in pointers {
            for (own, target) in pointer.slots() {
                let theirs = self.name(target);
                let names_only_itself = theirs.reason == Reason::Labels && theirs.slot == target;
                let are_its_labels = pointer.role == Role::Labels && names_only_itself;
                let is_unlabelled = self.name(own).reason != Reason::Labels;
                if are_its_labels && is_unlabelled || !self.would_mislabel(own, target) {
                    self.join(own, target);
                }
            }
        }
    }

    /// Whether one group has an index of its own, and the other any coordinate of its own.
    fn would_mislabel(&self, first: Slot, second: Slot) -> bool {
        let (first, second) = (self.name(first).reason, self.name(second).reason);
        first.min(second) <= Reason::Labels && first.max(second) <= Reason::Table
    }

    /// Whether the target is a table or labels, and the variable has all its dimensions.
    fn is_coordinate(&self, pointer: &Pointer) -> bool {
        let target = &self.variables[pointer.to];
        let first = if target.has_record_axis() { 0 } else { 1 };
        let own = &self.places[pointer.from];
        let is_within = self.places[pointer.to][first..].iter().all(|place| own.contains(place));
        let has_role = matches!(pointer.role, Role::Scale | Role::Labels);
        has_role && target.dims.len() == 1 && pointer.to != pointer.from && is_within
    }

    fn dimensions_of(&self, variable: usize) -> Dimensions {
        let schema = &self.variables[variable];
        let first = if schema.has_record_axis() { 0 } else { 1 };
        let last = if schema.is_axis() { 0 } else { schema.dims.len() };
        let slots = (first..=last).map(|dimension| Slot { variable, dimension });
        let names = slots.map(|slot| self.spell(self.name(slot))).collect();
        Dimensions { names, coordinates: Vec::new() }
    }

    fn spell(&self, Name { reason, slot }: Name) -> String {
        let variable = &self.variables[slot.variable];
        let name = match (reason, slot.dimension) {
            (Reason::Scale | Reason::Labels, _) => return array_name(variable).into(),
            (_, 0) => format!("{}_record", variable.stem),
            (_, dimension) => format!("{}_dim{dimension}", variable.stem),
        };
        // xarray would take an array of that name for the dimension's coordinate.
        if self.variables.place_of_stem(&name).is_some() { name + "@" } else { name }
    }
}
