//! Finds a list's host. The system's resolver may be a proxy that waits for this very server.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use pdns_https::HostLookup;
use pdns_recursor::Recursor;
use tokio::time::timeout;

/// Half of what a download allows for the lookup.
const SYSTEM_DEADLINE: Duration = Duration::from_secs(10);

/// Asks the system, which knows `/etc/hosts` and the intranet, and then the server's own recursor.
pub(crate) struct Lookup(pub(crate) Option<Arc<Recursor>>);

impl Lookup {
    async fn after(&self, system: impl Future<Output = Vec<IpAddr>>, host: &str) -> Vec<IpAddr> {
        let found = timeout(SYSTEM_DEADLINE, system).await.unwrap_or_default();
        match &self.0 {
            Some(own) if found.is_empty() => own.addresses(host).await,
            _ => found,
        }
    }
}

impl HostLookup for Lookup {
    fn addresses<'a>(&'a self, host: &'a str) -> BoxFuture<'a, Vec<IpAddr>> {
        let system = async move {
            let found = tokio::net::lookup_host((host, 0)).await;
            found.into_iter().flatten().map(|it| it.ip()).collect()
        };
        Box::pin(self.after(system, host))
    }
}

#[cfg(test)]
mod tests {
    use pdns_testbed::{Plan, Zone};

    use super::*;

    #[tokio::test]
    async fn a_host_is_found_although_the_systems_resolver_is_down() {
        let tree = Plan::new()
            .zone(Zone::new("lists.example.", "@ A 192.0.2.1"))
            .serve()
            .unwrap();
        let lookup = Lookup(Some(Arc::new(tree.recursor().build(tree.network()))));
        let found = lookup.after(async { Vec::new() }, "lists.example").await;
        assert_eq!(found, [IpAddr::from([192, 0, 2, 1])]);
    }
}
