//! The replicated state, and what a replica keeps beside it.

use super::journal::Journal;
use crate::machine::Machine;

pub(crate) struct Ledger {
    pub(crate) machine: Machine,
    /// The digest of the last snapshot. It stays the same in between, for CometBFT follows each
    /// change of it with an empty block.
    pub(crate) app_hash: [u8; 32],
    /// False until the blocks on disk have been replayed, so that the serial never goes back.
    pub(crate) is_recovered: bool,
    pub(super) journal: Journal,
}

impl Ledger {
    pub(crate) fn new(machine: Machine, app_hash: [u8; 32]) -> Self {
        Self {
            machine,
            app_hash,
            is_recovered: false,
            journal: Journal::default(),
        }
    }
}
