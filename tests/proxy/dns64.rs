//! Addresses for a network that has only IPv6.

use std::time::Duration;

use anyhow::Result;
use hickory_proto::op::{Message, ResponseCode};
use hickory_proto::rr::{Name, RecordType};
use pdns_dns::message::recursive_query;
use pdns_net::Network;
use pdns_testbed::{Plan, Program, Zone, eventually, name};

use crate::ONE;
use crate::world::{World, ask};

const MADE_UP: &str = "2001:db8:64::c000:201";

async fn world() -> Result<World> {
    let records = format!(
        "four A {ONE}\nmissed A {ONE}\nalias CNAME four\nsix AAAA 2001:db8::1\nsix A {ONE}\nmapped AAAA ::ffff:192.0.2.9\nmapped A {ONE}"
    );
    let tree = Plan::new().zone(Zone::new("shop.example.", &records).signed());
    let listed = ["four", "alias", "six", "mapped"].map(|label| format!("{label}.shop.example"));
    World::new(tree.serve()?, &listed.each_ref().map(String::as_str), &[]).await
}

fn addresses(reply: &Message) -> Vec<String> {
    let addresses = reply.answers.iter().filter_map(|it| it.data.ip_addr());
    addresses.map(|address| address.to_string()).collect()
}

async fn six(proxy: &Program, label: &str) -> Result<Message> {
    ask(proxy, &format!("{label}.shop.example"), RecordType::AAAA).await
}

#[tokio::test(flavor = "multi_thread")]
async fn an_address_is_made_up_from_the_same_single_query() -> Result<()> {
    let world = world().await?;
    let hosts = world
        .launch()?
        .file("--hosts", "hosts", format!("{ONE} own.shop.example"))?;
    let proxy = hosts.args(["--dns64=2001:db8:64::/96"]).ready().await?;
    for (label, wanted, is_hit) in [
        ("four", MADE_UP, true),
        ("alias", MADE_UP, true),
        ("mapped", MADE_UP, true),
        ("six", "2001:db8::1", true),
        ("missed", MADE_UP, false),
    ] {
        world.take_heard();
        let reply = six(&proxy, label).await?;
        assert_eq!(addresses(&reply), [wanted], "{label}");
        assert!(wanted != MADE_UP || !reply.authentic_data);
        assert_eq!(world.take_queries().len(), 1, "{label}");
        assert_eq!(
            world.take_heard().iter().all(|it| !it.starts_with(label)),
            is_hit,
            "{label}"
        );
    }
    assert_eq!(
        six(&proxy, "absent").await?.response_code,
        ResponseCode::NXDomain
    );
    assert!(six(&proxy, "own").await?.answers.is_empty());

    let reverse = Name::from(MADE_UP.parse::<std::net::IpAddr>()?).to_ascii();
    let reply = ask(&proxy, &reverse, RecordType::PTR).await?;
    assert_eq!(reply.answers[1].data.to_string(), "own.shop.example.");

    let mut validating = recursive_query(&name("four.shop.example"), RecordType::AAAA);
    validating.metadata.checking_disabled = true;
    let (network, limit) = (Network::default(), Duration::from_secs(60));
    let reply = network.tcp(proxy.address(), &validating, limit).await?;
    assert!(reply.answers.is_empty() && reply.authentic_data, "{reply}");
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn the_prefix_is_learned_from_the_networks_resolver() -> Result<()> {
    let world = world().await?;
    let translated = "2001:db8:122:344:c0:0:ab00:0 ipv4only.arpa";
    let router = world
        .launch()?
        .file("--hosts", "hosts", translated)?
        .ready()
        .await?;
    let forward = format!("--forward=ipv4only.arpa={}", router.address());
    let proxy = world.proxy(&["--dns64=auto", &forward]).await?;
    eventually("an address is made up", async || {
        let found = addresses(&six(&proxy, "four").await.ok()?);
        (found == ["2001:db8:122:344:c0:2:100:0"]).then_some(())
    })
    .await
}
