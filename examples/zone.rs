//! A replicated zone on loopback: four replicas sign a new name, and a user gets it privately.
//! It needs `cometbft`, `nsd`, `nsupdate` and `dnssec-keygen`, which `scripts/test` installs.

use anyhow::{Result, ensure};
use hickory_proto::rr::RecordType;
use pdns_testbed::{Certificate, Plan, Program, Replicas, Zone, binary, eventually, name};
use tokio::process::Command;

const RESOLVER: &str = "resolver.example";
const NAME: &str = "new.corp.example";

/// Shows how `proxy` finds the name, which must be by `route`.
async fn look_up(proxy: &Program, route: &str) -> Result<()> {
    let mut query = Command::new(binary("pdns-proxy")?);
    let query = query
        .args(["query", NAME, "--state-dir"])
        .arg(proxy.path("state"));
    let shown = String::from_utf8(query.output().await?.stdout)?;
    show(&format!("pdns-proxy query {NAME}"), &shown);
    ensure!(
        shown.contains(&format!("route    {route}")) && shown.contains("192.0.2.7"),
        "the address should have come by the route {route}"
    );
    Ok(())
}

fn show(command: &str, output: &str) {
    println!("   $ {command}");
    output.lines().for_each(|line| println!("   {line}"));
}

#[tokio::main]
async fn main() -> Result<()> {
    pdns_testbed::until_signal(walk()).await
}

async fn walk() -> Result<()> {
    #[cfg(not(test))]
    pdns_testbed::build(&["pdns-zone", "pdns-server", "pdns-auth", "pdns-proxy"])?;
    println!(
        "1. Four replicas make a key that none of them holds, and sign {}",
        Replicas::ZONE
    );
    let mut replicas = Replicas::found(4, "")?.ready().await?;
    replicas.start_secondary()?;
    let ds = replicas.command(0, &["ds"])?;
    show("pdns-zone ds", &ds);

    println!("\n2. The parent publishes that record. NSD serves the zone, behind pdns-auth.");
    let mut tree = Plan::new()
        .zone(Zone::new("example.", &ds).on("tld").signed())
        .zone(Zone::new(Replicas::ZONE, "").on(Replicas::SERVER))
        .serve()?;
    let certificate = Certificate::new(&[RESOLVER])?;
    let (front, _) = tree.front(Replicas::SERVER, replicas.secondary, &certificate)?;
    let launch = |program| tree.launch(program, &certificate);
    let server = launch("pdns-server")?
        .args(["--name", RESOLVER])
        .ready()
        .await?;
    let url = server.url(RESOLVER);
    let front = front.args(["--resolver", &url, "--delay", "uniform:1s"]);
    let front = front.ready().await?;

    println!("\n3. nsupdate adds a name at one replica, and returns once the group has signed it.");
    replicas.update(2, &format!("update add {NAME} 300 A 192.0.2.7"))?;
    show(
        &format!("pdns-zone query {NAME}"),
        &replicas.command(0, &["query", NAME])?,
    );
    let is_valid = async || {
        let validator = tree.recursor().build(tree.network());
        let found = validator.resolve(&name(NAME), RecordType::A).await.ok()?;
        (found.secure && found.addresses().next().is_some()).then_some(())
    };
    eventually(
        "NSD serves the name, and it validates from the root",
        is_valid,
    )
    .await?;

    println!("\n4. The first user misses, so pdns-auth pushes the name to the resolver.");
    let first = launch("pdns-proxy")?
        .args(["--server", &url, "--on-miss", "iterate"])
        .ready()
        .await?;
    look_up(&first, "iterative").await?;
    let is_stored = async || {
        let stored = front.metric("pdns_auth_pushes_total{outcome=\"stored\"");
        stored.await.ok().filter(|&count| count > 0.0)
    };
    eventually("the name is pushed", is_stored).await?;

    println!("\n5. For the second user it is a hit, and nobody learns the name.");
    let second = launch("pdns-proxy")?
        .args(["--server", &url])
        .ready()
        .await?;
    look_up(&second, "pir").await
}

#[test]
fn a_name_added_to_the_replicated_zone_becomes_a_pir_hit() -> Result<()> {
    main()
}
