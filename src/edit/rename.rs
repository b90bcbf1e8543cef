//! Renames a variable, and the attribute entries that point to it by its name.

use crate::base::text::decode;
use crate::base::{Result, ensure};
use crate::cdf::write::Change;
use crate::cdf::{Attribute, DataType, FormatVersion, Value, is_pointer};
use crate::dataset::Variables;

impl Change<'_> {
    /// Every pointer that names a variable, such as a DEPEND_0, names the same one afterwards.
    pub fn rename_variable(&mut self, number: usize, name: &[u8]) -> Result<()> {
        if self.header.variables[number].bare_name() == name {
            return Ok(());
        }
        self.check_variable_name(name)?;
        self.check_type_stays(number, name)?;
        let before = Variables::of_header(&self.header);
        self.header.variables[number].name = name.into();
        self.is_edited = true;

        let variables = &self.header.variables;
        let after = Variables::of_header(&self.header);
        let new_name = |pointer: &str| {
            let target = before.index_of_pointer(pointer)?;
            // The new name may also take a pointer from a variable that it matched only loosely.
            let must_change = target == number || after.index_of_pointer(pointer) != Some(target);
            must_change.then(|| variables[target].bare_name())
        };
        let pointers =
            self.header.attributes.iter_mut().filter(|attribute| holds_pointers(attribute));
        for entry in pointers.flat_map(|attribute| &mut attribute.entries) {
            if let Some(bytes) = with_new_names(&entry.value, new_name) {
                entry.value.bytes = bytes.into();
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cdf::{Compression, Header, Variable};

    #[test]
    fn a_rename_that_would_change_a_type_in_version_2_0_is_refused() {
        let rename = |version, old: &str, new: &str| {
            let mut variable = Variable::new(old.as_bytes(), DataType::Real8, 1, &[]);
            variable.owner.is_z = false;
            let mut header = Header::blank();
            (header.version, header.variables) = (version, vec![variable]);
            Change::of(&header, Compression::None).rename_variable(0, new.as_bytes()).is_ok()
        };
        assert!(!rename(FormatVersion(2, 0, 0), "EPOCH", "t"));
        assert!(!rename(FormatVersion(2, 0, 0), "t", "EPOCH"));
        assert!(rename(FormatVersion(2, 0, 0), "t", "Epoch"));
        assert!(rename(FormatVersion(2, 1, 1), "t", "EPOCH"));
    }
}
