//! What NSEC (RFC 4035 §5.4) and NSEC3 (RFC 5155 §8) records prove, if their signatures hold.

use data_encoding::BASE32HEX_NOPAD;
use hickory_proto::dnssec::rdata::{DNSSECRData, NSEC, NSEC3};
use hickory_proto::rr::{Name, RData, Record, RecordType};

use crate::labels::{depth, shared_labels, wildcard};

/// Beyond this a zone counts as unsigned (RFC 9276 §3.2), so hashing stays cheap (CVE-2023-50868).
const MAX_ITERATIONS: u16 = 150;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Proof {
    Secure,
    /// The name is a delegation, and securely has no DS.
    UnsignedDelegation,
    /// Opt-out may hide an unsigned delegation here, or the proof is too costly to check.
    Insecure,
}

/// The types at a name that exists.
struct Types(Vec<RecordType>);

impl Types {
    fn has(&self, kind: RecordType) -> bool {
        self.0.contains(&kind)
    }

    fn is_delegation(&self) -> bool {
        self.has(RecordType::NS) && !self.has(RecordType::SOA)
    }

    /// Whether the names below lie outside this zone's word (RFC 6840 §4.1).
    fn hides_descendants(&self) -> bool {
        self.is_delegation() || self.has(RecordType::DNAME)
    }

    fn lacks(&self, name: &Name, kind: RecordType) -> Option<Proof> {
        match kind {
            _ if self.has(kind) || self.has(RecordType::CNAME) => None,
            // Only the parent knows of a DS, and only the child of the rest.
            RecordType::DS if self.has(RecordType::SOA) && !name.is_root() => None,
            RecordType::DS if self.is_delegation() => Some(Proof::UnsignedDelegation),
            _ if self.is_delegation() => None,
            _ => Some(Proof::Secure),
        }
    }
}

pub(crate) struct Proofs<'a> {
    zone: &'a Name,
    plain: Vec<(&'a Name, &'a NSEC)>,
    /// Each with its owner's hash. All share the first one's salt and iterations.
    hashed: Vec<(Vec<u8>, &'a NSEC3)>,
}

impl<'a> Proofs<'a> {
    pub(crate) fn new(zone: &'a Name, records: &'a [Record]) -> Self {
        let mut proofs = Self {
            zone,
            plain: Vec::new(),
            hashed: Vec::new(),
        };
        for record in records {
            match &record.data {
                RData::DNSSEC(DNSSECRData::NSEC(nsec)) => proofs.plain.push((&record.name, nsec)),
                RData::DNSSEC(DNSSECRData::NSEC3(nsec3)) if record.name.base_name() == *zone => {
                    let alike = proofs.hashed.first().is_none_or(|(_, first)| {
                        first.salt() == nsec3.salt() && first.iterations() == nsec3.iterations()
                    });
                    let label = record.name.iter().next().unwrap_or_default();
                    if alike && let Ok(hash) = BASE32HEX_NOPAD.decode(&label.to_ascii_uppercase()) {
                        proofs.hashed.push((hash, nsec3));
                    }
                }
                _ => {}
            }
        }
        proofs
    }

    /// That `name` does not exist, and that no wildcard stands in for it.
    pub(crate) fn no_name(&self, name: &Name) -> Option<Proof> {
        self.unless_costly(|| {
            let (encloser, proof) = self.closest_encloser(name)?;
            self.absent(&wildcard(&encloser)?).map(|_| proof)
        })
    }

    /// Whether `name` exists, if only as the parent of other names.
    pub(crate) fn exists(&self, name: &Name) -> bool {
        !self.is_costly() && self.types(name).is_some()
    }

    /// That `name` has no records of this type.
    pub(crate) fn no_data(&self, name: &Name, kind: RecordType) -> Option<Proof> {
        self.unless_costly(|| {
            if let Some(types) = self.types(name) {
                return types.lacks(name, kind);
            }
            let (encloser, proof) = self.closest_encloser(name)?;
            let wildcard = wildcard(&encloser)?;
            match self.types(&wildcard) {
                Some(types) => types.lacks(&wildcard, kind).map(|_| proof),
                // Opt-out leaves unsigned delegations, and the empty names above them, unlisted.
                None if proof == Proof::Insecure => Some(proof),
                // Some servers prove a name's absence, yet say NOERROR.
                None => self.absent(&wildcard),
            }
        })
    }

    /// That nothing closer than the wildcard below `name`'s last `parent` labels could answer.
    pub(crate) fn expansion(&self, name: &Name, parent: usize) -> Option<Proof> {
        self.unless_costly(|| self.absent(&name.trim_to(parent + 1)))
    }

    fn unless_costly(&self, prove: impl FnOnce() -> Option<Proof>) -> Option<Proof> {
        match self.is_costly() {
            true => Some(Proof::Insecure),
            false => prove(),
        }
    }

    fn is_costly(&self) -> bool {
        (self.hashed.first()).is_some_and(|(_, nsec3)| nsec3.iterations() > MAX_ITERATIONS)
    }

    /// The longest ancestor that exists, if the name below it provably does not.
    fn closest_encloser(&self, name: &Name) -> Option<(Name, Proof)> {
        if self.types(name).is_some() {
            return None;
        }
        let labels = match self.covering(name) {
            Some((owner, nsec)) => {
                shared_labels(name, owner).max(shared_labels(name, nsec.next_domain_name()))
            }
            None => (depth(self.zone)..depth(name))
                .rev()
                .find(|&labels| self.types(&name.trim_to(labels)).is_some())?,
        };
        let encloser = name.trim_to(labels);
        let types = self.types(&encloser);
        if types.is_some_and(|types| types.hides_descendants()) {
            return None;
        }
        Some((encloser, self.absent(&name.trim_to(labels + 1))?))
    }

    /// The types at `name`, if a record shows that it exists.
    fn types(&self, name: &Name) -> Option<Types> {
        if let Some((_, nsec)) = self.plain.iter().find(|(owner, _)| *owner == name) {
            return Some(Types(nsec.type_bit_maps().collect()));
        }
        let covering = self.covering(name);
        if covering.is_some_and(|(_, nsec)| name.zone_of(nsec.next_domain_name())) {
            return Some(Types(Vec::new()));
        }
        let hash = self.hash(name)?;
        let (_, nsec3) = self.hashed.iter().find(|(owner, _)| *owner == hash)?;
        Some(Types(nsec3.type_bit_maps().collect()))
    }

    /// That neither `name` nor anything below it exists.
    fn absent(&self, name: &Name) -> Option<Proof> {
        if let Some((_, nsec)) = self.covering(name) {
            return (!name.zone_of(nsec.next_domain_name())).then_some(Proof::Secure);
        }
        let hash = self.hash(name)?;
        let (_, nsec3) = self.hashed.iter().find(|(owner, nsec3)| {
            between(&owner[..], &hash[..], nsec3.next_hashed_owner_name())
        })?;
        match nsec3.opt_out() {
            true => Some(Proof::Insecure),
            false => Some(Proof::Secure),
        }
    }

    fn covering(&self, name: &Name) -> Option<(&'a Name, &'a NSEC)> {
        self.plain.iter().copied().find(|&(owner, nsec)| {
            let hidden =
                owner.zone_of(name) && Types(nsec.type_bit_maps().collect()).hides_descendants();
            // A chain stays in its zone, and turns back only to the top (RFC 4034 §4.1.1).
            let next = nsec.next_domain_name();
            let is_link = self.zone.zone_of(next) && (owner < next || next.zone_of(name));
            self.zone.zone_of(name) && is_link && !hidden && between(owner, name, next)
        })
    }

    fn hash(&self, name: &Name) -> Option<Vec<u8>> {
        let (_, nsec3) = self.hashed.first()?;
        let algorithm = nsec3.hash_algorithm();
        let digest = algorithm.hash(nsec3.salt(), &name.to_lowercase(), nsec3.iterations());
        Some(digest.ok()?.as_ref().to_vec())
    }
}

/// Strictly between, on a ring: a chain's last record points to its first.
fn between<T: Ord + ?Sized>(owner: &T, value: &T, next: &T) -> bool {
    if owner < next {
        owner < value && value < next
    } else {
        owner < value || value < next
    }
}

#[cfg(test)]
mod tests {
    use RecordType::{A, AAAA, DS};

    use super::*;
    use pdns_dns::text::parse_name;
    use pdns_dns::zonefile::Reader;

    const CHAIN: &str = "$ORIGIN z.
@ NSEC alias SOA NS NSEC
alias NSEC child CNAME NSEC
child NSEC x.empty NS NSEC
x.empty NSEC old A NSEC
old NSEC *.wild DNAME NSEC
*.wild NSEC own.wild A NSEC
own.wild NSEC @ A NSEC";

    fn prove(
        label: &str,
        claim: impl FnOnce(&Proofs<'_>, &Name) -> Option<Proof>,
    ) -> Option<Proof> {
        let records: Vec<_> = Reader::from_text(CHAIN).map(Result::unwrap).collect();
        claim(
            &Proofs::new(&parse_name("z").unwrap(), &records),
            &parse_name(&format!("{label}z")).unwrap(),
        )
    }

    #[test]
    fn only_a_name_that_is_absent_can_be_denied() {
        for absent in ["b.", "a.b.", "y.empty.", "zz."] {
            assert_eq!(
                prove(absent, |proofs, name| proofs.no_name(name)),
                Some(Proof::Secure),
                "{absent}"
            );
        }
        for other in ["alias.", "empty.", "www.child.", "www.old.", "any.wild."] {
            assert_eq!(
                prove(other, |proofs, name| proofs.no_name(name)),
                None,
                "{other}"
            );
        }
    }

    #[test]
    fn a_record_that_leaves_the_zone_or_turns_back_early_denies_nothing() {
        let (zone, name) = (parse_name("z").unwrap(), parse_name("n.z").unwrap());
        for (next, proof) in [
            ("z.", Some(Proof::Secure)),
            ("o.z.", Some(Proof::Secure)),
            ("zz.", None),
            ("a.", None),
            (".", None),
            ("b.z.", None),
        ] {
            let chain = format!("z. NSEC m.z. SOA NS NSEC\nm.z. NSEC {next} A NSEC");
            let records: Vec<_> = Reader::from_text(&chain).map(Result::unwrap).collect();
            assert_eq!(Proofs::new(&zone, &records).no_name(&name), proof, "{next}");
        }
    }

    #[test]
    fn only_a_type_that_is_absent_can_be_denied() {
        for (label, kind, proof) in [
            ("x.empty.", AAAA, Some(Proof::Secure)),
            ("empty.", A, Some(Proof::Secure)),
            ("any.wild.", AAAA, Some(Proof::Secure)),
            ("child.", DS, Some(Proof::UnsignedDelegation)),
            ("x.empty.", DS, Some(Proof::Secure)),
            ("x.empty.", A, None),
            ("any.wild.", A, None),
            ("alias.", A, None),
            ("child.", A, None),
            ("", DS, None),
        ] {
            assert_eq!(
                prove(label, |proofs, name| proofs.no_data(name, kind)),
                proof,
                "{label} {kind}"
            );
        }
    }

    #[test]
    fn a_wildcard_cannot_stand_in_for_a_name_that_exists() {
        assert_eq!(
            prove("a.b.wild.", |proofs, name| proofs.expansion(name, 2)),
            Some(Proof::Secure)
        );
        assert_eq!(
            prove("own.wild.", |proofs, name| proofs.expansion(name, 2)),
            None
        );
        assert_eq!(
            prove("a.own.wild.", |proofs, name| proofs.expansion(name, 2)),
            None
        );
    }
}
