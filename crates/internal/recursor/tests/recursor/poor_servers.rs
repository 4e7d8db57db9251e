//! Zones with a good way in, which a poor or dead one must not hide.

use std::net::IpAddr;
use std::time::Duration;

use hickory_proto::op::{Message, ResponseCode};
use hickory_proto::rr::RecordType;
use pdns_recursor::{Reason, Transport};
use pdns_testbed::{Plan, Zone, name, records};
use tokio::time::Instant;

use crate::{ONE, TWO, addresses, error, failure, tree};

/// What a stub waits, less the time that the resolver gets first.
const PATIENCE: Duration = Duration::from_secs(3);

fn shop(apex: &str) -> Zone {
    Zone::new(apex, &format!("www A {ONE}"))
}

#[tokio::test(start_paused = true)]
async fn an_unsigned_tld_that_denies_its_own_levels_hides_no_zone() {
    for apex in ["shop.co.plain.", "shop.k12.ma.plain."] {
        let (memory, recursor) = tree([shop(apex)]);
        memory.fault("tld", |_, mut reply| {
            if reply.authoritative {
                reply.metadata.response_code = ResponseCode::NXDomain;
            }
            Some(reply)
        });
        assert_eq!(addresses(&recursor, &format!("www.{apex}")).await, [ONE]);
    }
}

#[tokio::test(start_paused = true)]
async fn glue_is_used_when_a_hosts_own_address_is_dead() {
    let zones = [
        Zone::new("host.example.", "")
            .delegated_to("ns.host.example.", Some(Plan::address("hosting"))),
        shop("shop.plain.").delegated_to("ns.host.example.", None),
    ];
    let (memory, recursor) = tree(zones);
    memory.fault("hosting", |heard, mut reply| {
        if heard.name == name("ns.host.example") && heard.kind == RecordType::A {
            reply.answers = records("ns.host.example. 300 A 203.0.113.9");
        }
        Some(reply)
    });
    let started = Instant::now();
    assert_eq!(addresses(&recursor, "www.shop.plain").await, [ONE]);
    assert!(started.elapsed() < PATIENCE);
}

const POOR_REPLIES: [fn(&mut Message); 4] = [
    |reply| reply.authorities = records(". NS a.root."),
    |reply| reply.authorities = records("parked. SOA a. b. 1 1 1 1 60"),
    |_| {},
    |reply| {
        reply.answers = records(&format!("www.shop.plain. 60 A {TWO}"));
        (
            reply.metadata.authoritative,
            reply.metadata.recursion_available,
        ) = (false, true);
    },
];

#[tokio::test(start_paused = true)]
async fn a_poor_reply_waits_for_a_server_that_has_no_glue() {
    for spoil in POOR_REPLIES {
        let (memory, recursor) = tree([
            Zone::new("host.example.", &format!("ns A {}", Plan::address("far"))),
            (shop("shop.plain.").on("poor").on("far"))
                .delegated_to("ns.shop.plain.", Some(Plan::address("poor")))
                .delegated_to("ns.host.example.", None),
        ]);
        memory.delay("far", Duration::from_millis(200));
        memory.fault("poor", move |_, mut reply| {
            reply.answers.clear();
            spoil(&mut reply);
            Some(reply)
        });
        assert_eq!(addresses(&recursor, "www.shop.plain").await, [ONE]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_referral_upward_is_no_denial() {
    let (memory, recursor) = tree([shop("shop.plain.")]);
    memory.fault("hosting", |_, mut reply| {
        reply.answers.clear();
        POOR_REPLIES[0](&mut reply);
        Some(reply)
    });
    assert_eq!(
        failure(&recursor, "www.shop.plain").await,
        Reason::Unreachable
    );
}

#[tokio::test(start_paused = true)]
async fn tcp_and_plain_dns_get_their_turn_among_many_addresses() {
    let servers = ["a", "b", "c", "d", "e", "f", "g", "h"];
    for needs_tcp in [true, false] {
        let (memory, recursor) = tree([servers.into_iter().fold(shop("shop.plain."), Zone::on)]);
        for server in servers {
            memory.fault(server, move |heard, reply| match needs_tcp {
                true => (heard.transport == Transport::Tcp).then_some(reply),
                false => heard.query.edns.is_none().then_some(reply),
            });
        }
        let started = Instant::now();
        assert_eq!(addresses(&recursor, "www.shop.plain").await, [ONE]);
        assert!(started.elapsed() < PATIENCE);
    }
}

#[tokio::test(start_paused = true)]
async fn the_root_names_its_servers_so_that_a_hint_may_die() {
    let (memory, _) = tree([shop("shop.plain."), shop("shop.example.")]);
    let old: IpAddr = "203.0.113.1".parse().unwrap();
    memory.mirror("root", old);
    let settings = memory
        .recursor()
        .roots(|roots| roots.hints.addresses = vec![old]);
    let recursor = settings.build(memory.clone());
    memory.fault("root", |_, reply| error(reply, ResponseCode::Refused));
    assert_eq!(addresses(&recursor, "www.shop.plain").await, [ONE]);
    memory.mirror("root", Plan::address("root"));
    memory.mirror("nobody", old);
    assert_eq!(addresses(&recursor, "www.shop.example").await, [ONE]);
}
