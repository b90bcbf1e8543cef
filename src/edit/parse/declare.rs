//! A new `X.json` that declares the variable `X`. It has the keys of the file that we show, so that
//! one variable's can be copied to another CDF. The variable is empty until its values are written.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use super::Submission;
use super::attributes::{AttributeEditor, AttributeScope};
use super::document::{JsonNode, Keys, text_of};
use super::dtype::Dtype;
use super::entry::{data_type, element};
use super::metadata::compression_of;
use super::npy::checked_dims;

use crate::base::{ReadAt, Result, ensure, error, limits};
use crate::cdf::write::{Change, NewValues};
use crate::cdf::{Compression, DataType, FormatVersion, Scalar, Sparse, Variable};
use crate::dataset::stems;

const KEYS: [&str; 11] = [
    "name",
    "dtype",
    "shape",
    "cdf_type",
    "record_varying",
    "compression",
    "sparse",
    "pad",
    "time",
    "attributes",
    "attribute_types",
];

/// The variable that a new file sets out to declare. The error says why it is only a scratch file.
pub fn declared_name(file_name: &OsStr, written: &dyn ReadAt) -> Result<Vec<u8>> {
    let stem = file_name.as_bytes().strip_suffix(b".json");
    let stem = stem.filter(|stem| stem.len() <= stems::LONGEST);
    let name = stem.and_then(|stem| stems::name_of(stem).ok());
    let name = name.ok_or_else(|| error!(Invalid, "no variable's .json has this name"))?;

    let text = text_of(written)?;
    let keys: Keys = JsonNode::root(&text)?.members("the file")?.into_iter().collect();
    let given = keys.get("name").and_then(|node| node.string());
    let is_named = given.is_some_and(|given| given.trim_end_matches(' ').as_bytes() == name);
    ensure!(is_named, Invalid, "its \"name\" is not {:?}", String::from_utf8_lossy(&name));
    let is_declaration = ["cdf_type", "dtype", "shape"].iter().any(|key| keys.contains_key(*key));
    ensure!(is_declaration, Invalid, "it has no \"cdf_type\" or \"dtype\", and no \"shape\"");
    Ok(name)
}

pub fn add(change: &mut Change, file: Submission) -> Result<()> {
    let name = &declared_name(file.name, file.written.bytes)?;
    let text = text_of(file.written.bytes)?;
    let members = JsonNode::root(&text)?.members("the file")?;
    if let Some((key, node)) = members.iter().find(|(key, _)| !KEYS.contains(&key.as_str())) {
        let problem = "is not a key of this file; an attribute goes in \"attributes\"";
        return Err(node.mistake(format_args!("{key:?} {problem}")));
    }
    let keys: Keys = members.into_iter().collect();
    let cdf = file.dataset.cdf()?;

    let mut variable = typed_variable(name, &keys)?;
    set_shape(&mut variable, &keys)?;
    if let Some(&node) = keys.get("sparse") {
        variable.sparse = sparse_of(node, cdf.header.version)?;
    }
    let index = change.add_variable(variable)?;
    let variable = &mut change.header.variables[index];
    if let Some(&node) = keys.get("pad") {
        set_pad(variable, node)?;
        let encoded = cdf.header.encoding.form(variable.ty).encode(variable.pad.to_vec());
        encoded.map_err(|error| node.locate(error))?;
    }
    AttributeEditor { change, scope: AttributeScope::Declared(index) }.edit(&[], &keys)?;

    let compression = keys.get("compression").map(|&node| compression_of(node)).transpose()?;
    let source = Box::new(|_| Ok(Vec::new()));
    let none = NewValues { records: 0, changed: Default::default(), source };
    change.set_values(index, compression.unwrap_or(Compression::None), none)?;

    // Its writer may save the same text again, as an editor does.
    let shown_as = format!("{}.json", stems::stem(name, index, |_| false));
    for (key, node) in &keys {
        file.rules.seen.note(cdf.snapshot.path(), shown_as.as_ref(), key, &node.json());
    }
    Ok(())
}

fn typed_variable(name: &[u8], keys: &Keys) -> Result<Variable> {
    let stated = keys.get("cdf_type").map(|&node| data_type(node)).transpose()?;
    let Some(&node) = keys.get("dtype") else {
        let ty = stated.ok_or_else(|| error!(Invalid, "give its \"cdf_type\" or \"dtype\""))?;
        ensure!(!ty.is_text(), Invalid, "give the strings' width too, as in \"dtype\": \"S12\"");
        return Ok(Variable::new(name, ty, 1, &[]));
    };
    let dtype =
        node.string().and_then(|text| Dtype::parse(&text)).filter(|dtype| dtype.is_stored());
    let dtype = dtype.ok_or_else(|| {
        node.mistake(
            "dtype is <i1 to <i8, <u1 to <u4, <f4, <f8 or S and a width; for times give a \
             cdf_type, such as CDF_TIME_TT2000",
        )
    })?;
    let ty = stated.unwrap_or(dtype.cdf_type());
    if ty.scalar() != dtype.cdf_type().scalar() {
        return Err(node.mistake(format_args!("{} is not the dtype of {}", node.text, ty.name())));
    }
    let (elements, max) = (dtype.min_elements(), limits::STRING_BYTES);
    if elements as u64 > max {
        return Err(node.mistake(format_args!("a string is past the limit of {max} bytes")));
    }
    Ok(Variable::new(name, ty, elements as u32, &[]))
}

/// The shape is that of the `.bin` to come. Its record count is only a placeholder.
fn set_shape(variable: &mut Variable, keys: &Keys) -> Result<()> {
    let example = "a list such as [0, 3], with the record axis first";
    let &node =
        keys.get("shape").ok_or_else(|| error!(Invalid, "give its \"shape\", {example}"))?;
    let mut shape =
        sizes_of(node).ok_or_else(|| node.mistake(format_args!("shape is {example}")))?;
    if variable.ty == DataType::Epoch16 && shape.pop() != Some(2) {
        return Err(node.mistake("the shape of CDF_EPOCH16 ends with 2"));
    }
    variable.record_varying = match keys.get("record_varying") {
        Some(node) => {
            node.json().as_bool().ok_or_else(|| node.mistake("record_varying is true or false"))?
        }
        None => !shape.is_empty(),
    };
    let dims = match &shape[..] {
        [] if variable.record_varying => {
            return Err(node.mistake(format_args!("with record_varying, shape is {example}")));
        }
        // An empty constant shows a record axis too.
        [records, dims @ ..] if variable.record_varying || *records == 0 => dims,
        dims => dims,
    };
    variable.dims = checked_dims(dims).map_err(|error| node.locate(error))?.into();
    Ok(())
}

/// Some languages write every number with a point.
fn sizes_of(list: JsonNode) -> Option<Vec<u64>> {
    let sizes: Vec<f64> = serde_json::from_str(list.text).ok()?;
    let whole = |size: f64| (size >= 0.0 && size.fract() == 0.0).then_some(size as u64);
    sizes.into_iter().map(whole).collect()
}

fn sparse_of(node: JsonNode, version: FormatVersion) -> Result<Sparse> {
    let sparse = match node.string().as_deref() {
        Some("none") => return Ok(Sparse::None),
        Some("pad") => Sparse::Pad,
        Some("previous") => Sparse::Previous,
        _ => return Err(node.mistake("sparse is \"none\", \"pad\" or \"previous\"")),
    };
    if version < FormatVersion::SPARSE_RECORDS {
        return Err(node.mistake(format_args!("sparse needs CDF 2.6, and this file is {version}")));
    }
    Ok(sparse)
}

fn set_pad(variable: &mut Variable, node: JsonNode) -> Result<()> {
    let ty = variable.ty;
    let refusal = || node.mistake(format_args!("pad is not one value of this {}", ty.name()));
    if ty.scalar() != Scalar::Text {
        // Like an attribute's entry, a pair of numbers for CDF_EPOCH16 comes in a list.
        let [value] = node.items()[..] else { return Err(refusal()) };
        return element(value, ty, &mut variable.pad).ok_or_else(refusal);
    }
    let width = variable.pad.len();
    let text = node.string().ok_or_else(refusal)?;
    // A stored pad that is not UTF-8 shows as Latin-1, and fits only as that.
    let latin1 = text.chars().map(|character| u8::try_from(character).ok()).collect();
    let bytes = if text.len() <= width { Some(text.into_bytes()) } else { latin1 };
    variable.pad = bytes.filter(|bytes| bytes.len() <= width).ok_or_else(refusal)?.into();
    variable.pad.resize(width, 0);
    Ok(())
}
