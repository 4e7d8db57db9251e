//! The client against a resolver that records all it is sent, and can misbehave.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;
use http::{Response, StatusCode};
use parking_lot::Mutex;
use pdns_cache::Cache;
use pdns_client::wire::hickory_proto::op::{Message, OpCode, Query};
use pdns_client::wire::hickory_proto::rr::RecordType;
use pdns_client::wire::http::*;
use pdns_client::wire::{self, Entry, HotList, Manifest, SigningKey, Timestamp};
use pdns_client::{Builder, Client, Error, Lookup};
use pdns_net::https::{Server, ServerLimits, status};
use pdns_testbed::{Certificate, name, records};
use tokio_util::sync::CancellationToken;

struct Resolver {
    identity: pdns_cache::Identity,
    cache: Cache,
    protocols: Vec<u8>,
    spoil: bool,
    hot: Vec<u8>,
    /// Seconds by which its clock is behind.
    behind: u32,
    /// Each request's connection, URI and body.
    heard: Vec<(SocketAddr, String, Bytes)>,
}

fn now() -> Timestamp {
    SystemTime::now().into()
}

impl Resolver {
    fn start() -> (Arc<Mutex<Self>>, Builder) {
        let identity = pdns_cache::Identity::generate();
        let mut resolver = Self {
            identity,
            cache: Cache::new(1 << 20).unwrap(),
            protocols: vec![wire::PROTOCOL],
            spoil: false,
            hot: Vec::new(),
            behind: 0,
            heard: Vec::new(),
        };
        resolver.empty(1 << 20);
        let resolver = Arc::new(Mutex::new(resolver));

        let certificate = Certificate::new(&["pir.example"]).unwrap();
        let server = Server::new(
            &certificate.tls().unwrap().server_config(),
            ServerLimits::default(),
        );
        let listener = pdns_net::bind_tcp(([127, 0, 0, 1], 0).into()).unwrap();
        let url = format!(
            "https://pir.example:{}=127.0.0.1",
            listener.local_addr().unwrap().port()
        );
        let (shared, reader) = (Arc::clone(&resolver), server.clone());
        let handler = move |peer, request: http::Request<_>| {
            let (resolver, reader) = (Arc::clone(&shared), reader.clone());
            async move {
                let (head, body) = request.into_parts();
                let body = reader.body(body, 8 << 20).await.unwrap();
                resolver
                    .lock()
                    .respond(peer, head.uri.path_and_query().unwrap().as_str(), body)
            }
        };
        tokio::spawn(async move {
            server
                .serve(listener, handler, CancellationToken::new())
                .await
        });
        (
            resolver,
            Client::builder(url.parse().unwrap(), certificate.trust().unwrap()),
        )
    }

    /// Forgets all keys, as a restart would.
    fn empty(&mut self, size: u64) {
        self.cache = Cache::builder(size)
            .identity(self.identity.clone())
            .build()
            .unwrap();
        self.cache.insert(&self.entry(), now()).unwrap();
    }

    fn entry(&self) -> Entry {
        let mut response = Message::response(0, OpCode::Query);
        response.add_query(Query::query(name("hit.example"), RecordType::A));
        response.add_answers(records("hit.example. 3600 A 192.0.2.1"));
        Entry::builder(&name("hit.example"), now())
            .response(&response)
            .build(&self.identity.salt())
            .unwrap()
    }

    fn publish(&mut self, age: u32, key: Option<SigningKey>) {
        let list = HotList::new(
            Timestamp::from_secs(now().as_secs() - age),
            self.identity.salt(),
            [self.entry()],
        );
        self.hot = list.sign(None, &key.unwrap_or_else(|| self.identity.signing_key()));
    }

    fn respond(&mut self, peer: SocketAddr, uri: &str, body: Bytes) -> Response<Bytes> {
        self.heard.push((peer, uri.to_owned(), body.clone()));
        let mut manifest = Manifest::new(self.cache.layout().clone());
        manifest.hot_list = true;
        manifest.protocols.clone_from(&self.protocols);
        let spoil = |mut answer: Vec<u8>| {
            if self.spoil {
                answer[5..].reverse();
            }
            answer
        };
        let reply = match uri {
            MANIFEST_PATH => Ok(manifest.to_json().into_bytes()),
            KEYS_PATH => self.cache.register(&body, now()).map(|_| Vec::new()),
            QUERY_PATH => self.cache.answer(&body, now()).map(spoil),
            _ => Ok(self.hot.clone()),
        };
        match reply {
            Ok(body) => {
                let response =
                    Response::builder().header(TIME_HEADER, now().as_secs() - self.behind);
                response.body(body.into()).unwrap()
            }
            Err(pdns_cache::Error::UnknownKey) => {
                status(StatusCode::from_u16(UNKNOWN_KEY).unwrap())
            }
            Err(_) => status(StatusCode::from_u16(MANIFEST_CHANGED).unwrap()),
        }
    }

    fn take_uris(&mut self) -> Vec<String> {
        self.heard.drain(..).map(|(_, uri, _)| uri).collect()
    }
}

async fn hits(client: &Client, owner: &str) -> bool {
    matches!(
        client.lookup(&name(owner)).await.unwrap().lookup,
        Lookup::Hit(_)
    )
}

/// Threat model: no reaction.
#[tokio::test]
async fn hits_misses_dummies_and_spoiled_slots_all_cost_one_like_query() {
    let (resolver, client) = Resolver::start();
    let client = client.build().unwrap();
    client.connect().await.unwrap();
    assert_eq!(resolver.lock().take_uris(), [MANIFEST_PATH, KEYS_PATH]);

    assert!(hits(&client, "hit.example").await && !hits(&client, "miss.example").await);
    client.dummy().await.unwrap();
    resolver.lock().spoil = true;
    for _ in 0..3 {
        assert!(!client.is_ignoring_answers() && !hits(&client, "hit.example").await);
    }
    resolver.lock().spoil = false;
    assert!(client.is_ignoring_answers() && !hits(&client, "hit.example").await);

    let heard = std::mem::take(&mut resolver.lock().heard);
    assert_eq!(heard.len(), 7);
    let (connection, _, first) = &heard[0];
    for (peer, uri, body) in &heard[1..] {
        assert_eq!(
            (peer, uri.as_str(), body.len(), &body[..33]),
            (connection, QUERY_PATH, first.len(), &first[..33])
        );
        assert_ne!(body, first);
    }
    client.renew();
    assert!(hits(&client, "hit.example").await);
}

#[tokio::test]
async fn a_forgotten_key_and_a_changed_manifest_are_mended_unseen() {
    let (resolver, client) = Resolver::start();
    let client = client.build().unwrap();
    assert!(hits(&client, "hit.example").await);
    for (size, mending) in [
        (1 << 20, &[KEYS_PATH][..]),
        (2 << 20, &[MANIFEST_PATH, KEYS_PATH]),
    ] {
        resolver.lock().empty(size);
        resolver.lock().heard.clear();
        assert!(hits(&client, "hit.example").await);
        assert_eq!(
            resolver.lock().take_uris(),
            [&[QUERY_PATH], mending, &[QUERY_PATH]].concat()
        );
    }
    client.reconnect();
    assert!(hits(&client, "hit.example").await);
    assert_eq!(resolver.lock().take_uris(), [MANIFEST_PATH, QUERY_PATH]);
}

/// Threat model: short-lived keys.
#[tokio::test]
async fn a_renewal_shares_no_connection_key_or_version_with_what_came_before() {
    let (resolver, client) = Resolver::start();
    let client = client.build().unwrap();
    resolver.lock().publish(0, None);
    for _ in 0..2 {
        client.connect().await.unwrap();
        client.refresh_hot().await.unwrap();
        client.refresh_hot().await.unwrap();
        client.renew();
    }
    let heard = &resolver.lock().heard;
    let (before, after) = heard.split_at(4);
    assert_eq!(
        Vec::from_iter(after[..3].iter().map(|(_, uri, _)| uri)),
        [MANIFEST_PATH, KEYS_PATH, HOT_PATH]
    );
    assert!(after[3].1.contains("?since="));
    assert!(after.iter().all(|(peer, ..)| *peer != before[0].0) && before[1].2 != after[1].2);
}

/// Threat model: quiet hits.
#[tokio::test]
async fn a_stale_forged_or_rolled_back_hot_list_is_not_used() {
    let (resolver, client) = Resolver::start();
    let client = client.build().unwrap();
    let refresh = async |age, key| {
        resolver.lock().publish(age, key);
        client.refresh_hot().await
    };
    assert!(matches!(refresh(400, None).await, Err(Error::StaleHotList)));
    let forged = refresh(0, Some(SigningKey::from_seed(&[0; 32]))).await;
    assert!(matches!(
        forged,
        Err(Error::Invalid(wire::Error::Signature))
    ));
    assert!(client.hot(&name("hit.example")).is_none());

    refresh(0, None).await.unwrap();
    assert!(
        client.hot(&name("hit.example")).is_some() && client.hot(&name("miss.example")).is_none()
    );
    assert!(matches!(
        refresh(60, None).await,
        Err(Error::Invalid(wire::Error::RolledBack))
    ));
}

#[tokio::test]
async fn the_hot_list_follows_a_resolver_whose_clock_is_set_back() {
    let (resolver, client) = Resolver::start();
    let client = client.build().unwrap();
    resolver.lock().publish(0, None);
    client.refresh_hot().await.unwrap();

    resolver.lock().behind = 7200;
    resolver.lock().publish(7200, None);
    client.refresh_hot().await.unwrap_err();
    client.refresh_hot().await.unwrap();
}

#[tokio::test]
async fn an_old_list_speaks_for_a_lasting_entry_for_ten_of_its_ttls() {
    let (resolver, client) = Resolver::start();
    let (client, identity) = (client.build().unwrap(), resolver.lock().identity.clone());
    let entries = [("brief.example.", 6), ("long.example.", 30)].map(|(owner, ttl)| {
        let mut response = Message::response(0, OpCode::Query);
        response.add_query(Query::query(name(owner), RecordType::A));
        response.add_answers(records(&format!("{owner} {ttl} A 192.0.2.1")));
        let entry = Entry::builder(&name(owner), now()).response(&response);
        entry.lasting().build(&identity.salt()).unwrap()
    });
    let then = Timestamp::from_secs(now().as_secs() - 100);
    let list = HotList::new(then, identity.salt(), entries);
    resolver.lock().hot = list.sign(None, &identity.signing_key());
    client.refresh_hot().await.unwrap();
    assert!(client.hot(&name("brief.example")).is_none());
    assert!(client.hot(&name("long.example")).is_some());
}

#[tokio::test]
async fn the_hot_list_stops_at_its_budget() {
    let (resolver, client) = Resolver::start();
    let client = client.hot_budget(2000).build().unwrap();
    resolver.lock().publish(0, None);
    let mut spent = 0;
    while let Ok(bytes) = client.refresh_hot().await {
        spent += bytes;
    }
    assert!((1000..=2000).contains(&spent), "{spent}");
    resolver.lock().heard.clear();
    assert!(matches!(client.refresh_hot().await, Err(Error::HotBudget)));
    assert!(resolver.lock().heard.is_empty());
}

#[tokio::test]
async fn a_resolver_of_another_protocol_gets_no_key_until_it_is_upgraded() {
    let (resolver, client) = Resolver::start();
    let client = client.build().unwrap();
    resolver.lock().protocols = vec![1];
    assert!(matches!(
        client.dummy().await,
        Err(Error::Protocol(wire::PROTOCOL))
    ));
    assert_eq!(resolver.lock().take_uris(), [MANIFEST_PATH]);

    resolver.lock().protocols.push(wire::PROTOCOL);
    let connects = async || client.dummy().await.ok();
    pdns_testbed::eventually("it connects", connects)
        .await
        .unwrap();
}
