//! What `dig` gets, from zones that NSD serves.

use std::process::Command;

use anyhow::Result;
use pdns_testbed::{Zone, free_address};

use crate::world::{World, dig, look_up, plan, routed, run};
use crate::{ONE, TWO};

#[tokio::test(flavor = "multi_thread")]
async fn dig_gets_the_answer_over_every_transport() -> Result<()> {
    let world = World::new(plan().serve_nsd()?, &["alias.clinic.example"], &[]).await?;
    let (tls, https) = (free_address(), free_address());
    let proxy = world
        .proxy(&[
            &format!("--listen-tls={tls}"),
            &format!("--listen-https={https}"),
        ])
        .await?;
    for (server, transport) in [
        (proxy.address(), "+notcp"),
        (proxy.address(), "+tcp"),
        (tls, "+tls"),
        (https, "+https"),
        (https, "+https-get"),
    ] {
        let output = dig(server, &format!("+short {transport} alias.clinic.example")).await?;
        assert_eq!(output, format!("edge.cdn.plain.\n{TWO}\n"), "{transport}");
    }
    assert_eq!(routed(&proxy, "pir").await?, 1.0);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn dnssec_flags_behave_alike_on_a_hit_and_a_miss() -> Result<()> {
    let world = World::new(plan().serve_nsd()?, &["hit.clinic.example"], &[]).await?;
    let proxy = world.proxy(&[]).await?;
    for host in ["hit.clinic.example", "miss.clinic.example"] {
        for (options, authentic, signed) in [
            ("+noadflag", false, false),
            ("+adflag", true, false),
            ("+dnssec", true, true),
            ("+dnssec AAAA", true, true),
        ] {
            let output = dig(proxy.address(), &format!("{host} {options}")).await?;
            let got = (
                output.contains(" ra ad;"),
                output.contains("RRSIG") && output.contains("NSEC"),
            );
            assert_eq!(got, (authentic, signed), "{output}");
        }
    }
    assert_eq!(
        (
            routed(&proxy, "pir").await?,
            routed(&proxy, "iterative").await?
        ),
        (2.0, 2.0)
    );
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_bogus_answer_is_explained_and_given_only_to_those_who_check_for_themselves() -> Result<()>
{
    let expired = Zone::new("expired.example.", &format!("www A {ONE}"))
        .signed_with("ECDSAP256SHA256", "-i 20200101 -e 20200201");
    let world = World::new(plan().zone(expired).serve_nsd()?, &[], &[]).await?;
    let proxy = world.proxy(&[]).await?;
    assert_eq!(
        dig(proxy.address(), "+short +cd www.expired.example")
            .await?
            .trim(),
        ONE
    );
    assert_eq!(
        look_up(&proxy, "www.expired.example").await?,
        "ServFail EDE 7"
    );
    let lenient = world.proxy(&["--insecure=expired.example"]).await?;
    assert_eq!(look_up(&lenient, "www.expired.example").await?, ONE);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_validating_stub_works_behind_it() -> Result<()> {
    let world = World::new(plan().serve_nsd()?, &["hit.clinic.example"], &[]).await?;
    let proxy = world.proxy(&[]).await?;
    let anchor = std::fs::read_to_string(world.tree.anchor_file())?;
    let [.., tag, algorithm, digest_type, digest] =
        anchor.split_whitespace().collect::<Vec<_>>()[..]
    else {
        panic!("{anchor}")
    };
    std::fs::write(
        proxy.path("anchor"),
        format!("trust-anchors {{ . static-ds {tag} {algorithm} {digest_type} \"{digest}\"; }};"),
    )?;
    for question in [
        ["hit.clinic.example", "A"],
        ["hit.clinic.example", "AAAA"],
        ["miss.clinic.example", "A"],
        ["absent.example", "A"],
    ] {
        let mut delv = Command::new("delv");
        delv.arg("-a")
            .arg(proxy.path("anchor"))
            .args(["@127.0.0.1", "-p", &proxy.address().port().to_string()])
            .args(question);
        let (_, output) = run(delv).await?;
        assert!(output.contains("fully validated"), "{question:?}: {output}");
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn what_is_no_ordinary_query_gets_its_error() -> Result<()> {
    let world = World::listing(&[]).await?;
    let proxy = world.proxy(&[]).await?;
    for (options, status) in [
        ("+edns=1 +noednsnegotiation", "BADVERS"),
        ("+opcode=5", "NOTIMP"),
        ("CH TXT", "REFUSED"),
        ("+header-only", "FORMERR"),
    ] {
        let output = dig(proxy.address(), &format!("a.clinic.example {options}")).await?;
        assert!(output.contains(&format!("status: {status}")), "{output}");
    }
    assert!(world.take_queries().is_empty());
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_name_whose_signatures_found_no_room_is_a_miss_only_for_a_client_that_wants_them()
-> Result<()> {
    // About half of these signatures fit a cache of 1 MiB: those that come first.
    let signature = format!(
        "RRSIG A 8 3 60 20400101000000 20200101000000 1 clinic.example. {}",
        "A".repeat(800)
    );
    let host = |number| format!("n{number}.clinic.example.");
    let lines = (0..3000).map(|it| format!("{0} 60 A {ONE}\n{0} 60 {signature}\n", host(it)));
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, String::from_iter(lines))?;
    let zone = format!("--zone={}", file.path().display());
    let world = World::new(plan().serve()?, &[], &[&zone]).await?;
    let proxy = world.proxy(&[]).await?;
    world.take_queries();
    for host in (0..3000).step_by(100).map(host) {
        assert_eq!(look_up(&proxy, &host).await?, ONE);
        assert!(!world.take_heard().contains(&host));
        for _ in 0..2 {
            let output = dig(proxy.address(), &format!("+dnssec {host}")).await?;
            assert!(output.contains("RRSIG") && output.contains(ONE), "{output}");
        }
        world.take_heard();
    }
    assert_eq!(world.take_queries().len(), 30);
    assert!((1.0..30.0).contains(&routed(&proxy, "iterative").await?));
    Ok(())
}
