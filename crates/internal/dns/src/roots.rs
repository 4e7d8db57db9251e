//! Where the DNS begins, and whose keys vouch for it.

use std::collections::HashSet;
use std::net::IpAddr;

use hickory_proto::dnssec::rdata::DNSSECRData;
use hickory_proto::rr::{Name, RData, Record};

use crate::zonefile::Reader;

/// The addresses of a.root-servers.net to m.root-servers.net, as IANA publishes them.
const PUBLIC_ROOT: [[&str; 2]; 13] = [
    ["198.41.0.4", "2001:503:ba3e::2:30"],
    ["170.247.170.2", "2801:1b8:10::b"],
    ["192.33.4.12", "2001:500:2::c"],
    ["199.7.91.13", "2001:500:2d::d"],
    ["192.203.230.10", "2001:500:a8::e"],
    ["192.5.5.241", "2001:500:2f::f"],
    ["192.112.36.4", "2001:500:12::d0d"],
    ["198.97.190.53", "2001:500:1::53"],
    ["192.36.148.17", "2001:7fe::53"],
    ["192.58.128.30", "2001:503:c27::2:30"],
    ["193.0.14.129", "2001:7fd::1"],
    ["199.7.83.42", "2001:500:9f::42"],
    ["202.12.27.33", "2001:dc3::35"],
];

/// KSK-2017 and KSK-2024, as IANA publishes them.
const PUBLIC_KEYS: &str = "\
. DS 20326 8 2 E06D44B80B8F1D39A95C0B0D7C65D08458E880409BBC683457104237C7F8EC8D
. DS 38696 8 2 683D2D0ACB8C9B712A1948B27F741219298D0A450D612C483AF444A4C0FB2B16";

/// What a recursor starts from. The default is the public DNS.
#[derive(Clone, Debug, Default)]
pub struct Roots {
    /// Where iteration starts.
    pub hints: RootHints,
    /// Where validation starts.
    pub anchors: TrustAnchors,
    /// Suffixes at and below which nothing is validated.
    pub insecure: Vec<Name>,
    /// Whether referrals to loopback and private addresses are followed.
    pub allow_private_servers: bool,
}

/// The root's servers.
#[derive(Clone, Debug)]
pub struct RootHints {
    /// Where they are.
    pub addresses: Vec<IpAddr>,
    /// The names that their certificates would hold.
    pub hosts: Vec<Name>,
}

impl RootHints {
    /// The addresses that `records` give for the root's name servers, if they give any.
    pub fn among(records: &[Record]) -> Option<Self> {
        let hosts = records.iter().filter_map(|record| match &record.data {
            RData::NS(host) if record.name.is_root() => Some(&host.0),
            _ => None,
        });
        let hosts: HashSet<_> = hosts.collect();
        let is_glue = |record: &&Record| hosts.is_empty() || hosts.contains(&record.name);
        let glue = records.iter().filter(is_glue);
        let (addresses, hosts): (Vec<_>, HashSet<_>) = glue
            .filter_map(|record| Some((record.data.ip_addr()?, record.name.clone())))
            .unzip();
        let hosts = hosts.into_iter().collect();
        (!addresses.is_empty()).then_some(Self { addresses, hosts })
    }
}

impl Default for RootHints {
    fn default() -> Self {
        let host = |letter| Name::from_ascii(format!("{letter}.root-servers.net."));
        let addresses = PUBLIC_ROOT.as_flattened().iter();
        Self {
            addresses: addresses.flat_map(|it| it.parse()).collect(),
            hosts: ('a'..='m').flat_map(host).collect(),
        }
    }
}

/// DS and DNSKEY records, for any zones. With none, nothing is validated.
#[derive(Clone, Debug)]
pub struct TrustAnchors(pub Vec<Record>);

impl TrustAnchors {
    /// The DS and DNSKEY records among `records`, if there are any.
    pub fn among(records: &[Record]) -> Option<Self> {
        use DNSSECRData::{DNSKEY, DS};
        let is_anchor = |record: &&Record| matches!(record.data, RData::DNSSEC(DS(_) | DNSKEY(_)));
        let anchors = Vec::from_iter(records.iter().filter(is_anchor).cloned());
        (!anchors.is_empty()).then_some(Self(anchors))
    }
}

impl Default for TrustAnchors {
    fn default() -> Self {
        Self(Reader::from_text(PUBLIC_KEYS).flatten().collect())
    }
}

/// Keeps the anchors' successors and revocations (RFC 5011) across restarts. It reports its own
/// failures: validation goes on from the configured anchors.
pub trait AnchorLog: Send + Sync {
    /// What was last written, if anything.
    fn read(&self) -> Option<String>;
    /// Replaces it.
    fn write(&self, text: &str);
    /// Moves it out of the way, since it cannot be understood.
    fn set_aside(&self);
}
