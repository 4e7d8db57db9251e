//! What the measured software says of its own settings, which no measurement covers.

use std::collections::BTreeMap;
use std::fmt;

use pdns_dns::Roots;
use pdns_dns::text::{name_to_text, record_to_text};

use crate::codec::{hex, sha256, unhex};
use crate::error::Error;

const MAX_BYTES: usize = 2048;
pub(crate) const ROLE: &str = "role";
/// It changes with every rotation, so no policy holds it.
pub(crate) const ODOH_KEYS: &str = "odoh-keys";

/// What a server is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Role {
    /// A DoT resolver.
    Resolver,
    /// The attestation service.
    Service,
    /// An ODoH relay.
    Relay,
    /// An ODoH target.
    Target,
}

impl Role {
    fn name(self) -> &'static str {
        match self {
            Self::Resolver => "resolver",
            Self::Service => "service",
            Self::Relay => "relay",
            Self::Target => "target",
        }
    }
}

/// Names and their values, all in printable ASCII without spaces.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Claims(BTreeMap<String, String>);

impl Claims {
    /// The claim to have this role, and no other.
    pub fn new(role: Role) -> Self {
        Self(BTreeMap::new()).with(ROLE, role.name())
    }

    /// Adds a claim. Spaces in the value are left out.
    #[must_use]
    pub fn with(mut self, name: &str, value: impl ToString) -> Self {
        self.0
            .insert(name.into(), value.to_string().replace(' ', ""));
        self
    }

    /// Adds a hash of what validation starts from, and of the suffixes that are exempt from it.
    #[must_use]
    pub fn with_anchors(self, roots: &Roots) -> Self {
        let anchors = roots.anchors.0.iter().cloned().map(|mut record| {
            (record.ttl, record.name) = (0, record.name.to_lowercase());
            record_to_text(&record)
        });
        let exempt = roots.insecure.iter();
        let exempt = exempt.map(|suffix| name_to_text(&suffix.to_lowercase()));
        let mut lines = Vec::from_iter(anchors.chain(exempt));
        lines.sort();
        self.with("trust-anchors", hex(&sha256(lines.join("\n").as_bytes())))
    }

    /// Adds an ODoH target's published keys.
    #[must_use]
    pub fn with_odoh_keys(self, configs: &[u8]) -> Self {
        self.with(ODOH_KEYS, hex(configs))
    }

    /// The value of one claim.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// Each name and its value.
    pub fn all(&self) -> &BTreeMap<String, String> {
        &self.0
    }

    pub(crate) fn odoh_keys(&self) -> Vec<u8> {
        self.get(ODOH_KEYS).and_then(unhex).unwrap_or_default()
    }

    /// One image may hold every program, so a measurement alone does not say which this is.
    pub(crate) fn check_role(&self, role: Role) -> Result<(), Error> {
        match (self.get(ROLE).unwrap_or("absent"), role.name()) {
            (given, wanted) if given == wanted => Ok(()),
            (given, wanted) => Err(Error::Differs(vec![format!(
                "{ROLE} is {given} and not {wanted}"
            )])),
        }
    }

    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        let line = |(name, value)| format!("{name}={value}\n");
        String::from_iter(self.0.iter().map(line)).into()
    }

    pub(crate) fn parse(bytes: &[u8]) -> Option<Self> {
        let is_text = bytes.len() <= MAX_BYTES
            && bytes
                .iter()
                .all(|&byte| byte.is_ascii_graphic() || byte == b'\n');
        let text = str::from_utf8(bytes).ok().filter(|_| is_text);
        let pair = |line: &str| {
            line.split_once('=')
                .map(|(name, value)| (name.into(), value.into()))
        };
        text.and_then(|text| text.lines().map(pair).collect())
            .map(Self)
            // One spelling for each set of claims: in order, and no name twice.
            .filter(|claims| claims.to_bytes() == bytes)
    }
}

impl fmt::Display for Claims {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0
            .iter()
            .try_for_each(|(name, value)| writeln!(f, "claims    {name} {value}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn claims_have_one_spelling_and_no_control_character() {
        let claims = Claims::new(Role::Resolver).with("mix", "1s 500ms");
        assert_eq!(Claims::parse(b"mix=1s500ms\nrole=resolver\n"), Some(claims));
        for bytes in [
            &b"b=1\na=1\n"[..],
            b"a=1\na=2\n",
            b"a=1",
            b"a\n",
            b"a=\x1b[2J\n",
        ] {
            assert!(Claims::parse(bytes).is_none(), "{bytes:?}");
        }
    }

    #[test]
    fn a_suffix_that_is_exempt_from_validation_changes_the_claims() {
        let claims = |roots: &Roots| Claims::new(Role::Resolver).with_anchors(roots);
        let mut roots = Roots::default();
        roots.anchors.0.reverse();
        assert_eq!(claims(&roots), claims(&Roots::default()));
        roots.insecure.push(pdns_testbed::name("example"));
        assert_ne!(claims(&roots), claims(&Roots::default()));
    }
}
