//! Real pages through PDNS at its default flags, beside DoH and ODoH, as in §7.3 of the paper.
//!
//! The names are real, but only a modelled tree in the run's own network answers for them.
//!
//! Each host is asked for A, AAAA and HTTPS at the time at which the recorded browser first
//! requested it. The pages are a sample, taken at even steps from the one with the fewest hosts to
//! the one with the most. A wrong answer ends the run, and so does one name in clear text.
//!
//! | assumption | effect on PDNS |
//! |---|---|
//! | Each page begins with an empty local cache. The proxy knows only the root and the three commonest TLDs. | It looks slower and less private than in a long session, where hosts recur. |
//! | Six users of each resolver browse at once, with a second's pause before each page. | Their PIR queries sometimes wait for each other. |
//! | Two thirds of the names live for a minute, a sixth for five minutes and a sixth for an hour. After one lifetime in four, a name gets two new addresses. | The resolver renews its list all the while, and the hot list keeps changing. |
//! | The cache holds the list and nothing else. | A query is faster than in a full cache. |
//! | No name is an alias of another. | A miss looks faster than one that leads on to a CDN's domain. |
//! | The root and the TLDs are signed, the domains are not, and no name server offers DoT. | Every miss is relayed. None is seen with the user's address. |
//! | The servers behind the relays know only the list and what these users have asked. | A miss looks slower than at a busy public server. |
//! | Every relay is a stand-in, since the real one refuses private addresses. It is as near as the resolver, and never fails. | A miss looks faster than where relays are far away. |
//! | No name server pushes names to the resolver, and it learns none. | A name that misses once misses every time. |
//!
//! The others' Unbound answers an expired name at once while it renews it, and ODoH's target is
//! the `doh-proxy` crate. "DoH, every name cached" stands for a very large public resolver. Our
//! targets are a median wait of 0.9 times DoH's, a 90th percentile of 1.5 times, and a median load
//! no longer than DoH's. The traffic of a proxy that opens no page is scaled from minutes to a day.
//!
//! In Chromium, hosts that were first requested within 100 ms of each other form one step, and each
//! step begins when the one before has loaded. Each load has a new profile.
//!
//! # Input
//!
//! A page list has a page on each line, with the milliseconds until each host's first request:
//!
//! ```json
//! {"hosts": [["www.example.com", 0], ["static.example.com", 170]]}
//! ```
//!
//! Addresses, local names and hosts that come after more than a minute are left out. Make `--names`
//! from older data than the pages, or nothing will miss. The manual's long list takes the hosts
//! that at least 50 pages loaded from third-party-web's `data/2023-04-01-observed-domains.json`.
//! The repositories of its recordings state no licence.

mod browser;
mod domain;
mod page;
mod read;
mod replay;
mod round;
mod site;
mod tables;
mod web;
mod world;
mod zones;

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::Result;

use self::page::{Page, sample};
use self::round::{List, Round};
use self::web::Web;
use self::world::World;
use crate::report::Report;

/// Of each resolver, browsing at once.
const USERS: usize = 6;

pub(crate) const HOW_TO_RUN: &str = "the part `pages` needs pages and a list of names, and PDNS ships neither: \
    run `scripts/compare pages --pages FILE... --names FILE...`, as docs/performance.md explains";

#[derive(clap::Args)]
#[command(next_help_heading = "Pages")]
#[group(id = "of-pages")]
pub(crate) struct Args {
    /// The pages to replay: HAR files, whose names end in .har, or page lists
    #[arg(long, value_name = "FILE", num_args = 1.., requires = "names")]
    pages: Vec<PathBuf>,

    /// The names that the resolvers hold, in any form that pdns-server's --names takes
    #[arg(long, value_name = "FILE", num_args = 1.., requires = "pages")]
    names: Vec<PathBuf>,

    /// Measure the pages a second time, with these lists beside --names
    #[arg(long, value_name = "FILE", num_args = 1.., requires = "pages")]
    more_names: Vec<PathBuf>,

    /// The most pages to replay
    #[arg(long, value_name = "N", default_value = "120")]
    replays: NonZeroUsize,

    /// The most pages to load in Chromium
    #[arg(long, value_name = "N", default_value = "11")]
    loads: NonZeroUsize,
}

/// What a run needs from the user's files.
pub(crate) struct Plan {
    replayed: Vec<Page>,
    loaded: Vec<Page>,
    list: List,
    longer_list: Option<List>,
    users: usize,
    /// Holds a made-up list.
    _file: Option<tempfile::NamedTempFile>,
}

impl Plan {
    /// `None` if there are no pages. A quick run makes some up.
    pub(crate) fn new(args: &Args, quick: bool) -> Result<Option<Self>> {
        let (pages, names, file) = match (args.pages.is_empty(), quick) {
            (true, false) => return Ok(None),
            (true, true) => {
                let ((pages, list), file) = (page::made_up(), tempfile::NamedTempFile::new()?);
                std::fs::write(&file, list)?;
                (pages, vec![file.path().to_owned()], Some(file))
            }
            (false, _) => (read::pages(&args.pages)?, args.names.clone(), None),
        };
        let (replays, loads, users) = match quick {
            true => (3, 1, 2),
            false => (args.replays.get(), args.loads.get(), USERS),
        };
        let longer_list = || List::read(&[&names[..], &args.more_names].concat());
        Ok(Some(Self {
            replayed: sample(&pages, replays),
            loaded: sample(&pages, loads),
            list: List::read(&names)?,
            longer_list: (!args.more_names.is_empty())
                .then(longer_list)
                .transpose()?,
            users,
            _file: file,
        }))
    }

    pub(crate) fn run(&self, bin: &Path, report: &Report) -> Result<()> {
        eprintln!("making a DNS tree for the pages");
        let pages = [&self.replayed[..], &self.loaded].concat();
        let listed = self.longer_list.as_ref().unwrap_or(&self.list).names.iter();
        let world = World::start(bin, &pages, listed.map(String::as_str))?;
        let measured = self.measure(&world, report);
        world.services.network.keep_logs_on_failure(measured)
    }

    fn measure(&self, world: &World, report: &Report) -> Result<()> {
        let web = Web::start(&world.services, &self.loaded)?;
        let round = |list, [loads, replays]: [&str; 2]| {
            // The browser goes first, so that the replay meets a resolver whose renewals are under way.
            let round = Round::start(world, list)?;
            report.table(loads, &round.load(&web, &self.loaded)?)?;
            report.table(replays, &round.replay(&self.replayed, self.users)?)
        };
        round(&self.list, ["pages-chromium", "pages"])?;
        let more = ["pages-more-chromium", "pages-more"];
        match &self.longer_list {
            Some(list) => round(list, more),
            None => (more.iter()).try_for_each(|table| {
                report.text(table, "The latest run had no `--more-names`.\n")
            }),
        }
    }
}
