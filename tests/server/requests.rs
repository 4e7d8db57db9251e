//! Bad requests, too many requests, and who may make them.

use bytes::Bytes;
use pdns_cache::Reader;
use pdns_client::Error;
use pdns_wire::http::*;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::task::JoinSet;

use super::*;

async fn post(connection: &Connection, path: &str, media_type: &str, body: &[u8]) -> u16 {
    connection
        .post(path, media_type, Bytes::copy_from_slice(body), 1 << 20)
        .await
        .unwrap()
        .status()
        .as_u16()
}

/// A connection that a load balancer has opened for `client`.
async fn balanced(world: &World, server: &Program, client: &str) -> Option<Connection> {
    let mut stream = TcpStream::connect(server.address()).await.unwrap();
    stream
        .write_all(format!("PROXY TCP4 {client} 192.0.2.200 5 443\r\n").as_bytes())
        .await
        .unwrap();
    Connection::over(
        stream,
        &server.url(HOST).parse().unwrap(),
        &world.certificate.trust().unwrap(),
    )
    .await
    .ok()
}

async fn reader(connection: &Connection) -> Reader {
    let manifest = connection.get(MANIFEST_PATH, 1 << 20).await.unwrap();
    Reader::new(&pdns_wire::Manifest::parse(manifest.body()).unwrap().layout).unwrap()
}

#[tokio::test]
async fn each_bad_request_has_its_status_and_the_server_goes_on() {
    let world = World::new();
    let server = world.server("a.shop.plain", &[]).await;
    let connection = world.connection(&server).await;
    let reader = reader(&connection).await;
    let (key, (query, _)) = (reader.public_key(), reader.query(&name("a.shop.plain")));
    let out_of_range = |bytes: &[u8]| [&bytes[..200], &vec![0xff; bytes.len() - 200]].concat();
    let other_layout = |bytes: &[u8]| [&bytes[..1], &[0; 16], &bytes[17..]].concat();

    for (path, media_type, body, status) in [
        (QUERY_PATH, QUERY_TYPE, query.clone(), UNKNOWN_KEY),
        (KEYS_PATH, KEY_TYPE, key[..1000].to_vec(), 400),
        (KEYS_PATH, KEY_TYPE, out_of_range(key), 400),
        (KEYS_PATH, KEY_TYPE, other_layout(key), MANIFEST_CHANGED),
        (KEYS_PATH, KEY_TYPE, key.to_vec(), 200),
        (QUERY_PATH, QUERY_TYPE, Vec::new(), 400),
        (QUERY_PATH, QUERY_TYPE, [&query[..], &[0]].concat(), 413),
        (QUERY_PATH, QUERY_TYPE, out_of_range(&query), 400),
        (
            QUERY_PATH,
            QUERY_TYPE,
            other_layout(&query),
            MANIFEST_CHANGED,
        ),
        (QUERY_PATH, "application/dns-message", vec![0; 30], 415),
        (PUSH_PATH, PUSH_TYPE, vec![1, 0, 3, 0, 0, 0], 400),
        (NAMES_PATH, NAMES_TYPE, vec![1, 64], 400),
        (MANIFEST_PATH, QUERY_TYPE, Vec::new(), 405),
        ("/", QUERY_TYPE, Vec::new(), 404),
        (QUERY_PATH, QUERY_TYPE, query.clone(), 200),
    ] {
        assert_eq!(
            post(&connection, path, media_type, &body).await,
            status,
            "{} bytes to {path}",
            body.len()
        );
    }
}

#[tokio::test]
async fn a_flood_is_batched_and_shed_while_a_polite_client_is_always_answered() {
    let world = World::new();
    let server = world
        .launch(&["--proxy-from=127.0.0.1", "--max-waiting=16"])
        .ready()
        .await
        .unwrap();
    let polite = balanced(&world, &server, "192.0.2.1").await.unwrap();
    let reader = reader(&polite).await;
    assert_eq!(
        post(&polite, KEYS_PATH, KEY_TYPE, reader.public_key()).await,
        200
    );
    let query = Bytes::from(reader.query(&name("a.shop.plain")).0);

    let (flooder, mut flood) = (
        balanced(&world, &server, "192.0.2.66").await.unwrap(),
        JoinSet::new(),
    );
    for _ in 0..60 {
        let (flooder, query) = (flooder.clone(), query.clone());
        flood.spawn(async move {
            loop {
                let response = flooder
                    .post(QUERY_PATH, QUERY_TYPE, query.clone(), 1 << 20)
                    .await
                    .unwrap();
                assert!(response.status() == 200 || response.headers()["retry-after"] == "1");
            }
        });
    }
    let shed = "pdns_requests_total{route=\"/dns-query\",status=\"503\"";
    until("queries are shed", async || {
        server.metric(shed).await.is_ok_and(|count| count > 0.0)
    })
    .await;
    for _ in 0..10 {
        assert_eq!(post(&polite, QUERY_PATH, QUERY_TYPE, &query).await, 200);
    }
    assert!(flood.try_join_next().is_none());
    let batches = server.metric("pdns_batch_size_count").await.unwrap();
    assert!(server.metric("pdns_batch_size_sum").await.unwrap() > 2.0 * batches);
}

#[tokio::test]
async fn limits_follow_the_address_that_a_load_balancer_names() {
    let world = World::new();
    let flags = [
        "--proxy-from=127.0.0.0/8",
        "--connections-per-address=1",
        "--keys-per-hour=1",
    ];
    let server = world.launch(&flags).ready().await.unwrap();
    let first = balanced(&world, &server, "192.0.2.1").await.unwrap();
    assert!(balanced(&world, &server, "192.0.2.1").await.is_none());
    let second = balanced(&world, &server, "192.0.2.2").await.unwrap();
    assert!(
        world.client(&server).manifest().await.is_err(),
        "a connection without the header was served"
    );

    let reader = reader(&first).await;
    assert_eq!(
        post(&first, KEYS_PATH, KEY_TYPE, reader.public_key()).await,
        200
    );
    assert_eq!(
        post(&first, KEYS_PATH, KEY_TYPE, reader.public_key()).await,
        429
    );
    assert_eq!(
        post(&second, KEYS_PATH, KEY_TYPE, reader.public_key()).await,
        200
    );
}

#[tokio::test]
async fn a_private_resolver_serves_only_the_tokens_now_in_its_file() {
    const TOKEN: &str = "0123456789abcdef";
    let world = World::new();
    let server = world
        .launch(&[])
        .file(
            "--tokens",
            "tokens",
            format!("# staff\r\n{TOKEN} laptop\r\n"),
        )
        .unwrap()
        .ready()
        .await
        .unwrap();
    let holder = |token| world.builder(&server).token(token).build().unwrap();
    assert!(matches!(
        world.client(&server).connect().await,
        Err(Error::Unauthorized)
    ));
    assert!(matches!(
        holder("0123456789abcdeX").connect().await,
        Err(Error::Unauthorized)
    ));
    let client = holder(TOKEN);
    client.dummy().await.unwrap();

    std::fs::write(server.path("tokens"), "").unwrap();
    server.hang_up().unwrap();
    until("the token is revoked", async || {
        matches!(client.dummy().await, Err(Error::Unauthorized))
    })
    .await;
}
