//! Values that cannot be right are refused, unless the path says `@lenient`.

use super::values::Dataset;
use crate::base::{Error, Kind};

/// How many of the files that cannot be read are named in warnings. `left_out` has them all.
const MAX_WARNINGS: usize = 100;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Strictness {
    #[default]
    Strict,
    /// Goes without what cannot be read, and joins what disagrees.
    Lenient,
}

/// A file or a directory that a view needs, and that cannot be opened for a lasting reason.
#[derive(Clone, Debug)]
pub struct Unreadable {
    pub name: String,
    pub cause: Error,
}

/// What the readers of a variable are told, if part of it lies in a damaged file.
pub fn for_damage(file: &str, problem: &str) -> Error {
    let way_out = "replace the file, or add @lenient to the path to get fill there";
    Error::new(Kind::Damaged, format!("{file}: {problem}; {way_out}"))
}

impl Unreadable {
    fn refusal(&self) -> Error {
        let Self { name, cause } = self;
        let kind = if cause.is_denied() { Kind::Denied } else { Kind::Damaged };
        let way_out = "mend or remove it, or add @lenient to the path to go without it";
        Error::new(
            kind,
            format!("no values are served, since {name} cannot be read ({cause}); {way_out}"),
        )
    }
}

impl Dataset {
    /// Refuses all values for want of these files, or else says that it goes without them.
    pub(super) fn lack(&mut self, unreadable: &[Unreadable], strictness: Strictness) {
        let warning = |file: &Unreadable| match strictness {
            Strictness::Strict => file.refusal().message.into(),
            Strictness::Lenient => format!("{} is left out: {}", file.name, file.cause).into(),
        };
        self.schema.warnings.splice(..0, unreadable.iter().take(MAX_WARNINGS).map(warning));
        if let (Some(first), Strictness::Strict) = (unreadable.first(), strictness) {
            self.refuse_all(&first.refusal());
        }
    }
}
