//! Files and folders, alike on every system.

use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use crate::os::{self, Access};
pub use crate::os::{create, create_public_folder, open_device};

/// Replaces the file or link at `path`, or creates it. After a crash it holds either the old
/// contents or the new.
pub fn replace(path: &Path, mut contents: impl Read, access: Access) -> io::Result<()> {
    let draft = draft_of(path);
    let mut write = || {
        remove(&draft)?;
        let mut file = create(&draft, access)?;
        io::copy(&mut contents, &mut file)?;
        file.sync_all()?;
        drop(file);
        rename(&draft, path)
    };
    // Half a draft would keep the last room on a full disk.
    write().inspect_err(|_| drop(fs::remove_file(&draft)))
}

/// Where [`replace`] writes first.
pub fn draft_of(path: &Path) -> PathBuf {
    path.with_added_extension("new")
}

/// Renames a file within its folder, in a way that survives a power cut.
pub fn rename(from: &Path, to: &Path) -> io::Result<()> {
    fs::rename(from, to)?;
    os::sync_folder(std::path::absolute(to)?.parent().unwrap_or(to))
}

/// Removes a file or link, if there is one.
pub fn remove(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        outcome => outcome,
    }
}

/// The first of `path.label-1`, `path.label-2` and so on that is not taken.
pub fn free_name(path: &Path, label: &str) -> PathBuf {
    let mut names = (1_u64..).map(|number| path.with_added_extension(format!("{label}-{number}")));
    let free = names.find(|name| name.symlink_metadata().is_err());
    free.expect("the numbers outlast the files")
}
