//! The directory of a CDF or a view: a few files for each variable, and two about the whole.

use super::file::{File, Meaning};
use crate::base::Result;
use crate::dataset::{Dataset, Schema};

pub const ERROR_TXT: &str = "@error.txt";
pub const FILE_JSON: &str = "@file.json";
/// In the order of a listing.
const SUFFIXES: [&str; 4] = ["bin", "json", "npy", "datetime64"];

/// `@error.txt` exists only if something is wrong, and finding that out reads every index.
pub fn find<'a>(dataset: &'a Dataset, name: &str) -> Result<Option<File<'a>>> {
    if name == ERROR_TXT {
        let problems = dataset.problems()?;
        return Ok((!problems.is_empty()).then_some(File::ErrorTxt(problems)));
    }
    Ok(meaning_of(&dataset.schema, name).map(|meaning| File::Flat(dataset, meaning)))
}

fn meaning_of(schema: &Schema, name: &str) -> Option<Meaning> {
    if name == FILE_JSON {
        let is_readable = schema.file.is_some() || schema.is_merge();
        return is_readable.then_some(Meaning::FileJson);
    }
    let (stem, suffix) = name.rsplit_once('.')?;
    let index = schema.variables.index_of_stem(stem)?;
    match suffix {
        "bin" => Some(Meaning::Bin(index)),
        "json" => Some(Meaning::Json(index)),
        "npy" => Some(Meaning::Npy(index)),
        "datetime64" if schema.variables[index].is_time() => Some(Meaning::Datetime(index)),
        _ => None,
    }
}

pub fn names(dataset: &Dataset) -> Result<Vec<String>> {
    let stems = dataset.schema.variables.iter().map(|variable| &variable.stem);
    let of_variables = stems.flat_map(|stem| SUFFIXES.map(|suffix| format!("{stem}.{suffix}")));
    let mut names = Vec::new();
    for name in [ERROR_TXT.into(), FILE_JSON.into()].into_iter().chain(of_variables) {
        if find(dataset, &name)?.is_some() {
            names.push(name);
        }
    }
    Ok(names)
}

/// The stem of a name, if a file of that name needs only a variable's type and shape, and so can
/// be made from a header's outline alone.
pub fn stem_in_outline(name: &str) -> Option<&str> {
    let (stem, suffix) = name.rsplit_once('.')?;
    matches!(suffix, "bin" | "npy" | "datetime64").then_some(stem)
}
