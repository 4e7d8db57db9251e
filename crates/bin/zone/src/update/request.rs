//! An update's message, and the checks that need no look at the zone.

use hickory_proto::op::{MessageType, OpCode};
use hickory_proto::rr::{DNSClass, RecordType};
use pdns_dns::message;
use serde::{Deserialize, Serialize};

use super::refusal::Refusal;
use super::sig0::Sig0;
use crate::zone::Owner;
use crate::zone::dnssec::{HOUR, sha256};

/// A block bears the time of the one before it, which may be half a minute old.
const BLOCK_TIME_SLACK: u32 = 60;
/// An update is remembered until its signature expires. `nsupdate` asks for five minutes.
const MAX_VALIDITY: u32 = HOUR;

/// A key, and the names at or below which it may write.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Grant {
    pub(crate) name: Owner,
    /// The data of its KEY record.
    pub(crate) key: Vec<u8>,
    pub(crate) subtrees: Vec<Owner>,
}

/// What tells one update from another. They sort by expiry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct UpdateId {
    pub(crate) expiry: u32,
    digest: [u8; 32],
}

/// Checks that a key which may write all of an update's names has signed it, for this time.
pub(crate) fn authorise(
    bytes: &[u8],
    apex: &Owner,
    grants: &[Grant],
    now: u32,
) -> Result<UpdateId, Refusal> {
    let message = message::decode(bytes).map_err(|_| Refusal::Malformed)?;
    let zone = match (&message.queries[..], message.op_code, message.message_type) {
        ([zone], OpCode::Update, MessageType::Query) if zone.query_type() == RecordType::SOA => {
            zone
        }
        _ => return Err(Refusal::Malformed),
    };
    if Owner::from(zone.name()) != *apex || zone.query_class() != DNSClass::IN {
        return Err(Refusal::OtherZone);
    }

    let sig0 = Sig0::read(bytes, &message)?;
    let mut named = Vec::from_iter(grants.iter().filter(|it| sig0.names(&it.name, &it.key)));
    if named.is_empty() {
        return Err(Refusal::UnknownKey);
    }
    named.retain(|grant| sig0.is_by(&grant.key));
    if named.is_empty() {
        return Err(Refusal::BadSignature);
    }
    let (inception, expiry) = sig0.validity.into_inner();
    if inception > now.saturating_add(BLOCK_TIME_SLACK)
        || !(now..=now.saturating_add(MAX_VALIDITY)).contains(&expiry)
    {
        return Err(Refusal::BadTime);
    }
    for owner in message.authorities.iter().map(|it| Owner::from(&it.name)) {
        if !owner.is_within(apex) {
            return Err(Refusal::Outside);
        }
        let mut subtrees = named.iter().flat_map(|grant| &grant.subtrees);
        if !subtrees.any(|subtree| owner.is_within(subtree)) {
            return Err(Refusal::NotGranted);
        }
    }

    let digest = sha256(&sig0.covered);
    Ok(UpdateId { expiry, digest })
}
