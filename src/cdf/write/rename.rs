//! Renames a variable, and the attribute entries that point to it by its name.

use foldhash::HashMap;

use super::change::Change;
use crate::base::text::decode;
use crate::base::{Result, ensure};
use crate::cdf::{Attribute, DataType, FormatVersion, Value, Variable, is_pointer};

/// An attribute of one variable that names another. Both are given by their index.
pub struct Pointer {
    pub attribute: String,
    pub from: usize,
    pub to: usize,
}

impl Change<'_> {
    pub fn pointers(&self) -> Vec<Pointer> {
        let variables = &self.header.variables;
        let targets = Targets::of(variables);
        let owners: HashMap<_, _> =
            variables.iter().map(|variable| variable.owner).zip(0..).collect();
        let mut pointers = Vec::new();
        for attribute in self.header.attributes.iter().filter(|attribute| holds_pointers(attribute))
        {
            for entry in &attribute.entries {
                let Some(&from) = owners.get(&entry.owner) else { continue };
                let text = entry.value.text().unwrap_or_default();
                let names = text.split(Value::SEPARATOR).map(|name| name.trim_end_matches(' '));
                for to in names.filter_map(|name| targets.find(name)) {
                    pointers.push(Pointer {
                        attribute: decode(attribute.bare_name()).into(),
                        from,
                        to,
                    });
                }
            }
        }
        pointers
    }

    /// Every pointer that names a variable, such as a DEPEND_0, names the same one afterwards.
    pub fn rename_variable(&mut self, number: usize, name: &[u8]) -> Result<()> {
        if self.header.variables[number].bare_name() == name {
            return Ok(());
        }
        self.check_variable_name(name)?;
        self.check_type_stays(number, name)?;
        let before = Targets::of(&self.header.variables);
        self.header.variables[number].name = name.into();
        self.is_edited = true;

        let variables = &self.header.variables;
        let after = Targets::of(variables);
        let new_name = |pointer: &str| {
            let target = before.find(pointer)?;
            // The new name may also take a pointer from a variable that it matched only loosely.
            let must_change = target == number || after.find(pointer) != Some(target);
            must_change.then(|| variables[target].bare_name())
        };
        let pointers =
            self.header.attributes.iter_mut().filter(|attribute| holds_pointers(attribute));
        for entry in pointers.flat_map(|attribute| &mut attribute.entries) {
            if let Some(bytes) = with_new_names(&entry.value, new_name) {
                entry.value.bytes = bytes;
                entry.extent = None;
            }
        }
        Ok(())
    }

    /// Before CDF_EPOCH existed, an rVariable of doubles was a time by being named EPOCH.
    fn check_type_stays(&self, number: usize, name: &[u8]) -> Result<()> {
        let variable = &self.header.variables[number];
        let name_decides = self.header.version < FormatVersion::EPOCH
            && !variable.owner.is_z
            && variable.ty.is_equivalent(DataType::Epoch)
            && [name, variable.bare_name()].contains(&b"EPOCH".as_slice());
        let version = self.header.version;
        ensure!(!name_decides, Invalid, "in CDF {version}, the name EPOCH is what makes a time");
        Ok(())
    }
}

fn holds_pointers(attribute: &Attribute) -> bool {
    !attribute.is_global && is_pointer(&decode(attribute.bare_name()))
}

/// A text with some of its strings replaced. `None` if none is.
fn with_new_names<'a>(
    value: &Value,
    new_name: impl Fn(&str) -> Option<&'a [u8]>,
) -> Option<Vec<u8>> {
    let text = value.text()?;
    let is_latin_1 = str::from_utf8(&value.bytes).is_err();
    let mut is_changed = false;
    let mut strings = Vec::new();
    for string in text.split(Value::SEPARATOR) {
        let name = new_name(string.trim_end_matches(' '));
        is_changed |= name.is_some();
        strings.push(match name {
            Some(name) => name.to_vec(),
            None if is_latin_1 => string.chars().map(|character| character as u8).collect(),
            None => string.into(),
        });
    }
    is_changed.then(|| strings.join(Value::SEPARATOR.as_bytes()))
}

/// Finds the variable that a pointer names: the first with just that name, or else the first
/// with that name in any letter case.
struct Targets {
    exact: HashMap<String, usize>,
    lower_case: HashMap<String, usize>,
}

impl Targets {
    fn of(variables: &[Variable]) -> Self {
        let mut targets = Self { exact: HashMap::default(), lower_case: HashMap::default() };
        for (number, variable) in variables.iter().enumerate() {
            let name = variable.label();
            targets.lower_case.entry(name.to_lowercase()).or_insert(number);
            targets.exact.entry(name.into()).or_insert(number);
        }
        targets
    }

    fn find(&self, pointer: &str) -> Option<usize> {
        if pointer.is_empty() {
            return None;
        }
        self.exact.get(pointer).or_else(|| self.lower_case.get(&pointer.to_lowercase())).copied()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cdf::{Compression, Header};

    #[test]
    fn a_rename_that_would_change_a_type_in_version_2_0_is_refused() {
        let rename = |version, old: &str, new: &str| {
            let mut variable = Variable::new(old.into(), DataType::Real8, 1, Vec::new());
            variable.owner.is_z = false;
            let header = Header { version, variables: vec![variable], ..Header::blank() };
            Change::of(&header, Compression::None).rename_variable(0, new.as_bytes()).is_ok()
        };
        assert!(!rename(FormatVersion(2, 0, 0), "EPOCH", "t"));
        assert!(!rename(FormatVersion(2, 0, 0), "t", "EPOCH"));
        assert!(rename(FormatVersion(2, 0, 0), "t", "Epoch"));
        assert!(rename(FormatVersion(2, 1, 1), "t", "EPOCH"));
    }
}
