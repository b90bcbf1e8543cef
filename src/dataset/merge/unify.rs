//! The form that holds one variable of all files: each rule of docs/merges.md as one function.
//!
//! An error is the reason to leave the variable out.

use std::sync::Arc;

use crate::base::limits;
use crate::base::text::unpadded;
use crate::cdf::{DataType, Scalar, Value};
use crate::dataset::fill;
use crate::dataset::retype::is_same_type;
use crate::dataset::schema::{Description, Mask, VariableSchema};

/// A variable as some files have it.
#[derive(Clone, Copy)]
pub struct Appearance<'a> {
    pub variable: &'a VariableSchema,
    /// The first of those files.
    pub file: &'a str,
    /// The index of their group.
    pub group: usize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Fill {
    Undeclared,
    /// The FILLVAL that all files have.
    Agreed(Value),
    /// The ISTP standard value, which each file's own fill is rewritten to.
    Standard,
}

/// The type, shape and FILLVAL that hold every value of every file.
pub struct CommonForm {
    ty: DataType,
    elements: u32,
    pub dims: Vec<u32>,
    fill: Fill,
    is_widened: bool,
}

impl CommonForm {
    /// For the files under a mask. `has_gaps` says whether the merge must supply records.
    pub fn of(all: &[Appearance], mask: Mask, has_gaps: bool) -> Result<Self, String> {
        let dims = common_dims(all)?;
        let has_gaps = has_gaps || all.iter().any(|one| one.variable.dims != dims);
        let variables: Vec<_> = all.iter().map(|one| one.variable).collect();
        let is_or_becomes_float = |own: &&VariableSchema| own.ty.is_float() || own.becomes_double();
        let integers_become_doubles =
            mask == Mask::Invalid && (has_gaps || variables.iter().any(is_or_becomes_float));
        let mut ty = common_type(all, |own| match own.is_integer() && integers_become_doubles {
            true => DataType::Double,
            false => own.ty,
        })?;
        let fill = common_fill(&variables, ty, has_gaps);
        if fill == Fill::Standard && Description::new(ty).is_integer() {
            ty = fill::type_with_spare_value(ty, &variables);
        }
        let elements = variables.iter().map(|own| own.elements).max().unwrap_or(1);
        let is_widened = variables.iter().all(|own| own.ty.size() < ty.size());
        Ok(Self { ty, elements, dims, fill, is_widened })
    }

    pub fn rewrites_fill(&self) -> bool {
        self.fill == Fill::Standard
    }

    /// Gives a variable this form, and makes it vary along its axis.
    pub fn apply(&self, schema: &mut VariableSchema) -> Result<(), String> {
        let (name, axis) = (schema.name.clone(), schema.axis.clone());
        schema.is_widened = self.is_widened;
        let description = schema.description_mut();
        if !is_same_type(description.ty, self.ty) || description.elements != self.elements {
            description.set_type(self.ty, self.elements);
            if description.is_time() && description.attribute("UNITS").is_some() {
                description.set_text("UNITS", "ns");
            }
        }
        description.dims = self.dims.clone();
        if let Some(axis) = axis.filter(|_| !description.record_varying) {
            description.record_varying = true;
            if axis != name {
                description.set_text("DEPEND_0", &axis);
            }
        }
        match &self.fill {
            Fill::Undeclared => {}
            Fill::Agreed(value) => description.set_attribute("FILLVAL", value.clone()),
            Fill::Standard => description.declare_fill(fill::standard(self.ty, self.elements)),
        }
        if schema.record_bytes() > limits::RECORD_BYTES {
            return Err(format!(
                "a record would pass the limit of {} GiB",
                limits::RECORD_BYTES >> 30
            ));
        }
        if schema.records.saturating_mul(schema.record_bytes()) > limits::VARIABLE_BYTES {
            return Err(format!("it would pass the limit of {} TiB", limits::VARIABLE_BYTES >> 40));
        }
        Ok(())
    }
}

/// Each file comes with what it has.
pub fn differs(what: &str, (one, its): (&str, String), (other, theirs): (&str, String)) -> String {
    format!("its {what} is {its} in {one} but {theirs} in {other}")
}

/// Whether every number of one type is exactly a number of the other.
fn holds(wide: Scalar, narrow: Scalar) -> bool {
    use Scalar::{Real, Signed, Unsigned};
    match (wide, narrow) {
        (Signed(a), Signed(b)) | (Unsigned(a), Unsigned(b)) | (Real(a), Real(b)) => a >= b,
        (Signed(a) | Real(a), Signed(b) | Unsigned(b)) => a > b,
        _ => false,
    }
}

fn narrowest(types: &[DataType]) -> Option<DataType> {
    use DataType::*;
    let newest = *types.last()?;
    if types.iter().all(|&ty| is_same_type(ty, newest)) {
        return Some(newest);
    }
    if types.iter().any(|ty| ty.time().is_some()) {
        return types.iter().all(|ty| ty.time().is_some()).then_some(Tt2000);
    }
    let candidates = [Int1, Uint1, Int2, Uint2, Int4, Uint4, Real4, Int8, Real8];
    candidates.into_iter().find(|wide| types.iter().all(|ty| holds(wide.scalar(), ty.scalar())))
}

/// The narrowest type that holds every value exactly. Times that differ become TT2000.
fn common_type(
    all: &[Appearance],
    type_of: impl Fn(&VariableSchema) -> DataType,
) -> Result<DataType, String> {
    let types: Vec<_> = all.iter().map(|one| type_of(one.variable)).collect();
    narrowest(&types).ok_or_else(|| {
        let mut distinct: Vec<(&str, DataType)> = Vec::new();
        for (one, &ty) in all.iter().zip(&types) {
            if distinct.iter().all(|&(_, known)| known != ty) {
                distinct.push((one.file, ty));
            }
        }
        let mut pairs = distinct.iter().flat_map(|a| distinct.iter().map(move |b| [*a, *b]));
        let clash = pairs.find(|[a, b]| narrowest(&[a.1, b.1]).is_none());
        let clash = clash.expect("types that fit in pairs fit together");
        let [a, b] = clash.map(|(file, ty)| (file, ty.name().to_owned()));
        differs("type", a, b) + ", and no type holds both exactly"
    })
}

/// The largest record, if no more than one dimension differs.
fn common_dims(all: &[Appearance]) -> Result<Vec<u32>, String> {
    let first = &all[0];
    let mut dims = first.variable.dims.clone();
    // The dimension that differs, and a file in which it does.
    let mut uneven: Option<(usize, &Appearance)> = None;
    for one in all {
        let (own, firsts) = (&one.variable.dims, &first.variable.dims);
        let shape = |one: &Appearance| format!("{:?}", one.variable.dims);
        let conflict = |other: &Appearance| {
            Err(differs("record shape", (other.file, shape(other)), (one.file, shape(one))))
        };
        if own.len() != firsts.len() {
            return conflict(first);
        }
        let differing: Vec<_> = (0..own.len()).filter(|&dim| own[dim] != firsts[dim]).collect();
        match (&differing[..], uneven) {
            ([], _) => {}
            (&[dim], Some((known, other))) if dim != known => return conflict(other),
            (&[dim], _) => {
                dims[dim] = dims[dim].max(own[dim]);
                uneven = Some((dim, one));
            }
            _ => return conflict(first),
        }
    }
    Ok(dims)
}

/// `ty` is the common type. One file's FILLVAL may be a real value in any file that lacks it.
fn common_fill(files: &[&VariableSchema], ty: DataType, has_gaps: bool) -> Fill {
    let is_declared = files.iter().any(|file| file.declared_fill().is_some());
    if !is_declared && Description::new(ty).is_integer() {
        return if has_gaps { Fill::Standard } else { Fill::Undeclared };
    }
    if files.iter().any(|file| !is_same_type(file.ty, ty)) {
        return Fill::Standard;
    }
    if !is_declared {
        return Fill::Undeclared;
    }
    let fills = |file: &VariableSchema| -> Vec<Vec<u8>> {
        let without_padding = |text: Vec<u8>| unpadded(&text).to_vec();
        let values = file.fill_values().into_iter();
        if ty.is_text() { values.take(1).map(without_padding).collect() } else { values.collect() }
    };
    let newest = files[files.len() - 1];
    match newest.attribute("FILLVAL") {
        Some(value) if files.iter().all(|file| fills(file) == fills(newest)) => {
            Fill::Agreed(value.clone())
        }
        _ => Fill::Standard,
    }
}

/// The axis of the files in which it varies by record. A file that gives it none agrees with any,
/// unless its DEPEND_0 names another.
pub fn common_axis(all: &[Appearance]) -> Result<Option<Arc<str>>, String> {
    let mut with_axis = all.iter().filter_map(|one| Some((one, one.variable.axis.as_ref()?)));
    let Some((first, axis)) = with_axis.next() else { return Ok(None) };
    for one in all.iter().filter(|one| one.variable.records > 0) {
        let other = match (&one.variable.axis, one.variable.text("DEPEND_0")) {
            (Some(own), _) if own != axis => own.to_string(),
            (None, Some(named)) if !named.eq_ignore_ascii_case(axis) => {
                let is_as_in_first = first.variable.text("DEPEND_0").as_ref() == Some(&named);
                if is_as_in_first {
                    continue;
                }
                named.into_owned()
            }
            _ => continue,
        };
        return Err(differs("time axis", (first.file, axis.to_string()), (one.file, other)));
    }
    Ok(Some(axis.clone()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cdf::DataType::*;
    use crate::dataset::schema::Variables;

    /// Applies a rule to one variable in the files `0`, `1` and so on.
    fn in_files<T, R>(
        each: &[T],
        set: impl Fn(&mut VariableSchema, &T),
        rule: impl FnOnce(&[Appearance]) -> R,
    ) -> R {
        let variable = |value| {
            let mut variable = Variables::default().next(b"B", 2, Description::new(Int2).into());
            set(&mut variable, value);
            variable
        };
        let variables: Vec<_> = each.iter().map(variable).collect();
        let all = variables.iter().zip(["0", "1", "2"]);
        rule(
            &all.map(|(variable, file)| Appearance { variable, file, group: 0 })
                .collect::<Vec<_>>(),
        )
    }

    #[test]
    fn the_common_type_is_the_narrowest_that_holds_all_exactly() {
        let of = |types: &[DataType]| {
            in_files(
                types,
                |v, ty| v.description_mut().ty = *ty,
                |all| common_type(all, |own| own.ty),
            )
        };
        for (types, wanted) in [
            (&[Real4, Float][..], Float),
            (&[Uint1, Int1], Int2),
            (&[Uint1, Uint2], Uint2),
            (&[Uint2, Int1, Real4], Real4),
            (&[Int4, Real4], Real8),
            (&[Uint4, Int1], Int8),
            (&[Epoch, Epoch16], Tt2000),
        ] {
            assert_eq!(of(types), Ok(wanted), "{types:?}");
        }
        for types in [[Int8, Tt2000], [Epoch, Real8], [Char, Uint1]] {
            assert!(of(&types).is_err(), "{types:?}");
        }
        let reason = of(&[Int1, Int8, Real4]).unwrap_err();
        assert!(reason.starts_with("its type is CDF_INT8 in 1 but CDF_REAL4 in 2"), "{reason}");
    }

    #[test]
    fn only_one_dimension_may_differ() {
        let of = |dims: &[&[u32]]| {
            in_files(dims, |v, d| v.description_mut().dims = d.to_vec(), common_dims)
        };
        assert_eq!(of(&[&[2, 3], &[2, 5], &[2, 4]]), Ok(vec![2, 5]));
        assert_eq!(of(&[&[3], &[]]), Err("its record shape is [3] in 0 but [] in 1".into()));
        assert!(of(&[&[2, 3], &[3, 2]]).is_err());
        let reason = of(&[&[2, 3], &[2, 4], &[5, 3]]).unwrap_err();
        assert_eq!(reason, "its record shape is [2, 4] in 1 but [5, 3] in 2");
    }

    #[test]
    fn integers_are_widened_until_a_value_is_spare_for_fill() {
        let set = |variable: &mut VariableSchema, &(ty, fill): &(DataType, Option<i64>)| {
            variable.description_mut().ty = ty;
            fill.inspect(|fill| {
                variable.description_mut().declare_fill(fill.to_le_bytes()[..ty.size()].into())
            });
        };
        let of = |files: &[_], has_gaps| {
            let form =
                in_files(files, set, |all| CommonForm::of(all, Mask::None, has_gaps).unwrap());
            (form.ty, form.rewrites_fill())
        };
        assert_eq!(of(&[(Int2, None), (Uint1, None)], false), (Int2, false));
        assert_eq!(of(&[(Int2, Some(9)), (Int2, Some(9))], true), (Int2, false));
        assert_eq!(of(&[(Uint1, Some(0)), (Uint1, Some(255))], false), (Int2, true));
        assert_eq!(of(&[(Uint2, Some(9)), (Uint2, None)], false), (Int4, true));
        assert_eq!(of(&[(Uint1, None), (Int2, Some(-32768))], false), (Int2, true));
        assert_eq!(of(&[(Uint4, None)], true), (Int8, true));
        assert_eq!(of(&[(Int8, None)], true), (Int8, true));
    }

    #[test]
    fn a_variable_is_never_put_on_another_clock() {
        let set = |variable: &mut VariableSchema, (axis, named): &(Option<&str>, &str)| {
            variable.axis = axis.map(Arc::from);
            variable.description_mut().set_text("DEPEND_0", named);
        };
        let of = |second| in_files(&[(Some("Epoch"), "Epoch"), second], set, common_axis);
        assert_eq!(of((None, "")), Ok(Some("Epoch".into())));
        assert_eq!(of((Some("Time"), "")), Err("its time axis is Epoch in 0 but Time in 1".into()));
        assert_eq!(of((None, "Time")), of((Some("Time"), "")));
    }
}
