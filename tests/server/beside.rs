//! Beside the resolver and the web server that an operator already runs.

use std::net::SocketAddr;

use pdns_testbed::free_address;
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::process::{Child, Command};

use super::*;

/// An Unbound that knows only its own `settings`, and refuses every other name.
async fn unbound(address: SocketAddr, settings: &str) -> (Child, TempDir) {
    let (folder, port) = (tempfile::tempdir().unwrap(), address.port());
    let common = format!(
        "server:\n interface: 127.0.0.1@{port}\n username: ''\n chroot: ''\n pidfile: ''\n\
         use-syslog: no\n module-config: iterator\n local-zone: . refuse\n"
    );
    std::fs::write(folder.path().join("conf"), common + settings).unwrap();
    let child = outside("unbound", &["-d", "-c", "conf"], folder.path());
    until("Unbound listens", async || {
        TcpStream::connect(address).await.is_ok()
    })
    .await;
    (child, folder)
}

#[tokio::test]
async fn a_name_is_learned_from_unbound_only_once_three_clients_have_asked() {
    let (world, folder, address) = (World::new(), tempfile::tempdir().unwrap(), free_address());
    let socket = folder.path().join("tap").display().to_string();
    let server = world.launch(&["--dnstap", &socket]).ready().await.unwrap();
    let tap = format!(
        "dnstap:\n dnstap-enable: yes\n dnstap-socket-path: {socket}\n dnstap-log-client-query-messages: yes"
    );
    let _unbound = unbound(address, &tap).await;
    let ask_as = async |client: u8, owner: &str| {
        let (from, port) = (
            format!("-b127.0.0.{client}"),
            format!("-p{}", address.port()),
        );
        let dig = Command::new("dig")
            .args(["@127.0.0.1", &from, &port, owner])
            .output();
        assert!(dig.await.unwrap().status.success());
    };

    let client = world.client(&server);
    until("the name of three is a hit", async || {
        // Two clients now and then count as one, so the crowd has some to spare.
        for (own, shared) in [(71, 71), (72, 72), (71, 73), (72, 74), (71, 75)] {
            ask_as(own, "pair.shop.plain").await;
            ask_as(shared, "crowd.shop.plain").await;
        }
        hits(&client, "crowd.shop.plain").await
    })
    .await;
    assert!(!hits(&client, "pair.shop.plain").await);
    let learned = async || server.metric("pdns_learned_names").await.unwrap();
    until("the gauge has caught up", async || learned().await > 0.0).await;
    assert_eq!(learned().await, 1.0);
    assert!(!server.log().contains("127.0.0.7"));
}

#[tokio::test]
async fn an_upstream_is_asked_in_place_of_name_servers_and_is_not_believed() {
    let (world, address) = (World::new(), free_address());
    let stubs = [
        (".", "root"),
        ("plain", "tld"),
        ("example", "tld"),
        ("shop.plain", "hosting"),
        ("bank.example", "bank"),
    ];
    let stub = |(zone, host)| {
        let port = world.tree.backend(host).port();
        format!("stub-zone:\n name: {zone}\n stub-addr: 127.0.0.1@{port}\n")
    };
    let lies = "do-not-query-localhost: no\n local-zone: . transparent\n\
        local-data: 'a.shop.plain A 192.0.2.66'\n local-data: 'www.bank.example A 192.0.2.66'\n";
    let _unbound = unbound(address, &(lies.to_owned() + &stubs.map(stub).concat())).await;
    let names = "a.shop.plain\nb.shop.plain\nwww.bank.example";
    let server = world
        .server(names, &[&format!("--upstream={address}")])
        .await;
    let client = world.client(&server);
    assert!(hits(&client, "b.shop.plain").await);
    assert_eq!(
        super::address(&client, "a.shop.plain").await.unwrap(),
        "192.0.2.66"
    );
    assert_eq!(super::address(&client, "www.bank.example").await, None);
}

#[tokio::test]
async fn behind_a_web_server_it_shows_its_link_and_limits_each_real_client() {
    let (world, plain) = (World::new(), free_address());
    let flags = [&format!("--listen-plain={plain}"), "--keys-per-hour=6"];
    let _server = world.server("a.shop.plain", &flags).await;
    let send = async |request: String| {
        let (mut stream, mut reply) = (TcpStream::connect(plain).await.unwrap(), String::new());
        stream.write_all(request.as_bytes()).await.unwrap();
        stream.read_to_string(&mut reply).await.unwrap();
        reply
    };
    let page = send("GET / HTTP/1.0\r\n\r\n".into()).await;
    assert!(page.contains("pdns://"), "{page}");

    let upload = async |clients: &str| {
        let kind = pdns_wire::http::KEY_TYPE;
        let head =
            format!("POST /v1/keys HTTP/1.0\r\ncontent-type: {kind}\r\nx-forwarded-for: {clients}");
        send(head + "\r\ncontent-length: 1\r\n\r\n0").await[9..12].to_owned()
    };
    assert_eq!(upload("192.0.2.7").await, "400");
    assert_eq!(upload("192.0.2.9, 192.0.2.7").await, "429");
    assert_eq!(upload("192.0.2.8").await, "400");
}
