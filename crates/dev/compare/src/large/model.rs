//! A list of any length, whose names need no memory.
//!
//! | assumption | source |
//! |---|---|
//! | 48% of the names are aliases. A fifth of those lead to a shared host, and the others to a name of their own. | Thomas Peterson, *A or CNAME?* (2018), for the `www` of Alexa's top million. |
//! | Half of the addresses live for a minute, a quarter for five minutes and a quarter for an hour. | Frank Denis, *Stop using ridiculously low DNS TTLs* (2019), for the first two. He counted queries, which favours short lifetimes. |
//! | An alias lives for an hour, and a denial for 15 minutes. A shared host has 15 aliases on average. | Ours. |
//! | A name has two IPv4 addresses, 30% have an IPv6 address too, and none has an HTTPS record or a signature. | Ours. Signatures would add several hundred bytes to a name's memory. |
//! | The names lie in twelve zones. | Ours. A real list also costs queries for its delegations. |

use std::fmt::Write;

use anyhow::Result;
use hickory_proto::op::{Message, OpCode, Query};
use hickory_proto::rr::rdata::{CNAME, SOA};
use hickory_proto::rr::{Name, RData, Record, RecordType};
use itertools::iproduct;
use pdns_testbed::{Plan, Zone, name};
use pdns_wire::{Entry, Salt, Timestamp};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

pub(super) const ADDRESSES: [[u8; 4]; 2] = [[192, 0, 2, 1], [192, 0, 2, 2]];
const ADDRESS_6: [u16; 8] = [0x2001, 0xdb8, 0, 0, 0, 0, 0, 1];
const TTLS: [u32; 4] = [60, 60, 300, 3600];
const ALIAS_TTL: u32 = 3600;
const DENIAL_TTL: u32 = 900;
/// So many aliases of a shared target follow each other in the list.
const SHARED_SPAN: u32 = 1000;

pub(super) struct Site {
    pub(super) name: String,
    pub(super) target: Option<String>,
    has_v6: bool,
}

fn zone(kind: &str, ttl: u32, has_v6: bool) -> String {
    format!("{kind}{ttl}{}.plain", if has_v6 { "x" } else { "" })
}

impl Site {
    pub(super) fn new(number: u32) -> Self {
        let mut rng = SmallRng::seed_from_u64(number.into());
        let (ttl, has_v6) = (TTLS[rng.random_range(..TTLS.len())], rng.random_bool(0.3));
        let [own, shared] = ["host", "delivery"].map(|kind| zone(kind, ttl, has_v6));
        let target = match rng.random_range(0..100) {
            ..52 => None,
            52..91 => Some(format!("apex{number}.{own}")),
            _ => Some(format!("edge{}.{shared}", number / SHARED_SPAN)),
        };
        let name = format!("site{number}.{own}");
        Self {
            name,
            target,
            has_v6,
        }
    }

    /// Its entry, whose addresses last until `expires` and all else for a day.
    pub(super) fn entry(&self, salt: &Salt, now: Timestamp, expires: Timestamp) -> Result<Entry> {
        let parse = |text: &str| Name::from_labels(text.split('.').map(str::as_bytes));
        let (owner, end) = (
            parse(&self.name)?,
            parse(self.target.as_ref().unwrap_or(&self.name))?,
        );
        let record = |owner: &Name, data| Record::from_rdata(owner.clone(), 0, data);
        let alias = (owner != end).then(|| record(&owner, RData::CNAME(CNAME(end.clone()))));
        let hosts = (
            parse("ns-1234.dns-hosting.org")?,
            parse("hostmaster.dns-hosting.org")?,
        );
        let soa = SOA::new(
            hosts.0,
            hosts.1,
            2_026_010_100,
            7200,
            900,
            1_209_600,
            DENIAL_TTL,
        );
        let v4 = ADDRESSES.map(|it| RData::from(std::net::Ipv4Addr::from(it)));
        let v6 = [RData::from(std::net::Ipv6Addr::from(ADDRESS_6))];

        let mut entry =
            Entry::builder(&owner, now).server(&owner.base_name(), Plan::address("hosting"));
        for (kind, data) in [
            (RecordType::A, &v4[..]),
            (RecordType::AAAA, &v6[..self.has_v6.into()]),
            (RecordType::HTTPS, &[]),
        ] {
            let mut response = Message::response(0, OpCode::Query);
            response
                .add_query(Query::query(owner.clone(), kind))
                .add_answers(alias.clone());
            response.add_answers(data.iter().map(|it| record(&end, it.clone())));
            let mut until = expires;
            if data.is_empty() {
                response.add_authority(record(&end.base_name(), RData::SOA(soa.clone())));
                until = now.plus(Entry::MAX_LIFETIME);
            }
            entry = entry.response_until(&response, until);
        }
        Ok(entry.build(salt)?)
    }
}

pub(super) fn list(names: u32) -> String {
    (0..names)
        .map(|number| Site::new(number).name + "\n")
        .collect()
}

/// Wildcards answer for every name, but only the first `aliased` sites have their aliases.
pub(super) fn plan(aliased: u32) -> Plan {
    let sites = Vec::from_iter((0..aliased).map(Site::new));
    let mut plan = Plan::new();
    for (kind, &ttl, has_v6) in iproduct!(["host", "delivery"], &TTLS[1..], [false, true]) {
        let (apex, mut text) = (zone(kind, ttl, has_v6) + ".", String::new());
        for address in ADDRESSES.map(std::net::Ipv4Addr::from) {
            let _ = writeln!(text, "* {ttl} A {address}");
        }
        if has_v6 {
            let _ = writeln!(text, "* {ttl} AAAA {}", std::net::Ipv6Addr::from(ADDRESS_6));
        }
        for site in sites
            .iter()
            .filter(|it| name(&it.name).base_name() == name(&apex))
        {
            if let Some(target) = &site.target {
                let _ = writeln!(text, "{}. {ALIAS_TTL} CNAME {target}.", site.name);
            }
        }
        // A server adds what it knows of a target, so shared ones must be elsewhere.
        let server = if kind == "host" { "hosting" } else { kind };
        plan = plan.zone(Zone::new(&apex, &text).on(server).denying_for(DENIAL_TTL));
    }
    plan
}
