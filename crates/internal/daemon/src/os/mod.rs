//! What a process needs that differs by operating system.

pub mod places;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

#[cfg(unix)]
pub use self::unix::*;
#[cfg(windows)]
pub use self::windows::*;

/// Who may use a file. On Windows, its folder decides.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Only its owner reads it.
    Private,
    /// Everyone reads it.
    Public,
    /// Everyone runs it.
    Program,
}
