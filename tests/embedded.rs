//! The real proxy, asking the resolver of `examples/hickory.rs`.

#[allow(dead_code, reason = "its `main` only reads the arguments")]
#[path = "../examples/hickory.rs"]
mod example;

use anyhow::Result;
use pdns_testbed::{Certificate, Plan, Zone, binary, eventually, free_address};
use tokio::net::TcpStream;
use tokio::process::Command;

#[tokio::test(flavor = "multi_thread")]
async fn a_proxy_gets_hot_names_and_pir_hits_from_another_resolver() -> Result<()> {
    let zone = Zone::new("shop.plain.", "* A 192.0.2.1\nalias CNAME www");
    let (tree, listen) = (Plan::new().zone(zone).serve()?, free_address());
    let certificate = Certificate::new(&["pir.example"])?;
    let arguments = format!(
        "{listen} {} {} {} 1 hot.shop.plain cold.shop.plain alias.shop.plain",
        tree.backend("hosting"),
        certificate.chain_file().display(),
        certificate.key_file().display()
    );
    tokio::spawn(example::run(
        arguments.split(' ').map(String::from).collect(),
    ));
    eventually("it listens", async || TcpStream::connect(listen).await.ok()).await?;

    let server = format!(
        "--server=https://pir.example:{}={}",
        listen.port(),
        listen.ip()
    );
    let proxy = tree.launch("pdns-proxy", &certificate)?;
    let proxy = proxy.args([&server, "--on-miss=refuse"]).ready().await?;
    let run = async |words: &str| {
        let mut command = Command::new(binary("pdns-proxy").unwrap());
        command
            .args(words.split(' '))
            .arg("--state-dir")
            .arg(proxy.path("state"));
        String::from_utf8(command.output().await.unwrap().stdout).unwrap()
    };
    let has_list = async || run("status").await.contains("list  1 ").then_some(());
    eventually("the hot list arrives", has_list).await?;

    for (question, route, answer) in [
        ("hot.shop.plain", "hot", "192.0.2.1"),
        ("cold.shop.plain", "pir", "192.0.2.1"),
        ("alias.shop.plain", "pir", "www.shop.plain"),
        ("alias.shop.plain AAAA", "", "NOERROR"),
    ] {
        let shown = run(&format!("query {question}")).await;
        assert!(
            shown.contains(&format!("route    {route}")) && shown.contains(answer),
            "{shown}"
        );
    }
    Ok(())
}
