//! A list as it stands: the last one that was good, and any trouble since. One at a URL is
//! downloaded, vetted, and copied to the state folder with its checksum.

use std::env::temp_dir;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Result, anyhow, ensure};
use data_encoding::HEXLOWER;
use pdns_daemon::{StateDir, shown};
use ring::digest::{Context, SHA256};
use url::Url;

use crate::download::{Downloader, fingerprint};
use crate::spool::spool;

/// Most lists are published daily.
const LIFETIME: Duration = Duration::from_secs(86_400);

/// A kind of list.
pub(crate) trait Format: Sized {
    /// What it takes to read one.
    type Options: Copy;
    /// The first word of a copy's name.
    const COPY: &str;
    const MAX_DOWNLOAD_BYTES: u64;

    /// Reads `file` from its start.
    fn parse(file: impl Read + Seek, options: Self::Options) -> Result<Self>;
    fn len(&self) -> usize;
    /// Refuses what looks like a message from the host, of which some lines may well pass for
    /// entries. Of any other list, it says by what factor it may be shorter than the last.
    fn vet(&self) -> Result<usize>;
    /// Logs how it was read.
    fn report(&self, source: &dyn Display);

    fn copy_name(url: &Url) -> String {
        format!("{}-{}", Self::COPY, fingerprint(url))
    }
}

pub(crate) struct Kept<F> {
    /// The last good one, and when it was written or downloaded.
    good: Option<(Arc<F>, SystemTime)>,
    /// Why there is no newer one, or no sound copy.
    pub(crate) trouble: Option<String>,
}

impl<F: Format> Kept<F> {
    pub(crate) const NONE: Self = Self {
        good: None,
        trouble: None,
    };

    /// The list as the last run left it. A copy with a wrong checksum still serves, as far as it
    /// can be read, until a download works. It blocks.
    pub(crate) fn open(options: F::Options, url: &Url, state: &StateDir) -> Self {
        let (mut kept, path) = (Self::NONE, state.file(&F::copy_name(url)));
        let mut read = || {
            let mut file = File::open(&path)?;
            let list = F::parse(&mut file, options)?;
            list.vet()?;
            kept.take(list, file.metadata()?.modified()?, &shown(url));
            // An earlier release may have written none.
            if let Some(sum) = state.read(&sum_name(url))? {
                ensure!(sum == checksum(&mut file)?, "its checksum is wrong");
            }
            Ok(())
        };
        if let Some(Err(error)) = path.exists().then(&mut read) {
            let (path, url) = (path.display(), shown(url));
            kept.trouble = Some(format!("{path}, the copy of {url}, is damaged ({error:#})"));
        }
        kept
    }

    /// Says whether a good list came. One that cannot be copied to `state` is used, but is trouble:
    /// a restart would bring the older one back. It blocks.
    pub(crate) fn download(
        &mut self,
        options: F::Options,
        url: &Url,
        downloader: &Downloader,
        state: Option<&StateDir>,
    ) -> bool {
        let (name, earlier, mut has_come) = (F::copy_name(url), self.len(), false);
        let fetch = || {
            let folder = state.map_or_else(temp_dir, |it| it.path().into());
            let mut body = spool(downloader.open(url, F::MAX_DOWNLOAD_BYTES)?, &folder)?;
            let list = F::parse(&mut body, options)?;
            vet(&list, earlier, &folder.join(&name))?;
            anyhow::Ok((list, body))
        };
        let fetched = fetch().map_err(|it| anyhow!("cannot download {} ({it:#})", shown(url)));
        let copied = fetched.and_then(|(list, mut body)| {
            self.take(list, SystemTime::now(), &shown(url));
            has_come = true;
            let Some(state) = state else { return Ok(()) };
            let sum = checksum(&mut body)?;
            state.write_from(&name, body)?;
            state.write(&sum_name(url), &sum)
        });
        self.trouble = copied.err().map(|error| format!("{error:#}"));
        has_come
    }

    /// Puts a list in force that dates from `time`.
    pub(crate) fn take(&mut self, list: F, time: SystemTime, source: &dyn Display) {
        list.report(source);
        (self.good, self.trouble) = (Some((list.into(), time)), None);
    }

    pub(crate) fn list(&self) -> Option<&Arc<F>> {
        self.good.as_ref().map(|(list, _)| list)
    }

    pub(crate) fn len(&self) -> usize {
        self.list().map_or(0, |list| list.len())
    }

    /// `None` also if the clock has been set back since.
    pub(crate) fn age(&self) -> Option<Duration> {
        self.good.as_ref()?.1.elapsed().ok()
    }

    /// Whether it should be downloaded.
    pub(crate) fn is_due(&self) -> bool {
        self.trouble.is_some() || self.age().is_none_or(|age| age >= LIFETIME)
    }
}

impl<F> Clone for Kept<F> {
    fn clone(&self) -> Self {
        let (good, trouble) = (self.good.clone(), self.trouble.clone());
        Self { good, trouble }
    }
}

/// Refuses a list that must not follow one with so many `earlier` entries, whose copy is `copy`.
pub(crate) fn vet(list: &impl Format, earlier: usize, copy: &Path) -> Result<()> {
    let (entries, copy) = (list.len(), copy.display());
    ensure!(
        entries * list.vet()? >= earlier,
        "it has {entries} entries where there were {earlier}, and looks like an error page; if it is right, delete {copy} and restart"
    );
    Ok(())
}

pub(crate) fn sum_name(url: &Url) -> String {
    format!("sha256-{}", fingerprint(url))
}

/// The SHA-256 of all of `file`, in hexadecimal. It leaves the file at its start.
fn checksum(file: &mut (impl Read + Seek)) -> io::Result<Vec<u8>> {
    let (mut hash, mut buffer) = (Context::new(&SHA256), vec![0; 64 << 10]);
    file.rewind()?;
    while let count @ 1.. = file.read(&mut buffer)? {
        hash.update(&buffer[..count]);
    }
    file.rewind()?;
    Ok(HEXLOWER.encode(hash.finish().as_ref()).into())
}
