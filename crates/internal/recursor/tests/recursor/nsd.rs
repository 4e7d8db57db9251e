//! Agreement with NSD and ldns.

use hickory_proto::op::ResponseCode::{NXDomain, NoError};
use hickory_proto::rr::RecordType::{A, AAAA, DNSKEY, DS};
use pdns_dns::zonefile::Reader;
use pdns_recursor::Reason;
use pdns_testbed::{Plan, Zone, name};

use crate::{ONE, failure};

const RECORDS: &str = "www A 192.0.2.1
*.any A 192.0.2.2
*.alias CNAME WWW
x.empty A 192.0.2.1
old DNAME Any";

#[tokio::test]
async fn every_algorithm_and_kind_of_denial_validates() {
    let signings = [
        ("ECDSAP256SHA256", ""),
        ("ECDSAP384SHA384", "-n -t 5 -s abcd"),
        ("RSASHA256", "-n -t 0"),
        ("RSASHA512", ""),
        ("RSASHA1", ""),
        ("ED25519", "-n -t 0"),
    ];
    let zone = |(algorithm, options)| {
        Zone::new(&format!("{algorithm}.example."), RECORDS).signed_with(algorithm, options)
    };
    let tree = signings
        .into_iter()
        .map(zone)
        .fold(Plan::new(), Plan::zone)
        .serve_nsd()
        .unwrap();
    let recursor = tree.recursor().build(tree.network());
    for (algorithm, _) in signings {
        for (label, kind, code, found) in [
            ("www.", A, NoError, true),
            ("www.", AAAA, NoError, false),
            ("www.", DS, NoError, false),
            ("a.b.any.", A, NoError, true),
            ("a.b.any.", AAAA, NoError, false),
            ("*.any.", A, NoError, true),
            ("a.alias.", A, NoError, true),
            ("a.old.", A, NoError, true),
            ("a.old.", AAAA, NoError, false),
            ("empty.", A, NoError, false),
            ("a.b.empty.", A, NXDomain, false),
            ("absent.", A, NXDomain, false),
            ("", DS, NoError, true),
            ("", DNSKEY, NoError, true),
        ] {
            let host = name(&format!("{label}{algorithm}.example"));
            let resolution = recursor
                .resolve(&host, kind)
                .await
                .unwrap_or_else(|failure| panic!("{host} {kind}: {failure}"));
            let has_type = resolution
                .answers
                .iter()
                .any(|record| record.record_type() == kind);
            assert_eq!(
                (resolution.code, has_type, resolution.secure),
                (code, found, true),
                "{host} {kind}"
            );
        }
    }
}

#[tokio::test]
async fn zones_outside_the_chain_of_trust_resolve_unsigned_and_expired_ones_fail() {
    let zones = [
        Zone::new("unsigned.example.", RECORDS),
        Zone::new("island.example.", RECORDS).signed().without_ds(),
        Zone::new("orphan.plain.", RECORDS).signed(),
        Zone::new("ed448.example.", RECORDS).signed_with("ED448", ""),
        Zone::new("optout.example.", "")
            .on("registry")
            .signed_with("ECDSAP256SHA256", "-n -p -t 0"),
        Zone::new("a.b.optout.example.", RECORDS),
        Zone::new("firm.example.", "alias CNAME www.a.b").signed(),
        Zone::new("a.b.firm.example.", RECORDS),
        Zone::new("expired.example.", RECORDS)
            .signed_with("ECDSAP256SHA256", "-i 20200101 -e 20200201"),
        Zone::new("early.example.", RECORDS)
            .signed_with("ECDSAP256SHA256", "-i 20800101 -e 20800201"),
        Zone::new("costly.example.", RECORDS).signed_with("ECDSAP256SHA256", "-n -t 200"),
    ];
    let tree = zones
        .into_iter()
        .fold(Plan::new(), Plan::zone)
        .serve_nsd()
        .unwrap();
    let recursor = tree.recursor().build(tree.network());
    for zone in [
        "unsigned.example",
        "island.example",
        "orphan.plain",
        "ed448.example",
        "a.b.optout.example",
        "a.b.firm.example",
    ] {
        let resolution = recursor
            .resolve(&name(&format!("www.{zone}")), A)
            .await
            .unwrap_or_else(|failure| panic!("{zone}: {failure}"));
        assert_eq!(
            (crate::texts(&resolution), resolution.secure),
            (vec![ONE.to_owned()], false),
            "{zone}"
        );
        assert_eq!(resolution.source.unwrap().zone, name(zone));
    }
    assert!(
        !recursor
            .resolve(&name("absent.costly.example"), A)
            .await
            .unwrap()
            .secure
    );
    assert_eq!(
        crate::addresses(&recursor, "alias.firm.example").await,
        [ONE]
    );
    assert_eq!(
        failure(&recursor, "www.expired.example").await,
        Reason::SignatureExpired
    );
    assert_eq!(
        failure(&recursor, "www.early.example").await,
        Reason::SignatureNotYetValid
    );
}

#[tokio::test]
async fn every_type_reads_as_nsd_serves_it_and_validates() {
    let text = r#"a MX 10 Mail
a TXT "one \"two\"" three "\255" ""
a SRV 1 2 5060 Sip
a NAPTR 100 10 "u" "E2U+sip" "!^.*$!sip:a@b!" .
a CAA 0 issue "%%%%%"
a HINFO "PC" "Linux"
a RP Admin Info
a AFSDB 1 Afs
a MINFO Owner Errors
a LOC 52 22 23.5 N 4 53 32 W -2m 1m 10000m 10m
a SSHFP 4 2 abcdef01
a TLSA 3 1 1 ( abcd ef01 )
a URI 10 1 "https://shop.example/"
a EUI48 00-00-5e-00-53-2a
a HTTPS 1 . alpn=h2,h3 port=8443 ipv4hint=192.0.2.1,192.0.2.2 ipv6hint=2001:db8::1
a SVCB 0 svc
a CSYNC 66 3 A NS AAAA
a OPENPGPKEY AQID
a TYPE65280 \# 2 abcd"#;
    let tree = Plan::new()
        .zone(Zone::new("types.example.", text).signed())
        .serve_nsd()
        .unwrap();
    let recursor = tree.recursor().build(tree.network());
    for record in Reader::from_text(text)
        .with_origin(name("types.example"))
        .map(Result::unwrap)
    {
        let resolution = recursor
            .resolve(&record.name, record.record_type())
            .await
            .unwrap_or_else(|failure| panic!("{record}: {failure}"));
        assert!(resolution.secure, "{record}");
        let text = |data| format!("{data:?}").to_lowercase();
        let lower = |data: &hickory_proto::rr::RData| match data {
            hickory_proto::rr::RData::Unknown { rdata, .. } => {
                format!("{:?}", rdata.anything.to_ascii_lowercase())
            }
            data => text(data.clone()),
        };
        assert_eq!(lower(&resolution.answers[0].data), lower(&record.data));
    }
}
