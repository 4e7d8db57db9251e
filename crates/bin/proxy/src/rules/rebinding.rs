//! Finds addresses of the house in a public name's answer. With them a web page could reach the
//! router or a printer as if it were that page's own server.

use std::net::{IpAddr, Ipv4Addr};

use hickory_proto::op::Message;
use hickory_proto::rr::rdata::HTTPS;
use hickory_proto::rr::rdata::svcb::SvcParamValue;
use hickory_proto::rr::{RData, Record};
use pdns_recursor::is_public;

pub(super) fn inward_address(response: &Message) -> Option<IpAddr> {
    let mut addresses = response.answers.iter().flat_map(addresses);
    addresses.find(|&address| is_inward(address))
}

fn addresses(record: &Record) -> Vec<IpAddr> {
    let (RData::HTTPS(HTTPS(service)) | RData::SVCB(service)) = &record.data else {
        return Vec::from_iter(record.data.ip_addr());
    };
    let hints = |(_, value): &(_, SvcParamValue)| match value {
        SvcParamValue::Ipv4Hint(hints) => hints.0.iter().map(|it| it.0.into()).collect(),
        SvcParamValue::Ipv6Hint(hints) => hints.0.iter().map(|it| it.0.into()).collect(),
        _ => Vec::new(),
    };
    service.svc_params.iter().flat_map(hints).collect()
}

fn is_inward(address: IpAddr) -> bool {
    match address.to_canonical() {
        // Those of ipv4only.arpa, by which a device finds a NAT64 (RFC 7050).
        IpAddr::V4(address) if matches!(address.octets(), [192, 0, 0, 170 | 171]) => false,
        // A NAT64's well-known prefix leads to the IPv4 address at its end (RFC 6052).
        IpAddr::V6(address) if matches!(address.segments(), [0x64, 0xff9b, ..]) => {
            is_inward(Ipv4Addr::from_bits(address.to_bits() as u32).into())
        }
        address => !is_public(address),
    }
}

#[cfg(test)]
mod tests {
    use pdns_dns::zonefile::Reader;

    use super::*;

    #[test]
    fn an_address_of_the_house_is_found_in_any_dress() {
        for (data, is_found) in [
            ("A 192.0.2.1", false),
            ("A 192.0.0.170", false),
            ("AAAA 64:ff9b::192.0.2.1", false),
            ("HTTPS 1 . ipv4hint=192.0.2.1", false),
            ("A 0.0.0.0", true),
            ("A 100.64.0.1", true),
            ("AAAA fe80::1", true),
            ("AAAA ::ffff:10.0.0.1", true),
            ("AAAA 64:ff9b::10.0.0.1", true),
            ("HTTPS 1 . ipv4hint=192.0.2.1,192.168.1.1", true),
            ("HTTPS 1 . ipv6hint=::1", true),
        ] {
            let mut built = Message::query();
            built.add_answers(Reader::from_text(&format!("a.example. {data}")).map(Result::unwrap));
            let response = pdns_dns::message::decode(&built.to_vec().unwrap()).unwrap();
            assert_eq!(inward_address(&response).is_some(), is_found, "{data}");
        }
    }
}
