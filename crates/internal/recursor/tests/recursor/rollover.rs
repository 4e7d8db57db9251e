//! A rollover of the root's key (RFC 5011), with a restart at each step.

use std::path::Path;
use std::time::{Duration, SystemTime};

use hickory_proto::rr::{Name, RecordType};
use pdns_daemon::StateDir;
use pdns_testbed::{Key, Memory, Plan};

/// Whether the root's keys validate `DAY` days from now.
async fn validates<const DAY: u64>(
    memory: &Memory,
    state: &Path,
    published: &[&Key],
    signers: &[&Key],
) -> bool {
    let root = Name::root();
    let mut answers: Vec<_> = published.iter().map(|key| key.record(&root)).collect();
    answers.extend(
        signers
            .iter()
            .map(|key| key.sign(&root, &answers).unwrap())
            .collect::<Vec<_>>(),
    );
    memory.fault("root", move |heard, mut reply| {
        if heard.kind != RecordType::DNSKEY {
            return Some(reply);
        }
        reply.answers.clone_from(&answers);
        Some(reply)
    });
    let clock = || SystemTime::now() + Duration::from_secs(DAY * 86_400);
    memory
        .recursor()
        .anchor_log(StateDir::open(state.into()).unwrap().anchor_log("anchors"))
        .clock(clock)
        .build(memory.clone())
        .refresh_anchors()
        .await
        .is_ok()
}

#[tokio::test(start_paused = true)]
async fn a_successor_is_trusted_after_thirty_days_and_a_revoked_key_never_again() {
    let (memory, folder) = (
        Plan::new().in_memory().unwrap(),
        tempfile::tempdir().unwrap(),
    );
    let (old, new, state) = (
        memory.key(&Name::root()).unwrap(),
        &Key::generate(),
        folder.path(),
    );
    assert!(validates::<0>(&memory, state, &[old, new], &[old]).await);
    assert!(validates::<29>(&memory, state, &[old, new], &[old]).await);
    assert!(!validates::<29>(&memory, state, &[old, new], &[new]).await);
    assert!(validates::<31>(&memory, state, &[old, new], &[old]).await);
    assert!(
        validates::<32>(
            &memory,
            state,
            &[&old.revoked(), new],
            &[&old.revoked(), new]
        )
        .await
    );
    assert!(!validates::<33>(&memory, state, &[old], &[old]).await);
    assert!(validates::<33>(&memory, state, &[new], &[new]).await);
}

#[tokio::test(start_paused = true)]
async fn a_key_that_vanishes_begins_its_wait_again() {
    let (memory, folder) = (
        Plan::new().in_memory().unwrap(),
        tempfile::tempdir().unwrap(),
    );
    let (old, new, state) = (
        memory.key(&Name::root()).unwrap(),
        &Key::generate(),
        folder.path(),
    );
    assert!(validates::<0>(&memory, state, &[old, new], &[old]).await);
    assert!(validates::<10>(&memory, state, &[old], &[old]).await);
    assert!(validates::<31>(&memory, state, &[old, new], &[old]).await);
    assert!(!validates::<32>(&memory, state, &[new], &[new]).await);
}

#[tokio::test(start_paused = true)]
async fn a_damaged_state_file_is_set_aside() {
    let (memory, folder) = (
        Plan::new().in_memory().unwrap(),
        tempfile::tempdir().unwrap(),
    );
    let key = memory.key(&Name::root()).unwrap();
    std::fs::write(folder.path().join("anchors"), "noise").unwrap();
    assert!(validates::<0>(&memory, folder.path(), &[key], &[key]).await);
    let kept = std::fs::read_dir(folder.path())
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path();
    assert_eq!(std::fs::read_to_string(kept).unwrap(), "noise");
}
