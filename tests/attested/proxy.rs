use anyhow::Result;
use pdns_testbed::{Program, Tpm, eventually, free_address};

use crate::world::{HOST, World, control, dot, look_up, queries, run};

/// The lookup fails, no name server hears of it, and `status` gives the reason.
async fn is_told_nothing(world: &World, proxy: &Program, reason: &str) -> Result<()> {
    assert_eq!(look_up(proxy, "oncology").await?, None);
    assert_eq!(world.times_heard("oncology"), 0);
    let (is_well, status) = control(proxy, &["status"]).await?;
    assert!(
        !is_well && status.contains("attestation failed") && status.contains(reason),
        "{status}"
    );
    assert!(!proxy.log().contains("oncology"));
    Ok(())
}

/// Threat model: no proof, no query.
#[tokio::test]
async fn a_resolver_that_fails_its_proof_gets_no_query_and_no_other_route_is_taken() -> Result<()> {
    let (world, tpm) = (World::start().await?, Tpm::start().await?);
    let mut resolver = world.resolver(&tpm, &[]).await?;
    let (url, policy) = (
        dot(&resolver),
        world.policy("policy", &dot(&resolver)).await?,
    );
    let flags = ["--on-miss=dot", "--dot", &url, "--attest-policy", &policy];
    let proxy = world.proxy(&flags).await?;
    assert_eq!(look_up(&proxy, "a").await?.unwrap(), "dot");
    resolver.restart().await?;
    assert_eq!(look_up(&proxy, "b").await?.unwrap(), "dot");

    resolver.kill();
    tpm.measure(4)?;
    resolver.restart().await?;
    is_told_nothing(&world, &proxy, "pcr4 is ").await?;
    let own = [
        world.flags(),
        vec![format!("--server={}", world.server.url(HOST))],
    ]
    .concat();
    let arguments = Vec::from_iter(
        ["doctor"]
            .into_iter()
            .chain(flags)
            .chain(own.iter().map(String::as_str)),
    );
    let (is_well, findings) = control(&proxy, &arguments).await?;
    assert!(
        !is_well && findings.contains(&format!("PROBLEM  {url}: attestation failed: pcr4 is ")),
        "{findings}"
    );
    assert_eq!(queries(&resolver).await?, 0.0);
    Ok(())
}

/// Threat model: no proof, no query.
#[tokio::test]
async fn misses_fail_over_among_dot_servers_but_only_to_one_that_proves_itself() -> Result<()> {
    let (world, tpm) = (World::start().await?, Tpm::start().await?);
    let (mut first, last) = (
        world.resolver(&tpm, &[]).await?,
        world.resolver(&tpm, &[]).await?,
    );
    let plain = world.resolver(&tpm, &["--cache=plain"]).await?;
    let policy = world.policy("policy", &dot(&first)).await?;
    let [a, b, c] = [&first, &plain, &last].map(dot);
    let proxy = world
        .proxy(&[
            "--on-miss=dot",
            "--dot",
            &a,
            "--dot",
            &b,
            "--dot",
            &c,
            "--attest-policy",
            &policy,
        ])
        .await?;
    assert!(look_up(&proxy, "a").await?.is_some());
    first.kill();
    let before = queries(&last).await?;
    assert!(look_up(&proxy, "b").await?.is_some());
    assert!(queries(&last).await? > before);
    assert_eq!(queries(&plain).await?, 0.0);
    let told = format!("{b} is not used: attestation failed: cache is plain and not scan");
    eventually("status names it", async || {
        control(&proxy, &["status"])
            .await
            .ok()
            .filter(|(_, status)| status.contains(&told))
    })
    .await?;
    Ok(())
}

#[tokio::test]
async fn servers_without_evidence_fail_over_under_dot_and_doh_and_are_refused_under_a_policy()
-> Result<()> {
    let (world, tpm) = (World::start().await?, Tpm::start().await?);
    let [dead, tls, https] = [(); 3].map(|()| free_address());
    let _ordinary = world
        .proxy(&[
            "--on-miss=iterate",
            &format!("--listen-tls={tls}"),
            &format!("--listen-https={https}"),
        ])
        .await?;
    let flag = |route, scheme, address: std::net::SocketAddr| {
        format!("--{route}={scheme}://{HOST}:{}=127.0.0.1", address.port())
    };
    for (route, scheme, live) in [("dot", "tls", tls), ("doh", "https", https)] {
        let proxy = world
            .proxy(&[
                "--on-miss",
                route,
                &flag(route, scheme, dead),
                &flag(route, scheme, live),
            ])
            .await?;
        assert_eq!(look_up(&proxy, route).await?.unwrap(), route);
    }
    let misnamed = flag("dot", "tls", tls).replace(HOST, "other.example");
    assert_eq!(
        look_up(
            &world.proxy(&["--on-miss=dot", &misnamed]).await?,
            "oncology"
        )
        .await?,
        None
    );

    let resolver = world.resolver(&tpm, &[]).await?;
    let policy = world.policy("policy", &dot(&resolver)).await?;
    let proxy = world
        .proxy(&[
            "--on-miss=dot",
            &flag("dot", "tls", tls),
            "--attest-policy",
            &policy,
        ])
        .await?;
    is_told_nothing(&world, &proxy, "offers no evidence").await
}

/// Threat model: no proof, no query.
#[tokio::test]
async fn an_odoh_target_is_sent_queries_only_under_keys_that_it_has_proven() -> Result<()> {
    let (world, tpm) = (World::start().await?, Tpm::start().await?);
    let mut target = world
        .launch("pdns-oblivious", &["target", &tpm.flag(), "--rotate=3s"])?
        .ready()
        .await?;
    let url = target.url(HOST);
    let relay = world
        .launch("pdns-oblivious", &["relay", "--target", &url])?
        .ready()
        .await?;
    let policy = world.policy("policy", &url).await?;
    // Without its address, only the relay can reach the target.
    let (relay_url, hidden) = (relay.url(HOST), url.split('=').next().unwrap());
    let proxy = world
        .proxy(&[
            "--on-miss=odoh",
            "--odoh-relay",
            &relay_url,
            "--odoh-target",
            hidden,
            "--attest-policy",
            &policy,
        ])
        .await?;
    let mut count = 0;
    let mut is_answered = async || {
        count += 1;
        look_up(&proxy, &format!("n{count}")).await.unwrap()
    };
    assert_eq!(
        eventually("a miss is answered", &mut is_answered).await?,
        "odoh"
    );
    eventually(
        "a key has been replaced and the new one proven",
        async || {
            is_answered().await?;
            target
                .metric("pdns_oblivious_responses_total{status=\"401\"")
                .await
                .ok()?;
            is_answered().await
        },
    )
    .await?;

    target.kill();
    tpm.measure(4)?;
    target.restart().await?;
    is_told_nothing(&world, &proxy, "pcr4 is ").await
}

#[tokio::test]
async fn a_policy_for_a_route_that_cannot_prove_anything_stops_the_proxy() -> Result<()> {
    let flags = [
        "--check-config",
        "--server=https://pir.example=127.0.0.1",
        "--on-miss=doh",
        "--doh=https://doh.example=127.0.0.1",
        "--attest-policy=policy",
    ];
    let (is_valid, said) = run("pdns-proxy", flags).await?;
    assert!(
        !is_valid && said.contains("need --on-miss dot or odoh"),
        "{said}"
    );
    Ok(())
}
