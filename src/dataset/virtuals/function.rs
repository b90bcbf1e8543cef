//! What the attributes of a virtual variable ask for.
//!
//! An error is the reason to leave the variable out.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::cmp::Ordering::{Equal, Greater, Less};

use crate::cdf::Number;
use crate::dataset::fill::first_number;
use crate::dataset::schema::Description;

/// Whether the attribute says only how a virtual variable is computed.
pub fn is_part_of_definition(attribute: &str) -> bool {
    let names =
        ["VIRTUAL", "FUNCT", "FUNCTION", "COMPARE_OPERATOR", "COMPARE_VAL", "ARR_INDEX", "ARR_DIM"];
    names.contains(&attribute) || attribute.starts_with("COMPONENT_")
}

/// Whether the attribute has a say in the values of a virtual variable.
pub fn defines_values(attribute: &str) -> bool {
    is_part_of_definition(attribute) || attribute == "DISPLAY_TYPE"
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Majority {
    Row,
    /// Which dimension a subscript means in such a file is not known.
    Column,
}

impl Majority {
    pub fn of(column_major: bool) -> Self {
        if column_major { Self::Column } else { Self::Row }
    }
}

impl Description {
    /// Whether CDAWeb computes its values, so that what the file holds may mean nothing.
    pub fn is_virtual(&self) -> bool {
        match self.text("VIRTUAL") {
            Some(flag) => flag.trim().eq_ignore_ascii_case("true"),
            None => self.function_name().is_some() && self.text("COMPONENT_0").is_some(),
        }
    }

    pub(super) fn function_name(&self) -> Option<Cow<'_, str>> {
        self.text("FUNCT").or_else(|| self.text("FUNCTION"))
    }
}

#[derive(Debug, PartialEq)]
pub enum Function {
    Alias,
    /// Fill in each record whose COMPONENT_1 fails the test.
    Flag(FlagTest),
    /// One index of one dimension.
    Slice {
        dimension: usize,
        index: u32,
    },
    /// For each dimension an index, or `None` for all of them.
    Subscripts(Vec<Option<u32>>),
    /// COMPONENT_0 in milliseconds, plus COMPONENT_1 in seconds.
    BaseAndOffset,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FlagTest {
    /// A flag that is fill passes too.
    NotAboveZero,
    /// The orders that pass, of the flag against the number. `None` is that of a NaN.
    Compare(&'static [Option<Ordering>], Number),
}

impl Function {
    pub fn of(variable: &Description) -> Result<Self, String> {
        let name = variable.function_name().ok_or("it has no FUNCT")?;
        Ok(match name.trim().to_lowercase().as_str() {
            "alternate_view" => Self::Alias,
            "apply_esa_qflag" | "apply_gmom_qflag" | "apply_fgm_qflag" => {
                Self::Flag(FlagTest::NotAboveZero)
            }
            "apply_filter_flag" => Self::Flag(comparison(variable)?),
            "arr_slice" => Self::Slice {
                dimension: whole_number(variable, "ARR_DIM")? as usize,
                index: whole_number(variable, "ARR_INDEX")?,
            },
            "make_stack_array" => {
                let display = variable.text("DISPLAY_TYPE").unwrap_or_default();
                let problem = "its DISPLAY_TYPE has no single list of subscripts";
                Self::Subscripts(subscripts(&display).ok_or(problem)?)
            }
            "comp_themis_epoch" => Self::BaseAndOffset,
            _ => return Err("cdffs does not compute that function".into()),
        })
    }

    /// The attributes that name its inputs. It has as many records as the first.
    pub fn components(&self) -> &'static [&'static str] {
        match self {
            Self::Alias | Self::Slice { .. } | Self::Subscripts(_) => &["COMPONENT_0"],
            Self::Flag(_) => &["COMPONENT_0", "COMPONENT_1"],
            Self::BaseAndOffset => &["COMPONENT_1", "COMPONENT_0"],
        }
    }
}

/// `None` if the attribute is missing or blank.
fn number(variable: &Description, name: &str) -> Result<Option<Number>, String> {
    let Some(given) = variable.attribute(name) else { return Ok(None) };
    if given.bytes.is_empty() || given.text().is_some_and(|text| text.trim().is_empty()) {
        return Ok(None);
    }
    first_number(given).map(Some).ok_or_else(|| format!("its {name} is not a number"))
}

fn whole_number(variable: &Description, name: &str) -> Result<u32, String> {
    let given = number(variable, name)?.ok_or_else(|| format!("it has no {name}"))?;
    let whole = given.nearest_f64() as u32;
    if f64::from(whole) != given.nearest_f64() {
        return Err(format!("its {name}, {given}, is no index"));
    }
    Ok(whole)
}

fn comparison(variable: &Description) -> Result<FlagTest, String> {
    let word = variable.text("COMPARE_OPERATOR").unwrap_or("eq".into());
    let passing: &[_] = match word.trim().to_lowercase().as_str() {
        "eq" => &[Some(Equal)],
        "ne" => &[Some(Less), Some(Greater), None],
        "lt" => &[Some(Less)],
        "le" => &[Some(Less), Some(Equal)],
        "gt" => &[Some(Greater)],
        "ge" => &[Some(Greater), Some(Equal)],
        _ => return Err(format!("its COMPARE_OPERATOR {word:?} is not eq, ne, lt, le, gt or ge")),
    };
    Ok(FlagTest::Compare(passing, number(variable, "COMPARE_VAL")?.unwrap_or(Number::Int(0))))
}

/// Those of `time_series>y=x(1,*)`.
fn subscripts(display: &str) -> Option<Vec<Option<u32>>> {
    let (_, opened) = display.split_once('(')?;
    let (list, rest) = opened.split_once(')')?;
    if rest.contains('(') {
        return None;
    }
    let subscript = |text: &str| match text.trim() {
        "*" => Some(None),
        index => index.parse().ok().map(Some),
    };
    list.split(',').map(subscript).collect()
}
