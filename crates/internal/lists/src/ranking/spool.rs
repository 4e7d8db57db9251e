//! Holds a download or a pipe's contents, so that they can be read more than once.

use std::io::{self, Read};
use std::path::Path;

use pdns_daemon::text::bounded;
pub(super) use tempfile::SpooledTempFile as Spool;

use super::archive::MAX_BYTES;

/// Every published ranking fits, so a full disk stops none.
const MEMORY_BYTES: usize = 128 << 20;

/// What exceeds the memory goes to a nameless file in `folder`.
pub(super) fn spool(source: impl Read, folder: &Path) -> io::Result<Spool> {
    let mut spool = tempfile::spooled_tempfile_in(MEMORY_BYTES, folder);
    io::copy(&mut bounded(source, MAX_BYTES), &mut spool)?;
    Ok(spool)
}
