//! TCP and DoT.

use super::*;

async fn send(stream: &mut TcpStream, name: &str) {
    let bytes = query(name).to_vec().unwrap();
    stream
        .write_all(&[&(bytes.len() as u16).to_be_bytes(), &bytes[..]].concat())
        .await
        .unwrap();
}

async fn receive(stream: &mut TcpStream) -> Option<String> {
    let mut bytes = vec![0; stream.read_u16().await.ok()?.into()];
    stream.read_exact(&mut bytes).await.ok()?;
    Some(message::decode(&bytes).unwrap().queries[0].name.to_ascii())
}

#[tokio::test]
async fn a_slow_query_holds_up_neither_the_next_nor_a_client_that_has_closed_its_half() {
    let (address, handler) = serve_tcp(Limits::default());
    let mut stream = TcpStream::connect(address).await.unwrap();
    send(&mut stream, "slow.").await;
    send(&mut stream, "fast.").await;
    stream.shutdown().await.unwrap();
    assert_eq!(receive(&mut stream).await.unwrap(), "fast.");
    handler.release.notify_one();
    assert_eq!(receive(&mut stream).await.unwrap(), "slow.");
    assert_eq!(receive(&mut stream).await, None);
}

#[tokio::test]
async fn a_connection_beyond_the_limit_is_closed() {
    let (address, _) = serve_tcp(Limits {
        connections_per_client: 1,
        ..Limits::default()
    });
    let mut first = TcpStream::connect(address).await.unwrap();
    assert_eq!(
        receive(&mut TcpStream::connect(address).await.unwrap()).await,
        None
    );
    send(&mut first, "a.").await;
    assert!(receive(&mut first).await.is_some());
}

#[tokio::test]
async fn a_client_that_never_finishes_its_query_is_dropped() {
    let (address, _) = serve_tcp(Limits {
        idle: Duration::from_millis(50),
        ..Limits::default()
    });
    let mut stream = TcpStream::connect(address).await.unwrap();
    stream.write_all(&[0xff, 0xff, 0]).await.unwrap();
    assert_eq!(receive(&mut stream).await, None);
}

#[tokio::test]
async fn dot_queries_are_padded_and_share_a_connection_until_a_reset() {
    let socket = bind_tcp(ANY_PORT).unwrap();
    let (address, network) = (socket.local_addr().unwrap(), Network::default());
    tokio::spawn(listener(Limits::default()).0.tls(socket, certificate().0));
    let ask = async || network.tls(address, &query("a."), LIMIT).await.unwrap();
    let (first, second) = tokio::join!(ask(), ask());
    assert_eq!(first.answers[0].ttl + second.answers[0].ttl, 1 + 2);
    assert!(first.edns.unwrap().option(12.into()).is_some());
    network.reset();
    assert_eq!(ask().await.answers[0].ttl, 1);
}
