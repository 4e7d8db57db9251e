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
    pub(crate) fn new(rule: String, list: String, line: Option<u32>) -> Self {
        Self {
            rule,
            list,
            line,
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
