//! Members that cheat, fall silent or are killed, and the passing of time.

use std::collections::{BTreeMap, BTreeSet};

use frost_ed25519::keys::dkg::round1::Package;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::world::{GROUPS, World, key, owner, record, transfer};
use crate::machine::{Duty, MemberId, Statement, Transaction};
use crate::member::{Identity, Purpose};
use crate::update::Refusal;
use crate::zone::dnssec::{DAY, HOUR};
use crate::zone::{Rr, RrSet, kind};

/// Runs `test` on both sizes of group, with several seeds. It is given the number of honest members.
fn each_group(test: impl Fn(World, usize)) {
    for (count, bad) in GROUPS {
        for seed in 0..2 {
            println!("{count} members, seed {seed}");
            test(World::new(count, seed, ""), count - bad);
        }
    }
}

fn statement(transaction: &[u8]) -> Option<Statement> {
    match Transaction::decode(transaction)? {
        Transaction::Statement(envelope) => envelope.open(),
        _ => None,
    }
}

fn add_names(world: &mut World, count: usize) {
    for at in 0..count {
        assert_eq!(world.update(&format!("add n{at} A 192.0.2.1")), Ok(()));
        assert!(world.serves(&format!("n{at} A 192.0.2.1")));
    }
}

/// Threat model: no veto.
#[test]
fn a_replica_that_inverts_its_shares_is_named_and_stops_no_update() {
    each_group(|mut world, honest| {
        for member in &mut world.members[honest..] {
            member.inverts_shares = true;
        }
        add_names(&mut world, 5);
        assert_eq!(world.barred(), Vec::from_iter(honest..world.members.len()));
        world.verify(honest);
    });
}

/// Threat model: no veto.
#[test]
fn silent_replicas_stop_no_update_until_they_are_a_third() {
    each_group(|mut world, honest| {
        for member in &mut world.members[honest..] {
            member.is_silent = true;
        }
        add_names(&mut world, 3);
        let owes = |at| world.machine().coordinator.owes_since(MemberId(at as u8));
        assert!((honest..world.members.len()).all(|at| owes(at).is_some()));
        assert_eq!(world.barred(), [0; 0]);

        world.members[1].is_silent = true;
        let id = world.begin("add late A 192.0.2.1");
        (0..30).for_each(|_| world.step());
        assert!(world.verdict(id).is_none() && !world.serves("late A 192.0.2.1"));
        world.verify(honest);
        world.members[honest].is_silent = false;
        assert_eq!(world.finish(id), Ok(()));
    });
}

#[test]
fn one_cheater_and_one_silent_replica_of_seven_stop_no_update() {
    let mut world = World::new(7, 0, "");
    world.members[5].inverts_shares = true;
    world.members[6].is_silent = true;
    add_names(&mut world, 5);
    assert_eq!(world.barred(), [5]);
    world.verify(5);
}

/// Threat model: no veto.
#[test]
fn replicas_that_withdraw_from_every_session_stop_no_update() {
    each_group(|mut world, honest| {
        let corrupt = 1..=world.members.len() - honest;
        world.settle();
        let id = world.begin("add new A 192.0.2.1");
        // They are quick to offer new commitments, so they are always free for the next session.
        world.inclusion = 1.0;
        for _ in 0..8 {
            for at in corrupt.clone() {
                world.restart(at);
            }
            world.step();
        }
        assert_eq!(world.verdict(id), Some(Ok(())));
    });
}

/// Threat model: no forgery.
#[test]
fn a_made_up_record_gets_no_signature() {
    each_group(|mut world, honest| {
        let forged = world.sign(&key("thief"), "add www A 203.0.113.66");
        assert_eq!(world.propose(&forged), Err(Refusal::UnknownKey));
        world.settle();
        assert_eq!(world.machine().zone.serial(), Some(1));

        // The corrupt members put their own address in place of each real one. They sign that, and
        // try to complete the signature with the honest members' shares.
        let evil = Rr::from(&record("www A 203.0.113.66"));
        for round in 0..4 {
            let id = world.begin(&format!("delete www; add www A 192.0.2.{round}"));
            world.until(|it| !it.machine().zone.unsigned().is_empty());
            let truth = world.machine().clone();
            for member in &mut world.members[honest..] {
                member.machine = truth.clone();
                let mut node = truth.zone.draft(&evil.owner).unwrap().clone();
                node.0
                    .insert(evil.kind, RrSet::single(evil.ttl, evil.data.clone()));
                member.machine.zone.put(evil.owner.clone(), node);
            }
            assert_eq!(world.finish(id), Ok(()));
            for member in &world.members[honest..] {
                assert!(
                    member
                        .machine
                        .zone
                        .unsigned()
                        .contains(&(owner("www"), evil.kind))
                );
            }
        }
        assert!(!world.serves("www A 203.0.113.66") && world.serves("www A 192.0.2.3"));
        assert!(!world.barred().is_empty() && world.barred().iter().all(|&at| at >= honest));
        world.verify(honest);
    });
}

/// Threat model: fresh nonces.
#[test]
fn a_kill_between_rounds_reuses_no_nonce() {
    each_group(|mut world, _| {
        let (count, mut used, mut asked_again) = (world.members.len(), BTreeSet::new(), 0);
        let ids = [0, 1, 2].map(|at| world.begin(&format!("add n{at} A 192.0.2.1")));
        for step in 0..40 {
            for at in 0..count {
                let (id, machine) = (MemberId(at as u8), &world.members[at].machine);
                let asked = match machine.coordinator.duty(id, &machine.zone) {
                    Duty::Sign(packages, _) => packages,
                    _ => Vec::new(),
                };
                let asked = asked
                    .iter()
                    .map(|it| it.signing_commitment(&id.frost()).unwrap());
                let asked = Vec::from_iter(asked.map(|it| it.serialize().unwrap()));
                let Some(transaction) = world.react(at) else {
                    continue;
                };
                asked_again += usize::from(asked.iter().any(|it| used.contains(it)));
                if let Some(Statement::Shares(..)) = statement(&transaction) {
                    assert!(asked.into_iter().all(|commitment| used.insert(commitment)));
                }
                // The world has seen the shares, whether or not they reach a block.
                let is_killed = step < 3 || world.rng.random_bool(0.2);
                if !is_killed || world.rng.random_bool(0.3) {
                    world.waiting.push(transaction);
                }
                if is_killed {
                    world.restart(at);
                }
            }
            world.commit();
        }
        assert!(asked_again > 0);
        assert_eq!(ids.map(|id| world.finish(id)), [Ok(()); 3]);
        assert_eq!(world.barred(), [0; 0]);
        world.verify(count);
    });
}

#[test]
fn signatures_are_renewed_in_time_and_spread_out() {
    let records = String::from_iter((0..20).map(|at| format!("n{at} A 192.0.2.1\n")));
    for (count, bad) in GROUPS {
        let mut world = World::new(count, 0, &records);
        world.members[count - 1].is_silent = true;
        let (start, mut renewed) = (world.now, BTreeMap::<u32, usize>::new());
        while world.now < start + 16 * DAY {
            world.now += 6 * HOUR;
            world.settle();
            for signature in transfer(world.machine())
                .iter()
                .filter(|it| it.kind == kind::RRSIG)
            {
                let expiry = u32::from_be_bytes(signature.data[8..12].try_into().unwrap());
                assert!((3 * DAY..=14 * DAY).contains(&(expiry - world.now)));
            }
            let added = world.deltas.drain(..).flat_map(|delta| delta.added);
            let addresses = added.filter(|it| it.kind == kind::RRSIG && it.data[..2] == [0, 1]);
            *renewed.entry((world.now - start) / DAY).or_default() += addresses.count();
        }
        assert!(
            renewed.range(..7).all(|(_, &sets)| sets == 0),
            "{renewed:?}"
        );
        assert!(renewed.values().all(|&sets| sets < 14), "{renewed:?}");
        world.verify(count - bad);
    }
}

#[test]
fn a_session_that_an_outage_has_left_stale_is_signed_with_the_new_date() {
    let mut world = World::new(4, 0, "");
    let id = world.begin("add new A 192.0.2.1");
    world.until(|it| !it.machine().zone.unsigned().is_empty());
    world.now += 15 * DAY;
    assert_eq!(world.finish(id), Ok(()));
    world.settle();
    world.verify(4);
}

#[test]
fn what_was_signed_while_all_clocks_were_ahead_is_signed_again() {
    for lead in [2 * HOUR, 30 * DAY] {
        let mut world = World::new(4, 0, "");
        world.now += lead;
        assert_eq!(world.update("add early A 192.0.2.1"), Ok(()));
        world.settle();
        world.now -= lead;
        for member in &mut world.members {
            member
                .machine
                .execute(world.now + lead, &[Transaction::Clock(world.now).encode()]);
        }
        assert_eq!(world.update("add timely A 192.0.2.1"), Ok(()));
        world.settle();
        world.verify(4);
    }
}

/// A share is derived anew at each start. If this fails after an upgrade, zones would lose their keys.
#[test]
fn the_same_secrets_always_give_the_same_key() {
    let identities = [1, 2, 3, 4].map(|byte| Identity([byte; 32].into()));
    let mut world = World::of(identities.into(), StdRng::seed_from_u64(0), "");
    world.until(|it| it.machine().zone.serial().is_some());
    assert_eq!(
        world.machine().zone.key().unwrap().ds(&owner("@")),
        "corp.example. IN DS 56627 15 2 F17E2C1C0ACC949E52717A5CCB7B8A100C61D543F89E30BC2D8A8993C6755C01"
    );
}

#[test]
fn a_replica_that_cheated_may_sign_again_after_a_day() {
    let mut world = World::new(4, 0, "");
    world.members[3].inverts_shares = true;
    add_names(&mut world, 4);
    assert_eq!(world.barred(), [3]);
    world.members[3].inverts_shares = false;
    world.restart(3);
    world.members[2].is_silent = true;
    world.now += DAY;
    assert_eq!(world.update("add back A 192.0.2.1"), Ok(()));
}

#[test]
fn the_key_is_made_although_members_restart_but_not_without_them_all() {
    let mut world = World::unstarted(4, 0, "");
    world.members[3].is_silent = true;
    (0..20).for_each(|_| world.step());
    assert!(world.machine().key.is_none());
    world.members[3].is_silent = false;
    for step in 0..12 {
        world.restart(step % 4);
        world.step();
    }
    world.until(|it| it.machine().zone.serial().is_some());
    assert_eq!(world.barred(), [0; 0]);
    world.verify(4);
}

#[test]
fn a_member_who_spoils_the_making_of_the_key_is_named() {
    let mut world = World::unstarted(4, 0, "");
    world.members[3].is_silent = true;
    world.until(|it| it.machine().keygen.polynomials.len() == 3);
    // It copies another member's polynomial, whose secret it cannot prove that it knows.
    let copied: Package = world.machine().keygen.polynomials[&MemberId(0)].clone();
    let key = world.members[3].identity.pair(Purpose::Statements);
    let statement = Statement::Polynomial(copied.into());
    let transaction = statement.sign(&world.machine().chain, (MemberId(3), 0), &key);
    world.waiting.push(transaction);
    world.until(|it| it.machine().keygen.receipts.len() == 3);
    assert!(
        world
            .machine()
            .keygen
            .receipts
            .values()
            .all(|it| *it == Some(MemberId(3)))
    );
    assert!(world.machine().key.is_none());
}

/// Threat model: no forgery.
#[test]
fn nobody_can_speak_for_another_member_or_repeat_its_words() {
    let mut world = World::new(4, 0, "");
    world.settle();
    world.restart(1);
    let genuine = world.react(1).unwrap();
    let (chain, sequence) = (world.machine().chain, world.machine().sequences[1]);
    let key = world.members[3].identity.pair(Purpose::Statements);
    let forged = Statement::Receipt(None).sign(&chain, (MemberId(1), sequence), &key);
    let (now, machine) = (world.now, &mut world.members[0].machine);
    assert_eq!(
        machine.execute(now, &[&forged, &genuine]).taken,
        [false, true]
    );
    assert_eq!(machine.execute(now, &[&genuine]).taken, [false]);
}
