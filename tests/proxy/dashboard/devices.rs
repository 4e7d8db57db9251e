//! Lists and devices, from the page and by command.

use std::future::ready;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use bytes::Bytes;
use http::{Request, Response, StatusCode};
use pdns_net::https::status;
use pdns_testbed::{Site, eventually};

use super::looks::inspect;
use super::{AWKWARD, House, LAPTOP, TABLET, omits, request, says};
use crate::world::{control, refusal, tell};

/// Serves `/NAME.txt`, which blocks that host of the clinic, and returns the site's URL.
fn publish(house: &House) -> Result<String> {
    let respond = |request: Request<_>| {
        let host = request.uri().path()[1..].strip_suffix(".txt");
        let list = host.map(|host| Response::new(Bytes::from(format!("{host}.clinic.example"))));
        ready(list.unwrap_or(status(StatusCode::NOT_FOUND)))
    };
    let site = Site::start(&house.world.certificate, respond)?;
    Ok(format!("https://pir.example:{}", site.address.port()))
}

#[tokio::test(flavor = "multi_thread")]
async fn a_list_is_added_paused_and_removed_and_each_step_outlasts_a_restart() -> Result<()> {
    let mut house = House::start(&[]).await?;
    let (site, mut phone, field) = (publish(&house)?, house.phone().await?, "The list's address");
    let (list, ads) = (format!("{site}/games.txt"), house.proxy.path("ads"));
    phone.tap("Lists").await?;
    for entry in ["http://lists.example/a.txt", &ads.to_string_lossy()] {
        says(phone.send(field, entry).await?, "beginning with https://");
        assert_eq!(phone.of(field, "it.value").await?, entry);
    }
    inspect(&mut phone, "refused-list").await?;
    phone.send(field, &format!("{site}/gone")).await?;
    says(phone.text_with("not in force").await?, "404");
    inspect(&mut phone, "done-failed").await?;
    phone.tap("Undo").await?;
    tell(&house.proxy, "status").await?;

    phone.tap("Go on").await?;
    phone.send(field, &format!("{list}?key=4711")).await?;
    says(
        phone.text_with("with 1 rule").await?,
        "blocks its names on every device",
    );
    says(phone.tap("Go on").await?, "Block list on every device");
    omits(
        request(&format!("{}lists", house.url), "", None).await?,
        "key=4711",
    );
    inspect(&mut phone, "lists").await?;
    for (label, blocked) in [
        (format!("Pause {}", ads.display()), "games"),
        (format!("Pause {list}"), ""),
        (format!("Resume {list}"), "games"),
        (format!("Resume {}", ads.display()), "ads games"),
        (format!("Remove {list}"), "ads"),
    ] {
        phone.tap(&label).await?;
        assert_eq!(
            house.blocked(LAPTOP, "ads games").await?,
            blocked,
            "{label}"
        );
        house.proxy.restart().await?;
        assert_eq!(
            house.blocked(LAPTOP, "ads games").await?,
            blocked,
            "{label}"
        );
        phone.tap("Lists").await?;
    }
    for file in house.proxy.path("state").read_dir()? {
        let bytes = std::fs::read(file?.path()).unwrap_or_default();
        omits(String::from_utf8_lossy(&bytes), "games");
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_device_that_was_seen_gets_a_name_and_then_rules_and_lists_of_its_own() -> Result<()> {
    let mut house = House::start(&[]).await?;
    let (site, hosts) = (publish(&house)?, "games chat ads");
    // The laptop asks only for what is cached.
    for device in [TABLET, LAPTOP] {
        assert_eq!(house.blocked(device, hosts).await?, "ads");
    }
    let (mut phone, field) = (house.phone().await?, "A name for 127.0.0.3");
    phone.tap("Devices").await?;
    let long = "x".repeat(101);
    says(phone.send(field, &long).await?, "1 to 100 bytes");
    assert_eq!(phone.of(field, "it.value").await?, long);
    phone.fill("Its name", "TV").await?;
    says(
        phone.send("Its addresses", "127.0.0.2").await?,
        "belongs to Tablet",
    );
    assert_eq!(phone.of("Its name", "it.value").await?, "TV");
    inspect(&mut phone, "refused-device").await?;

    says(
        phone.send(field, AWKWARD).await?,
        &format!("{AWKWARD} is the device at 127.0.0.3."),
    );
    phone.tap("Go on").await?;
    phone
        .send("The list's address", &format!("{site}/games.txt"))
        .await?;
    phone.text_with("with 1 rule").await?;
    phone.tap("Go on").await?;
    for (host, label) in [
        ("chat.clinic.example", "Block"),
        ("ads.clinic.example", "Allow"),
    ] {
        phone.send("A site's name", host).await?;
        says(phone.tap(label).await?, &format!("on {AWKWARD}."));
        phone.tap("Go on").await?;
    }
    inspect(&mut phone, "device").await?;
    for _ in 0..2 {
        assert_eq!(house.blocked(TABLET, hosts).await?, "ads");
        assert_eq!(house.blocked(LAPTOP, hosts).await?, "games chat");
        assert_eq!(house.blocked(4, hosts).await?, "ads");
        house.proxy.restart().await?;
    }
    let stored: toml::Table =
        std::fs::read_to_string(house.proxy.path("state/own-rules.toml"))?.parse()?;
    assert_eq!(stored["device"][0]["name"].as_str(), Some(AWKWARD));

    house.blocked(4, "a").await?;
    phone.tap("Devices").await?;
    inspect(&mut phone, "devices").await?;
    phone.tap("Open Tablet").await?;
    phone.tap("Use here too").await?;
    says(
        phone.tap("Lists").await?,
        &format!("Block list on Tablet, {AWKWARD}"),
    );
    phone.tap("Devices").await?;
    phone.tap("Open <b>").await?;
    phone.send("Its name", "Laptop").await?;
    phone.tap("Go on").await?;
    assert_eq!(house.blocked(LAPTOP, hosts).await?, "games chat");
    phone.tap("Remove this device").await?;
    house.proxy.restart().await?;
    assert_eq!(house.blocked(LAPTOP, hosts).await?, "ads");
    assert_eq!(house.blocked(TABLET, hosts).await?, "games ads");
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn the_commands_do_what_the_pages_do() -> Result<()> {
    let house = House::start(&[]).await?;
    let (list, proxy) = (publish(&house)? + "/games.txt", &house.proxy);
    let (ads, hosts) = (proxy.path("ads").display().to_string(), "games chat ads");
    house.blocked(LAPTOP, "a").await?;
    says(
        tell(proxy, "device").await?,
        "127.0.0.3: no name, last asked",
    );
    for (command, of_tablet, of_laptop) in [
        ("device add laptop 127.0.0.3".into(), "ads", "ads"),
        (format!("list add {list} --on laptop"), "ads", "games ads"),
        (
            "block chat.clinic.example --on Tablet".into(),
            "chat ads",
            "games ads",
        ),
        (
            format!("list add {ads} --as allow --on 127.0.0.2"),
            "chat",
            "games ads",
        ),
        (format!("list pause {list}"), "chat", "ads"),
        (format!("list resume {list}"), "chat", "games ads"),
        (
            "device change laptop --rename desk --at 127.0.0.4".into(),
            "chat",
            "ads",
        ),
        ("device add desk 127.0.0.3".into(), "chat", "games ads"),
        (format!("list remove {ads}"), "chat ads", "games ads"),
        ("reload".into(), "chat ads", "games ads"),
    ] {
        tell(proxy, &command).await?;
        assert_eq!(house.blocked(TABLET, hosts).await?, of_tablet, "{command}");
        assert_eq!(house.blocked(LAPTOP, hosts).await?, of_laptop, "{command}");
    }
    says(tell(proxy, "list").await?, "on desk\n");
    assert_eq!(
        tell(proxy, "block --on tablet").await?,
        "chat.clinic.example\n"
    );
    for (command, complaint) in [
        (format!("list remove {ads}"), "edit the configuration"),
        (format!("list add {ads}-absent"), "ads-absent"),
        ("block a.example --on nobody".into(), "no device is named"),
        ("device remove Tablet".into(), "in the configuration"),
        (
            "device change desk --rename tablet".into(),
            "another device is named",
        ),
        ("device away desk".into(), "listen-away"),
    ] {
        says(refusal(proxy, &command).await?, complaint);
    }
    tell(proxy, "device remove desk").await?;
    assert_eq!(house.blocked(LAPTOP, hosts).await?, "ads");
    assert_eq!(tell(proxy, "list").await?.lines().count(), 1);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_kill_amid_changes_loses_none_that_was_confirmed() -> Result<()> {
    let mut house = House::start(&[]).await?;
    let (site, confirmed) = (publish(&house)?, Arc::new(Mutex::new(Vec::new())));
    for round in 1..=6 {
        let forms = [
            "do=block&name=@.example".into(),
            "do=add-device&name=@.device".into(),
            format!("do=add-list&url={site}/@.txt"),
        ];
        let send = |(kind, form): (usize, String)| {
            let (url, confirmed) = (house.url.clone(), Arc::clone(&confirmed));
            tokio::spawn(async move {
                for mark in (0..40).map(|step| format!("r{round}k{kind}s{step}")) {
                    match request(&url, "", Some(&form.replace('@', &mark))).await {
                        Ok(reply) if reply.starts_with("HTTP/1.1 303") => {
                            confirmed.lock().unwrap().push(mark + ".")
                        }
                        _ => return,
                    }
                }
            })
        };
        let enough = confirmed.lock().unwrap().len() + round;
        let senders = Vec::from_iter(forms.into_iter().enumerate().map(send));
        eventually("some are confirmed", async || {
            (confirmed.lock().unwrap().len() >= enough).then_some(())
        })
        .await?;
        house.proxy.kill();
        futures_util::future::try_join_all(senders).await?;
        house.proxy.restart().await?;
        let mut kept = String::new();
        for command in ["block", "device", "list"] {
            kept += &control(&house.proxy, &[command]).await?.1;
        }
        confirmed
            .lock()
            .unwrap()
            .iter()
            .for_each(|mark| says(&kept, mark));
    }
    omits(house.proxy.log(), "own-rules.toml");
    Ok(())
}
