//! The clients that are compared, each on a host of its own with a resolver behind it.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use hickory_proto::op::{Edns, Message, Query, ResponseCode};
use hickory_proto::rr::{Name, RecordType};
use pdns_https::{Dialer, Endpoint};
use pdns_net::{DohClient, Network, OdohClient};
use tokio::time::timeout;

use crate::capture::Role;
use crate::host::{Host, Program, at_once, number_after};
use crate::resolver::{Peer, Resolver};
use crate::services::Services;
use crate::statistics::millis;
use crate::workload::Site;

pub(crate) const DEADLINE: Duration = Duration::from_secs(10);

/// Several versions of the hot list.
const HOT_LIST_DEADLINE: Duration = Duration::from_secs(60);

pub(crate) enum Client {
    Udp(SocketAddr),
    Dot(Network, SocketAddr),
    Doh(Box<DohClient>),
    Odoh(Box<OdohClient>),
}

impl Client {
    pub(crate) async fn exchange(&self, query: &Message) -> Result<Message> {
        Ok(match self {
            Self::Udp(server) => Network::default().udp(*server, query, DEADLINE).await?,
            Self::Dot(network, server) => network.tls(*server, query, DEADLINE).await?,
            Self::Doh(client) => timeout(DEADLINE, client.exchange(query)).await??,
            Self::Odoh(client) => timeout(DEADLINE, client.exchange(query)).await??,
        })
    }

    pub(crate) async fn ask(&self, name: &str, kind: RecordType) -> Result<Message> {
        let start = Instant::now();
        let reply = self.exchange(&question(name, kind)?).await?;
        ensure!(
            reply.response_code != ResponseCode::ServFail,
            "{name} failed after {:.1?}; if that is seconds, run this again on an idle machine: {:?}",
            start.elapsed(),
            reply.edns.as_ref().map(Edns::options)
        );
        Ok(reply)
    }

    async fn look_up(&self, site: Site) -> Result<()> {
        check_answer(site, &self.ask(&site.name(), RecordType::A).await?)
    }
}

pub(crate) fn question(name: &str, kind: RecordType) -> Result<Message> {
    let mut query = Message::query();
    query.metadata.recursion_desired = true;
    query.add_query(Query::query(Name::from_ascii(name)?, kind));
    query.edns = Some(Edns::new());
    Ok(query)
}

pub(crate) fn check_answer(site: Site, reply: &Message) -> Result<()> {
    let mut addresses = reply.answers.iter().filter_map(|it| it.data.ip_addr());
    let right = addresses.any(|address| address == site.address());
    ensure!(right, "{} got a wrong answer: {reply}", site.name());
    Ok(())
}

pub(crate) struct Contender {
    pub(crate) label: String,
    pub(crate) user: Host,
    pub(crate) resolver: Arc<Resolver>,
    pub(crate) client: Arc<Client>,
    _proxy: Option<Program>,
}

impl Contender {
    /// A new user of `resolver`. If that is PDNS, an application asks `pdns-proxy` on its own machine.
    pub(crate) fn new(
        services: &Services,
        resolver: &Arc<Resolver>,
        proxy_flags: &str,
    ) -> Result<Self> {
        let user = services.network.host(Role::User)?;
        Self::on(user, services, resolver, proxy_flags)
    }

    /// Users at default flags. They start together, since each proxy takes a second to send its key.
    pub(crate) fn crowd(
        services: &Services,
        resolver: &Arc<Resolver>,
        count: usize,
    ) -> Result<Vec<Self>> {
        let users = (0..count).map(|_| services.network.host(Role::User));
        let users = users.collect::<Result<Vec<_>>>()?;
        at_once(users, |user| Self::on(user, services, resolver, ""))
    }

    fn on(
        user: Host,
        services: &Services,
        resolver: &Arc<Resolver>,
        proxy_flags: &str,
    ) -> Result<Self> {
        let (address, trust) = (resolver.host.address(), services.trust.clone());
        let url = Services::url(&resolver.host);
        let endpoint: Endpoint = url.parse()?;
        let mut proxy = None;
        let client = Arc::new(match resolver.peer {
            Some(Peer::Udp) => Client::Udp((address, 53).into()),
            Some(Peer::Dot) => Client::Dot(Network::default(), (address, 853).into()),
            Some(Peer::Doh) => {
                let client = pdns_https::Client::new(endpoint, trust, Dialer::Direct);
                Client::Doh(DohClient::new(client).into())
            }
            Some(Peer::Odoh) => {
                let relay = Services::url(&resolver.entrance).parse()?;
                Client::Odoh(OdohClient::new(relay, endpoint, trust, Dialer::Direct)?.into())
            }
            None => {
                let relays = resolver.relays.as_ref().map_or("", |it| &it.flags);
                let flags = format!("--server {url} {relays} {proxy_flags}");
                proxy = Some(services.pdns(&user, "proxy", &flags)?);
                Client::Udp((Ipv4Addr::LOCALHOST, 53).into())
            }
        });
        let keeper = Arc::clone(&client);
        user.runtime.spawn(async move {
            if let Client::Odoh(client) = &*keeper {
                client.keep_keys_fresh(|_| ()).await;
            }
        });
        let label = match proxy_flags {
            "" => resolver.label.clone(),
            flags => format!("{}, `{flags}`", resolver.label),
        };
        Ok(Self {
            label,
            user,
            resolver: Arc::clone(resolver),
            client,
            _proxy: proxy,
        })
    }

    /// Waits until the proxy has its resolver's hot list, if there is one, and returns its length.
    pub(crate) fn await_hot_list(&self, services: &Services) -> Result<usize> {
        let start = Instant::now();
        loop {
            let published = Services::metric(&self.resolver.host, "pdns_hot_names")? as usize;
            let status = services.tell_proxy(&self.user, "status")?;
            let held = number_after(&status, "\nhot list")? as usize;
            // The server may be a version ahead.
            if held >= published - published / 100 {
                return Ok(held);
            }
            let (label, is_in_time) = (&self.label, start.elapsed() < HOT_LIST_DEADLINE);
            ensure!(is_in_time, "{label} got no hot list: {status}");
            std::thread::sleep(Duration::from_millis(500));
        }
    }

    /// Opens the connections, and fetches the TLD's keys, as earlier lookups would have.
    pub(crate) fn warm_up(&self) -> Result<()> {
        let client = Arc::clone(&self.client);
        self.run(async move { client.ask("example.", RecordType::SOA).await.map(drop) })
    }

    /// The milliseconds until all of `sites`, asked at once, have their right answers.
    pub(crate) fn time(&self, sites: &[Site]) -> Result<f64> {
        let (client, sites) = (Arc::clone(&self.client), sites.to_vec());
        self.run(async move {
            let start = Instant::now();
            try_join_all(sites.into_iter().map(|site| client.look_up(site))).await?;
            Ok(millis(start.elapsed()))
        })
    }

    /// Runs `work` with the user's sockets.
    pub(crate) fn run<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        self.user.block_on(work).with_context(|| self.label.clone())
    }
}
