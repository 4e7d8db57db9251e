//! Where lists come from, and when they are read again.

use std::env::temp_dir;
use std::time::Duration;

use crate::download::{Downloader, Source, shown};
use anyhow::{Context, Result};
use hickory_proto::rr::Name;
use pdns_daemon::StateDir;
use tokio::sync::watch;
use tokio::task::spawn_blocking;

use super::archive::MAX_BYTES;
use super::merge::merge;
use super::read::Ranking;
use super::remote::Remote;
use super::spool::spool;

/// How often the age of the lists is looked at, and so a failed download is tried again.
const CHECK_INTERVAL: Duration = Duration::from_secs(900);
/// While a list is missing, the pause begins at this and doubles.
const FIRST_RETRY: Duration = Duration::from_secs(2);

/// Reads the file, or downloads the list and keeps no copy. It blocks.
pub fn read_once(source: &Source, downloader: &Downloader) -> Result<Ranking> {
    let url = match source {
        Source::File(path) => return Ranking::open(path),
        Source::Url(url) => url,
    };
    let body = downloader.open(url, MAX_BYTES);
    let body = body
        .and_then(|body| Ok(spool(body, &temp_dir())?))
        .with_context(|| format!("cannot download {source} (--names)"))?;
    let ranking = Ranking::read(body).with_context(|| format!("cannot use {source} (--names)"));
    ranking.inspect(|ranking| ranking.report(&shown(url)))
}

/// Takes the merged names, most popular first, and whether every list that there once was is among
/// them.
pub type Publish = Box<dyn Fn(&mut dyn Iterator<Item = Name>, bool) + Send>;

/// All of `--names`, and what is needed to make one order of them.
pub struct Sources {
    /// The files and the URLs.
    pub sources: Vec<Source>,
    /// As for [`merge`].
    pub www: Option<bool>,
    /// Fetches the lists at URLs.
    pub downloader: Downloader,
    /// Where their copies are kept.
    pub state: StateDir,
    /// Is called on each change.
    pub publish: Publish,
}

/// [`Sources`] whose list is published.
pub struct Loaded {
    sources: Sources,
    remotes: Vec<Remote>,
}

impl Sources {
    /// Reads the files among `sources`.
    pub fn read_files(sources: &[Source]) -> Result<Vec<Ranking>> {
        let read = |source: &Source| match source {
            Source::File(path) => Some(Ranking::open(path)),
            Source::Url(_) => None,
        };
        sources.iter().filter_map(read).collect()
    }

    /// Lists `files` and the lists at URLs, which are downloaded unless a sound copy is kept.
    /// An old copy will do: the server should not wait to start. It blocks.
    pub fn load(self, files: &[Ranking]) -> Loaded {
        let open = |source: &Source| match source {
            Source::Url(url) => Some(Remote::open(url.clone(), self.state.clone())),
            Source::File(_) => None,
        };
        let remotes = self.sources.iter().filter_map(open).collect();
        let mut loaded = Loaded {
            sources: self,
            remotes,
        };
        loaded.download(|remote| remote.fetched.is_none());
        loaded.publish(files);
        loaded
    }
}

impl Loaded {
    /// Replaces the list on SIGHUP and after each daily download.
    pub async fn follow(mut self, mut hangups: watch::Receiver<()>) {
        let mut retry = FIRST_RETRY;
        loop {
            let lacks = self.remotes.iter().any(|remote| remote.fetched.is_none());
            let pause = if lacks { retry } else { CHECK_INTERVAL };
            retry = CHECK_INTERVAL.min(2 * retry);
            let asked = match tokio::time::timeout(pause, hangups.changed()).await {
                Ok(Err(_)) => return,
                asked => asked.is_ok(),
            };
            let reload = move || {
                if let Err(error) = self.reload(asked) {
                    tracing::error!("keeping the old list: {error:#}");
                }
                self
            };
            self = spawn_blocking(reload)
                .await
                .expect("reading a list does not panic");
        }
    }

    fn reload(&mut self, asked: bool) -> Result<()> {
        if self.download(|remote| asked || remote.is_due()) || asked {
            self.publish(&Sources::read_files(&self.sources.sources)?);
        }
        Ok(())
    }

    /// Downloads the lists that are `wanted`, and says whether any came.
    fn download(&mut self, wanted: impl Fn(&Remote) -> bool) -> bool {
        let mut any = false;
        for remote in &mut self.remotes {
            any |= wanted(remote) && remote.download(&self.sources.downloader);
            remote.save();
        }
        any
    }

    fn publish(&self, files: &[Ranking]) {
        let downloads = self.remotes.iter().flat_map(|remote| &remote.ranking);
        let mut names = merge(files.iter().chain(downloads), self.sources.www);
        let is_whole = !self.remotes.iter().any(|remote| remote.is_lost);
        (self.sources.publish)(&mut names, is_whole);
    }
}
