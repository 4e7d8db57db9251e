//! Datagrams.

use super::*;

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_wildcard_socket_replies_from_the_address_that_was_asked() {
    let (udp, _) = bind_plain((Ipv4Addr::UNSPECIFIED, 0).into()).unwrap();
    let second_address = SocketAddr::from(([127, 0, 0, 2], udp.local_addr().unwrap().port()));
    tokio::spawn(listener(Limits::default()).0.udp(udp));
    assert_eq!(
        Network::default()
            .udp(second_address, &query("a."), LIMIT)
            .await
            .unwrap()
            .answers
            .len(),
        1
    );
}

#[tokio::test]
async fn a_reply_that_no_datagram_can_carry_sends_the_client_to_tcp() {
    struct Verbose;
    impl Handler for Verbose {
        type Session = ();
        async fn answer(self: Arc<Self>, query: Vec<u8>, _: Peer, _: Arc<()>) -> Option<Vec<u8>> {
            let mut reply = message::decode(&query)
                .ok()?
                .into_response()
                .to_vec()
                .ok()?;
            reply.resize(message::MAX_BYTES, 0);
            Some(reply)
        }
    }
    let (udp, _) = bind_plain(ANY_PORT).unwrap();
    let (address, network) = (udp.local_addr().unwrap(), Network::default());
    let listener = Listener::new(
        Arc::new(Verbose),
        Limits::default(),
        CancellationToken::new(),
    );
    tokio::spawn(listener.udp(udp));
    assert!(
        network
            .udp(address, &query("a."), LIMIT)
            .await
            .unwrap()
            .truncation
    );
}

#[tokio::test]
async fn a_datagram_with_another_id_or_question_is_passed_over() {
    let server = UdpSocket::bind(ANY_PORT).await.unwrap();
    let (address, question) = (server.local_addr().unwrap(), query("a."));
    let answer = async {
        let mut bytes = [0; 512];
        let (length, client) = server.recv_from(&mut bytes).await.unwrap();
        let id = message::decode(&bytes[..length]).unwrap().id;
        for (name, id, authoritative) in [("a.", !id, false), ("b.", id, false), ("a.", id, true)] {
            let mut reply = query(name).into_response();
            (reply.metadata.id, reply.metadata.authoritative) = (id, authoritative);
            server
                .send_to(&reply.to_vec().unwrap(), client)
                .await
                .unwrap();
        }
    };
    let network = Network::default();
    assert!(
        tokio::join!(network.udp(address, &question, LIMIT), answer)
            .0
            .unwrap()
            .authoritative
    );
}

#[tokio::test]
async fn under_redirects_no_other_address_is_reached() {
    let (real, _) = serve_tcp(Limits::default());
    let public = "192.0.2.1:53".parse().unwrap();
    let network = Network::with_redirects([(public, real)]);
    assert!(network.tcp(public, &query("a."), LIMIT).await.is_ok());
    assert!(matches!(
        network.tcp(real, &query("a."), LIMIT).await,
        Err(Error::NotRedirected)
    ));
}
