//! The names that wait to be handed to PDNS resolvers.
//!
//! A resolver that saw a name arrive just after someone's query could match the two. So a name
//! waits for a whole interval at least, and goes out among all the others of its interval.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use hickory_proto::rr::Name;
use parking_lot::Mutex;
use pdns_attestation::Claims;
use pdns_client::Client;
use pdns_daemon::values::{self, DAY};
use pdns_daemon::{Flags, Tasks};
use pdns_https::Endpoint;
use pdns_recursor::Resolution;
use pdns_wire::NameBatch;
use rand::{CryptoRng, seq::SliceRandom};

/// In one interval. Further names are left out: the popular ones will come again.
const MAX_NAMES: usize = 4096;

/// The flags of a resolver that hands its names on.
#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct HandoverFlags {
    /// A PDNS resolver to hand the resolved names to; repeatable
    #[arg(long, value_name = "URL[=IP]")]
    resolver: Vec<Endpoint>,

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
        let trust = flags.trust()?;
        let client = |url| Client::builder(url, trust.clone()).build();
        let resolvers = args.resolver.iter().cloned().map(client);
        Ok(Arc::new(Self {
            resolvers: resolvers.collect::<Result<_, _>>()?,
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
            self.names.lock().add(resolution.query.name());
        }
    }

    /// Starts its task.
    pub fn start(self: &Arc<Self>, tasks: &Tasks) {
        let courier = Arc::clone(self);
        tasks.spawn("the handover of names", async move {
            loop {
                tokio::time::sleep(courier.interval).await;
                courier.deliver().await;
            }
        });
    }

    async fn deliver(&self) {
        let names = self.names.lock().turn(&mut rand::rng());
        let batches = names
            .chunks(NameBatch::MAX_NAMES)
            .flat_map(|names| NameBatch::new(names.to_vec()));
        let batches: Vec<_> = batches.collect();
        for resolver in &self.resolvers {
            for batch in &batches {
                if let Err(error) = resolver.suggest(batch).await {
                    tracing::warn!("cannot hand names to {}: {error}", resolver.endpoint());
                    break;
                }
            }
        }
    }
}

#[derive(Default)]
struct Handover {
    collecting: HashSet<Name>,
    waiting: HashSet<Name>,
}

impl Handover {
    fn add(&mut self, name: &Name) {
        if self.collecting.len() < MAX_NAMES && !self.waiting.contains(name) {
            self.collecting.insert(name.to_lowercase());
        }
    }

    /// Ends an interval, and gives the names of the one before it.
    fn turn(&mut self, rng: &mut impl CryptoRng) -> Vec<Name> {
        let due = std::mem::replace(&mut self.waiting, std::mem::take(&mut self.collecting));
        let mut due = Vec::from_iter(due);
        due.shuffle(rng);
        due
    }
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
            .for_each(|name| handover.add(name));
        assert!(handover.turn(rng).is_empty());
        handover.add(&names[0]);
        let mut due = handover.turn(rng);
        assert_ne!(due, names);
        due.sort();
        names.sort();
        assert_eq!(due, names);
        assert!(handover.turn(rng).is_empty());
    }

    #[test]
    fn a_flood_of_names_is_cut_off() {
        let (mut handover, rng) = (Handover::default(), &mut rand::rng());
        (0..2 * MAX_NAMES).for_each(|number| handover.add(&name(&format!("n{number}.example"))));
        handover.turn(rng);
        assert_eq!(handover.turn(rng).len(), MAX_NAMES);
    }
}
