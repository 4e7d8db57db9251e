//! What is forgotten stays forgotten, even while lookups are in flight.

use std::collections::HashSet;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use hickory_proto::op::{Message, ResponseCode};
use hickory_proto::rr::{Name, RData, RecordType};
use pdns_net::Error;
use pdns_recursor::{Forwarder, Recursor, Transport};
use pdns_testbed::{Heard, Memory, Plan, Zone, name};
use tokio::time::sleep;

use crate::sources::Upstream;
use crate::{ONE, TWO, addresses, error, tree};

/// Short enough that no query is sent twice.
const ROUND_TRIP: Duration = Duration::from_millis(40);
const HOST: &str = "www.shop.plain";
const WAYS_TO_FORGET: [fn(&Recursor); 2] = [
    |recursor| recursor.forget(&name(HOST)),
    Recursor::forget_all,
];

fn shop() -> [Zone; 1] {
    let records = format!("www A {ONE}\nother A {ONE}\nfar CNAME near\nnear CNAME www");
    [Zone::new("shop.plain.", &records)]
}

fn moved(_: &Heard, mut reply: Message) -> Option<Message> {
    for record in &mut reply.answers {
        if let RData::A(address) = &mut record.data {
            address.0 = TWO.parse().unwrap();
        }
    }
    Some(reply)
}

/// Moves the host and forgets it while the old address is on its way.
async fn move_in_flight(memory: &Memory, forget: impl FnOnce()) {
    sleep(ROUND_TRIP / 2).await;
    memory.fault("hosting", moved);
    memory.delay("hosting", Duration::ZERO);
    forget();
}

#[tokio::test(start_paused = true)]
async fn a_lookup_in_flight_does_not_bring_a_forgotten_answer_back() {
    for forget in WAYS_TO_FORGET {
        let (memory, recursor) = tree(shop());
        memory.delay("hosting", ROUND_TRIP);
        let change = move_in_flight(&memory, || forget(&recursor));
        assert_eq!(tokio::join!(addresses(&recursor, HOST), change).0, [ONE]);
        assert_eq!(addresses(&recursor, HOST).await, [TWO]);
        memory.take_heard();
        addresses(&recursor, HOST).await;
        assert!(memory.take_heard().is_empty(), "it should cache again");
    }
}

#[tokio::test(start_paused = true)]
async fn a_lookup_after_forgetting_joins_none_from_before() {
    for (forget, forwards) in WAYS_TO_FORGET
        .into_iter()
        .flat_map(|way| [(way, false), (way, true)])
    {
        let (memory, mut recursor) = tree(shop());
        if forwards {
            recursor = memory
                .recursor()
                .build_forwarding(Arc::new(Uncached(memory.clone())));
        }
        memory.delay("hosting", ROUND_TRIP);
        let later = async {
            move_in_flight(&memory, || forget(&recursor)).await;
            addresses(&recursor, HOST).await
        };
        let (earlier, later) = tokio::join!(addresses(&recursor, HOST), later);
        assert_eq!([earlier, later], [[ONE], [TWO]]);
        assert_eq!(addresses(&recursor, HOST).await, [TWO]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_referral_in_flight_does_not_bring_a_forgotten_delegation_back() {
    let (memory, recursor) = tree(shop());
    memory.delay("tld", ROUND_TRIP);
    let change = move_in_flight(&memory, || recursor.forget(&name("shop.plain")));
    tokio::join!(addresses(&recursor, HOST), change);
    memory.take_heard();
    addresses(&recursor, "other.shop.plain").await;
    assert_eq!(memory.take_heard()[0].name, name("shop.plain"));
}

/// A forwarder that remembers nothing itself.
struct Uncached(Memory);

impl Forwarder for Uncached {
    fn forward<'a>(&'a self, query: &'a Message) -> BoxFuture<'a, Result<Message, Error>> {
        let upstream = Upstream(self.0.recursor().build(self.0.clone()), |_| {});
        Box::pin(async move { upstream.forward(query).await })
    }
}

#[tokio::test(start_paused = true)]
async fn at_whatever_step_all_is_forgotten_every_earlier_question_is_asked_again() {
    let asked = |memory: &Memory| -> HashSet<(IpAddr, Name, bool)> {
        let heard = memory.take_heard().into_iter();
        // A referral comes whatever the type, but keys come only when asked for.
        let is_for_keys = |heard: &Heard| {
            let owner = if heard.name.is_root() {
                "root"
            } else if heard.name.num_labels() == 1 {
                "tld"
            } else {
                "hosting"
            };
            heard.kind == RecordType::DNSKEY && heard.server == Plan::address(owner)
        };
        heard
            .map(|heard| (heard.server, heard.name.clone(), is_for_keys(&heard)))
            .collect()
    };
    // Three steps down, and three sets of keys.
    for step in 0..6 {
        let (memory, recursor) =
            tree([Zone::new("bank.example.", &format!("www A {ONE}")).signed()]);
        for server in ["root", "tld", "hosting"] {
            memory.delay(server, ROUND_TRIP);
        }
        let forget = async {
            sleep(ROUND_TRIP * step + ROUND_TRIP / 2).await;
            recursor.forget_all();
            asked(&memory)
        };
        let (_, before) = tokio::join!(addresses(&recursor, "www.bank.example"), forget);
        assert_eq!(before.len(), step as usize + 1);
        addresses(&recursor, "www.bank.example").await;
        let after = asked(&memory);
        assert!(before.is_subset(&after), "{before:?} {after:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_failure_of_dot_on_the_old_network_is_not_held_against_the_server() {
    let (memory, _) = tree(shop());
    memory.offer_tls("hosting");
    memory.delay("hosting", ROUND_TRIP);
    memory.fault("hosting", |heard, reply| match heard.transport {
        Transport::Tls => error(reply, ResponseCode::Refused),
        _ => Some(reply),
    });
    let recursor = memory
        .recursor()
        .opportunistic_tls(true)
        .build(memory.clone());
    let change = move_in_flight(&memory, || recursor.forget_all());
    tokio::join!(addresses(&recursor, HOST), change);
    let later = recursor.resolve(&name(HOST), RecordType::A).await.unwrap();
    assert!(later.source.unwrap().encrypted);
}

#[tokio::test(start_paused = true)]
async fn a_name_is_forgotten_with_its_aliases_targets_and_nothing_else() {
    let (memory, recursor) = tree(shop());
    for host in [HOST, "far.shop.plain", "other.shop.plain"] {
        assert_eq!(addresses(&recursor, host).await, [ONE]);
    }
    memory.fault("hosting", moved);
    recursor.forget(&name("Far.shop.plain"));
    assert_eq!(addresses(&recursor, HOST).await, [TWO]);
    assert_eq!(addresses(&recursor, "far.shop.plain").await, [TWO]);
    assert_eq!(addresses(&recursor, "other.shop.plain").await, [ONE]);
}

#[tokio::test(start_paused = true)]
async fn a_forgotten_target_is_not_served_from_the_reply_that_brought_its_alias() {
    let (memory, recursor) = tree(shop());
    memory.fault("hosting", |_, mut reply| {
        reply.add_answers(pdns_testbed::records(&format!("{HOST}. 300 A {ONE}")));
        Some(reply)
    });
    assert_eq!(addresses(&recursor, "near.shop.plain").await, [ONE]);
    memory.fault("hosting", moved);
    recursor.forget(&name(HOST));
    assert_eq!(addresses(&recursor, "near.shop.plain").await, [TWO]);
}
