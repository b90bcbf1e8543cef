//! Attributes in a form that xarray leaves alone and that `to_netcdf` can write.

use foldhash::HashSet;
use serde_json::{Map, Value as Json};

use crate::dataset::FileMetadata;
use crate::formats::array::Array;
use crate::formats::json;

/// Attributes that xarray or netCDF would act on, or that are ours. They get the prefix `cdf_`.
const RESERVED: [&str; 32] = [
    "units",
    "calendar",
    "coordinates",
    "bounds",
    "scale_factor",
    "add_offset",
    "missing_value",
    "dtype",
    "_FillValue",
    "_Unsigned",
    "_Encoding",
    "_ARRAY_DIMENSIONS",
    "_NCZARR_ATTR",
    "_nczarr_attr",
    "CLASS",
    "NAME",
    "DIMENSION_LIST",
    "REFERENCE_LIST",
    "_Codecs",
    "_Format",
    "_IsNetcdf4",
    "_NCProperties",
    "_Netcdf4Coordinates",
    "_Netcdf4Dimid",
    "_SuperblockVersion",
    "_nc3_strict",
    "_nczarr_array",
    "_nczarr_group",
    "_nczarr_superblock",
    "least_significant_digit",
    "cdffs_pinned",
    "cdffs_warnings",
];

/// The units with which xarray reads numbers as durations.
const DURATIONS: [&str; 7] =
    ["days", "hours", "minutes", "seconds", "milliseconds", "microseconds", "nanoseconds"];

/// netCDF's limit is 256, and a name may yet get a prefix.
const LONGEST_NAME: usize = 240;

pub fn of_file(file: &FileMetadata) -> Map<String, Json> {
    let attributes = file.attributes.iter().map(|attribute| {
        let mut entries = json::entries(attribute.entries.iter().map(Option::as_ref));
        (&*attribute.name, if entries.len() == 1 { entries.remove(0) } else { entries.into() })
    });
    portable(attributes.collect())
}

/// A variable's own attributes, and the two with which xarray labels a plot.
pub fn of_array(array: &Array) -> Map<String, Json> {
    let variable = &array.variable;
    let own = variable.attributes.iter().map(|one| (&*one.name, json::value(&one.value)));
    let mut all = portable(own.collect());
    let first_text = |names: [&str; 2]| names.iter().find_map(|name| variable.text(name));
    let units = first_text(["UNITS", "units"]);
    let units = units.as_deref().map(str::trim);
    if let Some(units) = units.filter(|units| !array.is_time() && !mean_time(units)) {
        all.insert("units".into(), without_nul(units).into());
    }
    if let Some(label) = first_text(["LABLAXIS", "FIELDNAM"]) {
        all.entry("long_name").or_insert(without_nul(label.trim()).into());
    }
    all
}

fn mean_time(units: &str) -> bool {
    units.contains("since") || DURATIONS.contains(&units)
}

fn portable(attributes: Vec<(&str, Json)>) -> Map<String, Json> {
    let own_names: HashSet<&str> = attributes.iter().map(|(name, _)| *name).collect();
    let mut all = Map::new();
    for (name, value) in attributes {
        let mut key = legal_name(name);
        while RESERVED.contains(&&*key)
            || all.contains_key(&key)
            || key != name && own_names.contains(&*key)
        {
            key.insert_str(0, "cdf_");
        }
        all.insert(key, flat(value));
    }
    all
}

/// A netCDF name begins with a letter, a digit or `_`, and has no `/` or control character.
fn legal_name(name: &str) -> String {
    let mut legal = name.replace(|c: char| c == '/' || c.is_control(), "_");
    while legal.len() > LONGEST_NAME {
        legal.pop();
    }
    if !legal.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_' || !c.is_ascii()) {
        legal.insert_str(0, "cdf_");
    }
    legal.trim_end().into()
}

/// A netCDF attribute is text, a number, or a flat list of either. Any other list becomes one of
/// texts, with an empty one for a gap, and an empty list becomes an empty text.
fn flat(value: Json) -> Json {
    match value {
        Json::Array(items) if items.is_empty() => "".into(),
        Json::Array(items) if items.iter().all(Json::is_number) => items.into(),
        Json::Array(items) => items.into_iter().map(as_text).collect(),
        Json::Number(_) => value,
        other => as_text(other).into(),
    }
}

fn as_text(value: Json) -> String {
    match value {
        Json::String(text) => without_nul(&text),
        Json::Null => String::new(),
        other => other.to_string(),
    }
}

/// A NUL would end the text in netCDF.
fn without_nul(text: &str) -> String {
    text.replace('\0', " ")
}
