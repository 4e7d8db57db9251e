//! Signed zones that are sound, but served or keyed in odd ways.

use hickory_proto::dnssec::rdata::{DNSKEY, DNSSECRData, DS, RRSIG};
use hickory_proto::dnssec::{Algorithm, DigestType, PublicKeyBuf};
use hickory_proto::op::{Message, ResponseCode};
use hickory_proto::rr::{RData, Record, RecordType};
use pdns_recursor::{Reason, Recursor};
use pdns_testbed::{Heard, Key, Memory, Zone, name, records};

use crate::{ONE, addresses, failure, texts, tree};

const BANK: &str = "bank.example.";

fn bank() -> Zone {
    Zone::new(BANK, &format!("www A {ONE}")).signed()
}

async fn is_secure(recursor: &Recursor, host: &str) -> bool {
    let found = recursor.resolve(&name(host), RecordType::A).await.unwrap();
    assert_eq!(texts(&found), [ONE]);
    found.secure
}

fn denies(empty: &'static str) -> impl Fn(&Heard, Message) -> Option<Message> {
    move |heard, mut reply| {
        if heard.name == name(empty) {
            reply.metadata.response_code = ResponseCode::NXDomain;
        }
        Some(reply)
    }
}

#[tokio::test(start_paused = true)]
async fn a_denied_empty_name_hides_nothing_below_it() {
    for (server, empty) in [("hosting", "pop.bank.example"), ("tld", "co.example")] {
        let child =
            |label| Zone::new(&format!("{label}.{empty}."), &format!("www A {ONE}")).on("cdn");
        let (memory, recursor) = tree([bank(), child("open"), child("safe").signed()]);
        memory.fault(server, denies(empty));
        assert!(!is_secure(&recursor, &format!("www.open.{empty}")).await);
        assert!(is_secure(&recursor, &format!("www.safe.{empty}")).await);
        let itself = recursor.resolve(&name(empty), RecordType::A).await.unwrap();
        assert_eq!((itself.code, itself.secure), (ResponseCode::NoError, true));
    }
}

#[tokio::test(start_paused = true)]
async fn a_ds_may_come_in_a_referral() {
    let (memory, recursor) = tree([bank()]);
    memory.fault("tld", |heard, mut reply| {
        if heard.kind == RecordType::DS {
            reply.authorities = records("bank.example. NS ns-hosting.bank.example.");
            reply.authorities.append(&mut reply.answers);
            reply.metadata.authoritative = false;
        }
        Some(reply)
    });
    let found = recursor.resolve(&name(BANK), RecordType::DS).await.unwrap();
    assert_eq!(
        (found.answers[0].record_type(), found.secure),
        (RecordType::DS, true)
    );
}

#[tokio::test(start_paused = true)]
async fn signatures_may_come_in_the_additional_section() {
    let (memory, recursor) = tree([bank()]);
    memory.fault("hosting", |_, mut reply| {
        for section in [&mut reply.answers, &mut reply.authorities] {
            let signatures = section.extract_if(.., |it| it.record_type() == RecordType::RRSIG);
            reply.additionals.extend(signatures);
        }
        Some(reply)
    });
    assert!(is_secure(&recursor, "www.bank.example").await);
    let denial = recursor
        .resolve(&name("no.bank.example"), RecordType::A)
        .await;
    assert!(denial.unwrap().secure);
}

fn anchored(memory: &Memory, anchors: Vec<Record>) -> Recursor {
    let settings = memory
        .recursor()
        .roots(|roots| roots.anchors.0.extend(anchors));
    settings.build(memory.clone())
}

#[tokio::test(start_paused = true)]
async fn only_a_proof_shows_that_an_anchors_zone_is_gone() {
    let (memory, _) = tree([]);
    let anchors = ["gone.example.", "gone.plain."].map(|it| Key::generate().record(&name(it)));
    let recursor = anchored(&memory, anchors.into());
    let denial = recursor
        .resolve(&name("www.gone.example"), RecordType::A)
        .await
        .unwrap();
    assert_eq!((denial.code, denial.secure), (ResponseCode::NXDomain, true));
    assert!(failure(&recursor, "www.gone.plain").await.is_bogus());
}

/// An RSA key of 512 bits, and its DS.
fn short_key() -> (Record, Record, u16) {
    let bytes = [&[1, 3][..], &[0xc5; 64]].concat();
    let key = DNSKEY::with_flags(257, PublicKeyBuf::new(bytes, Algorithm::RSASHA256));
    let digest = key.to_digest(&name(BANK), DigestType::SHA256).unwrap();
    let tag = key.calculate_key_tag().unwrap();
    let ds = DS::new(
        tag,
        Algorithm::RSASHA256,
        DigestType::SHA256,
        digest.as_ref().to_vec(),
    );
    let record = |data| Record::from_rdata(name(BANK), 300, RData::DNSSEC(data));
    (
        record(DNSSECRData::DNSKEY(key)),
        record(DNSSECRData::DS(ds)),
        tag,
    )
}

#[tokio::test(start_paused = true)]
async fn an_anchor_that_cannot_be_used_is_as_none() {
    let unknown = |kinds| records(&format!("{BANK} DS 1 {kinds} {}", "ab".repeat(32)));
    for anchor in [unknown("208 2"), unknown("13 77"), vec![short_key().0]] {
        let (memory, _) = tree([bank().without_ds()]);
        assert!(!is_secure(&anchored(&memory, anchor), "www.bank.example").await);
    }
}

#[tokio::test(start_paused = true)]
async fn a_zone_whose_only_key_is_too_short_is_unsigned() {
    for has_good_ds in [false, true] {
        let (memory, recursor) = tree([bank()]);
        let (key, ds, _) = short_key();
        let parent = memory.key(&name("example")).unwrap().clone();
        memory.fault("tld", move |_, mut reply| {
            for section in [&mut reply.answers, &mut reply.authorities] {
                let is_ds = |it: &mut Record| it.record_type() == RecordType::DS;
                let mut set = Vec::from_iter(section.extract_if(.., is_ds));
                if !set.is_empty() {
                    set.retain(|_| has_good_ds);
                    set.push(ds.clone());
                    set.push(parent.sign(&name("example"), &set).unwrap());
                    section.extend(set);
                }
            }
            Some(reply)
        });
        memory.fault("hosting", move |heard, mut reply| {
            if heard.kind == RecordType::DNSKEY {
                reply.answers = vec![key.clone()];
            }
            Some(reply)
        });
        match has_good_ds {
            false => assert!(!is_secure(&recursor, "www.bank.example").await),
            true => assert!(failure(&recursor, "www.bank.example").await.is_bogus()),
        }
    }
}

#[tokio::test(start_paused = true)]
async fn what_a_short_key_signs_is_unsigned_if_the_zone_lists_that_key() {
    for is_listed in [true, false] {
        let (memory, recursor) = tree([bank()]);
        let (own, (short, _, tag)) = (memory.key(&name(BANK)).unwrap().clone(), short_key());
        memory.fault("hosting", move |heard, mut reply| {
            if heard.kind == RecordType::DNSKEY && is_listed {
                reply.answers = vec![own.record(&name(BANK)), short.clone()];
                reply
                    .answers
                    .push(own.sign(&name(BANK), &reply.answers).unwrap());
            }
            for record in reply
                .answers
                .iter_mut()
                .filter(|_| heard.kind == RecordType::A)
            {
                if let RData::DNSSEC(DNSSECRData::RRSIG(signature)) = &mut record.data {
                    let mut input = signature.input().clone();
                    (input.key_tag, input.algorithm) = (tag, Algorithm::RSASHA256);
                    *signature = RRSIG::from_sig(input, vec![1; 64]);
                }
            }
            Some(reply)
        });
        match is_listed {
            true => assert!(!is_secure(&recursor, "www.bank.example").await),
            false => assert_eq!(
                failure(&recursor, "www.bank.example").await,
                Reason::KeyMissing
            ),
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_unsigned_child_on_its_signed_parents_servers_costs_one_query() {
    let on_three = |zone: Zone| zone.on("one").on("two").on("three");
    let child = Zone::new("open.bank.example.", &format!("* A {ONE}"));
    let (memory, recursor) = tree([on_three(bank()), on_three(child)]);
    addresses(&recursor, "first.open.bank.example").await;
    memory.take_heard();
    assert!(!is_secure(&recursor, "second.open.bank.example").await);
    assert_eq!(memory.take_heard().len(), 1);
}
