//! Clients' keys: in any store, and unpacked in memory while they are in use.

use std::sync::Arc;

use bytes::Bytes;
use pdns_cache::{Accepted, Cache, Error};
use pdns_wire::KeyId;
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;

use crate::clock::now;
use crate::hooks::KeyStore;

/// Checking an upload takes some milliseconds of a core that answers need too.
const MAX_CHECKING: usize = 2;
/// Each holds a key's upload in memory while it waits.
const MAX_RECALLING: usize = 32;

pub(crate) struct Keys {
    cache: Arc<Cache>,
    store: Option<Arc<dyn KeyStore>>,
    checking: Arc<Semaphore>,
    recalling: Semaphore,
}

impl Keys {
    pub(crate) fn new(cache: Arc<Cache>, store: Option<Arc<dyn KeyStore>>) -> Self {
        Self {
            cache,
            store,
            checking: Arc::new(Semaphore::new(MAX_CHECKING)),
            recalling: Semaphore::new(MAX_RECALLING),
        }
    }

    /// `None` if a new key would find room, and otherwise the least seconds until it will.
    pub(crate) fn wait_for_room(&self) -> Option<u32> {
        let in_memory = self.cache.wait_for_key_room(now())?;
        match &self.store {
            Some(store) => Some(in_memory.min(store.wait_for_room(self.cache.key_bytes())?)),
            None => Some(in_memory),
        }
    }

    /// Takes a client's upload. When this returns, any other node can find the key.
    pub(crate) async fn register(&self, upload: Bytes) -> Result<KeyId, Error> {
        let id = self.keep(upload.clone()).await?;
        if let Some(store) = &self.store {
            store.share(id, &upload).await;
        }
        Ok(id)
    }

    /// Whether the key is in the store. If so, it counts as in use.
    pub(crate) fn touch(&self, id: &KeyId) -> bool {
        self.store.as_ref().is_some_and(|store| store.touch(id))
    }

    /// Brings a key from another node.
    pub(crate) async fn recall(&self, id: KeyId) -> Result<(), Error> {
        let store = self.store.as_ref().ok_or(Error::UnknownKey)?;
        let _turn = self.recalling.acquire().await;
        let upload = store.recall(id, self.cache.key_bytes()).await;
        match self.keep(upload.ok_or(Error::UnknownKey)?).await {
            kept @ (Ok(_) | Err(Error::KeysFull)) => kept.map(drop),
            Err(_) => Err(Error::UnknownKey),
        }
    }

    /// Finds a query's key, in the store if need be, which takes milliseconds.
    pub(crate) fn load(&self, query: &[u8]) -> Result<Accepted, Error> {
        let mut fetched = None;
        let accepted = self.cache.accept_with(query, now(), |id| {
            let store = self.store.as_ref()?;
            store.get(&id).inspect(|_| fetched = Some((store, id)))
        });
        if let (Some((store, id)), Err(Error::UnknownKey)) = (fetched, &accepted) {
            store.reject(&id);
        }
        accepted
    }

    async fn keep(&self, upload: Bytes) -> Result<KeyId, Error> {
        // The permit goes with the work, which runs on although the client may hang up.
        let turn = Arc::clone(&self.checking).acquire_owned().await;
        let (cache, store) = (Arc::clone(&self.cache), self.store.clone());
        let keep = move || {
            let _turn = turn;
            if let Some(store) = store {
                let id = cache.register_kept(&upload, now())?;
                if store.put(id, &upload) {
                    return Ok(id);
                }
            }
            cache.register(&upload, now())
        };
        spawn_blocking(keep).await.unwrap_or(Err(Error::KeysFull))
    }
}
