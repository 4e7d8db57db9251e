//! `pdns-auth` before real NSD, with the real resolver and proxy.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Result;
use hickory_proto::op::{Edns, Message, OpCode, Query, ResponseCode};
use hickory_proto::rr::RecordType;
use hickory_proto::rr::rdata::opt::EdnsOption;
use pdns_client::Client;
use pdns_net::Network;
use pdns_testbed::{Certificate, Plan, Program, Tree, Wiretap, Zone, binary, eventually, name};
use pdns_wire::http::PUSH_PATH;
use pdns_wire::{Challenge, MissProof, Push, PushRequest};
use tokio::process::Command;

const RESOLVER: &str = "resolver.example";
const NAME: &str = "www.clinic.example";
const PATIENCE: Duration = Duration::from_secs(30);

struct World {
    tree: Tree,
    certificate: Certificate,
    server: Program,
    /// Before the resolver.
    tap: Wiretap,
    front: Program,
    tls: SocketAddr,
}

impl World {
    async fn start(flags: &[&str]) -> Result<Self> {
        let zone = Zone::new("clinic.example.", "* A 192.0.2.1\n* TXT hello").signed();
        let mut tree = Plan::new().zone(zone).serve_nsd()?;
        let certificate = Certificate::new(&[RESOLVER])?;
        let (front, tls) = tree.front("hosting", tree.backend("hosting"), &certificate)?;
        let server = tree
            .launch("pdns-server", &certificate)?
            .args(["--cache-size=1MiB"])
            .ready()
            .await?;
        let tap = Wiretap::start(&certificate, &server.url(RESOLVER))?;
        let front = front
            .args(["--delay=uniform:20ms", "--resolver", &tap.url(RESOLVER)])
            .args(flags)
            .ready()
            .await?;
        Ok(Self {
            tree,
            certificate,
            server,
            tap,
            front,
            tls,
        })
    }

    fn resolver(&self) -> Result<Client> {
        Ok(Client::builder(self.tap.url(RESOLVER).parse()?, self.certificate.trust()?).build()?)
    }

    fn request(&self) -> Result<EdnsOption> {
        let endpoint = self.resolver()?.endpoint().clone();
        let address = SocketAddr::new(endpoint.address().unwrap(), endpoint.port());
        Ok(PushRequest::new(address, name(RESOLVER)).to_option())
    }

    /// Asks for a push over `connection`, which must get its answer, and returns any challenge.
    async fn ask(
        &self,
        connection: &Network,
        asked: &str,
        proof: Option<MissProof>,
    ) -> Result<Option<Challenge>> {
        let options = [self.request()?]
            .into_iter()
            .chain(proof.map(|proof| proof.to_option()));
        let reply = connection
            .tls(self.tls, &query(asked, RecordType::TXT, options), PATIENCE)
            .await?;
        assert!(!reply.answers.is_empty());
        Ok(Challenge::find(&reply).transpose()?)
    }

    async fn count(&self, metric: &str, outcome: &str) -> Result<f64> {
        let sample = format!("pdns_auth_{metric}_total{{outcome=\"{outcome}\"");
        self.front.metric(&sample).await
    }

    async fn until(&self, metric: &str, outcome: &str, count: f64) -> Result<()> {
        let what = format!("{count} {metric} are {outcome}");
        eventually(&what, async || {
            (self.count(metric, outcome).await.ok()? >= count).then_some(())
        })
        .await
    }

    fn pushes(&self) -> Vec<Push> {
        let tapped = self
            .tap
            .take()
            .into_iter()
            .filter(|(request, _)| request.uri().path() == PUSH_PATH);
        tapped
            .map(|(request, _)| Push::parse(request.body()).unwrap())
            .collect()
    }

    /// What a new user's lookup prints.
    async fn look_up(&self) -> Result<String> {
        let launch = self.tree.launch("pdns-proxy", &self.certificate)?;
        let proxy = launch
            .args(["--on-miss=iterate", "--server", &self.tap.url(RESOLVER)])
            .ready()
            .await?;
        let shown = command("pdns-proxy", &["query", NAME], &proxy).await?;
        self.until("pushes", "stored", 1.0).await?;
        Ok(shown)
    }
}

fn query(asked: &str, kind: RecordType, options: impl IntoIterator<Item = EdnsOption>) -> Message {
    let mut query = Message::query();
    query.metadata.recursion_desired = true;
    query.add_query(Query::query(name(asked), kind));
    let edns = query.edns.insert(Edns::new()).set_dnssec_ok(true);
    options
        .into_iter()
        .for_each(|option| edns.options_mut().insert(option));
    query
}

/// Runs a subcommand on `running`'s state folder, and returns what it printed.
async fn command(program: &str, words: &[&str], running: &Program) -> Result<String> {
    let output = Command::new(binary(program)?)
        .args(words)
        .arg("--state-dir")
        .arg(running.path("state"))
        .output()
        .await?;
    assert!(output.status.success(), "{output:?}");
    Ok(String::from_utf8(output.stdout)?)
}

#[tokio::test]
async fn one_users_miss_is_the_next_users_hit() -> Result<()> {
    let world = World::start(&[]).await?;
    assert!(world.look_up().await?.contains("route    iterative"));
    let second = world.look_up().await?;
    assert!(
        second.contains("route    pir") && second.contains("192.0.2.1"),
        "{second}"
    );
    Ok(())
}

#[tokio::test]
async fn ordinary_queries_pass_unchanged_and_privileged_ones_not_at_all() -> Result<()> {
    let world = World::start(&[]).await?;
    let (network, front, backend) = (
        Network::default(),
        world.front.address(),
        world.tree.backend("hosting"),
    );
    for (asked, kind) in [
        (NAME, RecordType::A),
        ("clinic.example", RecordType::DNSKEY),
        ("other.plain", RecordType::A),
    ] {
        let query = query(asked, kind, []);
        let bytes = query.to_vec()?;
        let direct = network.tcp_bytes(backend, &bytes, PATIENCE).await?;
        assert_eq!(network.tcp_bytes(front, &bytes, PATIENCE).await?, direct);
        let mut direct = network.udp(backend, &query, PATIENCE).await?;
        let passed = network.udp(front, &query, PATIENCE).await?;
        direct.metadata.id = passed.metadata.id;
        assert_eq!(passed.to_vec()?, direct.to_vec()?);
    }
    for (kind, op_code) in [
        (RecordType::AXFR, OpCode::Query),
        (RecordType::SOA, OpCode::Notify),
        (RecordType::SOA, OpCode::Update),
    ] {
        let mut query = query("clinic.example", kind, []);
        query.metadata.op_code = op_code;
        let reply =
            Message::from_vec(&network.tcp_bytes(front, &query.to_vec()?, PATIENCE).await?)?;
        assert_eq!(reply.metadata.response_code, ResponseCode::Refused);
    }
    assert_eq!(world.count("queries", "refused").await?, 3.0);
    Ok(())
}

/// Threat model: least disclosure.
#[tokio::test]
async fn a_flood_for_one_name_causes_one_push_with_nothing_of_the_query_in_it() -> Result<()> {
    let (world, connection) = (World::start(&[]).await?, Network::default());
    for _ in 0..2 {
        for _ in 0..100 {
            world.ask(&connection, "WWW.Clinic.example", None).await?;
        }
        world.until("pushes", "stored", 1.0).await?;
    }
    let [push] = &world.pushes()[..] else {
        panic!("there should be one push")
    };
    let kinds: Vec<_> = push
        .responses
        .iter()
        .map(|response| response.queries[0].query_type())
        .collect();
    assert_eq!(
        kinds,
        [
            RecordType::A,
            RecordType::AAAA,
            RecordType::HTTPS,
            RecordType::TXT
        ]
    );
    for response in &push.responses {
        assert!(
            response.edns.is_none()
                && response.metadata.id == 0
                && !response.metadata.recursion_desired
        );
        assert!(response.queries[0].name().eq_case(&name(NAME)));
    }
    Ok(())
}

#[tokio::test]
async fn a_flood_of_names_is_answered_but_pushed_only_at_the_rate() -> Result<()> {
    // One client gets a tenth of the rate: here, a push every ten seconds.
    let (world, connection) = (World::start(&["--push-rate=1"]).await?, Network::default());
    let start = std::time::Instant::now();
    for number in 0..200 {
        world
            .ask(&connection, &format!("n{number}.clinic.example"), None)
            .await?;
    }
    let allowed = 1.0 + start.elapsed().as_secs_f64() / 10.0;
    assert!(world.count("pushes", "over_rate").await? >= 200.0 - allowed);
    Ok(())
}

#[tokio::test]
async fn nothing_is_pushed_to_an_unlisted_resolver_or_on_a_request_in_clear() -> Result<()> {
    let (world, network) = (World::start(&[]).await?, Network::default());
    let unlisted = PushRequest::new(world.server.address(), name(RESOLVER)).to_option();
    network
        .tls(
            world.tls,
            &query("a.clinic.example", RecordType::A, [unlisted]),
            PATIENCE,
        )
        .await?;
    let in_clear = query("b.clinic.example", RecordType::A, [world.request()?]);
    network
        .udp(world.front.address(), &in_clear, PATIENCE)
        .await?;
    network
        .tcp(world.front.address(), &in_clear, PATIENCE)
        .await?;

    world.ask(&network, NAME, None).await?;
    world.until("pushes", "stored", 1.0).await?;
    assert_eq!(
        Vec::from_iter(world.pushes().into_iter().map(|push| push.name)),
        [name(NAME)]
    );
    assert_eq!(world.count("pushes", "unlisted_resolver").await?, 1.0);
    Ok(())
}

#[tokio::test]
async fn only_a_true_proof_repeats_a_push_and_it_is_kept_as_evidence() -> Result<()> {
    let (world, connection) = (World::start(&[]).await?, Network::default());
    let resolver = world.resolver()?;
    let slot = async |asked: &str| anyhow::Ok(resolver.lookup(&name(asked)).await?.slot.unwrap());
    let prove = async |slot: &[u8], outcome, count| {
        let challenge = world
            .ask(&connection, NAME, None)
            .await?
            .expect("a live name is challenged");
        world
            .ask(
                &connection,
                NAME,
                Some(MissProof::new(challenge, slot.to_vec())),
            )
            .await?;
        world.until("proofs", outcome, count).await
    };

    let before = slot(NAME).await?;
    world.ask(&connection, NAME, None).await?;
    world.until("pushes", "stored", 1.0).await?;
    prove(&before, "stale", 1.0).await?;

    // Rewrites the slot until it is one that the resolver's promise covers.
    tokio::time::sleep(Duration::from_secs(4)).await;
    command("pdns-server", &["entry", "renew", NAME], &world.server).await?;
    prove(&slot(NAME).await?, "shows_hit", 1.0).await?;

    command("pdns-server", &["entry", "drop", NAME], &world.server).await?;
    let dropped = slot(NAME).await?;
    let mut forged = dropped.clone();
    forged[30] ^= 1;
    prove(&forged, "forged", 1.0).await?;
    let layout = resolver.manifest().await?.layout;
    let index = |asked: &str| layout.slot_of(&layout.digest(&name(asked)));
    let elsewhere = (0..)
        .map(|number| format!("n{number}.example"))
        .find(|other| index(other) != index(NAME));
    prove(&slot(&elsewhere.unwrap()).await?, "forged", 2.0).await?;

    // The challenge is still open. It holds this connection's pushes, and no other's.
    world.ask(&connection, "held.clinic.example", None).await?;
    world
        .ask(&Network::default(), "free.clinic.example", None)
        .await?;
    world.until("pushes", "stored", 2.0).await?;
    assert!(
        world
            .pushes()
            .iter()
            .all(|push| push.name != name("held.clinic.example"))
    );

    prove(&dropped, "dropped", 1.0).await?;
    world.until("pushes", "stored", 4.0).await?;
    prove(&dropped, "stale", 2.0).await?;
    assert_eq!(world.pushes().len(), 2);

    let file = world.front.path("state/evidence/dropped-0001.json");
    eventually("the evidence is kept", async || file.exists().then_some(())).await?;
    let finding = command(
        "pdns-auth",
        &["evidence", file.to_str().unwrap()],
        &world.front,
    )
    .await?;
    assert!(
        finding.contains(": dropped: ") && finding.contains(NAME),
        "{finding}"
    );
    Ok(())
}

#[tokio::test]
async fn beyond_the_udp_rate_a_client_is_sent_to_tcp() -> Result<()> {
    let (world, network) = (World::start(&["--udp-rate=1"]).await?, Network::default());
    let query = query(NAME, RecordType::A, []);
    let truncated = async || {
        network
            .udp(world.front.address(), &query, PATIENCE)
            .await
            .ok()
            .filter(|reply| reply.metadata.truncation)
    };
    assert!(
        eventually("a reply is truncated", truncated)
            .await?
            .answers
            .is_empty()
    );
    assert!(
        !network
            .tcp(world.front.address(), &query, PATIENCE)
            .await?
            .answers
            .is_empty()
    );
    Ok(())
}
