//! Names in canonical form and order (RFC 4034 §6).

use std::fmt;

use hickory_proto::rr::Name;
use serde::{Deserialize, Serialize};

/// A name's labels in lower case, from the root down. All that is below a name follows it directly.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Owner(Vec<Vec<u8>>);

impl Owner {
    pub(crate) fn is_within(&self, ancestor: &Self) -> bool {
        self.0.starts_with(&ancestor.0)
    }

    pub(crate) fn depth(&self) -> usize {
        self.0.len()
    }

    /// The names from `apex` down to this one, with both.
    pub(crate) fn lineage(&self, apex: &Self) -> impl DoubleEndedIterator<Item = Self> {
        (apex.depth()..=self.depth()).map(|depth| Self(self.0[..depth].to_vec()))
    }

    pub(crate) fn is_wildcard(&self) -> bool {
        self.0.last().is_some_and(|label| label == b"*")
    }

    pub(crate) fn wildcard(mut self) -> Self {
        self.0.push(b"*".into());
        self
    }

    /// A bound that sorts after this name and all below it, and before every other later name.
    pub(super) fn subtree_end(&self) -> Self {
        let mut end = self.clone();
        match end.0.last_mut() {
            Some(label) => label.push(0),
            None => end.0.push(vec![u8::MAX; 64]),
        }
        end
    }

    pub(crate) fn wire(&self) -> Vec<u8> {
        let mut wire = Vec::new();
        for label in self.0.iter().rev() {
            wire.push(label.len() as u8);
            wire.extend(label);
        }
        wire.push(0);
        wire
    }

    pub(crate) fn name(&self) -> Name {
        // Only a bound or a wildcard can be too long for a name, and neither is ever written.
        Name::from_labels(self.0.iter().rev().map(Vec::as_slice)).unwrap_or_default()
    }
}

impl From<&Name> for Owner {
    fn from(name: &Name) -> Self {
        Self(name.iter().rev().map(<[u8]>::to_ascii_lowercase).collect())
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&pdns_dns::text::name_to_text(&self.name()))
    }
}
