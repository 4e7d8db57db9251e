//! Who hears what.

use hickory_proto::op::ResponseCode;
use hickory_proto::rr::RecordType;
use pdns_recursor::Transport;
use pdns_testbed::{Plan, Zone, name};

use crate::{ONE, addresses, error, failure, tree};

fn clinic() -> Zone {
    Zone::new("clinic.example.", &format!("oncology.ward A {ONE}")).signed()
}

#[tokio::test(start_paused = true)]
async fn the_root_and_the_tld_hear_only_their_part_even_of_absent_names_and_when_they_fail() {
    let (memory, recursor) = tree([clinic()]);
    addresses(&recursor, "oncology.ward.clinic.example").await;
    for host in ["secret.typo.example", "secret.clinic.typo"] {
        assert_eq!(
            recursor
                .resolve(&name(host), RecordType::A)
                .await
                .unwrap()
                .code,
            ResponseCode::NXDomain
        );
    }
    memory.fault("tld", |_, reply| error(reply, ResponseCode::Refused));
    failure(&recursor, "secret.other.example").await;
    for heard in memory.take_heard() {
        assert!(
            heard.server != Plan::address("root") || heard.name.num_labels() <= 1,
            "{heard:?}"
        );
        assert!(
            heard.server != Plan::address("tld") || heard.name.num_labels() <= 2,
            "{heard:?}"
        );
        assert!(
            heard
                .query
                .edns
                .iter()
                .all(|edns| edns.options().options.is_empty()),
            "{heard:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn an_unsigned_tld_that_denies_a_domain_hears_one_more_label() {
    let (memory, recursor) = tree([]);
    let denial = recursor
        .resolve(&name("secret.www.typo.plain"), RecordType::A)
        .await;
    assert_eq!(denial.unwrap().code, ResponseCode::NXDomain);
    let longest = memory
        .take_heard()
        .iter()
        .map(|it| it.name.num_labels())
        .max();
    assert_eq!(longest, Some(3));
}

#[tokio::test(start_paused = true)]
async fn a_server_that_speaks_dot_hears_nothing_in_clear() {
    let (memory, _) = tree([clinic()]);
    memory.offer_tls("hosting");
    let recursor = memory
        .recursor()
        .opportunistic_tls(true)
        .build(memory.clone());
    let source = recursor
        .resolve(&name("oncology.ward.clinic.example"), RecordType::A)
        .await
        .unwrap()
        .source
        .unwrap();
    assert_eq!(
        (source.zone, source.server, source.encrypted),
        (name("clinic.example"), Plan::address("hosting"), true)
    );
    assert!(
        memory
            .take_heard()
            .iter()
            .all(|heard| (heard.server == source.server) == (heard.transport == Transport::Tls))
    );
}

#[tokio::test(start_paused = true)]
async fn a_server_whose_dot_is_broken_is_still_reached() {
    let (memory, _) = tree([clinic()]);
    memory.offer_tls("hosting");
    memory.fault("hosting", |heard, reply| {
        (heard.transport != Transport::Tls).then_some(reply)
    });
    let recursor = memory
        .recursor()
        .opportunistic_tls(true)
        .build(memory.clone());
    assert_eq!(
        addresses(&recursor, "oncology.ward.clinic.example").await,
        [ONE]
    );
}

#[tokio::test(start_paused = true)]
async fn lookups_that_run_together_share_their_way_down() {
    let (memory, recursor) = tree([Zone::new("shop.plain.", &format!("* A {ONE}"))]);
    memory.delay("tld", std::time::Duration::from_millis(20));
    tokio::join!(
        addresses(&recursor, "a.shop.plain"),
        addresses(&recursor, "b.shop.plain")
    );
    assert_eq!(
        memory
            .take_heard()
            .iter()
            .filter(|heard| heard.server == Plan::address("tld"))
            .count(),
        1
    );
}
