//! Attribute values as strict JSON that survives any tool, and the layout of our JSON files.

use serde::Serialize;
use serde_json::Value as Json;

use crate::cdf::{DataType, Number, Scalar, Value};

/// What a JSON number cannot carry through every tool is a string.
pub fn number(scalar: Scalar, number: Number) -> Json {
    match number {
        Number::Int(value) if value.abs() > 1 << 53 => value.to_string().into(),
        Number::Int(value) => (value as i64).into(),
        Number::Real(value) if value.is_nan() => "NaN".into(),
        Number::Real(f64::INFINITY) => "Infinity".into(),
        Number::Real(f64::NEG_INFINITY) => "-Infinity".into(),
        Number::Real(value) if scalar.size() == 4 => {
            // The shortest digits of the float, unless reading them as a double first goes wrong.
            let short = format!("{:e}", value as f32).parse::<f64>().ok();
            short.filter(|short| *short as f32 == value as f32).unwrap_or(value).into()
        }
        Number::Real(value) => value.into(),
    }
}

fn element(ty: DataType, bytes: &[u8]) -> Json {
    let scalar = ty.scalar();
    let mut numbers = bytes.chunks(scalar.size()).map(|bytes| number(scalar, scalar.read(bytes)));
    match ty.time().and_then(|time| time.format(bytes)) {
        Some(text) => text.into(),
        None if ty == DataType::Epoch16 => numbers.collect(),
        None => numbers.next().expect("an element has a scalar"),
    }
}

/// One element is itself, and any other number of them a list.
pub fn value(value: &Value) -> Json {
    if let Some(text) = value.text() {
        let is_list = value.strings > 1 && text.contains(Value::SEPARATOR);
        return if is_list { text.split(Value::SEPARATOR).collect() } else { text.into() };
    }
    let mut elements: Vec<Json> =
        value.bytes.chunks(value.ty.size()).map(|e| element(value.ty, e)).collect();
    match &elements[..] {
        [only] if !only.is_array() => elements.remove(0),
        _ => elements.into(),
    }
}

/// A global attribute's entries, with null for a gap.
pub fn entries<'a>(entries: impl IntoIterator<Item = Option<&'a Value>>) -> Vec<Json> {
    entries.into_iter().map(|entry| entry.map_or(Json::Null, value)).collect()
}

/// One of our own shapes as JSON.
pub fn of(shape: impl Serialize) -> Json {
    serde_json::to_value(shape).expect("our shapes have only text for keys")
}

/// One key a line, so that `sed` and `diff` work, with short lists kept on theirs.
pub fn pretty(json: &Json) -> String {
    let mut text = String::new();
    write(json, 0, &mut text);
    text + "\n"
}

fn write(json: &Json, depth: usize, out: &mut String) {
    let (brackets, items): (_, Vec<(Option<&String>, &Json)>) = match json {
        Json::Object(map) => {
            (['{', '}'], map.iter().map(|(key, item)| (Some(key), item)).collect())
        }
        Json::Array(items) => (['[', ']'], items.iter().map(|item| (None, item)).collect()),
        Json::Number(number) => return out.push_str(&number.to_string().replace("e+", "e")),
        other => return out.push_str(&other.to_string()),
    };
    let text_bytes: usize = items.iter().filter_map(|(_, item)| item.as_str()).map(str::len).sum();
    let has_objects = json.is_object() || items.iter().any(|(_, item)| item.is_object());
    let spread = !items.is_empty() && (has_objects || items.len() > 1 && text_bytes > 72);
    let new_line = |out: &mut String, depth| {
        out.extend(std::iter::once("\n").chain(std::iter::repeat_n("  ", depth)))
    };
    out.push(brackets[0]);
    for (index, (key, item)) in items.into_iter().enumerate() {
        if index > 0 {
            out.push_str(if spread { "," } else { ", " });
        }
        if spread {
            new_line(out, depth + 1);
        }
        if let Some(key) = key {
            out.push_str(&Json::from(key.as_str()).to_string());
            out.push_str(": ");
        }
        write(item, depth + 1, out);
    }
    if spread {
        new_line(out, depth);
    }
    out.push(brackets[1]);
}
