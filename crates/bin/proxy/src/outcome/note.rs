//! The Extended DNS Errors (RFC 8914) that the proxy gives.

use pdns_dns::Note;

pub(crate) const BUSY: Note = new(0, "too many lookups are waiting");
pub(crate) const STALE: Note = new(3, "the answer has expired, and no fresh one came in time");
pub(crate) const BLOCKED: Note = new(15, "the name is on a block list");
pub(crate) const REBINDING: Note = new(15, "the name points into a private network");
pub(crate) const MISS_REFUSED: Note =
    new(15, "the resolver lacks the name, and --on-miss is refuse");
pub(crate) const STRANGER: Note = new(
    18,
    "this client is outside --allow-client, or inside --deny-client",
);
pub(crate) const STRANGER_IN_SHORT: Note = new(18, "");
pub(crate) const UNSUPPORTED: Note = new(21, "this kind of query is not supported");
pub(crate) const LATE: Note = new(22, "no answer came in time");
pub(crate) const OUTAGE: Note = new(23, "no PDNS resolver answers");
pub(crate) const SPOILED: Note = new(23, "the PDNS resolver's answer failed its check");
pub(crate) const UNSUITABLE: Note = new(
    23,
    "no PDNS resolver fits the pin, the token or the PIR protocol; run `pdns-proxy doctor`",
);
pub(crate) const FORWARD_FAILED: Note = new(
    23,
    "the server that this name is forwarded to gave no usable reply",
);

const fn new(code: u16, text: &'static str) -> Note {
    let text = std::borrow::Cow::Borrowed(text);
    Note { code, text }
}
