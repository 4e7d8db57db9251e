//! What a household does with the proxy: counts, the log, its own rules, devices and its own names.

use anyhow::Result;
use hickory_proto::op::ResponseCode;
use hickory_proto::rr::RecordType::{A, AAAA, HTTPS};
use pdns_testbed::{Program, Zone, eventually};
use serde_json::{Value, json};

use crate::world::{World, ask, ask_from, blocked_for, look_up, plan, refusal, tell};
use crate::{ONE, TWO};

async fn status(proxy: &Program) -> Result<Value> {
    Ok(serde_json::from_str(&tell(proxy, "status --json").await?)?)
}

#[tokio::test(flavor = "multi_thread")]
async fn status_counts_each_name_once_and_shows_who_was_refused() -> Result<()> {
    let world = World::listing(&["hit.clinic.example"]).await?;
    let launch = world.launch()?.args(["--deny-client=127.0.0.9"]);
    let proxy = launch
        .file(
            "--block",
            "ads",
            "ads.clinic.example\n||a.example^$third-party",
        )?
        .ready()
        .await?;
    for host in [
        "hit.clinic.example",
        "miss.clinic.example",
        "ads.clinic.example",
        "tv.lan",
    ] {
        for kind in [A, AAAA, HTTPS] {
            ask(&proxy, host, kind).await?;
        }
    }
    tell(&proxy, "query asked.clinic.example").await?;
    let refused = ask_from(&proxy, 9, "hit.clinic.example").await?;
    assert_eq!(refused.response_code, ResponseCode::Refused);

    let status = status(&proxy).await?;
    assert_eq!(
        status["outward"],
        json!({"names": 3, "private": 1, "relayed": 0, "exposed": 2})
    );
    assert_eq!(
        [
            &status["blocked_names"],
            &status["local_names"],
            &status["lists"][0]["skipped"]
        ],
        [1, 1, 1]
    );
    assert!(tell(&proxy, "status").await?.contains("from 127.0.0.9"));
    Ok(())
}

/// Threat model: nothing written.
#[tokio::test(flavor = "multi_thread")]
async fn the_log_is_off_until_it_is_asked_for_and_never_reaches_the_disk() -> Result<()> {
    let world = World::listing(&["hit.clinic.example"]).await?;
    let launch = world.launch()?.file("--config", "proxy.toml", "")?;
    let mut proxy = launch
        .file("--block", "ads", "\n||ads.cdn.plain^")?
        .ready()
        .await?;
    look_up(&proxy, "early.clinic.example").await?;
    assert!(refusal(&proxy, "log").await?.contains("query-log = "));

    std::fs::write(proxy.path("proxy.toml"), "query-log = 250")?;
    tell(&proxy, "reload").await?;
    for host in ["hit", "secret", "secret", "cloaked", r"e\027[2J"] {
        blocked_for(&proxy, 7, host).await?;
    }
    let log = tell(&proxy, "log --json").await?;
    let rows = log
        .lines()
        .map(serde_json::from_str)
        .collect::<Result<Vec<Value>, _>>()?;
    let brief = |row: &Value| {
        json!([
            row["client"],
            row["route"],
            row["cached"],
            row["blocked"]["line"]
        ])
    };
    assert_eq!(
        Vec::from_iter(rows[..4].iter().map(brief)),
        [
            json!(["127.0.0.7", "pir", false, null]),
            json!(["127.0.0.7", "iterative", false, null]),
            json!(["127.0.0.7", "iterative", true, null]),
            json!(["127.0.0.7", "iterative", false, 2]),
        ]
    );
    assert_eq!(
        tell(&proxy, "log --missed").await?,
        "secret.clinic.example\n"
    );
    let blocked = tell(&proxy, "log --blocked").await?;
    assert!(
        blocked.lines().count() == 1 && blocked.contains("ads, line 2: ||ads.cdn.plain^"),
        "{blocked}"
    );
    assert!(!tell(&proxy, "log").await?.contains('\x1b'));

    for _ in 0..300 {
        look_up(&proxy, "secret.clinic.example").await?;
    }
    assert_eq!(tell(&proxy, "log").await?.lines().count(), 250);
    proxy.stop().await?;
    let files = proxy
        .path("state")
        .read_dir()?
        .flatten()
        .map(|it| it.path());
    for file in files.chain([proxy.path("log")]) {
        assert!(!String::from_utf8_lossy(&std::fs::read(file)?).contains("secret"));
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn the_users_own_rules_outrank_every_list_at_once_and_after_a_restart() -> Result<()> {
    let world = World::listing(&[]).await?;
    let list = "||ads.clinic.example^$important\n@@||video.clinic.example^\n@@alias.clinic.example";
    let launch = world.launch()?.file("--block", "ads", list)?;
    let mut proxy = launch
        .file("--allow", "allow", "a.video.clinic.example")?
        .ready()
        .await?;
    let hosts = "a.ads b.ads a.video b.video ok.video alias";
    assert_eq!(blocked_for(&proxy, 1, hosts).await?, "a.ads b.ads");
    for command in [
        "allow https://a.ads.clinic.example/page?id=1",
        "block Video.clinic.example",
        "allow ok.video.clinic.example",
        "block cdn.plain",
    ] {
        tell(&proxy, command).await?;
    }
    for _ in 0..2 {
        assert_eq!(
            blocked_for(&proxy, 1, hosts).await?,
            "b.ads a.video b.video alias"
        );
        proxy.restart().await?;
    }
    assert_eq!(
        tell(&proxy, "block").await?,
        "video.clinic.example\ncdn.plain\n"
    );
    refusal(&proxy, "allow --remove video.clinic.example").await?;
    tell(&proxy, "block --remove video.clinic.example").await?;
    assert_eq!(blocked_for(&proxy, 1, hosts).await?, "b.ads alias");
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_pause_lifts_every_block_and_no_answer_outlives_it() -> Result<()> {
    let world = World::listing(&[]).await?;
    let proxy = world
        .launch()?
        .file("--block", "ads", "ads.clinic.example")?
        .ready()
        .await?;
    tell(&proxy, "block mine.clinic.example").await?;
    tell(&proxy, "pause 100s").await?;
    assert_eq!(blocked_for(&proxy, 1, "ads mine").await?, "");
    assert!(ask(&proxy, "ads.clinic.example", A).await?.answers[0].ttl <= 100);
    assert!(tell(&proxy, "status").await?.contains("paused"));
    tell(&proxy, "pause --end").await?;
    assert_eq!(blocked_for(&proxy, 1, "ads mine").await?, "ads mine");

    tell(&proxy, "pause 1s").await?;
    let is_blocked = async || {
        blocked_for(&proxy, 1, "ads")
            .await
            .ok()
            .filter(|it| it == "ads")
    };
    eventually("the pause ends by itself", is_blocked).await?;
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn each_device_has_its_lists_and_reload_takes_new_ones_or_names_what_it_cannot() -> Result<()>
{
    let world = World::listing(&[]).await?;
    let launch = world
        .launch()?
        .args(["--query-log=100"])
        .file("--config", "house.toml", "")?;
    let proxy = launch
        .file(
            "--block",
            "ads",
            "ads.clinic.example\n@@games.clinic.example",
        )?
        .ready()
        .await?;
    std::fs::write(proxy.path("games"), "games.clinic.example\nedge.cdn.plain")?;
    let devices = "[[device]]\nname = 'tablets'\naddresses = ['127.0.0.0/29']\nblock = ['games']\n\
        [[device]]\nname = 'desk'\naddresses = '127.0.0.3'\nallow = 'ads'\n";
    std::fs::write(proxy.path("house.toml"), devices)?;
    tell(&proxy, "reload").await?;
    assert_eq!(blocked_for(&proxy, 2, "alias").await?, "alias");
    assert!(world.take_heard().iter().all(|name| !name.contains("cdn")));
    for (device, wanted) in [(9, "ads"), (2, "ads games alias"), (3, ""), (9, "ads")] {
        assert_eq!(
            blocked_for(&proxy, device, "ads games alias").await?,
            wanted
        );
    }
    for device in [2, 3, 9] {
        blocked_for(&proxy, device, "shared").await?;
    }
    let log = tell(&proxy, "log").await?;
    assert_eq!(
        log.matches("shared.clinic.example  (cached)").count(),
        2,
        "{log}"
    );
    let explained = tell(&proxy, "query games.clinic.example --from 127.0.0.2").await?;
    assert!(explained.contains("games, line 1"), "{explained}");

    for (text, complaint) in [
        (
            format!("on-outage = 'refuse'\n{devices}"),
            "on-outage needs a restart",
        ),
        (format!("{devices}blok = 'ads'"), "house.toml, line 1"),
    ] {
        std::fs::write(proxy.path("house.toml"), text)?;
        for command in ["reload", "status"] {
            let output = refusal(&proxy, command).await?;
            assert!(output.contains(complaint), "{output}");
        }
        assert_eq!(blocked_for(&proxy, 2, "games other").await?, "games");
    }
    std::fs::write(proxy.path("house.toml"), "")?;
    tell(&proxy, "reload").await?;
    tell(&proxy, "status").await?;
    assert_eq!(blocked_for(&proxy, 2, "games").await?, "");
    Ok(())
}

/// Threat model: a closed house.
#[tokio::test(flavor = "multi_thread")]
async fn the_houses_own_names_and_a_pasted_urls_path_stay_in_the_house() -> Result<()> {
    let world = World::listing(&["safe.clinic.example"]).await?;
    let hosts = "10.0.0.5 nas.lan *.apps.clinic.example\nnas.lan photos.lan\n\
        safe.clinic.example search.example\nb.lan a.lan\na.lan b.lan";
    let proxy = world
        .launch()?
        .file("--hosts", "hosts", hosts)?
        .ready()
        .await?;
    world.take_heard();
    for (host, wanted) in [
        ("wiki.apps.clinic.example", "10.0.0.5"),
        ("photos.lan", "10.0.0.5"),
        ("search.example", ONE),
        ("a.lan", "ServFail EDE 0"),
        ("phone.lan", "NXDomain"),
        ("nas.home", "NXDomain"),
        ("wpad.corp", "NXDomain"),
        ("tv.localdomain", "NXDomain"),
    ] {
        assert_eq!(look_up(&proxy, host).await?, wanted, "{host}");
    }
    assert!(
        tell(&proxy, "query 10.0.0.5")
            .await?
            .contains("PTR nas.lan.")
    );
    assert_eq!(
        (world.take_heard(), world.take_queries().len()),
        (vec![], 1)
    );

    let found = tell(
        &proxy,
        "query https://me:4711@edge.cdn.plain/results?id=4711",
    )
    .await?;
    assert!(found.contains(TWO) && world.take_heard().iter().all(|it| !it.contains("4711")));
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_public_name_points_into_the_house_only_if_the_user_allows_it() -> Result<()> {
    let zone = "hit A 10.0.0.1\nmiss A 10.0.0.1\nalias CNAME nas.lan.\nout A 192.0.2.1";
    let tree = plan().zone(Zone::new("rebind.plain.", zone)).serve()?;
    let world = World::new(tree, &["hit.rebind.plain"], &[]).await?;
    let launch = world.launch()?.args(["--rebinding=block"]);
    let launch = launch.file("--block", "ads", "@@||rebind.plain^")?;
    let proxy = launch
        .file("--hosts", "hosts", "10.0.0.5 nas.lan")?
        .ready()
        .await?;
    tell(&proxy, "pause").await?;
    for host in ["hit", "miss", "alias"] {
        assert_eq!(
            look_up(&proxy, &format!("{host}.rebind.plain")).await?,
            "NoError EDE 15"
        );
    }
    tell(&proxy, "allow hit.rebind.plain").await?;
    for (host, wanted) in [
        ("out.rebind.plain", ONE),
        ("nas.lan", "10.0.0.5"),
        ("hit.rebind.plain", "10.0.0.1"),
    ] {
        assert_eq!(look_up(&proxy, host).await?, wanted);
    }
    Ok(())
}
