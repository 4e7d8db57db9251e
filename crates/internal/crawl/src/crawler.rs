//! Takes each site of a list through a browser of its own, so that no site can spoil another.
//!
//! | trouble | result |
//! |---|---|
//! | A page hangs, or never stops loading. | The hosts that it has used so far count. |
//! | A site does not resolve, or never answers. | The crawl warns, and the site gives no hosts. |
//! | The browser crashes. | The site is tried once more, and then the hosts so far count. |
//! | The browser does not start, or no site loads. | The crawl ends with an error and exit status 1. |
//! | The crawl gets SIGINT or SIGTERM. | The browsers are killed and their profiles removed. No ranking is printed, and the exit status is 1. |
//! | The crawl gets SIGKILL. | The browsers end, but their profiles stay in the temporary folder as `pdns-crawl-*`. |

use std::io;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use futures_util::{StreamExt, stream};
use tokio::time::timeout;

use crate::browser::Browser;
use crate::devtools::DevTools;
use crate::progress::Progress;
use crate::visit::Visit;
use pdns_lists::Tally;

/// A first start reads some hundred megabytes from the disk.
const START_TIME: Duration = Duration::from_secs(60);
/// How many browsers may die on one site. The cause may be passing, such as a lack of memory.
const ATTEMPTS: u32 = 2;

/// How to load sites.
pub struct Crawler {
    /// The program that loads them.
    pub browser: Browser,
    /// How many are loaded at once.
    pub jobs: usize,
    /// The most time for one.
    pub page_time: Duration,
}

impl Crawler {
    /// Loads the `sites` that `progress` lacks, and counts all. Dropping it ends its browsers.
    pub async fn run(&self, sites: &[String], progress: &mut Progress) -> Result<Tally> {
        if !Browser::has_sandbox() {
            tracing::warn!("as root, pages run without Chromium's sandbox; crawl as another user");
        }
        let left = Vec::from_iter(sites.iter().filter(|site| progress.hosts(site).is_empty()));
        let (total, mut done, mut failed) = (sites.len(), sites.len() - left.len(), 0);
        if done > 0 {
            tracing::info!("resuming: {done} of {total} sites are already done");
        }
        let mut visits = stream::iter(left)
            .map(async |site| (site, self.visit(site).await))
            .buffer_unordered(self.jobs);
        while let Some((site, outcome)) = visits.next().await {
            done += 1;
            match outcome?.finish() {
                Ok(hosts) => {
                    let count = hosts.len();
                    progress.record(site, hosts)?;
                    tracing::info!(hosts = count, "{done}/{total} {site}");
                }
                // It is not recorded: if the network was down, a resumed crawl makes up for it.
                Err(reason) => {
                    failed += 1;
                    tracing::warn!("{done}/{total} {site} did not load: {reason}");
                }
            }
        }
        ensure!(
            failed < total,
            "no site loaded; check the list, and that this machine reaches the web"
        );
        tracing::info!("loaded {} of {total} sites", total - failed);

        let mut tally = Tally::default();
        for site in sites {
            for host in progress.hosts(site) {
                tally.add(site, host.clone());
            }
        }
        Ok(tally)
    }

    /// It is an error only if the browser does not start, which no other site would change.
    async fn visit(&self, site: &str) -> Result<Visit> {
        let mut attempts = 0;
        loop {
            attempts += 1;
            let (running, mut devtools) = self.browser.start(&[])?;
            let mut visit = Visit::new(site);
            let _ = timeout(START_TIME, begin(&mut visit, &mut devtools)).await;
            if visit.has_begun() {
                let followed = timeout(self.page_time, follow(&mut visit, &mut devtools)).await;
                if !matches!(followed, Ok(Err(_))) {
                    return Ok(visit);
                }
                tracing::warn!("the browser crashed on {site}");
                if attempts == ATTEMPTS {
                    return Ok(visit);
                }
            } else if attempts == ATTEMPTS {
                bail!(
                    "{} did not start, and said {:?}; --browser must be a Chromium that this user can run",
                    self.browser.path().display(),
                    running.last_words()
                );
            }
        }
    }
}

async fn begin(visit: &mut Visit, devtools: &mut DevTools) -> io::Result<()> {
    while !visit.has_begun() {
        devtools.send(visit.take_calls()).await?;
        visit.handle(devtools.receive().await?);
    }
    Ok(())
}

/// Returns when the page has fallen silent, and fails if the browser ends.
async fn follow(visit: &mut Visit, devtools: &mut DevTools) -> io::Result<()> {
    loop {
        devtools.send(visit.take_calls()).await?;
        let patience = visit.patience().unwrap_or(Duration::MAX);
        match timeout(patience, devtools.receive()).await {
            Ok(message) => visit.handle(message?),
            Err(_) => return Ok(()),
        }
    }
}
