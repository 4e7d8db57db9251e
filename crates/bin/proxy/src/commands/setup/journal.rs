//! The way back from a set-up. Each change is on the disk here before it is made, and every entry
//! can be undone twice, or without its change, so a set-up or an undo may be cut off anywhere.

use std::fmt;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use pdns_daemon::os::Access;
use pdns_daemon::{StateDir, file};
use ring::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};

use crate::machine::Invocation;

const FILE: &str = "journal.json";
const VERSION: u32 = 1;

pub(super) struct Journal {
    folder: StateDir,
    entries: Vec<Undo>,
}

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    version: u32,
    entries: T,
}

#[derive(Clone, PartialEq, Serialize, Deserialize, derive_more::Display)]
#[serde(rename_all = "snake_case")]
pub(super) enum Undo {
    #[display("run {_0}")]
    Run(Invocation),
    #[display("remove {}", _0.display())]
    RemoveFolder(PathBuf),
    Restore(Replaced),
}

/// A file that set-ups have written. If it `existed`, the original waits beside it.
#[derive(Clone, PartialEq, Serialize, Deserialize, derive_more::Display)]
#[display("{} {}", if *existed { "put back" } else { "remove" }, path.display())]
pub(super) struct Replaced {
    path: PathBuf,
    existed: bool,
    /// The hashes of what set-ups have written there.
    written: Vec<Vec<u8>>,
}

impl Journal {
    /// A second set-up adds to the first one's journal, so an undo goes back to before both.
    pub(super) fn open(folder: &Path) -> Result<Self> {
        const ADVICE: &str = "run this with sudo, or as an administrator";
        let folder = StateDir::open(folder.into()).map_err(|error| {
            let (folder, cause) = (folder.display(), error.root_cause());
            anyhow!("cannot create {folder} ({cause}); {ADVICE}")
        })?;
        let entries = folder.read(FILE).context(ADVICE)?.as_deref().map(parse);
        let damaged = || format!("cannot use {}", folder.file(FILE).display());
        let entries = entries.unwrap_or(Ok(Vec::new())).with_context(damaged)?;
        Ok(Self { folder, entries })
    }

    /// What an undo would do, in order.
    pub(super) fn pending(&self) -> impl Iterator<Item = &Undo> {
        self.entries.iter().rev()
    }

    pub(super) fn remember(&mut self, command: &Invocation) -> Result<()> {
        self.add(Undo::Run(command.clone()))
    }

    pub(super) fn write(&mut self, path: &Path, contents: &[u8], access: Access) -> Result<()> {
        let missing = path.ancestors().skip(1).take_while(|it| !it.exists());
        for folder in Vec::from_iter(missing).into_iter().rev() {
            self.add(Undo::RemoveFolder(folder.into()))?;
            file::create_public_folder(folder)
                .with_context(|| format!("cannot create {}", folder.display()))?;
        }
        let earlier = self.written(path);
        let is_edited = earlier.is_some_and(|written| edited(path, written).is_some());
        let existed = self.note_write(path, contents)?;
        let write = || {
            if is_edited {
                let kept = file::free_name(path, "edited");
                file::replace(&kept, File::open(path)?, Access::Private)?;
            }
            if existed && !is_there(&original_of(path)) {
                keep_original(path)?;
            }
            match file::replace(path, contents, access) {
                Err(error) if is_mounted_over(&error) => fs::write(path, contents),
                outcome => outcome,
            }
        };
        write().with_context(|| format!("cannot write {}", path.display()))
    }

    /// Undoes every entry, and tells of each. It stops at a failure, with the rest still noted.
    pub(super) fn unwind(mut self, tell: impl Fn(&dyn fmt::Display)) -> Result<()> {
        self.unwind_to(0, tell)?;
        let folder = self.folder.path();
        fs::remove_dir_all(folder).with_context(|| format!("cannot remove {}", folder.display()))
    }

    /// The same, but the first `kept` entries stay.
    pub(super) fn unwind_to(
        &mut self,
        kept: usize,
        tell: impl Fn(&dyn fmt::Display),
    ) -> Result<()> {
        while self.entries.len() > kept
            && let Some(undo) = self.entries.pop()
        {
            tell(&undo);
            match &undo {
                Undo::Run(command) => command.perform()?,
                // One that others have put files in stays.
                Undo::RemoveFolder(folder) => drop(fs::remove_dir(folder)),
                Undo::Restore(file) => {
                    let kept = restore(&file.path, file.existed, &file.written);
                    if let Some(kept) = kept.with_context(|| format!("cannot {undo}"))? {
                        let kept = kept.display();
                        tell(&format_args!("it was edited since, and is kept as {kept}"));
                    }
                }
            }
            self.save()?;
        }
        Ok(())
    }

    /// The hashes of what set-ups have written at `path`, if they have.
    pub(super) fn written(&self, path: &Path) -> Option<&[Vec<u8>]> {
        self.entries.iter().find_map(|entry| match entry {
            Undo::Restore(file) if file.path == path => Some(&file.written[..]),
            _ => None,
        })
    }

    /// Says whether the file existed before the first set-up.
    fn note_write(&mut self, path: &Path, contents: &[u8]) -> Result<bool> {
        for entry in &mut self.entries {
            if let Undo::Restore(file) = entry
                && file.path == path
            {
                file.written.push(hash(contents));
                let existed = file.existed;
                return self.save().map(|()| existed);
            }
        }
        let (existed, original) = (is_there(path), original_of(path));
        let (is_free, original) = (!is_there(&original), original.display());
        ensure!(is_free, "{original} is in the way; move it elsewhere");
        self.add(Undo::Restore(Replaced {
            path: path.into(),
            existed,
            written: vec![hash(contents)],
        }))?;
        Ok(existed)
    }

    fn add(&mut self, undo: Undo) -> Result<()> {
        if !self.entries.contains(&undo) {
            self.entries.push(undo);
        }
        self.save()
    }

    fn save(&self) -> Result<()> {
        let (version, entries) = (VERSION, &self.entries);
        let stored = serde_json::to_vec_pretty(&Stored { version, entries })?;
        self.folder.write(FILE, &stored)
    }
}

fn parse(bytes: &[u8]) -> Result<Vec<Undo>> {
    let Stored::<serde_json::Value> { version, entries } = serde_json::from_slice(bytes)?;
    ensure!(
        version == VERSION,
        "it is in format {version}; use the version of PDNS that wrote it"
    );
    Ok(serde_json::from_value(entries)?)
}

/// A second name keeps all of a file: its owner, its attributes, and that it is a symbolic link.
fn keep_original(path: &Path) -> io::Result<()> {
    match fs::hard_link(path, original_of(path)) {
        Err(error) if is_mounted_over(&error) => {
            file::replace(&original_of(path), File::open(path)?, Access::Private)
        }
        outcome => outcome,
    }
}

/// Returns where it has put a version that somebody has edited since the set-up.
fn restore(path: &Path, existed: bool, written: &[Vec<u8>]) -> io::Result<Option<PathBuf>> {
    let original = original_of(path);
    file::remove(&file::draft_of(path))?;
    file::remove(&file::draft_of(&original))?;
    if existed && !is_there(&original) {
        return Ok(None);
    }
    let mut kept = None;
    if let Some(edited) = edited(path, written) {
        let name = kept.insert(file::free_name(path, "edited"));
        file::replace(name, &edited[..], Access::Private)?;
    }
    match existed.then(|| file::rename(&original, path)) {
        None => file::remove(path)?,
        Some(Err(error)) if is_mounted_over(&error) => fs::write(path, fs::read(&original)?)?,
        Some(outcome) => outcome?,
    }
    // A rename onto another name of the same file leaves both.
    file::remove(&original).map(|()| kept)
}

/// The file's contents, if they are neither a set-up's nor the original.
fn edited(path: &Path, written: &[Vec<u8>]) -> Option<Vec<u8>> {
    let now = fs::read(path).ok()?;
    let is_original = fs::read(original_of(path)).is_ok_and(|before| before == now);
    (!is_original && !written.contains(&hash(&now))).then_some(now)
}

/// As `/etc/resolv.conf` is in a container. Such a file can only be written in place.
fn is_mounted_over(error: &io::Error) -> bool {
    use ErrorKind::{CrossesDevices, ResourceBusy};
    matches!(error.kind(), ResourceBusy | CrossesDevices)
}

fn original_of(path: &Path) -> PathBuf {
    path.with_added_extension("before-pdns")
}

fn is_there(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

fn hash(contents: &[u8]) -> Vec<u8> {
    digest(&SHA256, contents).as_ref().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn listing(folder: &Path) -> Vec<(String, String)> {
        let describe = |entry: io::Result<fs::DirEntry>| {
            let entry = entry.unwrap();
            let text = fs::read_to_string(entry.path()).unwrap_or_default();
            (entry.file_name().into_string().unwrap(), text)
        };
        let mut listing = Vec::from_iter(folder.read_dir().unwrap().map(describe));
        listing.sort();
        listing
    }

    #[test]
    fn a_write_that_is_cut_off_at_any_point_is_undone() {
        for cut in 0..4 {
            let root = tempfile::tempdir().unwrap();
            let (path, folder) = (root.path().join("file"), root.path().join("journal"));
            fs::write(&path, "old").unwrap();
            let before = listing(root.path());
            Journal::open(&folder)
                .unwrap()
                .note_write(&path, b"new")
                .unwrap();
            let parts: [&dyn Fn() -> io::Result<()>; 3] = [
                &|| keep_original(&path),
                &|| fs::write(file::draft_of(&path), "new"),
                &|| fs::rename(file::draft_of(&path), &path),
            ];
            parts[..cut].iter().for_each(|part| part().unwrap());
            Journal::open(&folder).unwrap().unwind(|_| {}).unwrap();
            assert_eq!(listing(root.path()), before, "cut after {cut}");
        }
    }

    #[test]
    fn a_stored_journal_keeps_its_form() {
        let entries = r#"[{"remove_folder":"/a"},{"restore":{"path":"/a/b","existed":true,"written":[[7]]}}]"#;
        let read = parse(format!(r#"{{"version":1,"entries":{entries}}}"#).as_bytes()).unwrap();
        let shown = Vec::from_iter(read.iter().map(Undo::to_string));
        assert_eq!(shown, ["remove /a", "put back /a/b"]);
        assert_eq!(serde_json::to_string(&read).unwrap(), entries);
    }

    #[test]
    fn an_edit_between_two_set_ups_outlives_the_undo() {
        let root = tempfile::tempdir().unwrap();
        let (path, folder) = (root.path().join("file"), root.path().join("journal"));
        let mut journal = Journal::open(&folder).unwrap();
        journal.write(&path, b"one", Access::Public).unwrap();
        fs::write(&path, "mine").unwrap();
        journal.write(&path, b"two", Access::Public).unwrap();
        journal.unwind(|_| {}).unwrap();
        assert_eq!(
            listing(root.path()),
            [("file.edited-1".into(), "mine".into())]
        );
    }

    #[test]
    fn two_set_ups_are_undone_together_and_an_edit_is_kept() {
        let root = tempfile::tempdir().unwrap();
        let (path, folder) = (root.path().join("file"), root.path().join("journal"));
        fs::write(&path, "old").unwrap();
        for contents in [b"one", b"two"] {
            let mut journal = Journal::open(&folder).unwrap();
            for path in [&path, &root.path().join("a/b/new")] {
                journal.write(path, contents, Access::Public).unwrap();
            }
        }
        fs::write(&path, "mine").unwrap();
        Journal::open(&folder).unwrap().unwind(|_| {}).unwrap();
        let wanted = [("file", "old"), ("file.edited-1", "mine")];
        assert_eq!(
            listing(root.path()),
            wanted.map(|(a, b)| (a.into(), b.into()))
        );
    }
}
