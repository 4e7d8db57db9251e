//! One recursive resolver, by whichever transport.

use std::net::SocketAddr;
use std::time::Duration;

use hickory_proto::op::Message;
use pdns_net::{DohClient, DotClient, Error, OdohClient, ask_resolvers};
use tokio::time::timeout;

/// Enough for a cold lookup behind a Tor circuit. The stub is answered sooner, and retries.
const DEADLINE: Duration = Duration::from_secs(8);

#[derive(derive_more::Display)]
pub(super) enum Server {
    Plain(SocketAddr),
    #[display("{}", _0.client().endpoint())]
    Doh(DohClient),
    #[display("{}", _0.server())]
    Dot(DotClient),
    #[display("{}", _0.target())]
    Odoh(Box<OdohClient>),
}

impl Server {
    /// Over HTTPS, connecting goes on after the deadline. It does not count against the exchange's.
    pub(super) async fn connect(&self) -> Result<(), Error> {
        let connect = async {
            match self {
                Self::Plain(_) => {}
                Self::Doh(client) => _ = client.client().connection().await?,
                Self::Dot(client) => client.connect().await?,
                Self::Odoh(client) => _ = client.relay().connection().await?,
            }
            Ok(())
        };
        timeout(DEADLINE, connect).await?
    }

    pub(super) async fn exchange(&self, query: &Message) -> Result<Message, Error> {
        let exchange = async {
            match self {
                Self::Plain(server) => ask_resolvers(&[*server], query).await,
                Self::Doh(client) => client.exchange(query).await,
                Self::Dot(client) => client.exchange(query).await,
                Self::Odoh(client) => client.exchange(query).await,
            }
        };
        // The connection may be dead, and pings would take half a minute to tell.
        let distrust = |_: &_| match self {
            Self::Plain(_) => {}
            Self::Doh(client) => client.client().reset_if_open(),
            Self::Dot(client) => client.reset(),
            Self::Odoh(client) => client.relay().reset_if_open(),
        };
        timeout(DEADLINE, exchange).await.inspect_err(distrust)?
    }

    pub(super) fn disconnect(&self) {
        match self {
            Self::Plain(_) => {}
            Self::Doh(client) => client.client().reset(),
            Self::Dot(client) => client.reset(),
            Self::Odoh(client) => client.start_afresh(),
        }
    }
}
