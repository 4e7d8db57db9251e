//! Validation (RFC 4035 §5): the chain of trust from an anchor down, and a hop against it.

mod anchors;
mod rollover;
mod signature;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::SystemTime;

use hickory_proto::dnssec::DigestType;
use hickory_proto::dnssec::rdata::{DNSSECRData, DS};
use hickory_proto::rr::{Name, RData, Record, RecordType};
use parking_lot::Mutex;
use pdns_dns::domain_of;
use pdns_https::Floor;

use self::rollover::Rollover;
use self::signature::{Checker, Key, ZoneKeys, is_supported};
use crate::cache::{Began, Cache};
use crate::hop::{self, Hop, Outcome, Security};
use crate::labels::depth;
use crate::proof::{Proof, Proofs};
use crate::upstream::Upstream;
use crate::work::Work;
use crate::{Builder, Reason};

/// How long a broken chain is remembered, so that it is not fetched for every name beneath it.
const BOGUS_TTL: u32 = 5;
/// 2026-01-01. A clock that is earlier has not been set, and setting it takes a lookup.
const EARLIEST_TRUE_TIME: u64 = 1_767_225_600;

/// The keys that sign a name's records, or `None` below a delegation that is provably unsigned.
type Trust = Option<Arc<ZoneKeys>>;

pub(crate) struct Validator {
    upstream: Arc<Upstream>,
    anchors: Mutex<Rollover>,
    pub(crate) anchored: Vec<Name>,
    exempt: Vec<Name>,
    trust: Cache<Name, Result<Trust, Reason>>,
    clock: fn() -> SystemTime,
    floor: Option<Floor>,
    proven_time: AtomicU64,
}

impl Validator {
    pub(crate) fn new(settings: Builder, upstream: Arc<Upstream>) -> Self {
        Self {
            upstream,
            anchored: anchors::zones(&settings.roots.anchors),
            anchors: Mutex::new(Rollover::load(settings.roots.anchors, settings.anchor_log)),
            exempt: settings.roots.insecure,
            trust: Cache::new(settings.cache_bytes / 8),
            clock: settings.clock,
            floor: settings.floor,
            proven_time: AtomicU64::new(0),
        }
    }

    pub(crate) fn forget(&self, is_gone: &dyn Fn(&Name) -> bool) {
        self.trust.forget(|name, _| is_gone(name));
    }

    fn closest_anchor(&self, name: &Name) -> Option<&Name> {
        let above = self.anchored.iter().filter(|zone| zone.zone_of(name));
        above.max_by_key(|zone| depth(zone))
    }

    fn checker<'a>(&'a self, work: &Work<'a>) -> Checker<'a> {
        let floor = self.floor.as_ref().filter(|floor| floor.is_ahead());
        let now = floor.map_or_else(self.clock, Floor::get);
        let now = now.duration_since(SystemTime::UNIX_EPOCH);
        let now = now.map_or(0, |it| it.as_secs());
        Checker {
            now: (now >= EARLIEST_TRUE_TIME).then_some(now),
            is_floor: floor.is_some(),
            proven_time: &self.proven_time,
            budget: work.budget,
        }
    }

    /// The links of the chain of trust down to the domain of `name` that are not known yet.
    pub(crate) fn missing_links(&self, name: &Name) -> Vec<(Name, RecordType)> {
        let is_exempt = self.exempt.iter().any(|it| it.zone_of(name));
        let Some(anchor) = self.closest_anchor(name).filter(|_| !is_exempt) else {
            return Vec::new();
        };
        let mut links = Vec::new();
        for labels in (depth(anchor)..=depth(&domain_of(name))).rev() {
            let zone = name.trim_to(labels);
            match self.trust.get(&zone) {
                Some(Ok(Some(_))) => break,
                Some(_) => return Vec::new(),
                None => links.extend((zone != *anchor).then(|| (zone.clone(), RecordType::DS))),
            }
            links.push((zone, RecordType::DNSKEY));
        }
        links
    }

    /// Whether a hop is secure, provably insecure, or neither.
    pub(crate) async fn check(&self, hop: &Hop, work: &Work<'_>) -> Result<Security, Reason> {
        if let Some(&security) = hop.security.get() {
            return Ok(security);
        }
        let security = match self.check_afresh(hop, work).await? {
            // Signatures of unknown age keep forgers out, but do not earn the AD flag.
            Security::Secure { .. } if self.checker(work).is_clock_behind() => Security::Insecure,
            security => security,
        };
        Ok(*hop.security.get_or_init(|| security))
    }

    async fn check_afresh(&self, hop: &Hop, work: &Work<'_>) -> Result<Security, Reason> {
        let first = hop.answers.first();
        let owner = first.map_or(&hop.name, |it| &it.name).to_lowercase();
        let at_parent = hop.kind == RecordType::DS && !matches!(hop.outcome, Outcome::Alias(_));
        let owner = if at_parent { owner.base_name() } else { owner };
        // RRSIGs are not signed themselves.
        let exempt =
            hop.kind == RecordType::RRSIG || self.exempt.iter().any(|it| it.zone_of(&hop.name));
        let Some(anchor) = self.closest_anchor(&owner).filter(|_| !exempt) else {
            return Ok(Security::Insecure);
        };
        let signers = hop.records().filter_map(hop::signer);
        let signers = signers.filter(|signer| signer.zone_of(&owner));
        let signer = signers.max_by_key(|signer| depth(signer));
        if let Some(parent) = signer.filter(|signer| !anchor.zone_of(signer))
            && let Some(security) = self.denied_from_above(hop, parent, work).await
        {
            return Ok(security);
        }
        let signer = signer.filter(|signer| anchor.zone_of(signer));
        let mut reason = Reason::SignatureMissing;
        if let Some(signer) = signer {
            let Some(keys) = self.trust(&signer.to_lowercase(), work).await? else {
                return Ok(Security::Insecure);
            };
            match verify(hop, &keys, self.checker(work)) {
                Ok((Proof::Insecure, _)) => return Ok(Security::Insecure),
                Ok((_, ttl)) => return Ok(Security::Secure { ttl }),
                Err(failure) => reason = failure,
            }
        }
        // No good signature, which is in order if an unsigned zone begins above the name.
        match self.trust(&owner, work).await {
            Ok(None) => Ok(Security::Insecure),
            // The server that left out the signatures may not know of a DS either: try another.
            Err(Reason::Unreachable) if self.is_from_signed_zone(hop) => Err(reason),
            Err(failure) if signer.is_none() => Err(failure),
            _ => Err(reason),
        }
    }

    fn is_from_signed_zone(&self, hop: &Hop) -> bool {
        let trust = hop.source.as_ref().and_then(|it| self.trust.get(&it.zone));
        matches!(trust, Some(Ok(Some(_))))
    }

    /// An anchor's zone may be gone, if a zone above proves it. Opt-out proves nothing here: an
    /// anchor is often for just such an unlisted delegation.
    async fn denied_from_above(&self, hop: &Hop, zone: &Name, work: &Work<'_>) -> Option<Security> {
        if hop.outcome != Outcome::NoName {
            return None;
        }
        let keys = self.trust(&zone.to_lowercase(), work).await.ok()??;
        match verify(hop, &keys, self.checker(work)) {
            Ok((Proof::Secure, ttl)) => Some(Security::Secure { ttl }),
            _ => None,
        }
    }

    /// Follows the chain of trust down to `name`. Each zone is asked only about its own children.
    pub(crate) async fn trust(&self, name: &Name, work: &Work<'_>) -> Result<Trust, Reason> {
        let Some(anchor) = self.closest_anchor(name) else {
            return Ok(None);
        };
        let began = Began::now();
        let mut depths = (depth(anchor)..=depth(name)).rev();
        let known =
            depths.find_map(|labels| Some((labels, self.trust.get(&name.trim_to(labels))?)));
        let (start, mut parent) = match known {
            Some((_, Ok(None))) => return Ok(None),
            Some((labels, trust)) => (labels + 1, trust?),
            None => (depth(anchor), None),
        };
        for labels in start..=depth(name) {
            let name = name.trim_to(labels);
            let step = match &parent {
                None => self.anchor_keys(&name, work).await,
                Some(parent) => self.child_keys(parent, &name, work).await,
            };
            let learn = |trust, ttl, bytes| self.trust.learn(began, name, trust, ttl, bytes);
            match &step {
                Ok((trust, ttl)) => {
                    let bytes = trust.as_ref().map_or(0, |keys| keys.heap_bytes());
                    learn(Ok(trust.clone()), *ttl, bytes);
                }
                Err(reason) if reason.is_bogus() => learn(Err(*reason), BOGUS_TTL, 0),
                Err(_) => {}
            }
            parent = step?.0;
            if parent.is_none() {
                break;
            }
        }
        Ok(parent)
    }

    async fn anchor_keys(&self, zone: &Name, work: &Work<'_>) -> Result<(Trust, u32), Reason> {
        let checker = self.checker(work);
        self.verified(zone, RecordType::DNSKEY, work, |hop| {
            let mut anchors = self.anchors.lock();
            if anchors::all_name(&anchors.configured, zone, &unusable_keys(hop)) {
                return Ok((None, hop.remaining()));
            }
            anchors.note_revocations(zone, &hop.answers, checker);
            let (keys, ttl) = zone_keys(hop, checker, |key| anchors.trusts(zone, key))?;
            if let Some(now) = checker.now.filter(|_| !checker.is_clock_behind()) {
                anchors.note_keys(&keys, now);
            }
            Ok((Some(keys), ttl))
        })
        .await
    }

    async fn child_keys(
        &self,
        parent: &Arc<ZoneKeys>,
        name: &Name,
        work: &Work<'_>,
    ) -> Result<(Trust, u32), Reason> {
        let checker = self.checker(work);
        let read_digests = |hop: &Hop| {
            let (proof, ttl) = verify(hop, parent, checker)?;
            let digests = (hop.outcome == Outcome::Records).then(|| usable_digests(hop));
            Ok((proof, digests, ttl.min(hop.remaining())))
        };
        let link = self.verified(name, RecordType::DS, work, read_digests);
        let (digests, ttl) = match link.await? {
            (Proof::Secure, None, ttl) => return Ok((Some(Arc::clone(parent)), ttl)),
            (Proof::Secure, Some(digests), ttl) if !digests.is_empty() => (digests, ttl),
            // Unknown algorithms make a zone unsigned (RFC 4035 §5.2).
            (.., ttl) => return Ok((None, ttl)),
        };
        let vouched = |key: &Key| digests.iter().any(|digest| key.matches(name, digest));
        let read_keys = |hop: &Hop| {
            let unusable = unusable_keys(hop);
            let is_void = |ds| unusable.iter().any(|key| key.matches(name, ds));
            if digests.iter().all(is_void) {
                return Ok((None, hop.remaining()));
            }
            zone_keys(hop, checker, vouched).map(|(keys, ttl)| (Some(keys), ttl))
        };
        let link = self.verified(name, RecordType::DNSKEY, work, read_keys);
        link.await.map(|(keys, key_ttl)| (keys, ttl.min(key_ttl)))
    }

    /// Fetches a link of the chain, from other servers too, until `verify` accepts it.
    async fn verified<T>(
        &self,
        name: &Name,
        kind: RecordType,
        work: &Work<'_>,
        verify: impl Fn(&Hop) -> Result<T, Reason>,
    ) -> Result<T, Reason> {
        if let Some(Ok(verified)) = self.upstream.overheard(name, kind).map(|hop| verify(&hop)) {
            return Ok(verified);
        }
        let mut work = work.clone();
        let mut hop = self.upstream.fetch(name, kind, &work).await?;
        loop {
            let reason = match verify(&hop) {
                Ok(verified) => return Ok(verified),
                Err(reason) => reason,
            };
            let other = self.upstream.second_opinion(&hop, reason, &mut work);
            hop = other.await.ok_or(reason)?;
        }
    }
}

/// Checks a hop's signatures and proofs against its zone's keys.
fn verify(hop: &Hop, keys: &ZoneKeys, checker: Checker<'_>) -> Result<(Proof, u32), Reason> {
    let mut signatures = hop.records().filter_map(hop::signature);
    match prove(hop, keys, checker) {
        Err(Reason::BadSignature) if signatures.any(|it| keys.cannot_check(it)) => {
            Ok((Proof::Insecure, hop.remaining()))
        }
        verdict => verdict,
    }
}

fn prove(hop: &Hop, keys: &ZoneKeys, checker: Checker<'_>) -> Result<(Proof, u32), Reason> {
    let mut ttl = hop::MAX_TTL;
    let is_data = |record: &&Record| hop::signature(record).is_none();
    for record in hop.authorities.iter().filter(is_data) {
        let verified = checker.verify(&hop.authorities, record, &keys.zone, &keys.keys)?;
        // A proof that a wildcard made could be replayed at any name (RFC 4035 §5.4).
        if verified.wildcard_parent.is_some() {
            return Err(Reason::ProofMissing);
        }
        ttl = ttl.min(verified.ttl);
    }
    let proofs = Proofs::new(&keys.zone, &hop.authorities);
    let proof = match hop.answers.first() {
        Some(record) => {
            let verified = checker.verify(&hop.answers, record, &keys.zone, &keys.keys)?;
            ttl = ttl.min(verified.ttl);
            match verified.wildcard_parent {
                None => Some(Proof::Secure),
                // Its owner would be whichever ancestor the sender chose (RFC 6672 §3.3).
                Some(_) if record.record_type() == RecordType::DNAME => None,
                Some(parent) => proofs.expansion(&record.name, parent),
            }
        }
        None if hop.authorities.is_empty() => return Err(Reason::SignatureMissing),
        None if hop.outcome == Outcome::NoName => proofs.no_name(&hop.name),
        None => proofs.no_data(&hop.name, hop.kind),
    };
    Ok((proof.ok_or(Reason::ProofMissing)?, ttl))
}

/// A zone's keys, if one that is `vouched` for has signed them all.
fn zone_keys(
    hop: &Hop,
    checker: Checker<'_>,
    vouched: impl Fn(&Key) -> bool,
) -> Result<(Arc<ZoneKeys>, u32), Reason> {
    let keys = ZoneKeys::new(&hop.name, &hop.answers);
    let entry_points = Vec::from_iter(keys.keys.iter().filter(|key| vouched(key)).cloned());
    let has_keys = hop.outcome == Outcome::Records && !entry_points.is_empty();
    let first = hop.answers.first().filter(|_| has_keys);
    let first = first.ok_or(Reason::KeyMissing)?;
    let verified = checker.verify(&hop.answers, first, &hop.name, &entry_points)?;
    Ok((Arc::new(keys), verified.ttl.min(hop.remaining())))
}

/// A zone is unsigned if every DS or anchor is for one of these. If only some were enough, a forger
/// would leave out the other keys.
fn unusable_keys(hop: &Hop) -> Vec<Key> {
    Vec::from_iter(Key::all(&hop.answers).filter(|key| !key.is_usable()))
}

fn usable_digests(hop: &Hop) -> Vec<DS> {
    /// Each costs a hash of each key.
    const MAX_DIGESTS: usize = 16;
    let digests = hop.answers.iter().filter_map(|record| match &record.data {
        RData::DNSSEC(DNSSECRData::DS(ds)) if is_supported(ds) => Some(ds.clone()),
        _ => None,
    });
    let mut digests = Vec::from_iter(digests.take(MAX_DIGESTS));
    // RFC 4509 §3: SHA-1 counts only where there is nothing better.
    let is_better = |ds: &DS| ds.digest_type() != DigestType::SHA1;
    if digests.iter().any(is_better) {
        digests.retain(is_better);
    }
    digests
}
