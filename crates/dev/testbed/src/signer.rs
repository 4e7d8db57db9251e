//! Signs zones with Ed25519 and NSEC.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result};
use hickory_proto::dnssec::rdata::{DNSKEY, DNSSECRData, DS, NSEC, RRSIG, SigInput};
use hickory_proto::dnssec::{Algorithm, DigestType, PublicKeyBuf, TBS};
use hickory_proto::rr::{DNSClass, Name, RData, Record, RecordType};
use ring::signature::{Ed25519KeyPair, KeyPair};

const DAY: u32 = 86_400;
const TTL: u32 = 300;
const KEY_SIGNING_FLAGS: u16 = 257;
const REVOKE_FLAG: u16 = 0x80;

/// A zone's one key.
#[derive(Clone)]
pub struct Key {
    pair: Arc<Ed25519KeyPair>,
    flags: u16,
}

impl Key {
    /// A new key.
    pub fn generate() -> Self {
        let pair = Ed25519KeyPair::from_seed_unchecked(&rand::random::<[u8; 32]>())
            .expect("any 32 bytes are a seed");
        Self {
            pair: Arc::new(pair),
            flags: KEY_SIGNING_FLAGS,
        }
    }

    /// The same key with its REVOKE flag set (RFC 5011 §2.1).
    #[must_use]
    pub fn revoked(&self) -> Self {
        Self {
            pair: Arc::clone(&self.pair),
            flags: self.flags | REVOKE_FLAG,
        }
    }

    /// Its DNSKEY record.
    pub fn record(&self, zone: &Name) -> Record {
        record(zone, DNSSECRData::DNSKEY(self.dnskey()))
    }

    fn dnskey(&self) -> DNSKEY {
        DNSKEY::with_flags(
            self.flags,
            PublicKeyBuf::new(self.pair.public_key().as_ref().to_vec(), Algorithm::ED25519),
        )
    }

    pub(crate) fn ds(&self, zone: &Name) -> Result<Record> {
        let key = self.dnskey();
        let digest = key.to_digest(zone, DigestType::SHA256)?.as_ref().to_vec();
        let tag = key.calculate_key_tag()?;
        let ds = DS::new(tag, Algorithm::ED25519, DigestType::SHA256, digest);
        Ok(record(zone, DNSSECRData::DS(ds)))
    }

    /// The RRSIG of one record set, valid from yesterday for a year.
    pub fn sign(&self, zone: &Name, set: &[Record]) -> Result<Record> {
        let first = set.first().context("an empty set")?;
        let now = SystemTime::now().duration_since(UNIX_EPOCH)?.as_secs() as u32;
        let input = SigInput {
            type_covered: first.record_type(),
            algorithm: Algorithm::ED25519,
            num_labels: first.name.num_labels(),
            original_ttl: first.ttl,
            sig_expiration: (now + 365 * DAY).into(),
            sig_inception: (now - DAY).into(),
            key_tag: self.dnskey().calculate_key_tag()?,
            signer_name: zone.clone(),
        };
        let signature = self
            .pair
            .sign(TBS::from_input(&first.name, DNSClass::IN, &input, set.iter())?.as_ref());
        let data = DNSSECRData::RRSIG(RRSIG::from_sig(input, signature.as_ref().to_vec()));
        let data = RData::DNSSEC(data);
        Ok(Record::from_rdata(first.name.clone(), first.ttl, data))
    }

    /// Adds the key, the NSEC chain and the signatures to a zone's records.
    pub(crate) fn sign_zone(&self, apex: &Name, records: &mut Vec<Record>) -> Result<()> {
        records.push(self.record(apex));
        let is_cut =
            |record: &&Record| record.record_type() == RecordType::NS && record.name != *apex;
        let cuts = BTreeSet::from_iter(records.iter().filter(is_cut).map(|it| it.name.clone()));
        let mut nodes = BTreeMap::<Name, BTreeMap<RecordType, Vec<Record>>>::new();
        for record in records.iter().filter(|record| {
            !cuts
                .iter()
                .any(|cut| cut.zone_of(&record.name) && *cut != record.name)
        }) {
            let node = nodes.entry(record.name.clone()).or_default();
            let set = node.entry(record.record_type()).or_default();
            set.push(record.clone());
        }
        for ((owner, sets), next) in nodes.iter().zip(nodes.keys().cycle().skip(1)) {
            let always = [RecordType::RRSIG, RecordType::NSEC];
            let types = sets.keys().copied().chain(always);
            let nsec = vec![record(
                owner,
                DNSSECRData::NSEC(NSEC::new(next.clone(), types)),
            )];
            let own = sets
                .iter()
                .filter(|&(&kind, _)| !cuts.contains(owner) || kind == RecordType::DS);
            for set in own.map(|(_, set)| set).chain([&nsec]) {
                records.push(self.sign(apex, set)?);
            }
            records.extend(nsec);
        }
        Ok(())
    }
}

fn record(owner: &Name, data: DNSSECRData) -> Record {
    Record::from_rdata(owner.clone(), TTL, RData::DNSSEC(data))
}
