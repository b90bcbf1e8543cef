//! The ISTP attributes with which one variable names another, and the dimensions that fit.

use crate::cdf::is_pointer;
use crate::dataset::Variables;

/// What the variable that is named is to the one that names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PointerRole {
    /// DEPEND_n, for n from 1.
    Scale,
    Labels,
    /// The names of a vector's or a tensor's components.
    Representation,
    /// Errors and bin widths, which take part in arithmetic.
    Uncertainty,
    /// Units, formats and the like, which many variables share.
    Other,
}

pub struct Reference {
    /// The indexes of the two variables.
    pub from: usize,
    pub to: usize,
    pub role: PointerRole,
    /// The number at the end of the attribute's name.
    pub number: Option<usize>,
    /// Whether the target has one dimension, as long as the one that the attribute's name gives.
    pub is_exact: bool,
    /// Pairs of a dimension of `from` and one of `to`. 0 is the record axis, and 1 the next.
    pub dimensions: Vec<(usize, usize)>,
}

/// An attribute's role, and the number at the end of its name.
fn role_of(attribute: &str) -> Option<(PointerRole, Option<usize>)> {
    let numbered = attribute.rsplit_once('_');
    let numbered = numbered.and_then(|(prefix, number)| Some((prefix, number.parse().ok()?)));
    let role = match numbered {
        Some(("DEPEND", 0)) => PointerRole::Other,
        Some(("DEPEND", _)) => PointerRole::Scale,
        Some(("LABL_PTR" | "LABEL", _)) => PointerRole::Labels,
        Some(("REPRESENTATION", _)) => PointerRole::Representation,
        // What a virtual variable is computed from need not be laid out as it is.
        Some(("COMPONENT", _)) => return None,
        _ => match attribute {
            "DELTA_PLUS_VAR" | "DELTA_MINUS_VAR" | "DELTA_PLUS" | "DELTA_MINUS"
            | "ABSOLUTE_ERROR" | "RELATIVE_ERROR" => PointerRole::Uncertainty,
            _ if is_pointer(attribute) && attribute != "V_PARENT" => PointerRole::Other,
            _ => return None,
        },
    };
    Some((role, numbered.map(|(_, number)| number)))
}

/// All pointers, by the index of their variable and then by their dimension.
pub fn all(variables: &Variables) -> Vec<Reference> {
    let mut pointers = Vec::new();
    for (from, variable) in variables.iter().enumerate() {
        let mut own = Vec::new();
        for attribute in &variable.attributes {
            if let Some((role, number)) = role_of(&attribute.name)
                && let Some(to) = variables.target(variable, &attribute.name)
            {
                own.push(Reference::between(variables, from, to, role, number));
            }
        }
        own.sort_by_key(|pointer| pointer.number);
        pointers.append(&mut own);
    }
    pointers
}

impl Reference {
    fn between(
        variables: &Variables,
        from: usize,
        to: usize,
        role: PointerRole,
        number: Option<usize>,
    ) -> Self {
        let (source, target) = (&variables[from], &variables[to]);
        let fits = |&number: &usize| {
            let size = number.checked_sub(1).and_then(|dimension| source.dims.get(dimension));
            size.is_some_and(|&size| target.dims == [size])
        };
        let exact = number.filter(fits);
        let mut dimensions = match exact {
            Some(number) => vec![(number, 1)],
            None => by_size(&source.dims, &target.dims),
        };
        let have_records = source.has_record_axis() && target.has_record_axis();
        if have_records && source.records == target.records {
            dimensions.push((0, 0));
        }
        Self { from, to, role, number, is_exact: exact.is_some(), dimensions }
    }
}

/// All dimensions of equal shapes, and else those whose size leaves no doubt.
fn by_size(source: &[u32], target: &[u32]) -> Vec<(usize, usize)> {
    if source == target {
        return (1..=source.len()).map(|dimension| (dimension, dimension)).collect();
    }
    let only = |dims: &[u32], size: u32| {
        let first = dims.iter().position(|&other| other == size)?;
        (!dims[first + 1..].contains(&size)).then_some(first + 1)
    };
    source.iter().filter_map(|&size| only(source, size).zip(only(target, size))).collect()
}
