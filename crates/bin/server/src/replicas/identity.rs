//! The file that keeps the resolver's salt and signing key: a version (1 byte), the identity (48),
//! and the SHA-256 of both.

use anyhow::{Context, Result, ensure};
use pdns_cache::Identity;
use pdns_daemon::StateDir;
use ring::digest::{SHA256, SHA256_OUTPUT_LEN, digest};

const FILE: &str = "identity";
const VERSION: u8 = 1;

/// The kept identity. A damaged file is set aside.
pub(crate) fn load(state: &StateDir) -> Result<Option<Identity>> {
    let Some(bytes) = state.read(FILE)? else {
        return Ok(None);
    };
    let identity =
        decode(&bytes).with_context(|| format!("cannot use {}", state.file(FILE).display()))?;
    if identity.is_none() {
        state.set_aside(FILE, &"its checksum is wrong")?;
    }
    Ok(identity)
}

pub(crate) fn save(state: &StateDir, identity: &Identity) -> Result<()> {
    state.write(FILE, &encode(identity))
}

pub(crate) fn encode(identity: &Identity) -> Vec<u8> {
    let body = [&[VERSION][..], &identity.to_bytes()].concat();
    [&body, digest(&SHA256, &body).as_ref()].concat()
}

/// `None` if the bytes are damaged, and an error if they are a later release's.
pub(crate) fn decode(bytes: &[u8]) -> Result<Option<Identity>> {
    let whole = bytes
        .split_last_chunk::<SHA256_OUTPUT_LEN>()
        .filter(|(body, sum)| digest(&SHA256, body).as_ref() == *sum);
    let Some(([version, identity @ ..], _)) = whole else {
        return Ok(None);
    };
    ensure!(
        *version == VERSION,
        "it has format {version}; run the release that wrote it"
    );
    Ok(Identity::from_bytes(identity))
}
