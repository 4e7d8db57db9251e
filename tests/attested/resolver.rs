use std::time::Instant;

use anyhow::{Context, Result};
use pdns_client::{Client, Lookup};
use pdns_testbed::{Program, Tpm, Wiretap, eventually, name};
use tokio::process::Command;

use crate::world::{HOST, World, dot, run};

/// What a client that knows nothing of attestation gets.
async fn dig(world: &World, resolver: &Program, label: &str) -> Result<String> {
    let output = Command::new("dig")
        .args([
            "@127.0.0.1",
            "-p",
            &resolver.address().port().to_string(),
            "+time=60",
            "+tries=1",
        ])
        .arg(format!("+tls-ca={}", world.certificate.ca_file().display()))
        .args([
            format!("+tls-hostname={HOST}"),
            format!("{label}.clinic.example"),
        ])
        .output()
        .await
        .context("cannot run dig")?;
    Ok(String::from_utf8(output.stdout)?)
}

#[tokio::test]
async fn dig_gets_validated_answers_and_each_cache_does_what_the_resolver_claims() -> Result<()> {
    let (world, tpm) = (World::start().await?, Tpm::start().await?);
    for (mode, asks_again) in [("scan", false), ("plain", false), ("off", true)] {
        let resolver = world
            .resolver(&tpm, &["--cache", mode, "--log-level=debug"])
            .await?;
        let shown =
            std::fs::read_to_string(world.save("shown", &["inspect", &dot(&resolver)]).await?)?;
        assert!(
            shown.contains(&format!("claims    cache {mode}\n")),
            "{shown}"
        );
        for asks in [true, asks_again] {
            let reply = dig(&world, &resolver, "oncology").await?;
            assert!(
                reply.contains("192.0.2.1") && reply.contains(" ad;"),
                "{reply}"
            );
            assert_eq!(world.times_heard("oncology") > 0, asks, "{mode}");
        }
        assert!(!resolver.log().contains("oncology") && !resolver.path("state").exists());
    }
    Ok(())
}

#[tokio::test]
async fn under_mix_a_hit_is_held_back_and_names_are_handed_over_as_claimed() -> Result<()> {
    let (world, tpm) = (World::start().await?, Tpm::start().await?);
    let server = world.server.url(HOST);
    let resolver = world
        .resolver(
            &tpm,
            &["--mix=200ms", "--resolver", &server, "--batch-interval=1s"],
        )
        .await?;
    let shown = std::fs::read_to_string(
        world
            .save("shown", &["inspect", &dot(&resolver), "--json"])
            .await?,
    )?;
    let claims = &serde_json::from_str::<serde_json::Value>(&shown)?["claims"];
    assert_eq!([&claims["mix"], &claims["handover"]], ["200ms", "1s"]);
    assert!(
        dig(&world, &resolver, "oncology")
            .await?
            .contains("192.0.2.1")
    );
    // Two turns at the least. A busy machine can only make it longer.
    let start = Instant::now();
    assert!(
        dig(&world, &resolver, "oncology")
            .await?
            .contains("192.0.2.1")
    );
    assert!(start.elapsed().as_millis() >= 200);

    let client = Client::builder(server.parse()?, world.certificate.trust()?).build()?;

    let wanted = name("oncology.clinic.example");
    eventually("the PDNS resolver holds the name", async || {
        matches!(client.lookup(&wanted).await.ok()?.lookup, Lookup::Hit(_)).then_some(())
    })
    .await
}

/// The names that wait are in a hash set, whose buckets the host can see being used.
#[tokio::test]
async fn a_hit_in_the_scanned_cache_is_not_noted_for_the_handover() -> Result<()> {
    let (world, tpm) = (World::start().await?, Tpm::start().await?);
    let tap = Wiretap::start(&world.certificate, &world.server.url(HOST))?;
    let flags = ["--resolver", &tap.url(HOST), "--batch-interval=1s"];
    let resolver = world.resolver(&tpm, &flags).await?;
    let mut sent = String::new();
    for (labels, miss) in [
        (&["oncology"][..], "oncology"),
        (&["oncology", "surgery"], "surgery"),
    ] {
        for label in labels {
            assert!(dig(&world, &resolver, label).await?.contains("192.0.2.1"));
        }
        eventually("the miss is handed over", async || {
            for (request, _) in tap.take() {
                sent += &String::from_utf8_lossy(request.body());
            }
            sent.contains(miss).then_some(())
        })
        .await?;
    }
    assert_eq!(sent.matches("oncology").count(), 1);
    Ok(())
}

#[tokio::test]
async fn a_resolver_without_a_chip_does_not_start_and_says_why() -> Result<()> {
    let world = World::start().await?;
    let absent = format!("--attest=tpm:{}", world.path("absent"));
    for (flag, wanted) in [
        ("--cache=scan", "add --attest"),
        (&absent, "absent (--attest)"),
        ("--attest-pcrs=0-16", "reset PCR 16"),
    ] {
        let (started, said) = run(
            "pdns-attested",
            [vec!["resolver".into(), flag.into()], world.flags()].concat(),
        )
        .await?;
        assert!(!started && said.contains(wanted), "{said}");
    }
    Ok(())
}

#[tokio::test]
async fn inspect_finds_its_host_in_the_tree_of_the_root_hints() -> Result<()> {
    let (world, tpm) = (World::start().await?, Tpm::start().await?);
    let resolver = world.resolver(&tpm, &[]).await?;
    world
        .policy("policy", &dot(&resolver).replace("=127.0.0.1", ""))
        .await
        .map(drop)
}
