//! The private path: the hot list, and one PIR query for a name.

mod driver;
mod policy;
mod surroundings;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::{Duration, Instant};

use hickory_proto::op::Message;
use hickory_proto::rr::{Name, RecordType};
use pdns_client::{Builder, Client, Dialer, Endpoint, Error, Trust};
use pdns_https::Clock;
use tokio::sync::{mpsc, oneshot, watch};

use self::driver::Order;
pub(crate) use self::driver::{Condition, Driver};
use self::policy::Policy;
pub(crate) use self::policy::{Found, Timing};
use crate::observe::Observer;

pub(crate) struct Settings {
    /// In order of preference.
    pub(crate) servers: Vec<Endpoint>,
    pub(crate) trust: Trust,
    pub(crate) token: Option<String>,
    pub(crate) hot_budget: u64,
    pub(crate) timing: Timing,
    /// It is told the resolvers' times.
    pub(crate) clock: Clock,
}

pub(crate) fn client(server: &Endpoint, trust: Trust, token: Option<&str>, via: Dialer) -> Builder {
    let builder = Client::builder(server.clone(), trust).dialer(via);
    token.into_iter().fold(builder, Builder::token)
}

pub(crate) struct Private {
    clients: Vec<Client>,
    /// The front bounds the lookups, and so this queue.
    orders: mpsc::UnboundedSender<Order>,
    condition: watch::Receiver<Condition>,
}

impl Private {
    pub(crate) fn new(
        settings: Settings,
        dialer: &Dialer,
        observer: Arc<Observer>,
    ) -> Result<(Self, Driver), Error> {
        let mut clients = Vec::new();
        for server in &settings.servers {
            let (meter, token) = (Arc::<AtomicU64>::default(), settings.token.as_deref());
            let metered = Dialer::Metered(dialer.clone().into(), Arc::clone(&meter));
            let builder = client(server, settings.trust.clone(), token, metered);
            clients.push((builder.hot_budget(settings.hot_budget).build()?, meter));
        }
        let (sender, orders) = mpsc::unbounded_channel();
        let condition = watch::Sender::default();
        let private = Self {
            clients: clients.iter().map(|(client, _)| client.clone()).collect(),
            orders: sender,
            condition: condition.subscribe(),
        };
        let policy = Policy::new(clients.len(), settings.timing, Instant::now());
        let driver = Driver {
            policy,
            clients,
            orders,
            condition,
            clock: settings.clock,
            observer,
        };
        Ok((private, driver))
    }

    /// The hot list's answer. It sends nothing.
    pub(crate) fn hot(&self, name: &Name, kind: RecordType) -> Option<Message> {
        let answer = |client: &Client| client.hot(name)?.answer(kind, Duration::ZERO);
        self.clients.iter().find_map(answer)
    }

    /// The answer of a hot list that could not be renewed.
    pub(crate) fn hot_expired(&self, name: &Name, kind: RecordType) -> Option<Message> {
        let answer = |client: &Client| client.hot_expired(name)?.answer(kind, Duration::ZERO);
        self.clients.iter().find_map(answer)
    }

    pub(crate) fn hot_names(&self) -> usize {
        let counts = self.clients.iter().map(Client::hot_names);
        counts.max().unwrap_or(0)
    }

    pub(crate) async fn find(&self, name: &Name, kind: RecordType) -> Found {
        let (waiter, found) = oneshot::channel();
        let _ = self.orders.send(Order::Find(name.clone(), kind, waiter));
        // The driver ends only with the program, which is no reason to let a name out.
        found.await.unwrap_or(Found::Crowded)
    }

    /// Forgets what slots have said about these names, or about all.
    pub(crate) fn forget(&self, names: Option<&[Name]>) {
        let _ = self.orders.send(Order::Forget(names.map(Vec::from)));
    }

    pub(crate) fn endpoint(&self, server: usize) -> &Endpoint {
        self.clients[server].endpoint()
    }

    pub(crate) fn condition(&self) -> watch::Receiver<Condition> {
        self.condition.clone()
    }
}
