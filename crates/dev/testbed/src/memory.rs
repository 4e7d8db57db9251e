//! The tree's servers as functions, with faults to order.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::future::BoxFuture;
use hickory_proto::op::{Edns, Message, ResponseCode};
use hickory_proto::rr::{Name, Record, RecordType};
use parking_lot::Mutex;
use pdns_dns::zonefile::Reader;
use pdns_dns::{Roots, TrustAnchors, message};
use pdns_net::Error;
use pdns_recursor::{Builder, Exchange, Recursor, Transport};
use tokio::time::{sleep, timeout};

use crate::authority::Authority;
use crate::{Key, Plan};

/// A query that reached an address.
#[derive(Clone, Debug)]
pub struct Heard {
    /// The address.
    pub server: IpAddr,
    /// How it came.
    pub transport: Transport,
    /// The name asked for.
    pub name: Name,
    /// The type asked for.
    pub kind: RecordType,
    /// The whole query.
    pub query: Message,
}

type Fault = Arc<dyn Fn(&Heard, Message) -> Option<Message> + Send + Sync>;

#[derive(Clone, Default)]
struct Server {
    /// Children first.
    zones: Vec<Arc<Authority>>,
    fault: Option<Fault>,
    delay: Duration,
    tls: bool,
}

/// A tree's servers, in memory. Its clones are the same servers. Any other address is silent.
#[derive(Clone)]
pub struct Memory {
    servers: Arc<Mutex<HashMap<IpAddr, Server>>>,
    heard: Arc<Mutex<Vec<Heard>>>,
    keys: Arc<HashMap<Name, Key>>,
    pub(crate) anchor: Record,
}

impl Plan {
    /// Signs the zones and serves them with no sockets.
    pub fn in_memory(&self) -> Result<Memory> {
        self.servers()?;
        let mut servers = HashMap::<_, Server>::new();
        let mut keys = HashMap::new();
        for zone in &self.zones {
            let mut records = Reader::from_text(&self.text(zone))
                .collect::<Result<Vec<_>, _>>()
                .with_context(|| format!("in the zone {}", zone.apex))?;
            for child in self.children(zone) {
                if let Some(signing) = child.signing.as_ref().filter(|signing| signing.has_ds) {
                    records.push(signing.key.ds(&child.apex)?);
                }
            }
            if let Some(signing) = &zone.signing {
                signing.key.sign_zone(&zone.apex, &mut records)?;
                keys.insert(zone.apex.clone(), signing.key.clone());
            }
            let authority = Arc::new(Authority::new(zone.apex.clone(), records));
            for server in zone.servers() {
                let server = servers.entry(Self::address(server)).or_default();
                server.zones.push(Arc::clone(&authority));
            }
        }
        let root = keys.get(&Name::root()).context("the root must be signed")?;
        let anchor = root.ds(&Name::root())?;
        Ok(Memory {
            servers: Arc::new(Mutex::new(servers)),
            heard: Arc::default(),
            keys: Arc::new(keys),
            anchor,
        })
    }
}

impl Memory {
    /// A recursor's settings with this tree's root and anchor.
    pub fn recursor(&self) -> Builder {
        Recursor::builder(Roots {
            hints: Plan::hints(),
            anchors: TrustAnchors(vec![self.anchor.clone()]),
            ..Roots::default()
        })
    }

    /// Bends a server's replies from now on. `fault` gets the query and the right reply, and gives
    /// the reply to send, or none.
    pub fn fault(
        &self,
        server: &str,
        fault: impl Fn(&Heard, Message) -> Option<Message> + Send + Sync + 'static,
    ) {
        self.change(server, |server| server.fault = Some(Arc::new(fault)));
    }

    /// Makes a server wait before each reply.
    pub fn delay(&self, server: &str, delay: Duration) {
        self.change(server, |server| server.delay = delay);
    }

    /// Lets a server speak DoT, in memory only.
    pub fn offer_tls(&self, server: &str) {
        self.change(server, |server| server.tls = true);
    }

    /// Makes `address` serve what `server` serves, with no faults.
    pub fn mirror(&self, server: &str, address: IpAddr) {
        let zones = self.server(Plan::address(server)).map(|it| it.zones);
        let zones = zones.unwrap_or_default();
        self.servers.lock().insert(
            address,
            Server {
                zones,
                ..Server::default()
            },
        );
    }

    /// A signed zone's key.
    pub fn key(&self, zone: &Name) -> Option<&Key> {
        self.keys.get(zone)
    }

    /// The queries since the last call, in order.
    pub fn take_heard(&self) -> Vec<Heard> {
        std::mem::take(&mut self.heard.lock())
    }

    fn change(&self, server: &str, change: impl FnOnce(&mut Server)) {
        let mut servers = self.servers.lock();
        change(servers.entry(Plan::address(server)).or_default());
    }

    fn server(&self, address: IpAddr) -> Option<Server> {
        self.servers.lock().get(&address).cloned()
    }

    pub(crate) async fn respond(
        &self,
        address: IpAddr,
        transport: Transport,
        query: Message,
    ) -> Option<Vec<u8>> {
        let question = query.queries.first()?.clone();
        let heard = Heard {
            server: address,
            transport,
            name: question.name,
            kind: question.query_type,
            query,
        };
        self.heard.lock().push(heard.clone());
        let server = self.server(address)?;
        if !server.delay.is_zero() {
            sleep(server.delay).await;
        }
        let mut reply = server.answer(&heard);
        if transport == Transport::Udp
            && reply.to_vec().ok()?.len() > heard.query.max_payload().into()
        {
            reply = reply.truncate();
        }
        match &server.fault {
            Some(fault) => fault(&heard, reply)?.to_vec().ok(),
            None => reply.to_vec().ok(),
        }
    }
}

impl Server {
    fn answer(&self, heard: &Heard) -> Message {
        let mut reply = Message::response(heard.query.id, heard.query.op_code);
        reply.queries.clone_from(&heard.query.queries);
        let holders = || self.zones.iter().filter(|it| it.apex.zone_of(&heard.name));
        let holder = holders().find(|zone| heard.kind != RecordType::DS || zone.apex != heard.name);
        match holder.or_else(|| holders().next()) {
            Some(zone) => zone.answer(&heard.name, heard.kind, &mut reply),
            None => reply.metadata.response_code = ResponseCode::Refused,
        }
        let edns = heard.query.edns.as_ref();
        let dnssec = edns.is_some_and(|edns| edns.flags().dnssec_ok);
        if heard.query.edns.is_some() {
            reply.edns.insert(Edns::new()).set_dnssec_ok(dnssec);
        }
        reply.maybe_strip_dnssec_records(dnssec)
    }
}

impl Exchange for Memory {
    fn exchange<'a>(
        &'a self,
        server: IpAddr,
        transport: Transport,
        query: &'a Message,
        limit: Duration,
    ) -> BoxFuture<'a, Result<Message, Error>> {
        let exchange = async move {
            match self.respond(server, transport, query.clone()).await {
                Some(reply) => message::decode_reply(&reply, query),
                None => std::future::pending().await,
            }
        };
        Box::pin(async move { Ok(timeout(limit, exchange).await??) })
    }

    fn speaks_tls(&self, server: IpAddr, _: Duration) -> BoxFuture<'_, bool> {
        Box::pin(std::future::ready(
            self.server(server).is_some_and(|server| server.tls),
        ))
    }
}
