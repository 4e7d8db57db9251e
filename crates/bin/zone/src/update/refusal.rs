//! Why an update is not made.
//!
//! | reply to an update | cause |
//! |---|---|
//! | REFUSED | The update is unsigned, uses TSIG, or writes a name beyond its key's `names`. Or it exceeds a limit, touches a DNSSEC record other than DS, or puts NS or DNAME at a wildcard |
//! | NOTAUTH | The key is unknown, the signature is wrong or out of date, or the update is for another zone |
//! | NOTZONE, FORMERR | A name is outside the zone, or a record is malformed |
//! | NXDOMAIN, YXDOMAIN, NXRRSET, YXRRSET | A prerequisite failed |
//! | SERVFAIL | The replica is starting or overloaded, or there was no quorum for 20 seconds. The update may still be made until its signature expires |

use hickory_proto::op::ResponseCode;
use serde::{Deserialize, Serialize};

use crate::zone::Flaw;

/// What became of an update.
pub(crate) type Verdict = Result<(), Refusal>;

/// A broken rule. Snapshots hold these by their position, so new ones go last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Refusal {
    Malformed,
    OtherZone,
    Outside,
    Unsigned,
    UnknownKey,
    BadSignature,
    BadTime,
    Replayed,
    NotGranted,
    Reserved,
    Misplaced,
    TooLarge,
    Busy,
    NameAbsent,
    NameInUse,
    SetDiffers,
    SetExists,
}

impl Refusal {
    /// The reply's code, and the reason in words.
    pub(crate) fn explain(self) -> (ResponseCode, &'static str) {
        use ResponseCode::*;
        match self {
            Self::Malformed => (FormErr, "malformed"),
            Self::OtherZone => (NotAuth, "for another zone"),
            Self::Outside => (NotZone, "a name is outside the zone"),
            Self::Unsigned => (Refused, "not signed with SIG(0)"),
            Self::UnknownKey => (NotAuth, "the key is not in the group file"),
            Self::BadSignature => (NotAuth, "the signature is wrong"),
            Self::BadTime => (NotAuth, "the signature is not valid at this time"),
            Self::Replayed => (Refused, "seen before"),
            Self::NotGranted => (Refused, "the key may not write this name"),
            Self::Reserved => (Refused, "the type is reserved for the signers"),
            Self::Misplaced => (Refused, "the type is not allowed at this name"),
            Self::TooLarge => (Refused, "a set or the zone would be too large"),
            Self::Busy => (ServFail, "the replica is starting, or has too many updates"),
            Self::NameAbsent => (NXDomain, "a required name is absent"),
            Self::NameInUse => (YXDomain, "a name is in use"),
            Self::SetDiffers => (NXRRSet, "a required set is absent or differs"),
            Self::SetExists => (YXRRSet, "a set exists"),
        }
    }
}

impl From<Flaw> for Refusal {
    fn from(flaw: Flaw) -> Self {
        match flaw {
            Flaw::Outside => Self::Outside,
            Flaw::Malformed => Self::Malformed,
            Flaw::Reserved => Self::Reserved,
            Flaw::Misplaced => Self::Misplaced,
        }
    }
}
