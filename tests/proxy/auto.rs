//! Where the default route iterates, and where it does not.

use anyhow::Result;
use pdns_recursor::Transport;
use pdns_testbed::{Certificate, Conduct, Plan, Program, Zone, eventually};

use crate::relayed::Town;
use crate::world::{World, plan, tell};

/// Every server speaks DoT, but that of `cdn.plain` with a certificate for other names. The root
/// does so only if `root` says so.
async fn town(root: bool) -> Result<Town> {
    let zone = Zone::new("ward.clinic.example.", "* A 192.0.2.3").on("ward");
    let mut tree = plan().zone(zone).serve()?;
    let certificate = Certificate::new(&[
        "pir.example",
        "ns-root",
        "ns-tld.example",
        "ns-tld.plain",
        "ns-hosting.clinic.example",
    ])?;
    for server in ["tld", "hosting", "cdn"]
        .into_iter()
        .chain(root.then_some("root"))
    {
        tree.offer_tls(server, &certificate)?;
    }
    Town::around(World::certified(tree, certificate, &[], &[]).await?)
}

async fn route(proxy: &Program, host: &str) -> Result<String> {
    let shown: serde_json::Value =
        serde_json::from_str(&tell(proxy, &format!("query {host} --json")).await?)?;
    Ok(shown["route"].as_str().unwrap_or_default().into())
}

/// What the name servers have heard over DoT, which only the proxy speaks.
fn heard_from_the_proxy(town: &Town, server: &str) -> String {
    let heard = town.world.tree.memory().take_heard().into_iter();
    let heard =
        heard.filter(|it| it.transport == Transport::Tls && it.server == Plan::address(server));
    heard.map(|it| it.name.to_ascii()).collect()
}

/// Threat model: two operators.
#[tokio::test(flavor = "multi_thread")]
async fn it_iterates_only_where_every_server_has_a_certificate_for_its_name() -> Result<()> {
    let town = town(true).await?;
    let proxy = town.proxy(&["--outage-after=2s"], 4).await?;
    assert_eq!(route(&proxy, "first.clinic.example").await?, "relayed");
    assert_eq!(route(&proxy, "first.cdn.plain").await?, "relayed");
    let iterates =
        async || (route(&proxy, "later.clinic.example").await.ok()? == "iterative").then_some(());
    eventually("it iterates", iterates).await?;
    let heard = heard_from_the_proxy(&town, "hosting");
    assert!(
        heard.contains("later") && !heard.contains("first"),
        "{heard}"
    );

    for host in [
        "second.cdn.plain",
        "a.ward.clinic.example",
        "b.ward.clinic.example",
    ] {
        assert_eq!(route(&proxy, host).await?, "relayed", "{host}");
    }
    // The alias is the clinic's, and its target is relayed.
    let shown = tell(&proxy, "query alias.clinic.example").await?;
    assert!(
        shown.contains("192.0.2.2") && shown.contains("route    iterative"),
        "{shown}"
    );
    assert_eq!(heard_from_the_proxy(&town, "cdn"), "");

    town.world.tap.set(Conduct::Silent);
    assert_eq!(route(&proxy, "trouble.clinic.example").await?, "relayed");
    assert_eq!(heard_from_the_proxy(&town, "hosting"), "");
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn with_no_relay_it_still_iterates_where_that_is_encrypted_and_nowhere_else() -> Result<()> {
    for root in [true, false] {
        let town = town(root).await?;
        town.relays.directory.withdraw();
        let proxy = town.proxy(&[], 0).await?;
        let found = route(&proxy, "a.clinic.example").await;
        assert_eq!(found.ok().as_deref(), root.then_some("iterative"));
        assert!(route(&proxy, "a.cdn.plain").await.is_err());
        let heard = town.world.tree.memory().take_heard();
        assert!(
            heard
                .iter()
                .all(|it| root && it.transport == Transport::Tls),
            "{heard:?}"
        );
    }
    Ok(())
}
