//! The addresses of the proxy's own servers. The system cannot be asked: its resolver is us.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use hickory_proto::rr::{Name, RecordType};
use parking_lot::Mutex;
use pdns_dns::text::parse_name;
use pdns_https::{Dialer, HostLookup};

use super::aliases::own_targets;
use super::forwarding::Forwarding;
use crate::miss::{Leads, Miss};
use crate::outcome::Outcome;
use crate::rules::{Blocking, Decision, Profile, Rules};

/// A list's host may redirect to ever new ones.
const MAX_KNOWN: usize = 256;

pub(super) struct Bootstrap {
    rules: Arc<Rules>,
    forwarding: Arc<Forwarding>,
    pub(super) route: Miss,
    /// Each host's last addresses, for when a lookup fails.
    known: Mutex<HashMap<Name, Vec<IpAddr>>>,
}

impl Bootstrap {
    pub(super) fn new(rules: &Arc<Rules>, forwarding: &Arc<Forwarding>, route: Miss) -> Arc<Self> {
        Arc::new(Self {
            rules: Arc::clone(rules),
            forwarding: Arc::clone(forwarding),
            route,
            known: Mutex::default(),
        })
    }

    /// Whether there is any way to look `host` up.
    pub(super) fn can_find(&self, host: &str) -> bool {
        let ruling = |name| self.rules.decide(&name, RecordType::A, Blocking::Off);
        !matches!(self.route, Miss::Refuse) || parse_name(host).ok().and_then(ruling).is_some()
    }

    pub(super) fn last_address(&self, host: &Name) -> Option<IpAddr> {
        self.known.lock().get(host)?.first().copied()
    }

    /// Forgets these names, or all: here, and in the route.
    pub(super) fn forget(&self, names: Option<&[Name]>) {
        self.route.forget(names);
        let is_kept = |host: &Name| names.is_some_and(|names| !names.contains(host));
        self.known.lock().retain(|host, _| is_kept(host));
    }

    async fn look_up(&self, name: &Name, kind: RecordType) -> Outcome {
        let targets = own_targets(&self.rules, name, Profile::HOUSE).unwrap_or_default();
        let name = targets.last().unwrap_or(name);
        match self.rules.decide(name, kind, Blocking::Off) {
            Some(Decision::Answer(outcome)) => *outcome,
            Some(Decision::Forward(servers)) => self.forwarding.ask(&servers, name, kind).await,
            None => {
                let leads = Leads::hiding_address(true);
                self.route.resolve(name, kind, leads).await
            }
        }
    }
}

impl HostLookup for Bootstrap {
    fn addresses<'a>(&'a self, host: &'a str) -> BoxFuture<'a, Vec<IpAddr>> {
        Box::pin(async move {
            let Ok(name) = parse_name(host) else {
                return Vec::new();
            };
            let found = both_families(|kind| self.look_up(&name, kind)).await;
            let mut known = self.known.lock();
            if found.is_empty() {
                return known.get(&name).cloned().unwrap_or_default();
            }
            if known.len() < MAX_KNOWN || known.contains_key(&name) {
                known.insert(name, found.clone());
            }
            found
        })
    }
}

/// For a network that lets no query out but through its own resolvers. No name that a user looked
/// up comes here.
impl HostLookup for Forwarding {
    fn addresses<'a>(&'a self, host: &'a str) -> BoxFuture<'a, Vec<IpAddr>> {
        Box::pin(async move {
            let (Ok(name), servers) = (parse_name(host), self.network_resolvers().await) else {
                return Vec::new();
            };
            both_families(|kind| self.ask(&servers, &name, kind)).await
        })
    }
}

/// The certificate vouches for the server, so a wrong clock need not hide it: addresses that did not
/// validate will do.
async fn both_families<F: Future<Output = Outcome>>(ask: impl Fn(RecordType) -> F) -> Vec<IpAddr> {
    let (v4, v6) = tokio::join!(ask(RecordType::A), ask(RecordType::AAAA));
    let responses = [&v4, &v6].into_iter().filter_map(|it| it.verdict.records());
    let records = responses.flat_map(|response| &response.answers);
    records.filter_map(|record| record.data.ip_addr()).collect()
}

/// Each way is taken if those before it find nothing.
pub(super) fn in_turn(ways: Vec<Arc<dyn HostLookup>>) -> Dialer {
    Dialer::Lookup(Arc::new(InTurn(ways)))
}

struct InTurn(Vec<Arc<dyn HostLookup>>);

impl HostLookup for InTurn {
    fn addresses<'a>(&'a self, host: &'a str) -> BoxFuture<'a, Vec<IpAddr>> {
        Box::pin(async move {
            for way in &self.0 {
                let found = way.addresses(host).await;
                if !found.is_empty() {
                    return found;
                }
            }
            Vec::new()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::resolver::Resolver;

    #[tokio::test]
    async fn a_last_known_address_stands_in_until_it_is_forgotten() {
        let (resolver, host) = (Resolver::refusing(), parse_name("pir.example").unwrap());
        let address = IpAddr::from([192, 0, 2, 1]);
        for names in [Some(&[host.clone()][..]), None] {
            let hosts = &resolver.server_hosts;
            hosts.known.lock().insert(host.clone(), vec![address]);
            resolver.forget(Some(&[Name::root()]));
            assert_eq!(hosts.addresses("pir.example").await, [address]);
            resolver.forget(names);
            assert!(hosts.addresses("pir.example").await.is_empty());
        }
    }
}
