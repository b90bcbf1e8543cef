//! What files declare that a variable's values mean. Values that mean different things, such as
//! MeV and keV, are not joined.

use super::columns::{Column, ColumnTable};
use super::unify::{Appearance, differs};
use crate::base::{Context, Result};
use crate::dataset::schema::Description;
use crate::dataset::tables::depend_number;
use crate::store::Caller;

/// The attributes whose text is a declaration, each with an older spelling.
const DECLARING: [[&str; 2]; 3] = [
    ["UNITS", "UNITS"],
    ["SI_CONVERSION", "SI_conversion"],
    ["COORDINATE_SYSTEM", "COORDINATE_SYSTEM"],
];
const DECLARES_NOTHING: [&str; 5] = ["", ">", "none", "unitless", "dimensionless"];

pub fn is_declaring(attribute: &str) -> bool {
    DECLARING.as_flattened().contains(&attribute) || attribute == "UNIT_PTR"
}

/// One file's word on one subject: for all components, or for each.
struct Declaration<'a> {
    file: &'a str,
    texts: Vec<String>,
}

/// `None` for text that declares nothing. Letter case tells mV from MV, but no frame from another.
fn meaning(subject: &str, text: &str) -> Option<String> {
    let compact: String = text.split_whitespace().collect();
    let lower = compact.to_lowercase();
    if subject.starts_with("DEPEND_") {
        return Some(lower);
    }
    if DECLARES_NOTHING.contains(&&*lower) {
        return None;
    }
    Some(if subject == "COORDINATE_SYSTEM" { lower } else { compact })
}

fn declared(variable: &Description, spellings: [&str; 2]) -> Option<String> {
    let text = spellings.iter().find_map(|name| variable.text(name))?;
    meaning(spellings[0], &text).map(|_| text.trim().to_owned())
}

impl Declaration<'_> {
    fn contradicts(&self, other: &Self, subject: &str) -> bool {
        let (own, theirs) = (self.texts.len(), other.texts.len());
        let count = if own.min(theirs) == 1 { own.max(theirs) } else { own.min(theirs) };
        (0..count).any(|index| {
            let [a, b] = [&self.texts[index % own], &other.texts[index % theirs]];
            meaning(subject, a).zip(meaning(subject, b)).is_some_and(|(a, b)| a != b)
        })
    }
}

fn contradiction(subject: &str, all: Vec<Declaration>) -> Option<String> {
    let mut distinct: Vec<Declaration> = Vec::new();
    for new in all {
        if let Some(old) = distinct.iter().find(|old| old.contradicts(&new, subject)) {
            let [old, new] = [old, &new].map(|one| (one.file, one.texts.join(", ")));
            return Some(differs(subject, old, new));
        }
        if distinct.iter().all(|old| old.texts != new.texts) {
            distinct.push(new);
        }
    }
    None
}

/// The first subject on which two files contradict each other, as a sentence.
pub fn first_contradiction(
    caller: &Caller,
    table: &ColumnTable,
    column: &Column,
) -> Result<Option<String>> {
    let all = table.appearances(column);
    // Times are converted, whatever they declare.
    if all.iter().all(|one| one.variable.is_time()) {
        return Ok(None);
    }
    let each = |read: &dyn Fn(&Appearance) -> Option<String>| -> Vec<Declaration> {
        let declaration = |one: &_| {
            Some(Declaration {
                texts: vec![read(one)?],
                file: table.files[table.groups[one.group].files[0]].name(),
            })
        };
        all.iter().filter_map(declaration).collect()
    };
    for spellings in DECLARING {
        let mut declarations = each(&|one| declared(one.variable, spellings));
        if spellings[0] == "UNITS" {
            declarations.extend(units_by_pointer(caller, table, &all)?);
        }
        if let Some(reason) = contradiction(spellings[0], declarations) {
            return Ok(Some(reason));
        }
    }
    let attributes = all.iter().flat_map(|one| &one.variable.attributes);
    let pointers =
        attributes.map(|attribute| &*attribute.name).filter(|name| depend_number(name).is_some());
    Ok(std::collections::BTreeSet::from_iter(pointers).into_iter().find_map(|pointer| {
        let named = |one: &Appearance| {
            let variables = &table.groups[one.group].layout.variables;
            Some(variables[variables.target(one.variable, pointer)?].name.to_string())
        };
        contradiction(pointer, each(&named))
    }))
}

/// Of the files that declare no UNITS. A file is read only if its table differs from the last.
fn units_by_pointer<'a>(
    caller: &Caller,
    table: &ColumnTable<'a>,
    all: &[Appearance],
) -> Result<Vec<Declaration<'a>>> {
    let mut declarations = Vec::new();
    for one in all.iter().filter(|one| declared(one.variable, DECLARING[0]).is_none()) {
        let group = &table.groups[one.group];
        let Some(units) = group.layout.variables.target(one.variable, "UNIT_PTR") else { continue };
        let mut members: Vec<_> = group.files.iter().map(|&file| &table.files[file]).collect();
        members.dedup_by_key(|member| member.summary.constant(units));
        for member in members {
            let texts = member.summary.variable(caller, units).first_texts().catch_damage();
            // Whoever reads a damaged table is told.
            let Ok(mut texts) = texts.about(member.name())? else { continue };
            if texts.iter().all(|text| *text == texts[0]) {
                texts.truncate(1);
            }
            declarations.push(Declaration { file: member.name(), texts });
        }
    }
    Ok(declarations)
}

/// Gives the merged variable all that any file declares, such as `MeV | keV`.
pub fn declare_all(merged: &mut Description, all: &[Appearance]) {
    for spellings @ [subject, _] in DECLARING {
        let mut distinct: Vec<String> = Vec::new();
        for text in all.iter().filter_map(|one| declared(one.variable, spellings)) {
            if distinct.iter().all(|known| meaning(subject, known) != meaning(subject, &text)) {
                distinct.push(text);
            }
        }
        if distinct.len() > usize::from(declared(merged, spellings).is_some()) {
            merged.set_text(subject, &distinct.join(" | "));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn contradict(subject: &str, files: &[&[&str]]) -> bool {
        let declaration = |texts: &&[&str]| Declaration {
            file: "",
            texts: texts.iter().map(|&text| text.into()).collect(),
        };
        contradiction(subject, files.iter().map(declaration).collect()).is_some()
    }

    #[test]
    fn blanks_and_placeholders_contradict_nothing_but_letter_case_does() {
        assert!(!contradict(
            "UNITS",
            &[&["km / s"], &["None"], &[" > "], &["km/s"], &["UNITLESS"]]
        ));
        assert!(contradict("UNITS", &[&["mV"], &[" "], &["MV"]]));
        assert!(!contradict("COORDINATE_SYSTEM", &[&["GSE"], &["gse"]]));
    }

    #[test]
    fn units_of_components_are_compared_one_by_one() {
        assert!(!contradict("UNITS", &[&["km", "s"], &["km", "", "K"]]));
        assert!(contradict("UNITS", &[&["km", "s"], &["km"]]));
    }
}
