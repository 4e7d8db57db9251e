//! Copies of the holdings, of the identity and of clients' keys: on disk, and on other nodes.

pub(crate) mod cluster;
pub(crate) mod identity;
pub(crate) mod keyring;
pub(crate) mod store;

/// How long a client's key is kept. Clients renew theirs daily.
const KEY_SECONDS: u32 = 25 * 3600;
