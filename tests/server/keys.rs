//! Clients' keys on the disk.

use futures_util::future::join_all;

use super::*;

const HELD: &str = "a.shop.plain";

fn files(server: &Program) -> Vec<std::path::PathBuf> {
    let folder = server.path("state/keys").read_dir().unwrap();
    folder.map(|file| file.unwrap().path()).collect()
}

#[tokio::test]
async fn more_users_than_memory_holds_upload_once_and_a_restart_keeps_to_a_smaller_disk() {
    let world = World::new();
    let mut server = world.server(HELD, &["--key-memory=16MiB"]).await;
    let users = Vec::from_iter((0..12).map(|_| world.client(&server)));
    // In turn, since one address may have only eight uploads under way.
    for user in &users {
        assert!(hits(user, HELD).await);
    }
    let found = join_all(users.iter().map(|user| hits(user, HELD))).await;
    assert_eq!(found, [true; 12]);
    let metric = async |name| server.metric(name).await.unwrap();
    assert_eq!(
        (uploads(&server).await, metric("pdns_disk_keys").await),
        (12.0, 12.0)
    );
    assert!(metric("pdns_key_bytes").await <= f64::from(16 << 20));
    assert!(metric("pdns_key_loads_total").await > 0.0);

    let flags = world.flags(&["--key-disk=3MB"]);
    server.restart_with(flags).await.unwrap();
    assert_eq!(files(&server).len(), 2);
}

#[tokio::test]
async fn a_damaged_key_is_set_aside_and_uploaded_again() {
    let world = World::new();
    let mut server = world.server(HELD, &[]).await;
    let user = world.client(&server);
    assert!(hits(&user, HELD).await);
    let file = files(&server).remove(0);
    let whole = std::fs::read(&file).unwrap();
    let mut flipped = whole.clone();
    flipped[1000] ^= 1;

    // One is found by the start, the other by a query.
    std::fs::write(&file, &whole[..5000]).unwrap();
    server.restart().await.unwrap();
    let report = format!("{} is damaged", file.file_name().unwrap().display());
    assert!(server.log().contains(&report));
    assert!(hits(&user, HELD).await);
    server.restart().await.unwrap();
    std::fs::write(&file, &flipped).unwrap();
    assert!(hits(&user, HELD).await);

    assert_eq!(uploads(&server).await, 1.0);
    let kept = |suffix| std::fs::read(file.with_extension(suffix)).unwrap();
    assert!(
        kept("") == whole && kept("damaged-1") == whole[..5000] && kept("damaged-2") == flipped
    );
}

#[tokio::test]
async fn a_key_that_cannot_be_written_is_held_in_memory() {
    let world = World::new();
    let server = world.server(HELD, &[]).await;
    std::fs::write(server.path("state/keys"), "").unwrap();
    assert!(hits(&world.client(&server), HELD).await);
    assert!(server.log().contains("held in memory only"));
}

#[tokio::test]
async fn a_key_outlasts_an_error_in_reading_it() {
    let world = World::new();
    let mut server = world.server(HELD, &[]).await;
    let user = world.client(&server);
    assert!(hits(&user, HELD).await);
    server.restart().await.unwrap();

    // A link to a folder cannot be read, not even by root, and says nothing of the key.
    let (file, elsewhere) = (files(&server).remove(0), server.path("elsewhere"));
    let key = std::fs::read(&file).unwrap();
    std::fs::remove_file(&file).unwrap();
    std::fs::create_dir(&elsewhere).unwrap();
    std::os::unix::fs::symlink(&elsewhere, &file).unwrap();
    assert!(hits(&user, HELD).await);
    assert!(file.is_symlink(), "the file was removed");

    std::fs::remove_dir(&elsewhere).unwrap();
    std::fs::write(&elsewhere, key).unwrap();
    server.restart().await.unwrap();
    assert!(hits(&user, HELD).await);
    assert_eq!(uploads(&server).await, 0.0);
}
