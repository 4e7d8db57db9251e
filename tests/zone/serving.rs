//! Transfers, the secondary, and `query`.

use std::process::Command;

use anyhow::Result;
use pdns_testbed::{Replicas, binary, eventually};
use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;

use crate::{ZONE, add, added, agreed, assert_fails, dig, run};

#[tokio::test]
async fn after_random_updates_all_replicas_and_nsd_hold_one_zone_that_ldns_accepts() -> Result<()> {
    // They take several messages to transfer.
    let bulk = String::from_iter((0..60).map(|at| format!("host{at} A 192.0.2.1\n")));
    let mut replicas = Replicas::found(4, &bulk)?.ready().await?;
    replicas.start_secondary()?;
    let serves = async |label: &str| {
        let answer = async || {
            dig(replicas.secondary, &[&format!("{label}.{ZONE}")])
                .ok()
                .filter(|it| it.contains(" A "))
        };
        eventually("NSD has the name", answer).await
    };
    serves("host0").await?;

    let names = ["a", "b.a", "c.b.a", "*.a", "*.b", "b", "x.y.z"];
    let changes = [
        "add {} 300 A 192.0.2.1",
        "add {} 60 TXT Text",
        "add {} 300 MX 1 Mail.example.",
        "add {} 300 NS ns.example.",
        "delete {} NS",
        "delete {}",
    ];
    let mut rng = StdRng::seed_from_u64(1);
    for at in 0..20 {
        let (name, change) = (
            names.choose(&mut rng).unwrap(),
            changes.choose(&mut rng).unwrap(),
        );
        let name = if change.contains("NS") {
            name.trim_start_matches("*.")
        } else {
            name
        };
        let change = change.replace("{}", &format!("{name}.{ZONE}"));
        replicas.update(at % 4, &format!("zone {ZONE}\nupdate {change}"))?;
    }
    let cut = format!("update add cut.{ZONE} 300 NS ns.cut.{ZONE}");
    replicas.update(
        0,
        &[cut, add("ns.cut"), add("*.any"), add("last")].join("\n"),
    )?;
    let zone = agreed(&replicas, &[0, 1, 2, 3]).await?;
    assert!(zone.contains(&added("*.any")) && zone.contains(&added("ns.cut")));

    // The zone's refresh time is an hour, so only NOTIFY can have brought this.
    assert_eq!(serves("last").await?, added("last"));
    for question in
        ["q.any", "absent", "ns.cut", "a", "y.z", "q.b"].map(|it| format!("{it}.{ZONE}"))
    {
        let [ours, theirs] = [replicas.members[0].address(), replicas.secondary].map(|server| {
            let reply = dig(server, &["+dnssec", "+authority", &question]).unwrap();
            // NSD adds the zone's own servers to an answer.
            let is_extra = |it: &&str| {
                it.starts_with(ZONE) && (it.contains("IN NS ") || it.contains("RRSIG NS "))
            };
            std::collections::BTreeSet::from_iter(
                reply.lines().filter(|it| !is_extra(it)).map(String::from),
            )
        });
        assert_eq!(ours, theirs, "{question}");
    }

    let primary = replicas.members[1].address();
    let changes = dig(primary, &[ZONE, "IXFR=1"])?;
    assert!(
        changes.contains(&added("last")) && !changes.contains("host30"),
        "{changes}"
    );
    assert_eq!(dig(primary, &[ZONE, "IXFR=1000"])?.lines().count(), 1);
    assert_eq!(dig(primary, &[ZONE, "IXFR=0"])?, zone);
    assert!(!dig(primary, &["-b127.0.0.2", ZONE, "AXFR"])?.contains("SOA"));
    Ok(())
}

/// Threat model: no single word.
#[tokio::test]
async fn query_prints_the_validated_answer_of_the_majority() -> Result<()> {
    let records = "www A 192.0.2.7\n*.any A 192.0.2.7\nx.deep TXT x\nin CNAME www\nout CNAME example.\n\
        moved DNAME any\ncut NS ns.example.";
    let mut replicas = Replicas::found(4, records)?.ready().await?;
    let query =
        |replicas: &Replicas, label| replicas.command(0, &["query", &format!("{label}.{ZONE}")]);
    for (label, wanted) in [
        ("www", &*added("www")),
        ("a.b.any", &added("a.b.any")),
        ("in", &added("www")),
        ("a.moved", &added("a.any")),
        ("out", "CNAME example.\n"),
        ("deep", "; no records of this type\n"),
        ("absent", "; no such name\n"),
        ("a.cut", "is delegated, so ask its own servers\n"),
    ] {
        let shown = query(&replicas, label)?;
        assert!(
            shown.ends_with(&format!("{wanted}; 4 of 4 replicas agree\n")),
            "{shown}"
        );
    }

    let ds = replicas.command(0, &["ds"])?;
    let mut remote = Command::new(binary("pdns-zone")?);
    remote
        .args(["ds", "--group"])
        .arg(replicas.path("group.toml"));
    assert_eq!(
        run(remote.arg("--state-dir").arg(replicas.path("none")))?,
        ds
    );
    let anchor = replicas.path("anchor");
    let anchored = [
        "query",
        ZONE,
        "NS",
        "--trust-anchor",
        anchor.to_str().unwrap(),
    ];
    std::fs::write(&anchor, &ds)?;
    replicas.command(0, &anchored)?;
    std::fs::write(&anchor, format!("{}00000000\n", &ds[..ds.len() - 9]))?;
    assert_fails(replicas.command(0, &anchored), "no answer has a majority");

    // Another group's replica takes a member's place, and serves the zone under its own key.
    let liar = Replicas::found(4, "www A 203.0.113.66")?.ready().await?;
    let (file, theirs) = (
        replicas.path("group.toml"),
        liar.members[0].address().to_string(),
    );
    let group = std::fs::read_to_string(&file)?;
    std::fs::write(
        &file,
        group.replace(&replicas.members[3].address().to_string(), &theirs),
    )?;
    let shown = query(&replicas, "www")?;
    assert!(
        shown.starts_with(&format!(
            "{}; 3 of 4 replicas agree\n; {theirs} fails",
            added("www")
        )),
        "{shown}"
    );
    replicas.members[2].kill();
    assert_fails(query(&replicas, "www"), "no answer has a majority");
    Ok(())
}
