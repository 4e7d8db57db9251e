//! Resolvers and name servers that go away.

use anyhow::Result;
use pdns_testbed::dnscrypt::Directory;
use pdns_testbed::{Certificate, Conduct, Program, Zone, eventually};

use crate::ONE;
use crate::relayed::until;
use crate::world::{World, control, look_up, plan, routed};

#[tokio::test(flavor = "multi_thread")]
async fn a_restart_of_the_server_goes_unseen() -> Result<()> {
    let mut world = World::listing(&["a.clinic.example", "b.clinic.example"]).await?;
    let proxy = world.proxy(&["--on-miss=refuse"]).await?;
    assert_eq!(look_up(&proxy, "a.clinic.example").await?, ONE);
    world.server.restart().await?;
    assert_eq!(look_up(&proxy, "b.clinic.example").await?, ONE);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stub_that_gives_up_on_a_stalled_server_retries_into_the_same_private_lookup()
-> Result<()> {
    let world = World::listing(&["a.clinic.example"]).await?;
    let proxy = world.proxy(&["--outage-after=14s"]).await?;
    world.take_heard();
    world.tap.set(Conduct::Silent);
    assert_eq!(
        look_up(&proxy, "a.clinic.example").await?,
        "ServFail EDE 22"
    );
    world.tap.set(Conduct::Honest);
    eventually("it is answered", async || {
        look_up(&proxy, "a.clinic.example")
            .await
            .ok()
            .filter(|got| got == ONE)
    })
    .await?;
    assert_eq!(world.take_heard(), [""; 0]);
    assert_eq!(proxy.metric("pdns_proxy_lookup_seconds_count").await?, 1.0);
    assert_eq!(proxy.metric("pdns_proxy_outage_periods_total").await?, 0.0);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_silent_server_makes_a_loud_miss_that_is_still_told_of_when_it_is_back() -> Result<()> {
    let world = World::listing(&["a.clinic.example", "b.clinic.example"]).await?;
    let proxy = world
        .proxy(&["--outage-after=2s", "--on-outage=miss"])
        .await?;
    world.tap.set(Conduct::Silent);
    assert_eq!(look_up(&proxy, "a.clinic.example").await?, ONE);
    assert!(!control(&proxy, &["status"]).await?.0);
    world.tap.set(Conduct::Honest);
    eventually("it recovers", async || {
        control(&proxy, &["status"])
            .await
            .ok()
            .filter(|(healthy, _)| *healthy)
    })
    .await?;
    assert_eq!(look_up(&proxy, "b.clinic.example").await?, ONE);
    assert_eq!(
        (
            routed(&proxy, "iterative").await?,
            routed(&proxy, "pir").await?
        ),
        (1.0, 1.0)
    );
    assert_eq!(proxy.log().matches("cannot use the resolver").count(), 1);
    let (_, status) = control(&proxy, &["status"]).await?;
    assert!(
        status.contains("1 name left with your address, seen by the zone's server"),
        "{status}"
    );
    assert_eq!(proxy.metric("pdns_proxy_outage_names_total").await?, 1.0);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn an_outage_can_be_a_failure_instead() -> Result<()> {
    let mut world = World::listing(&[]).await?;
    let proxy = world
        .proxy(&["--on-outage=refuse", "--outage-after=2s"])
        .await?;
    world.server.kill();
    world.take_heard();
    assert_eq!(
        look_up(&proxy, "a.clinic.example").await?,
        "ServFail EDE 23"
    );
    assert_eq!(world.take_heard(), [""; 0]);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_second_server_takes_over_from_a_silent_one() -> Result<()> {
    let world = World::listing(&["a.clinic.example", "b.clinic.example"]).await?;
    let proxy = world
        .proxy(&[
            "--on-miss=refuse",
            "--server",
            &world.server.url("pir.example"),
        ])
        .await?;
    eventually("both are connected", async || {
        control(&proxy, &["status"])
            .await
            .ok()
            .filter(|(_, status)| status.matches(": connected").count() == 2)
    })
    .await?;
    world.tap.set(Conduct::Silent);
    for host in ["a.clinic.example", "b.clinic.example"] {
        assert_eq!(look_up(&proxy, host).await?, ONE);
    }
    assert_eq!(world.take_queries().len(), 1);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_false_certificate_gets_nothing_and_a_wrong_pin_is_no_outage() -> Result<()> {
    let (world, other) = (
        World::listing(&[]).await?,
        Certificate::new(&["pir.example"])?,
    );
    let wrong_pin = vec![format!("--pin={}", "ab".repeat(32))];
    for (trust, is_outage) in [(wrong_pin, false), (other.flags(), true)] {
        let server = world.tap.url("pir.example");
        let proxy = distrustful(&world, &server, trust).await?;
        let answer = look_up(&proxy, "a.clinic.example").await?;
        assert_eq!(answer != "ServFail EDE 23", is_outage, "{answer}");
        assert_eq!(world.take_heard().concat().contains("clinic"), is_outage);
        assert!(world.take_requests().is_empty());
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_forgotten_pin_sends_no_name_elsewhere() -> Result<()> {
    let world = World::listing(&[]).await?;
    let server = Program::launch("pdns-server")?.args(world.tree.flags());
    let server = server.args(["--cache-size=1MiB"]).ready().await?;
    let authority = Certificate::new(&["pir.example"])?;
    let proxy = distrustful(&world, &server.url("localhost"), authority.flags()).await?;
    let answer = look_up(&proxy, "a.clinic.example").await?;
    assert_eq!(answer, "ServFail EDE 23");
    assert!(proxy.log().contains("no pin fits its key"));
    assert!(!world.take_heard().concat().contains("clinic"));
    Ok(())
}

/// A proxy that has said why it refuses `server`.
async fn distrustful(world: &World, server: &str, trust: Vec<String>) -> Result<Program> {
    let mut proxy = Program::launch("pdns-proxy")?
        .args([world.tree.flags(), trust].concat())
        .args(["--on-miss=iterate", "--on-outage=miss"])
        .args(["--outage-after=1s", "--server", server])
        .spawn()?;
    proxy.wait_for("/healthz").await?;
    let has_said_why = || proxy.log().contains("certificate is not trusted");
    eventually("it says why", async || has_said_why().then_some(())).await?;
    Ok(proxy)
}

#[tokio::test(flavor = "multi_thread")]
async fn an_expired_answer_is_served_when_no_fresh_one_comes() -> Result<()> {
    let world = World::listing(&[]).await?;
    let proxy = world.proxy(&[]).await?;
    let zone = |silent: bool| {
        world
            .tree
            .memory()
            .fault("hosting", move |_, reply| (!silent).then_some(reply))
    };
    let sees = async |wanted: &str| {
        eventually(wanted, async || {
            look_up(&proxy, "brief.clinic.example")
                .await
                .ok()
                .filter(|got| got == wanted)
        })
        .await
    };
    sees(ONE).await?;
    zone(true);
    sees(&format!("{ONE} EDE 3")).await?;
    zone(false);
    sees(ONE).await.map(drop)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_hot_name_is_served_past_its_time_where_a_lookup_is_refused() -> Result<()> {
    let flags = ["--hot=1", "--min-ttl=15s"];
    let mut world = World::new(plan().serve()?, &["brief.clinic.example"], &flags).await?;
    let proxy = world.proxy(&["--outage-after=1s"]).await?;
    until(&proxy, "/hot_names", |it| *it == 1).await?;
    world.server.kill();
    eventually("it has expired, and is still served", async || {
        let (_, shown) = control(&proxy, &["query", "brief.clinic.example"])
            .await
            .ok()?;
        (shown.contains(ONE) && shown.contains("has expired")).then_some(())
    })
    .await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_resolver_is_found_at_its_other_address_or_else_by_its_name() -> Result<()> {
    let tree = plan()
        .zone(Zone::new("pir.example.", "@ A 127.0.0.1"))
        .serve()?;
    let world = World::new(tree, &["a.clinic.example"], &[]).await?;
    let port = world.server.address().port();
    // Its old address has gone to a stranger.
    let stranger = Certificate::new(&["stranger.example"])?.tls()?;
    let _stranger = Directory::start(([127, 0, 0, 3], port).into(), &stranger)?;
    for (ways, is_looked_up) in [("127.0.0.1", false), ("lookup", true)] {
        let server = format!("--server=https://pir.example:{port}=127.0.0.2,127.0.0.3,{ways}");
        let launch = world.tree.launch("pdns-proxy", &world.certificate)?;
        let proxy = launch.args([&server, "--on-miss=iterate"]).ready().await?;
        assert_eq!(look_up(&proxy, "a.clinic.example").await?, ONE);
        assert_eq!(
            world.take_heard().contains(&"pir.example.".into()),
            is_looked_up
        );
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_burst_of_lookups_is_no_outage() -> Result<()> {
    let names: Vec<_> = (0..150)
        .map(|host| format!("n{host}.clinic.example"))
        .collect();
    let world = World::listing(&names.iter().map(String::as_str).collect::<Vec<_>>()).await?;
    let proxy = world.proxy(&[]).await?;
    futures_util::future::try_join_all(names.iter().map(|host| look_up(&proxy, host))).await?;
    eventually("all have ended", async || {
        (proxy.metric("pdns_proxy_lookup_seconds_count").await.ok()? == 150.0).then_some(())
    })
    .await?;
    assert_eq!(routed(&proxy, "pir").await?, 150.0);
    Ok(())
}
