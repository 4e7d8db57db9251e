//! Signed zones whose replies have been tampered with, or have gone bad.

use std::time::{Duration, SystemTime};

use hickory_proto::op::{Message, ResponseCode};
use hickory_proto::rr::RecordType;
use pdns_recursor::{Reason, Recursor};
use pdns_testbed::{Heard, Key, Memory, Zone, name, records};

use crate::{ONE, TWO, addresses, failure, texts, tree};

const YEAR: Duration = Duration::from_secs(365 * 86_400);

fn bank() -> Zone {
    Zone::new(
        "bank.example.",
        &format!("www A {ONE}\n*.any A {TWO}\nown.any A {ONE}"),
    )
    .signed()
}

fn forge_address(_: &Heard, mut reply: Message) -> Option<Message> {
    for record in reply
        .answers
        .iter_mut()
        .filter(|record| record.record_type() == RecordType::A)
    {
        record.data = records("x. A 203.0.113.66").remove(0).data;
    }
    Some(reply)
}

fn without(kinds: &'static [RecordType]) -> impl Fn(&Heard, Message) -> Option<Message> {
    move |_, mut reply| {
        reply
            .answers
            .retain(|record| !kinds.contains(&record.record_type()));
        reply
            .authorities
            .retain(|record| !kinds.contains(&record.record_type()));
        Some(reply)
    }
}

async fn replay(
    memory: &Memory,
    recursor: &Recursor,
    host: &str,
    kind: RecordType,
    change: fn(&Heard, &mut Message),
) {
    let recorded = recursor
        .resolve(&name(host), kind)
        .await
        .unwrap()
        .to_message();
    memory.fault("hosting", move |heard, mut reply| {
        if heard.kind == RecordType::A {
            (reply.answers, reply.authorities) =
                (recorded.answers.clone(), recorded.authorities.clone());
            reply.metadata.response_code = recorded.response_code;
            change(heard, &mut reply);
        }
        Some(reply)
    });
}

#[tokio::test(start_paused = true)]
async fn a_forged_address_fails_but_is_there_for_a_client_that_checks_by_itself() {
    let (memory, recursor) = tree([bank()]);
    memory.fault("hosting", forge_address);
    let failure = recursor
        .resolve(&name("www.bank.example"), RecordType::A)
        .await
        .unwrap_err();
    assert_eq!(failure.reason, Reason::BadSignature);
    assert_eq!(texts(&failure.unchecked.unwrap()), ["203.0.113.66"]);
}

#[tokio::test(start_paused = true)]
async fn an_exempt_zone_is_not_validated() {
    let (memory, _) = tree([bank()]);
    memory.fault("hosting", forge_address);
    let recursor = memory
        .recursor()
        .roots(|roots| roots.insecure.push(name("Bank.example")))
        .build(memory.clone());
    assert!(
        !recursor
            .resolve(&name("www.bank.example"), RecordType::A)
            .await
            .unwrap()
            .secure
    );
}

#[tokio::test(start_paused = true)]
async fn one_spoiled_server_does_not_fail_a_zone() {
    for strips in [false, true] {
        let (memory, recursor) = tree([bank().on("spoiled").on("far")]);
        memory.delay("far", Duration::from_millis(200));
        match strips {
            true => memory.fault("spoiled", without(&[RecordType::RRSIG])),
            false => memory.fault("spoiled", forge_address),
        }
        assert_eq!(addresses(&recursor, "www.bank.example").await, [ONE]);
        assert_eq!(addresses(&recursor, "own.any.bank.example").await, [ONE]);
    }
}

#[tokio::test(start_paused = true)]
async fn stripping_does_not_make_a_zone_unsigned() {
    use RecordType::{DNSKEY, DS, NSEC, RRSIG};
    for (server, kinds) in [
        ("hosting", &[RRSIG][..]),
        ("hosting", &[DNSKEY]),
        ("tld", &[DS]),
        ("root", &[DS, RRSIG, NSEC]),
    ] {
        let (memory, recursor) = tree([bank()]);
        memory.fault(server, without(kinds));
        assert!(
            failure(&recursor, "www.bank.example").await.is_bogus(),
            "{server} without {kinds:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_denial_or_a_wildcard_needs_its_proof() {
    let (memory, recursor) = tree([bank()]);
    memory.fault("hosting", without(&[RecordType::NSEC]));
    assert_eq!(
        failure(&recursor, "absent.bank.example").await,
        Reason::ProofMissing
    );
    assert_eq!(
        failure(&recursor, "x.any.bank.example").await,
        Reason::ProofMissing
    );
}

#[tokio::test(start_paused = true)]
async fn a_true_denial_cannot_be_replayed_against_a_name_that_exists() {
    for (host, kind) in [
        ("absent.bank.example", RecordType::A),
        ("www.bank.example", RecordType::AAAA),
    ] {
        let (memory, recursor) = tree([bank()]);
        replay(&memory, &recursor, host, kind, |_, _| {}).await;
        assert_eq!(
            failure(&recursor, "www.bank.example").await,
            Reason::ProofMissing
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_wildcard_cannot_be_replayed_over_a_name_that_exists() {
    let (memory, recursor) = tree([bank()]);
    replay(
        &memory,
        &recursor,
        "x.any.bank.example",
        RecordType::A,
        |heard, reply| {
            reply
                .answers
                .iter_mut()
                .for_each(|record| record.name = heard.name.clone());
        },
    )
    .await;
    assert_eq!(
        failure(&recursor, "own.any.bank.example").await,
        Reason::ProofMissing
    );
}

#[tokio::test(start_paused = true)]
async fn another_zones_key_signs_nothing_here() {
    for signer in ["evil.example", "bank.example"] {
        let (memory, recursor) = tree([bank(), Zone::new("evil.example.", "").signed()]);
        let key = memory.key(&name("evil.example")).unwrap().clone();
        memory.fault("hosting", move |heard, mut reply| {
            if heard.kind == RecordType::A {
                reply.answers = records("www.bank.example. A 203.0.113.66");
                reply
                    .answers
                    .push(key.sign(&name(signer), &reply.answers).unwrap());
            }
            Some(reply)
        });
        assert!(failure(&recursor, "www.bank.example").await.is_bogus());
    }
}

#[tokio::test(start_paused = true)]
async fn a_stray_signature_in_an_unsigned_zone_does_no_harm() {
    let (memory, recursor) = tree([Zone::new("shop.example.", &format!("www A {ONE}"))]);
    memory.fault("hosting", |_, mut reply| {
        reply.answers.extend(
            Key::generate()
                .sign(&name("shop.example"), &reply.answers)
                .ok(),
        );
        Some(reply)
    });
    assert_eq!(addresses(&recursor, "www.shop.example").await, [ONE]);
}

#[tokio::test(start_paused = true)]
async fn signatures_hold_only_in_their_time() {
    let (memory, _) = tree([bank()]);
    let late = memory
        .recursor()
        .clock(|| SystemTime::now() + 2 * YEAR)
        .build(memory.clone());
    assert_eq!(
        failure(&late, "www.bank.example").await,
        Reason::SignatureExpired
    );
}

#[tokio::test(start_paused = true)]
async fn a_machine_whose_clock_is_behind_resolves_but_takes_no_forgery() {
    let clocks: [fn() -> SystemTime; 2] =
        [|| SystemTime::UNIX_EPOCH, || SystemTime::now() - YEAR / 12];
    for clock in clocks {
        let (memory, _) = tree([bank()]);
        let recursor = memory.recursor().clock(clock).build(memory.clone());
        let resolution = recursor
            .resolve(&name("www.bank.example"), RecordType::A)
            .await
            .unwrap();
        assert_eq!(
            (resolution.code, resolution.secure),
            (ResponseCode::NoError, false)
        );
        memory.fault("hosting", forge_address);
        assert_eq!(
            failure(&recursor, "own.any.bank.example").await,
            Reason::BadSignature
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_dname_that_a_wildcard_made_is_bogus() {
    let zone = format!("www A {ONE}\n*.any DNAME bank.example.");
    let (memory, recursor) = tree([Zone::new("bank.example.", &zone).signed()]);
    let (apex, owner) = (name("bank.example"), name("x.any.bank.example"));
    let denial = recursor.resolve(&owner, RecordType::TXT).await.unwrap();
    let mut dname = records("*.any.bank.example. 300 DNAME bank.example.");
    dname.push(memory.key(&apex).unwrap().sign(&apex, &dname).unwrap());
    dname.iter_mut().for_each(|it| it.name = owner.clone());
    memory.fault("hosting", move |heard, mut reply| {
        if heard.name == name("www.x.any.bank.example") && heard.kind == RecordType::A {
            (reply.answers, reply.authorities) = (dname.clone(), denial.authorities.clone());
        }
        Some(reply)
    });
    assert_eq!(
        failure(&recursor, "www.x.any.bank.example").await,
        Reason::ProofMissing
    );
}
