//! Misses over ODoH: the real proxy, our relay, and our target or the `doh-proxy` crate's.

use std::process::Stdio;

use anyhow::{Context, Result};
use bytes::Bytes;
use http::{Request, StatusCode, header};
use pdns_client::{Client, Lookup};
use pdns_https::{Connection, Dialer, Endpoint};
use pdns_testbed::{
    Certificate, Conduct, Launch, Plan, Program, Tree, Wiretap, Zone, binary, eventually,
    free_address, name,
};
use tokio::process::Command;

const ODOH: &str = "application/oblivious-dns-message";

struct World {
    tree: Tree,
    certificate: Certificate,
    server: Program,
}

impl World {
    async fn start() -> Result<Self> {
        let tree = Plan::new()
            .zone(Zone::new("clinic.example.", "* A 192.0.2.1").signed())
            .serve()?;
        let certificate =
            Certificate::new(&["resolver.example", "relay.example", "target.example"])?;
        let launch = tree.launch("pdns-server", &certificate)?;
        let server = launch.args(["--cache-size=1MiB"]).ready().await?;
        Ok(Self {
            tree,
            certificate,
            server,
        })
    }

    fn launch(&self, program: &str, first: &[&str]) -> Result<Launch> {
        Ok(Program::launch(program)?
            .args(first)
            .args(self.tree.flags())
            .args(self.certificate.flags()))
    }

    async fn relay(&self, target: &str) -> Result<Program> {
        self.launch("pdns-oblivious", &["relay", "--target", target])?
            .ready()
            .await
    }

    async fn target(&self, flags: &[&str]) -> Result<Program> {
        self.launch("pdns-oblivious", &["target"])?
            .args(flags)
            .ready()
            .await
    }

    async fn proxy(&self, flags: &[&str]) -> Result<Program> {
        self.launch("pdns-proxy", flags)?
            .args(["--server", &self.server.url("resolver.example")])
            .ready()
            .await
    }

    async fn odoh_proxy(&self, relay: &str, target: &str) -> Result<Program> {
        self.proxy(&odoh(relay, target)).await
    }

    /// One that may fetch the target's keys directly.
    async fn dialling_proxy(&self, relay: &str, target: &str) -> Result<Program> {
        self.proxy(&[&odoh(relay, target)[..], &["--odoh-direct-keys"]].concat())
            .await
    }
}

fn odoh<'a>(relay: &'a str, target: &'a str) -> [&'a str; 5] {
    [
        "--on-miss=odoh",
        "--odoh-relay",
        relay,
        "--odoh-target",
        target,
    ]
}

/// The URL without its address, so that only the relay can reach it.
fn hidden(url: &str) -> &str {
    url.split('=').next().unwrap()
}

/// The route and the rcode of a lookup.
async fn look_up(proxy: &Program, label: &str) -> Result<[String; 2]> {
    let mut query = Command::new(binary("pdns-proxy")?);
    query
        .args([
            "query",
            &format!("{label}.clinic.example"),
            "--json",
            "--state-dir",
        ])
        .arg(proxy.path("state"));
    let shown: serde_json::Value = serde_json::from_slice(&query.output().await?.stdout)?;
    assert_eq!(
        shown["rcode"] == "NOERROR",
        shown["answers"].to_string().contains("192.0.2.1")
    );
    Ok(["route", "rcode"].map(|field| shown[field].as_str().unwrap().to_owned()))
}

/// Threat model: least disclosure.
#[tokio::test]
async fn the_relay_cannot_read_a_miss_and_tells_the_target_nothing_else() -> Result<()> {
    let world = World::start().await?;
    let target = world.target(&[]).await?;
    let tap = Wiretap::start(&world.certificate, &target.url("target.example"))?;
    let url = tap.url("target.example");
    let relay = world.relay(&url).await?;
    let proxy = world
        .odoh_proxy(&relay.url("relay.example"), hidden(&url))
        .await?;
    assert_eq!(look_up(&proxy, "oncology").await?, ["odoh", "NOERROR"]);

    let client = Connection::open(
        &relay.url("relay.example").parse()?,
        &world.certificate.trust()?,
        &Dialer::Direct,
    )
    .await?;
    let authority = url.parse::<Endpoint>()?.authority();
    let talkative = Request::post(format!(
        "/proxy?targethost={authority}&targetpath=/dns-query&user=7"
    ))
    .header(header::CONTENT_TYPE, ODOH)
    .header(header::COOKIE, "user=7")
    .header(header::USER_AGENT, "browser")
    .header(header::FORWARDED, "for=192.0.2.7");
    assert_eq!(
        client
            .send(talkative.body(Bytes::from("junk"))?, 1000)
            .await?
            .status(),
        StatusCode::BAD_REQUEST
    );

    let queries: Vec<_> = tap
        .take()
        .into_iter()
        .filter(|(request, _)| request.method() == "POST")
        .collect();
    assert!(queries.len() >= 2);
    for (request, response) in queries {
        let mut headers: Vec<_> = request.headers().keys().map(|name| name.as_str()).collect();
        headers.sort();
        assert_eq!(
            (&headers[..], request.uri().query()),
            (&["accept", "content-length", "content-type"][..], None)
        );
        assert!(
            [request.body(), response.body()]
                .iter()
                .all(|body| !body.windows(6).any(|part| part == b"clinic"))
        );
    }
    assert!(!(relay.log() + &target.log()).contains("clinic"));
    Ok(())
}

#[tokio::test]
async fn the_relay_reaches_only_listed_targets() -> Result<()> {
    let world = World::start().await?;
    let relay = world
        .relay(&format!(
            "https://target.example:{}/dns-query=127.0.0.1",
            free_address().port()
        ))
        .await?;
    let client = Connection::open(
        &relay.url("relay.example").parse()?,
        &world.certificate.trust()?,
        &Dialer::Direct,
    )
    .await?;
    let unlisted: Endpoint = format!("https://{}", world.server.address()).parse()?;
    let path = format!(
        "/proxy?targethost={}&targetpath=/dns-query",
        unlisted.authority()
    );
    assert_eq!(
        client.post(&path, ODOH, Bytes::new(), 1000).await?.status(),
        StatusCode::FORBIDDEN
    );
    assert_eq!(
        client
            .post("/proxy", ODOH, Bytes::new(), 1000)
            .await?
            .status(),
        StatusCode::BAD_REQUEST
    );
    assert!(matches!(
        client.tunnel(&unlisted).await,
        Err(pdns_https::Error::Status(StatusCode::FORBIDDEN))
    ));
    Ok(())
}

/// Threat model: no fallback.
#[tokio::test]
async fn a_miss_outlives_the_targets_keys_but_never_goes_around_the_relay() -> Result<()> {
    let world = World::start().await?;
    let mut target = world.target(&[]).await?;
    let url = target.url("target.example");
    let mut relay = world.relay(&url).await?;
    let proxy = world.odoh_proxy(&relay.url("relay.example"), &url).await?;
    assert_eq!(look_up(&proxy, "a").await?, ["odoh", "NOERROR"]);
    target.restart().await?;
    assert_eq!(look_up(&proxy, "b").await?, ["odoh", "NOERROR"]);

    relay.kill();
    let responses = target.metric("pdns_oblivious_responses_total").await?;
    world.tree.memory().take_heard();
    assert_eq!(look_up(&proxy, "c").await?[1], "SERVFAIL");
    assert_eq!(
        target.metric("pdns_oblivious_responses_total").await?,
        responses
    );
    assert!(world.tree.memory().take_heard().is_empty());
    Ok(())
}

#[tokio::test]
async fn with_no_tunnel_the_keys_come_directly_only_if_the_user_allows_that() -> Result<()> {
    let world = World::start().await?;
    let target = world.target(&[]).await?;
    let tap = Wiretap::start(&world.certificate, &target.url("target.example"))?;
    let url = tap.url("target.example");
    let relay = world.relay(&url).await?;
    let no_tunnels = Wiretap::start(&world.certificate, &relay.url("relay.example"))?;
    let proxy = world
        .odoh_proxy(&no_tunnels.url("relay.example"), &url)
        .await?;
    assert_eq!(look_up(&proxy, "a").await?, ["odoh", "SERVFAIL"]);
    assert!(tap.take().is_empty() && proxy.log().contains("--odoh-direct-keys"));

    let proxy = world
        .dialling_proxy(&no_tunnels.url("relay.example"), &url)
        .await?;
    assert_eq!(look_up(&proxy, "a").await?, ["odoh", "NOERROR"]);
    Ok(())
}

#[tokio::test]
async fn the_target_fills_the_resolvers_cache_with_what_users_missed() -> Result<()> {
    let world = World::start().await?;
    let resolver = world.server.url("resolver.example");
    let target = world
        .target(&["--batch-interval=1s", "--resolver", &resolver])
        .await?;
    let url = target.url("target.example");
    let relay = world.relay(&url).await?;
    let proxy = world
        .odoh_proxy(&relay.url("relay.example"), hidden(&url))
        .await?;
    assert_eq!(look_up(&proxy, "missed").await?, ["odoh", "NOERROR"]);

    let (client, missed) = (
        Client::builder(resolver.parse()?, world.certificate.trust()?).build()?,
        name("missed.clinic.example"),
    );
    let is_hit =
        async || matches!(client.lookup(&missed).await.ok()?.lookup, Lookup::Hit(_)).then_some(());
    eventually("the name is a hit", is_hit).await
}

#[tokio::test]
async fn the_proxy_works_with_the_doh_proxy_crates_target() -> Result<()> {
    let world = World::start().await?;
    let (upstream, address) = (world.proxy(&["--on-miss=iterate"]).await?, free_address());
    let _target = Command::new("doh-proxy")
        .args([
            "-H",
            "target.example",
            "-l",
            &address.to_string(),
            "-u",
            &upstream.address().to_string(),
        ])
        .args(["-b", "127.0.0.1:0", "-i"])
        .args([
            world.certificate.chain_file(),
            "-I".into(),
            world.certificate.key_file(),
        ])
        .stdout(Stdio::null())
        .kill_on_drop(true)
        .spawn()
        .context("cannot run doh-proxy; scripts/test installs it")?;
    eventually("doh-proxy listens", async || {
        tokio::net::TcpStream::connect(address).await.ok()
    })
    .await?;

    let url = format!("https://target.example:{}=127.0.0.1", address.port());
    let relay = world.relay(&url).await?;
    let proxy = world
        .odoh_proxy(&relay.url("relay.example"), hidden(&url))
        .await?;
    assert_eq!(look_up(&proxy, "a").await?, ["odoh", "NOERROR"]);
    Ok(())
}

#[tokio::test]
async fn the_keys_come_past_a_feigned_tunnel_and_again_at_a_fresh_start_but_not_at_a_refusal()
-> Result<()> {
    let world = World::start().await?;
    let mut target = world.target(&[]).await?;
    let url = target.url("target.example");
    let relay = world.relay(&url).await?;
    let caddy = Wiretap::start(&world.certificate, &relay.url("relay.example"))?;
    caddy.set(Conduct::FeignsTunnels);
    let proxy = world
        .dialling_proxy(&caddy.url("relay.example"), &url)
        .await?;
    assert_eq!(look_up(&proxy, "a").await?, ["odoh", "NOERROR"]);

    target.restart().await?;
    assert_eq!(look_up(&proxy, "b").await?[1], "SERVFAIL");
    // A flush makes the same fresh start as waking from sleep does.
    let mut flush = Command::new(binary("pdns-proxy")?);
    flush
        .args(["flush", "--state-dir"])
        .arg(proxy.path("state"));
    assert!(flush.status().await?.success());
    let answers = async || {
        look_up(&proxy, "c")
            .await
            .ok()
            .filter(|[_, code]| code == "NOERROR")
    };
    eventually("the new key is in use", answers).await.map(drop)
}

#[tokio::test]
async fn a_stale_key_is_renewed_however_the_target_says_so() -> Result<()> {
    let world = World::start().await?;
    let mut target = world.target(&[]).await?;
    let tap = Wiretap::start(&world.certificate, &target.url("target.example"))?;
    let url = tap.url("target.example");
    let relay = world.relay(&url).await?;
    let proxy = world
        .odoh_proxy(&relay.url("relay.example"), hidden(&url))
        .await?;
    assert_eq!(look_up(&proxy, "a").await?, ["odoh", "NOERROR"]);
    for refusal in [StatusCode::BAD_REQUEST, StatusCode::OK] {
        tap.set(Conduct::RefusesKeysWith(refusal));
        target.restart().await?;
        assert_eq!(
            look_up(&proxy, refusal.as_str()).await?,
            ["odoh", "NOERROR"]
        );
    }
    Ok(())
}

#[tokio::test]
async fn behind_a_reverse_proxy_each_client_has_its_own_rate() -> Result<()> {
    let world = World::start().await?;
    let flags = [
        "relay",
        "--target=https://target.example=127.0.0.1",
        "--rate=1",
        "--reverse-proxy=127.0.0.1",
    ];
    let relay = world.launch("pdns-oblivious", &flags)?.ready().await?;
    let (url, trust) = (
        relay.url("relay.example").parse()?,
        world.certificate.trust()?,
    );
    let front = Connection::open(&url, &trust, &Dialer::Direct).await?;
    let is_limited = async |client: String| {
        let request = Request::get("/").header("x-forwarded-for", client);
        let response = front.send(request.body(Bytes::new())?, 0).await?;
        anyhow::Ok(response.status() == StatusCode::TOO_MANY_REQUESTS)
    };
    let floods = async || {
        is_limited("192.0.2.1".into())
            .await
            .ok()
            .filter(|&limited| limited)
    };
    eventually("one client is limited", floods).await?;
    for host in 2..10 {
        assert!(!is_limited(format!("192.0.2.{host}")).await?);
    }
    Ok(())
}
