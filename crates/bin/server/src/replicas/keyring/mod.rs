//! Clients' keys, on the disk and in the cluster.

mod shelf;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use pdns_serve::KeyStore;
use pdns_wire::KeyId;

pub(crate) use self::shelf::Shelf;
use super::cluster::Cluster;
use crate::clock::now;
use crate::metrics::Metrics;

const SWEEP_INTERVAL: Duration = Duration::from_secs(10);

pub(crate) struct Keyring {
    pub(crate) shelf: Shelf,
    pub(crate) cluster: Option<Arc<Cluster>>,
    pub(crate) metrics: Arc<Metrics>,
}

impl Keyring {
    /// Removes the keys that their clients have given up. It never returns.
    pub(crate) async fn sweep(self: Arc<Self>) {
        loop {
            let keyring = Arc::clone(&self);
            let _ = tokio::task::spawn_blocking(move || keyring.shelf.expire(now())).await;
            self.count();
            tokio::time::sleep(SWEEP_INTERVAL).await;
        }
    }

    fn count(&self) {
        let (keys, bytes) = self.shelf.usage();
        self.metrics.disk_keys.set(keys as i64);
        self.metrics.disk_key_bytes.set(bytes as i64);
    }
}

impl KeyStore for Keyring {
    fn wait_for_room(&self, bytes: usize) -> Option<u32> {
        self.shelf.wait_for_room(bytes, now())
    }

    fn put(&self, id: KeyId, upload: &[u8]) -> bool {
        let is_filed = self.shelf.put(id, upload, now());
        self.count();
        is_filed
    }

    fn touch(&self, id: &KeyId) -> bool {
        self.shelf.touch(id, now())
    }

    fn get(&self, id: &KeyId) -> Option<Vec<u8>> {
        self.shelf
            .get(id)
            .inspect(|_| _ = self.metrics.key_loads.inc())
    }

    fn reject(&self, id: &KeyId) {
        self.shelf.remove(*id);
    }

    fn share<'a>(&'a self, id: KeyId, upload: &'a [u8]) -> BoxFuture<'a, ()> {
        Box::pin(async move {
            if let Some(cluster) = &self.cluster {
                cluster.share_key(&id, upload).await;
            }
        })
    }

    fn recall(&self, id: KeyId, bytes: usize) -> BoxFuture<'_, Option<Bytes>> {
        Box::pin(async move { self.cluster.as_ref()?.key(&id, bytes).await })
    }
}
