//! Further ways to find the proxy's own servers. No name that a user looked up comes here.

use std::net::IpAddr;
use std::sync::Arc;

use crate::machine;
use futures_util::future::BoxFuture;
use hickory_proto::rr::RecordType;
use pdns_dns::message::recursive_query;
use pdns_dns::text::parse_name;
use pdns_https::{Dialer, HostLookup};
use pdns_net::ask_resolvers;

use crate::rules::Rules;

/// Each way is taken if those before it find nothing.
pub(super) struct InTurn(pub(super) Vec<Arc<dyn HostLookup>>);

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

impl From<InTurn> for Dialer {
    fn from(ways: InTurn) -> Self {
        Self::Lookup(Arc::new(ways))
    }
}

/// For a network that lets no query out but through its own resolvers.
pub(super) struct NetworkResolvers(pub(super) Arc<Rules>);

impl HostLookup for NetworkResolvers {
    fn addresses<'a>(&'a self, host: &'a str) -> BoxFuture<'a, Vec<IpAddr>> {
        Box::pin(async move {
            let servers = tokio::task::spawn_blocking(machine::network_resolvers).await;
            let servers = self.0.forwards.outside(servers.unwrap_or_default());
            let ask = async |kind| {
                let query = recursive_query(&parse_name(host).ok()?, kind);
                Some(ask_resolvers(&servers, &query).await.ok()?.answers)
            };
            let found = <[_; 2]>::from(tokio::join!(ask(RecordType::A), ask(RecordType::AAAA)));
            let records = found.into_iter().flatten().flatten();
            records.filter_map(|it| it.data.ip_addr()).collect()
        })
    }
}
