//! JSON as people save it, with the line of every value at hand for a refusal.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt;

use encoding_rs::{DecoderResult, UTF_8};
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::Value as Json;
use serde_json::value::RawValue;

use crate::base::{Error, Extent, Id, ReadAt, Result, ensure, error, limits};

/// The members of an object.
pub type Keys<'a> = HashMap<String, JsonNode<'a>>;

/// The text of a file: UTF-16 after its byte order mark, and otherwise UTF-8. Other bytes are
/// refused, since nothing says which code page they are in.
pub fn text_of(file: &dyn ReadAt) -> Result<String> {
    let max = limits::HEADER_BYTES;
    ensure!(file.size() <= max, Invalid, "it is past the limit of {} MiB", max >> 20);
    let bytes = file.read_vec(Extent { at: 0, size: file.size() })?;
    let mut decoder = UTF_8.new_decoder();
    let room = decoder.max_utf8_buffer_length_without_replacement(bytes.len());
    let mut text = String::with_capacity(room.expect("the size is within the limit"));
    let (outcome, _) = decoder.decode_to_string_without_replacement(&bytes, &mut text, true);
    if outcome != DecoderResult::InputEmpty {
        let (line, encoding) = (1 + text.matches('\n').count(), decoder.encoding().name());
        return Err(error!(Invalid, "line {line}: it is not valid {encoding}; save it as UTF-8"));
    }
    Ok(text)
}

/// A value of a document that is known to be JSON.
#[derive(Clone, Copy)]
pub struct JsonNode<'a> {
    document: &'a str,
    /// The value as it is spelt, which is part of `document`.
    pub text: &'a str,
}

impl<'a> JsonNode<'a> {
    pub fn root(document: &'a str) -> Result<Self> {
        // Reading it whole finds what is wrong inside strings and numbers too.
        serde_json::from_str::<Json>(document).map_err(|cause| {
            let line = document.lines().nth(cause.line().saturating_sub(1)).unwrap_or_default();
            let is_bare = cause.is_syntax() && (line.contains("NaN") || line.contains("Infinity"));
            let hint = if is_bare { "; NaN and Infinity go in quotes" } else { "" };
            let words = cause.to_string();
            let words = words.split(" at line ").next().unwrap_or_default();
            error!(Invalid, "line {}, column {}: {words}{hint}", cause.line(), cause.column())
        })?;
        Ok(Self { document, text: document.trim() })
    }

    /// Says that an error is about this value.
    pub fn locate(self, error: Error) -> Error {
        let before =
            &self.document[..self.text.as_ptr() as usize - self.document.as_ptr() as usize];
        error.about(format_args!("line {}", 1 + before.matches('\n').count()))
    }

    pub fn mistake(self, cause: impl fmt::Display) -> Error {
        self.locate(error!(Invalid, "{cause}"))
    }

    fn child(self, raw: &'a RawValue) -> Self {
        Self { text: raw.get(), ..self }
    }

    /// The members of an object, in order. A key that comes twice is a mistake.
    pub fn members(self, what: &str) -> Result<Vec<(String, Self)>> {
        struct Members;

        impl<'a> Visitor<'a> for Members {
            type Value = Vec<(String, &'a RawValue)>;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                std::iter::from_fn(|| map.next_entry().transpose()).collect()
            }
        }

        let members = serde_json::Deserializer::from_str(self.text).deserialize_map(Members);
        let members =
            members.map_err(|_| self.mistake(format_args!("{what} must be an object")))?;
        let mut keys = HashSet::new();
        if let Some((key, raw)) = members.iter().find(|(key, _)| !keys.insert(key)) {
            return Err(self.child(raw).mistake(format_args!("{key:?} is given twice")));
        }
        Ok(members.into_iter().map(|(key, raw)| (key, self.child(raw))).collect())
    }

    pub fn is_list(self) -> bool {
        self.text.starts_with('[')
    }

    /// The items of a list, or else the value alone.
    pub fn items(self) -> Vec<Self> {
        if !self.is_list() {
            return vec![self];
        }
        let items: Vec<&RawValue> = serde_json::from_str(self.text).expect("it is a JSON list");
        items.into_iter().map(|raw| self.child(raw)).collect()
    }

    pub fn string(self) -> Option<String> {
        serde_json::from_str(self.text).ok()
    }

    pub fn json(self) -> Json {
        serde_json::from_str(self.text).expect("it is part of a JSON document")
    }

    pub fn is_null(self) -> bool {
        self.text == "null"
    }

    /// Whether this says the same as `ours`, however it is spelt.
    pub fn means(self, ours: &Json) -> bool {
        meaning_of(&self.json()) == meaning_of(ours)
    }
}

/// Equal for values that differ only in the order of keys and the spelling of numbers.
pub fn meaning_of(value: &Json) -> Id {
    match value {
        Json::Number(number) => {
            let double = number.as_f64().expect("every number has a nearest double");
            let rounded_off = number.as_i128().map_or(0, |whole| whole - double as i128);
            Id::of((double.to_bits(), rounded_off))
        }
        Json::Array(items) => Id::of(items.iter().map(meaning_of).collect::<Vec<_>>()),
        Json::Object(members) => {
            let members = members.iter().map(|(key, value)| (key, meaning_of(value)));
            Id::of(("object", members.collect::<BTreeMap<_, _>>()))
        }
        other => Id::of(("other", other.to_string())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_that_are_not_unicode_are_refused_with_their_line() {
        let refusal = |bytes: &[u8]| text_of(&bytes).unwrap_err().message;
        let stray = ["\"\u{fffd}\"\n\n20 ".as_bytes(), b"\xb0C\n"].concat();
        assert_eq!(refusal(&stray), "line 3: it is not valid UTF-8; save it as UTF-8");
        let lone_surrogate = b"\xff\xfe\n\0\0\xd8";
        assert_eq!(refusal(lone_surrogate), "line 2: it is not valid UTF-16LE; save it as UTF-8");
    }
}
