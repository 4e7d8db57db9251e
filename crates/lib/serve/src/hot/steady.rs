//! Makes entries whose bytes stay the same for as long as their answers do.
//!
//! An entry in a slot has an expiry, which every renewal moves. One in the hot list is lasting
//! instead: each new version of the list vouches for it afresh.

use hickory_proto::dnssec::rdata::DNSSECRData;
use hickory_proto::op::{Message, OpCode, Query};
use hickory_proto::rr::{Name, RData, Record, RecordType};
use pdns_wire::{Entry, HotList, Salt, Timestamp};

/// Seconds for which a renewal may be late. Without them a busy minute would take every name out
/// of the list and put it back.
const GRACE: u32 = 30;
/// Signatures must outlast the oldest list that a client uses, and the TTL that it hands out.
const SIGNATURE_MARGIN: u32 = 2 * HotList::MAX_AGE;
/// A lasting entry's TTL is a tenth of the name's own, within these bounds. A client uses it until
/// the list is ten TTLs old.
const TTLS: (u32, u32) = (6, HotList::MAX_AGE / 10);

/// What the hot list says of one name.
pub(super) struct Steady {
    pub(super) entry: Entry,
    /// The cache's entry that `entry` was last compared with.
    source: Entry,
    /// When it must be looked at again, even if the source is the same.
    review: Timestamp,
}

impl Steady {
    pub(super) fn follows(&self, source: &Entry, now: Timestamp) -> bool {
        self.source == *source && now < self.review
    }

    /// The form of `source` to publish: `earlier`, if that says the same.
    pub(super) fn new(
        name: &Name,
        source: Entry,
        earlier: Option<&Entry>,
        salt: &Salt,
        now: Timestamp,
    ) -> Option<Self> {
        let lately = Timestamp::from_secs(now.as_secs().saturating_sub(GRACE));
        let fresh = answers(name, &source, lately);
        // Some servers deny a name by saying that it has no records, and do so for every label.
        let mut records = fresh.iter().flat_map(|answer| &answer.answers);
        if name.is_wildcard() && !records.any(|record| record.record_type().is_ip_addr()) {
            return None;
        }
        let life = fresh.iter().flat_map(Message::all_sections);
        let life = life.map(|record| record.ttl).min().unwrap_or(GRACE);

        let kept = earlier.filter(|earlier| earlier.expires() == Timestamp::NEVER);
        let kept = kept.map(|earlier| (earlier, answers(name, earlier, now)));
        let (entry, signed_until) = match kept {
            _ if source.expires() == Timestamp::NEVER => (source.clone(), Timestamp::NEVER),
            Some((entry, said)) if agree(&said, &fresh) && now < signed_until(&said) => {
                (entry.clone(), signed_until(&said))
            }
            _ if now < signed_until(&fresh) => {
                let (until, ttl) = (signed_until(&fresh), (life / 10).clamp(TTLS.0, TTLS.1));
                (lasting(name, fresh, ttl, salt, now)?, until)
            }
            _ => (source.clone(), Timestamp::NEVER),
        };
        Some(Self {
            entry,
            source,
            review: signed_until.min(lately.plus(life)),
        })
    }
}

/// An entry that expired in 1970. It answers nothing, and keeps a pattern from answering for `name`.
pub(super) fn exception(name: &Name, salt: &Salt) -> Entry {
    let mut nothing = Message::response(0, OpCode::Query);
    nothing.add_query(Query::query(name.clone(), RecordType::A));
    let entry = Entry::builder(name, Timestamp::default()).response(&nothing);
    entry.build(salt).expect("an empty answer fits")
}

fn answers(name: &Name, entry: &Entry, time: Timestamp) -> Vec<Message> {
    let mut kinds = entry.types();
    if kinds.is_empty() {
        // The one answer of a name that does not exist.
        kinds.push(RecordType::A);
    }
    let answer = |kind| entry.answer(name, kind, time);
    kinds.into_iter().filter_map(answer).collect()
}

/// Whether they differ in no more than TTLs, signatures, and the serial or proof of a denial.
/// An entry's records are sorted, so a server's rotation is no difference.
fn agree(ours: &[Message], theirs: &[Message]) -> bool {
    fn data(answer: &Message) -> impl Iterator<Item = (&Name, &RData)> {
        let unsigned = |record: &&Record| record.record_type() != RecordType::RRSIG;
        let records = answer.answers.iter().filter(unsigned);
        records.map(|record| (&record.name, &record.data))
    }
    let same = |(a, b): (&Message, &Message)| {
        a.queries == b.queries && a.metadata == b.metadata && data(a).eq(data(b))
    };
    ours.len() == theirs.len() && ours.iter().zip(theirs).all(same)
}

/// The last time at which these answers may be published as lasting.
fn signed_until(answers: &[Message]) -> Timestamp {
    let expiry = |record: &Record| match &record.data {
        RData::DNSSEC(DNSSECRData::RRSIG(rrsig)) => Some(rrsig.input().sig_expiration.get()),
        _ => None,
    };
    let records = answers.iter().flat_map(Message::all_sections);
    let first = records.filter_map(expiry).min();
    first.map_or(Timestamp::NEVER, |first| {
        Timestamp::from_secs(first.saturating_sub(SIGNATURE_MARGIN))
    })
}

fn lasting(
    name: &Name,
    answers: Vec<Message>,
    ttl: u32,
    salt: &Salt,
    now: Timestamp,
) -> Option<Entry> {
    let mut entry = Entry::builder(name, now).lasting().min_lifetime(ttl);
    for mut answer in answers {
        let records = answer.answers.iter_mut().chain(&mut answer.authorities);
        records.for_each(|record| record.ttl = ttl);
        entry = entry.response(&answer);
    }
    entry.build(salt).ok()
}
