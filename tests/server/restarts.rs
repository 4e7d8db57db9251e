//! What the state folder keeps.

use std::io::Read;

use super::*;

/// The promise is that a crash loses no more than this much.
const AT_RISK: Duration = Duration::from_secs(5);

#[tokio::test]
async fn entries_and_keys_survive_a_kill_and_entries_a_resize() {
    let mut world = World::new();
    let mut server = world.server("a.shop.plain\nb.shop.plain", &[]).await;
    let client = world.client(&server);
    assert!(entry_command(&server, "drop", "b.shop.plain").await.0);
    assert!(hits(&client, "a.shop.plain").await);
    assert_eq!(uploads(&server).await, 1.0);
    tokio::time::sleep(AT_RISK).await;
    world.tree.stop("hosting");

    server.restart_with(world.flags(&[])).await.unwrap();
    assert!(hits(&client, "a.shop.plain").await && !hits(&client, "b.shop.plain").await);
    assert_eq!(uploads(&server).await, 0.0);

    server
        .restart_with(world.flags(&["--cache-size", "4MiB"]))
        .await
        .unwrap();
    assert!(hits(&client, "a.shop.plain").await);
}

#[tokio::test]
async fn kills_in_the_middle_of_writing_never_damage_the_store() {
    let world = World::new();
    let names: String = (0..300)
        .map(|number| format!("n{number}.shop.plain\n"))
        .collect();
    let mut server = world
        .server(&(names + "brief.shop.plain"), &["--min-ttl=1s"])
        .await;
    for pause in [0, 300, 950, 1000, 1050] {
        world.client(&server).connect().await.unwrap();
        tokio::time::sleep(Duration::from_millis(pause)).await;
        server.restart().await.unwrap();
    }
    assert!(hits(&world.client(&server), "n299.shop.plain").await);
    assert!(!server.log().contains("damaged"));
}

#[tokio::test]
async fn a_clean_stop_keeps_the_last_entry_and_either_damaged_file_is_set_aside() {
    let world = World::new();
    let mut server = world.launch(&[]).ready().await.unwrap();
    let layout = world.client(&server).manifest().await.unwrap().layout;
    assert!(entry_command(&server, "renew", "a.shop.plain").await.0);

    for (file, entry_survives) in [("identity", true), ("cache.redb", false)] {
        assert!(server.stop().await.unwrap().success());
        let path = server.path("state").join(file);
        let mut damaged = std::fs::read(&path).unwrap();
        let from = damaged.len().min(4096) - 10;
        damaged[from..]
            .iter_mut()
            .step_by(61)
            .for_each(|byte| *byte ^= 0x55);
        std::fs::write(&path, &damaged).unwrap();

        server.restart().await.unwrap();
        assert!(server.log().contains(&format!("{file} is damaged")));
        assert!(
            std::fs::read(path.with_file_name(format!("{file}.damaged-1"))).unwrap() == damaged
        );
        let client = world.client(&server);
        assert_eq!(client.manifest().await.unwrap().layout, layout);
        assert_eq!(hits(&client, "a.shop.plain").await, entry_survives);
    }
}

#[tokio::test]
async fn a_store_that_cannot_be_written_does_not_stop_answers() {
    let world = World::new();
    let mut server = world.server("a.shop.plain", &[]).await;
    server.stop().await.unwrap();
    let store = server.path("state/cache.redb");
    std::fs::remove_file(&store).unwrap();
    std::fs::create_dir(&store).unwrap();

    server.restart().await.unwrap();
    assert!(hits(&world.client(&server), "a.shop.plain").await);
    assert!(server.log().contains("cannot write"));
    assert_eq!(server.metric("pdns_store_healthy").await.unwrap(), 0.0);

    std::fs::remove_dir(&store).unwrap();
    until("it is written again", async || {
        server.metric("pdns_store_healthy").await.unwrap() == 1.0
    })
    .await;
    server.restart_with(world.flags(&[])).await.unwrap();
    assert!(entry_command(&server, "inspect", "a.shop.plain").await.0);
}

/// The fixture was written by release 1, and must be read by every later one.
#[tokio::test]
async fn the_first_releases_store_is_still_read() {
    let world = World::new();
    let mut server = world.launch(&[]).ready().await.unwrap();
    server.stop().await.unwrap();
    let mut store = Vec::new();
    flate2::read::GzDecoder::new(&include_bytes!("format-1/cache.redb.gz")[..])
        .read_to_end(&mut store)
        .unwrap();
    std::fs::write(server.path("state/cache.redb"), store).unwrap();
    std::fs::write(
        server.path("state/identity"),
        include_bytes!("format-1/identity"),
    )
    .unwrap();

    server.restart().await.unwrap();
    assert!(!server.log().contains("damaged"));
    let (_, shown) = entry_command(&server, "inspect", "a.shop.plain").await;
    assert!(
        shown.contains(&format!(
            "fetched from {} for the zone shop.plain.",
            Plan::address("hosting")
        )),
        "{shown}"
    );
}
