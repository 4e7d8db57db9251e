//! The zone's first content.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, bail};
use pdns_daemon::text;
use pdns_dns::text::type_to_text;
use pdns_dns::zonefile::Reader;

use crate::zone::{Flaw, MAX_WEIGHT, Node, Owner, Rr, Zone, kind};

const MAX_FILE_BYTES: u64 = 256 << 20;

pub(crate) fn read(path: &Path, apex: &Owner) -> Result<Zone> {
    collect(text::records::<MAX_FILE_BYTES>(path)?, apex, path)
}

/// Where an update would pass over a record in silence, this refuses the file.
pub(crate) fn collect(reader: Reader, apex: &Owner, path: &Path) -> Result<Zone> {
    let mut reader = reader.with_origin(apex.name());
    let (mut nodes, mut weight) = (BTreeMap::<Owner, Node>::new(), 0);
    let mut digests = BTreeMap::new();
    while let Some(record) = reader.next() {
        let rr = Rr::from(&record?);
        if rr.kind == kind::DS {
            let fault = reader.fault("a DS record needs NS records at the same name");
            digests.insert(rr.owner.clone(), fault);
        }
        let node = nodes.entry(rr.owner.clone()).or_default();
        weight -= node.weight();
        add(node, rr, apex).map_err(|problem| reader.fault(problem.to_string()))?;
        weight += node.weight();
        if weight > MAX_WEIGHT {
            bail!(reader.fault("the zone is larger than the limit of about 550,000 sets"));
        }
    }
    if let Some((_, fault)) = digests.into_iter().find(|it| !nodes[&it.0].has(kind::NS)) {
        bail!(fault);
    }
    for (needed, name) in [(kind::SOA, "SOA"), (kind::NS, "NS")] {
        if !nodes.get(apex).is_some_and(|node| node.has(needed)) {
            let path = path.display();
            bail!("{path}: it has no {name} record for {apex}; add one");
        }
    }
    Ok(Zone::new(apex.clone(), nodes))
}

fn add(node: &mut Node, rr: Rr, apex: &Owner) -> Result<()> {
    let (owner, name) = (&rr.owner, type_to_text(rr.kind.into()));
    let is_stray = rr.kind == kind::SOA && owner != apex;
    match rr.check(apex) {
        Ok(()) if !is_stray => {}
        Ok(()) | Err(Flaw::Misplaced) => bail!("{owner} cannot have the type {name}"),
        Err(Flaw::Outside) => bail!("{owner} is not in the zone {apex}"),
        Err(Flaw::Malformed) => bail!("the TTL or the data does not suit the type {name}"),
        Err(Flaw::Reserved) => bail!("remove the {name} records: the group signs the zone itself"),
    }
    if node.clashes_with(rr.kind) {
        bail!("{owner} cannot have both a CNAME and other records");
    }
    let set = node.0.entry(rr.kind).or_default();
    // RFC 2181 §5.2.
    if set.data.is_empty() || rr.ttl < set.ttl {
        set.ttl = rr.ttl;
    }
    set.insert(rr.data);
    if set.data.len() > 1 && matches!(rr.kind, kind::SOA | kind::CNAME | kind::DNAME) {
        bail!("{owner} can have only one {name} record");
    }
    if set.is_too_large() {
        bail!("the {name} records of {owner} are larger than the limit of 32 KiB");
    }
    Ok(())
}
