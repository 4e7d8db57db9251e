//! Why a name is blocked.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The rule that blocked a name.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Block {
    pub(crate) rule: String,
    pub(crate) list: String,
    pub(crate) line: Option<u32>,
    /// The name that the rule matched, if the one that was asked is an alias of it.
    pub(crate) alias: Option<String>,
}

impl Block {
    pub(crate) fn own(rule: String) -> Self {
        Self::unlisted(rule, "your own rules")
    }

    pub(super) fn unlisted(rule: String, list: &str) -> Self {
        Self {
            rule,
            list: list.into(),
            line: None,
            alias: None,
        }
    }
}

impl fmt::Display for Block {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(alias) = &self.alias {
            write!(f, "its alias {alias} is ")?;
        }
        write!(f, "blocked by {}", self.list)?;
        if let Some(line) = self.line {
            write!(f, ", line {line}")?;
        }
        write!(f, ": {}", self.rule)
    }
}
