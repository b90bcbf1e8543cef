//! A written `B.json` or `@file.json`, compared with the one that we show.

use std::ops::Range;

use serde_json::Value as Json;

use super::Submission;
use super::attributes::{AttributeEditor, AttributeScope};
use super::document::{JsonNode, Keys, text_of};
use super::npy::checked_dims;
use crate::base::{Result, ensure};
use crate::cdf::write::{Change, NewValues};
use crate::cdf::{self, Compression};
use crate::dataset::Variable;
use crate::dataset::header::{global_attributes, variable_attributes};
use crate::formats::{file_json, variable_json};

const VARIABLE_KEYS: &[&str] = &["attributes", "attribute_types", "compression", "record_varying"];
const FILE_KEYS: &[&str] = &["attributes", "attribute_types", "compression", "checksum"];

pub fn edit_variable(change: &mut Change, file: Submission, index: usize) -> Result<()> {
    let (cdf, variable) = (file.dataset.cdf()?, file.dataset.variable(index));
    let form = &cdf.header.variables[index];
    let text = text_of(file.written.bytes)?;
    let keys = checked_keys(file, &text, &variable_json::describe(&variable), VARIABLE_KEYS)?;
    let scope = AttributeScope::Variable(index);
    let shown = variable_attributes(form, &variable);
    let changed = AttributeEditor { change, scope }.edit(&shown, &keys)?;
    // Records that were never written read as FILLVAL.
    let is_fill = |name: &String| name.trim_start_matches('_').eq_ignore_ascii_case("FILLVAL");
    change.touched = changed.iter().any(is_fill).then_some(index);

    if let Some(&node) = keys.get("record_varying")
        && !node.means(&form.record_varying.into())
    {
        if !node.means(&false.into()) {
            return Err(node.mistake("\"record_varying\" can change only from true to false"));
        }
        let compression = keys.get("compression").map(|&node| compression_of(node)).transpose()?;
        let made = make_constant(change, &variable, index, compression.unwrap_or(form.compression));
        return made.map_err(|error| node.locate(error));
    }
    let Some(&node) = keys.get("compression") else { return Ok(()) };
    let compression = compression_of(node)?;
    if compression == form.compression {
        return Ok(());
    }
    let (values, record_bytes) = (variable.values.open()?, form.record_bytes());
    let source = Box::new(move |records: Range<u64>| {
        values.to_vec(records.start * record_bytes..records.end * record_bytes)
    });
    let values = NewValues { records: variable.records, changed: Default::default(), source };
    change.set_values(index, compression, values).map_err(|error| node.locate(error))
}

/// All its records become the one record of a constant, which has the same shape and bytes.
fn make_constant(
    change: &mut Change,
    variable: &Variable,
    index: usize,
    compression: Compression,
) -> Result<()> {
    let name = &variable.name;
    let is_over_time = variable.is_axis() || variable.text("DEPEND_0").is_some();
    ensure!(
        !is_over_time,
        Invalid,
        "{name} is a time axis or has a DEPEND_0, so it is no constant"
    );
    let old = &change.header.variables[index];
    ensure!(old.owner.is_z, Invalid, "{name} is an rVariable, whose shape is the file's");
    let dims = checked_dims(&variable.shape())?;
    change.header.variables[index] = cdf::Variable {
        owner: old.owner,
        record_varying: false,
        pad: old.pad.clone(),
        entries: old.entries.clone(),
        ..cdf::Variable::new(&old.name, old.ty, old.elements, &dims)
    };
    let values = variable.values.open()?;
    let source = Box::new(move |_| values.to_vec(0..values.size()));
    let values = NewValues { records: 1, changed: Default::default(), source };
    change.set_values(index, compression, values)
}

pub fn edit_file(change: &mut Change, file: Submission) -> Result<()> {
    let text = text_of(file.written.bytes)?;
    let keys = checked_keys(file, &text, &file_json::describe(file.dataset)?, FILE_KEYS)?;
    let shown = global_attributes(&file.dataset.cdf()?.header);
    AttributeEditor { change, scope: AttributeScope::Global }.edit(&shown, &keys)?;
    if let Some(&node) = keys.get("compression") {
        change.set_file_compression(compression_of(node)?).map_err(|error| node.locate(error))?;
    }
    if let Some(&node) = keys.get("checksum") {
        let has_md5 = match node.string().map(|name| name.to_lowercase()).as_deref() {
            Some("md5") => true,
            Some("none") => false,
            _ => return Err(node.mistake("checksum is \"md5\" or \"none\"")),
        };
        change.set_checksum(has_md5).map_err(|error| node.locate(error))?;
    }
    Ok(())
}

/// All top-level keys. Those that are not `editable` must say what `ours` does now, or what the
/// file said when it was read.
fn checked_keys<'t>(
    file: Submission,
    text: &'t str,
    ours: &Json,
    editable: &[&str],
) -> Result<Keys<'t>> {
    let cdf = file.dataset.cdf()?.snapshot.path();
    let members = JsonNode::root(text)?.members("the file")?;
    for (key, node) in members.iter().filter(|(key, _)| !editable.contains(&key.as_str())) {
        let problem = match ours.get(key) {
            Some(ours) if node.means(ours) => continue,
            Some(_) if file.rules.seen.has(cdf, file.name, key, &node.json()) => continue,
            Some(_) => "cannot be changed here",
            None => "is not a key of this file",
        };
        let editable = editable.join(", ");
        return Err(node.mistake(format_args!(
            "{key:?} {problem}; only {editable} can change, and other keys may be left out"
        )));
    }
    Ok(members.into_iter().collect())
}

pub fn compression_of(node: JsonNode) -> Result<Compression> {
    let compression = node.string().and_then(|name| Compression::from_name(&name));
    compression.ok_or_else(|| {
        node.mistake("compression is none, gzip:1 to gzip:9, rle, huffman or adaptive-huffman")
    })
}
