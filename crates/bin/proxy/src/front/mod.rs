//! The side that faces applications: who may ask, the local cache, and the stub's deadline.

mod cache;
mod entry;
mod visitor;

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use hickory_proto::op::ResponseCode;
use hickory_proto::rr::{Name, RecordType};
use pdns_dns::{Packet, Protocol, Rejection, Reply};
use pdns_net::{Handler, Immediate, Peer, Seats};
use pdns_recursor::Flights;
use tokio::time::{Instant, timeout_at};

use self::cache::{Cache, Epoch, Key};
use self::entry::Cached;
pub(crate) use self::visitor::Visitor;
use crate::clients::{Client, Clients};
use crate::observe::{Event, Observer, Served};
use crate::outcome::{Outcome, Route, note};
use crate::resolver::{Question, Resolver};
use crate::rules::Rules;

/// A stub gives up at five seconds.
const DEADLINE: Duration = Duration::from_millis(4700);
/// With an expired answer in hand, the wait is shorter (RFC 8767 §5).
const STALE_DEADLINE: Duration = Duration::from_millis(1800);
/// Lookups go on after their client has been answered, so they have a limit of their own. Each may
/// hold a few sockets and some tens of kilobytes. This is one client's most; see [`Seats::elastic`].
const MAX_LOOKUPS: usize = 512;

pub(crate) struct Front {
    resolver: Arc<Resolver>,
    rules: Arc<Rules>,
    observer: Arc<Observer>,
    clients: ArcSwap<Clients>,
    cache: Cache,
    flights: Flights<(Key, Epoch), Cached>,
    lookups: Seats<IpAddr>,
}

impl Front {
    pub(crate) fn new(
        resolver: Arc<Resolver>,
        rules: Arc<Rules>,
        observer: Arc<Observer>,
        cache_bytes: u64,
        clients: Clients,
    ) -> Self {
        Self {
            resolver,
            rules,
            observer,
            cache: Cache::new(cache_bytes),
            clients: ArcSwap::from_pointee(clients),
            flights: Flights::default(),
            lookups: Seats::elastic(MAX_LOOKUPS),
        }
    }

    pub(crate) fn serves(&self, client: IpAddr) -> bool {
        self.clients.load().includes(client)
    }

    pub(crate) fn set_clients(&self, clients: Clients) {
        self.clients.store(clients.into());
    }

    pub(crate) fn cache_entries(&self) -> usize {
        self.cache.len()
    }

    /// For when the rules have changed.
    pub(crate) fn clear_cache(&self) {
        self.cache.clear();
    }

    /// Forgets a name and its aliases, or all names, everywhere in the proxy. What a lookup that is
    /// under way finds is not kept either.
    pub(crate) fn forget(&self, name: Option<&Name>) {
        let names = name.map(|name| self.cache.forget(name));
        self.resolver.forget(names.as_deref());
        // A lookup may have filled the cache from below in between.
        match name {
            Some(name) => drop(self.cache.forget(name)),
            None => self.cache.clear(),
        }
    }

    /// Forgets all that holds only on the last network, here and below.
    pub(crate) fn leave_network(&self) {
        self.resolver.leave_network();
        self.cache.forget_local_knowledge();
    }

    /// Looks a question up once, however many ask, and caches the outcome.
    async fn load(
        &self,
        client: Client,
        (key, name, kind): (&[u8], &Name, RecordType),
        is_for_signatures: bool,
    ) -> Cached {
        // In this order, so that no entry is kept under the profile of an earlier epoch.
        let (cache, epoch) = (&self.cache, self.cache.epoch());
        let profile = self.rules.profile_of(client);
        let mark = is_for_signatures.then_some(1);
        let key = (profile, key.iter().copied().chain(mark).collect::<Box<_>>());
        let lookup = async {
            let earlier = cache.get(profile, &key.1);
            if let Some(fresh) = earlier.as_ref().filter(|entry| entry.remaining().is_some()) {
                return fresh.clone();
            }
            let stale = earlier.and_then(|entry| entry.stale());
            let entry = |outcome| Cached::new(name, kind, outcome, stale, &self.rules.current());
            let Some(_place) = self.lookups.take(client.address) else {
                return entry(Outcome::failure(Route::Local, note::BUSY));
            };
            let client = Some(client.address);
            let question = Question {
                name,
                kind,
                client,
                profile,
                is_for_signatures,
            };
            let entry = entry(self.resolver.lookup(question).await);
            cache.insert(key.clone(), entry.clone(), epoch);
            entry
        };
        self.flights.join((key.clone(), epoch), lookup).await
    }

    #[inline]
    fn reply_now(
        &self,
        query: &[u8],
        client: Client,
        protocol: Protocol,
        out: &mut Vec<u8>,
    ) -> Immediate {
        let observer = &self.observer;
        match Packet::recursive_query(query) {
            Err(Rejection::Ignore) => return Immediate::Ignore,
            Err(Rejection::Error(request, code)) => {
                Reply::new(request, protocol, out).error(code, None)
            }
            Ok(request) if client.pass.is_none() && !self.serves(client.address) => {
                observer.note(Event::Stranger(client.address));
                // Over UDP the sender may be forged, so the reply is at most six bytes longer.
                let note = match protocol {
                    Protocol::Udp => note::STRANGER_IN_SHORT,
                    _ => note::STRANGER,
                };
                Reply::new(request, protocol, out).error(ResponseCode::Refused, Some(&note));
            }
            Ok(request) => {
                let rules = self.rules.current();
                let cached = (self.cache).get(rules.profile_of(client), request.key().as_bytes());
                let cached = cached.filter(|it| !(it.is_abridged() && request.wants_signatures()));
                let Some((ttl, entry)) = cached.and_then(|entry| Some((entry.remaining()?, entry)))
                else {
                    return Immediate::Later;
                };
                observer.note(Event::Query(client, entry.summary(), Served::Cached));
                entry.write(rules.ttl_to_give(ttl), Reply::new(request, protocol, out));
            }
        }
        Immediate::Reply
    }

    async fn reply(
        self: Arc<Self>,
        query: Vec<u8>,
        client: Client,
        protocol: Protocol,
    ) -> Option<Vec<u8>> {
        let request = Packet::recursive_query(&query).ok()?;
        let (name, kind) = (request.name()?, request.kind());
        let key = Box::<[u8]>::from(request.key().as_bytes());
        let earlier = self.cache.get(self.rules.profile_of(client), &key);
        let wants_signatures = request.wants_signatures();
        let earlier = earlier.filter(|it| !(it.is_abridged() && wants_signatures));
        let stale = earlier.and_then(|entry| entry.stale());
        let deadline = Instant::now() + stale.as_ref().map_or(DEADLINE, |_| STALE_DEADLINE);
        // As a task, the lookup outlives the deadline, and is cached for the stub's retry.
        let front = Arc::clone(&self);
        let lookup = tokio::spawn(async move {
            let mut entry = front.load(client, (&key, &name, kind), false).await;
            if entry.is_abridged() && wants_signatures {
                entry = front.load(client, (&key, &name, kind), true).await;
            }
            let is_late = Instant::now() >= deadline;
            let served = if is_late { Served::Late } else { Served::Fresh };
            let event = Event::Query(client, entry.summary(), served);
            front.observer.note(event);
            entry
        });
        let loaded = timeout_at(deadline, lookup).await;

        let mut out = Vec::new();
        let reply = Reply::new(request, protocol, &mut out);
        match (loaded, stale) {
            (Ok(Ok(entry)), _) => {
                let ttl = entry.remaining().unwrap_or(0);
                entry.write(self.rules.current().ttl_to_give(ttl), reply)
            }
            (_, Some(stale)) => stale.write_stale(reply),
            (Ok(_), None) => reply.error(ResponseCode::ServFail, Some(&note::BUSY)),
            (Err(_), None) => reply.error(ResponseCode::ServFail, Some(&note::LATE)),
        }
        Some(out)
    }
}

impl Handler for Front {
    type Session = ();

    fn answer_now(&self, query: &[u8], peer: Peer, out: &mut Vec<u8>) -> Immediate {
        self.reply_now(query, peer.address.ip().into(), peer.protocol, out)
    }

    async fn answer(self: Arc<Self>, query: Vec<u8>, peer: Peer, _: Arc<()>) -> Option<Vec<u8>> {
        let client = peer.address.ip().into();
        self.reply(query, client, peer.protocol).await
    }
}

#[cfg(test)]
mod tests {
    use pdns_dns::message;
    use pdns_dns::text::parse_name;

    use super::*;

    #[tokio::test]
    async fn a_client_on_the_internet_is_refused_with_a_reason_in_few_bytes_unless_allowed() {
        let settings = crate::resolver::Settings::refusing();
        let (rules, observer) = (settings.rules.clone(), settings.observer.clone());
        let front = Front::new(
            Resolver::new(settings).unwrap().0.into(),
            rules,
            observer,
            1 << 20,
            Clients::new(&["203.0.113.0/24".parse().unwrap()], &[]),
        );
        let query = message::recursive_query(&parse_name("localhost").unwrap(), RecordType::A)
            .to_vec()
            .unwrap();
        for (client, served) in [
            ("::1", true),
            ("192.168.1.9", true),
            ("fd00::9", true),
            ("::ffff:203.0.113.9", true),
            ("192.0.2.9", false),
            ("2001:db8::9", false),
        ] {
            let peer = Peer {
                address: (client.parse::<IpAddr>().unwrap(), 5353).into(),
                protocol: Protocol::Udp,
            };
            let mut reply = Vec::new();
            assert_eq!(
                front.answer_now(&query, peer, &mut reply) == Immediate::Later,
                served,
                "{client}"
            );
            if !served {
                let packet = Packet::parse(&reply).unwrap();
                assert_eq!(
                    message::decode(&reply).unwrap().response_code,
                    ResponseCode::Refused
                );
                assert_eq!(
                    (packet.option(15), reply.len()),
                    (Some(&[0, 18][..]), query.len() + 6)
                );
            }
        }
    }
}
