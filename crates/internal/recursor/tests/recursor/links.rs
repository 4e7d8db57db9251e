//! Machines whose own link lacks something.

use std::io::ErrorKind;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::future::BoxFuture;
use hickory_proto::op::Message;
use pdns_net::Error;
use pdns_recursor::{Exchange, Transport};
use pdns_testbed::{Memory, Plan, Zone};
use tokio::time::{Instant, sleep};

use crate::{ONE, addresses, failure, tree};

/// Whether there is a route to an address.
type Routes = fn(&IpAddr) -> bool;

#[derive(Clone)]
struct Wire {
    memory: Memory,
    has_route: Routes,
    dead: Arc<AtomicBool>,
}

impl Wire {
    fn new(zone: Zone, has_route: Routes) -> Self {
        Self {
            memory: tree([zone]).0,
            has_route,
            dead: Arc::default(),
        }
    }

    /// Whether a packet is lost, which takes `limit` to tell.
    async fn loses(&self, limit: Duration) -> bool {
        let dead = self.dead.load(Ordering::Relaxed);
        if dead {
            sleep(limit).await;
        }
        dead
    }
}

impl Exchange for Wire {
    fn exchange<'a>(
        &'a self,
        server: IpAddr,
        transport: Transport,
        query: &'a Message,
        limit: Duration,
    ) -> BoxFuture<'a, Result<Message, Error>> {
        Box::pin(async move {
            match (self.has_route)(&server) {
                false => Err(Error::Io(ErrorKind::NetworkUnreachable.into())),
                true if self.loses(limit).await => Err(Error::Timeout),
                true => self.memory.exchange(server, transport, query, limit).await,
            }
        })
    }

    fn speaks_tls(&self, server: IpAddr, limit: Duration) -> BoxFuture<'_, bool> {
        Box::pin(
            async move { !self.loses(limit).await && self.memory.speaks_tls(server, limit).await },
        )
    }
}

#[tokio::test(start_paused = true)]
async fn an_address_family_with_no_route_costs_no_time() {
    let six = |host| IpAddr::from([0x2001, 0xdb8, 0, 0, 0, 0, 0, host]);
    let four = |host: u16| IpAddr::from([203, 0, 113, host as u8]);
    let cases: [(Routes, IpAddr); 2] = [
        (IpAddr::is_ipv4, Plan::address("root")),
        (IpAddr::is_ipv6, six(53)),
    ];
    for (has_route, root) in cases {
        let link = Wire::new(
            Zone::new(".", &format!("a.host A {ONE}"))
                .on("root")
                .signed(),
            has_route,
        );
        link.memory.mirror("root", six(53));
        let unroutable = (1..30)
            .flat_map(|host| [four(host), six(host)])
            .filter(|address| !has_route(address));
        let recursor = link
            .memory
            .recursor()
            .roots(|roots| roots.hints.addresses = unroutable.chain([root]).collect())
            .build(link.clone());
        let started = Instant::now();
        assert_eq!(addresses(&recursor, "a.host").await, [ONE]);
        assert_eq!(started.elapsed(), Duration::ZERO);
    }
}

#[tokio::test(start_paused = true)]
async fn a_dead_link_does_not_teach_that_a_server_lacks_dot() {
    let link = Wire::new(Zone::new("shop.plain.", &format!("www A {ONE}")), |_| true);
    link.memory.offer_tls("root");
    let recursor = link
        .memory
        .recursor()
        .opportunistic_tls(true)
        .build(link.clone());
    link.dead.store(true, Ordering::Relaxed);
    failure(&recursor, "www.shop.plain").await;
    link.dead.store(false, Ordering::Relaxed);
    link.memory.take_heard();
    addresses(&recursor, "www.shop.plain").await;
    assert_eq!(link.memory.take_heard()[0].transport, Transport::Tls);
}
