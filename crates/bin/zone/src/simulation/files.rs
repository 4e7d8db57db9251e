//! Mistakes in an operator's files, and damage to anything that is parsed.

use std::path::Path;

use pdns_daemon::StateDir;
use pdns_dns::zonefile::Reader;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::world::{HEAD, World, encode, owner};
use crate::files::group::{Group, Member};
use crate::files::{keys, master};
use crate::fuzz;
use crate::member::Identity;
use crate::replica::folder::Folder;

const TSIG: &str =
    "# for certbot\nkey \"certbot\" {\n\talgorithm HMAC-SHA512;\n\tsecret \"ab//cQ==\";\n};\n";

fn group_file() -> String {
    let table = |at: u8| {
        let address = |port| ([192, 0, 2, at], port).into();
        let member = Member {
            address: address(26656),
            rpc: address(26657),
            dns: address(53),
            key: Identity([at; 32].into()).public(),
        };
        member.table()
    };
    let head = "zone = \"corp.example\"\nzone-file = \"z\"\n[[update-key]]\nfile = \"k\"\nnames = [\"a.corp.example\"]\n";
    String::from(head) + &String::from_iter((1..=4).map(table))
}

#[test]
fn a_mistake_in_the_group_file_is_reported_with_its_line() {
    let good = group_file();
    let keys = Vec::from_iter(good.lines().filter(|line| line.starts_with("key")));
    assert!(Group::parse(Path::new("g"), &good).is_ok());
    for (old, new, message) in [
        ("\"corp.example", "\"corp..example", "g, line 1: "),
        (
            "zone-file",
            "zonefile",
            "g, line 2: unknown field `zonefile`",
        ),
        (
            "a.corp.example",
            "a",
            "g, line 5: a. is not in corp.example.",
        ),
        (
            "a.corp.example",
            "*.corp.example",
            "g, line 5: leave out the *",
        ),
        ("[\"a.corp.example\"]", "[]", "g, line 5: list a name"),
        ("2.1:26656", "2.1", "g, line 7: invalid socket address"),
        ("pdns1:", "pdns1:AAAA", "g, line 10: this is not a key"),
        (
            "2.2:53",
            "2.1:53",
            "g, line 11: 192.0.2.1:53 is given twice",
        ),
        ("192.0.2.2:53", "0.0.0.0:53", "g, line 11: give addresses"),
        (keys[1], keys[0], "g, line 15: another member has this key"),
        (
            &good[good.rfind("[[member").unwrap()..],
            "",
            "g: it has 3 [[member]] tables",
        ),
    ] {
        let error = Group::parse(Path::new("g"), &good.replacen(old, new, 1)).err();
        let error = error.expect(message).to_string();
        assert!(error.starts_with(message), "{error}");
    }
}

#[test]
fn a_mistake_in_the_zone_file_is_reported_with_its_line() {
    for (line, message) in [
        ("www A 192.0.2", "IPv4"),
        ("www.other.example. A 192.0.2.1", "is not in the zone"),
        ("ns CNAME www", "both a CNAME and other records"),
        ("@ SOA ns admin 2 1 1 1 1", "only one SOA"),
        ("www SOA ns admin 2 1 1 1 1", "cannot have the type SOA"),
        ("@ NSEC ns A", "the group signs the zone itself"),
        ("www DS 1 15 2 00", "needs NS records"),
    ] {
        let reader = Reader::from_text(&format!("{HEAD}{line}\nlast A 192.0.2.1\n"));
        let error = master::collect(reader, &owner("@"), Path::new("text")).err();
        let error = error.expect(line).to_string();
        assert!(
            error.starts_with("text, line 5: ") && error.contains(message),
            "{error}"
        );
    }
}

#[test]
fn a_mistake_in_a_tsig_key_is_reported_with_its_line_and_without_the_secret() {
    assert_eq!(keys::clauses(&TSIG.repeat(2)).unwrap().len(), 2);
    for (old, new, message) in [
        ("SHA512", "MD5", "line 3: use hmac-sha256"),
        ("cQ==", "c", "line 4: the secret is not base64"),
        ("secret", "", "line 2: write key"),
    ] {
        let error = keys::clauses(&TSIG.replace(old, new))
            .err()
            .unwrap()
            .to_string();
        assert!(
            error.starts_with(message) && !error.contains("ab//"),
            "{error}"
        );
    }
}

#[test]
fn no_damage_to_a_file_or_message_causes_a_panic() {
    let mut world = World::unstarted(4, 0, "");
    let update = encode(
        "need ns; add a NS b.a; add b.a A 192.0.2.1; delete ns; add * MX 1 a",
        1,
    );
    type Target = fn(&[u8]);
    let targets: [(Target, Vec<u8>); 5] = [
        (fuzz::files, group_file().into()),
        (fuzz::files, TSIG.into()),
        (fuzz::message, world.admin.sign(&update, 0..=9).unwrap()),
        (
            fuzz::message,
            b"\0\0\0\0\0\x01\0\0\0\0\0\0\x01a\x04corp\x07example\0\0\x01\0\x01".into(),
        ),
        (fuzz::block, world.react(0).unwrap()[3..].into()),
    ];
    let mut rng = StdRng::seed_from_u64(0);
    for (target, sample) in targets {
        for _ in 0..300 {
            let mut damaged = sample.clone();
            damaged[rng.random_range(..sample.len())] = rng.random();
            target(&damaged);
            target(&damaged[..rng.random_range(..sample.len())]);
        }
    }
}

#[test]
fn the_folder_keeps_the_first_and_the_last_two_snapshots_and_sets_a_damaged_one_aside() {
    let (directory, mut world) = (tempfile::tempdir().unwrap(), World::unstarted(4, 0, ""));
    let folder = Folder::open(StateDir::open(directory.path().into()).unwrap()).unwrap();
    folder.found(world.machine()).unwrap();
    let oldest = [(); 3].map(|()| {
        world.step();
        folder.save(&world.machine().snapshot()).unwrap()
    });
    assert_eq!(
        (oldest, folder.heights().unwrap()),
        ([0, 1, 2], vec![0, 2, 3])
    );
    assert_eq!(folder.latest().unwrap().0.height, 3);

    let mut bytes = folder.0.read("snapshot-3").unwrap().unwrap();
    bytes[40] ^= 1;
    folder.0.write("snapshot-3", &bytes).unwrap();
    assert_eq!(folder.latest().unwrap().0.height, 2);
    assert_eq!(folder.0.read("snapshot-3.damaged-1").unwrap(), Some(bytes));
}
