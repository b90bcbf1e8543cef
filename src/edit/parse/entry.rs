//! One attribute entry from its JSON, and the type that it gets.

use super::document::{JsonNode, meaning_of};
use crate::base::Result;
use crate::cdf::{DataType, Number, Scalar, Value};
use crate::formats::json;

/// The attributes whose values are values of their variable.
const OF_VARIABLE_TYPE: [&str; 5] = ["FILLVAL", "VALIDMIN", "VALIDMAX", "SCALEMIN", "SCALEMAX"];

/// What `attribute_types` says of an entry.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum StatedType {
    /// The file has no `attribute_types`, so types stay as they are.
    Kept,
    Unstated,
    /// As in the JSON that we show, where only CDF_CHAR goes unstated.
    TextIsChar,
    Given(DataType),
}

/// What is known of an entry besides its new value.
pub struct Setting<'a> {
    pub name: &'a str,
    pub old: Option<&'a Value>,
    pub stated: StatedType,
    /// The type of the entry's variable. `None` for a global entry.
    pub variable: Option<DataType>,
}

impl Setting<'_> {
    /// The new value, or `None` if the entry is to keep its bytes.
    pub fn changed(&self, node: JsonNode) -> Result<Option<Value>> {
        let is_retyped = |old: &Value| matches!(self.stated, StatedType::Given(ty) if ty != old.ty);
        let Some(old) = self.old.filter(|old| !is_retyped(old)) else {
            return self.typed(node, self.type_for(node)).map(Some);
        };
        let shown = json::value(old);
        if node.means(&shown) {
            return Ok(None);
        }
        let value = self.typed(node, self.type_for(node))?;
        let is_respelt =
            value.ty == old.ty && meaning_of(&shown) == meaning_of(&json::value(&value));
        Ok((!is_respelt).then_some(value))
    }

    fn type_for(&self, node: JsonNode) -> DataType {
        let is_text = node.items().iter().all(|item| item.string().is_some());
        match (self.stated, self.old) {
            (StatedType::Given(ty), _) => return ty,
            (StatedType::TextIsChar, _) if is_text => return DataType::Char,
            (StatedType::Kept, Some(old)) if old.ty.is_text() == is_text => return old.ty,
            (StatedType::Kept, Some(old)) if self.holds(old.ty, node) => return old.ty,
            _ => {}
        }
        let variable = self.variable.filter(|ty| !ty.is_text());
        if let Some(ty) = variable.filter(|_| OF_VARIABLE_TYPE.contains(&self.name)) {
            let stays_text = is_text && self.old.is_some_and(|old| old.ty.is_text());
            // A date with a mistake in it must not quietly become text.
            let has_digits = node.text.contains(|c: char| c.is_ascii_digit());
            let is_date = is_text && ty.time().is_some() && has_digits;
            if !stays_text && (is_date || self.holds(ty, node)) {
                return ty;
            }
        }
        if is_text {
            return DataType::Char;
        }
        if self.holds(DataType::Int4, node) { DataType::Int4 } else { DataType::Double }
    }

    fn holds(&self, ty: DataType, node: JsonNode) -> bool {
        self.typed(node, ty).is_ok()
    }

    fn typed(&self, node: JsonNode, ty: DataType) -> Result<Value> {
        let (name, items) = (self.name, node.items());
        let refusal = |item: JsonNode| {
            let spelt: String = item.text.chars().take(40).collect();
            let is_stated = matches!(self.stated, StatedType::Given(_));
            let hint = if is_stated { "; its type is in attribute_types" } else { "" };
            item.mistake(format_args!("{name}: {} cannot hold {spelt}{hint}", ty.name()))
        };
        if items.is_empty() {
            return Err(node.mistake(format_args!("{name}: an entry cannot be an empty list")));
        }
        if let Some(null) = items.iter().find(|item| item.is_null()) {
            let advice = "leave the attribute out, or write \"NaN\"";
            return Err(null.mistake(format_args!("{name}: an entry cannot hold null; {advice}")));
        }
        if ty.is_text() {
            let strings = items.iter().map(|item| item.string().ok_or_else(|| refusal(*item)));
            let strings = strings.collect::<Result<Vec<_>>>()?;
            if strings.len() > 1 && self.variable.is_none() {
                return Err(node.mistake(format_args!("{name}: a global entry holds one string")));
            }
            let mut bytes = strings.join(Value::SEPARATOR).into_bytes();
            // NASA's library refuses an entry without elements.
            bytes.resize(bytes.len().max(1), 0);
            return Ok(Value { ty, bytes: bytes.into(), strings: strings.len() as i32 });
        }
        let mut bytes = vec![0; items.len() * ty.size()];
        for (item, out) in items.into_iter().zip(bytes.chunks_mut(ty.size())) {
            element(item, ty, out).ok_or_else(|| refusal(item))?;
        }
        Ok(Value { ty, bytes: bytes.into(), strings: 0 })
    }
}

pub fn data_type(node: JsonNode) -> Result<DataType> {
    let known = node.string().and_then(|name| DataType::from_name(&name));
    known.ok_or_else(|| {
        node.mistake(format_args!("{} is not a type such as \"CDF_REAL4\"", node.text))
    })
}

/// Stores one number or time. `None` if the type cannot hold it.
pub fn element(item: JsonNode, ty: DataType, out: &mut [u8]) -> Option<()> {
    if let Some(stored) = ty.time().zip(item.string()).and_then(|(time, text)| time.parse(&text)) {
        out.copy_from_slice(&stored);
        return Some(());
    }
    let (scalar, parts) = (ty.scalar(), item.items());
    let is_pair = ty == DataType::Epoch16;
    if item.is_list() != is_pair || parts.len() * scalar.size() != out.len() {
        return None;
    }
    for (part, out) in parts.into_iter().zip(out.chunks_mut(scalar.size())) {
        scalar.write(number(part, scalar)?, out)?;
    }
    Some(())
}

/// The nearest float of the wanted size to a decimal, or the exact integer.
fn number(node: JsonNode, scalar: Scalar) -> Option<Number> {
    if let Some(text) = node.string() {
        return match &*text {
            "NaN" | "Infinity" | "-Infinity" => text.parse().ok().map(Number::Real),
            _ => text.parse::<i64>().ok().map(|whole| Number::Int(whole.into())),
        };
    }
    let double: f64 = node.text.parse().ok()?;
    match scalar {
        Scalar::Real(4) => {
            let float: f32 = node.text.parse().ok()?;
            let is_in_range = float.is_finite() && (float == 0.0) == (double == 0.0);
            is_in_range.then_some(Number::Real(float.into()))
        }
        Scalar::Real(_) => Some(Number::Real(double)),
        _ => {
            if let Ok(whole) = node.text.parse() {
                return Some(Number::Int(whole));
            }
            // Past 2^53, a number with a point or an exponent has probably lost digits on the way.
            (double.abs() <= 2f64.powi(53)).then_some(Number::Real(double))
        }
    }
}
