//! What a user should know of a dataset. A warning adds knowledge, and never excuses a value.

use std::fmt;
use std::sync::Arc;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Warning {
    /// The variables that it concerns, or none if it concerns all.
    pub variables: Vec<Arc<str>>,
    pub text: String,
}

impl Warning {
    pub fn about(variable: &Arc<str>, text: impl Into<String>) -> Self {
        Self { variables: vec![variable.clone()], text: text.into() }
    }

    /// What it says to someone who has chosen only some variables.
    pub fn for_chosen(&self, is_chosen: impl Fn(&str) -> bool) -> Option<Self> {
        let chosen = self.variables.iter().filter(|name| is_chosen(name));
        let variables: Vec<_> = chosen.cloned().collect();
        let is_relevant = self.variables.is_empty() || !variables.is_empty();
        is_relevant.then(|| Self { variables, text: self.text.clone() })
    }
}

impl From<String> for Warning {
    fn from(text: String) -> Self {
        Self { variables: Vec::new(), text }
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.variables.is_empty() {
            write!(f, "{}: ", self.variables.join(", "))?;
        }
        f.write_str(&self.text)
    }
}
