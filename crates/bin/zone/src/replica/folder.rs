//! The state folder: the member's secret, and snapshots of the replicated state.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};

use anyhow::{Context, Result, bail, ensure};
use pdns_daemon::{StateDir, text};
use zeroize::Zeroizing;

use crate::machine::{CHUNK_BYTES, FORMAT, MAX_SNAPSHOT_BYTES, Machine, Manifest, Snapshot};
use crate::member::Identity;

const VERSION: &str = "format";
const SECRET: &str = "member.key";
const SNAPSHOT: &str = "snapshot-";
/// The newest may be too new for a peer to check, or damaged. The first, at height 0, also stays.
const SNAPSHOTS_KEPT: usize = 2;
const ROOT_BYTES: usize = 32;

pub(crate) struct Folder(pub(crate) StateDir);

impl Folder {
    /// Changes nothing.
    pub(crate) fn open(state: StateDir) -> Result<Self> {
        if let Some(version) = state.read(VERSION)? {
            ensure!(
                text::decode(version).trim() == FORMAT.to_string(),
                "{}: this release reads only format {FORMAT}; run the release that wrote the folder",
                state.file(VERSION).display()
            );
        }
        Ok(Self(state))
    }

    /// The member's secret, which is made if there is none.
    pub(crate) fn enrol(&self) -> Result<Identity> {
        if !self.0.file(SECRET).exists() {
            ensure!(
                self.heights()?.is_empty(),
                "{} is missing from a folder that has been used; restore it from a backup",
                self.0.file(SECRET).display()
            );
            self.0.write(VERSION, format!("{FORMAT}\n").as_bytes())?;
            let secret = Zeroizing::new(rand::random::<[u8; 32]>());
            self.0.write(SECRET, &*secret)?;
        }
        self.identity()
    }

    pub(crate) fn identity(&self) -> Result<Identity> {
        let path = self.0.file(SECRET);
        let path = path.display();
        let Some(secret) = self.0.read(SECRET)?.map(Zeroizing::new) else {
            bail!("there is no {path}; run `pdns-zone member` with this --state-dir first");
        };
        match secret[..].try_into() {
            Ok(secret) => Ok(Identity(Zeroizing::new(secret))),
            Err(_) => bail!("{path} is damaged; restore it from a backup"),
        }
    }

    /// The state before the first block, if the replica has run before.
    pub(crate) fn genesis(&self) -> Result<Option<Machine>> {
        let is_known = self.0.file(&name(0)).exists();
        let genesis = is_known.then(|| self.load(0)).transpose()?;
        Ok(genesis.flatten().map(|(machine, _)| machine))
    }

    /// Keeps the state before the first block, with the folder's version.
    pub(crate) fn found(&self, genesis: &Machine) -> Result<()> {
        self.0.write(VERSION, format!("{FORMAT}\n").as_bytes())?;
        self.save(&genesis.snapshot()).map(drop)
    }

    /// The newest state that is sound.
    pub(crate) fn latest(&self) -> Result<(Machine, Manifest)> {
        for height in self.heights()?.into_iter().rev() {
            if let Some(loaded) = self.load(height)? {
                return Ok(loaded);
            }
        }
        let path = self.0.path().display();
        bail!("no snapshot in {path} is sound; start again")
    }

    /// Returns the oldest height that is kept, or 0 while all blocks are still needed.
    pub(crate) fn save(&self, snapshot: &Snapshot) -> Result<u64> {
        let root = snapshot.manifest.root();
        let contents = root.as_slice().chain(snapshot.bytes.as_slice());
        self.0.write_from(&name(snapshot.height), contents)?;
        let heights = self.heights()?;
        let (old, kept) = heights.split_at(heights.len().saturating_sub(SNAPSHOTS_KEPT));
        self.remove(old)?;
        Ok(kept.first().copied().unwrap_or(0))
    }

    /// Goes back to the state before the first block.
    pub(crate) fn rewind(&self) -> Result<()> {
        self.remove(&self.heights()?)
    }

    /// The heights of the snapshots, from the oldest.
    pub(crate) fn heights(&self) -> Result<Vec<u64>> {
        let height = |entry: io::Result<fs::DirEntry>| {
            let name = entry.ok()?.file_name();
            name.to_str()?.strip_prefix(SNAPSHOT)?.parse().ok()
        };
        let entries = self.0.path().read_dir();
        let entries =
            entries.with_context(|| format!("cannot read {}", self.0.path().display()))?;
        let mut heights = Vec::from_iter(entries.filter_map(height));
        heights.sort_unstable();
        Ok(heights)
    }

    /// `None` if it does not match its digest.
    pub(crate) fn snapshot(&self, height: u64) -> Result<Option<Snapshot>> {
        let mut bytes = text::read_bytes(&self.0.file(&name(height)), MAX_SNAPSHOT_BYTES as u64)?;
        let root = Vec::from_iter(bytes.drain(..ROOT_BYTES.min(bytes.len())));
        Ok(Some(Snapshot::new(height, bytes)).filter(|it| root == it.manifest.root()))
    }

    pub(crate) fn chunk(&self, height: u64, index: u32) -> io::Result<Vec<u8>> {
        let (mut file, mut chunk) = (File::open(self.0.file(&name(height)))?, Vec::new());
        let start = ROOT_BYTES as u64 + u64::from(index) * CHUNK_BYTES as u64;
        file.seek(SeekFrom::Start(start))?;
        file.take(CHUNK_BYTES as u64).read_to_end(&mut chunk)?;
        Ok(chunk)
    }

    fn load(&self, height: u64) -> Result<Option<(Machine, Manifest)>> {
        let snapshot = self.snapshot(height)?;
        let loaded = snapshot.and_then(|it| Some((Machine::restore(&it.bytes)?, it.manifest)));
        if loaded.is_none() {
            self.0
                .set_aside(&name(height), &"it does not match its digest")?;
        }
        Ok(loaded)
    }

    fn remove(&self, heights: &[u64]) -> Result<()> {
        for &height in heights.iter().filter(|&&height| height > 0) {
            let path = self.0.file(&name(height));
            fs::remove_file(&path).with_context(|| format!("cannot remove {}", path.display()))?;
        }
        Ok(())
    }
}

fn name(height: u64) -> String {
    format!("{SNAPSHOT}{height}")
}
