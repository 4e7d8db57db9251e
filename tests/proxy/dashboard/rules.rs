//! Blocking, allowing and pausing. Nothing is done that was not chosen, or claimed that was not done.

use anyhow::Result;
use serde_json::json;

use super::looks::inspect;
use super::{House, LAPTOP, TABLET, omits, request, says};
use crate::relayed::until;
use crate::world::{refusal, tell};

const BOX: &str = "A site's name";

#[tokio::test(flavor = "multi_thread")]
async fn a_pasted_site_leads_to_a_choice_and_with_the_log_off_its_rule_can_be_removed() -> Result<()>
{
    let mut house = House::start(&[]).await?;
    let (mut phone, hosts) = (house.phone().await?, "@ www m");
    let link = "https://www.video.example/watch?v=1";
    says(phone.send(BOX, link).await?, "Block or allow which names?");
    inspect(&mut phone, "question").await?;
    phone.tick("video.example").await?;
    phone
        .value("addEventListener('submit', it => window.pressed = it.submitter.value)")
        .await?;
    phone.press("Enter", 13, "\r").await?;
    assert_eq!(phone.value("window.pressed").await?, "");
    assert_eq!(
        tell(&house.proxy, "allow").await? + &tell(&house.proxy, "block").await?,
        ""
    );

    phone.reload().await?;
    let done = "video.example and all names below it are blocked on every device.";
    says(phone.tap("Block").await?, done);
    inspect(&mut phone, "done").await?;
    house.proxy.restart().await?;
    assert_eq!(
        house.blocked_in("video.example", LAPTOP, hosts).await?,
        hosts
    );
    omits(phone.reload().await?, "are blocked");

    phone.tap("Rules").await?;
    phone.send(BOX, "video.example").await?;
    says(
        phone.tap("Allow").await?,
        "replaces your rule that blocked it",
    );
    assert_eq!(house.blocked_in("video.example", LAPTOP, hosts).await?, "");
    phone.tap("Undo").await?;
    assert_eq!(
        house.blocked_in("video.example", LAPTOP, hosts).await?,
        hosts
    );

    house.blocked(LAPTOP, "ads secret").await?;
    for page in ["Overview", "Log"] {
        says(phone.tap(page).await?, "query-log = ");
    }
    for page in ["Overview", "Log", "Lists", "Devices", "Rules"] {
        omits(phone.tap(page).await?, "clinic");
    }
    phone.tap("Remove video.example").await?;
    house.proxy.restart().await?;
    assert_eq!(house.blocked_in("video.example", LAPTOP, hosts).await?, "");
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_second_tap_does_nothing_more_and_each_action_is_named_and_can_be_undone() -> Result<()> {
    let house = House::start(&[]).await?;
    for host in ["a", "b", "c"] {
        tell(&house.proxy, &format!("block {host}.clinic.example")).await?;
    }
    let mut phone = house.phone().await?;
    for (label, done, left) in [
        (
            "Remove a.clinic",
            "Your rule that blocked a.clinic.example on every device is removed.",
            "b c",
        ),
        ("1 hour", "Blocking is paused until", ""),
    ] {
        phone.open(&format!("{}rules", house.url)).await?;
        let spot = phone.spot(label).await?;
        says(phone.tap(label).await?, done);
        phone.touch(&spot).await?;
        says(phone.text_with("").await?, done);
        assert_eq!(house.blocked(LAPTOP, "a b c").await?, left);
        says(phone.tap("Undo").await?, "Undone: ");
        assert_eq!(house.blocked(LAPTOP, "a b c").await?, "a b c");
    }

    // A quick second tap falls on the new page before it takes any, even on the undo.
    phone
        .call("Animation.setPlaybackRate", json!({"playbackRate": 0}))
        .await?;
    phone.tap("Go on").await?;
    phone.tap("Remove c.clinic").await?;
    let spot = phone.spot("Undo").await?;
    let hit = format!(
        "document.elementFromPoint({}, {}).tagName",
        spot["x"], spot["y"]
    );
    assert_eq!(phone.value(&hit).await?, "BODY");

    // A quicker one sends the form twice.
    let send = || {
        request(
            &house.url,
            "",
            Some("do=remove-block&name=b.clinic.example"),
        )
    };
    let replies = <[_; 2]>::from(tokio::try_join!(send(), send())?);
    let [first, second] = replies
        .each_ref()
        .map(|it| it.lines().find(|it| it.starts_with("location")));
    assert!(first.is_some() && first == second, "{replies:?}");

    says(phone.tap("Undo").await?, "Nothing was changed.");
    assert_eq!(house.blocked(LAPTOP, "a b c").await?, "a");
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn no_page_claims_a_pause_or_a_block_that_is_not_in_force() -> Result<()> {
    let house = House::start(&[]).await?;
    let mut phone = house.phone().await?;
    says(phone.tap("5 min").await?, "Blocking is paused until");
    let pause = phone.value("location.href").await?;
    says(phone.tap("Go on").await?, "Block again");
    phone.send(BOX, "a.clinic.example").await?;
    let done = phone.tap("Block").await?;
    says(&done, "will be blocked on every device");
    says(&done, "Blocking is paused until");
    inspect(&mut phone, "done-in-pause").await?;
    omits(phone.tap("Lists").await?, "In force");
    assert_eq!(house.blocked(LAPTOP, "a ads").await?, "");

    tell(&house.proxy, "pause 1s").await?;
    until(&house.proxy, "/paused_seconds", |it| it.is_null()).await?;
    let text = phone.open(pause.as_str().unwrap_or_default()).await?;
    says(&text, "Blocking is on.");
    omits(&text, "paused");
    assert_eq!(house.blocked(LAPTOP, "a ads").await?, "a ads");
    phone.tap("Go on").await?;
    phone.tap("1 hour").await?;
    phone.tap("Go on").await?;
    says(phone.tap("Block again").await?, "Blocking is on.");

    phone.tap("Rules").await?;
    let long = "x".repeat(300);
    for (entry, reason) in [
        ("localhost", "no rule can block"),
        ("192.0.2.1", "not addresses"),
        ("\"><b>ads.*", "a pattern belongs in a list"),
        (&long, "too long"),
    ] {
        says(phone.send(BOX, entry).await?, reason);
        assert_eq!(phone.of(BOX, "it.value").await?, entry);
        inspect(&mut phone, "refused-site").await?;
    }
    says(
        refusal(&house.proxy, "block localhost").await?,
        "no rule can",
    );

    tell(&house.proxy, "allow b.clinic.example --on tablet").await?;
    let done = tell(&house.proxy, "block b.clinic.example").await?;
    says(done, "on every device but Tablet");
    assert_eq!(house.blocked(TABLET, "b").await?, "");
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn an_ending_a_bare_word_or_the_address_of_a_list_is_blocked_only_after_a_question()
-> Result<()> {
    let house = House::start(&[]).await?;
    let mut phone = house.phone().await?;
    for (entry, question) in [
        ("com", "not one site, but all sites"),
        ("facebook", "No site on the internet has such a name"),
        (
            "https://lists.video.example/ads.txt",
            "Is this the address of a list?",
        ),
    ] {
        phone.tap("Rules").await?;
        says(phone.send(BOX, entry).await?, question);
        inspect(&mut phone, &format!("question-{}", &entry[..3])).await?;
        assert_eq!(phone.of("Block", "it.form.checkValidity()").await?, false);
        phone.tick("Block").await?;
    }
    assert_eq!(tell(&house.proxy, "block").await?, "");
    assert_eq!(
        house.blocked_in("video.example", LAPTOP, "lists").await?,
        ""
    );
    phone.tap("Add it as a list").await?;
    let held = phone.of("The list's address", "it.value").await?;
    assert_eq!(held, "https://lists.video.example/ads.txt");

    phone.tap("Rules").await?;
    phone.send(BOX, "facebook").await?;
    phone.tick("facebook.com").await?;
    says(
        phone.tap("Block").await?,
        "facebook.com and all names below",
    );
    assert_eq!(
        house.blocked_in("facebook.com", LAPTOP, "@ www").await?,
        "@ www"
    );
    says(
        tell(&house.proxy, "block facebook").await?,
        "no site's name",
    );
    Ok(())
}
