//! What the members agree on before the first block, and never change.

use frost_ed25519::Identifier;
use serde::{Deserialize, Serialize};

/// Enough for ten corrupt members. Each block costs every member a message from every other.
pub(crate) const MAX_MEMBERS: usize = 31;

/// A member's place in the charter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct MemberId(pub(crate) u8);

impl MemberId {
    pub(crate) fn index(self) -> usize {
        self.0.into()
    }

    pub(crate) fn frost(self) -> Identifier {
        Identifier::try_from(u16::from(self.0) + 1).expect("only zero is refused")
    }
}

/// A member's public keys. Each has one use.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct MemberKey {
    /// Signs CometBFT's votes.
    pub(crate) validator: [u8; 32],
    /// Authenticates CometBFT's connections.
    pub(crate) node: [u8; 32],
    /// Signs the member's statements.
    pub(crate) statements: [u8; 32],
    /// Receives its part of each other member's secret.
    pub(crate) sealing: [u8; 32],
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Charter {
    /// In order, so that the group file's own order does not matter.
    pub(crate) members: Vec<MemberKey>,
    /// The most blocks from one snapshot to the next.
    pub(crate) snapshot_blocks: u32,
}

impl Charter {
    pub(crate) fn ids(&self) -> impl Iterator<Item = MemberId> + use<> {
        (0..self.members.len() as u8).map(MemberId)
    }

    /// How many members may be corrupt: *t*, below a third.
    pub(crate) fn tolerance(&self) -> usize {
        (self.members.len() - 1) / 3
    }

    /// How many members it takes to sign: *n* − *t*.
    pub(crate) fn quorum(&self) -> usize {
        self.members.len() - self.tolerance()
    }
}
