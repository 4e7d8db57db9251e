//! A recursive resolver's reply to one query.

use hickory_proto::op::ResponseCode;
use hickory_proto::rr::{Name, RecordType};
use pdns_dns::{Encoded, Packet, Protocol, Rejection, Reply};
use pdns_recursor::{Failure, Resolution};

/// The reply, and the name if it turned out to have addresses. `None` if the bytes are no query.
pub async fn answer<F: Future<Output = Result<Resolution, Failure>>>(
    query: &[u8],
    protocol: Protocol,
    resolve: impl FnOnce(Name, RecordType) -> F,
) -> Option<(Vec<u8>, Option<Name>)> {
    let (query, refusal) = match Packet::recursive_query(query) {
        Ok(query) => (
            query,
            (query.kind() == RecordType::ANY).then_some(ResponseCode::NotImp),
        ),
        Err(Rejection::Error(query, code)) => (query, Some(code)),
        Err(Rejection::Ignore) => return None,
    };
    let mut out = Vec::new();
    let reply = Reply::new(query, protocol, &mut out);
    if let Some(code) = refusal {
        reply.error(code, None);
        return Some((out, None));
    }

    let (name, kind) = (query.name()?, query.kind());
    let resolution = match resolve(name.clone(), kind).await {
        Ok(resolution) => resolution,
        Err(failure) => match failure.unchecked.filter(|_| reply.takes_unchecked()) {
            Some(unchecked) => *unchecked,
            None => {
                reply.error(ResponseCode::ServFail, Some(&failure.reason.into()));
                return Some((out, None));
            }
        },
    };
    match Encoded::new(&name, kind, &resolution.to_message()) {
        Some(encoded) => reply.answer(&encoded, encoded.ttl, None),
        None => reply.error(ResponseCode::ServFail, None),
    }
    Some((out, resolution.addresses().next().map(|_| name)))
}
