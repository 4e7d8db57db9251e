use pdns_wire::{Error, HotList};
use proptest::collection::btree_map;
use proptest::prelude::*;

use super::*;

/// A name behind a CDN: an alias, some addresses, and denials for AAAA and HTTPS.
fn entry(number: u32, fetched: Timestamp, ttl: u32, addresses: &[u32]) -> Entry {
    let (owner, target) = (
        format!("www.site{number}.com."),
        format!("e{:x}.cdn.net.", number.wrapping_mul(0x9e37_79b9)),
    );
    let chain = [alias(&owner, ttl, &target)];
    let found: Vec<_> = chain
        .iter()
        .cloned()
        .chain(addresses.iter().map(|&value| address(&target, ttl, value)))
        .collect();
    let denied = |kind| response(&owner, kind, &chain, &[soa("cdn.net.", ttl, ttl)]);
    Entry::builder(&name(&owner), fetched)
        .response(&response(&owner, RecordType::A, &found, &[]))
        .response(&denied(RecordType::AAAA))
        .response(&denied(RecordType::HTTPS))
        .server(
            &name(&owner).base_name(),
            std::net::Ipv4Addr::from(number.wrapping_mul(0x85eb_ca6b)).into(),
        )
        .build(&SALT)
        .unwrap()
}

fn list(age: u32, addresses: &[u32]) -> HotList {
    HotList::new(
        NOW.plus(age),
        SALT,
        [entry(1, NOW, 60, addresses), entry(2, NOW, 60, &[9])],
    )
}

#[test]
fn a_list_that_is_forged_rolled_back_or_for_another_base_is_refused() {
    let (old, new, public) = (list(0, &[1]), list(17, &[2]), key().verifying_key());
    assert_eq!(new.version(), NOW.plus(10));
    assert!(!new.is_stale(NOW.plus(310)) && new.is_stale(NOW.plus(311)));
    let forged = new.sign(None, &SigningKey::from_seed(&[0; 32]));
    assert_eq!(
        HotList::verify(&forged, None, &public),
        Err(Error::Signature)
    );
    assert_eq!(
        HotList::verify(&old.sign(None, &key()), Some(&new), &public),
        Err(Error::RolledBack)
    );

    let change = new.sign(Some(&old), &key());
    assert_eq!(
        HotList::verify(&change, None, &public),
        Err(Error::OtherBase)
    );
    assert_eq!(
        HotList::verify(&change, Some(&list(0, &[1, 5])), &public),
        Err(Error::OtherBase)
    );
}

proptest! {
    #![proptest_config(Config { cases: 64, ..seeded() })]

    #[test]
    fn a_change_leads_from_any_list_to_any_other(
        lists in [btree_map(0..12u32, (1..4u32, 0..3u32), 0..12), btree_map(0..12u32, (1..4u32, 0..3u32), 0..12)],
    ) {
        let mut ages = [0, 10].into_iter();
        let [old, new] = lists.map(|names| {
            let entry = |(number, (count, age))| entry(number, NOW.plus(age * 200), 60, &Vec::from_iter(age..age + count));
            HotList::new(NOW.plus(ages.next().unwrap()), SALT, names.into_iter().map(entry))
        });
        for base in [None, Some(&old)] {
            let file = new.sign(base, &key());
            prop_assert_eq!(&HotList::verify(&file, Some(&old), &key().verifying_key()).unwrap(), &new);
        }
    }
}
