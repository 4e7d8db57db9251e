//! Servers and paths that break the standards in the ways that real ones do.

use std::time::Duration;

use hickory_proto::op::{Message, ResponseCode};
use hickory_proto::rr::RecordType;
use pdns_recursor::{Reason, Recursor, Transport};
use pdns_testbed::{Heard, Zone, name, records};
use tokio::time::Instant;

use crate::{ONE, TWO, addresses, error, failure, tree};

/// What a stub waits, less the time that the resolver gets first.
const PATIENCE: Duration = Duration::from_secs(3);

fn balancer(
    fault: impl Fn(&Heard, Message) -> Option<Message> + Send + Sync + 'static,
) -> Recursor {
    let (memory, recursor) = tree([Zone::new("lb.plain.", &format!("www.eu A {ONE}"))]);
    memory.fault("hosting", fault);
    recursor
}

async fn survives(fault: impl Fn(&Heard, Message) -> Option<Message> + Send + Sync + 'static) {
    let started = Instant::now();
    assert_eq!(addresses(&balancer(fault), "www.eu.lb.plain").await, [ONE]);
    assert!(
        started.elapsed() < PATIENCE,
        "it took {:?}",
        started.elapsed()
    );
}

#[tokio::test(start_paused = true)]
async fn a_server_that_rejects_edns_is_asked_without() {
    for code in [
        ResponseCode::FormErr,
        ResponseCode::NotImp,
        ResponseCode::ServFail,
        ResponseCode::Refused,
    ] {
        survives(move |heard, mut reply| {
            reply.edns = None;
            if heard.query.edns.is_some() {
                error(reply, code)
            } else {
                Some(reply)
            }
        })
        .await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_format_error_need_not_repeat_the_question() {
    survives(|heard, mut reply| match heard.query.edns {
        Some(_) => {
            reply.queries.clear();
            error(reply, ResponseCode::FormErr)
        }
        None => Some(reply),
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_server_that_drops_edns_is_asked_without() {
    survives(|heard, reply| heard.query.edns.is_none().then_some(reply)).await;
}

#[tokio::test(start_paused = true)]
async fn a_server_behind_a_udp_filter_is_asked_over_tcp() {
    survives(|heard, reply| (heard.transport == Transport::Tcp).then_some(reply)).await;
}

#[tokio::test(start_paused = true)]
async fn any_error_for_a_minimised_name_is_passed_over() {
    for code in [
        ResponseCode::NXDomain,
        ResponseCode::Refused,
        ResponseCode::ServFail,
    ] {
        survives(move |_, reply| {
            if reply.answers.is_empty() {
                error(reply, code)
            } else {
                Some(reply)
            }
        })
        .await;
    }
    survives(|_, reply| (!reply.answers.is_empty()).then_some(reply)).await;
}

#[tokio::test(start_paused = true)]
async fn flags_that_load_balancers_get_wrong_do_not_matter() {
    for recursion_available in [false, true] {
        survives(move |_, mut reply| {
            reply.metadata.authoritative = false;
            reply.metadata.recursion_available = recursion_available;
            Some(reply)
        })
        .await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_question_may_come_back_in_another_case() {
    survives(|heard, mut reply| {
        reply.queries[0].name = name(&heard.name.to_ascii().to_uppercase());
        Some(reply)
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_record_sent_twice_counts_once() {
    survives(|_, mut reply| {
        reply.answers.extend(reply.answers.clone());
        Some(reply)
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_denial_with_another_zones_soa_or_none_is_still_a_denial() {
    for authority in [
        "",
        "plain. 60 SOA a. b. 1 1 1 1 60",
        "lb.plain. 60 NS ns.lb.plain.",
    ] {
        let recursor = balancer(move |_, mut reply| {
            reply.authorities = records(authority);
            Some(reply)
        });
        let denial = recursor
            .resolve(&name("www.eu.lb.plain"), RecordType::AAAA)
            .await
            .unwrap();
        assert_eq!(
            (denial.code, denial.answers, denial.authorities),
            (ResponseCode::NoError, vec![], vec![])
        );
    }
}

#[tokio::test(start_paused = true)]
async fn trouble_with_one_type_spares_the_others() {
    for code in [
        None,
        Some(ResponseCode::NXDomain),
        Some(ResponseCode::NotImp),
    ] {
        let recursor = balancer(move |heard, reply| {
            if heard.kind == RecordType::A {
                Some(reply)
            } else {
                error(reply, code?)
            }
        });
        let _ = recursor
            .resolve(&name("www.eu.lb.plain"), RecordType::HTTPS)
            .await;
        assert_eq!(addresses(&recursor, "www.eu.lb.plain").await, [ONE]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_path_that_loses_large_datagrams_still_carries_a_signed_answer() {
    let many: String = (1..50)
        .map(|host| format!("www A 192.0.2.{host}\n"))
        .collect();
    let (memory, recursor) = tree([Zone::new("big.example.", &many).signed()]);
    memory.fault("hosting", |heard, reply| {
        (heard.transport == Transport::Tcp || reply.to_vec().unwrap().len() <= 512).then_some(reply)
    });
    let resolution = recursor
        .resolve(&name("www.big.example"), RecordType::A)
        .await
        .unwrap();
    assert_eq!(
        (resolution.addresses().count(), resolution.secure),
        (49, true)
    );
}

#[tokio::test(start_paused = true)]
async fn half_an_answer_is_no_answer() {
    let recursor = balancer(|heard, mut reply| {
        reply.metadata.truncation = true;
        (heard.transport == Transport::Udp).then_some(reply)
    });
    assert_eq!(
        failure(&recursor, "www.eu.lb.plain").await,
        Reason::Unreachable
    );
}

#[tokio::test(start_paused = true)]
async fn a_slow_server_is_waited_for() {
    let (memory, recursor) = tree([Zone::new("slow.plain.", &format!("www A {ONE}"))]);
    memory.delay("hosting", Duration::from_secs(3));
    assert_eq!(addresses(&recursor, "www.slow.plain").await, [ONE]);
}

#[tokio::test(start_paused = true)]
async fn records_from_outside_the_zone_are_ignored() {
    let (memory, recursor) = tree([
        Zone::new("bank.plain.", &format!("www A {ONE}")).on("bank"),
        Zone::new("evil.plain.", "www CNAME www.bank.plain."),
    ]);
    memory.fault("hosting", |_, mut reply| {
        reply.answers.extend(records(&format!(
            "www.bank.plain. 60 A {TWO}\nplain. 60 DNAME evil.plain."
        )));
        reply
            .authorities
            .extend(records("bank.plain. 60 NS ns-hosting.evil.plain."));
        Some(reply)
    });
    assert_eq!(addresses(&recursor, "www.evil.plain").await, [ONE]);
    assert_eq!(addresses(&recursor, "www.bank.plain").await, [ONE]);
}

#[tokio::test(start_paused = true)]
async fn a_denial_beside_an_alias_is_checked_with_the_targets_own_server() {
    let (memory, recursor) = tree([
        Zone::new("cdn.plain.", &format!("edge A {ONE}")).on("cdn"),
        Zone::new("shop.plain.", "www CNAME edge.cdn.plain."),
    ]);
    memory.fault("hosting", |_, mut reply| {
        reply.metadata.response_code = ResponseCode::NXDomain;
        Some(reply)
    });
    assert_eq!(addresses(&recursor, "www.shop.plain").await, [ONE]);
}

#[tokio::test(start_paused = true)]
async fn lifetimes_are_bounded_and_count_down() {
    let (memory, recursor) = tree([Zone::new(
        "ttl.plain.",
        &format!("long 9999999 A {ONE}\nnegative 4000000000 A {ONE}"),
    )]);
    let ttl = async |host| {
        recursor
            .resolve(&name(host), RecordType::A)
            .await
            .unwrap()
            .answers[0]
            .ttl
    };
    assert_eq!(
        (ttl("long.ttl.plain").await, ttl("negative.ttl.plain").await),
        (86_400, 0)
    );
    assert_eq!(
        recursor
            .resolve(&name("absent.ttl.plain"), RecordType::A)
            .await
            .unwrap()
            .authorities[0]
            .ttl,
        120
    );
    memory.take_heard();
    tokio::time::advance(Duration::from_secs(100)).await;
    assert_eq!(ttl("long.ttl.plain").await, 86_300);
    assert_eq!(
        recursor
            .resolve(&name("absent.ttl.plain"), RecordType::A)
            .await
            .unwrap()
            .authorities[0]
            .ttl,
        20
    );
    assert!(memory.take_heard().is_empty());
}
