//! The `attributes` and `attribute_types` of a written JSON file, as changes to entries.

use std::collections::HashMap;

use serde_json::Value as Json;

use super::document::{JsonNode, Keys};
use super::entry::{Setting, StatedType, data_type};
use crate::base::Result;
use crate::cdf::write::Change;
use crate::cdf::{Owner, Variable};
use crate::dataset::header::ShownAttribute;
use crate::formats::json;

/// Whose attributes they are. A variable is given by its index.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum AttributeScope {
    Global,
    Variable(usize),
    /// A variable that is being declared, maybe by a copy of another's JSON.
    Declared(usize),
}

impl AttributeScope {
    /// A global attribute is a list of entries, with null for a gap. A variable's has one.
    fn entries_of(self, attribute: JsonNode) -> Vec<Option<JsonNode>> {
        if self != Self::Global {
            return vec![Some(attribute)];
        }
        attribute.items().into_iter().map(|entry| (!entry.is_null()).then_some(entry)).collect()
    }

    fn json_of(self, attribute: &ShownAttribute) -> Json {
        let mut entries = json::entries(attribute.entries.iter().copied());
        if self == Self::Global { entries.into() } else { entries.remove(0) }
    }
}

/// What `attribute_types` says of each of an attribute's `count` entries.
fn type_nodes<'a>(types: &Keys<'a>, name: &str, count: usize) -> Vec<JsonNode<'a>> {
    match types.get(name) {
        Some(list) if list.is_list() => list.items(),
        Some(&for_all) => vec![for_all; count],
        None => Vec::new(),
    }
}

pub struct AttributeEditor<'a, 'b> {
    pub change: &'a mut Change<'b>,
    pub scope: AttributeScope,
}

impl AttributeEditor<'_, '_> {
    fn variable(&self) -> Option<&Variable> {
        let (AttributeScope::Variable(index) | AttributeScope::Declared(index)) = self.scope else {
            return None;
        };
        Some(&self.change.header.variables[index])
    }

    /// Makes the attributes, which are as `shown`, what `keys` say. Names those that changed.
    pub fn edit(&mut self, shown: &[ShownAttribute], keys: &Keys) -> Result<Vec<String>> {
        let types: Option<Keys> = match keys.get("attribute_types") {
            Some(node) => Some(node.members("attribute_types")?.into_iter().collect()),
            None => None,
        };
        let unchanged;
        let attributes = match keys.get("attributes") {
            Some(&node) => node,
            None => {
                // New types alone apply to the values that there are.
                let values = shown.iter().map(|one| (one.key.to_string(), self.scope.json_of(one)));
                unchanged = json::pretty(&values.collect());
                JsonNode::root(&unchanged)?
            }
        };

        let mut unnamed: HashMap<&str, &ShownAttribute> =
            shown.iter().map(|one| (&*one.key, one)).collect();
        let mut changed = Vec::new();
        for (name, node) in attributes.members("attributes")? {
            if self.set(&name, node, unnamed.remove(name.as_str()), types.as_ref())? {
                changed.push(name);
            }
        }
        // From the last, since removing an attribute moves those after it.
        for gone in shown.iter().rev().filter(|one| unnamed.contains_key(&*one.key)) {
            changed.push(gone.key.to_string());
            match self.variable().map(|variable| variable.owner) {
                None => self.change.remove_attribute(gone.index),
                Some(owner) => self.change.set_entry(gone.index, owner, None)?,
            }
        }
        Ok(changed)
    }

    /// Says whether any entry has changed.
    fn set(
        &mut self,
        name: &str,
        node: JsonNode,
        old: Option<&ShownAttribute>,
        types: Option<&Keys>,
    ) -> Result<bool> {
        let locate = |error| node.locate(error);
        let (owner, variable) = self.variable().map(|one| (one.owner, one.ty)).unzip();
        let (index, old_entries) = match old {
            Some(old) => (old.index, &old.entries[..]),
            None => (self.change.attribute(name, owner.is_none()).map_err(locate)?, &[][..]),
        };
        let entries = self.scope.entries_of(node);
        let types = types.map(|types| type_nodes(types, name, entries.len()));
        let mut is_changed = false;
        for number in 0..entries.len().max(old_entries.len()) {
            let old = old_entries.get(number).copied().flatten();
            let new = match entries.get(number).copied().flatten() {
                None if old.is_none() => continue,
                None => None,
                Some(entry) => {
                    let stated = match types.as_ref().map(|types| types.get(number)) {
                        None => StatedType::Kept,
                        Some(Some(&ty)) if !ty.is_null() => StatedType::Given(data_type(ty)?),
                        _ if matches!(self.scope, AttributeScope::Declared(_)) => {
                            StatedType::TextIsChar
                        }
                        _ => StatedType::Unstated,
                    };
                    let setting = Setting { name, old, stated, variable };
                    let Some(value) = setting.changed(entry)? else { continue };
                    Some(value)
                }
            };
            let owner = owner.unwrap_or(Owner { is_z: false, number: number as u32 });
            self.change.set_entry(index, owner, new).map_err(|error| locate(error.about(name)))?;
            is_changed = true;
        }
        Ok(is_changed)
    }
}
