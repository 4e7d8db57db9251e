//! Master files as people save them.

use std::fs;

use clap::{Args, Command, FromArgMatches};
use hickory_proto::rr::Record;
use pdns_daemon::{Flags, text};
use pdns_dns::zonefile::{Error, Reader};

const ZONE: &str = "; a title
$origin corp.example
$TTL 1h30m

@ IN SOA ns admin (
    1 ; serial
    1h 1h 1w 5m )
  NS ns
ns in 60 a 192.0.2.1
   TXT \"a;b\"";

fn records(text: &str) -> Vec<Record> {
    Reader::from_text(text).map(Result::unwrap).collect()
}

fn read(bytes: impl AsRef<[u8]>) -> Result<Vec<Record>, Error> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("corp.zone"), bytes).unwrap();
    fs::write(folder.path().join("part"), "www A 192.0.2.2").unwrap();
    text::records::<{ u64::MAX }>(&folder.path().join("corp.zone"))?.collect()
}

#[test]
fn every_encoding_and_line_ending_reads_alike() {
    let wanted = records(
        "corp.example. SOA ns.corp.example. admin.corp.example. 1 3600 3600 604800 300
corp.example. NS ns.corp.example.
ns.corp.example. A 192.0.2.1
ns.corp.example. TXT a\\;b",
    );
    let windows = format!("\u{feff}{}", ZONE.replace('\n', "\r\n"));
    let utf16 =
        |unit: fn(u16) -> [u8; 2]| windows.encode_utf16().flat_map(unit).collect::<Vec<_>>();
    for bytes in [
        ZONE.into(),
        ZONE.replace('\n', "\r").into(),
        windows.clone().into(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
    ] {
        let read = read(bytes).unwrap();
        assert_eq!(read, wanted);
        assert_eq!(
            read.iter().map(|record| record.ttl).collect::<Vec<_>>(),
            [5400, 5400, 60, 5400]
        );
    }
}

#[test]
fn an_included_file_has_its_own_origin() {
    let read = read("$ORIGIN a.\n$INCLUDE part b.\nmail A 192.0.2.3").unwrap();
    assert_eq!(read, records("www.b. A 192.0.2.2\nmail.a. A 192.0.2.3"));
}

#[test]
fn signed_zones_are_read() {
    let text = "z. DNSKEY 257 3 ED25519 l02Woi0iS8Aa25FQkUd9RMzZHJpBoRQwAQEX1SxZJA4=
z. RRSIG DNSKEY 15 1 3600 20300101000000 1700000000 3613 z. AQID AQID
z. NSEC3PARAM 1 0 0 -
0p9mhaveqvm6t7vbl5lop2u3t2rp3tom.z. NSEC3 1 1 12 aabbccdd 2t7b4g4vsa5smi47k61mv5bv1a22bojr NS SOA TYPE1234
z. ZONEMD 1 1 1 abcd";
    let kinds: Vec<_> = records(text)
        .iter()
        .map(|record| {
            (
                u16::from(record.record_type()),
                matches!(record.data, hickory_proto::rr::RData::DNSSEC(_)),
            )
        })
        .collect();
    assert_eq!(
        kinds,
        [(48, true), (46, true), (51, true), (50, true), (63, false)]
    );
}

#[test]
fn an_error_names_the_file_the_line_and_the_cause() {
    for (line, cause) in [
        ("a. A 192.0.2.999", "192.0.2.999"),
        ("a. A", "missing"),
        ("a. A 192.0.2.1 more", "more"),
        ("a. CH TXT x", "class IN"),
        ("a A 192.0.2.1", "$ORIGIN"),
        ("a. TXT \"open", "quotation"),
        ("a. TXT ( open\n\n", "parenthesis"),
        ("a. TYPE999 \\# 3 abcd", "2 bytes"),
        ("$INCLUDE absent", "absent"),
        ("$INCLUDE corp.zone", "itself"),
        ("$GENERATE 1-9 a$ A 192.0.2.$", "$GENERATE"),
        (&"x".repeat(2 << 20), "1 MiB"),
    ] {
        let error = read(format!("; first\r\n\r\n{line}"))
            .unwrap_err()
            .to_string();
        assert!(
            error.contains("corp.zone, line 3: ") && error.contains(cause),
            "{error}"
        );
    }
}

#[test]
fn hints_and_anchors_must_hold_something() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, ". NS a.root.\nb.root. A 192.0.2.1").unwrap();
    let roots = |flags: &[&str]| {
        let given = Flags::augment_args(Command::new("program"))
            .get_matches_from([&["program"], flags].concat());
        Flags::from_arg_matches(&given).unwrap().roots()
    };
    for (flag, lack) in [
        ("--root-hints", "no A or AAAA"),
        ("--trust-anchor", "no DS or DNSKEY"),
    ] {
        let error = roots(&[flag, file.path().to_str().unwrap()]).unwrap_err();
        assert!(error.to_string().contains(lack), "{error}");
    }
    assert_eq!(roots(&[]).unwrap().hints.addresses.len(), 26);
}
