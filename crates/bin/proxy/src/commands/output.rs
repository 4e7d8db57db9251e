//! Standard output.

use std::fmt::Display;
use std::io::{ErrorKind, Write};

use anyhow::Result;
use serde::Serialize;

pub(super) fn show(report: &(impl Display + Serialize), json: bool) -> Result<()> {
    if json {
        print(serde_json::to_string(report)? + "\n")
    } else {
        print(report)
    }
}

/// A reader that has had enough, as `head` has, is no error.
pub(super) fn print(text: impl Display) -> Result<()> {
    is_read(text).map(drop)
}

/// Prints, and says whether anybody still reads.
pub(super) fn is_read(text: impl Display) -> Result<bool> {
    match write!(std::io::stdout(), "{text}") {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        written => Ok(written.is_ok()),
    }
}
