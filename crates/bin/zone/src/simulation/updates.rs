//! RFC 2136, who may update, and what updates do to the signed zone.

use std::collections::BTreeSet;

use hickory_proto::op::ResponseCode;
use rand::seq::IndexedRandom;

use super::world::{GROUPS, World, encode, grant, key, owner, transfer};
use crate::update::Refusal;
use crate::zone::{Rr, kind};

const RECORDS: &str = "www A 192.0.2.1\nwww A 192.0.2.2\nalias CNAME www\nx.deep TXT x\n";

#[test]
fn every_prerequisite_has_its_code_and_a_failed_one_changes_nothing() {
    let mut world = World::new(4, 0, RECORDS);
    for (prerequisite, code) in [
        ("need absent", ResponseCode::NXDomain),
        ("need deep", ResponseCode::NXDomain),
        ("lack WWW", ResponseCode::YXDomain),
        ("need www TXT", ResponseCode::NXRRSet),
        ("lack www A", ResponseCode::YXRRSet),
        ("need www A 192.0.2.1", ResponseCode::NXRRSet),
        ("need other.example.", ResponseCode::NotZone),
        ("lack www A 192.0.2.1", ResponseCode::FormErr),
    ] {
        let verdict = world.update(&format!("{prerequisite}; add new A 192.0.2.9"));
        assert_eq!(
            verdict.map_err(|it| it.explain().0),
            Err(code),
            "{prerequisite}"
        );
    }
    assert_eq!(world.machine().zone.serial(), Some(1));
    let met = "need www; lack deep; need www A; lack www TXT; need alias CNAME WWW; \
        need www A 192.0.2.2; need www A 192.0.2.1; add new A 192.0.2.9";
    assert_eq!(world.update(met), Ok(()));
    assert!(world.serves("new A 192.0.2.9"));
}

#[test]
fn what_would_break_the_zone_is_passed_over_or_refused_whole() {
    let mut world = World::new(4, 0, RECORDS);
    let text = "x".repeat(200);
    let large = String::from_iter((0..160).map(|at| format!("; add www TXT {at}{text}")));
    for (change, verdict) in [
        ("delete @", Ok(())),
        ("delete @ NS; delete @ SOA; delete @ NS ns", Ok(())),
        ("add www CNAME ns; add alias A 192.0.2.1", Ok(())),
        (
            "add @ SOA ns admin 0 1 1 1 1; add www SOA ns admin 9 1 1 1 1",
            Ok(()),
        ),
        (
            "add www A 192.0.2.1; delete absent; add www DS 1 15 2 00",
            Ok(()),
        ),
        ("delete www; delete @ DNSKEY", Err(Refusal::Reserved)),
        ("delete www; add www NSEC www A", Err(Refusal::Reserved)),
        ("delete www; add * NS ns", Err(Refusal::Misplaced)),
        (
            "delete www; add www A \\# 3 000000",
            Err(Refusal::Malformed),
        ),
        (&format!("delete www{large}"), Err(Refusal::TooLarge)),
    ] {
        assert_eq!(world.update(change), verdict, "{change}");
        assert_eq!(world.machine().zone.serial(), Some(1), "{change}");
    }
}

#[test]
fn records_are_replaced_and_deleted_as_the_rfc_says() {
    let mut world = World::new(4, 0, RECORDS);
    let change = "add alias CNAME ns; delete www A 192.0.2.1; add www 60 A 192.0.2.3; \
        add @ NS ns2; delete @ NS ns; add @ SOA ns admin 77 1 1 1 1; add mail MX 1 MAIL";
    assert_eq!(world.update(change), Ok(()));
    for line in [
        "alias CNAME ns",
        "www 60 A 192.0.2.2",
        "@ NS ns2",
        "mail MX 1 mail",
    ] {
        assert!(world.serves(line), "{line}");
    }
    for line in ["alias CNAME www", "www 60 A 192.0.2.1", "@ NS ns"] {
        assert!(!world.serves(line), "{line}");
    }
    assert_eq!(world.machine().zone.serial(), Some(77));
    world.verify(4);
}

/// Threat model: no forgery.
#[test]
fn an_unsigned_replayed_or_ungranted_update_changes_nothing_even_in_a_block() {
    let (mut world, robot) = (World::new(4, 0, ""), key("robot"));
    let made = world.sign(&robot, "add a.robot A 192.0.2.1");
    let id = world.propose(&made).unwrap();
    assert_eq!(world.finish(id), Ok(()));
    assert_eq!(world.update("delete a.robot"), Ok(()));

    let (plain, now) = (encode("add a.robot A 192.0.2.1", 1), world.now);
    let mut altered = made.clone();
    altered[0] ^= 1;
    let mut impostor = key("thief");
    (impostor.name, impostor.record) = (robot.name.clone(), robot.record.clone());
    let signed = |validity| robot.sign(&plain, validity).unwrap();
    for (update, refusal) in [
        (plain.clone(), Refusal::Unsigned),
        (made.clone(), Refusal::Replayed),
        (altered, Refusal::BadSignature),
        (
            world.sign(&impostor, "add robot A 192.0.2.1"),
            Refusal::BadSignature,
        ),
        (
            world.sign(&robot, "add robot A 192.0.2.1; delete ns"),
            Refusal::NotGranted,
        ),
        (
            world.sign(&robot, "add xrobot A 192.0.2.1"),
            Refusal::NotGranted,
        ),
        (
            world.sign(&robot, "add robot.example. A 192.0.2.1"),
            Refusal::Outside,
        ),
        (signed(now - 600..=now - 1), Refusal::BadTime),
        (signed(now + 600..=now + 900), Refusal::BadTime),
        (signed(now..=now + 86_400), Refusal::BadTime),
    ] {
        assert_eq!(world.propose(&update), Err(refusal));
    }
    world.settle();
    world.now += 600;
    world.settle();
    assert_eq!(world.propose(&made), Err(Refusal::BadTime));
    world.settle();
    assert_eq!(world.machine().zone.serial(), Some(3));
}

#[test]
fn update_keys_change_once_a_quorum_has_the_new_group_file() {
    let (mut world, newcomer) = (World::new(4, 0, ""), key("newcomer"));
    world.grants = vec![grant(&newcomer, "@")];
    for at in 0..3 {
        let update = world.sign(&newcomer, "add new A 192.0.2.1");
        assert_eq!(world.propose(&update), Err(Refusal::UnknownKey));
        world.settle();
        world.restart(at);
        world.settle();
    }
    let update = world.sign(&key("admin"), "add old A 192.0.2.1");
    assert_eq!(world.propose(&update), Err(Refusal::UnknownKey));
    let update = world.sign(&newcomer, "add new A 192.0.2.1");
    let id = world.propose(&update).unwrap();
    assert_eq!(world.finish(id), Ok(()));
}

#[test]
fn after_random_updates_the_zone_verifies_and_its_deltas_add_up_to_it() {
    let names = [
        "a", "b.a", "c.b.a", "*.a", "*", "b", "a.b", "a\\000", "x.y.z", "y.z", "z",
    ];
    let changes = [
        "add {} A 192.0.2.1",
        "add {} TXT text",
        "add {} TYPE1234 \\# 1 00",
        "add {} CNAME Elsewhere.example.",
        "add {} NS c.b.a",
        "add {} NS ns.example.; add {} DS 1 15 2 00",
        "add d.{} DNAME example.",
        "delete {} NS",
        "delete {} A",
        "delete {}",
    ];
    for ((count, _), seed) in GROUPS.into_iter().flat_map(|it| [(it, 1), (it, 2)]) {
        let mut world = World::new(count, seed, "");
        let mut secondary = BTreeSet::from_iter(transfer(world.machine()));
        for _ in 0..12 {
            for _ in 0..4 {
                let name = names.choose(&mut world.rng).unwrap();
                let change = changes.choose(&mut world.rng).unwrap().replace("{}", name);
                world.begin(&change);
                world.step();
            }
            // Some of these are half signed, and must not show yet.
            world.verify(count);
            world.settle();
            for delta in world.deltas.drain(..) {
                assert!(delta.removed.iter().all(|it| secondary.remove(it)));
                assert!(delta.added.into_iter().all(|it| secondary.insert(it)));
            }
            assert_eq!(secondary, BTreeSet::from_iter(transfer(world.machine())));
        }
        world.verify(count);
    }
}

#[test]
fn a_delegation_or_dname_takes_the_names_below_it_out_of_the_chain_until_it_goes() {
    let mut world = World::new(4, 0, "a.cut A 192.0.2.1\nb.a.cut A 192.0.2.1\n");
    let proofs = |world: &World| {
        let is_below = |it: &Rr| it.owner.is_within(&owner("a.cut"));
        let below = transfer(world.machine()).into_iter().filter(is_below);
        below
            .filter(|it| matches!(it.kind, kind::RRSIG | kind::NSEC))
            .count()
    };
    for cut in ["NS a.cut", "DNAME example."] {
        assert_eq!(world.update(&format!("add cut {cut}")), Ok(()));
        assert!(proofs(&world) == 0 && world.serves("a.cut A 192.0.2.1"));
        assert!(world.serves(&format!(
            "cut 60 NSEC ns {} RRSIG NSEC",
            cut.split(' ').next().unwrap()
        )));
        assert_eq!(world.update("delete cut"), Ok(()));
        assert_eq!(proofs(&world), 6);
        world.verify(4);
    }
}
