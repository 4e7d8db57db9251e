//! Clients' keys: on the disk and in the cluster, and unpacked in memory while they are in use.

mod catalogue;
mod shelf;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use pdns_cache::{Accepted, Error};
use pdns_wire::KeyId;
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;

pub(crate) use self::shelf::Shelf;
use crate::clock::now;
use crate::holdings::Holdings;

/// Checking an upload takes some milliseconds of a core that answers need too.
const MAX_CHECKING: usize = 2;
/// Each holds a key's upload in memory while it waits.
#[cfg(feature = "cluster")]
const MAX_RECALLING: usize = 32;
const SWEEP_INTERVAL: Duration = Duration::from_secs(10);

pub(crate) struct Keyring {
    holdings: Arc<Holdings>,
    shelf: Shelf,
    checking: Arc<Semaphore>,
    #[cfg(feature = "cluster")]
    pub(crate) cluster: Option<Arc<crate::replicas::cluster::Cluster>>,
    #[cfg(feature = "cluster")]
    recalling: Semaphore,
}

impl Keyring {
    pub(crate) fn new(holdings: Arc<Holdings>, shelf: Shelf) -> Self {
        Self {
            holdings,
            shelf,
            checking: Arc::new(Semaphore::new(MAX_CHECKING)),
            #[cfg(feature = "cluster")]
            cluster: None,
            #[cfg(feature = "cluster")]
            recalling: Semaphore::new(MAX_RECALLING),
        }
    }

    /// `None` if a new key would find room, and otherwise the least seconds until it will.
    pub(crate) fn wait_for_room(&self) -> Option<u32> {
        let on_disk = self.shelf.wait_for_room(self.holdings.key_bytes(), now())?;
        Some(on_disk.min(self.holdings.wait_for_key_room()?))
    }

    /// Takes a client's upload. When this returns, any node of the cluster can find the key.
    pub(crate) async fn register(self: &Arc<Self>, upload: Bytes) -> Result<KeyId, Error> {
        let id = self.keep(upload.clone()).await?;
        #[cfg(feature = "cluster")]
        if let Some(cluster) = &self.cluster {
            cluster.share_key(&id, &upload).await;
        }
        Ok(id)
    }

    /// Whether the key is on the disk. If so, it counts as in use.
    pub(crate) fn touch(&self, id: &KeyId) -> bool {
        self.shelf.touch(id, now())
    }

    /// Brings a key from the cluster.
    #[cfg_attr(not(feature = "cluster"), expect(unused_variables))]
    pub(crate) async fn recall(self: &Arc<Self>, id: KeyId) -> Result<(), Error> {
        #[cfg(feature = "cluster")]
        if let Some(cluster) = &self.cluster {
            let _turn = self.recalling.acquire().await;
            if let Some(upload) = cluster.key(&id, self.holdings.key_bytes()).await
                && let kept @ (Ok(_) | Err(Error::KeysFull)) = self.keep(upload).await
            {
                return kept.map(drop);
            }
        }
        Err(Error::UnknownKey)
    }

    /// Finds a query's key, on the disk if need be, which takes milliseconds.
    pub(crate) fn accept(&self, query: &[u8]) -> Result<Accepted, Error> {
        let mut fetched = None;
        let fetch = |id| self.shelf.get(fetched.insert(id));
        let accepted = self.holdings.accept_with(query, fetch);
        match (fetched, &accepted) {
            // The file is damaged, or for another layout. It must not keep out a new upload.
            (Some(id), Err(Error::UnknownKey)) => self.shelf.remove(id),
            (Some(_), _) => _ = self.holdings.metrics.key_loads.inc(),
            (None, _) => {}
        }
        accepted
    }

    /// Removes the keys that their clients have given up. It never returns.
    pub(crate) async fn sweep(self: Arc<Self>) {
        loop {
            let keyring = Arc::clone(&self);
            let _ = spawn_blocking(move || keyring.shelf.expire(now())).await;
            self.count();
            tokio::time::sleep(SWEEP_INTERVAL).await;
        }
    }

    async fn keep(self: &Arc<Self>, upload: Bytes) -> Result<KeyId, Error> {
        // The permit goes with the work, which runs on although the client may hang up.
        let turn = Arc::clone(&self.checking).acquire_owned().await;
        let keyring = Arc::clone(self);
        let keep = move || {
            let _turn = turn;
            let id = keyring.holdings.register_kept(&upload)?;
            let is_filed = keyring.shelf.put(id, &upload, now());
            keyring.count();
            match is_filed {
                true => Ok(id),
                false => keyring.holdings.register(&upload),
            }
        };
        spawn_blocking(keep).await.unwrap_or(Err(Error::KeysFull))
    }

    fn count(&self) {
        let ((keys, bytes), metrics) = (self.shelf.usage(), &self.holdings.metrics);
        metrics.disk_keys.set(keys as i64);
        metrics.disk_key_bytes.set(bytes as i64);
    }
}
