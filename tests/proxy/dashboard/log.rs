//! The log and its search.

use anyhow::Result;

use super::looks::inspect;
use super::{House, LAPTOP, TABLET, omits, says};
use crate::world::{blocked_for, dig, tell};

#[tokio::test(flavor = "multi_thread")]
async fn a_blocked_name_is_allowed_for_one_device_by_keyboard() -> Result<()> {
    let mut house = House::start(&["--query-log=100"]).await?;
    let (hosts, odd) = ("video.ads other.ads", "<i>'x</i>.ads");
    for device in [TABLET, LAPTOP] {
        assert_eq!(house.blocked(device, hosts).await?, hosts);
    }
    assert_eq!(blocked_for(&house.proxy, TABLET, odd).await?, odd);
    let mut phone = house.phone().await?;
    for label in [
        "Log",
        "Allow video.ads.clinic.example on 127.0.0.3",
        "Allow",
    ] {
        phone.tab_to(label).await?;
        phone.enter().await?;
    }
    says(phone.text_with("").await?, "are allowed on 127.0.0.3.");
    assert_eq!(phone.tap("Go on").await?.matches("Now allowed").count(), 1);

    phone.tap("Overview").await?;
    phone.tap(&format!("Allow {odd}")).await?;
    inspect(&mut phone, "question-from-log").await?;
    phone.pick("On", "Every device").await?;
    phone.tap("Allow").await?;
    for _ in 0..2 {
        assert_eq!(house.blocked(LAPTOP, hosts).await?, "other.ads");
        assert_eq!(house.blocked(TABLET, hosts).await?, hosts);
        assert_eq!(blocked_for(&house.proxy, LAPTOP, odd).await?, "");
        house.proxy.restart().await?;
    }
    phone.tap("Rules").await?;
    inspect(&mut phone, "rules").await
}

#[tokio::test(flavor = "multi_thread")]
async fn the_search_finds_a_device_or_a_name_or_both_and_the_rows_are_in_words() -> Result<()> {
    let house = House::start(&["--query-log=1000"]).await?;
    house.blocked(TABLET, "hit games ads").await?;
    house
        .blocked(LAPTOP, "tabletmag games xn--bcher-kva")
        .await?;
    dig(house.proxy.address(), "-b 127.0.0.3 nothing.lan").await?;
    dig(
        house.proxy.address(),
        "-b 127.0.0.3 games.clinic.example AAAA",
    )
    .await?;
    let mut phone = house.phone().await?;
    inspect(&mut phone, "overview").await?;
    let text = phone.tap("Log").await?;
    for words in [
        "8 of 8 queries",
        "Answered",
        "There is no such name",
        "has no such record",
    ] {
        says(&text, words);
    }
    for code in ["NOERROR", "NXDOMAIN"] {
        omits(&text, code);
    }
    let times = r"document.body.innerText.match(/\d\d:\d\d:\d\d[^·\n]* · Tablet/g).length";
    assert_eq!(phone.value(times).await?, 3);
    inspect(&mut phone, "log").await?;

    let hosts = "[...document.querySelectorAll('li .name')].map(it => it.innerText.split('.')[0]).join(' ')";
    for (search, found) in [
        ("bücher.clinic.example", "xn--bcher-kva"),
        ("BÜCH", "xn--bcher-kva"),
        ("tabletmag.clinic.example.", "tabletmag"),
        ("https://hit.clinic.example/a?b", "hit"),
        ("127.0.0.3 games", "games games"),
        ("games tablet", "games"),
        ("tablet", "ads games hit"),
    ] {
        let text = phone.send("Search the log", search).await?;
        assert_eq!(phone.value(hosts).await?, found, "{search}");
        says(text, &format!("{} of 8 queries", found.split(' ').count()));
    }
    phone.tap("Search the names instead").await?;
    assert_eq!(phone.value(hosts).await?, "tabletmag");
    phone.pick("From", "Tablet").await?;
    says(
        phone.send("Search the log", "games").await?,
        "1 of 8 queries",
    );

    tell(&house.proxy, "flush").await?;
    blocked_for(&house.proxy, TABLET, &["games"; 110].join(" ")).await?;
    says(phone.reload().await?, "111 of 118 queries");
    phone.tap("Older queries").await?;
    assert_eq!(phone.value(hosts).await?, ["games"; 11].join(" "));
    Ok(())
}
