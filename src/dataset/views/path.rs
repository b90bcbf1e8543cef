//! The views that are laid over a CDF or a merge. The order of their names does not matter.

use std::collections::BTreeSet;

use super::condition::Condition;
use super::grid::{Grid, Method};
use super::time_range::TimeRange;
use crate::base::{Result, error};
use crate::dataset::refusal::Strictness;
use crate::dataset::schema::Mask;

/// In the order in which they apply.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct ViewPath {
    pub strictness: Strictness,
    pub range: Option<TimeRange>,
    pub conditions: BTreeSet<Condition>,
    pub mask: Mask,
    pub grid: Option<Grid>,
    pub unix: bool,
}

impl ViewPath {
    /// This path and one more name, such as `@nan`. `None` if the name is not one of these views.
    ///
    /// # Errors
    /// The name is meant as a range, a grid or a condition, and makes no sense as one.
    pub fn join(&self, name: &str) -> Result<Option<Self>> {
        let Some(word) = name.strip_prefix('@') else { return Ok(None) };
        let (key, argument) = word.split_once('=').unwrap_or((word, ""));
        let is_times = word.contains("..") || word.starts_with(|c: char| c.is_ascii_digit());
        let mut path = self.clone();
        match (word, Method::named(key)) {
            ("nan", _) => path.mask = path.mask.max(Mask::Fill),
            ("valid", _) => path.mask = Mask::Invalid,
            ("unix", _) => path.unix = true,
            ("lenient", _) => path.strictness = Strictness::Lenient,
            (_, Some(method)) => {
                if let Some(grid) = path.grid.replace(Grid::parse(method, argument)?) {
                    return Err(error!(NotFound, "a path has one grid, and this one has {grid}"));
                }
            }
            _ if key == "where" => path.conditions.extend([Condition::parse(argument)?]),
            _ if is_times && key == word => {
                let added = TimeRange::parse(word)?;
                path.range = Some(path.range.map_or(added, |range| range.intersection(added)));
            }
            _ => return Ok(None),
        }
        Ok(Some(path))
    }

    /// Whether some view of it goes by the time of each record.
    pub fn needs_axes(&self) -> bool {
        self.range.is_some() || !self.conditions.is_empty() || self.grid.is_some()
    }

    pub fn is_linear(&self) -> bool {
        self.grid.is_some_and(|grid| grid.method == Method::Linear)
    }
}
