//! Clients' keys on the disk: in the folder `keys`, each upload in a file named by its id.
//!
//! An id is its key's hash, so a damaged file is noticed when it is read. Reading them all would
//! delay the start, which reads only until it has a sound file of each length.

use std::collections::HashSet;
use std::time::{Duration, Instant};
use std::{fs, io};

use anyhow::{Context, Result};
use data_encoding::HEXLOWER;
use parking_lot::Mutex;
use pdns_cache::{Claim, KeyTable};
use pdns_daemon::{StateDir, text};
use pdns_wire::{KeyId, KeyUpload, Timestamp};

use crate::replicas::KEY_SECONDS;

const FOLDER: &str = "keys";
/// Well above the largest upload.
const MAX_FILE_BYTES: u64 = 4 << 20;
/// After a failed write, such as to a full disk, it has no room for this long.
const RETRY_INTERVAL: Duration = Duration::from_secs(15);

pub(crate) struct Shelf {
    state: StateDir,
    catalogue: Mutex<KeyTable<()>>,
    /// Held while files come or go, so that they match the catalogue.
    changing: Mutex<()>,
    failed: Mutex<Option<Instant>>,
}

impl Shelf {
    /// Keeps as many of the folder's keys as fit `budget`, the newest first.
    pub(crate) fn open(state: StateDir, budget: u64) -> Result<Self> {
        let shelf = Self {
            state,
            catalogue: Mutex::new(KeyTable::new(budget)),
            changing: Mutex::default(),
            failed: Mutex::default(),
        };
        let folder = shelf.state.file(FOLDER);
        match shelf.take_stock() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(shelf),
            listed => (listed.map(|()| shelf))
                .with_context(|| format!("cannot read {}", folder.display())),
        }
    }

    fn take_stock(&self) -> io::Result<()> {
        let mut found = Vec::new();
        for file in self.state.file(FOLDER).read_dir()? {
            let (file, name) = file.map(|it| (it.path(), it.file_name()))?;
            let id = HEXLOWER.decode(name.as_encoded_bytes()).ok();
            if let Some(id) = id.and_then(|id| id.try_into().ok()) {
                let about = file.metadata()?;
                found.push((Timestamp::from(about.modified()?), about.len(), id));
            } else if file.extension().is_some_and(|it| it == "new") {
                fs::remove_file(file)?;
            }
        }
        found.sort_unstable();
        let mut sound_lengths = HashSet::new();
        for (uploaded, bytes, id) in found {
            let id = KeyId::new(id);
            if !sound_lengths.contains(&bytes) && self.set_aside_if_damaged(&id) {
                continue;
            }
            sound_lengths.insert(bytes);
            if !self.make_room(id, bytes, uploaded) {
                self.delete(&[id]);
            }
        }
        Ok(())
    }

    /// How many keys it has, and their bytes.
    pub(super) fn usage(&self) -> (usize, u64) {
        self.catalogue.lock().usage()
    }

    /// Whether it has the key, which then counts as in use.
    pub(super) fn touch(&self, id: &KeyId, now: Timestamp) -> bool {
        self.catalogue.lock().touch(id, now).is_some()
    }

    /// Seconds until a key of so many `bytes` might find room, unless it would now.
    pub(super) fn wait_for_room(&self, bytes: usize, now: Timestamp) -> Option<u32> {
        let failed = *self.failed.lock();
        if failed.is_some_and(|at| at.elapsed() < RETRY_INTERVAL) {
            return Some(RETRY_INTERVAL.as_secs() as u32);
        }
        self.catalogue.lock().wait_for_room(bytes as u64, now)
    }

    /// Whether the key is now on the disk.
    pub(super) fn put(&self, id: KeyId, upload: &[u8], now: Timestamp) -> bool {
        let _changing = self.changing.lock();
        if self.catalogue.lock().get(&id).is_some() {
            return true;
        }
        if !self.make_room(id, upload.len() as u64, now) {
            return false;
        }
        let folder = StateDir::open(self.state.file(FOLDER));
        let written = folder.and_then(|folder| folder.write(&id.to_string(), upload));
        let failure = written.is_err().then(Instant::now);
        let failed_before = std::mem::replace(&mut *self.failed.lock(), failure).is_some();
        if let Err(error) = &written {
            self.catalogue.lock().remove(&id);
            if !failed_before {
                let (folder, cause) = (self.state.file(FOLDER), error.root_cause());
                tracing::error!(
                    "cannot write to {} ({cause}); new keys are held in memory only",
                    folder.display()
                );
            }
        }
        written.is_ok()
    }

    /// A file that cannot be read may be sound all the same, and stays.
    pub(super) fn get(&self, id: &KeyId) -> Option<Vec<u8>> {
        let read = text::read_bytes(&self.state.file(&name(id)), MAX_FILE_BYTES);
        let cause = read
            .as_ref()
            .err()
            .and_then(|error| error.downcast_ref().map(io::Error::kind));
        if let Some(io::ErrorKind::NotFound | io::ErrorKind::FileTooLarge) = cause {
            self.remove(*id);
        }
        read.ok()
    }

    /// Enters a key in the catalogue if it can, and deletes those that it replaces.
    fn make_room(&self, id: KeyId, bytes: u64, uploaded: Timestamp) -> bool {
        let mut replaced = Vec::new();
        let evicted = |id| replaced.push(id);
        let added = (self.catalogue.lock()).insert((id, ()), bytes, Claim::Sole, uploaded, evicted);
        self.delete(&replaced);
        added.is_ok()
    }

    pub(super) fn remove(&self, id: KeyId) {
        let _changing = self.changing.lock();
        self.catalogue.lock().remove(&id);
        if !self.set_aside_if_damaged(&id) {
            self.delete(&[id]);
        }
    }

    fn set_aside_if_damaged(&self, id: &KeyId) -> bool {
        let is_sound =
            |file: &[u8]| KeyUpload::parse(file).is_ok_and(|it| KeyId::of(it.key) == *id);
        let reason = "it does not match the hash in its name";
        let is_damaged = match text::read_bytes(&self.state.file(&name(id)), MAX_FILE_BYTES) {
            Ok(file) => !is_sound(&file),
            Err(error) => {
                error.downcast_ref().map(io::Error::kind) == Some(io::ErrorKind::FileTooLarge)
            }
        };
        is_damaged && self.state.set_aside(&name(id), &reason).is_ok()
    }

    pub(super) fn expire(&self, now: Timestamp) {
        let _changing = self.changing.lock();
        let old = self.catalogue.lock().expire(KEY_SECONDS, now);
        self.delete(&old);
    }

    /// A file that stays is found again at the next start.
    fn delete(&self, ids: &[KeyId]) {
        for id in ids {
            let _ = fs::remove_file(self.state.file(&name(id)));
        }
    }
}

fn name(id: &KeyId) -> String {
    format!("{FOLDER}/{id}")
}
