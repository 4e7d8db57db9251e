//! Reading and writing DNS messages without losing what other software accepts.

use hickory_proto::op::{Edns, Header, Message, MessageType, Query, ResponseCode};
use hickory_proto::rr::rdata::opt::{EdnsCode, EdnsOption};
use hickory_proto::rr::rdata::{NULL, OPT};
use hickory_proto::rr::{DNSClass, Name, RData, Record, RecordType};
use hickory_proto::serialize::binary::{
    BinDecodable, BinDecoder, BinEncodable, BinEncoder, DecodeError, NameEncoding, Restrict,
};

/// The longest message: its length must fit in two bytes.
pub const MAX_BYTES: usize = 65_535;
/// The length of a message's header.
pub const HEADER_BYTES: usize = 12;
/// The largest UDP payload that crosses an IPv6 path of the least MTU in one piece.
pub const UDP_PAYLOAD: u16 = 1232;
/// An encrypted query is padded to a multiple of this (RFC 8467 §4.1).
pub const QUERY_BLOCK: usize = 128;
/// An encrypted reply is padded to a multiple of this.
pub const RESPONSE_BLOCK: usize = 468;

/// Why bytes are not the message that was expected.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The bytes are no DNS message.
    #[error("a DNS message is malformed")]
    Malformed,
    /// The reply answers another question.
    #[error("the reply does not match the query")]
    Mismatch,
}

/// A query that holds nothing about its sender. With a `payload` it has EDNS and asks for DNSSEC.
pub fn query(name: &Name, kind: RecordType, payload: Option<u16>) -> Message {
    let mut query = Message::query();
    query.add_query(Query::query(name.clone(), kind));
    if let Some(payload) = payload {
        let edns = query.edns.insert(Edns::new());
        edns.set_max_payload(payload).set_dnssec_ok(true);
    }
    query
}

/// A [`query`] for a recursive resolver.
pub fn recursive_query(name: &Name, kind: RecordType) -> Message {
    let mut query = query(name, kind, Some(UDP_PAYLOAD));
    query.metadata.recursion_desired = true;
    query
}

/// Reads a message. A record whose data hickory refuses or would alter is kept as opaque bytes,
/// so that one odd record costs neither the reply nor its signature.
///
/// Of a truncated reply, only the header and the question are read.
pub fn decode(bytes: &[u8]) -> Result<Message, Error> {
    if bytes.len() > MAX_BYTES {
        return Err(Error::Malformed);
    }
    read(&mut BinDecoder::new(bytes)).map_err(|_| Error::Malformed)
}

fn read(decoder: &mut BinDecoder<'_>) -> Result<Message, DecodeError> {
    let Header { metadata, counts } = Header::read(decoder)?;
    let mut message = Message::new(metadata.id, metadata.message_type, metadata.op_code);
    message.metadata = metadata;
    for _ in 0..counts.queries {
        message.queries.push(Query::read(decoder)?);
    }
    if metadata.truncation && metadata.message_type == MessageType::Response {
        return Ok(message);
    }
    for (count, section) in [
        (counts.answers, &mut message.answers),
        (counts.authorities, &mut message.authorities),
        (counts.additionals, &mut message.additionals),
    ] {
        for _ in 0..count {
            let record = read_record(decoder)?;
            match record.data {
                RData::OPT(_) if message.edns.is_some() => return Err(DecodeError::DuplicateEdns),
                RData::OPT(_) => message.edns = Some(Edns::from(&record)),
                _ => section.push(record),
            }
        }
    }
    if let Some(edns) = &message.edns {
        message.metadata.merge_response_code(edns.rcode_high());
    }
    Ok(message)
}

fn read_record(decoder: &mut BinDecoder<'_>) -> Result<Record, DecodeError> {
    let name = Name::read(decoder)?;
    let kind = RecordType::read(decoder)?;
    let class = decoder.read_u16()?.unverified();
    let ttl = decoder.read_u32()?.unverified();
    let length = decoder.read_u16()?.unverified();
    let start = u16::try_from(decoder.index()).map_err(|_| DecodeError::InsufficientBytes)?;
    let raw = decoder.read_slice(length.into())?.unverified();
    let mut record = Record::from_rdata(name, ttl, read_data(&mut decoder.clone(start), kind, raw));
    record.dns_class = match kind {
        RecordType::OPT => DNSClass::for_opt(class),
        _ => class.into(),
    };
    Ok(record)
}

/// Record data from its uncompressed wire form, opaque where [`decode`] would keep it so.
pub fn record_data(kind: RecordType, raw: &[u8]) -> RData {
    read_data(&mut BinDecoder::new(raw), kind, raw)
}

fn read_data(decoder: &mut BinDecoder<'_>, kind: RecordType, raw: &[u8]) -> RData {
    use RecordType::*;
    if let Some(layout) = embedded_names(kind) {
        let whole = decompress(decoder, layout, raw.len());
        return opaque(kind, whole.as_deref().unwrap_or(raw));
    }
    let length = u16::try_from(raw.len()).ok().filter(|&length| length > 0);
    let parsed = length.and_then(|length| RData::read(decoder, kind, Restrict::new(length)).ok());
    match (kind, parsed) {
        (OPT, None) => RData::OPT(self::OPT::default()),
        (A | AAAA | CNAME | MX | NAPTR | NS | OPT | PTR | RRSIG | SOA | SRV, Some(data)) => data,
        (_, Some(data)) if uncompressed(&data, false).as_deref() == Some(raw) => data,
        _ => opaque(kind, raw),
    }
}

fn opaque(code: RecordType, raw: &[u8]) -> RData {
    let mut rdata = NULL::new();
    rdata.anything = raw.to_vec();
    RData::Unknown { code, rdata }
}

pub(crate) fn uncompressed(value: &impl BinEncodable, is_canonical: bool) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut encoder = BinEncoder::new(&mut bytes);
    encoder.set_canonical_form(is_canonical);
    encoder.set_name_encoding(NameEncoding::Uncompressed);
    value.emit(&mut encoder).ok()?;
    Some(bytes)
}

/// For a type that hickory keeps opaque although it holds names (RFC 3597 §4 and §7): how many
/// bytes precede the names, and how many names there are.
pub(crate) fn embedded_names(kind: RecordType) -> Option<(usize, usize)> {
    match u16::from(kind) {
        3 | 4 | 7..=9 | 39 => Some((0, 1)), // MD, MF, MB, MG, MR, DNAME
        14 | 17 => Some((0, 2)),            // MINFO, RP
        18 | 21 | 36 => Some((2, 1)),       // AFSDB, RT, KX
        26 => Some((2, 2)),                 // PX
        _ => None,
    }
}

fn decompress(
    decoder: &mut BinDecoder<'_>,
    (fixed, names): (usize, usize),
    length: usize,
) -> Option<Vec<u8>> {
    let end = decoder.index() + length;
    let mut data = decoder.read_vec(fixed).ok()?.unverified();
    for _ in 0..names {
        data.extend(uncompressed(&Name::read(decoder).ok()?, false)?);
    }
    (decoder.index() == end).then_some(data)
}

/// Writes a message.
pub fn encode(message: &Message) -> Result<Vec<u8>, Error> {
    message.to_vec().map_err(|_| Error::Malformed)
}

/// Writes a query for an encrypted channel, padded if it has EDNS (RFC 7830).
pub fn encode_padded(query: &Message) -> Result<Vec<u8>, Error> {
    const OPTION_HEADER_BYTES: usize = 4;
    let length = encode(query)?.len() + OPTION_HEADER_BYTES;
    let mut query = query.clone();
    if let Some(edns) = &mut query.edns {
        let padding = vec![0; length.next_multiple_of(QUERY_BLOCK) - length];
        edns.options_mut()
            .insert(EdnsOption::Unknown(EdnsCode::Padding.into(), padding));
    }
    encode(&query)
}

/// Whether `reply` is a response to `query`'s question. It does not compare ids.
fn answers(reply: &Message, query: &Message) -> bool {
    let is_error = ![ResponseCode::NoError, ResponseCode::NXDomain].contains(&reply.response_code);
    // A server that could not read the query cannot repeat its question.
    let bare_error = reply.queries.is_empty() && (reply.truncation || is_error);
    reply.message_type == MessageType::Response
        && reply.op_code == query.op_code
        && (bare_error || reply.queries == query.queries)
}

/// Whether `reply` may be a server's way to say that it knows no EDNS. RFC 6891 §7 asks for
/// FORMERR; old servers say other things, but none with an OPT record.
pub fn rejects_edns(reply: &Message) -> bool {
    use ResponseCode::{BADSIG, BADVERS, FormErr, NotImp, Refused, ServFail};
    match reply.response_code {
        FormErr | NotImp | BADVERS | BADSIG => true,
        ServFail | Refused => reply.edns.is_none(),
        _ => false,
    }
}

/// Reads the reply to `query` from a channel that carries nothing else.
pub fn decode_reply(bytes: &[u8], query: &Message) -> Result<Message, Error> {
    let reply = Some(decode(bytes)?).filter(|reply| answers(reply, query));
    reply.ok_or(Error::Mismatch)
}

/// The names that `name` leads to, in order and in lower case.
pub fn alias_targets(response: &Message, name: &Name) -> Vec<Name> {
    /// More than any resolver follows.
    const MAX_ALIASES: usize = 32;
    let target = |owner: &Name| {
        let mut records = response.answers.iter();
        records.find_map(|record| match &record.data {
            RData::CNAME(target) if record.name == *owner => Some(target.to_lowercase()),
            _ => None,
        })
    };
    Vec::from_iter(std::iter::successors(target(name), target).take(MAX_ALIASES))
}

/// Gives an encoded message another id.
pub fn set_id(message: &mut [u8], id: u16) {
    if let Some(field) = message.first_chunk_mut() {
        *field = id.to_be_bytes();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A reply for `a.example` with one record of this type and data.
    fn reply(kind: u16, data: &[u8]) -> Vec<u8> {
        let mut bytes =
            b"\0\0\x80\0\0\x01\0\x01\0\0\0\0\x01a\x07example\0\0\x01\0\x01\xc0\x0c".to_vec();
        bytes.extend(kind.to_be_bytes());
        bytes.extend([0, 1, 0, 0, 0, 60, 0, data.len() as u8]);
        bytes.extend(data);
        bytes
    }

    #[test]
    fn a_record_that_hickory_refuses_passes_through_unchanged() {
        let unsorted_https = b"\0\x01\0\0\x03\0\x02\x01\xbb\0\x01\0\x03\x02h2";
        for bytes in [
            reply(65, unsorted_https),
            reply(257, b"\0\0"),
            reply(42, b""),
        ] {
            assert_eq!(encode(&decode(&bytes).unwrap()).unwrap(), bytes);
        }
    }

    #[test]
    fn a_compressed_name_in_an_old_type_is_expanded() {
        let message = decode(&reply(39, b"\x01b\xc0\x0e")).unwrap();
        assert_eq!(
            message.answers[0].data,
            opaque(39.into(), b"\x01b\x07example\0")
        );
    }

    #[test]
    fn no_prefix_of_a_message_is_a_message() {
        let bytes = reply(1, &[192, 0, 2, 1]);
        assert!((0..bytes.len()).all(|length| decode(&bytes[..length]).is_err()));
    }

    #[test]
    fn padded_queries_have_one_length() {
        for name in ["a.example.", "a-much-longer-name.in-a-longer-zone.example."] {
            let mut query = Message::query();
            query
                .add_query(Query::query(name.parse().unwrap(), RecordType::A))
                .set_edns(Edns::new());
            assert_eq!(encode_padded(&query).unwrap().len(), QUERY_BLOCK);
        }
    }
}
