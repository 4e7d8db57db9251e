//! What an update does to a zone (RFC 2136 §3.2 and §3.4).

use std::collections::BTreeMap;

use hickory_proto::op::Message;
use hickory_proto::rr::{DNSClass, Record};

use super::refusal::{Refusal, Verdict};
use crate::zone::node::{is_later, serial};
use crate::zone::{MAX_WEIGHT, Node, Owner, Rr, RrSet, SetId, Zone, kind};

/// Makes all of an update's changes in the draft, or none.
pub(crate) fn apply(update: &Message, zone: &mut Zone) -> Verdict {
    check_prerequisites(&update.answers, zone)?;
    let mut changed = BTreeMap::<Owner, Node>::new();
    for record in &update.authorities {
        let rr = Rr::from(record);
        prescan(record.dns_class, &rr, &zone.apex)?;
        let is_apex = rr.owner == zone.apex;
        let node = changed
            .entry(rr.owner.clone())
            .or_insert_with_key(|owner| zone.draft(owner).cloned().unwrap_or_default());
        match record.dns_class {
            DNSClass::IN => add(node, rr),
            DNSClass::ANY => delete_sets(node, rr.kind, is_apex),
            _ => delete_record(node, &rr, is_apex),
        }
    }

    let mut weight = zone.weight();
    for (owner, node) in &mut changed {
        if !node.has(kind::NS) {
            // RFC 4035 §2.4: it belongs to a delegation, and goes with it.
            node.0.remove(&kind::DS);
        }
        if node.0.values().any(RrSet::is_too_large) {
            return Err(Refusal::TooLarge);
        }
        weight = weight + node.weight() - zone.draft(owner).map_or(0, Node::weight);
    }
    if weight > MAX_WEIGHT.max(zone.weight()) {
        return Err(Refusal::TooLarge);
    }
    for (owner, node) in changed {
        zone.put(owner, node);
    }
    Ok(())
}

fn check_prerequisites(records: &[Record], zone: &Zone) -> Verdict {
    let mut required = BTreeMap::<SetId, RrSet>::new();
    for record in records {
        let rr = Rr::from(record);
        if rr.ttl != 0 {
            return Err(Refusal::Malformed);
        }
        if !rr.owner.is_within(&zone.apex) {
            return Err(Refusal::Outside);
        }
        let node = zone.draft(&rr.owner);
        let exists = node.is_some_and(|node| rr.kind == kind::ANY || node.has(rr.kind));
        match (record.dns_class, rr.kind, exists) {
            (DNSClass::IN, it, _) if !kind::is_meta(it) => {
                required.entry((rr.owner, it)).or_default().insert(rr.data);
            }
            _ if !rr.data.is_empty() => return Err(Refusal::Malformed),
            (DNSClass::ANY, kind::ANY, false) => return Err(Refusal::NameAbsent),
            (DNSClass::ANY, _, false) => return Err(Refusal::SetDiffers),
            (DNSClass::NONE, kind::ANY, true) => return Err(Refusal::NameInUse),
            (DNSClass::NONE, _, true) => return Err(Refusal::SetExists),
            (DNSClass::ANY | DNSClass::NONE, ..) => {}
            _ => return Err(Refusal::Malformed),
        }
    }
    for ((owner, kind), required) in required {
        let present = zone.draft(&owner).and_then(|node| node.0.get(&kind));
        if present.is_none_or(|set| set.data != required.data) {
            return Err(Refusal::SetDiffers);
        }
    }
    Ok(())
}

fn prescan(class: DNSClass, rr: &Rr, apex: &Owner) -> Verdict {
    match class {
        DNSClass::IN => Ok(rr.check(apex)?),
        _ if rr.ttl != 0 => Err(Refusal::Malformed),
        _ if kind::is_reserved(rr.kind) => Err(Refusal::Reserved),
        DNSClass::ANY if !rr.data.is_empty() => Err(Refusal::Malformed),
        DNSClass::ANY if rr.kind == kind::ANY => Ok(()),
        DNSClass::ANY | DNSClass::NONE if !kind::is_meta(rr.kind) => Ok(()),
        _ => Err(Refusal::Malformed),
    }
}

/// What may not be added is passed over in silence, as §3.4.2.2 asks.
fn add(node: &mut Node, rr: Rr) {
    let is_later_soa = |old: &RrSet| is_later(serial(&rr.data), serial(&old.data[0]));
    match rr.kind {
        it if node.clashes_with(it) => {}
        kind::SOA if !node.0.get(&kind::SOA).is_some_and(is_later_soa) => {}
        kind::SOA | kind::CNAME | kind::DNAME => {
            node.0.insert(rr.kind, RrSet::single(rr.ttl, rr.data));
        }
        _ => {
            let set = node.0.entry(rr.kind).or_default();
            // RFC 2181 §5.2: a set has one TTL.
            set.ttl = rr.ttl;
            set.insert(rr.data);
        }
    }
}

fn delete_sets(node: &mut Node, wanted: u16, is_apex: bool) {
    node.0.retain(|&it, _| {
        let is_protected = kind::is_reserved(it) || is_apex && matches!(it, kind::SOA | kind::NS);
        is_protected || !(wanted == it || wanted == kind::ANY)
    });
}

fn delete_record(node: &mut Node, rr: &Rr, is_apex: bool) {
    match node.0.get_mut(&rr.kind) {
        Some(set) if set.data == [rr.data.as_slice()] => delete_sets(node, rr.kind, is_apex),
        Some(set) => set.data.retain(|data| *data != rr.data),
        None => {}
    }
}
