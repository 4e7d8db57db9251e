//! Answers that come by other ways than a walk from the root.

use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures_util::future::BoxFuture;
use hickory_proto::op::{Message, ResponseCode};
use hickory_proto::rr::RecordType;
use pdns_recursor::{Forwarder, Pacer, Reason, Recursor};
use pdns_testbed::{Plan, Zone, name};

use crate::{ONE, addresses, failure, texts, tree};

fn zones() -> [Zone; 3] {
    [
        Zone::new(
            "shop.example.",
            "www CNAME edge.cdn.example.\ngone CNAME no.cdn.example.",
        )
        .signed(),
        Zone::new("cdn.example.", &format!("edge A {ONE}"))
            .on("cdn")
            .signed(),
        Zone::new("open.example.", &format!("www A {ONE}")),
    ]
}

pub(crate) struct Upstream(pub(crate) Recursor, pub(crate) fn(&mut Message));

impl Forwarder for Upstream {
    fn forward<'a>(
        &'a self,
        query: &'a Message,
    ) -> BoxFuture<'a, Result<Message, pdns_net::Error>> {
        Box::pin(async move {
            let mut reply = self
                .0
                .resolve(&query.queries[0].name, query.queries[0].query_type)
                .await
                .unwrap_or_else(|failure| {
                    assert!(query.checking_disabled, "{failure}");
                    *failure.unchecked.unwrap()
                })
                .to_message();
            self.1(&mut reply);
            Ok(reply)
        })
    }
}

#[tokio::test(start_paused = true)]
async fn a_forwarders_answers_are_validated() {
    let (memory, upstream) = tree(zones());
    let recursor = memory
        .recursor()
        .build_forwarding(Arc::new(Upstream(upstream, |_| {})));
    for (host, code, secure) in [
        ("www.shop.example", ResponseCode::NoError, true),
        ("gone.shop.example", ResponseCode::NXDomain, true),
        ("www.open.example", ResponseCode::NoError, false),
    ] {
        let resolution = recursor.resolve(&name(host), RecordType::A).await.unwrap();
        assert_eq!(
            (resolution.code, resolution.secure, resolution.source),
            (code, secure, None),
            "{host}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn an_exempt_zone_resolves_through_a_forwarder_that_validates() {
    let (memory, upstream) = tree(zones());
    memory.fault("cdn", |_, mut reply| {
        reply.answers.truncate(1);
        Some(reply)
    });
    let recursor = (memory.recursor())
        .roots(|roots| roots.insecure.push(name("cdn.example")))
        .build_forwarding(Arc::new(Upstream(upstream, |_| {})));
    assert_eq!(addresses(&recursor, "edge.cdn.example").await, [ONE]);
}

#[tokio::test(start_paused = true)]
async fn a_forwarders_no_data_may_name_the_zones_servers_but_not_the_roots() {
    fn names(reply: &mut Message, zone: &str) {
        if reply.queries[0].query_type == RecordType::AAAA {
            reply.authorities = pdns_testbed::records(&format!("{zone} NS ns.example."));
        }
    }
    let cases: [(fn(&mut Message), _); 2] = [
        (
            |reply| names(reply, "open.example."),
            Ok(ResponseCode::NoError),
        ),
        (|reply| names(reply, "."), Err(Reason::Forwarder)),
    ];
    for (bend, wanted) in cases {
        let (memory, upstream) = tree(zones());
        let recursor = memory
            .recursor()
            .build_forwarding(Arc::new(Upstream(upstream, bend)));
        let found = recursor
            .resolve(&name("www.open.example"), RecordType::AAAA)
            .await;
        assert_eq!(found.map(|it| it.code).map_err(|it| it.reason), wanted);
    }
}

#[tokio::test(start_paused = true)]
async fn a_forwarder_cannot_strip_signatures() {
    let (memory, upstream) = tree(zones());
    let strip = |reply: &mut Message| {
        reply
            .answers
            .retain(|record| record.record_type() != RecordType::RRSIG)
    };
    let recursor = memory
        .recursor()
        .build_forwarding(Arc::new(Upstream(upstream, strip)));
    assert_eq!(
        failure(&recursor, "www.shop.example").await,
        Reason::SignatureMissing
    );
}

#[tokio::test(start_paused = true)]
async fn a_handed_response_is_validated_completed_and_not_cached() {
    let (memory, sender) = tree(zones());
    let recursor = memory.recursor().build(memory.clone());
    let host = name("www.shop.example");
    let mut response = sender
        .resolve(&host, RecordType::A)
        .await
        .unwrap()
        .to_message();
    response.answers.truncate(2);
    let resolution = recursor
        .validate(&host, RecordType::A, &response)
        .await
        .unwrap();
    assert_eq!(
        (texts(&resolution), resolution.secure),
        (vec![ONE.to_owned()], true)
    );
    response.answers.truncate(1);
    assert!(
        recursor
            .validate(&host, RecordType::A, &response)
            .await
            .unwrap_err()
            .reason
            .is_bogus()
    );

    response.answers = pdns_testbed::records("www.open.example. A 203.0.113.66");
    assert!(
        !recursor
            .validate(&name("www.open.example"), RecordType::A, &response)
            .await
            .unwrap()
            .secure
    );
    assert_eq!(addresses(&recursor, "www.open.example").await, [ONE]);
}

#[tokio::test(start_paused = true)]
async fn a_shortcut_asks_one_server_and_teaches_the_cache_nothing() {
    let (memory, recursor) = tree(zones());
    let host = name("www.open.example");
    let resolution = recursor
        .resolve_at(
            &name("open.example"),
            Plan::address("hosting"),
            &host,
            RecordType::A,
        )
        .await
        .unwrap();
    assert_eq!(texts(&resolution), [ONE]);
    assert_eq!(memory.take_heard().len(), 1);
    addresses(&recursor, "www.open.example").await;
    assert_eq!(memory.take_heard()[0].server, Plan::address("root"));
}

#[derive(Default)]
struct Count(AtomicUsize);

impl Pacer for Count {
    fn admit(&self, _: IpAddr) -> BoxFuture<'_, ()> {
        self.0.fetch_add(1, Ordering::Relaxed);
        Box::pin(async {})
    }
}

#[tokio::test(start_paused = true)]
async fn a_renewal_costs_one_query_and_the_pacer_sees_each() {
    let (memory, _) = tree(zones());
    let count = Arc::new(Count::default());
    let recursor = memory.recursor().pacer(count.clone()).build(memory.clone());
    addresses(&recursor, "edge.cdn.example").await;
    assert_eq!(count.0.load(Ordering::Relaxed), memory.take_heard().len());
    assert!(
        recursor
            .renew(&name("edge.cdn.example"), RecordType::A)
            .await
            .unwrap()
            .secure
    );
    assert_eq!(memory.take_heard().len(), 1);
}
