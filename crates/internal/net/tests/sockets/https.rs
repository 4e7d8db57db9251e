//! HTTPS and DoH.

use super::*;

#[tokio::test]
async fn doh_takes_post_and_get_and_nothing_else() {
    let ((tls, certificate), socket) = (certificate(), bind_tcp(ANY_PORT).unwrap());
    let server = endpoint("dns.example", socket.local_addr().unwrap());
    tokio::spawn(listener(Limits::default()).0.https(socket, tls));
    let doh = DohClient::new(Client::new(
        server,
        Trust::roots([certificate]),
        Dialer::Direct,
    ));
    assert_eq!(doh.exchange(&query("a.")).await.unwrap().answers.len(), 1);
    let connection = doh.client().connection().await.unwrap();
    let get = format!(
        "/dns-query?dns={}",
        data_encoding::BASE64URL_NOPAD.encode(&query("a.").to_vec().unwrap())
    );
    for (path, status) in [
        (&*get, 200),
        ("/dns-query?dns=!", 400),
        ("/dns-query?dns=AA", 400),
        ("/other", 404),
    ] {
        assert_eq!(
            connection.get(path, 512).await.unwrap().status(),
            status,
            "{path}"
        );
    }
    assert_eq!(
        connection
            .post("/dns-query", "text/plain", Bytes::new(), 512)
            .await
            .unwrap()
            .status(),
        415
    );
}

#[tokio::test]
async fn only_the_right_authority_name_or_pin_is_believed() {
    let ((address, right), (_, wrong)) = (serve_echo(ServerLimits::default()), certificate());
    for (host, trust, believed) in [
        ("dns.example", Trust::roots([right.clone()]), true),
        ("other.example", Trust::roots([right.clone()]), false),
        ("dns.example", Trust::roots([wrong.clone()]), false),
        ("dns.example", Trust::roots([]), false),
        (
            "other.example",
            Trust::pins([Pin::of(&right).unwrap()]),
            true,
        ),
        (
            "dns.example",
            Trust::pins([Pin::of(&wrong).unwrap()]),
            false,
        ),
    ] {
        match Connection::open(&endpoint(host, address), &trust, &Dialer::Direct).await {
            Ok(_) => assert!(believed),
            Err(error) => assert!(
                !believed && matches!(error, pdns_https::Error::Certificate(_)),
                "{error}"
            ),
        }
    }
}

#[tokio::test]
async fn bodies_are_bounded_both_ways_and_counted() {
    let ((address, certificate), bytes) = (
        serve_echo(ServerLimits::default()),
        Arc::new(AtomicU64::new(0)),
    );
    let dialer = Dialer::Metered(Box::default(), Arc::clone(&bytes));
    let connection = Connection::open(
        &endpoint("dns.example", address),
        &Trust::roots([certificate]),
        &dialer,
    )
    .await
    .unwrap();
    let post = async |length, limit| {
        connection
            .post("/", "x/y", vec![0; length].into(), limit)
            .await
    };
    let before = bytes.load(Ordering::Relaxed);
    assert_eq!(post(100, 100).await.unwrap().body().len(), 100);
    assert!(bytes.load(Ordering::Relaxed) - before > 200);
    assert_eq!(
        post(101, 1000).await.unwrap().status(),
        StatusCode::PAYLOAD_TOO_LARGE
    );
    assert!(matches!(
        post(100, 99).await,
        Err(pdns_https::Error::TooLarge(99))
    ));
}

#[tokio::test]
async fn the_head_of_a_request_takes_no_packet_of_its_own() {
    let (address, certificate) = serve_echo(ServerLimits::default());
    let (sender, writes) = std::sync::mpsc::channel();
    let note = move |bytes: &[u8]| sender.send(bytes.len()).unwrap_or(());
    let stream = InspectWriter::new(TcpStream::connect(address).await.unwrap(), note);
    let (endpoint, trust) = (
        endpoint("dns.example", address),
        Trust::roots([certificate]),
    );
    let connection = Connection::over(stream, &endpoint, &trust).await.unwrap();
    connection.get("/", 0).await.unwrap();
    connection.get("/", 0).await.unwrap();
    writes.try_iter().for_each(drop);

    connection
        .post("/", "x/y", vec![0; 13_889].into(), 0)
        .await
        .unwrap();
    assert!(writes.try_recv().unwrap() > 13_889);
}

#[tokio::test]
async fn an_idle_connection_is_closed_and_the_client_opens_another() {
    let (address, certificate) = serve_echo(ServerLimits {
        idle: Duration::from_millis(200),
        ..ServerLimits::default()
    });
    let client = Client::new(
        endpoint("dns.example", address),
        Trust::roots([certificate]),
        Dialer::Direct,
    );
    let first = client.connection().await.unwrap();
    while !first.is_closed() {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    assert_eq!(
        client
            .send(http::Request::new(Bytes::new()), 0)
            .await
            .unwrap()
            .status(),
        200
    );
}

#[tokio::test]
async fn a_client_that_takes_no_replies_loses_its_connection_and_one_that_does_keeps_it() {
    let (address, certificate) = serve_echo(ServerLimits {
        unsent_bytes: 32 << 10,
        ..ServerLimits::default()
    });
    let (server, trust) = (
        endpoint("dns.example", address),
        Trust::roots([certificate.clone()]),
    );
    let reader = Connection::open(&server, &trust, &Dialer::Direct)
        .await
        .unwrap();
    let read_many = async || {
        for _ in 0..50 {
            reader
                .post("/", "x/y", vec![0; 100].into(), 100)
                .await
                .unwrap();
        }
    };
    read_many().await;

    let mut roots = rustls::RootCertStore::empty();
    roots.add(certificate).unwrap();
    let tls = rustls::ClientConfig::builder_with_provider(pdns_net::provider())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots)
        .with_no_client_auth();
    let stream = TcpStream::connect(address).await.unwrap();
    let stream = tokio_rustls::TlsConnector::from(Arc::new(tls))
        .connect("dns.example".try_into().unwrap(), stream);
    let (mut sender, driver) = hyper::client::conn::http2::Builder::new(TokioExecutor::new())
        .initial_stream_window_size(0)
        .handshake(TokioIo::new(stream.await.unwrap()))
        .await
        .unwrap();
    tokio::spawn(driver);
    let mut untaken = Vec::new();
    let request = http::Request::post(server.uri("/").unwrap());
    let request = request
        .body(http_body_util::Full::new(Bytes::from(vec![0; 100])))
        .unwrap();
    while let Ok(reply) = sender.send_request(request.clone()).await {
        untaken.push(reply);
        assert!(untaken.len() < 50, "the connection outlasts the budget");
    }
    assert!(untaken.len() > 10);
    read_many().await;
}

/// A server of HTTP/1.1 alone, with DoH at `path`, that answers only when two queries are open.
fn serve_old_doh(path: &'static str, alpn: &[&[u8]], keep_alive: bool) -> (SocketAddr, Trust) {
    let ((tls, certificate), socket) = (certificate(), bind_tcp(ANY_PORT).unwrap());
    let mut tls = Arc::unwrap_or_clone(tls);
    tls.alpn_protocols = alpn.iter().map(|name| name.to_vec()).collect();
    let (address, acceptor) = (
        socket.local_addr().unwrap(),
        tokio_rustls::TlsAcceptor::from(Arc::new(tls)),
    );
    let pair = Arc::new(tokio::sync::Barrier::new(2));
    let respond = move |request: http::Request<hyper::body::Incoming>| {
        let pair = Arc::clone(&pair);
        async move {
            assert!(
                request.headers()["host"]
                    .as_bytes()
                    .starts_with(b"dns.example:")
            );
            let is_doh = request.uri() == path;
            let query = pdns_https::read_body(&mut request.into_body(), 512).await?;
            let response = match is_doh {
                true => {
                    pair.wait().await;
                    let reply = message::decode(&query).unwrap().into_response();
                    typed("application/dns-message", reply.to_vec().unwrap())
                }
                false => typed("text/html", "Welcome"),
            };
            Ok::<_, pdns_https::Error>(response.map(http_body_util::Full::new))
        }
    };
    tokio::spawn(async move {
        loop {
            let stream = acceptor
                .accept(socket.accept().await.unwrap().0)
                .await
                .unwrap();
            let service = hyper::service::service_fn(respond.clone());
            let mut http = hyper::server::conn::http1::Builder::new();
            tokio::spawn(
                http.keep_alive(keep_alive)
                    .serve_connection(TokioIo::new(stream), service),
            );
        }
    });
    (address, Trust::roots([certificate]))
}

#[tokio::test]
async fn doh_works_over_http1_and_a_url_means_one_path() {
    for (written, path, alpn, keep_alive) in [
        ("/", "/", &[&b"http/1.1"[..]][..], true),
        ("", "/dns-query", &[], false),
    ] {
        let (address, trust) = serve_old_doh(path, alpn, keep_alive);
        let server = format!("https://dns.example:{}{written}=127.0.0.1", address.port());
        let trust = trust.allowing_http1();
        let doh = DohClient::new(Client::new(server.parse().unwrap(), trust, Dialer::Direct));
        let (a, b) = (query("a."), query("b."));
        for _ in 0..3 {
            let both = async { tokio::try_join!(doh.exchange(&a), doh.exchange(&b)) };
            let replies = tokio::time::timeout(LIMIT, both).await.unwrap().unwrap();
            assert_eq!(
                (&replies.0.queries, &replies.1.queries),
                (&a.queries, &b.queries)
            );
        }
    }
    let (address, trust) = serve_old_doh("/dns-query", &[], true);
    let root = format!("https://dns.example:{}/=127.0.0.1", address.port());
    let client = Client::new(
        root.parse().unwrap(),
        trust.allowing_http1(),
        Dialer::Direct,
    );
    let (doh, query) = (DohClient::new(client), query("a."));
    let outcome = tokio::time::timeout(LIMIT, doh.exchange(&query)).await;
    assert!(matches!(outcome, Ok(Err(pdns_net::Error::Message(_)))));
}
