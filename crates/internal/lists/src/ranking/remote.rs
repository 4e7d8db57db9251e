//! A list at a URL: the last good download, and its copy in the state folder.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::time::{Duration, SystemTime};

use crate::download::{Downloader, fingerprint, shown};
use anyhow::{Result, ensure};
use data_encoding::HEXLOWER;
use pdns_daemon::StateDir;
use ring::digest::{Context, SHA256};
use url::Url;

use super::archive::MAX_BYTES;
use super::read::Ranking;
use super::spool::{Spool, spool};

/// Rankings are published daily.
const DOWNLOAD_INTERVAL: Duration = Duration::from_secs(86_400);

pub(super) struct Remote {
    url: Url,
    state: StateDir,
    pub(super) ranking: Option<Ranking>,
    /// When `ranking` was downloaded. `None` if it is absent or in doubt.
    pub(super) fetched: Option<SystemTime>,
    /// Whether there was a list, and its copy is of no use.
    pub(super) is_lost: bool,
    /// A download that the disk had no room for.
    unsaved: Option<Spool>,
}

impl Remote {
    /// Starts from the copy, if there is one. It blocks.
    pub(super) fn open(url: Url, state: StateDir) -> Self {
        let mut remote = Self {
            url,
            state,
            ranking: None,
            fetched: None,
            is_lost: false,
            unsaved: None,
        };
        let path = remote.state.file(&remote.copy_name());
        if path.exists()
            && let Err(error) = remote.read_copy()
        {
            remote.is_lost = remote.ranking.is_none();
            tracing::error!(
                "{}, the copy of {}, is damaged ({error:#}); it is downloaded again",
                path.display(),
                shown(&remote.url)
            );
        }
        remote
    }

    pub(super) fn is_due(&self) -> bool {
        let age = self.fetched.and_then(|fetched| fetched.elapsed().ok());
        age.is_none_or(|age| age >= DOWNLOAD_INTERVAL)
    }

    /// Says whether a new list came. It blocks.
    pub(super) fn download(&mut self, downloader: &Downloader) -> bool {
        let downloaded = downloader.open(&self.url, MAX_BYTES).and_then(|body| {
            let mut body = spool(body, self.state.path())?;
            let ranking = Ranking::read(&mut body)?;
            self.vet(&ranking)?;
            ranking.report(&shown(&self.url));
            (self.ranking, self.unsaved) = (Some(ranking), Some(body));
            (self.fetched, self.is_lost) = (Some(SystemTime::now()), false);
            Ok(())
        });
        if let Err(error) = &downloaded {
            let url = shown(&self.url);
            tracing::error!(
                "cannot download {url} ({error:#}); any earlier copy is used until it works"
            );
        }
        downloaded.is_ok()
    }

    /// Writes the copy of the last download, unless that is done. It blocks.
    pub(super) fn save(&mut self) {
        let (name, sum_name) = (self.copy_name(), self.sum_name());
        let Some(body) = &mut self.unsaved else {
            return;
        };
        let saved = checksum(body).map_err(Into::into).and_then(|sum| {
            self.state.write_from(&name, body)?;
            self.state.write(&sum_name, sum.as_bytes())
        });
        match saved {
            Ok(()) => self.unsaved = None,
            Err(error) => tracing::error!(
                "{error:#}; the new list is in use, and is written when there is room"
            ),
        }
    }

    /// A copy with a wrong checksum still serves, as far as it can be read, until a download works.
    fn read_copy(&mut self) -> Result<()> {
        let mut file = File::open(self.state.file(&self.copy_name()))?;
        let ranking = Ranking::read(&mut file)?;
        self.vet(&ranking)?;
        ranking.report(&shown(&self.url));
        self.ranking = Some(ranking);
        // Release 1 wrote no checksum.
        if let Some(sum) = self.state.read(&self.sum_name())? {
            ensure!(
                sum == checksum(&mut file)?.as_bytes(),
                "its checksum is wrong"
            );
        }
        self.fetched = Some(file.metadata()?.modified()?);
        Ok(())
    }

    /// Refuses what looks like a message from the host. Lines of one may well pass for names.
    fn vet(&self, new: &Ranking) -> Result<()> {
        let hosts = new.iter().filter(|(_, name)| name.contains('.')).count();
        ensure!(hosts > 0, "it holds no host name");
        let earlier = self.ranking.as_ref().map_or(0, Ranking::len);
        let has_prose = (new.skipped + new.len() - hosts) * 10 >= hosts;
        ensure!(
            new.len() * if has_prose { 2 } else { 100 } >= earlier,
            "it has {} names where there were {earlier}, and looks like an error page; if it is right, delete {} and restart",
            new.len(),
            self.state.file(&self.copy_name()).display()
        );
        Ok(())
    }

    fn copy_name(&self) -> String {
        format!("names-{}", fingerprint(&self.url))
    }

    fn sum_name(&self) -> String {
        self.copy_name().replace("names-", "sha256-")
    }
}

/// The SHA-256 of all of `file`, in hexadecimal. It leaves the file at its start.
fn checksum(file: &mut (impl Read + Seek)) -> io::Result<String> {
    let (mut hash, mut buffer) = (Context::new(&SHA256), vec![0; 64 << 10]);
    file.rewind()?;
    while let count @ 1.. = file.read(&mut buffer)? {
        hash.update(&buffer[..count]);
    }
    file.rewind()?;
    Ok(HEXLOWER.encode(hash.finish().as_ref()))
}
