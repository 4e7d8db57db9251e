//! Names that the public DNS does not hold, with the answers that their RFCs give.

use std::collections::HashMap;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::sync::LazyLock;

use anyhow::{Result, ensure};
use hickory_proto::op::ResponseCode::{self, NXDomain, NoError};
use hickory_proto::rr::rdata::{HINFO, PTR};
use hickory_proto::rr::{Name, RData, RecordType};

use crate::outcome::Outcome;
use crate::text::host_text;

/// The first label of the names with which `doctor` looks for a forwarding loop.
pub(crate) const LOOP_PROBE_LABEL: &str = "_pdns-loop-probe";

/// Each zone, and the code for its apex and for the names below it.
static ZONES: LazyLock<HashMap<Name, [ResponseCode; 2]>> = LazyLock::new(|| {
    let mut zones = HashMap::new();
    let mut add = |zone: &str, codes| {
        let zone = Name::from_ascii(format!("{zone}."));
        zones.extend(zone.map(|zone| (zone, codes)));
    };
    // RFC 6761, RFC 6762, RFC 7686, RFC 9476, and ICANN's reservation of `internal`.
    let reserved = ["invalid", "test", "local", "onion", "alt", "internal"];
    // No RFC reserves these, but routers hand them out, and the root holds none of them.
    let customary = ["lan", "home", "corp", "localdomain"];
    for zone in reserved.into_iter().chain(customary) {
        add(zone, [NXDomain; 2]);
    }
    // RFC 9462 §6.4: an answer from upstream would lead applications around the proxy.
    add("resolver.arpa", [NoError; 2]);
    // RFC 6303, RFC 7793, RFC 8375, RFC 9665.
    let mut empty = |zone: String| add(&format!("{zone}.arpa"), [NoError, NXDomain]);
    for net in ["0", "10", "127", "254.169", "168.192", "255.255.255.255"] {
        empty(format!("{net}.in-addr"));
    }
    (16..32).for_each(|net| empty(format!("{net}.172.in-addr")));
    (64..128).for_each(|net| empty(format!("{net}.100.in-addr")));
    let lowest = ["0"; 31].join(".");
    for net in ["c.f", "d.f", "8.e.f", "9.e.f", "a.e.f", "b.e.f", &lowest] {
        empty(format!("{net}.ip6"));
    }
    empty("home".into());
    empty("service".into());
    zones
});

pub(super) fn is_under(name: &Name, top_level: &str) -> bool {
    is_label(name.iter().next_back(), top_level)
}

fn is_label(label: Option<&[u8]>, wanted: &str) -> bool {
    label.is_some_and(|label| label.eq_ignore_ascii_case(wanted.as_bytes()))
}

/// The answers that no rule can change.
pub(super) fn fixed(name: &Name, kind: RecordType) -> Option<Outcome> {
    if is_under(name, "localhost") {
        let data = match kind {
            RecordType::A => Some(Ipv4Addr::LOCALHOST.into()),
            RecordType::AAAA => Some(Ipv6Addr::LOCALHOST.into()),
            _ => None,
        };
        return Some(Outcome::local(name, data).because("localhost is this machine (RFC 6761)"));
    }
    let is_probe = name.iter().next() == Some(LOOP_PROBE_LABEL.as_bytes());
    is_probe.then(|| Outcome::denial(name, NXDomain))
}

/// Refuses a rule that would have no effect.
pub(crate) fn check_rulable(name: &Name) -> Result<()> {
    ensure!(
        fixed(name, RecordType::A).is_none(),
        "{} has a fixed meaning on every device, so no rule can block or allow it",
        host_text(name)
    );
    Ok(())
}

/// Firefox takes its names to a DoH server of its own choice, unless this one is denied.
pub(super) fn canary(name: &Name) -> Option<Outcome> {
    (is_under(name, "net") && is_label(name.iter().nth_back(1), "use-application-dns"))
        .then(|| Outcome::denial(name, NXDomain).because("this tells Firefox to keep to the proxy"))
}

/// The answers for what `--forward` has not claimed.
pub(super) fn unless_forwarded(name: &Name, kind: RecordType) -> Option<Outcome> {
    let loopback = [Name::from(Ipv4Addr::LOCALHOST), Ipv6Addr::LOCALHOST.into()];
    if kind == RecordType::PTR && loopback.contains(name) {
        let host = Name::from_ascii("localhost.").map(PTR);
        return Some(Outcome::local(name, host.map(RData::PTR)));
    }
    let depth = name.iter().len();
    let longest = if is_under(name, "arpa") { depth } else { 1 };
    let zone = (1..=longest).find_map(|labels| ZONES.get_key_value(&name.trim_to(labels)));
    if let Some((zone, codes)) = zone {
        // A validating application needs the parent's signed word on the zone (RFC 8375 §4).
        if kind == RecordType::DS && zone == name && !is_under(name, "onion") {
            return None;
        }
        let denial = Outcome::denial(zone, codes[usize::from(zone != name)]);
        return Some(denial.because("a special-use name, which the public DNS does not hold"));
    }
    match kind {
        // "No such name" would also deny everything below a real TLD (RFC 8020).
        RecordType::A | RecordType::AAAA | RecordType::HTTPS if depth == 1 => {
            Some(Outcome::denial(name, NoError).because("a single label has no public address"))
        }
        RecordType::ANY => {
            let data = RData::HINFO(HINFO::new("RFC8482".into(), String::new()));
            Some(Outcome::local(name, [data]).because("ANY is not looked up (RFC 8482)"))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use std::net::IpAddr;

    use pdns_dns::text::parse_name;

    use super::*;

    #[test]
    fn only_special_names_are_answered_here() {
        let code = |name: &Name, kind| {
            Some(
                unless_forwarded(name, kind)?
                    .verdict
                    .records()?
                    .response_code,
            )
        };
        for (name, kind, wanted) in [
            ("Printer.LOCAL", RecordType::A, Some(NXDomain)),
            ("nas.home.arpa", RecordType::A, Some(NXDomain)),
            ("phone.lan", RecordType::TXT, Some(NXDomain)),
            ("home.arpa", RecordType::A, Some(NoError)),
            ("_dns.resolver.arpa", RecordType::SVCB, Some(NoError)),
            ("wpad", RecordType::AAAA, Some(NoError)),
            ("com", RecordType::DS, None),
            ("home.arpa", RecordType::DS, None),
            ("nas.home.arpa", RecordType::DS, Some(NXDomain)),
            ("onion", RecordType::DS, Some(NXDomain)),
            ("test.example", RecordType::A, None),
            ("ipv4only.arpa", RecordType::A, None),
            (".", RecordType::NS, None),
        ] {
            assert_eq!(code(&parse_name(name).unwrap(), kind), wanted, "{name}");
        }
        for address in [
            "10.0.0.1",
            "172.31.0.1",
            "172.32.0.1",
            "100.127.0.1",
            "100.128.0.1",
            "169.254.0.1",
            "192.0.2.1",
            "fd00::1",
            "fe80::1",
            "::1",
            "2001:db8::1",
        ] {
            let address: IpAddr = address.parse().unwrap();
            assert_eq!(
                code(&address.into(), RecordType::PTR).is_none(),
                pdns_recursor::is_public(address),
                "{address}"
            );
        }
    }
}
