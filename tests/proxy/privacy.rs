//! What the resolver, the name servers and the disk learn.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use anyhow::Result;
use futures_util::future::try_join_all;
use hickory_proto::op::ResponseCode::{self, NXDomain, NoError, ServFail};
use hickory_proto::rr::RecordType::{A, AAAA, HTTPS, TXT};
use pdns_testbed::{Conduct, Plan, Program, Tapped, eventually};
use pdns_wire::http::{KEYS_PATH, QUERY_PATH};

use crate::world::{World, ask, control, look_up, plan, routed};
use crate::{ONE, TWO};

/// Asks what a browser asks, and returns the code that all the replies have.
async fn browse(proxy: &Program, host: &str) -> Result<ResponseCode> {
    let replies = try_join_all([A, AAAA, HTTPS].map(|kind| ask(proxy, host, kind))).await?;
    let code = replies[0].response_code;
    assert!(replies.iter().all(|reply| reply.response_code == code));
    Ok(code)
}

/// Threat model: quiet hits.
#[tokio::test(flavor = "multi_thread")]
async fn a_hit_costs_one_query_and_tells_nobody_the_name() -> Result<()> {
    let world = World::listing(&["alias.clinic.example"]).await?;
    let proxy = world.proxy(&[]).await?;
    world.take_heard();
    assert_eq!(browse(&proxy, "alias.clinic.example").await?, NoError);
    assert_eq!(look_up(&proxy, "Alias.Clinic.example").await?, TWO);
    assert_eq!(world.take_heard(), [""; 0]);
    let seen = world.take_requests();
    assert_eq!(
        seen.iter()
            .filter(|seen| seen.uri().path() == QUERY_PATH)
            .count(),
        1
    );
    assert!(seen.iter().all(|seen| {
        !seen
            .body()
            .to_ascii_lowercase()
            .windows(6)
            .any(|bytes| bytes == b"clinic")
    }));
    Ok(())
}

/// Threat model: one size.
/// Threat model: no reaction.
#[tokio::test(flavor = "multi_thread")]
async fn the_resolver_sees_the_same_for_a_hit_a_miss_a_failure_and_a_spoiled_slot() -> Result<()> {
    let world = World::listing(&["hit.clinic.example", "spoiled.clinic.example"]).await?;
    let proxy = world.proxy(&[]).await?;
    world.tree.memory().fault("cdn", |_, mut reply| {
        reply.metadata.response_code = ResponseCode::Refused;
        Some(reply)
    });
    world.take_requests();
    let mut views = Vec::new();
    for (host, conduct, code, is_unheard) in [
        ("hit.clinic.example", Conduct::Honest, NoError, true),
        ("miss.clinic.example", Conduct::Honest, NoError, false),
        ("alias.clinic.example", Conduct::Honest, ServFail, false),
        ("absent.example", Conduct::Honest, NXDomain, false),
        (
            "spoiled.clinic.example",
            Conduct::SpoilsAnswers,
            ServFail,
            true,
        ),
    ] {
        world.tap.set(conduct);
        world.take_heard();
        for _ in 0..2 {
            assert_eq!(browse(&proxy, host).await?, code, "{host}");
        }
        assert_eq!(world.take_heard().is_empty(), is_unheard, "{host}");
        ask(&proxy, host, TXT).await?;
        let view = |(request, response): Tapped| {
            let connection = *request.extensions().get::<SocketAddr>().unwrap();
            let sizes = [request.body().len(), response.body().len()];
            (
                connection,
                request.uri().clone(),
                request.headers().clone(),
                sizes,
            )
        };
        let seen = Vec::from_iter(world.tap.take().into_iter().map(view));
        assert_eq!(seen.len(), 1, "{host}: {seen:?}");
        views.extend(seen);
    }
    assert!(views.iter().all(|view| *view == views[0]), "{views:#?}");
    let (healthy, status) = control(&proxy, &["status"]).await?;
    assert!(
        !healthy
            && status.contains("failed their check")
            && proxy.log().contains("failed its check"),
        "{status}"
    );
    Ok(())
}

/// Threat model: least disclosure.
#[tokio::test(flavor = "multi_thread")]
async fn a_miss_tells_each_server_only_its_part_and_no_option_travels_in_clear() -> Result<()> {
    let world = World::listing(&[]).await?;
    let proxy = world.proxy(&[]).await?;
    world.take_heard();
    assert_eq!(look_up(&proxy, "oncology.ward.clinic.example").await?, ONE);
    let mut most_labels = BTreeMap::new();
    for heard in world.tree.memory().take_heard() {
        let most = most_labels.entry(heard.server).or_insert(0);
        *most = heard.name.num_labels().max(*most);
        assert!(
            heard
                .query
                .edns
                .iter()
                .all(|edns| edns.options().options.is_empty()),
            "{heard:?}"
        );
    }
    let needed = [("root", 1), ("tld", 2), ("hosting", 4)];
    let needed = needed.map(|(server, labels)| (Plan::address(server), labels));
    assert_eq!(most_labels, needed.into());
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn special_names_reach_nobody() -> Result<()> {
    let world = World::listing(&[]).await?;
    let proxy = world.proxy(&[]).await?;
    world.take_heard();
    assert_eq!(look_up(&proxy, "app.localhost").await?, "127.0.0.1");
    for host in [
        "printer.local",
        "nas.home.arpa",
        "db.internal",
        "secret.onion",
        "x.invalid",
        "x.test",
        "wpad",
        "_dns.resolver.arpa",
        "1.1.168.192.in-addr.arpa",
    ] {
        browse(&proxy, host).await?;
    }
    assert_eq!(
        (world.take_heard().len(), world.take_queries().len()),
        (0, 0)
    );
    Ok(())
}

/// Threat model: nothing written.
#[tokio::test(flavor = "multi_thread")]
async fn no_name_or_name_server_is_written_down_at_any_log_level() -> Result<()> {
    let mut world = World::listing(&["hit.clinic.example"]).await?;
    world.tree.stop("cdn");
    let mut proxy = world
        .launch()?
        .args(["--log-level=debug"])
        .file("--block", "block", "ads.clinic.example")?
        .ready()
        .await?;
    for (host, outcome) in [
        ("hit.clinic.example", ONE),
        ("miss.clinic.example", ONE),
        ("ads.clinic.example", "NXDomain"),
        ("alias.clinic.example", "ServFail"),
    ] {
        assert!(look_up(&proxy, host).await?.starts_with(outcome), "{host}");
    }
    let mut written = proxy.get("/metrics").await?.1 + &control(&proxy, &["status"]).await?.1;
    assert!(proxy.stop().await?.success());
    written += &proxy.log();
    assert!(
        !["clinic", "cdn", "198.51.100."]
            .iter()
            .any(|word| written.contains(word)),
        "{written}"
    );
    for file in std::fs::read_dir(proxy.path("state"))? {
        let text = std::fs::read_to_string(file?.path())?;
        let keys = "days hours counts outward names private relayed exposed failed refused blocked local forwarded outages";
        let is_plain =
            |word: &str| word.parse::<u32>().is_ok() || keys.split(' ').any(|key| key == word);
        let words = text.split(|it: char| !it.is_alphanumeric());
        assert!(
            words.filter(|it| !it.is_empty()).all(is_plain),
            "more than the time and the counts is kept: {text}"
        );
    }
    Ok(())
}

/// The regions of writable memory of a process that this one started.
#[cfg(target_os = "linux")]
fn memory_of(program: &Program) -> Result<Vec<Vec<u8>>> {
    use std::os::unix::fs::FileExt;

    let folder = std::path::Path::new("/proc").join(program.id().to_string());
    let (memory, mut regions) = (std::fs::File::open(folder.join("mem"))?, Vec::new());
    let maps = std::fs::read_to_string(folder.join("maps"))?;
    for (range, _) in maps.lines().filter_map(|line| line.split_once(" rw")) {
        let (start, end) = range.split_once('-').unwrap();
        let (start, end) = (
            u64::from_str_radix(start, 16)?,
            u64::from_str_radix(end, 16)?,
        );
        let mut bytes = vec![0; (end - start).try_into()?];
        // A region may have been unmapped since it was listed.
        let _ = memory.read_exact_at(&mut bytes, start);
        regions.push(bytes);
    }
    Ok(regions)
}

#[cfg(target_os = "linux")]
fn copies_in_memory(program: &Program, marker: &str) -> Result<usize> {
    let count = |bytes: &Vec<u8>| String::from_utf8_lossy(bytes).matches(marker).count();
    Ok(memory_of(program)?.iter().map(count).sum())
}

/// A PIR secret is 2,048 words that are −1, 0 or 1, each about as often. This gives every 64 in a row
/// that look so, since the allocator writes over parts of a freed block.
#[cfg(target_os = "linux")]
fn pieces_of_secrets(program: &Program) -> Result<std::collections::HashSet<Vec<i64>>> {
    let mut pieces = std::collections::HashSet::new();
    for bytes in memory_of(program)? {
        let words = bytes.as_chunks().0.iter().copied().map(i64::from_ne_bytes);
        for run in Vec::from_iter(words).split(|word| !(-1..=1).contains(word)) {
            let is_even = |words: &[i64], least| {
                (-1..=1).all(|value| words.iter().filter(|&&it| it == value).count() >= least)
            };
            if is_even(run, 64) {
                let windows = run.windows(64).filter(|it| is_even(it, 12));
                pieces.extend(windows.map(Vec::from));
            }
        }
    }
    Ok(pieces)
}

/// Threat model: short-lived keys.
#[cfg(target_os = "linux")]
#[tokio::test(flavor = "multi_thread")]
async fn a_secret_key_that_is_replaced_is_gone_from_the_proxys_memory() -> Result<()> {
    let mut world = World::listing(&[]).await?;
    let flags = [world.tree.flags(), world.certificate.flags()].concat();
    let server = format!("--server={}", world.server.url("pir.example"));
    let launch = Program::launch("pdns-proxy")?.args(&flags);
    let proxy = launch.args([&server, "--on-miss=refuse"]).ready().await?;
    let old = pieces_of_secrets(&proxy)?;
    assert!(old.len() > 1000, "the search does not find a living key");

    // Another layout needs another key.
    let larger = ["--name=pir.example", "--cache-size=2MiB", "--threads=1"].map(String::from);
    (world.server.restart_with([&flags[..], &larger].concat())).await?;
    eventually("only the new key is found", async || {
        let new = pieces_of_secrets(&proxy).ok()?;
        (new.len() > 1000 && new.is_disjoint(&old)).then_some(())
    })
    .await
}

/// Threat model: short-lived keys.
#[cfg(target_os = "linux")]
#[tokio::test(flavor = "multi_thread")]
async fn what_the_proxy_frees_is_gone_from_its_memory() -> Result<()> {
    const NAMES: usize = 1000;
    const MARKER: &str = "wipe-this-marker";
    // The system's allocator writes over the start of a freed block, so the marker comes late.
    let host = |number| format!("{number:040}-{MARKER}.example");
    let hosts = String::from_iter((0..NAMES).map(|number| format!("{TWO} {}\n", host(number))));
    let world = World::listing(&[]).await?;
    let launch = world.launch()?.file("--hosts", "hosts", hosts)?;
    let proxy = launch.ready().await?;
    assert!(copies_in_memory(&proxy, MARKER)? >= NAMES);

    std::fs::write(proxy.path("hosts"), format!("{TWO} reloaded"))?;
    proxy.hang_up()?;
    eventually("the names are dropped and wiped", async || {
        let reloaded = look_up(&proxy, "reloaded").await.ok()? == TWO;
        // A few copies stay on the threads' stacks, which are never freed.
        (reloaded && copies_in_memory(&proxy, MARKER).ok()? < NAMES / 20).then_some(())
    })
    .await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_restart_brings_a_new_key() -> Result<()> {
    let world = World::listing(&[]).await?;
    world.proxy(&[]).await?.restart().await?;
    let keys: Vec<_> = world
        .take_requests()
        .into_iter()
        .filter(|seen| seen.uri().path() == KEYS_PATH)
        .collect();
    assert!(keys.len() == 2 && keys[0].body() != keys[1].body());
    Ok(())
}

/// Threat model: quiet hits.
#[tokio::test(flavor = "multi_thread")]
async fn a_hot_name_costs_no_packet_unless_the_list_is_turned_off() -> Result<()> {
    let world = World::new(
        plan().serve()?,
        &["hot.clinic.example", "cold.clinic.example"],
        &["--hot=1"],
    )
    .await?;
    let proxy = world.proxy(&[]).await?;
    eventually("the hot list arrives", async || {
        control(&proxy, &["status"])
            .await
            .ok()
            .filter(|(_, status)| status.contains("hot list  1 "))
    })
    .await?;
    world.take_heard();
    browse(&proxy, "hot.clinic.example").await?;
    assert_eq!(world.take_heard(), [""; 0]);
    assert_eq!(
        (routed(&proxy, "hot").await?, world.take_queries().len()),
        (3.0, 0)
    );
    let frugal = world.proxy(&["--hot-budget=0"]).await?;
    browse(&frugal, "hot.clinic.example").await?;
    assert_eq!(routed(&frugal, "pir").await?, 3.0);
    Ok(())
}

/// Threat model: even cover.
#[tokio::test(flavor = "multi_thread")]
async fn under_cover_dummies_look_real_and_a_lookup_waits_for_its_tick() -> Result<()> {
    let world = World::listing(&["hit.clinic.example"]).await?;
    let busy = world.proxy(&["--cover=200ms"]).await?;
    let mut queries = Vec::new();
    eventually("dummies leave", async || {
        queries.extend(world.take_queries());
        (queries.len() > 3).then_some(())
    })
    .await?;
    assert_eq!(look_up(&busy, "hit.clinic.example").await?, ONE);
    queries.extend(world.take_queries());
    assert!(
        queries
            .iter()
            .all(|seen| (seen.headers(), seen.body().len())
                == (queries[0].headers(), queries[0].body().len()))
    );
    drop(busy);

    // The first tick comes at the start, and the next long after the stub has given up.
    let slow = world.proxy(&["--cover=60s"]).await?;
    world.take_heard();
    assert_eq!(
        look_up(&slow, "hit.clinic.example").await?,
        "ServFail EDE 22"
    );
    assert_eq!(world.take_heard(), [""; 0]);
    Ok(())
}
