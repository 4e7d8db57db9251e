//! Replicas that cheat, die, or stay away.

use anyhow::Result;
use pdns_testbed::{Program, Replicas, eventually};
use ring::digest::{SHA256, digest};

use crate::{add, added, agreed, assert_fails, cheater, power};

/// Threat model: no veto.
#[tokio::test]
async fn status_names_a_cheater_and_a_power_cut_loses_no_acknowledged_update() -> Result<()> {
    // The first blocks get pruned, so the snapshots must be on disk as well as the later blocks.
    let founding = Replicas::found(4, "")?.amend("snapshot-blocks = 10", "")?;
    let mut replicas = power::traced(founding)?.ready().await?;
    cheater::corrupt(&replicas.members[3])?;
    let mut count = 0;
    while count < 4 || replicas.members[0].metric("pdns_zone_height").await? < 23.0 {
        replicas.update(count % 3, &add(&format!("n{count}")))?;
        count += 1;
    }
    power::cut(&mut replicas).await?;
    for member in &mut replicas.members {
        member.respawn()?;
    }
    replicas.wait().await?;
    let zone = agreed(&replicas, &[0, 1, 2, 3]).await?;
    assert!(
        (0..count).all(|at| zone.contains(&added(&format!("n{at}")))),
        "{zone}"
    );

    assert_fails(replicas.command(3, &["status"]), "(this one): cheating");
    let shown = replicas.command(0, &["status"]).unwrap_err().to_string();
    assert_eq!(shown.matches(": cheating").count(), 1, "{shown}");
    assert_eq!(
        replicas.members[0]
            .metric("pdns_zone_barred_members")
            .await?,
        1.0
    );
    assert!(replicas.members[0].stop().await?.success());
    Ok(())
}

/// Threat model: no single word.
#[tokio::test]
async fn a_replica_that_was_away_catches_up_only_from_a_snapshot_that_a_quorum_signed() -> Result<()>
{
    let mut replicas = Replicas::found(4, "")?
        .amend("snapshot-blocks = 10", "")?
        .ready()
        .await?;
    let is_well = async |replicas: &Replicas| {
        eventually("all are well", async || {
            replicas.command(0, &["status"]).ok()
        })
        .await
    };
    assert_eq!(is_well(&replicas).await?.matches(": well").count(), 4);
    replicas.members[3].kill();
    let height = async || replicas.members[0].metric("pdns_zone_height").await;
    let (left_at, mut count) = (height().await?, 0);
    // CometBFT can check a snapshot once two blocks follow it, and the next must not come too soon.
    while height().await? < left_at + 25.0 || !(2.0..=5.0).contains(&(height().await? % 10.0)) {
        replicas.update(count % 3, &add(&format!("n{count}")))?;
        count += 1;
    }
    assert_fails(replicas.command(0, &["status"]), ": silent");
    let forged = height().await? as u64 / 10 * 10;
    for member in &replicas.members[..3] {
        forge_snapshot(member, forged)?;
    }

    replicas.members[3].respawn()?;
    let is_behind = async || {
        replicas
            .command(0, &["status"])
            .err()
            .filter(|it| it.to_string().contains(": behind"))
    };
    eventually("the replica is said to be behind", is_behind).await?;
    replicas.wait().await?;
    let log = replicas.members[3].log();
    assert!(log.contains("restored the snapshot"));
    assert!(!log.contains(&format!("snapshot of block {forged}\n")));
    assert_eq!(
        agreed(&replicas, &[0, 1, 2, 3])
            .await?
            .matches(" 192.0.2.7\n")
            .count(),
        count
    );
    is_well(&replicas).await?;

    // It has its share of the key too: without another member, nothing could be signed.
    replicas.members[1].kill();
    replicas.update(3, &add("back"))
}

#[tokio::test]
async fn a_replica_that_has_lost_its_blocks_and_votes_restores_itself_and_abstains_at_first()
-> Result<()> {
    let founding = Replicas::found(4, "")?.amend("snapshot-blocks = 10", "")?;
    let mut replicas = founding.ready().await?;
    for count in 0..12 {
        replicas.update(3, &add(&format!("n{count}")))?;
    }
    let damaged = &mut replicas.members[3];
    let height = damaged.metric("pdns_zone_height").await?;
    damaged.kill();
    std::fs::remove_dir_all(damaged.path("state/cometbft"))?;
    damaged.respawn()?;
    let file = damaged.path("state/cometbft/data/priv_validator_state.json");
    let read = async || serde_json::from_slice(&std::fs::read(&file).ok()?).ok();
    let votes: serde_json::Value = eventually("it has a record of votes", read).await?;
    assert!(votes["height"].as_str().unwrap().parse::<f64>()? > height + 1.0);
    replicas.wait().await?;

    replicas.members[0].kill();
    replicas.update(3, &add("back"))?;
    assert!(agreed(&replicas, &[1, 2, 3]).await?.contains(&added("n11")));
    Ok(())
}

/// Puts another address in a snapshot of one chunk, under a checksum that fits.
fn forge_snapshot(member: &Program, height: u64) -> Result<()> {
    let path = member.path(&format!("state/snapshot-{height}"));
    let mut state = std::fs::read(&path)?.split_off(32);
    let address = state.windows(4).position(|it| it == [192, 0, 2, 7]);
    state[address.expect("an added name") + 3] = 66;
    let root = digest(&SHA256, digest(&SHA256, &state).as_ref());
    Ok(std::fs::write(path, [root.as_ref(), &state].concat())?)
}
