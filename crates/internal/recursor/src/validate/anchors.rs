//! What the configured trust anchors vouch for.

use hickory_proto::dnssec::rdata::DNSSECRData;
use hickory_proto::rr::{Name, RData, Record};
use pdns_dns::TrustAnchors;

use super::signature::{Key, is_supported};

/// The zones that have an anchor which we can use. Any other is as if it had none.
pub(super) fn zones(anchors: &TrustAnchors) -> Vec<Name> {
    let is_usable = |record: &&Record| match &record.data {
        RData::DNSSEC(DNSSECRData::DS(ds)) => is_supported(ds),
        RData::DNSSEC(DNSSECRData::DNSKEY(key)) => {
            Key::new(key.clone()).is_some_and(|key| key.is_usable())
        }
        _ => false,
    };
    let (usable, others): (Vec<_>, Vec<_>) = anchors.0.iter().partition(is_usable);
    let mut zones = Vec::from_iter(usable.iter().map(|record| record.name.to_lowercase()));
    for Record { name, .. } in others.iter().filter(|it| !zones.contains(&it.name)) {
        tracing::warn!(
            "the trust anchor for {name} is ignored: its algorithm, digest or key size is not supported"
        );
    }
    zones.sort();
    zones.dedup();
    zones
}

pub(super) fn vouch_for(anchors: &TrustAnchors, zone: &Name, key: &Key) -> bool {
    of_zone(anchors, zone).any(|anchor| names(anchor, key))
}

/// Whether each of the zone's anchors is for one of `keys`.
pub(super) fn all_name(anchors: &TrustAnchors, zone: &Name, keys: &[Key]) -> bool {
    of_zone(anchors, zone).all(|anchor| keys.iter().any(|key| names(anchor, key)))
}

fn of_zone<'a>(anchors: &'a TrustAnchors, zone: &'a Name) -> impl Iterator<Item = &'a Record> {
    anchors.0.iter().filter(move |record| record.name == *zone)
}

fn names(anchor: &Record, key: &Key) -> bool {
    match &anchor.data {
        RData::DNSSEC(DNSSECRData::DS(ds)) => key.matches(&anchor.name, ds),
        RData::DNSSEC(DNSSECRData::DNSKEY(anchor)) => {
            anchor.public_key() == key.dnskey.public_key()
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use hickory_proto::dnssec::rdata::DNSKEY;

    use super::*;

    #[test]
    fn the_built_in_digests_are_those_of_both_root_keys() {
        let published = hickory_proto::dnssec::TrustAnchors::default();
        assert_eq!(published.len(), 2);
        for key in (0..2).filter_map(|index| published.get(index)) {
            let key = Key::new(DNSKEY::with_flags(257, key.clone())).unwrap();
            assert!(vouch_for(&TrustAnchors::default(), &Name::root(), &key));
        }
    }
}
