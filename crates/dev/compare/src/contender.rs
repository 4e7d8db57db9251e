//! The clients that are compared, each on a host of its own with a resolver behind it.

use std::net::{Ipv4Addr, SocketAddr};
use std::panic::resume_unwind;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use hickory_proto::op::{Edns, Message, Query, ResponseCode};
use hickory_proto::rr::{Name, RecordType};
use pdns_https::{Dialer, Endpoint, Trust};
use pdns_net::{DohClient, Network, OdohClient};
use serde::Deserialize;
use tokio::runtime::Runtime;
use tokio::time::timeout;

use crate::capture::Role;
use crate::host::{Host, Program};
use crate::resolver::{Peer, Resolver};
use crate::services::{CERTIFICATE, Services};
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
    let right = reply
        .answers
        .iter()
        .any(|record| record.data.ip_addr() == Some(site.address().into()));
    ensure!(right, "{} got a wrong answer: {reply}", site.name());
    Ok(())
}

pub(crate) struct Contender {
    pub(crate) label: String,
    pub(crate) user: Host,
    pub(crate) resolver: Arc<Resolver>,
    pub(crate) client: Arc<Client>,
    pub(crate) runtime: Runtime,
    _proxy: Option<Program>,
}

impl Contender {
    /// A new user of `resolver`. If that is PDNS, an application asks `pdns-proxy` on its own machine.
    pub(crate) fn new(
        services: &Services,
        resolver: &Arc<Resolver>,
        proxy_flags: &str,
    ) -> Result<Self> {
        Self::on(
            services.network.host(Role::User)?,
            services,
            resolver,
            proxy_flags,
        )
    }

    /// Users at default flags. They start together, since each proxy takes a second to send its key.
    pub(crate) fn crowd(
        services: &Services,
        resolver: &Arc<Resolver>,
        count: usize,
    ) -> Result<Vec<Self>> {
        let users = (0..count).map(|_| services.network.host(Role::User));
        let users = users.collect::<Result<Vec<_>>>()?;
        std::thread::scope(|scope| {
            let start = |user| scope.spawn(|| Self::on(user, services, resolver, ""));
            let threads = Vec::from_iter(users.into_iter().map(start));
            threads
                .into_iter()
                .map(|it| it.join().unwrap_or_else(|panic| resume_unwind(panic)))
                .collect()
        })
    }

    fn on(
        user: Host,
        services: &Services,
        resolver: &Arc<Resolver>,
        proxy_flags: &str,
    ) -> Result<Self> {
        let (address, runtime) = (resolver.host.address(), user.runtime()?);
        let trust = Trust::ca_file(&services.network.folder().join(CERTIFICATE))?;
        let url = Services::url(&resolver.host);
        let endpoint: Endpoint = url.parse()?;
        let mut proxy = None;
        let client = Arc::new(match resolver.peer {
            Some(Peer::Udp) => Client::Udp((address, 53).into()),
            Some(Peer::Dot) => Client::Dot(Network::default(), (address, 853).into()),
            Some(Peer::Doh) => Client::Doh(Box::new(DohClient::new(pdns_https::Client::new(
                endpoint,
                trust,
                Dialer::Direct,
            )))),
            Some(Peer::Odoh) => Client::Odoh(Box::new(OdohClient::new(
                Services::url(&resolver.entrance).parse()?,
                endpoint,
                trust,
                Dialer::Direct,
            )?)),
            None => {
                let relays = resolver.relays.as_ref().map_or("", |it| &it.flags);
                let flags = format!("--server {url} {relays} {proxy_flags}");
                proxy = Some(services.pdns(&user, "proxy", &flags)?);
                Client::Udp((Ipv4Addr::LOCALHOST, 53).into())
            }
        });
        let keeper = Arc::clone(&client);
        runtime.spawn(async move {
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
            runtime,
            _proxy: proxy,
        })
    }

    /// Waits until the proxy has its resolver's hot list, if there is one, and returns its length.
    pub(crate) fn await_hot_list(&self, services: &Services) -> Result<usize> {
        #[derive(Deserialize)]
        struct Status {
            hot_names: usize,
        }
        let start = Instant::now();
        loop {
            let published = Services::metric(&self.resolver.host, "pdns_hot_names")? as usize;
            let status = services.tell_proxy(&self.user, "status --json")?;
            let held = serde_json::from_str::<Status>(&status)?.hot_names;
            // The server may be a version ahead.
            if held >= published - published / 100 {
                return Ok(held);
            }
            ensure!(
                start.elapsed() < HOT_LIST_DEADLINE,
                "{} got no hot list: {status}",
                self.label
            );
            std::thread::sleep(Duration::from_millis(500));
        }
    }

    /// Opens the connections, and fetches the TLD's keys, as earlier lookups would have.
    pub(crate) fn warm_up(&self) -> Result<()> {
        let client = Arc::clone(&self.client);
        self.run(async move { client.ask("example.", RecordType::SOA).await.map(drop) })
    }

    /// The time until all of `sites`, asked at once, have their right answers.
    pub(crate) fn time(&self, sites: &[Site]) -> Result<Duration> {
        let (client, sites) = (Arc::clone(&self.client), sites.to_vec());
        self.run(async move {
            let start = Instant::now();
            try_join_all(sites.into_iter().map(|site| client.look_up(site))).await?;
            Ok(start.elapsed())
        })
    }

    /// Runs `work` with the user's sockets.
    pub(crate) fn run<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        self.runtime
            .block_on(self.runtime.spawn(work))?
            .with_context(|| self.label.clone())
    }
}
