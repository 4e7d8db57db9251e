//! The default route for misses, through the real `encrypted-dns`.

use std::collections::HashSet;

use anyhow::Result;
use futures_util::future::try_join_all;
use hickory_proto::op::ResponseCode;
use hickory_proto::rr::RecordType::{A, DNSKEY, DS, TLSA, TXT};
use pdns_testbed::dnscrypt::{Directory, Passes, Relay, Relays};
use pdns_testbed::{Conduct, Program, Zone, eventually, free_address, name};
use serde_json::{Value, json};

use crate::world::{World, ask, control, look_up, plan, routed, tell};
use crate::{ONE, TWO};

const HELD: [&str; 2] = ["a.clinic.example", "b.clinic.example"];

pub(crate) struct Town {
    pub(crate) world: World,
    pub(crate) relays: Relays,
}

impl Town {
    async fn start() -> Result<Self> {
        let long = String::from_iter((0..12).map(|it| format!("@ TXT {it:0250}\n")));
        let plan = plan().zone(Zone::new("long.plain.", &long));
        Self::around(World::new(plan.serve()?, &HELD, &[]).await?)
    }

    pub(crate) fn around(world: World) -> Result<Self> {
        let relays = Relays::start(&world.tree, &world.certificate, "pir.example")?;
        relays.relays.iter().for_each(|it| drop(it.take_passed()));
        Ok(Self { world, relays })
    }

    /// At default flags but for `flags`. It has found all the `pairs` that there are.
    pub(crate) async fn proxy(&self, flags: &[&str], pairs: u64) -> Result<Program> {
        let launch = self.world.launch_as_is()?.args(self.relays.flags());
        let proxy = launch.args(flags).ready().await?;
        until(&proxy, "/relays/working_pairs", |it| *it == pairs).await?;
        Ok(proxy)
    }

    /// For each server, the names of this type that it has heard.
    fn heard(&self, wanted: hickory_proto::rr::RecordType) -> [HashSet<String>; 2] {
        self.relays.servers.each_ref().map(|server| {
            let heard = server
                .take_heard()
                .into_iter()
                .filter(|(_, kind)| *kind == wanted);
            heard.map(|(name, _)| name.to_ascii()).collect()
        })
    }
}

async fn status(proxy: &Program) -> Option<Value> {
    let (_, output) = control(proxy, &["status", "--json"]).await.ok()?;
    serde_json::from_str(output.lines().next()?).ok()
}

/// Waits until a member of the status is as wanted.
pub(crate) async fn until(
    proxy: &Program,
    member: &str,
    is_wanted: impl Fn(&Value) -> bool,
) -> Result<()> {
    eventually(&format!("{member} is as wanted"), async || {
        is_wanted(status(proxy).await?.pointer(member)?).then_some(())
    })
    .await
}

async fn comes_to_give(proxy: &Program, host: &str, wanted: &str) -> Result<()> {
    let probe = async || (look_up(proxy, host).await.ok()? == wanted).then_some(());
    eventually(&format!("{host} gives {wanted}"), probe).await
}

/// Threat model: two operators.
#[tokio::test(flavor = "multi_thread")]
async fn by_default_a_miss_crosses_two_operators_under_a_new_key_and_is_validated() -> Result<()> {
    let town = Town::start().await?;
    let proxy = town.proxy(&[], 4).await?;
    let shown = tell(&proxy, "query rare.clinic.example").await?;
    assert!(
        shown.contains("route    relayed") && shown.contains("validated"),
        "{shown}"
    );
    assert_eq!(look_up(&proxy, HELD[0]).await?, ONE);
    assert_eq!(ask(&proxy, "long.plain", TXT).await?.answers.len(), 12);
    let outward = json!({"names": 3, "private": 1, "relayed": 2, "exposed": 0});
    assert_eq!(status(&proxy).await.unwrap()["outward"], outward);

    let (
        Relays {
            relays, servers, ..
        },
        mut keys,
    ) = (&town.relays, HashSet::new());
    for (place, relay) in relays.iter().enumerate() {
        for (server, packet) in relay.take_passed() {
            assert!(servers.get(place).is_none_or(|own| own.address != server));
            let has = |text: &[u8]| packet.windows(text.len()).any(|it| it == text);
            assert!(!has(b"clinic"));
            assert!(has(b"dnscrypt-cert") || keys.insert(packet[8..40].to_vec()));
        }
    }
    assert!(keys.len() > 4);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn domains_are_spread_over_the_servers_unless_the_user_names_one() -> Result<()> {
    let town = Town::start().await?;
    for (flags, pairs, is_used) in [
        (&[][..], 4, [true, true]),
        (
            &["--relay-server=BETA-*", "--relay=anon-gamma"],
            1,
            [false, true],
        ),
    ] {
        let proxy = town.proxy(flags, pairs).await?;
        for number in 0..60 {
            look_up(&proxy, &format!("www.d{number}.plain")).await?;
        }
        assert_eq!(town.heard(A).map(|it| !it.is_empty()), is_used);
    }
    let proxy = town
        .proxy(&["--relay-server=beta-south", "--relay=anon-beta"], 0)
        .await?;
    until(&proxy, "/problems/0", |it| {
        it.to_string().contains("two operators")
    })
    .await
}

#[tokio::test(flavor = "multi_thread")]
async fn the_keys_are_asked_for_beside_the_question_and_not_after_it() -> Result<()> {
    let town = Town::start().await?;
    let proxy = town.proxy(&[], 4).await?;
    let servers = &town.relays.servers;
    for server in servers {
        server.fault(|reply| (reply.queries[0].query_type() != A).then_some(reply));
    }
    assert!(
        look_up(&proxy, "rare.clinic.example")
            .await?
            .starts_with("ServFail")
    );
    let heard = Vec::from_iter(servers.iter().flat_map(|it| it.take_heard()));
    for (zone, kind) in [
        (".", DNSKEY),
        ("example.", DS),
        ("clinic.example.", DS),
        ("clinic.example.", DNSKEY),
    ] {
        assert!(heard.contains(&(name(zone), kind)), "{heard:?}");
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_server_that_refuses_or_strips_signatures_is_gone_around_and_a_forgery_fails()
-> Result<()> {
    let town = Town::start().await?;
    let servers = &town.relays.servers;
    let strip = |reply: hickory_proto::op::Message| Some(reply.maybe_strip_dnssec_records(false));
    for (place, server) in servers.iter().enumerate() {
        let proxy = town.proxy(&[], 4).await?;
        server.fault(strip);
        assert_eq!(look_up(&proxy, "one.clinic.example").await?, ONE);
        server.fault(|mut reply| {
            reply.metadata.response_code = ResponseCode::Refused;
            Some(reply)
        });
        assert_eq!(look_up(&proxy, "two.clinic.example").await?, ONE);
        [server, &servers[1 - place]]
            .iter()
            .for_each(|it| it.fault(strip));
        assert_eq!(
            look_up(&proxy, "three.clinic.example").await?,
            "ServFail EDE 10"
        );
        servers.iter().for_each(|it| it.fault(Some));
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_server_that_keeps_answers_for_an_hour_still_gives_a_fresh_one() -> Result<()> {
    let town = Town::start().await?;
    let proxy = town.proxy(&["--relay-server=beta-south"], 2).await?;
    for _ in 0..2 {
        tell(&proxy, "flush").await?;
        assert_eq!(
            ask(&proxy, "brief.clinic.example", A).await?.answers[0].ttl,
            1
        );
        assert_eq!(town.heard(A)[1].len(), 1);
    }
    Ok(())
}

/// Threat model: no fallback.
#[tokio::test(flavor = "multi_thread")]
async fn any_one_relay_will_do_even_without_udp_and_with_none_nothing_falls_back() -> Result<()> {
    let town = Town::start().await?;
    let (proxy, relays) = (town.proxy(&[], 4).await?, &town.relays.relays);
    for (place, passes) in [(0, Passes::All), (1, Passes::Streams), (2, Passes::All)] {
        relays.iter().for_each(|it| it.set(Passes::Nothing));
        relays[place].set(passes);
        comes_to_give(&proxy, &format!("n{place}.cdn.plain"), TWO).await?;
    }
    relays[2].set(Passes::Nothing);
    town.world.take_heard();
    assert!(
        look_up(&proxy, "lost.cdn.plain")
            .await?
            .starts_with("ServFail EDE 2")
    );
    until(&proxy, "/problems/0", |it| {
        it.to_string().contains("no relay answers")
    })
    .await?;
    assert_eq!(look_up(&proxy, HELD[0]).await?, ONE);
    assert!(!town.world.take_heard().concat().contains("cdn"));
    relays[0].set(Passes::All);
    comes_to_give(&proxy, "lost.cdn.plain", TWO).await
}

/// Threat model: a signed directory.
#[tokio::test(flavor = "multi_thread")]
async fn the_last_good_directory_outlives_a_forged_one_an_older_one_and_none() -> Result<()> {
    let town = Town::start().await?;
    let (relays, directory) = (&town.relays, &town.relays.directory);
    let forger = Directory::start(free_address(), &town.world.certificate.tls()?)?;
    let (good, planted) = relays.relays.split_at(2);
    relays.publish(directory, good, 1000);
    let mut proxy = town.proxy(&[], 2).await?;
    let spoil: [(&dyn Fn(), _); 3] = [
        (&|| relays.publish(&forger, planted, 2000), "not signed"),
        (&|| relays.publish(directory, planted, 999), "older"),
        (&|| directory.withdraw(), "404"),
    ];
    for (number, (spoil, complaint)) in spoil.into_iter().enumerate() {
        spoil();
        proxy.restart().await?;
        until(&proxy, "/relays/download_error", |it| {
            it.to_string().contains(complaint)
        })
        .await?;
        comes_to_give(&proxy, &format!("n{number}.cdn.plain"), TWO).await?;
        assert!(planted[0].take_passed().is_empty());
    }

    let newcomer = town.proxy(&[], 0).await?;
    assert_eq!(
        look_up(&newcomer, "new.cdn.plain").await?,
        "ServFail EDE 23"
    );
    until(&newcomer, "/problems/0", |it| {
        it.to_string().contains("no directory")
    })
    .await?;

    relays.publish(directory, planted, 1001);
    tell(&proxy, "reload").await?;
    until(&proxy, "/relays/relays", |it| *it == 1).await?;
    good.iter().for_each(|it| drop(it.take_passed()));
    comes_to_give(&proxy, "new.cdn.plain", TWO).await?;
    assert!(good.iter().map(Relay::take_passed).all(|it| it.is_empty()));
    comes_to_give(&newcomer, "new.cdn.plain", TWO).await
}

/// Threat model: trouble is no miss.
#[tokio::test(flavor = "multi_thread")]
async fn in_an_outage_and_for_a_spoiled_slot_only_a_route_of_two_hops_is_taken() -> Result<()> {
    let town = Town::start().await?;
    let relaying = town.proxy(&["--outage-after=2s"], 4).await?;
    let refusing = town
        .proxy(&["--outage-after=2s", "--on-outage=refuse"], 4)
        .await?;
    let iterating = town.world.proxy(&["--outage-after=2s"]).await?;
    for (conduct, host) in [
        (Conduct::SpoilsAnswers, HELD[0]),
        (Conduct::Silent, HELD[1]),
    ] {
        town.world.tap.set(conduct);
        town.world.take_heard();
        let refusals = [&refusing, &iterating].map(|it| comes_to_give(it, host, "ServFail EDE 23"));
        try_join_all(refusals).await?;
        assert_eq!(town.world.take_heard(), [""; 0]);
        comes_to_give(&relaying, host, ONE).await?;
    }
    assert_eq!(routed(&relaying, "relayed").await?, 2.0);
    Ok(())
}

/// Threat model: no keys on trust.
#[tokio::test(flavor = "multi_thread")]
async fn a_key_is_never_taken_from_a_slot_or_the_hot_list() -> Result<()> {
    let (host, folder) = ("_443._tcp.www.bank.example", tempfile::tempdir()?);
    let record = |digit: &str| format!("{host}. 300 TLSA 3 1 1 {}", digit.repeat(64));
    let tree = plan()
        .zone(Zone::new("bank.example.", &record("1")).signed())
        .serve()?;
    let forged = folder.path().join("forged");
    std::fs::write(&forged, record("2"))?;
    let town =
        Town::around(World::new(tree, &[], &[&format!("--zone={}", forged.display())]).await?)?;
    let proxy = town.proxy(&[], 4).await?;
    let reply = ask(&proxy, host, TLSA).await?;
    assert!(reply.answers[0].to_string().ends_with("1111"), "{reply}");
    assert!(town.world.take_queries().is_empty());
    Ok(())
}
