//! The routes of a miss, none of which falls back to another.

use std::net::SocketAddr;

use anyhow::Result;
use pdns_testbed::{Certificate, Plan, Program, eventually, free_address};
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};

use crate::ONE;
use crate::world::{World, control, look_up, plan, routed};

/// A second proxy, as the resolver that a user already runs, and its DoH address.
async fn upstream(world: &World) -> Result<(Program, SocketAddr)> {
    let https = free_address();
    Ok((
        world.proxy(&[&format!("--listen-https={https}")]).await?,
        https,
    ))
}

/// Takes one miss through `upstream`, then finds that without it nothing is answered or sent.
async fn carries_every_miss(
    world: &World,
    mut upstream: Program,
    route: &str,
    flags: &[&str],
) -> Result<()> {
    let proxy = world.proxy(flags).await?;
    assert_eq!(look_up(&proxy, "a.clinic.example").await?, ONE);
    assert_eq!(routed(&proxy, route).await?, 1.0);
    assert!(
        control(&proxy, &["query", "a.clinic.example"])
            .await?
            .1
            .contains("validated")
    );
    upstream.kill();
    world.take_heard();
    assert!(
        look_up(&proxy, "b.clinic.example")
            .await?
            .starts_with("ServFail EDE")
    );
    assert_eq!(world.take_heard(), [""; 0]);
    assert!(
        control(&proxy, &["status"])
            .await?
            .1
            .contains("--on-miss fails")
    );
    Ok(())
}

/// Threat model: no fallback.
#[tokio::test(flavor = "multi_thread")]
async fn a_resolver_that_the_user_runs_carries_every_miss() -> Result<()> {
    let world = World::listing(&[]).await?;
    let (upstream, _) = upstream(&world).await?;
    let flag = format!("--on-miss={}", upstream.address());
    carries_every_miss(&world, upstream, "forward", &[&flag]).await
}

/// Threat model: no fallback.
#[tokio::test(flavor = "multi_thread")]
async fn doh_carries_every_miss() -> Result<()> {
    let world = World::listing(&[]).await?;
    let (upstream, https) = upstream(&world).await?;
    carries_every_miss(
        &world,
        upstream,
        "doh",
        &[
            "--on-miss=doh",
            &format!("--doh=https://pir.example:{}=127.0.0.1", https.port()),
        ],
    )
    .await
}

/// Threat model: no fallback.
#[tokio::test(flavor = "multi_thread")]
async fn tor_carries_every_miss_and_is_given_the_host_name() -> Result<()> {
    let world = World::listing(&[]).await?;
    let (upstream, https) = upstream(&world).await?;
    let socks = TcpListener::bind("127.0.0.1:0").await?;
    let flag = format!("--socks={}", socks.local_addr()?);
    tokio::spawn(async move {
        let (mut client, _) = socks.accept().await?;
        for (request, reply) in [
            (&b"\x05\x02\0\x02"[..], &b"\x05\0"[..]),
            (
                b"\x05\x01\0\x03\x0bpir.example\x01\xbb",
                b"\x05\0\0\x01\0\0\0\0\0\0",
            ),
        ] {
            let mut heard = vec![0; request.len()];
            client.read_exact(&mut heard).await?;
            assert_eq!(heard, request);
            client.write_all(reply).await?;
        }
        copy_bidirectional(&mut client, &mut TcpStream::connect(https).await?).await
    });
    carries_every_miss(
        &world,
        upstream,
        "tor",
        &["--on-miss=tor", &flag, "--doh=https://pir.example"],
    )
    .await
}

/// Threat model: no fallback.
#[tokio::test(flavor = "multi_thread")]
async fn refuse_lets_nothing_but_pir_out() -> Result<()> {
    let world = World::listing(&["hit.clinic.example"]).await?;
    world.take_heard();
    let proxy = world.proxy(&["--on-miss=refuse"]).await?;
    assert_eq!(look_up(&proxy, "hit.clinic.example").await?, ONE);
    assert_eq!(
        look_up(&proxy, "miss.clinic.example").await?,
        "ServFail EDE 15"
    );
    assert_eq!(world.take_heard(), [""; 0]);
    Ok(())
}

/// Threat model: no fallback.
#[tokio::test(flavor = "multi_thread")]
async fn the_shortcut_is_taken_only_when_trusted() -> Result<()> {
    let world = World::new(plan().serve()?, &["edge.cdn.plain"], &[]).await?;
    for (flags, route, servers) in [
        (&["--shortcut=trust"][..], "shortcut", 1),
        (&["--shortcut=off"], "iterative", 3),
        (&[], "iterative", 3),
    ] {
        let proxy = world.proxy(flags).await?;
        world.take_heard();
        // The entry has no TXT, but names the server.
        let (_, output) = control(&proxy, &["query", "edge.cdn.plain", "TXT"]).await?;
        assert!(output.contains(&format!("route    {route}")), "{output}");
        let asked: std::collections::HashSet<_> = world
            .tree
            .memory()
            .take_heard()
            .iter()
            .map(|heard| heard.server)
            .collect();
        assert!(
            asked.len() == servers && asked.contains(&Plan::address("cdn")),
            "{asked:?}"
        );
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn the_resolvers_own_address_is_looked_up_by_the_route_for_misses() -> Result<()> {
    let zone = pdns_testbed::Zone::new("pir.example.", "@ A 127.0.0.1");
    let world = World::new(plan().zone(zone).serve()?, &[], &[]).await?;
    let url = format!(
        "--server=https://pir.example:{}",
        world.server.address().port()
    );
    let proxy = (world.tree.launch("pdns-proxy", &world.certificate)?)
        .args([&url, "--on-miss=iterate"])
        .ready()
        .await?;
    eventually("it is healthy", async || {
        control(&proxy, &["status"])
            .await
            .ok()
            .filter(|(healthy, _)| *healthy)
    })
    .await?;
    assert!(world.take_heard().contains(&"pir.example.".to_owned()));
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_slow_clock_stops_no_encrypted_route_but_an_expired_certificate_does() -> Result<()> {
    let tree = plan().serve()?;
    for (years, works) in [(3000..3001, true), (2020..2021, false)] {
        let certificate = Certificate::valid_in(years, &["pir.example"])?;
        let in_an_outage = |flags: &[&str]| {
            tree.launch("pdns-proxy", &certificate)?
                .args([
                    &format!("--server=https://{}", free_address()),
                    "--outage-after=1s",
                    "--on-outage=miss",
                ])
                .args(flags)
                .spawn()
        };
        let https = free_address();
        let mut upstream =
            in_an_outage(&["--on-miss=iterate", &format!("--listen-https={https}")])?;
        upstream.wait_for("/healthz").await?;
        let doh = format!("--doh=https://pir.example:{}=127.0.0.1", https.port());
        let mut proxy = in_an_outage(&["--on-miss=doh", &doh])?;
        proxy.wait_for("/healthz").await?;
        eventually("the outcome is plain", async || {
            let (_, shown) = control(&proxy, &["query", "ntp.clinic.example"])
                .await
                .ok()?;
            let is_refused = proxy.log().contains("certificate expired");
            assert!(if works {
                !is_refused
            } else {
                !shown.contains(ONE)
            });
            (is_refused || shown.contains(ONE)).then_some(())
        })
        .await?;
    }
    Ok(())
}
