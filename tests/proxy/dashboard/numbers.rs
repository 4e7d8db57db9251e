//! The figures, and what is said of trouble.

use anyhow::Result;

use super::looks::inspect;
use super::{House, LAPTOP, omits, says};
use crate::ONE;
use crate::relayed::until;
use crate::world::{dig, tell};

#[tokio::test(flavor = "multi_thread")]
async fn the_counts_outlast_a_kill_and_a_stop_and_hold_no_name() -> Result<()> {
    let mut house = House::start(&[]).await?;
    let mut phone = house.phone().await?;
    inspect(&mut phone, "overview-empty").await?;
    house.blocked(LAPTOP, "hit miss ads").await?;
    let figure = "1 of the 2 names looked up on the internet in the last 7 days";
    says(phone.reload().await?, figure);
    house.proxy.restart().await?;
    says(phone.reload().await?, figure);

    house.blocked(LAPTOP, "more").await?;
    house.proxy.stop().await?;
    house.proxy.restart().await?;
    says(
        phone.tap("30 days").await?,
        "1 of the 3 names looked up on the internet in the last 30 days",
    );
    says(phone.tap("Today").await?, "Private today");
    says(
        tell(&house.proxy, "status").await?,
        "30 days   1 private of 3, 0 relayed, 2 exposed, 1 blocked",
    );
    let file = house.proxy.path("state/counts-1.json");
    let stored = std::fs::read_to_string(&file)?;
    omits(&stored, "clinic");

    house.proxy.kill();
    std::fs::write(&file, stored.replace("\"refused\":0", "\"refused\":9"))?;
    house.proxy.restart().await?;
    says(
        phone.reload().await?,
        "No name on the internet was answered today",
    );
    assert!(house.proxy.path("state/counts-1.json.damaged-1").exists());
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn an_outage_is_told_with_its_time_what_worked_and_who_saw_what() -> Result<()> {
    for (policy, reply, tag, now, fate) in [
        (
            "refuse",
            "SERVFAIL",
            "No answer",
            "new names get no answer",
            "1 name got no answer, and stayed unseen.",
        ),
        (
            "miss",
            ONE,
            "Exposed",
            "can be seen with your address",
            "1 name left with your address, seen by the zone's server",
        ),
    ] {
        let flags = [
            "--outage-after=1s",
            "--query-log=10",
            &format!("--on-outage={policy}"),
        ];
        let mut house = House::start(&flags).await?;
        house.world.server.kill();
        dig(house.proxy.address(), "a.clinic.example").await?;
        until(&house.proxy, "/outages/ongoing", |it| *it == true).await?;
        says(dig(house.proxy.address(), "a.clinic.example").await?, reply);
        let mut phone = house.phone().await?;
        let text = phone.text_with("").await?;
        for words in ["No resolver has answered since", "kept working", now, fate] {
            says(&text, words);
        }
        for words in ["os error", "miss", "100%"] {
            omits(&text, words);
        }
        inspect(&mut phone, &format!("outage-{policy}")).await?;
        omits(phone.tap("Log").await?, "SERVFAIL");
        assert_eq!(
            phone
                .value("document.querySelector('li .tag').innerText")
                .await?,
            tag
        );
        inspect(&mut phone, &format!("outage-log-{policy}")).await?;

        house.world.server.restart().await?;
        until(&house.proxy, "/outages/ongoing", |it| *it == false).await?;
        house.proxy.stop().await?;
        house.proxy.restart().await?;
        let text = phone.tap("Overview").await?;
        says(&text, "No resolver answered for");
        says(&text, fate);
        assert_eq!(
            text.contains("Nobody saw a name with your address"),
            policy == "refuse"
        );
        inspect(&mut phone, &format!("outage-over-{policy}")).await?;
    }
    Ok(())
}
