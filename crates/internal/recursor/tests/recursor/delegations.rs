//! Finding a zone's servers, and choosing among them.

use std::net::IpAddr;
use std::time::Duration;

use hickory_proto::op::ResponseCode;
use hickory_proto::rr::RecordType;
use pdns_recursor::Reason;
use pdns_testbed::{Plan, Zone, name, records};
use tokio::time::{Instant, advance};

use crate::{ONE, addresses, error, failure, tree};

fn shop() -> Zone {
    Zone::new("shop.plain.", &format!("* A {ONE}"))
}

fn provider(records: &str) -> Zone {
    Zone::new("provider.example.", records).on("provider")
}

#[tokio::test(start_paused = true)]
async fn a_name_server_may_lack_glue_and_be_an_alias() {
    let hosts = provider(&format!(
        "dns CNAME real\nreal A {}",
        Plan::address("hosting")
    ));
    let (_, recursor) = tree([hosts, shop().delegated_to("dns.provider.example.", None)]);
    assert_eq!(addresses(&recursor, "www.shop.plain").await, [ONE]);
    let servers = recursor
        .zone_servers(&name("www.shop.plain"))
        .await
        .unwrap();
    assert_eq!(
        servers,
        (name("shop.plain"), vec![Plan::address("hosting")])
    );
}

#[tokio::test(start_paused = true)]
async fn a_name_server_may_have_only_an_ipv6_address() {
    let (memory, recursor) = tree([
        provider("dns AAAA 2001:db8::53"),
        shop().delegated_to("dns.provider.example.", None),
    ]);
    memory.mirror("hosting", "2001:db8::53".parse().unwrap());
    assert_eq!(addresses(&recursor, "www.shop.plain").await, [ONE]);
}

#[tokio::test(start_paused = true)]
async fn stale_sibling_glue_is_looked_up_afresh() {
    let sibling = Zone::new(
        "sibling.plain.",
        &format!("dns A {}", Plan::address("hosting")),
    )
    .on("provider");
    let (_, recursor) = tree([
        sibling,
        shop().delegated_to("dns.sibling.plain.", Some(Plan::address("gone"))),
    ]);
    let started = Instant::now();
    assert_eq!(addresses(&recursor, "www.shop.plain").await, [ONE]);
    assert!(started.elapsed() < Duration::from_secs(2));
}

#[tokio::test(start_paused = true)]
async fn one_good_server_among_bad_ones_is_found_and_kept() {
    let (memory, recursor) = tree([shop()
        .on("dead")
        .on("sick")
        .on("upward")
        .on("empty")
        .on("good")]);
    memory.fault("dead", |_, _| None);
    memory.fault("sick", |_, reply| error(reply, ResponseCode::ServFail));
    memory.fault("empty", |_, reply| error(reply, ResponseCode::NoError));
    memory.fault("upward", |_, reply| {
        let mut reply = error(reply, ResponseCode::NoError)?;
        reply.authorities = records(". 60 NS a.root.");
        Some(reply)
    });
    for host in 0..10 {
        assert_eq!(
            addresses(&recursor, &format!("n{host}.shop.plain")).await,
            [ONE]
        );
    }
    memory.take_heard();
    addresses(&recursor, "last.shop.plain").await;
    assert_eq!(memory.take_heard().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn the_nearer_server_gets_the_queries() {
    let (memory, recursor) = tree([shop().on("near").on("far")]);
    memory.delay("far", Duration::from_millis(250));
    for host in 0..20 {
        addresses(&recursor, &format!("n{host}.shop.plain")).await;
    }
    assert!(
        memory
            .take_heard()
            .iter()
            .filter(|heard| heard.server == Plan::address("far"))
            .count()
            <= 1
    );
}

#[tokio::test(start_paused = true)]
async fn loops_end() {
    let (memory, recursor) = tree([
        Zone::new(
            "ping.plain.",
            "www CNAME www.pong.plain.\ndown DNAME x.down",
        ),
        Zone::new("pong.plain.", "www CNAME www.ping.plain."),
        Zone::new("hen.plain.", "").delegated_to("dns.egg.example.", None),
        Zone::new("egg.example.", "").delegated_to("dns.hen.plain.", None),
    ]);
    assert_eq!(
        failure(&recursor, "www.ping.plain").await,
        Reason::TooMuchWork
    );
    assert_eq!(
        failure(&recursor, "a.down.ping.plain").await,
        Reason::TooMuchWork
    );
    assert_eq!(
        failure(&recursor, "www.hen.plain").await,
        Reason::Unreachable
    );
    assert!(memory.take_heard().len() < 40);
}

#[tokio::test(start_paused = true)]
async fn a_huge_referral_costs_its_victim_little() {
    let evil = (0..200).fold(shop(), |zone, host| {
        zone.delegated_to(&format!("n{host}.provider.example."), None)
    });
    let (memory, recursor) = tree([provider(""), evil]);
    failure(&recursor, "www.shop.plain").await;
    assert!(
        memory
            .take_heard()
            .iter()
            .filter(|heard| heard.server == Plan::address("provider"))
            .count()
            <= 16
    );
}

#[tokio::test(start_paused = true)]
async fn a_private_address_is_asked_only_when_allowed() {
    let router: IpAddr = "192.168.1.1".parse().unwrap();
    let zone = shop()
        .delegated_to("ns.shop.plain.", Some(router))
        .delegated_to("dns.provider.example.", None);
    let (memory, recursor) = tree([provider(&format!("dns A {router}")), zone]);
    memory.mirror("hosting", router);
    assert_eq!(
        failure(&recursor, "www.shop.plain").await,
        Reason::Unreachable
    );
    assert!(
        recursor
            .resolve_at(
                &name("shop.plain"),
                router,
                &name("www.shop.plain"),
                RecordType::A
            )
            .await
            .is_err()
    );
    assert!(
        memory
            .take_heard()
            .iter()
            .all(|heard| heard.server != router)
    );
    let allowed = memory
        .recursor()
        .roots(|roots| roots.allow_private_servers = true)
        .build(memory.clone());
    assert_eq!(addresses(&allowed, "www.shop.plain").await, [ONE]);
}

#[tokio::test(start_paused = true)]
async fn a_zone_that_moved_is_found_before_its_delegation_expires() {
    let (memory, recursor) = tree([shop()]);
    addresses(&recursor, "a.shop.plain").await;
    memory.mirror("hosting", Plan::address("new"));
    memory.fault("hosting", |_, reply| error(reply, ResponseCode::Refused));
    memory.fault("tld", |_, mut reply| {
        reply.additionals = records(&format!(
            "ns-hosting.shop.plain. 60 A {}",
            Plan::address("new")
        ));
        Some(reply)
    });
    advance(Duration::from_secs(100)).await;
    assert_eq!(addresses(&recursor, "b.shop.plain").await, [ONE]);
}

#[tokio::test(start_paused = true)]
async fn a_dname_that_overflows_is_yxdomain() {
    let long = vec!["x".repeat(60); 3].join(".");
    let (_, recursor) = tree([Zone::new("shop.plain.", &format!("old DNAME {long}"))]);
    let resolution = recursor
        .resolve(&name(&format!("{long}.old.shop.plain")), RecordType::A)
        .await
        .unwrap();
    assert_eq!(resolution.code, ResponseCode::YXDomain);
}

#[tokio::test(start_paused = true)]
async fn a_name_server_that_does_not_exist_says_nothing_about_the_name() {
    let (_, recursor) = tree([shop().delegated_to("dns.provider.typo.", None)]);
    assert_eq!(
        failure(&recursor, "www.shop.plain").await,
        Reason::Unreachable
    );
}

#[tokio::test(start_paused = true)]
async fn a_zones_own_stale_list_of_servers_is_not_followed() {
    let (memory, recursor) = tree([shop()]);
    memory.fault("hosting", |_, mut reply| {
        reply.authorities = records("shop.plain. NS gone.provider.example.");
        Some(reply)
    });
    for host in ["a.shop.plain", "b.shop.plain"] {
        assert_eq!(addresses(&recursor, host).await, [ONE]);
    }
}

#[tokio::test(start_paused = true)]
async fn glue_is_never_an_answer() {
    let zone = Zone::new("shop.example.", "")
        .delegated_to("shop.example.", Some(Plan::address("hosting")));
    let (_, recursor) = tree([zone.signed()]);
    assert!(
        recursor
            .resolve(&name("shop.example"), RecordType::A)
            .await
            .unwrap()
            .secure
    );
}

#[tokio::test(start_paused = true)]
async fn an_alias_at_a_middle_label_is_not_followed() {
    let records = format!("com CNAME elsewhere.plain.\ndocs.shop.com A {ONE}");
    let (_, recursor) = tree([Zone::new("cdn.example.", &records).signed()]);
    assert_eq!(
        addresses(&recursor, "docs.shop.com.cdn.example").await,
        [ONE]
    );
}

#[tokio::test(start_paused = true)]
async fn a_server_may_hold_a_zone_but_refuse_the_one_above_it() {
    let (_, recursor) = tree([
        Zone::new("mid.example.", "")
            .on("nobody")
            .delegated_to("ns.mid.example.", Some(Plan::address("hosting"))),
        Zone::new("low.x.mid.example.", &format!("www A {ONE}")).signed(),
    ]);
    assert_eq!(addresses(&recursor, "www.low.x.mid.example").await, [ONE]);
}

#[tokio::test(start_paused = true)]
async fn a_long_chain_across_cold_signed_zones_is_followed() {
    let link = |index: usize| match index {
        12 => format!("a.b A {ONE}"),
        _ => format!("a.b CNAME a.b.z{}.example.", index + 1),
    };
    let (_, recursor) =
        tree((0..=12).map(|index| Zone::new(&format!("z{index}.example."), &link(index)).signed()));
    assert_eq!(addresses(&recursor, "a.b.z0.example").await, [ONE]);
}
