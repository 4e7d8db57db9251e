//! Keeps the directory fresh, and searches it for pairs that are near and work.

use std::time::Duration;

use futures_util::future::join_all;
use pdns_lists::Schedule;
use pdns_net::Error;
use pdns_net::dnscrypt::Path;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use super::{Relays, State};
use crate::observe::Event;

/// The least time between two, and the usual time.
const DOWNLOADS: [Duration; 2] = [Duration::from_secs(2), Duration::from_secs(86_400)];
/// The specification asks for a fresh certificate each hour.
const SEARCHES: [Duration; 2] = [Duration::from_millis(500), Duration::from_secs(3600)];
/// After a failure the wait doubles, up to this.
const LONGEST_RETRY: Duration = Duration::from_secs(600);
/// The rounds of a search that begins with no pair. Any other has one.
const FIRST_ROUNDS: usize = 5;
/// How long UDP is tried alone, and a path at all: two round trips by satellite.
const UDP_HEAD_START: Duration = Duration::from_millis(300);
const PROBE_LIMIT: Duration = Duration::from_millis(2500);

const NO_PAIR: &str =
    "the directory has no relay and server of two operators that --relay and --relay-server allow";
const NO_RELAY: &str = "no relay answers";

impl Relays {
    /// It never returns.
    pub(crate) async fn maintain(&self) {
        if let Some(directory) = self.mirrors.lock().await.directory() {
            self.update(|it| it.pairs.adopt(directory));
        }
        let downloads = repeat(|| self.download(), DOWNLOADS, &self.wants_download);
        let searches = repeat(|| self.search(), SEARCHES, &self.wants_search);
        tokio::join!(downloads, searches);
    }

    /// Says whether a mirror had a good directory.
    async fn download(&self) -> bool {
        let mut mirrors = self.mirrors.lock().await;
        let failure = mirrors.refresh().await.err().map(|it| format!("{it:#}"));
        let (directory, is_fresh) = (mirrors.directory(), failure.is_none());
        self.update(|state| {
            if let (Some(failure), None) = (&failure, &state.download_trouble) {
                tracing::warn!("cannot get the directory of relays: {failure}");
            }
            let had_pair = state.pairs.directory().has_pair();
            let lack = |failure| format!("there is no directory of relays ({failure})");
            state.trouble = match &directory {
                None => failure.as_ref().map(lack),
                Some(directory) if !directory.has_pair() => Some(NO_PAIR.into()),
                Some(_) => state.trouble.take().filter(|_| had_pair),
            };
            state.download_trouble = failure;
            if let Some(directory) = directory.filter(|it| it != state.pairs.directory()) {
                state.pairs.adopt(directory);
                // A search waits for the first directory anyway.
                if had_pair {
                    self.wants_search.notify_one();
                }
            }
        });
        is_fresh
    }

    /// Waits for a directory, and says whether it has given enough pairs.
    async fn search(&self) -> bool {
        let mut state = self.state.subscribe();
        let _ = state.wait_for(|it| it.pairs.directory().has_pair()).await;
        let mut paths = Vec::new();
        self.update(|it| paths = it.pairs.begin_search());
        let mut trouble = NO_RELAY.to_owned();
        let rounds = if paths.is_empty() { FIRST_ROUNDS } else { 1 };
        for _ in 0..rounds {
            let has_route = |relay| self.network.has_route(relay);
            self.update(|it| paths.extend(it.pairs.next_round(has_route, &mut rand::rng())));
            for outcome in join_all(paths.drain(..).map(|path| self.open(path))).await {
                if let Err(error @ Error::NoCertificate) = outcome {
                    trouble = error.to_string();
                }
            }
            if self.state.borrow().pairs.len() == 0 {
                self.update(|it| it.trouble = Some(trouble));
                return false;
            }
        }
        !self.state.borrow().pairs.is_thin()
    }

    async fn open(&self, path: Path) -> Result<(), Error> {
        let probe = path.open(&self.network, UDP_HEAD_START, self.clock.now());
        let probe = timeout(PROBE_LIMIT, probe).await;
        let probe = probe.unwrap_or(Err(Error::Timeout));
        self.update(|it| match &probe {
            Ok(probe) => it.pairs.works(path, probe.clone(), probe.time),
            Err(_) => it.pairs.fails(&path),
        });
        probe.map(drop)
    }

    /// Changes the state, and reports its trouble.
    fn update(&self, change: impl FnOnce(&mut State)) {
        self.state.send_modify(|state| {
            change(state);
            state.trouble.take_if(|_| state.pairs.len() > 0);
            self.observer.note(Event::MissRoute(state.trouble.clone()));
        });
    }
}

/// Does `work` now, after each `interval`, and when it is `wanted`, but never twice within `gap`.
/// After a failure it comes sooner.
async fn repeat<F: Future<Output = bool>>(
    work: impl Fn() -> F,
    [gap, interval]: [Duration; 2],
    wanted: &Notify,
) {
    let mut schedule = Schedule::new(interval, [2 * gap, LONGEST_RETRY]);
    loop {
        let pause = schedule.after(work().await);
        sleep(gap).await;
        let _ = timeout(pause, wanted.notified()).await;
    }
}
