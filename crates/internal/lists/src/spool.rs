//! Holds a download or a pipe's contents, so that they can be read more than once.

use std::io::{self, Read};
use std::path::Path;

use tempfile::SpooledTempFile;

/// Every published list fits, so a full disk stops none.
const MEMORY_BYTES: usize = 128 << 20;

/// What exceeds the memory goes to a nameless file in `folder`.
pub(crate) fn spool(mut source: impl Read, folder: &Path) -> io::Result<SpooledTempFile> {
    let mut spool = tempfile::spooled_tempfile_in(MEMORY_BYTES, folder);
    io::copy(&mut source, &mut spool)?;
    Ok(spool)
}
