//! The ways that a name can take.

use serde::{Deserialize, Serialize};
use strum::{IntoStaticStr, VariantArray};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, IntoStaticStr, VariantArray,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub(crate) enum Route {
    Local,
    Hot,
    Pir,
    Shortcut,
    Iterative,
    Relayed,
    Odoh,
    Tor,
    Doh,
    Dot,
    Forward,
}

impl Route {
    pub(crate) fn label(self) -> &'static str {
        self.into()
    }

    /// Who learns a name that goes this way.
    pub(crate) fn seen_by(self) -> &'static str {
        match self {
            Self::Local => "nobody: no packet left this machine",
            Self::Hot => "nobody: the name was on the hot list, and no packet left this machine",
            Self::Pir => "nobody: the resolver saw that you asked, but not for what",
            Self::Shortcut => {
                "the server that the resolver named, and the network on the way unless it spoke DoT"
            }
            Self::Iterative => {
                "the zone's server; the root and the TLD saw their own labels, and the network all that was not DoT"
            }
            Self::Relayed => {
                "a DNSCrypt server, which did not see your address; another operator's relay saw your address, but not the name"
            }
            Self::Odoh => {
                "the ODoH target, which did not see your address; the relay saw your address, but not the name"
            }
            Self::Tor => "the DoH server, which did not see your address",
            Self::Doh => "the DoH server, together with your address",
            Self::Dot => "the DoT server, together with your address",
            Self::Forward => "the server that it was forwarded to, and the network on the way",
        }
    }

    pub(crate) fn exposure(self) -> Exposure {
        match self {
            Self::Local | Self::Hot | Self::Pir => Exposure::Private,
            Self::Relayed | Self::Odoh | Self::Tor => Exposure::Relayed,
            Self::Shortcut | Self::Iterative | Self::Doh | Self::Dot | Self::Forward => {
                Exposure::WithAddress
            }
        }
    }

    pub(crate) fn is_private(self) -> bool {
        self.exposure() == Exposure::Private
    }
}

/// How much a route reveals of a name, from least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Exposure {
    /// Nobody learns it.
    Private,
    /// It takes two hops: one party learns it, and another the user's address.
    Relayed,
    /// Some party learns both.
    WithAddress,
}

/// Why a name was not answered by the private path, or by a rule on the spot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Detour {
    /// The resolver lacks it.
    Miss,
    Outage,
    /// Its slot failed the check.
    Spoiled,
    /// The question is for a key, which is never taken on the resolver's word.
    Key,
    Portal,
    /// It is under a suffix of `--forward`.
    Forwarded,
}
