//! A variable as numpy would have it: times as datetime64, and strings as UTF-32.

use crate::base::Result;
use crate::base::text::decode;
use crate::cache::ContentRef;
use crate::cdf::Scalar;
use crate::dataset::{Description, Values, Variable};

/// numpy's name for the type of a `.bin` file's values.
pub fn stored_dtype(variable: &Description) -> String {
    let scalar = variable.ty.scalar();
    let order = if scalar.size() == 1 { '|' } else { '<' };
    match scalar {
        Scalar::Signed(size) => format!("{order}i{size}"),
        Scalar::Unsigned(size) => format!("{order}u{size}"),
        Scalar::Real(size) => format!("{order}f{size}"),
        Scalar::Text => format!("|S{}", variable.elements),
    }
}

pub struct Array {
    pub variable: Variable,
    item: Item,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Item {
    Number,
    Text,
    Time,
}

impl Array {
    pub fn of(variable: &Variable) -> Self {
        let item = match variable.ty {
            ty if ty.time().is_some() => Item::Time,
            ty if ty.is_text() => Item::Text,
            _ => Item::Number,
        };
        Self { variable: variable.clone(), item }
    }

    /// Times, also of an axis in Unix seconds.
    pub fn of_times(variable: &Variable) -> Self {
        Self { variable: variable.clone(), item: Item::Time }
    }

    pub fn is_time(&self) -> bool {
        self.item == Item::Time
    }

    pub fn dtype(&self) -> String {
        match self.item {
            Item::Number => stored_dtype(&self.variable),
            Item::Text => format!("<U{}", self.variable.elements),
            Item::Time => "<M8[ns]".into(),
        }
    }

    pub fn item_size(&self) -> u64 {
        match self.item {
            Item::Number => self.variable.value_bytes(),
            Item::Text => 4 * self.variable.value_bytes(),
            Item::Time => 8,
        }
    }

    pub fn size(&self) -> u64 {
        self.variable.value_count() * self.item_size()
    }

    pub fn values(&self) -> Values {
        let (values, width) = (&self.variable.values, self.variable.value_bytes());
        match self.item {
            Item::Number => values.clone(),
            Item::Text => as_utf32(values, width as usize),
            Item::Time => self.variable.stored_times(),
        }
    }

    pub fn open(&self) -> Result<ContentRef> {
        self.values().open()
    }
}

/// Strings of `width` bytes, as `width` characters each.
fn as_utf32(strings: &Values, width: usize) -> Values {
    strings.converted("utf-32", (width, 4 * width), move |_, stored, out| {
        out.fill(0);
        for (out, stored) in out.as_chunks_mut().0.chunks_mut(width).zip(stored.chunks(width)) {
            for (out, character) in out.iter_mut().zip(decode(stored).chars()) {
                *out = u32::from(character).to_le_bytes();
            }
        }
    })
}
