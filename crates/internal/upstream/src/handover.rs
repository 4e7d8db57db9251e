//! The names that wait to be handed to PDNS resolvers.
//!
//! A resolver that saw a name arrive just after someone's query could match the two. So a name
//! waits for a whole interval at least, and goes out among all the others of its interval.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use hickory_proto::rr::Name;
use parking_lot::Mutex;
use pdns_attestation::Claims;
use pdns_client::Client;
use pdns_daemon::values::{self, DAY};
use pdns_daemon::{Daemon, Flags};
use pdns_dns::domain_of;
use pdns_https::Endpoint;
use pdns_recursor::Resolution;
use pdns_wire::NameBatch;
use rand::{CryptoRng, seq::SliceRandom};

/// In one interval. Further names are left out: the popular ones will come again.
const MAX_NAMES: usize = 4096;
/// So many are collected, before the less deserving half is dropped.
const MAX_COLLECTED: usize = 4 * MAX_NAMES;
/// The hosts of one site take one turn together.
const SITE_HOSTS: usize = 8;

/// The flags of a resolver that hands its names on.
#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct HandoverFlags {
    /// A PDNS resolver to hand the resolved names to; repeatable
    #[arg(long, value_name = "URL[=IP]")]
    resolver: Vec<Endpoint>,

    /// A file with the access token of a private resolver; repeatable, in the order of --resolver
    #[arg(long, value_name = "FILE")]
    token_file: Vec<PathBuf>,

    /// The time between two batches of names; a name waits for one to two of them
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = values::seconds::<1, { 30 * DAY }>)]
    batch_interval: Duration,
}

/// Takes resolved names to the resolvers of `--resolver`.
pub struct Courier {
    resolvers: Vec<Client>,
    names: Mutex<Handover>,
    interval: Duration,
}

impl Courier {
    /// One that has not connected yet.
    pub fn new(args: &HandoverFlags, flags: &Flags) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            resolvers: pdns_daemon::resolvers(&args.resolver, &args.token_file, &flags.trust()?)?,
            names: Mutex::default(),
            interval: args.batch_interval,
        }))
    }

    /// Adds to `claims` whether names leave this way, and how late.
    pub fn claim(&self, claims: Claims) -> Claims {
        match self.resolvers.is_empty() {
            true => claims.with("handover", "off"),
            false => claims.with("handover", format!("{}s", self.interval.as_secs())),
        }
    }

    /// Takes the name if it has addresses, and so is no typing error. It goes into a hash set, so
    /// whoever watches this process's memory learns something of it.
    pub fn add(&self, resolution: &Resolution) {
        if !self.resolvers.is_empty() && resolution.addresses().next().is_some() {
            self.names
                .lock()
                .add(resolution.query.name(), &mut rand::rng());
        }
    }

    /// Starts its task.
    pub fn start(self: &Arc<Self>, daemon: &Daemon) {
        let (courier, health) = (Arc::clone(self), daemon.health.clone());
        daemon.tasks.spawn("the handover of names", async move {
            loop {
                tokio::time::sleep(courier.interval).await;
                let names = courier.names.lock().turn(&mut rand::rng());
                if !names.is_empty() {
                    health.limps("the handover", courier.deliver(&names).await);
                }
            }
        });
    }

    /// Returns the last failure.
    async fn deliver(&self, names: &[Name]) -> Option<String> {
        let batches = names
            .chunks(NameBatch::MAX_NAMES)
            .flat_map(|names| NameBatch::new(names.to_vec()));
        let (batches, mut trouble) = (Vec::from_iter(batches), None);
        for resolver in &self.resolvers {
            for batch in &batches {
                if let Err(error) = resolver.suggest(batch).await {
                    trouble = Some(format!(
                        "cannot hand names to {}: {error}",
                        resolver.endpoint()
                    ));
                    break;
                }
            }
        }
        trouble
    }
}

#[derive(Default)]
struct Handover {
    collecting: HashSet<Name>,
    waiting: HashSet<Name>,
}

impl Handover {
    fn add(&mut self, name: &Name, rng: &mut impl CryptoRng) {
        if !self.waiting.contains(name) {
            self.collecting.insert(name.to_lowercase());
        }
        if self.collecting.len() >= MAX_COLLECTED {
            let all = std::mem::take(&mut self.collecting);
            self.collecting = in_turns(all, rng).take(MAX_COLLECTED / 2).collect();
        }
    }

    /// Ends an interval, and gives the names of the one before it.
    fn turn(&mut self, rng: &mut impl CryptoRng) -> Vec<Name> {
        let due = std::mem::replace(&mut self.waiting, std::mem::take(&mut self.collecting));
        in_turns(due, rng).take(MAX_NAMES).collect()
    }
}

/// Shuffles the names, and lets the top-level domains take turns, and each one's domains. A resolver
/// may take only the first few, and a flood under one name must not fill those places.
fn in_turns(names: HashSet<Name>, rng: &mut impl CryptoRng) -> impl Iterator<Item = Name> {
    fn sort(names: &mut [Name], owner: fn(&Name) -> Name, at_once: usize) {
        let mut counts = HashMap::new();
        let turn = |name: &Name| {
            *counts
                .entry(owner(name))
                .and_modify(|it| *it += 1)
                .or_insert(0)
                / at_once
        };
        names.sort_by_cached_key(turn);
    }
    let mut names = Vec::from_iter(names);
    names.shuffle(rng);
    sort(&mut names, domain_of, SITE_HOSTS);
    sort(&mut names, |name| name.trim_to(1), 1);
    names.into_iter()
}

#[cfg(test)]
mod tests {
    use pdns_testbed::name;

    use super::*;

    #[test]
    fn names_wait_a_whole_interval_and_leave_once_and_in_another_order() {
        let (mut handover, rng) = (Handover::default(), &mut rand::rng());
        let mut names: Vec<_> = (0..100)
            .map(|number| name(&format!("n{number}.example")))
            .collect();
        names
            .iter()
            .chain(&names)
            .for_each(|name| handover.add(name, rng));
        assert!(handover.turn(rng).is_empty());
        handover.add(&names[0], rng);
        let mut due = handover.turn(rng);
        assert_ne!(due, names);
        due.sort();
        names.sort();
        assert_eq!(due, names);
        assert!(handover.turn(rng).is_empty());
    }

    #[test]
    fn a_flood_is_cut_off_and_leaves_the_first_places_to_others() {
        for junk in ["n#.flood.example", "n#.flood"] {
            let (mut handover, rng) = (Handover::default(), &mut rand::rng());
            let honest = ["www.early.example", "www.late.example"].map(name);
            for name_of_another in &honest {
                handover.add(name_of_another, rng);
                for number in 0..MAX_COLLECTED / 2 + 1 {
                    let text = junk.replace('#', &format!("{}{number}", name_of_another.len()));
                    handover.add(&name(&text), rng);
                }
            }
            handover.turn(rng);
            let due = handover.turn(rng);
            assert_eq!(due.len(), MAX_NAMES);
            assert!(honest.iter().all(|it| due[..10].contains(it)), "{junk}");
        }
    }
}
