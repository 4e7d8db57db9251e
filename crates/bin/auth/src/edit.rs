//! The few changes that a front makes to a message. All else passes byte for byte.

use hickory_proto::op::ResponseCode;
use pdns_dns::message::RESPONSE_BLOCK;
use pdns_dns::{Packet, flag};
use pdns_wire::{Challenge, MissProof, PushRequest};

const OUR_OPTIONS: [u16; 3] = [PushRequest::CODE, Challenge::CODE, MissProof::CODE];
/// In the header's third byte.
const RECURSION_DESIRED: u8 = flag::RECURSION_DESIRED.to_be_bytes()[0];

/// Whether it is a transfer, NOTIFY or UPDATE, which a backend grants by the sender's address.
pub(crate) fn needs_privilege(query: &Packet<'_>) -> bool {
    query.is_transfer() || query.has(flag::OPCODE)
}

/// Whether it is a whole answer, or denial, from the zone's own data.
pub(crate) fn is_authoritative(reply: &Packet<'_>) -> bool {
    let code = (reply.flags() & flag::CODE).into();
    reply.has(flag::AUTHORITATIVE)
        && !reply.has(flag::TRUNCATED)
        && matches!(code, ResponseCode::NoError | ResponseCode::NXDomain)
}

/// The query without our options, or `None` if they cannot be taken out.
///
/// It does not ask for recursion either, which a backend may grant to the front's address.
pub(crate) fn for_backend(query: &Packet<'_>) -> Option<Vec<u8>> {
    let foreign = |(code, _): &(u16, &[u8])| !OUR_OPTIONS.contains(code);
    let mut bytes = match query.options().all(|option| foreign(&option)) {
        true => query.as_bytes().to_vec(),
        false => query.with_options(query.options().filter(foreign))?,
    };
    if !query.is_signed() {
        bytes[2] &= !RECURSION_DESIRED;
    }
    Some(bytes)
}

/// Gives the backend's reply the query's id, and the flag that [`for_backend`] cleared.
pub(crate) fn restore(query: &Packet<'_>, reply: &mut [u8]) {
    if let [high, low, flags, ..] = reply {
        [*high, *low] = query.id().to_be_bytes();
        *flags |= query.as_bytes()[2] & RECURSION_DESIRED;
    }
}

/// The reply with a challenge and with padding, or `None` if it has no room for them.
pub(crate) fn for_client(
    reply: &Packet<'_>,
    challenge: Option<Challenge>,
    pad: bool,
) -> Option<Vec<u8>> {
    let challenge = challenge.map(|challenge| challenge.to_vec());
    let extra = challenge.as_deref().map(|data| (Challenge::CODE, data));
    let kept = || reply.options().filter(|(code, _)| *code != Packet::PADDING);
    let options = || kept().chain(extra);
    let unpadded = reply.with_options(options())?;
    if !pad {
        return Some(unpadded);
    }
    let least = unpadded.len() + 4;
    let zeros = &[0; RESPONSE_BLOCK][..least.next_multiple_of(RESPONSE_BLOCK) - least];
    reply.with_options(options().chain([(Packet::PADDING, zeros)]))
}

#[cfg(test)]
mod tests {
    use hickory_proto::op::{Edns, Message, OpCode, Query};
    use hickory_proto::rr::rdata::opt::EdnsOption;
    use hickory_proto::rr::{Name, RecordType};

    use super::*;

    fn query(kind: RecordType, options: &[u16]) -> Message {
        let mut query = Message::query();
        query.metadata.id = 7;
        query.add_query(Query::query(
            Name::from_ascii("wWw.example.").unwrap(),
            kind,
        ));
        let edns = query.edns.insert(Edns::new());
        for &code in options {
            edns.options_mut()
                .insert(EdnsOption::Unknown(code, vec![1, 2, 3]));
        }
        query
    }

    #[test]
    fn the_backend_gets_neither_our_options_nor_a_wish_for_recursion() {
        let mut asked = query(RecordType::A, &[65301, 4000, 65302, 65303]);
        asked.metadata.recursion_desired = true;
        let asked = asked.to_vec().unwrap();
        let packet = Packet::parse(&asked).unwrap();
        let mut passed = for_backend(&packet).unwrap();
        assert_eq!(passed, query(RecordType::A, &[4000]).to_vec().unwrap());
        restore(&packet, &mut passed);
        assert_eq!(passed[..4], asked[..4]);
    }

    #[test]
    fn transfers_notify_and_update_need_privilege() {
        let needs = |kind, op_code| {
            let mut query = query(kind, &[]);
            query.metadata.op_code = op_code;
            needs_privilege(&Packet::parse(&query.to_vec().unwrap()).unwrap())
        };
        assert!(needs(RecordType::AXFR, OpCode::Query) && needs(RecordType::IXFR, OpCode::Query));
        assert!(needs(RecordType::SOA, OpCode::Notify) && needs(RecordType::SOA, OpCode::Update));
        assert!(!needs(RecordType::SOA, OpCode::Query));
    }

    #[test]
    fn a_padded_reply_fills_whole_blocks_and_keeps_its_options() {
        let bytes = query(RecordType::A, &[4000, Packet::PADDING])
            .to_vec()
            .unwrap();
        let challenge = Some(Challenge::new([9; 16]));
        let padded = for_client(&Packet::parse(&bytes).unwrap(), challenge, true).unwrap();
        assert_eq!(padded.len(), RESPONSE_BLOCK);
        let codes: Vec<_> = Packet::parse(&padded)
            .unwrap()
            .options()
            .map(|(code, _)| code)
            .collect();
        assert_eq!(codes, [4000, Challenge::CODE, Packet::PADDING]);
    }
}
