//! Dialling through a SOCKS proxy.

use super::*;

#[tokio::test]
async fn a_socks_proxy_is_given_the_host_name() {
    let ((address, certificate), socks) = (
        serve_echo(ServerLimits::default()),
        bind_tcp(ANY_PORT).unwrap(),
    );
    let dialer = Dialer::Socks(socks.local_addr().unwrap());
    tokio::spawn(async move {
        let (mut client, _) = socks.accept().await.unwrap();
        for (heard, reply) in [
            (&b"\x05\x02\0\x02"[..], &b"\x05\0"[..]),
            (
                b"\x05\x01\0\x03\x0bdns.example\x01\xbb",
                b"\x05\0\0\x01\0\0\0\0\0\0",
            ),
        ] {
            let mut bytes = vec![0; heard.len()];
            client.read_exact(&mut bytes).await.unwrap();
            assert_eq!(bytes, heard);
            client.write_all(reply).await.unwrap();
        }
        tokio::io::copy_bidirectional(&mut client, &mut TcpStream::connect(address).await.unwrap())
            .await
    });
    let connection = Connection::open(
        &"https://dns.example".parse().unwrap(),
        &Trust::roots([certificate]),
        &dialer,
    )
    .await
    .unwrap();
    assert_eq!(connection.get("/", 0).await.unwrap().status(), 200);
}

#[tokio::test]
async fn each_socks_stream_has_its_own_login_and_outlives_an_impatient_caller() {
    let ((address, certificate), socks) = (
        serve_echo(ServerLimits::default()),
        bind_tcp(ANY_PORT).unwrap(),
    );
    let (server, dialer) = (
        endpoint("dns.example", address),
        Dialer::Socks(socks.local_addr().unwrap()),
    );
    let client = Client::new(server, Trust::roots([certificate]), dialer);
    let log_in = async || {
        let (mut stream, _) = socks.accept().await.unwrap();
        let mut login = [0; 39];
        stream.read_exact(&mut [0; 4]).await.unwrap();
        stream.write_all(b"\x05\x02").await.unwrap();
        stream.read_exact(&mut login).await.unwrap();
        stream.write_all(b"\x01\0").await.unwrap();
        stream.read_exact(&mut [0; 18]).await.unwrap();
        (stream, login)
    };
    let mut logins = Vec::new();
    for _ in 0..2 {
        // The caller gives up while the circuit is being built.
        let (mut stream, login) = tokio::select! {
            logged_in = log_in() => logged_in,
            _ = client.connection() => panic!("there is no circuit yet"),
        };
        client.reset_if_open();
        stream.write_all(b"\x05\0\0\x01\0\0\0\0\0\0").await.unwrap();
        let mut onward = TcpStream::connect(address).await.unwrap();
        tokio::spawn(async move { tokio::io::copy_bidirectional(&mut stream, &mut onward).await });
        tokio::time::timeout(LIMIT, client.connection())
            .await
            .unwrap()
            .unwrap();
        logins.push(login);
        client.reset_if_open();
    }
    assert_ne!(logins[0], logins[1]);
}
