//! Which identity the cluster has.
//!
//! A node that starts takes the one in NATS. But NATS may lose it, and a new node may then store
//! another before the running nodes return. Of two identities, the one that NATS held first wins.

use anyhow::{Context, Result};
use async_nats::jetstream::kv::{Entry, Store};
use data_encoding::HEXLOWER;
use parking_lot::Mutex;
use pdns_cache::Identity;

use crate::replicas::identity;

const KEY: &str = "identity";

/// How a running node's identity compares with the cluster's.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Comparison {
    Agreed,
    /// A younger one was there, and has been replaced.
    Restored,
    Outranked,
}

#[derive(Default)]
pub(super) struct Seniority {
    /// When NATS first held this node's identity, by its own clock, in nanoseconds.
    since: Mutex<Option<i128>>,
}

impl Seniority {
    /// The cluster's identity, which is `offer` if it had none.
    pub(super) async fn adopt(&self, bucket: &Store, offer: &Identity) -> Result<Identity> {
        let (stored, entry) = agree(bucket, offer).await?;
        *self.since.lock() = Some(since(bucket, &stored, &entry).await?);
        Ok(stored)
    }

    pub(super) async fn defend(&self, bucket: &Store, own: &Identity) -> Result<Comparison> {
        let ours = *self.since.lock();
        if let Some(ours) = ours {
            // This fails if it is known already.
            let _ = bucket.create(since_key(own), ours.to_string().into()).await;
        }
        let (stored, entry) = agree(bucket, own).await?;
        let theirs = since(bucket, &stored, &entry).await?;
        if stored == *own {
            self.since.lock().get_or_insert(theirs);
            return Ok(Comparison::Agreed);
        }
        if ours.is_none_or(|ours| ours >= theirs) {
            return Ok(Comparison::Outranked);
        }
        bucket
            .update(KEY, identity::encode(own).into(), entry.revision)
            .await?;
        Ok(Comparison::Restored)
    }
}

/// The identity in the bucket, as it is stored.
pub(super) async fn stored(bucket: &Store) -> Result<Option<Vec<u8>>> {
    Ok(bucket.get(KEY).await?.map(Vec::from))
}

async fn agree(bucket: &Store, offer: &Identity) -> Result<(Identity, Entry)> {
    // This fails if another node came first, whose identity is then read.
    let _ = bucket.create(KEY, identity::encode(offer).into()).await;
    let entry = bucket.entry(KEY).await?;
    let entry = entry.context("the cluster's identity was not stored")?;
    let stored = identity::decode(&entry.value)?.context("the cluster's identity is damaged")?;
    Ok((stored, entry))
}

/// What an earlier holder of `identity` has recorded, or else the time of its `entry`.
async fn since(bucket: &Store, identity: &Identity, entry: &Entry) -> Result<i128> {
    let recorded = bucket.get(since_key(identity)).await?;
    let recorded = recorded.and_then(|text| str::from_utf8(&text).ok()?.parse().ok());
    Ok(recorded.unwrap_or(entry.created.unix_timestamp_nanos()))
}

fn since_key(identity: &Identity) -> String {
    format!("since-{}", HEXLOWER.encode(identity.salt().as_bytes()))
}
