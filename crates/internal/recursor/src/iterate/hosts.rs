//! From a zone's name servers to their addresses, and to the best reply of any.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{BoxFuture, FutureExt, join_all};
use futures_util::stream::{FuturesUnordered, StreamExt};
use hickory_proto::rr::{Name, RecordType};
use rand::seq::SliceRandom;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

use super::Walker;
use super::ask::Reply;
use super::question::{Patience, Question};
use super::referral::Delegation;
use super::reply::Worth;
use crate::Reason;
use crate::cache::Began;
use crate::hop::{Hop, MAX_ALIASES, Outcome};
use crate::labels::depth;
use crate::work::Work;

/// How long the servers at hand have before another's address is looked up beside them.
const NEXT_HOST_DELAY: Duration = Duration::from_millis(800);
/// How long other hosts have to better a last resort: a cold lookup of an address, and a query.
const BETTER_HOST_WAIT: Duration = Duration::from_secs(1);
const ADDRESS_TYPES: [RecordType; 2] = [RecordType::A, RecordType::AAAA];

type Asked = Result<Arc<Reply>, Reason>;

impl Walker {
    /// Asks the servers whose addresses are at hand and, if they fail or dawdle, the others.
    pub(super) async fn ask_zone(
        &self,
        zone: &Delegation,
        question: &Question,
        work: &Work<'_>,
    ) -> Asked {
        work.budget.steps.spend()?;
        let (at_hand, mut hosts) = self.addresses_at_hand(zone);
        hosts.shuffle(&mut rand::rng());
        // Glue from another zone may be stale, so those hosts are looked up too, but last.
        hosts.sort_by_key(|host| !zone.glue(host).is_empty());
        let mut ways = vec![self.ask(at_hand.clone(), question, &work.avoid).boxed()];
        let ask_host = |host| self.ask_host(host, &at_hand, question, work).boxed();
        ways.extend(hosts.into_iter().map(ask_host));
        best_of(ways, question).await
    }

    /// The usable addresses in glue and in the cache, and the hosts that a lookup could add to.
    fn addresses_at_hand<'a>(&self, zone: &'a Delegation) -> (Vec<IpAddr>, Vec<&'a Name>) {
        let mut addresses = zone.addresses.clone();
        let lacks_own_glue = |host: &&Name| !zone.zone.zone_of(host) || zone.glue(host).is_empty();
        let hosts = Vec::from_iter(zone.hosts().filter(lacks_own_glue));
        for &host in &hosts {
            let held = ADDRESS_TYPES.map(|kind| self.overheard(host, kind));
            addresses.extend(held.iter().flatten().flat_map(|hop| self.addresses_in(hop)));
        }
        (addresses, hosts)
    }

    /// Asks a name server at the addresses that its own zone gives, and then at those that its
    /// parents gave as glue: either may be the stale one.
    async fn ask_host(
        &self,
        host: &Name,
        tried: &[IpAddr],
        question: &Question,
        work: &Work<'_>,
    ) -> Asked {
        let ask = |mut addresses: Vec<IpAddr>| {
            addresses.retain(|address| !tried.contains(address));
            self.ask(addresses, question, &work.avoid)
        };
        let Ok(ipv4) = self.host_addresses(host, RecordType::A, work).await else {
            return ask(self.glue_above(host)).await;
        };
        let ipv6 = async { ask(self.host_addresses(host, RecordType::AAAA, work).await?).await };
        let mut glue = self.glue_above(host);
        glue.retain(|address| !ipv4.contains(address));
        let ways = vec![ask(ipv4).boxed(), ipv6.boxed(), ask(glue).boxed()];
        best_of(ways, question).await
    }

    /// The glue for `host` in the delegations that lead to it.
    fn glue_above(&self, host: &Name) -> Vec<IpAddr> {
        let zones = (1..=depth(host)).filter_map(|labels| self.zones.get(&host.trim_to(labels)));
        zones.flat_map(|zone| zone.glue(host).to_vec()).collect()
    }

    pub(super) async fn ask(
        &self,
        mut servers: Vec<IpAddr>,
        question: &Question,
        avoid: &[IpAddr],
    ) -> Asked {
        servers.retain(|server| !avoid.contains(server));
        let asker = Arc::clone(&self.asker.lock());
        let reply = asker.ask(servers, question).await;
        reply.ok_or(Reason::Unreachable)
    }

    /// A name server's addresses. They are not validated: what the server says is.
    async fn host_addresses(
        &self,
        host: &Name,
        kind: RecordType,
        work: &Work<'_>,
    ) -> Result<Vec<IpAddr>, Reason> {
        let mut name = host.clone();
        for _ in 0..MAX_ALIASES {
            let hop = match self.overheard(&name, kind) {
                Some(hop) => hop,
                None => {
                    let (began, branch) = (Began::now(), work.for_host(&name)?);
                    let hop = self.walk(&name, kind, &branch).await.map(Arc::new);
                    if !hop.as_ref().is_ok_and(|hop| hop.outcome != Outcome::NoName) {
                        work.budget.failed_host_lookups.spend()?;
                    }
                    hop.inspect(|hop| self.hops.remember(began, hop))?
                }
            };
            match &hop.outcome {
                Outcome::Alias(target) => name = target.to_lowercase(),
                Outcome::NoName => break,
                _ => return Ok(self.addresses_in(&hop).collect()),
            }
        }
        Err(Reason::Unreachable)
    }

    fn addresses_in(&self, hop: &Hop) -> impl Iterator<Item = IpAddr> {
        let addresses = hop.answers.iter().filter_map(|it| it.data.ip_addr());
        addresses.filter(|&address| self.may_ask(address))
    }

    /// The deepest zone known to hold `name`, and its addresses, for a question `started` then.
    pub(crate) async fn zone_servers(
        &self,
        name: &Name,
        started: Instant,
        work: &Work<'_>,
    ) -> (Name, Vec<IpAddr>) {
        let zone = self.start(name).await.0;
        let (mut addresses, hosts) = self.addresses_at_hand(&zone);
        // One dead host must not cost the addresses of the others.
        let deadline = started + 5 * NEXT_HOST_DELAY;
        let look_up = |host, kind| timeout_at(deadline, self.host_addresses(host, kind, work));
        let both = |host| ADDRESS_TYPES.map(|kind| look_up(host, kind));
        let found = join_all(hosts.into_iter().flat_map(both)).await.into_iter();
        addresses.extend(found.flatten().flatten().flatten());
        addresses.sort_unstable();
        addresses.dedup();
        (zone.zone.clone(), addresses)
    }
}

/// The first good reply, or else a poor one. Each way begins when one before it ends or dawdles.
async fn best_of(ways: Vec<BoxFuture<'_, Asked>>, question: &Question) -> Asked {
    let mut ways = ways.into_iter().peekable();
    let mut begun = FuturesUnordered::new();
    let (mut last_resort, mut deadline) = (Err(Reason::Unreachable), None);
    loop {
        begun.extend(ways.next());
        tokio::select! {
            outcome = begun.next() => match outcome {
                None => return last_resort,
                Some(Ok(reply)) if reply.worth == Worth::Good || question.patience == Patience::Brief => {
                    return Ok(reply);
                }
                Some(outcome @ Ok(_)) => {
                    last_resort = last_resort.or(outcome);
                    deadline.get_or_insert(Instant::now() + BETTER_HOST_WAIT);
                }
                Some(Err(_)) => {}
            },
            () = sleep(NEXT_HOST_DELAY), if ways.peek().is_some() => {}
            Some(()) = async { sleep_until(deadline?).await; Some(()) } => return last_resort,
        }
    }
}
