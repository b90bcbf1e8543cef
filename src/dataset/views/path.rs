//! The views that are laid over a CDF or a merge. The order of their names does not matter.

use super::time_range::TimeRange;
use crate::base::Result;
use crate::dataset::refusal::Strictness;
use crate::dataset::schema::Mask;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct ViewPath {
    pub range: Option<TimeRange>,
    pub mask: Mask,
    pub unix: bool,
    pub strictness: Strictness,
}

impl ViewPath {
    /// This path and one more name, such as `@nan`. `None` if the name is not one of these views.
    ///
    /// # Errors
    /// The name is meant as a range or a period, and makes no sense as one.
    pub fn join(self, name: &str) -> Result<Option<Self>> {
        let Some(word) = name.strip_prefix('@') else { return Ok(None) };
        let is_times = word.contains("..") || word.starts_with(|c: char| c.is_ascii_digit());
        Ok(Some(match word {
            "nan" => Self { mask: self.mask.max(Mask::Fill), ..self },
            "valid" => Self { mask: Mask::Invalid, ..self },
            "unix" => Self { unix: true, ..self },
            "lenient" => Self { strictness: Strictness::Lenient, ..self },
            _ if is_times => {
                let added = TimeRange::parse(word)?;
                let range = self.range.map_or(added, |range| range.intersection(added));
                Self { range: Some(range), ..self }
            }
            _ => return Ok(None),
        }))
    }
}
