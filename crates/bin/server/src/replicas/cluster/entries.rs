//! Entries to and from the other nodes.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::{Context, Result};
use async_nats::jetstream::kv::Store;
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::sync::watch;
use tokio::task::block_in_place;

use crate::holdings::{Follower, Holdings, Record};

/// How often changes are sent: well within the time that an acknowledgement promises.
const PUBLISH_INTERVAL: Duration = Duration::from_millis(100);
/// Writes that await NATS's reply. With a millisecond each, far more than any list needs.
const MAX_UNCONFIRMED: usize = 256;

/// How far this node has read, so that it resumes there after a break.
#[derive(Default)]
pub(super) struct Progress {
    /// When the bucket was made. Another bucket counts its revisions anew.
    bucket: i128,
    revision: u64,
}

/// Applies what the bucket holds, and then each change.
///
/// A clock that is set back has mended the others' entries too, which were right. So all are read again.
pub(super) async fn follow(
    bucket: &Store,
    node: [u8; 8],
    holdings: &Holdings,
    progress: &mut Progress,
    caught_up: &watch::Sender<bool>,
) -> Result<Infallible> {
    let mut steps = holdings.clock_steps();
    loop {
        tokio::select! {
            ended = follow_from(bucket, node, holdings, progress, caught_up) => return ended,
            _ = steps.changed() => *progress = Progress::default(),
        }
    }
}

async fn follow_from(
    bucket: &Store,
    node: [u8; 8],
    holdings: &Holdings,
    progress: &mut Progress,
    caught_up: &watch::Sender<bool>,
) -> Result<Infallible> {
    // The bucket's own `status` is as of its opening, which may be before a purge.
    let info = bucket.stream.get_info().await?;
    let made = info.created.unix_timestamp_nanos();
    if progress.bucket != made || progress.revision > info.state.last_sequence {
        (progress.bucket, progress.revision) = (made, 0);
    }
    if info.state.messages == 0 {
        holdings.share_all();
    }
    let mut changes = bucket
        .watch_all_from_revision(progress.revision + 1)
        .await?;
    let mut behind = info.state.messages > 0 && progress.revision < info.state.last_sequence;
    loop {
        caught_up.send_if_modified(|caught_up| std::mem::replace(caught_up, !behind) == behind);
        let change = changes.next().await.context("NATS ended the watch")??;
        let others = change.value.split_first_chunk();
        let others = others.filter(|(sender, _)| **sender != node);
        let mut written = None;
        for record in others.map_or(Vec::new(), |(_, bytes)| Record::read_all(bytes)) {
            if let Record::Clock(time) = record {
                written = Some(time);
            }
            let record = holdings.redate(record, written);
            if !(behind && is_outdated(&record, holdings)) {
                // A node with a smaller cache keeps what fits.
                let _ = holdings.adopt(&record);
            }
        }
        progress.revision = change.revision;
        behind &= change.revision < info.state.last_sequence && change.delta > 0;
    }
}

/// Whether this node has fetched a later entry while it was away.
fn is_outdated(record: &Record, holdings: &Holdings) -> bool {
    let Record::Held(entry, _) = record else {
        return false;
    };
    holdings
        .get(&entry.digest())
        .is_some_and(|(held, _)| held.expires() > entry.expires())
}

/// Sends this node's changes, once it has seen the others'.
pub(super) async fn publish(
    bucket: &Store,
    node: [u8; 8],
    holdings: &Holdings,
    mut caught_up: watch::Receiver<bool>,
) -> Result<Infallible> {
    caught_up.wait_for(|&caught_up| caught_up).await?;
    loop {
        let mut unsent = Unsent {
            digests: Vec::from_iter(block_in_place(|| holdings.take_changes(Follower::Cluster))),
            holdings,
        };
        let now = block_in_place(|| holdings.watch_clock());
        let send = |digest| async move {
            let (clock, records) = (Record::Clock(now), holdings.records(digest));
            if records.is_empty() {
                return Ok(());
            }
            let mut value = node.to_vec();
            for record in [clock].iter().chain(&records) {
                record.write(&mut value);
            }
            bucket.put(digest.to_string(), value.into()).await.map(drop)
        };
        stream::iter(unsent.digests.clone())
            .map(Ok)
            .try_for_each_concurrent(MAX_UNCONFIRMED, send)
            .await?;
        unsent.digests.clear();
        tokio::time::sleep(PUBLISH_INTERVAL).await;
    }
}

/// Changes that are marked again if the session ends before NATS has confirmed them.
struct Unsent<'a> {
    digests: Vec<pdns_wire::Digest>,
    holdings: &'a Holdings,
}

impl Drop for Unsent<'_> {
    fn drop(&mut self) {
        self.holdings
            .return_changes(Follower::Cluster, self.digests.drain(..));
    }
}
