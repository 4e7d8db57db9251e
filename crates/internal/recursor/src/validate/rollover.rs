//! Following a trust anchor's rollovers (RFC 5011).
//!
//! The state file has a version line, then a line for each key that differs from the configured
//! anchors: its state, when it was first seen, the zone, and the DNSKEY's data in base64.

use std::sync::Arc;

use data_encoding::BASE64;
use hickory_proto::dnssec::rdata::{DNSKEY, DNSSECRData};
use hickory_proto::rr::{Name, RData, Record, RecordType};
use hickory_proto::serialize::binary::BinEncodable;
use pdns_dns::message::record_data;
use pdns_dns::text::{name_to_text, parse_name};
use pdns_dns::{AnchorLog, TrustAnchors};

use super::anchors::vouch_for;
use super::signature::{Checker, Key, ZoneKeys};

const HEADER: &str = "pdns trust anchors 1";
/// How long a new key must be seen before it is trusted (RFC 5011 §2.4.1).
const HOLD_DOWN_SECONDS: u64 = 30 * 86_400;
const REVOKE_FLAG: u16 = 0x80;
/// Decades of rollovers. It bounds the file against a zone that makes keys without end.
const MAX_TRACKED: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Pending,
    Valid,
    Revoked,
}

const STATE_NAMES: [(State, &str); 3] = [
    (State::Pending, "pending"),
    (State::Valid, "valid"),
    (State::Revoked, "revoked"),
];

#[derive(Clone, PartialEq)]
struct Tracked {
    state: State,
    since: u64,
    zone: Name,
    key: DNSKEY,
}

impl Tracked {
    fn is(&self, zone: &Name, key: &Key) -> bool {
        self.zone == *zone && self.key.public_key() == key.dnskey.public_key()
    }

    fn has_waited(&self, now: u64) -> bool {
        self.state == State::Pending && now.saturating_sub(self.since) >= HOLD_DOWN_SECONDS
    }

    fn to_line(&self) -> Option<String> {
        let (_, state) = STATE_NAMES.iter().find(|(state, _)| *state == self.state)?;
        let (zone, key) = (name_to_text(&self.zone), self.key.to_bytes().ok()?);
        let (since, key) = (self.since, BASE64.encode(&key));
        Some(format!("{state} {since} {zone} {key}\n"))
    }

    fn from_line(line: &str) -> Option<Self> {
        let [state, since, zone, key] = line.split_whitespace().collect::<Vec<_>>()[..] else {
            return None;
        };
        let data = record_data(RecordType::DNSKEY, &BASE64.decode(key.as_bytes()).ok()?);
        let RData::DNSSEC(DNSSECRData::DNSKEY(key)) = data else {
            return None;
        };
        let &(state, _) = STATE_NAMES.iter().find(|(_, name)| *name == state)?;
        Some(Self {
            state,
            since: since.parse().ok()?,
            zone: parse_name(zone).ok()?,
            key,
        })
    }
}

pub(super) struct Rollover {
    pub(super) configured: TrustAnchors,
    tracked: Vec<Tracked>,
    log: Option<Arc<dyn AnchorLog>>,
}

impl Rollover {
    pub(super) fn load(configured: TrustAnchors, log: Option<Arc<dyn AnchorLog>>) -> Self {
        let tracked = log.as_ref().and_then(|log| {
            parse(&log.read()?).or_else(|| {
                log.set_aside();
                None
            })
        });
        Self {
            configured,
            tracked: tracked.unwrap_or_default(),
            log,
        }
    }

    fn position(&self, zone: &Name, key: &Key) -> Option<usize> {
        self.tracked.iter().position(|it| it.is(zone, key))
    }

    pub(super) fn trusts(&self, zone: &Name, key: &Key) -> bool {
        match self.position(zone, key).map(|at| self.tracked[at].state) {
            Some(State::Valid) => true,
            Some(State::Revoked) => false,
            _ => vouch_for(&self.configured, zone, key),
        }
    }

    /// Ends the trust in each key that has signed its own revocation (RFC 5011 §2.1).
    pub(super) fn note_revocations(
        &mut self,
        zone: &Name,
        records: &[Record],
        checker: Checker<'_>,
    ) {
        for revoked in Key::all(records).filter(|key| key.dnskey.revoke()) {
            let flags = revoked.dnskey.flags() & !REVOKE_FLAG;
            let original = DNSKEY::with_flags(flags, revoked.dnskey.public_key().clone());
            if let Some(key) = Key::new(original).filter(|key| self.trusts(zone, key))
                && let Ok(_) = checker.verify(records, &records[0], zone, &[revoked])
            {
                self.tracked.retain(|tracked| !tracked.is(zone, &key));
                self.tracked.push(Tracked {
                    state: State::Revoked,
                    since: checker.now.unwrap_or(0),
                    zone: zone.clone(),
                    key: key.dnskey,
                });
                self.save();
            }
        }
    }

    /// Takes note of a key set that a trusted key has signed.
    pub(super) fn note_keys(&mut self, ZoneKeys { zone, keys }: &ZoneKeys, now: u64) {
        let before = self.tracked.clone();
        self.tracked.retain(|tracked| {
            tracked.zone != *zone
                || tracked.state != State::Pending
                || keys.iter().any(|key| tracked.is(zone, key))
        });
        for key in keys.iter().filter(|key| {
            key.dnskey.secure_entry_point() && !vouch_for(&self.configured, zone, key)
        }) {
            let has_room = self.tracked.len() < MAX_TRACKED;
            match self.position(zone, key).map(|at| &mut self.tracked[at]) {
                Some(tracked) if tracked.has_waited(now) => tracked.state = State::Valid,
                None if has_room => self.tracked.push(Tracked {
                    state: State::Pending,
                    since: now,
                    zone: zone.clone(),
                    key: key.dnskey.clone(),
                }),
                _ => {}
            }
        }
        if self.tracked != before {
            self.save();
        }
    }

    fn save(&self) {
        if let Some(log) = &self.log {
            let lines = String::from_iter(self.tracked.iter().filter_map(Tracked::to_line));
            log.write(&format!("{HEADER}\n{lines}"));
        }
    }
}

fn parse(text: &str) -> Option<Vec<Tracked>> {
    let mut lines = text.lines();
    lines.next().filter(|&first| first == HEADER)?;
    lines.map(Tracked::from_line).collect()
}
